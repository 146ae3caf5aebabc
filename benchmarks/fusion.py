"""Fused preprocessing beside our unfused run and OpenCV, and the time that fusing takes.

python benchmarks/fusion.py               32 crops of a 1080p frame; memory; graphs of 2,000 and 20,000 ops
python benchmarks/fusion.py --variants    also other sizes, channel counts, layouts, modes and element types
"""

import argparse
import ctypes
import gc
import runpy
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import xdsl_streamhal as sh
from xdsl_streamhal.codegen.cpu.llvm.processor import thread_count
from xdsl_streamhal.pipelines import new_context, passes_of
from xdsl_streamhal.targets.cpu.runtime import the_runtime

EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "examples/fusion/preprocessing.py"))
DTYPES = {"i8": np.uint8, "i16": np.uint16, "f32": np.float32}
PR_SET_THP_DISABLE = 41
POOL = ThreadPoolExecutor(thread_count())


@dataclass
class Case:
    title: str
    count: int = 32
    frame_shape: tuple[int, int, int] = (1080, 1920, 3)
    size: tuple[int, int] = (224, 224)
    mode: str = "linear"
    element: str = "i8"
    channels_first: bool = True

    def __post_init__(self):
        self.boxes = EXAMPLE["random_boxes"](self.count, *self.frame_shape[:2])
        self.text = EXAMPLE["preprocessing"](
            self.frame_shape, self.boxes, self.size, self.mode, self.element, self.channels_first
        )

    def inputs(self):
        frame = np.random.default_rng(0).integers(0, 256, (1, *self.frame_shape), np.uint8)
        statistics = (np.resize(EXAMPLE[name], self.frame_shape[2]) for name in ("MEAN", "DEVIATION"))
        return frame.astype(DTYPES[self.element], copy=False), *statistics


HEADLINE = Case("32 crops of 1080p, 8-bit, linear to 224 x 224, channels first")
VARIANTS = [
    partial(Case, "channels last", channels_first=False),
    partial(Case, "nearest", mode="nearest"),
    partial(Case, "1 channel", frame_shape=(1080, 1920, 1)),
    partial(Case, "4 channels", frame_shape=(1080, 1920, 4)),
    partial(Case, "16-bit frame", element="i16"),
    partial(Case, "f32 frame", element="f32"),
    partial(Case, "64 crops to 100 x 50", count=64, size=(100, 50)),
    partial(Case, "8 crops of 480p to 513 x 513", count=8, frame_shape=(480, 640, 3), size=(513, 513)),
    partial(Case, "crops of 4K", frame_shape=(2160, 3840, 3)),
]


def opencv_versions(case, frame, mean, deviation):
    """Each writes into memory that it keeps. They resize integers as integers, which is faster, and rounds."""
    crops = [frame[0, top : top + height, left : left + width] for top, left, height, width in case.boxes]
    size, channels = case.size[::-1], len(mean)
    mode = cv2.INTER_LINEAR if case.mode == "linear" else cv2.INTER_NEAREST
    scale, shift = (1 / (255 * deviation)).tolist(), (-mean / deviation).tolist()
    batch = np.empty((case.count, *((channels, *case.size) if case.channels_first else (*case.size, channels))), "f4")
    table = (np.arange(256)[:, None] * scale + shift).astype(np.float32)
    tables = [np.ascontiguousarray(each) for each in table.T]

    def by_table(n):
        resized = cv2.resize(crops[n], size, interpolation=mode)
        if not case.channels_first:
            cv2.LUT(resized, table[None], batch[n])
            return
        for c, plane in enumerate(cv2.split(resized)):
            cv2.LUT(plane, tables[c], batch[n, c])

    def by_arithmetic(n):
        resized = cv2.resize(crops[n], size, interpolation=mode)
        if not case.channels_first:
            cv2.transform(resized.astype(np.float32), np.column_stack([np.diag(scale), shift]), batch[n])
            return
        for c, plane in enumerate(cv2.split(resized)):
            cv2.addWeighted(plane, scale[c], plane, 0, shift[c], batch[n, c], cv2.CV_32F)

    def each_crop(work, shares):
        cv2.setNumThreads(thread_count() if shares == 1 else 1)
        run = POOL.map if shares > 1 else map
        list(run(lambda share: [work(n) for n in range(share, case.count, shares)], range(shares)))
        return batch

    def blob():
        cv2.setNumThreads(thread_count())
        parameters = cv2.dnn.Image2BlobParams(tuple(scale), size, tuple((255 * mean).tolist()))
        parameters.datalayout = cv2.DATA_LAYOUT_NCHW if case.channels_first else cv2.DATA_LAYOUT_NHWC
        return cv2.dnn.blobFromImagesWithParams(crops, batch, parameters)

    versions = {"blobFromImagesWithParams": blob} if case.mode == "linear" and case.element != "i16" else {}
    for name, work in {"LUT": by_table, "arithmetic": by_arithmetic}.items():
        if work is by_arithmetic or case.element == "i8":
            versions[f"resize, {name}"] = partial(each_crop, work, 1)
            versions[f"resize, {name}, a thread per core"] = partial(each_crop, work, thread_count())
    return versions


def best_times(functions, rounds):
    """Milliseconds. The functions take turns, so that all meet the same noise."""
    best = dict.fromkeys(functions, np.inf)
    for _ in range(rounds):
        for name, function in functions.items():
            time.sleep(0.002)  # The threads of the one before stop spinning.
            for _ in range(4):
                start = time.perf_counter()
                function()
                best[name] = min(best[name], 1e3 * (time.perf_counter() - start))
    return best


def compare(case, rounds, is_brief):
    inputs = case.inputs()
    pipelines = {"fused": "fuse-regions"} if is_brief else {"fused": "fuse-regions", "unfused": ""}
    ours = {name: partial(sh.load(case.text, pipeline).main, *inputs) for name, pipeline in pipelines.items()}
    theirs = {f"OpenCV: {name}": each for name, each in opencv_versions(case, *inputs).items()}
    ours["fused"]()
    fused, one_level = ours["fused"](), 1 / 255 / inputs[2].min()
    for name, function in (ours | theirs).items():
        # OpenCV finds the nearest pixel in floating point, and so now and then its neighbour.
        wrong = np.mean(abs(function() - fused) > (0 if name in ours else one_level))
        assert wrong <= (0.01 if case.mode == "nearest" and name in theirs else 0), f"{name} gives another result"
    times = best_times(ours | theirs, rounds)
    peer = min(theirs, key=times.get)
    if is_brief:
        print(f"  {case.title:32}{times['fused']:6.2f} ms {times[peer]:6.2f} ms {times[peer] / times['fused']:5.1f}x")
        return
    print(f"{case.title}; {thread_count()} threads, OpenCV {cv2.__version__}")
    for name, milliseconds in times.items():
        print(f"  {name:48}{milliseconds:7.2f} ms {milliseconds / times['fused']:6.1f}x")
    print(f"  fused is {times['unfused'] / times['fused']:.1f}x as fast as unfused (target 3)", end=" ")
    print(f"and {times[peer] / times['fused']:.1f}x as fast as the best of OpenCV (target 1.5)")


def status_bytes(name):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(name))


def print_memory_of_a_call(pipeline):
    """In a process of its own, on Linux. No earlier result is released, so the call cannot reuse their memory."""
    program, inputs = sh.load(HEADLINE.text, pipeline), HEADLINE.inputs()
    ctypes.CDLL(None).prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0)  # Huge pages would round the output up by megabytes.
    kept = [program.main(*inputs) for _ in range(2)]
    the_runtime().trim()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = status_bytes("VmRSS")
    kept.append(program.main(*inputs))
    print(status_bytes("VmHWM") - before - kept[-1].nbytes, program.statistics()["bytes moved"] // len(kept), end=" ")
    print(program.statistics()["launches"] // len(kept))


def memory():
    print("One call: launches, bytes moved, peak memory beyond inputs and output (target: fused under 1 MB)")
    for name, pipeline in {"fused": "fuse-regions", "unfused": ""}.items():
        output = subprocess.check_output([sys.executable, __file__, f"--memory-of={pipeline}"])
        extra, moved, launches = map(int, output.split())
        print(f"  {name:10}{launches:5} {moved / 1e6:8.1f} MB {max(extra, 0) / 1e6:8.2f} MB")


def batch_graph(ops):
    return EXAMPLE["preprocessing"]((64, 64, 3), EXAMPLE["random_boxes"](ops // 7, 64, 64), (4, 4))


def slices_graph(ops):
    """One concat of very many parts."""
    count, row = ops // 2, "tensor<1x8xf32>"
    whole = f"tensor<{count}x8xf32>"
    lines = [f"func.func @main(%x: {whole}) -> {whole} {{"]
    for n in range(count):
        lines += [
            f"%s{n} = tensor.extract_slice %x[{n}, 0] [1, 8] [1, 1] : {whole} to {row}",
            f"%v{n} = math.tanh %s{n} : {row}",
        ]
    parts, types = ", ".join(f"%v{n}" for n in range(count)), ", ".join([row] * count)
    return "\n".join(
        [*lines, f"%y = tensor.concat dim(0) {parts} : ({types}) -> {whole}", f"func.return %y : {whole}", "}"]
    )


def woven_graph(ops):
    """Each op uses two earlier values, and now and then a resize cuts in."""
    rng, type = np.random.default_rng(0), "tensor<8x8xf32>"
    lines = [f"func.func @main(%v0: {type}) -> {type} {{"]
    for n in range(1, ops):
        if n % 50 == 0:
            lines.append(f"%v{n} = fusion.resize %v{n - 1} linear : {type} -> {type}")
        else:
            lines.append(f"%v{n} = arith.addf %v{n - 1}, %v{rng.integers(n)} : {type}")
    return "\n".join([*lines, f"func.return %v{ops - 1} : {type}", "}"])


def chain_graph(ops):
    type = "tensor<8x8xf32>"
    lines = [f"%v{n} = math.tanh %v{n - 1} : {type}" for n in range(1, ops)]
    return "\n".join([f"func.func @main(%v0: {type}) -> {type} {{", *lines, f"func.return %v{ops - 1} : {type}", "}"])


def seconds_to_fuse(module):
    (fuse,), copy, context = passes_of("fuse-regions"), module.clone(), new_context()
    gc.collect()
    start = time.process_time()
    fuse.apply(context, copy)
    return time.process_time() - start


def scaling():
    print("fuse-regions on 2,000 and 20,000 ops (target: at most 12x)")
    for name, graph in {
        "batch": batch_graph,
        "slices": slices_graph,
        "woven": woven_graph,
        "chain": chain_graph,
    }.items():
        modules = [sh.parse(graph(ops)) for ops in (2_000, 20_000)]
        # The best of short runs would find quiet moments that no long run fits into, so these are means.
        small, large = np.mean([[seconds_to_fuse(each) for each in modules] for _ in range(3)], axis=0)
        print(f"  {name:10}{small:7.3f} s {large:7.3f} s {large / small:5.1f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--variants", action="store_true")
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--memory-of", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.memory_of is not None:
        print_memory_of_a_call(options.memory_of)
        return
    compare(HEADLINE, options.rounds, is_brief=False)
    if options.variants:
        print("Variants: fused, the best of OpenCV, and their ratio")
        for variant in VARIANTS:
            compare(variant(), options.rounds, is_brief=True)
    if sys.platform == "linux":
        memory()
    scaling()


if __name__ == "__main__":
    main()
