"""An export beside its peers.

`export.py MODEL [--parameters SCOPE=FILE]` times `main` from C beside the same model in Python.
`export.py` alone gives the sizes of `examples/embedded` on a Cortex-M4 beside those of IREE's inline-static module.
"""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import xdsl_streamhal as sh

EMBEDDED = Path(__file__).parents[1] / "examples/embedded"
ROUNDS, CALLS = 5, 15
DLPACK_CODES = {"i": 0, "u": 1, "f": 2, "b": 6}
TIMER = """#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include "net.h"

static void *contents(const char *path, size_t size) {
  void *data = malloc(size);
  if (fread(data, 1, size, fopen(path, "rb")) != size) exit(1);
  return data;
}

int main(void) {
  DLTensor inputs[] = {%(inputs)s}, outputs[%(outputs)d];
  net *program;
  if (net_create(NULL, &program)) return 1;
  for (int call = 0; call <= %(calls)d; ++call) {
    if (net_main(program, inputs, outputs)) return 1;
    if (call == %(calls)d) fwrite(outputs[0].data, 1, %(first_bytes)d, fopen("result", "wb"));
    for (int i = 0; i < %(outputs)d; ++i) net_release(program, outputs + i);
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    printf("%%ld.%%09ld\\n", (long)now.tv_sec, now.tv_nsec);
  }
}"""
STACK_GAUGE = """#include <stdio.h>
#include "net.h"

int main(void) {
  static char arena[NET_ARENA_SIZE];
  static float samples[32];
  int64_t size = 32;
  DLTensor input = {samples, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &size, NULL, 0}, output;
  net_options options = {.arena = arena, .arena_size = sizeof arena};
  net *program;
  volatile unsigned char *top;
  __asm volatile("mov %0, sp" : "=r"(top));
  int depth = 32768;
  for (int i = 1; i <= depth; ++i) top[-i] = 0xA5;
  if (net_create(&options, &program) || net_classify(program, &input, &output)) return 1;
  while (top[-depth] == 0xA5) --depth;
  printf("%d %d", NET_ARENA_SIZE, depth);
}"""


def output_of(folder, command, *more):
    return subprocess.run([*command.split(), *more], cwd=folder, capture_output=True, text=True, check=True).stdout


def speed(folder, model, parameters):
    program = sh.load(model, parameters=parameters)
    inputs, tensors = program.random_inputs("main"), []
    for number, each in enumerate(inputs):
        each.tofile(folder / f"in{number}")
        dtype, shape = f"{DLPACK_CODES[each.dtype.kind]}, {8 * each.itemsize}, 1", ", ".join(map(str, (*each.shape, 0)))
        data = f'contents("in{number}", {each.nbytes})'
        tensors.append(f"{{{data}, {{kDLCPU, 0}}, {each.ndim}, {{{dtype}}}, (int64_t[]){{{shape}}}}}")
    for _ in range(3):
        outputs = program.outputs("main", *inputs)
    start = time.monotonic()
    _, code = sh.export(model, folder, cpu="host", parameters=parameters)
    print(f"The export takes {time.monotonic() - start:.1f} s, and has {code.stat().st_size / 1e6:.1f} MB.")
    fields = {"inputs": ", ".join(tensors), "outputs": len(outputs), "calls": CALLS, "first_bytes": outputs[0].nbytes}
    (folder / "timer.c").write_text(TIMER % fields)
    output_of(folder, "cc -O2 timer.c net.o -lm -lpthread -o timer")

    exported, loaded, first = [], [], []
    for _ in range(ROUNDS):
        start = time.monotonic()
        moments = [*map(float, output_of(folder, "./timer").split())]
        first.append(moments[0] - start)
        exported.append(statistics.median(np.diff(moments)))
        moments = [(program.main(*inputs), time.monotonic())[1] for _ in range(CALLS + 1)]
        loaded.append(statistics.median(np.diff(moments)))
    result, wanted = np.fromfile(folder / "result", outputs[0].dtype), outputs[0].ravel()
    assert np.linalg.norm(result - wanted) <= 1e-3 * np.linalg.norm(wanted)
    print(
        "| A call from C (ms) | From Python (ms) | From the process's start to its first result (ms) |\n|--:|--:|--:|"
    )
    print("|", *(f"{1e3 * min(each):.1f} |" for each in (exported, loaded, first)))


def sizes(folder):
    (source := folder / "network.mlir").write_text(output_of(folder, sys.executable, EMBEDDED / "train.py"))
    sh.export(source, folder, triple="thumbv7em-none-eabihf", cpu="cortex-m4")
    listed = re.findall(r"^(\.\S+) +(\d+)", output_of(folder, "arm-none-eabi-size -A net.o"), re.MULTILINE)
    sections = {name: int(size) for name, size in listed}
    (folder / "gauge.c").write_text(STACK_GAUGE)
    flags = "-mcpu=cortex-m4 -mfloat-abi=hard --specs=rdimon.specs -Wl,--section-start=.vectors=0"
    output_of(folder, f"arm-none-eabi-gcc {flags} gauge.c net.o -o gauge", EMBEDDED / "board.c", "-lm")
    board = "-M mps2-an386 -display none -serial none -monitor none -nic none -semihosting"
    arena, stack = output_of(folder, f"qemu-system-arm {board} -kernel gauge").split()
    weights = sections.pop(".rodata.weights")
    code = sum(sections.values())
    print(f"Ours: {code} bytes of code, {weights} of weights, {arena} of arena, {stack} of stack")

    compile = (
        "iree-compile network.mlir --iree-execution-model=inline-static --iree-hal-target-device=local "
        "--iree-hal-local-target-device-backends=vmvx-inline "
        # Without this, IREE 3.14 loses the weights, and the module fails.
        "--iree-flow-inline-constants-max-byte-length=100000"
    )
    output_of(folder, f"{compile} --iree-vm-bytecode-module-strip-source-map -o module")
    output_of(folder, "iree-run-module --module=module --function=classify --input=32xf32=0")
    lowered = output_of(folder, f"{compile} --compile-to=hal")
    public = lowered[lowered.index("util.func public") :]
    buffers = sum(map(int, re.findall(r"buffer\.alloc(?:ate)? .*\{%c(\d+)", public)))
    print(f"IREE, without its runtime: a module of {(folder / 'module').stat().st_size} bytes, {buffers} of buffers")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?")
    parser.add_argument("--parameters", action="append", default=[], metavar="SCOPE=FILE")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if args.model:
            speed(Path(folder), args.model, [each.split("=", 1) for each in args.parameters])
        else:
            sizes(Path(folder))


if __name__ == "__main__":
    main()
