"""The GPU examples beside PyTorch's kernels. It needs a GPU, the extra `cuda` and PyTorch.

    python benchmarks/gpu.py [--tests]

With `--tests` it first runs the GPU tests: plainly, then under compute-sanitizer's memcheck and racecheck.
It fails if a test does, if a result differs from PyTorch's, or if a kernel is too slow: under 0.9 times PyTorch's
speed for those on 8192 x 4096 floats, or under half of it for the matmul on 4096 x 4096.
"""

from __future__ import annotations

import argparse
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import xdsl_streamhal as sh

ROOT = Path(__file__).parents[1]
ROWS, COLUMNS = 8192, 4096
GOAL, MATMUL_GOAL = 0.9, 0.5
ROUNDS, LAUNCHES = 20, 50


def run_tests() -> None:
    if not shutil.which("compute-sanitizer"):
        sys.exit("compute-sanitizer is not on PATH; it comes with the CUDA toolkit")
    tests = [sys.executable, "-m", "pytest", "-q", "-rs", ROOT / "tests" / "pytest" / "gpu", "-k", "test_on_gpu"]
    sanitizers = [["compute-sanitizer", f"--tool={tool}", "--error-exitcode=1"] for tool in ("memcheck", "racecheck")]
    for prefix in ([], *sanitizers):
        if subprocess.run([*prefix, *tests], cwd=ROOT, check=False).returncode:
            sys.exit(f"the GPU tests failed {' '.join(prefix[:2])}")


def median_seconds(torch: Any, *contenders: Callable[[], object]) -> list[float]:
    """The contenders take turns. Events time a row of launches, which hides Python's cost of enqueuing them."""
    times: list[list[float]] = [[] for _ in contenders]
    for _ in range(ROUNDS):
        for enqueue, found in zip(contenders, times, strict=True):
            start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            enqueue()
            start.record()
            for _ in range(LAUNCHES):
                enqueue()
            stop.record()
            stop.synchronize()
            found.append(start.elapsed_time(stop) / 1e3 / LAUNCHES)
    return list(map(statistics.median, times))


def compare(torch: Any) -> bool:
    x, y, out = (torch.randn(ROWS, COLUMNS, device="cuda") for _ in range(3))
    weight, bias = (torch.randn(COLUMNS, device="cuda") for _ in range(2))
    turned = torch.empty(COLUMNS, ROWS, device="cuda")
    theirs, their_turned = torch.empty_like(out), torch.empty_like(turned)
    layer_norm = torch.nn.functional.layer_norm
    workloads = [
        ("saxpy", (COLUMNS // 1024, ROWS), [2.5, x, y, out], lambda: torch.add(y, x, alpha=2.5, out=theirs)),
        ("softmax", (ROWS,), [x, out], lambda: torch.softmax(x, 1)),
        ("layer_norm", (ROWS,), [x, weight, bias, out], lambda: layer_norm(x, (COLUMNS,), weight, bias)),
        ("transpose", (COLUMNS // 64, ROWS // 64), [x, turned], lambda: their_turned.copy_(x.t())),
    ]
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    print("| Kernel | Ours | PyTorch | Our speed over PyTorch's | Our GB/s |\n|---|---|---|---|---|")
    ratios = []
    for name, grid, inputs, peer in workloads:
        program = sh.load(ROOT / "examples" / "gpu" / f"{name}.mlir", "gpu-vector-distribute", "cuda", grid=grid)
        torch.testing.assert_close(program[name](*inputs)[-1], peer(), rtol=1e-4, atol=1e-5)
        with program.target.launch(name, inputs) as launch:
            ours, peers = median_seconds(torch, launch.enqueue, peer)
        moved = sum(each.nbytes for each in inputs if torch.is_tensor(each))
        ratios.append(peers / ours)
        print(f"| {name} | {ours * 1e6:.0f} µs | {peers * 1e6:.0f} µs | {ratios[-1]:.2f} | {moved / ours / 1e9:.0f} |")
    return min(ratios) >= GOAL


def compare_on_tensor_cores(torch: Any) -> bool:
    size, heads = COLUMNS, 16
    a, b, c = (torch.randn(size, size, device="cuda", dtype=torch.float16) / 8 for _ in range(3))
    q, k, v, out = (torch.randn(heads, size, 64, device="cuda", dtype=torch.float16) for _ in range(4))
    attention = torch.nn.functional.scaled_dot_product_attention
    workloads = [
        ("matmul", (size // 128, size // 128), [a, b, c], lambda: a @ b.t(), 2 * size**3),
        (
            "flash_attention",
            (size // 64, heads),
            [q, k, v, out],
            lambda: attention(q[None], k[None], v[None])[0],
            4 * heads * size**2 * 64,
        ),
    ]
    print("\n| Kernel | Ours | PyTorch | Our speed over PyTorch's | Our TFLOP/s |\n|---|---|---|---|---|")
    ratios = {}
    for name, grid, inputs, peer, operations in workloads:
        program = sh.load(ROOT / "examples" / "gpu" / f"{name}.mlir", "gpu-vector-distribute", "cuda", grid=grid)
        torch.testing.assert_close(program[name](*inputs)[-1], peer(), rtol=1e-2, atol=1e-2)
        with program.target.launch(name, inputs) as launch:
            ours, peers = median_seconds(torch, launch.enqueue, peer)
        ratios[name], rate = peers / ours, operations / ours / 1e12
        print(f"| {name} | {ours * 1e6:.0f} µs | {peers * 1e6:.0f} µs | {ratios[name]:.2f} | {rate:.0f} |")
    return ratios["matmul"] >= MATMUL_GOAL


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tests", action="store_true")
    args = parser.parse_args()
    try:
        # Without a GPU the tests would skip, and so seem to pass.
        sh.load("func.func @main() {\nreturn\n}", target="cuda", workgroup_size=(32,)).main()
    except sh.StreamHalError as error:
        sys.exit(error.diagnostics[0].message)
    if args.tests:
        run_tests()
    try:
        import torch
    except ImportError:
        sys.exit("the comparison needs PyTorch with CUDA: pip install torch")
    if not all([compare(torch), compare_on_tensor_cores(torch)]):
        sys.exit(f"a kernel has less than {GOAL} times the speed of PyTorch's, or the matmul less than {MATMUL_GOAL}")


if __name__ == "__main__":
    main()
