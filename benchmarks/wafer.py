"""The `wafer` target beside hand-written numpy, and `csl-stencil-bufferize-full` beside xDSL with MLIR.

python benchmarks/wafer.py                      # the time of the wave equation
python benchmarks/wafer.py --buffers FILE...    # allocations and copies; needs iree-opt
"""

import argparse
import io
import runpy
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from xdsl.printer import Printer

import xdsl_streamhal as sh
from xdsl_streamhal.diagnostics import StreamHalError
from xdsl_streamhal.pipelines import new_context, parse, passes_of, printed

PASS = "csl-stencil-bufferize-full"
TARGET_RATIO = 3


def time_wave(size: int, depth: int, steps: int, rounds: int) -> bool:
    wave = runpy.run_path(str(Path(__file__).parents[1] / "examples/stencils/wave_equation.py"))
    text, halo = wave["wave_program"](size, size, depth, steps), 2 * wave["REACH"]
    u, previous, speed = np.random.default_rng(0).random((3, size + halo, size + halo, depth + halo), np.float32)
    speed *= 0.1
    runs = {
        "numpy": lambda *fields: wave["wave_in_numpy"](*fields, steps),
        "wafer, tensors": sh.load(text, target="wafer").wave,
        "wafer, bufferized": sh.load(text, PASS, "wafer").wave,
    }
    expected, seconds = runs["numpy"](u, previous, speed), dict.fromkeys(runs, np.inf)
    for _ in range(rounds):
        for name, run in runs.items():
            start = time.process_time()
            outputs = run(u, previous, speed)
            seconds[name] = min(seconds[name], time.process_time() - start)
            for output, wanted in zip(outputs, expected, strict=False):
                np.testing.assert_allclose(output, wanted, rtol=1e-4, atol=1e-4)
    print(f"{size} x {size} PEs, {depth} points each, {steps} steps; CPU time, best of {rounds}")
    for name, each in seconds.items():
        print(f"{name:20} {each:7.3f} s  {each / seconds['numpy']:5.2f} x")
    return max(seconds.values()) <= TARGET_RATIO * seconds["numpy"]


def with_xdsl_and_mlir(path: Path) -> str:
    """IREE 3.14 has no `linalg.add`, so the ops go to it as `linalg.generic`."""
    context, text = new_context(), io.StringIO()
    module = parse(path, context)
    for each in passes_of("csl-stencil-bufferize,linalg-generalize-named-ops"):
        each.apply(context, module)
    Printer(text, print_generic_format=True).print_op(module)
    command = "iree-opt --allow-unregistered-dialect --one-shot-bufferize=allow-unknown-ops --cse --canonicalize"
    return subprocess.run(command.split(), input=text.getvalue(), text=True, capture_output=True, check=True).stdout


def gives(text: str, inputs: list[np.ndarray], expected: list[np.ndarray]) -> bool:
    try:
        program = sh.load(text, target="wafer")
        outputs = program.outputs(program.signature().name, *inputs)
    except StreamHalError:
        return False
    return all(np.allclose(*pair, rtol=1e-4, atol=1e-4) for pair in zip(outputs, expected, strict=True))


def count_buffers(paths: list[Path]) -> None:
    print("| Program | Allocations | Copies | With xDSL and MLIR | Bytes per PE, before | After |")
    print("|---|--:|--:|---|--:|--:|")
    for path in paths:
        before, after = (sh.load(path, pipeline, "wafer") for pipeline in ("", PASS))
        name, inputs = before.signature().name, before.random_inputs()
        expected = before.outputs(name, *inputs)
        np.testing.assert_array_equal(after.outputs(name, *inputs), expected)
        ours, theirs = printed(after.module), with_xdsl_and_mlir(path)
        verdict = ", tensors left" if "tensor<" in theirs else "" if gives(theirs, inputs, expected) else ", wrong"
        peer = f"{theirs.count('memref.alloc')} and {theirs.count('memref.copy')}{verdict}"
        sizes = [each.statistics()["bytes per PE"] for each in (before, after)]
        cells = [f"`{path.stem}`", ours.count("memref.alloc"), ours.count("memref.copy"), peer, *sizes]
        print("|", " | ".join(map(str, cells)), "|")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--buffers", nargs="+", type=Path, metavar="FILE", help="csl_stencil programs on tensors")
    for name, default in (("size", 128), ("depth", 256), ("steps", 10), ("rounds", 3)):
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    if args.buffers:
        count_buffers(args.buffers)
    else:
        sys.exit(not time_wave(args.size, args.depth, args.steps, args.rounds))
