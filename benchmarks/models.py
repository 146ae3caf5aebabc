"""Times whole models beside onnxruntime, each in processes of its own.

python benchmarks/models.py MODEL.onnx...

`MODEL.npz` holds the inputs, as `in0`, `in1` and so on. It needs the extras `iree` and `bench`.
"""

from __future__ import annotations

import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

ROUNDS, WARM_UP_CALLS, SECONDS = 2, 3, 1.0
RUNTIMES = ("ours", "onnxruntime")


def call_of(runtime: str, model: Path) -> Callable[[], Any]:
    with np.load(model.with_suffix(".npz")) as arrays:
        inputs = [arrays[f"in{place}"] for place in range(sum(name.startswith("in") for name in arrays))]
    if runtime == "ours":
        main = import_module("xdsl_streamhal").load(model).main
        return lambda: main(*inputs)
    session = import_module("onnxruntime").InferenceSession(model)
    feed = {port.name: array for port, array in zip(session.get_inputs(), inputs, strict=True)}
    return lambda: session.run(None, feed)


def measure(runtime: str, model: Path, result: Path) -> None:
    start = time.perf_counter()
    call, times = call_of(runtime, model), list[float]()
    for _ in range(WARM_UP_CALLS):
        outputs = call()
        np.save(result, outputs[0] if isinstance(outputs, list | tuple) else outputs)
    warm = time.perf_counter()
    while (before := time.perf_counter()) < warm + SECONDS:
        call()
        times.append(time.perf_counter() - before)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps([statistics.median(times) * 1e3, warm - start, peak / 1024]))


def report(models: list[str], folder: Path) -> None:
    print("| Model | Ours (ms) | onnxruntime (ms) | Ratio | Third call (s) | Peak (MiB) | Difference |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for model in models:
        commands = [[sys.executable, __file__, "--one", each, model, folder / f"{each}.npy"] for each in RUNTIMES]
        rounds = [[json.loads(subprocess.check_output(each)) for each in commands] for _ in range(ROUNDS)]
        (ours, seconds, peak), (peer, peer_seconds, peer_peak) = np.min(rounds, axis=0)
        got, wanted = (np.load(folder / f"{each}.npy") for each in RUNTIMES)
        print(
            f"| {Path(model).stem} | {ours:.1f} | {peer:.1f} | {peer / ours:.2f} | {seconds:.1f} ({peer_seconds:.1f}) "
            f"| {peak:.0f} ({peer_peak:.0f}) | {np.linalg.norm(got - wanted) / np.linalg.norm(wanted):.0e} |",
            flush=True,
        )


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--one", runtime, model, result]:
            measure(runtime, Path(model), Path(result))
        case [first, *rest] if not first.startswith("-"):
            with tempfile.TemporaryDirectory() as path:
                report([first, *rest], Path(path))
        case _:
            sys.exit(__doc__)
