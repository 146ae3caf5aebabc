"""Times the `cpu` target beside IREE's `llvm-cpu` back end. `docs/performance.md` has the method.

python benchmarks/run.py [NAME | GROUP]... [--cold] [--export FOLDER]
"""

from __future__ import annotations

import argparse
import json
import math
import os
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
from workloads import WORKLOADS, Workload

DEVICE = "--iree-hal-target-device=local"
TO_STREAM = [DEVICE, "--iree-hal-local-target-device-backends=vmvx-inline", "--iree-execution-model=inline-static"]
IREE_BEST = [
    DEVICE,
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-opt-level=O3",
]
DTYPES = {"f32": "float32", "f16": "float16", "i8": "int8", "i32": "int32"}
ROUNDS, ROUND_SECONDS, TOLERANCE = 3, 0.15, 1e-3
LIMIT_TURNS = 6


def inputs_of(workload: Workload, seed: int) -> list[np.ndarray]:
    rng = np.random.default_rng(seed)
    return [
        rng.uniform(-scale, scale, each.shape).astype(DTYPES[each.element]) for each, scale in workload.graph.inputs
    ]


def bytes_of(workload: Workload) -> int:
    tensors = [workload.result, *(each for each, _ in workload.graph.inputs)]
    return sum(math.prod(each.shape) * np.dtype(DTYPES[each.element]).itemsize for each in tensors)


def command(*words: Any, **environment: str) -> str:
    return subprocess.run(
        list(map(str, words)), check=True, stdout=subprocess.PIPE, text=True, env=os.environ | environment
    ).stdout


def write_programs(workload: Workload, folder: Path) -> tuple[Path, Path]:
    source, dump = folder / f"{workload.name}.mlir", folder / f"{workload.name}.stream.mlir"
    source.write_text(workload.graph.text(workload.result))
    command("iree-compile", source, *TO_STREAM, "--compile-to=stream", "-o", dump)
    return source, dump


def calls_of(workload: Workload, program: str, driver: str) -> list[Callable[[], Any]]:
    input_sets = [inputs_of(workload, seed) for seed in (0, 1)]
    if driver == "ours":
        import xdsl_streamhal

        main = xdsl_streamhal.load(program).main
        return [lambda inputs=inputs: main(*inputs) for inputs in input_sets]
    return iree_function(Path(program), driver, input_sets)


def iree_function(module: Path, driver: str, input_sets: list[list[np.ndarray]]) -> list[Callable[[], Any]]:
    """A call for each set of inputs, which are on IREE's device already."""
    iree = import_module("iree.runtime")
    device = iree.get_driver(driver).create_default_device(allocators=["caching"])
    context = iree.SystemContext(config=iree.Config(device=device))
    context.add_vm_module(iree.VmModule.copy_buffer(context.instance, module.read_bytes()))
    main = context.modules.module["main"]
    on_device = [[iree.asdevicearray(device, each) for each in inputs] for inputs in input_sets]
    return [lambda inputs=inputs: main(*inputs).to_host() for inputs in on_device]


def contend(name: str, program: str, driver: str) -> None:
    """Prints the median time of a call, and saves the last result beside the program."""
    calls = calls_of(next(each for each in WORKLOADS if each.name == name), program, driver)
    for call in calls * 2:
        call()
    times, end = list[float](), time.perf_counter() + ROUND_SECONDS
    while len(times) < 10 or time.perf_counter() < end:
        start = time.perf_counter()
        calls[len(times) % 2]()
        times.append(time.perf_counter() - start)
    np.save(f"{program}.npy", calls[0]())
    print(statistics.median(times))


def steady_seconds(workload: Workload, folder: Path) -> tuple[float, float]:
    """Ours and IREE's. Every measurement has a process to itself, so that no idle thread pool disturbs another."""
    source, dump = write_programs(workload, folder)

    def measure(contender: tuple[Path, str]) -> float:
        return float(command(sys.executable, __file__, "--contend", workload.name, *contender))

    peers: dict[tuple[Path, str], float] = {}
    for build, flags in (("plain", []), ("tiled", ["--iree-opt-data-tiling"])):
        command("iree-compile", source, *IREE_BEST, *flags, "-o", module := folder / f"{build}.vmfb")
        peers |= {(module, driver): measure((module, driver)) for driver in ("local-sync", "local-task")}
    peer = min(peers, key=peers.__getitem__)
    rounds = [(measure((dump, "ours")), measure(peer)) for _ in range(ROUNDS)]
    np.testing.assert_allclose(
        np.load(f"{dump}.npy"), np.load(f"{peer[0]}.npy"), TOLERANCE, TOLERANCE, err_msg=workload.name
    )
    return min(ours for ours, _ in rounds), min(peers[peer], *(theirs for _, theirs in rounds))


def cold_seconds(workload: Workload, folder: Path) -> tuple[float, float]:
    """From a stream dump to the first result on disk, with an empty cache."""
    source, dump = write_programs(workload, folder)
    flags = ["--function=main", f"--output=@{folder / 'result.npy'}"]
    for number, array in enumerate(inputs_of(workload, 0)):
        np.save(folder / f"{number}.npy", array)
        flags.append(f"--input=@{folder / f'{number}.npy'}")
    their_dump, module = folder / "theirs.mlir", folder / "cold.vmfb"
    command("iree-compile", source, *IREE_BEST, "--compile-to=stream", "-o", their_dump)
    ours, theirs = math.inf, math.inf
    for number in range(ROUNDS):
        start = time.perf_counter()
        command("streamhal", "run", dump, *flags, STREAMHAL_CACHE_DIR=str(folder / f"cache{number}"))
        middle = time.perf_counter()
        command("iree-compile", their_dump, *IREE_BEST, "--compile-from=stream", "-o", module)
        command("iree-run-module", f"--module={module}", *flags)
        ours, theirs = min(ours, middle - start), min(theirs, time.perf_counter() - middle)
    return ours, theirs


def working_set(workload: Workload) -> int:
    """Two sets of inputs take turns, so both pass through the caches."""
    return bytes_of(workload) + sum(each.nbytes for each in inputs_of(workload, 0))


def share_of_limit(workload: Workload, seconds: float, flops: float, bandwidth: float) -> str:
    if bytes_of(workload) < 1 << 16 or workload.result.element != "f32":
        return "-"
    moving, computing = bytes_of(workload) / bandwidth, workload.graph.flops / flops
    return f"{max(moving, computing) / seconds:.0%} of {'FLOP rate' if computing > moving else 'bandwidth'}"


def limit_column(times: dict[Workload, tuple[float, float]]) -> dict[Workload, str]:
    from limits import peak_bandwidth, peak_flops

    # A shared machine has slow spells, so each limit is the best of several turns.
    sizes = [*map(working_set, times), 1 << 29]
    turns = [[*map(peak_bandwidth, sizes), peak_flops()] for _ in range(LIMIT_TURNS)]
    *bandwidths, from_memory, flops = map(max, zip(*turns, strict=True))
    print(f"Peak: {flops / 1e9:.0f} GFLOP/s in f32; {from_memory / 1e9:.0f} GB/s from main memory\n")
    return {
        workload: f" {share_of_limit(workload, times[workload][0], flops, bandwidth)} |"
        for workload, bandwidth in zip(times, bandwidths, strict=True)
    }


def measure_all(workloads: list[Workload], cold: bool) -> dict[Workload, tuple[float, float]]:
    times: dict[Workload, tuple[float, float]] = {}
    for workload in workloads:
        with tempfile.TemporaryDirectory() as folder:
            ours, theirs = times[workload] = (cold_seconds if cold else steady_seconds)(workload, Path(folder))
        print(f"{len(times)}/{len(workloads)} {workload.name}: {theirs / ours:.2f}", file=sys.stderr)
    return times


def report(times: dict[Workload, tuple[float, float]], cold: bool) -> None:
    shares = {} if cold else limit_column(times)
    print(f"| Workload | Ours (ms) | IREE (ms) | IREE / ours |{'' if cold else ' Share of the limit |'}")
    print("|---|--:|--:|--:|" + ("" if cold else "---|"))
    ratios: dict[str, list[float]] = {}
    for workload, (ours, theirs) in times.items():
        ratios.setdefault(workload.group, []).append(theirs / ours)
        figures = f"{ours * 1e3:.4g} | {theirs * 1e3:.4g} | {theirs / ours:.2f}"
        print(f"| `{workload.name}` | {figures} |{shares.get(workload, '')}")
    print()
    for group, found in ratios.items():
        print(f"{group}: geometric mean {statistics.geometric_mean(found):.2f}, lowest {min(found):.2f}")


def export(workloads: list[Workload], folder: Path) -> None:
    """Each workload's source and stream dump, and a list of their inputs, for other tools."""
    folder.mkdir(parents=True, exist_ok=True)
    listed = []
    for workload in workloads:
        source, dump = write_programs(workload, folder)
        inputs = [
            {"shape": each.shape, "dtype": DTYPES[each.element], "low": -scale, "high": scale}
            for each, scale in workload.graph.inputs
        ]
        files = {"name": workload.name, "source": source.name, "file": dump.name, "function": "main"}
        listed.append(files | {"inputs": inputs, "rtol": TOLERANCE, "atol": TOLERANCE})
    (folder / "workloads.json").write_text(json.dumps(listed, indent=1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    known = [*dict.fromkeys(each.group for each in WORKLOADS), *(each.name for each in WORKLOADS)]
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(known)}")
    parser.add_argument("--cold", action="store_true", help="time from the stream dump to the first result")
    parser.add_argument("--export", type=Path, metavar="FOLDER", help="write the programs there instead of timing them")
    parser.add_argument("--contend", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(known):
        parser.error(f"unknown workload: {', '.join(sorted(unknown))}")
    chosen = [each for each in WORKLOADS if not arguments.names or {each.name, each.group} & set(arguments.names)]
    if arguments.contend:
        contend(*arguments.contend)
    elif arguments.export:
        export(chosen, arguments.export)
    else:
        report(measure_all(chosen, arguments.cold), arguments.cold)


if __name__ == "__main__":
    main()
