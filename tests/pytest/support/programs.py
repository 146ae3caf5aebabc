"""Programs from several front ends, each with its inputs and with numpy's answer."""

from collections.abc import Callable
from dataclasses import dataclass

import ml_dtypes
import numpy as np

DTYPES = {
    "f16": np.float16,
    "f32": np.float32,
    "f64": np.float64,
    "i1": np.bool_,
    "i8": np.int8,
    "i32": np.int32,
    "i64": np.int64,
}


@dataclass(frozen=True)
class Sample:
    source: str
    input_types: tuple[str, ...]
    expected: Callable
    tolerance: float = 1e-5

    def inputs(self):
        generator, arrays = np.random.default_rng(7), []
        for text in self.input_types:
            *shape, element = text.split("x")
            shape = [6 if size == "?" else int(size) for size in shape]
            values = (
                generator.uniform(-2, 2, shape)
                if element[0] == "f"
                else generator.integers(0, 2 if element == "i1" else 5, shape)
            )
            arrays.append(np.asarray(values).astype(DTYPES[element]))
        return arrays

    def check(self, outputs):
        expected = self.expected(*self.inputs())
        for actual, wanted in zip(outputs, expected if isinstance(expected, tuple) else [expected], strict=True):
            assert actual.shape == np.shape(wanted)
            np.testing.assert_allclose(actual, wanted, rtol=self.tolerance, atol=self.tolerance)


def sample(inputs, outputs, body, expected, tolerance=1e-5, preamble=""):
    """The arguments are %a, %b, …, and the results %r0, %r1, …"""
    arguments = ", ".join(f"%{name}: tensor<{each}>" for name, each in zip("abcd", inputs.split(), strict=False))
    types = ", ".join(f"tensor<{each}>" for each in outputs.split())
    results = ", ".join(f"%r{index}" for index in range(len(outputs.split())))
    source = f"{preamble}\nfunc.func @main({arguments}) -> ({types}) {{\n{body}\nreturn {results} : {types}\n}}"
    return Sample(source, tuple(inputs.split()), expected, tolerance)


def softmax(x, axis=-1):
    weights = np.exp(x - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


def windows(x, shape, axes):
    return np.lib.stride_tricks.sliding_window_view(x, shape, axes)


def recur(x, limit):
    steps = 0
    while np.abs(x).sum() < limit:
        x, steps = x * 2, steps + 1
    return x, np.int32(steps)


def scattered(table, rows, updates):
    result = table.copy()
    np.maximum.at(result, rows[:, 0], updates)
    return result


def transposed_convolution(x, w):
    result = np.zeros((1, 9, 2), np.float32)
    for i in range(4):
        result[:, 2 * i : 2 * i + 3] += np.einsum("nc,kcf->nkf", x[:, i], w[::-1])
    return result


WEIGHTS = np.arange(24, dtype=np.float32).reshape(6, 4) / 8 - 1

SAMPLES = {
    "gelu": sample(
        "5x7xf32",
        "5x7xf32",
        """%half = stablehlo.constant dense<0.5> : tensor<5x7xf32>
        %t = stablehlo.tanh %a : tensor<5x7xf32>
        %s = stablehlo.logistic %a : tensor<5x7xf32>
        %m = stablehlo.multiply %t, %half : tensor<5x7xf32>
        %r0 = stablehlo.add %m, %s : tensor<5x7xf32>""",
        lambda a: np.tanh(a) / 2 + 1 / (1 + np.exp(-a)),
    ),
    "constant_weights": sample(
        "3x6xf32",
        "3x4xf32",
        f"""%w = stablehlo.constant dense<{WEIGHTS.tolist()}> : tensor<6x4xf32>
        %r0 = stablehlo.dot %a, %w : (tensor<3x6xf32>, tensor<6x4xf32>) -> tensor<3x4xf32>""",
        lambda a: a @ WEIGHTS,
    ),
    "einsum": sample(
        "2x3x5x4xf32 5x2x6x4xf32",
        "2x3x6xf32",
        """%r0 = stablehlo.dot_general %a, %b, batching_dims = [0] x [1], contracting_dims = [2, 3] x [0, 3]
          : (tensor<2x3x5x4xf32>, tensor<5x2x6x4xf32>) -> tensor<2x3x6xf32>""",
        lambda a, b: np.einsum("bmkl,kbnl->bmn", a, b),
    ),
    "grouped_convolution": sample(
        "1x9x4xf32 3x2x6xf32",
        "1x4x6xf32",
        """%r0 = stablehlo.convolution(%a, %b) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {stride = [2]}
          {batch_group_count = 1 : i64, feature_group_count = 2 : i64} : (tensor<1x9x4xf32>, tensor<3x2x6xf32>) -> tensor<1x4x6xf32>""",
        lambda a, b: np.einsum(
            "nxgck,kcgf->nxgf", windows(a, 3, 1)[:, ::2].reshape(1, 4, 2, 2, 3), b.reshape(3, 2, 2, 3)
        ).reshape(1, 4, 6),
    ),
    "transposed_convolution": sample(
        "1x4x3xf32 3x3x2xf32",
        "1x9x2xf32",
        """%r0 = stablehlo.convolution(%a, %b) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {pad = [[2, 2]], lhs_dilate = [2]}
          {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x4x3xf32>, tensor<3x3x2xf32>) -> tensor<1x9x2xf32>""",
        transposed_convolution,
    ),
    "max_pool": sample(
        "1x7x7x2xf32",
        "1x3x3x2xf32",
        """%low = stablehlo.constant dense<0xFF800000> : tensor<f32>
        %r0 = "stablehlo.reduce_window"(%a, %low) ({
        ^bb0(%x: tensor<f32>, %y: tensor<f32>):
          %m = stablehlo.maximum %x, %y : tensor<f32>
          stablehlo.return %m : tensor<f32>
        }) {window_dimensions = array<i64: 1, 3, 3, 1>, window_strides = array<i64: 1, 2, 2, 1>} : (tensor<1x7x7x2xf32>, tensor<f32>) -> tensor<1x3x3x2xf32>""",
        lambda a: windows(a, (3, 3), (1, 2))[:, ::2, ::2].max((-1, -2)),
    ),
    "column_softmax": sample(
        "9x5xf32",
        "9x5xf32",
        """%e = tensor.empty() : tensor<9x5xf32>
        %r0 = linalg.softmax dimension(0) ins(%a : tensor<9x5xf32>) outs(%e : tensor<9x5xf32>) -> tensor<9x5xf32>""",
        lambda a: softmax(a, 0),
    ),
    "dynamic_transpose_slice": sample(
        "?x?xf32",
        "?x2xf32",
        """%c1 = arith.constant 1 : index
        %n = tensor.dim %a, %c1 : tensor<?x?xf32>
        %s = tensor.extract_slice %a[1, 0] [2, %n] [3, 1] : tensor<?x?xf32> to tensor<2x?xf32>
        %e = tensor.empty(%n) : tensor<?x2xf32>
        %r0 = linalg.transpose ins(%s : tensor<2x?xf32>) outs(%e : tensor<?x2xf32>) permutation = [1, 0]""",
        lambda a: a[1:5:3].T,
    ),
    "data_dependent_loop": sample(
        "4xf32",
        "4xf32 i32",
        """%zero = stablehlo.constant dense<0> : tensor<i32>
        %r0, %r1 = stablehlo.while(%x = %a, %n = %zero) : tensor<4xf32>, tensor<i32> cond {
          %z = stablehlo.constant dense<0.0> : tensor<f32>
          %limit = stablehlo.constant dense<100.0> : tensor<f32>
          %abs = stablehlo.abs %x : tensor<4xf32>
          %sum = stablehlo.reduce(%abs init: %z) applies stablehlo.add across dimensions = [0] : (tensor<4xf32>, tensor<f32>) -> tensor<f32>
          %go = stablehlo.compare LT, %sum, %limit : (tensor<f32>, tensor<f32>) -> tensor<i1>
          stablehlo.return %go : tensor<i1>
        } do {
          %one = stablehlo.constant dense<1> : tensor<i32>
          %y = stablehlo.add %x, %x : tensor<4xf32>
          %m = stablehlo.add %n, %one : tensor<i32>
          stablehlo.return %y, %m : tensor<4xf32>, tensor<i32>
        }""",
        lambda a: recur(a, 100),
    ),
    "descending_sort": sample(
        "11x3xf32",
        "11x3xf32",
        """%r0 = "stablehlo.sort"(%a) ({
        ^bb0(%x: tensor<f32>, %y: tensor<f32>):
          %c = stablehlo.compare GT, %x, %y : (tensor<f32>, tensor<f32>) -> tensor<i1>
          stablehlo.return %c : tensor<i1>
        }) {dimension = 0 : i64} : (tensor<11x3xf32>) -> tensor<11x3xf32>""",
        lambda a: -np.sort(-a, 0),
    ),
    "top_k": sample(
        "3x10xf32",
        "3x4xf32 3x4xi32",
        "%r0, %r1 = chlo.top_k(%a, k = 4) : tensor<3x10xf32> -> (tensor<3x4xf32>, tensor<3x4xi32>)",
        lambda a: (-np.sort(-a)[:, :4], np.argsort(-a)[:, :4]),
    ),
    "scatter_max": sample(
        "5x3xf32 7x1xi32 7x3xf32",
        "5x3xf32",
        """%r0 = iree_linalg_ext.scatter dimension_map = [0] unique_indices(false) ins(%c, %b : tensor<7x3xf32>, tensor<7x1xi32>) outs(%a : tensor<5x3xf32>) {
        ^bb0(%new: f32, %old: f32):
          %m = arith.maximumf %new, %old : f32
          iree_linalg_ext.yield %m : f32
        } -> tensor<5x3xf32>""",
        scattered,
    ),
    "gather_pairs": sample(
        "5x5x2xf32 4x2xi32",
        "4x2xf32",
        """%e = tensor.empty() : tensor<4x2xf32>
        %r0 = iree_linalg_ext.gather dimension_map = [1, 0] ins(%a, %b : tensor<5x5x2xf32>, tensor<4x2xi32>) outs(%e : tensor<4x2xf32>) -> tensor<4x2xf32>""",
        lambda a, b: a[b[:, 1], b[:, 0]],
    ),
    "real_fft": sample(
        "2x16xf32",
        "2x9xf32 2x9xf32",
        """%f = stablehlo.fft %a, type = RFFT, length = [16] : (tensor<2x16xf32>) -> tensor<2x9xcomplex<f32>>
        %r0 = stablehlo.real %f : (tensor<2x9xcomplex<f32>>) -> tensor<2x9xf32>
        %r1 = stablehlo.imag %f : (tensor<2x9xcomplex<f32>>) -> tensor<2x9xf32>""",
        lambda a: (np.fft.rfft(a).real, np.fft.rfft(a).imag),
    ),
    "complex_product": sample(
        "6xf32 6xf32",
        "6xf32",
        """%z = stablehlo.complex %a, %b : tensor<6xcomplex<f32>>
        %e = stablehlo.exponential %z : tensor<6xcomplex<f32>>
        %p = stablehlo.multiply %z, %e : tensor<6xcomplex<f32>>
        %r0 = stablehlo.imag %p : (tensor<6xcomplex<f32>>) -> tensor<6xf32>""",
        lambda a, b: ((a + 1j * b) * np.exp(a + 1j * b)).imag,
    ),
    "masked_attention": sample(
        "2x4x8xf32 2x6x8xf32 2x6x3xf32 2x4x6xf32",
        "2x4x3xf32",
        """%scale = arith.constant 0.25 : f32
        %e = tensor.empty() : tensor<2x4x3xf32>
        %r0 = iree_linalg_ext.attention <indexing_maps = [affine_map<(b, m, k, s, n) -> (b, m, k)>, affine_map<(b, m, k, s, n) -> (b, s, k)>,
            affine_map<(b, m, k, s, n) -> (b, s, n)>, affine_map<(b, m, k, s, n) -> ()>, affine_map<(b, m, k, s, n) -> (b, m, s)>, affine_map<(b, m, k, s, n) -> (b, m, n)>]>
          ins(%a, %b, %c, %scale, %d : tensor<2x4x8xf32>, tensor<2x6x8xf32>, tensor<2x6x3xf32>, f32, tensor<2x4x6xf32>) outs(%e : tensor<2x4x3xf32>) {
        ^bb0(%score: f32):
          iree_linalg_ext.yield %score : f32
        } -> tensor<2x4x3xf32>""",
        lambda q, k, v, mask: softmax(q @ k.swapaxes(1, 2) / 4 + mask) @ v,
    ),
    "exclusive_product_scan": sample(
        "6x3xf32",
        "6x3xf32",
        """%one = arith.constant dense<1.0> : tensor<3xf32>
        %e = tensor.empty() : tensor<6x3xf32>
        %r0, %total = iree_linalg_ext.scan dimension(0) inclusive(false) ins(%a : tensor<6x3xf32>) outs(%e, %one : tensor<6x3xf32>, tensor<3xf32>) {
        ^bb0(%x: f32, %y: f32):
          %p = arith.mulf %x, %y : f32
          iree_linalg_ext.yield %p : f32
        } -> tensor<6x3xf32>, tensor<3xf32>""",
        lambda a: np.vstack([np.ones(3), np.cumprod(a, 0)[:-1]]),
    ),
    "pack_with_padding": sample(
        "5x7xf32",
        "2x3x4x2xf32",
        """%pad = arith.constant 9.0 : f32
        %e = tensor.empty() : tensor<2x3x4x2xf32>
        %r0 = linalg.pack %a padding_value(%pad : f32) outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [4, 2] into %e : tensor<5x7xf32> -> tensor<2x3x4x2xf32>""",
        lambda a: np.pad(a, ((0, 1), (0, 1)), constant_values=9).reshape(3, 2, 2, 4).transpose(2, 0, 3, 1),
    ),
    "narrow_floats": sample(
        "8xf32",
        "8xf32 8xf32",
        """%h = arith.truncf %a : tensor<8xf32> to tensor<8xbf16>
        %q = arith.truncf %a : tensor<8xf32> to tensor<8xf8E4M3FN>
        %hs, %qs = util.optimization_barrier %h, %q : tensor<8xbf16>, tensor<8xf8E4M3FN>
        %r0 = arith.extf %hs : tensor<8xbf16> to tensor<8xf32>
        %r1 = arith.extf %qs : tensor<8xf8E4M3FN> to tensor<8xf32>""",
        lambda a: tuple(a.astype(each).astype(np.float32) for each in (ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn)),
    ),
    "int4_weights": sample(
        "2x4xf32",
        "2x4xf32",
        """%w = util.unfoldable_constant dense<[[-8, 7, 1, -1], [0, 3, -4, 5]]> : tensor<2x4xi4>
        %f = arith.sitofp %w : tensor<2x4xi4> to tensor<2x4xf32>
        %r0 = arith.mulf %a, %f : tensor<2x4xf32>""",
        lambda a: a * [[-8, 7, 1, -1], [0, 3, -4, 5]],
    ),
    "bit_tricks": sample(
        "9xi32 9xi32",
        "9xi32 9xi32",
        """%n = stablehlo.not %a : tensor<9xi32>
        %s = stablehlo.shift_right_logical %n, %b : tensor<9xi32>
        %r0 = stablehlo.popcnt %s : tensor<9xi32>
        %r1 = stablehlo.count_leading_zeros %s : tensor<9xi32>""",
        lambda a, b: (np.bitwise_count((~a).view(np.uint32) >> b.view(np.uint32)), b),
    ),
    "interior_padding": sample(
        "3x4xi8",
        "8x3xi8",
        """%fill = stablehlo.constant dense<-7> : tensor<i8>
        %r0 = stablehlo.pad %a, %fill, low = [1, -1], high = [2, 0], interior = [1, 0] : (tensor<3x4xi8>, tensor<i8>) -> tensor<8x3xi8>""",
        lambda a: np.pad(np.insert(a[:, 1:], [1, 2], -7, 0), ((1, 2), (0, 0)), constant_values=-7),
    ),
    "tosa_reductions": sample(
        "4x6xi1 4x6xf32",
        "4x1xi1 6xi32",
        """%r0 = "tosa.reduce_any"(%a) <{axis = 1 : i32}> : (tensor<4x6xi1>) -> tensor<4x1xi1>
        %r1 = "tosa.argmax"(%b) <{axis = 0 : i32}> : (tensor<4x6xf32>) -> tensor<6xi32>""",
        lambda a, b: (a.any(1, keepdims=True), b.argmax(0)),
    ),
    "update_keeps_original": sample(
        "6x2xf32 2x2xf32",
        "6x2xf32 6x2xf32",
        """%n = arith.negf %a : tensor<6x2xf32>
        %r0 = tensor.insert_slice %b into %n[3, 0] [2, 2] [1, 1] : tensor<2x2xf32> into tensor<6x2xf32>
        %r1 = arith.addf %n, %r0 : tensor<6x2xf32>""",
        lambda a, b: (np.vstack([-a[:3], b, -a[5:]]), np.vstack([-a[:3], b, -a[5:]]) - a),
    ),
}
