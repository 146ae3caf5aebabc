"""The time and memory that `validate --iree` takes to name the pass that demotes a model's products to bf16.

python benchmarks/blame.py MODEL.onnx

Beside it stands one plain compilation with the same flags.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FLAGS = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-global-opt-demote-contraction-inputs-operations=all",
    "--iree-global-opt-demote-contraction-inputs-type=bf16",
)
GUILTY = "iree-global-opt-demote-contraction-inputs"


def measured(*command: str | Path) -> tuple[str, str]:
    """The last line of a command's output, and its cost with that of its children."""
    start, process = time.perf_counter(), subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    assert process.stdout is not None
    output = process.stdout.read().decode()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    seconds = f"{time.perf_counter() - start:.0f} s ({usage.ru_utime + usage.ru_stime:.0f} s of processor time)"
    return output.strip().rpartition("\n")[2], f"{seconds}, {megabytes:.0f} MB"


def main(model: str) -> int:
    streamhal = (sys.executable, "-m", "xdsl_streamhal")
    verdict, cost = measured(*streamhal, "validate", model, f"--iree={' '.join(FLAGS)}")
    print(f"validate --iree: {cost}\n  {verdict}")
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([*streamhal, "opt", model, "-o", source := Path(scratch, "model.mlir")], check=True)
        _, cost = measured("iree-compile", source, *FLAGS, "-o", os.devnull)
    print(f"iree-compile alone: {cost}")
    return int(GUILTY not in verdict)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
