"""Exported programs, built with C compilers and run here or under QEMU."""

import platform
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import xdsl_streamhal as sh

EMBEDDED = Path(__file__).parents[3] / "examples/embedded"


@dataclass(frozen=True)
class Machine:
    triple: str | None
    compiler: str
    starter: str = ""
    threads: int = 2

    @property
    def needed(self):
        tools = [each.split()[0] for each in (self.compiler, self.starter) if each]
        is_present = platform.system() == "Linux" and all(map(shutil.which, tools))
        return pytest.mark.skipif(not is_present, reason=f"it needs Linux with {' and '.join(tools)}")

    def build(self, folder, *files):
        libraries = ["-lm", "-lpthread"] if self.threads > 1 else ["-lm", EMBEDDED / "board.c"]
        command = [*self.compiler.split(), f"-DTHREADS={self.threads}", "-I.", *files, *libraries, "-o", "main"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr

    def run(self, folder, *starter):
        command = [*(starter or self.starter.split()), "./main"]
        return subprocess.run(
            command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=300, check=False
        )


HOST = Machine(None, "cc")
MACHINES = {
    "host": HOST,
    "aarch64": Machine("aarch64-linux-gnu", "aarch64-linux-gnu-gcc -static", "qemu-aarch64-static"),
    "riscv64": Machine("riscv64-linux-gnu", "riscv64-linux-gnu-gcc -static", "qemu-riscv64-static"),
    "cortex-m4": Machine(
        "thumbv7em-none-eabihf",
        "arm-none-eabi-gcc -mcpu=cortex-m4 -mfloat-abi=hard --specs=rdimon.specs -Wl,--section-start=.vectors=0",
        "qemu-system-arm -M mps2-an386 -display none -serial none -monitor none -nic none -semihosting -kernel",
        threads=1,
    ),
}
on_every_machine = pytest.mark.parametrize(
    "machine", [pytest.param(each, id=name, marks=each.needed) for name, each in MACHINES.items()]
)

_CODES = {"int": 0, "uint": 1, "float": 2, "bfloat": 4, "complex": 5, "bool": 6}
_DTYPES = {
    _CODES[each.name.rstrip("0123456789")] | each.itemsize << 11 | 1 << 16: each
    for each in map(np.dtype, [*"?bhiqBHIQefdFD", ml_dtypes.bfloat16])
}


def run_exported(source, inputs, machine=HOST, pipeline="", **options):
    """The outputs of `main`, called from C."""
    with tempfile.TemporaryDirectory() as folder:
        return built(source, Path(folder), machine, pipeline, **options)(*inputs)


def built(source, folder, machine=HOST, pipeline="", **options):
    """Exports into the folder, and gives a function that calls `main` from C."""
    sh.export(source, folder, pipeline, triple=machine.triple, **options)
    machine.build(folder, Path(__file__).with_name("caller.c"), "net.o")
    return partial(_call, machine, folder)


def _call(machine, folder, *inputs):
    codes = {dtype: code for code, dtype in _DTYPES.items()}
    with (folder / "in").open("wb") as file:
        for each in map(np.asarray, inputs):
            head = [codes[each.dtype], each.ndim, *each.shape, *[0] * (8 - each.ndim), each.nbytes]
            file.write(np.int64(head).tobytes() + each.tobytes())
    if (done := machine.run(folder)).returncode:
        assert done.returncode == 1 and "error: " in done.stdout, done
        raise sh.ExecutionError(done.stdout)
    data, outputs = (folder / "out").read_bytes(), []
    while data:
        (code, rank, *shape, size), data = np.frombuffer(data[:88], np.int64).tolist(), data[88:]
        outputs.append(np.frombuffer(data[:size], _DTYPES[code]).reshape(shape[:rank]))
        data = data[size:]
    return outputs
