"""The workloads. Each builds a function in a `Graph` and returns its result."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from graphs import Graph, Tensor, steps, window_steps


@dataclass(frozen=True)
class Workload:
    name: str
    group: str
    graph: Graph
    result: Tensor


WORKLOADS: list[Workload] = []


def workload(group: str, dynamic: Sequence[int] = ()) -> Callable[[Callable[[Graph], Tensor]], None]:
    def register(build: Callable[[Graph], Tensor]) -> None:
        graph = Graph(dynamic)
        WORKLOADS.append(Workload(build.__name__, group, graph, build(graph)))

    return register


def dense(g: Graph, x: Tensor, width: int, activation: str = "r = addf a b") -> Tensor:
    depth = x.shape[1]
    return g.map(activation, g.matmul(x, g.input(depth, width, scale=depth**-0.5)), g.input(width, scale=0.1))


def normalized(g: Graph, x: Tensor) -> Tensor:
    rows, width = x.shape
    total = g.generic("ij", [(x, "i, j")], "i", g.filled([rows], "0.0"), steps("r = addf a out"))
    centred = g.map(f"m = divf b {width}; r = subf a m", x, (total, "i"))
    squares = g.generic("ij", [(centred, "i, j")], "i", g.filled([rows], "0.0"), steps("s = mulf a a; r = addf s out"))
    body = f"v = divf b {width}; w = addf v 1e-5; s = rsqrt w; n = mulf a s; t = mulf n c; r = addf t d"
    return g.map(body, centred, (squares, "i"), g.input(width), g.input(width))


GELU = "x = addf a b; h = mulf x 0.70710678; e = erf h; p = addf e 1; q = mulf x 0.5; r = mulf p q"
RELU = "x = addf a b; r = maximumf x 0"


@workload("core")
def one_small_call(g: Graph) -> Tensor:
    return g.map("r = mulf a b", g.input(8), g.input(8))


@workload("core")
def loop_of_dispatches(g: Graph) -> Tensor:
    start, drive = g.input(128), g.input(128)
    bounds = [g.scalar(f"arith.constant {number} : index") for number in (0, 500, 1)]
    first = len(g.lines)
    step = g.map("d = mulf a 0.9; r = addf d b", Tensor("%state", start.shape), drive)
    body = "\n".join([*g.lines[first:], f"scf.yield {step} : TYPE"])
    g.lines[first:] = [""] * (len(g.lines) - first)
    header = "scf.for %round = {} to {} step {}".format(*bounds)
    return g.op(start.shape, f"{header} iter_args(%state = {start}) -> (TYPE) {{\n{body}\n}}")


@workload("core")
def swish_gate(g: Graph) -> Tensor:
    return g.map(
        "n = negf a; e = exp n; d = addf e 1; s = divf a d; r = mulf s b", g.input(3 << 20, scale=4), g.input(3 << 20)
    )


@workload("core")
def row_softmax(g: Graph) -> Tensor:
    return g.softmax(g.input(2048, 512, scale=5), 1)


@workload("core")
def layer_norm(g: Graph) -> Tensor:
    return normalized(g, g.input(1536, 1024))


@workload("core")
def transpose(g: Graph) -> Tensor:
    return g.generic("ij", [(g.input(1024, 3072), "j, i")], "i, j", g.empty([3072, 1024]), steps("r = negf a"))


@workload("core")
def square_matmul(g: Graph) -> Tensor:
    return g.matmul(g.input(768, 768), g.input(768, 768, scale=0.04))


@workload("core")
def convolution(g: Graph) -> Tensor:
    image, weights = g.input(30, 30, 128), g.input(3, 3, 128, 128, scale=0.03)
    sums = g.contract("hwfpqc", (image, "h + p, w + q, c"), (weights, "p, q, c, f"), "h, w, f", [28, 28, 128])
    return g.map(RELU, sums, g.input(128))


@workload("core")
def feed_forward_block(g: Graph) -> Tensor:
    x = g.input(256, 256)
    return normalized(g, g.map("r = addf a b", x, dense(g, dense(g, x, 1024, GELU), 256)))


@workload("matmuls")
def odd_matmul(g: Graph) -> Tensor:
    return dense(g, g.input(333, 517), 291, RELU)


@workload("matmuls")
def tall_matmul(g: Graph) -> Tensor:
    return dense(g, g.input(16384, 48), 24)


@workload("matmuls")
def wide_matmul(g: Graph) -> Tensor:
    return dense(g, g.input(8, 1024), 2048)


@workload("matmuls")
def deep_matmul(g: Graph) -> Tensor:
    return g.matmul(g.input(96, 16384), g.input(16384, 96, scale=0.01))


@workload("matmuls")
def large_matmul(g: Graph) -> Tensor:
    return g.matmul(g.input(1024, 4096), g.input(4096, 1024, scale=0.02))


@workload("matmuls")
def transposed_left(g: Graph) -> Tensor:
    return g.contract("ijk", (g.input(512, 384), "k, i"), (g.input(512, 640, scale=0.05), "k, j"), "i, j", [384, 640])


@workload("matmuls")
def transposed_right(g: Graph) -> Tensor:
    return g.contract("ijk", (g.input(200, 768), "i, k"), (g.input(1000, 768, scale=0.04), "j, k"), "i, j", [200, 1000])


@workload("matmuls")
def few_rows_transposed(g: Graph) -> Tensor:
    return g.contract("ijk", (g.input(4, 1024), "i, k"), (g.input(2048, 1024, scale=0.03), "j, k"), "i, j", [4, 2048])


@workload("matmuls")
def matrix_vector(g: Graph) -> Tensor:
    return g.contract("ik", (g.input(1500, 1500), "i, k"), (g.input(1500, scale=0.03), "k"), "i", [1500])


@workload("matmuls")
def vector_matrix(g: Graph) -> Tensor:
    return dense(g, g.input(1, 1024), 2048)


@workload("matmuls")
def small_batches(g: Graph) -> Tensor:
    return g.matmul(g.input(1024, 16, 16), g.input(1024, 16, 16))


@workload("matmuls")
def int8_matmul(g: Graph) -> Tensor:
    return g.matmul(g.input(384, 512, scale=100, element="i8"), g.input(512, 512, scale=100, element="i8"))


@workload("matmuls")
def f16_matmul(g: Graph) -> Tensor:
    return g.matmul(g.input(384, 512, element="f16"), g.input(512, 512, scale=0.05, element="f16"))


@workload("matmuls")
def attention(g: Graph) -> Tensor:
    queries, keys, values = (g.input(8, 256, 64, scale=scale) for scale in (1, 0.2, 1))
    scores = g.contract("bijk", (queries, "b, i, k"), (keys, "b, j, k"), "b, i, j", [8, 256, 256])
    return g.matmul(g.softmax(scores, 2), values)


@workload("windows")
def padded_convolution(g: Graph) -> Tensor:
    image, weights = g.padded(g.input(1, 64, 28, 28), [0, 0, 1, 1]), g.input(96, 64, 3, 3, scale=0.04)
    return g.map(RELU, g.convolve("conv_2d_nchw_fchw", image, weights, [1, 96, 28, 28]), (g.input(96), "j"))


@workload("windows")
def strided_convolution(g: Graph) -> Tensor:
    image, weights = g.input(2, 57, 57, 32), g.input(3, 3, 32, 64, scale=0.06)
    return g.convolve("conv_2d_nhwc_hwcf", image, weights, [2, 28, 28, 64], stride=2)


@workload("windows")
def stem_convolution(g: Graph) -> Tensor:
    image, weights = g.input(1, 3, 229, 229), g.input(64, 3, 7, 7, scale=0.08)
    return g.convolve("conv_2d_nchw_fchw", image, weights, [1, 64, 112, 112], stride=2)


@workload("windows")
def small_image_convolution(g: Graph) -> Tensor:
    image, weights = g.input(1, 256, 9, 9), g.input(256, 256, 3, 3, scale=0.02)
    return g.convolve("conv_2d_nchw_fchw", image, weights, [1, 256, 7, 7])


@workload("windows")
def depthwise_channels_last(g: Graph) -> Tensor:
    return g.convolve("depthwise_conv_2d_nhwc_hwc", g.input(1, 58, 58, 144), g.input(3, 3, 144), [1, 56, 56, 144])


@workload("windows")
def depthwise_channels_first(g: Graph) -> Tensor:
    image, weights = g.input(1, 96, 59, 59), g.input(96, 5, 5)
    return g.convolve("depthwise_conv_2d_nchw_chw", image, weights, [1, 96, 28, 28], stride=2)


@workload("windows")
def max_pooling(g: Graph) -> Tensor:
    lowest = g.filled([1, 56, 56, 64], "0xFF800000")
    return g.named("pooling_nhwc_max", g.input(1, 113, 113, 64), g.empty([3, 3]), lowest, window_steps(2))


@workload("layouts")
def column_sums(g: Graph) -> Tensor:
    return g.generic("ji", [(g.input(3000, 1000), "i, j")], "j", g.filled([1000], "0.0"), steps("r = addf a out"))


@workload("layouts")
def column_softmax(g: Graph) -> Tensor:
    return g.softmax(g.input(512, 1000, scale=5), 0)


@workload("layouts")
def short_rows_softmax(g: Graph) -> Tensor:
    return g.softmax(g.input(50000, 10, scale=5), 1)


@workload("layouts")
def row_maxima(g: Graph) -> Tensor:
    lowest = g.filled([2000], "0xFF800000")
    return g.generic("ij", [(g.input(2000, 777), "i, j")], "i", lowest, steps("r = maximumf a out"))


@workload("layouts")
def dot_product(g: Graph) -> Tensor:
    left, right = g.input(1 << 20, scale=0.1), g.input(1 << 20, scale=0.1)
    return g.generic("i", [(left, "i"), (right, "i")], "", g.filled([], "0.0"), steps("p = mulf a b; r = addf out p"))


@workload("layouts")
def channels_to_last(g: Graph) -> Tensor:
    return g.transposed(g.input(4, 67, 55, 55), [0, 2, 3, 1])


@workload("layouts")
def pixels_to_planes(g: Graph) -> Tensor:
    return g.transposed(g.input(480, 640, 3), [2, 0, 1])


@workload("layouts")
def planes_to_pixels(g: Graph) -> Tensor:
    return g.transposed(g.input(3, 480, 640), [1, 2, 0])


@workload("layouts")
def narrow_broadcast(g: Graph) -> Tensor:
    return g.map("s = mulf a b; r = addf s c", g.input(300000, 3), g.input(3), g.input(3))


@workload("dynamic", dynamic=[250])
def dynamic_rows_block(g: Graph) -> Tensor:
    return normalized(g, dense(g, dense(g, g.input(250, 256), 768, GELU), 256))


@workload("dynamic", dynamic=[301, 402, 503])
def dynamic_matmul(g: Graph) -> Tensor:
    return g.matmul(g.input(301, 402), g.input(402, 503, scale=0.05))


@workload("dynamic", dynamic=[3001, 203])
def dynamic_softmax(g: Graph) -> Tensor:
    return g.softmax(g.input(3001, 203, scale=5), 1)


# These six were written after the tuning, to show what it is worth on programs that it has not seen.


@workload("unseen")
def inverted_bottleneck(g: Graph) -> Tensor:
    wide = g.convolve("conv_2d_nhwc_hwcf", g.input(1, 45, 45, 24), g.input(1, 1, 24, 136, scale=0.2), [1, 45, 45, 136])
    wide = g.padded(g.map(RELU, wide, g.input(136)), [0, 2, 2, 0])
    mixed = g.convolve("depthwise_conv_2d_nhwc_hwc", wide, g.input(5, 5, 136, scale=0.2), [1, 23, 23, 136], stride=2)
    mixed = g.map(RELU, mixed, g.input(136))
    return g.convolve("conv_2d_nhwc_hwcf", mixed, g.input(1, 1, 136, 40, scale=0.1), [1, 23, 23, 40])


@workload("unseen")
def both_transposed(g: Graph) -> Tensor:
    left, right = g.input(5, 211, 157), g.input(5, 389, 211, scale=0.07)
    return g.contract("bijk", (left, "b, k, i"), (right, "b, j, k"), "b, i, j", [5, 157, 389])


@workload("unseen")
def standardized_columns(g: Graph) -> Tensor:
    x = g.input(6007, 173)
    total = g.generic("ji", [(x, "i, j")], "j", g.filled([173], "0.0"), steps("r = addf a out"))
    centred = g.map("m = divf b 6007; r = subf a m", x, total)
    squares = g.generic("ji", [(centred, "i, j")], "j", g.filled([173], "0.0"), steps("s = mulf a a; r = addf s out"))
    return g.map("v = divf b 6007; s = rsqrt v; r = mulf a s", centred, squares)


@workload("unseen", dynamic=[37])
def gated_block(g: Graph) -> Tensor:
    x = g.input(37, 576)
    gate, up = (g.matmul(x, g.input(576, 1536, scale=0.04)) for _ in range(2))
    hidden = g.map("n = negf a; e = exp n; d = addf e 1; s = divf a d; r = mulf s b", gate, up)
    return g.contract("ijk", (hidden, "i, k"), (g.input(576, 1536, scale=0.03), "j, k"), "i, j", [37, 576])


@workload("unseen")
def patch_embedding(g: Graph) -> Tensor:
    image, weights = g.input(2, 3, 168, 168), g.input(200, 3, 14, 14, scale=0.04)
    return g.transposed(g.convolve("conv_2d_nchw_fchw", image, weights, [2, 200, 12, 12], stride=14), [0, 2, 3, 1])


@workload("unseen")
def softmax_over_channels(g: Graph) -> Tensor:
    return g.softmax(g.map("s = mulf a b; r = tanh s", g.input(3, 21, 129, 129, scale=3), (g.input(21), "j")), 1)
