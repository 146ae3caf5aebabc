"""Times one call of the sentence encoder all-MiniLM-L6-v2 on 128 tokens, beside IREE and onnxruntime.

python benchmarks/minilm.py [FOLDER]

It needs `huggingface_hub`, `onnx` and `onnxruntime`. What it downloads and builds stays in the folder, if one is given.
"""

from __future__ import annotations

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from processes import cost_of
from run import IREE_BEST, TO_STREAM, command, iree_function

TOKENS, CALLS, ROUNDS = 128, 30, 3
CONTENDERS = ("ours", "IREE", "IREE with data tiling", "onnxruntime")


def inputs() -> list[np.ndarray]:
    words = np.random.default_rng(1).integers(2000, 25000, (1, TOKENS))
    return [words, np.ones_like(words), np.zeros_like(words)]


def build(folder: Path) -> None:
    """IREE gets the weights as constants, so that its compiler may rearrange them."""
    onnx = import_module("onnx")
    model = onnx.load(import_module("huggingface_hub").hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    model.graph.name = "main"
    for port in (*model.graph.input, *model.graph.output):
        for dimension, size in zip(port.type.tensor_type.shape.dim, (1, TOKENS), strict=False):
            dimension.dim_value = size
    onnx.save(model, folder / "model.onnx")
    importing = ("iree-import-onnx", folder / "model.onnx", "--opset-version=17")
    command(*importing, "-o", folder / "whole.mlir")
    # With AVX-512, one of IREE's kernels outgrows its default stack.
    compiling = ("iree-compile", folder / "whole.mlir", *IREE_BEST, "--iree-llvmcpu-stack-allocation-limit=131072")
    command(*compiling, "-o", folder / "plain.vmfb")
    command(*compiling, "--iree-opt-data-tiling", "-o", folder / "tiled.vmfb")
    command(*importing, "--externalize-params", "--save-params-to", folder / "weights.irpa", "-o", folder / "bare.mlir")
    command("iree-compile", folder / "bare.mlir", *TO_STREAM, "--compile-to=stream", "-o", folder / "stream.mlir")


def call_of(contender: str, folder: Path) -> Callable[[], Any]:
    arrays = inputs()
    if contender == "ours":
        import xdsl_streamhal

        main = xdsl_streamhal.load(folder / "stream.mlir", parameters={"model": folder / "weights.irpa"}).main
        return lambda: main(*arrays)
    if contender == "onnxruntime":
        session = import_module("onnxruntime").InferenceSession(folder / "model.onnx")
        feed = {port.name: array for port, array in zip(session.get_inputs(), arrays, strict=True)}
        return lambda: session.run(None, feed)[0]
    return iree_function(folder / ("plain.vmfb" if contender == "IREE" else "tiled.vmfb"), "local-task", [arrays])[0]


def contend(contender: str, folder: Path) -> None:
    call, times = call_of(contender, folder), list[float]()
    for _ in range(CALLS):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    np.save(folder / f"{contender}.npy", call())
    print(statistics.median(times))


def report(folder: Path) -> None:
    if not (folder / "stream.mlir").exists():
        folder.mkdir(parents=True, exist_ok=True)
        command(sys.executable, __file__, "--build", folder)
    rounds = [
        [float(command(sys.executable, __file__, "--contend", each, folder)) for each in CONTENDERS]
        for _ in range(ROUNDS)
    ]
    best = [min(column) for column in zip(*rounds, strict=True)]
    np.testing.assert_allclose(np.load(folder / "ours.npy"), np.load(folder / "onnxruntime.npy"), 1e-3, 1e-3)
    print("| Runtime | One call (ms) | Over ours |\n|---|--:|--:|")
    for contender, seconds in zip(CONTENDERS, best, strict=True):
        print(f"| {contender} | {seconds * 1e3:.1f} | {seconds / best[0]:.2f} |")

    flags = [f"--parameters=model={folder / 'weights.irpa'}", f"--output=@{folder / 'result.npy'}"]
    for number, array in enumerate(inputs()):
        np.save(folder / f"{number}.npy", array)
        flags.append(f"--input=@{folder / f'{number}.npy'}")
    cost = cost_of(["streamhal", "run", folder / "stream.mlir", "--function=main", *flags])
    print(f"\n`streamhal run`: {cost}, with {(folder / 'weights.irpa').stat().st_size / 1e6:.0f} MB of weights")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--build", path]:
            build(Path(path))
        case ["--contend", name, path]:
            contend(name, Path(path))
        case [path] if not path.startswith("-"):
            report(Path(path))
        case []:
            with tempfile.TemporaryDirectory() as path:
                report(Path(path))
        case _:
            sys.exit(__doc__)
