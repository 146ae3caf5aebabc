"""How distribution scales with the size of a kernel, and simulation with the number of threads.

    python benchmarks/distribution.py [--suite FOLDER]

With the folder of the suite `vector-distribution` or `iree-kernels`, it compares our counters with IREE's instead.
Times are the least CPU time of several runs.
"""

from __future__ import annotations

import argparse
import gc
import json
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import xdsl_streamhal as sh
from xdsl_streamhal.pipelines import new_context, passes_of

PASS = "gpu-vector-distribute"
TILES = 8


def kernel(steps: list[str], subgroups: int) -> str:
    """Each step works on a tile of its own. A subgroup holds four rows of it, a thread eight elements."""
    rows = 4 * subgroups
    tile, memory = f"vector<{rows}x64xf32>", f"memref<{rows * len(steps)}x64xf32>"
    row, turned = f"vector<{rows}xf32>", f"vector<64x{rows}xf32>"

    def layout(batch: list[int], threads: list[int], element: list[int], strides: list[int]) -> str:
        return (
            f"#iree_vector_ext.nested_layout<subgroup_tile = [{subgroups}, 1], batch_tile = {batch}, "
            f"outer_tile = [1, 1], thread_tile = {threads}, element_tile = {element}, "
            f"subgroup_strides = [1, 0], thread_strides = {strides}>"
        )

    bodies = {
        "elementwise": f"""
            %b@ = arith.mulf %a@, %a@ : {tile}
            %c@ = arith.addf %b@, %ones : {tile}
            %d@ = math.sqrt %c@ : {tile}
            %r@ = arith.subf %d@, %a@ : {tile}""",
        "softmax": f"""
            %b@ = math.exp %a@ : {tile}
            %c@ = vector.multi_reduction <add>, %b@, %zeros [1] : {tile} to {row}
            %d@ = vector.broadcast %c@ : {row} to {turned}
            %e@ = vector.transpose %d@, [1, 0] : {turned} to {tile}
            %r@ = arith.divf %b@, %e@ : {tile}""",
        "layout change": f"""
            %b@ = iree_vector_ext.to_layout %a@ to layout({layout([4, 1], [1, 32], [1, 2], [0, 1])}) : {tile}
            %r@ = arith.addf %b@, %ones : {tile}""",
    }
    body = "".join(
        f"""
            %row@ = arith.constant {number * rows} : index
            %x@ = vector.transfer_read %x[%row@, %zero], %pad {{in_bounds = [true, true]}} : {memory}, {tile}
            %a@ = iree_vector_ext.to_layout %x@ to layout({layout([1, 2], [4, 8], [1, 4], [8, 1])}) : {tile}
            {bodies[step]}
            vector.transfer_write %r@, %out[%row@, %zero] {{in_bounds = [true, true]}} : {tile}, {memory}
        """.replace("@", str(number))
        for number, step in enumerate(steps)
    )
    return f"""
        func.func @main(%x: {memory}, %out: {memory}) {{
            %zero = arith.constant 0 : index
            %pad = arith.constant 0.0 : f32
            %zeros = arith.constant dense<0.0> : {row}
            %ones = arith.constant dense<1.0> : {tile}
            {body}
            return
        }}"""


STEPS = ["elementwise", "softmax", "layout change"]


def least_seconds(*preparations: Callable[[], Callable[[], object]], repeats: int) -> list[float]:
    """Each preparation gives what to time. They take turns, so that all see the same machine."""
    best = [float("inf")] * len(preparations)
    for _ in range(repeats):
        for index, prepare in enumerate(preparations):
            work = prepare()
            gc.collect()
            start = time.process_time()
            work()
            best[index] = min(best[index], time.process_time() - start)
    return best


def distribution() -> None:
    (distribute,), context = passes_of(f"{PASS}{{workgroup-size=128}}"), new_context()
    modules = [sh.parse(kernel(STEPS * count, 4)) for count in (20, 200)]
    preparations = [lambda each=each: partial(distribute.apply, context, each.clone()) for each in modules]
    small, large = least_seconds(*preparations, repeats=5)
    few, many = (sum(1 for _ in each.walk()) for each in modules)
    print(f"distribute {few} ops: {small * 1e3:.0f} ms; {many} ops: {large * 1e3:.0f} ms; {large / small:.1f} times")


def simulation() -> None:
    for step in STEPS:
        calls = []
        for subgroups in (1, 32):
            pipeline = f"{PASS}{{workgroup-size={32 * subgroups}}}"
            program = sh.load(kernel([step] * TILES, subgroups), pipeline, target="simt", stats=True)
            calls.append(partial(program.main, *program.random_inputs()))
        few, many = least_seconds(*(lambda call=call: call for call in calls), repeats=30)
        print(f"simulate {step}, 32 threads: {few * 1e3:.1f} ms; 1024: {many * 1e3:.1f} ms; {many / few:.1f} times")


def traffic(suite: Path) -> None:
    cases = {case["name"]: case for case in json.loads((suite / "cases.json").read_text()) if case["kind"] == "run"}

    def counters(case: dict[str, str]) -> dict[str, int]:
        program, data = (
            sh.load(suite / case["file"], case.get("pipeline", ""), target="simt"),
            np.load(suite / case["data"]),
        )
        signature = program.signature(case.get("function"))
        program.outputs(signature.name, *(data[f"in{each}"] for each in range(len(signature.inputs))))
        return program.statistics()

    ours, theirs, runs, worse = Counter(), Counter(), 0, []
    for name in cases:
        stem = name.removesuffix(".distributed")
        twins = (f"{stem}.iree", stem.replace(".before", ".after"))
        if stem != name and (twin := next(filter(None, map(cases.get, twins)), None)):
            mine, expected = counters(cases[name]), counters(twin)
            worse += [f"{name}: {counter}" for counter, value in mine.items() if value > expected[counter]]
            ours.update(mine)
            theirs.update(expected)
            runs += 1
    print(f"{runs} runs", *(f"{name}: ours {ours[name]}, IREE's {theirs[name]}" for name in theirs), sep="\n")
    print("ours are worse in:", ", ".join(worse) or "none")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--suite", type=Path, metavar="FOLDER")
    suite = parser.parse_args().suite
    if suite:
        traffic(suite)
    else:
        distribution()
        simulation()


if __name__ == "__main__":
    main()
