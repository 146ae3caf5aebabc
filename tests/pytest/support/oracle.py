"""Real IREE, as the source of dumps and of expected results."""

import shutil
import subprocess
from functools import cache

import numpy as np
import pytest

needs_iree = pytest.mark.skipif(not shutil.which("iree-compile"), reason="iree-base-compiler is not installed")

LOCAL = ("--iree-hal-target-device=local",)
INLINE = (*LOCAL, "--iree-execution-model=inline-static", "--iree-hal-local-target-device-backends=vmvx-inline")
NATIVE = (*LOCAL, "--iree-hal-local-target-device-backends=llvm-cpu", "--iree-llvmcpu-target-cpu=generic")


@cache
def tool(name, text, *flags):
    done = subprocess.run([name, "-", *flags], input=text.encode(), capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode()[:3000]
    return done.stdout


def dump(source, phase="cmd", flags=NATIVE):
    """The program as IREE prints it in the tensor, async or cmd phase, or in one that `--compile-to` names."""
    if phase not in ("tensor", "async"):
        return tool("iree-compile", source, *flags, f"--compile-to={'stream' if phase == 'cmd' else phase}").decode()
    flow = tool("iree-compile", source, *flags, "--compile-to=flow").decode()
    pipelines = ["tensor", "async"][: 1 + (phase == "async")]
    return tool("iree-opt", flow, *(f"--iree-stream-{each}-transformation-pipeline" for each in pipelines)).decode()


def run_in_iree(source, inputs, function="main"):
    import iree.runtime as runtime

    context = runtime.SystemContext(config=runtime.Config("local-sync"))
    context.add_vm_module(runtime.VmModule.copy_buffer(context.instance, tool("iree-compile", source, *NATIVE)))
    results = context.modules.module[function](*inputs)
    return [np.array(each.to_host()) for each in (results if isinstance(results, tuple | list) else [results])]
