"""Real IREE, as the source of dumps and of expected results."""

import re
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest

needs_iree = pytest.mark.skipif(not shutil.which("iree-compile"), reason="iree-base-compiler is not installed")

LOCAL = ("--iree-hal-target-device=local",)
INLINE = (*LOCAL, "--iree-execution-model=inline-static", "--iree-hal-local-target-device-backends=vmvx-inline")
NATIVE = (*LOCAL, "--iree-hal-local-target-device-backends=llvm-cpu", "--iree-llvmcpu-target-cpu=generic")
VERIFIERS = {"tensor": "iree-stream-verify-lowering-to-tensors", "async": "iree-stream-verify-lowering-to-async"}
"""The pass that ends each phase of `stream` which `--compile-to` cannot name."""


@cache
def program_named(name):
    """The command on the PATH is a Python script, which takes longer to start than the program behind it runs."""
    from iree.compiler.tools.binaries import find_tool

    return find_tool(name)


@cache
def tool(name, text, *flags):
    done = subprocess.run([program_named(name), "-", *flags], input=text.encode(), capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode()[:3000]
    return done.stdout


@cache
def compilation(source, flags=NATIVE, last="end"):
    """What one run of the compiler gives, and the program in each phase that it passes."""
    with tempfile.TemporaryDirectory() as folder:
        dumping = f"--dump-compilation-phases-to={folder}", f"--mlir-print-ir-tree-dir={folder}"
        verifiers = ",".join(VERIFIERS.values())
        output = tool(
            "iree-compile", source, *flags, f"--compile-to={last}", *dumping, f"--mlir-print-ir-after={verifiers}"
        )
        texts = {re.split(r"[._]", each.stem)[-1]: each.read_text() for each in Path(folder).rglob("*.mlir")}
    return output, texts | {phase: texts[name] for phase, name in VERIFIERS.items() if name in texts}


def dump(source, phase="cmd", flags=NATIVE):
    """The program as IREE prints it in the tensor, async or cmd phase, or in one that `--compile-to` names."""
    output, phases = compilation(source, flags, "stream" if phase in ("cmd", *VERIFIERS) else phase)
    return phases[phase] if phase in VERIFIERS else output.decode()


def run_module(binary, inputs, function="main"):
    import iree.runtime as runtime

    context = runtime.SystemContext(config=runtime.Config("local-sync"))
    context.add_vm_module(runtime.VmModule.copy_buffer(context.instance, binary))
    results = context.modules.module[function](*inputs)
    return [np.array(each.to_host()) for each in (results if isinstance(results, tuple | list) else [results])]


def run_in_iree(source, inputs, function="main"):
    return run_module(tool("iree-compile", source, *NATIVE), inputs, function)
