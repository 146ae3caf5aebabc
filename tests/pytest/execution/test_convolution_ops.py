"""im2col and the Winograd transforms, against the definition of a convolution and against real IREE."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from support.oracle import needs_iree, run_in_iree, tool

import xdsl_streamhal as sh


def tensor(shape):
    return f"tensor<{'x'.join(map(str, shape))}xf32>"


def applying(op, input_shape, output_shape):
    source, result = tensor(input_shape), tensor(output_shape)
    return f"""func.func @main(%x: {source}) -> {result} {{
      %pad = arith.constant -1.0 : f32
      %empty = tensor.empty() : {result}
      %y = iree_linalg_ext.{op} ins(%x : {source}) outs(%empty : {result}) -> {result}
      return %y : {result}
    }}"""


def run(op, x, output_shape):
    return sh.load(applying(op, x.shape, output_shape), target="reference").main(x)


def pairs(low, high):
    return st.lists(st.integers(low, high), min_size=2, max_size=2)


@settings(max_examples=30)
@given(
    pairs(1, 3),
    pairs(1, 2),
    pairs(1, 2),
    pairs(0, 2),
    st.permutations(range(3)),
    st.permutations(range(3)),
    pairs(0, 1),
)
def test_im2col_gives_the_windows(kernel, strides, dilations, padding, k_order, output_order, margins):
    image = np.arange(2 * 6 * 7 * 3, dtype=np.float32).reshape(2, 6, 7, 3)
    low, high = [0, padding[0], 1, 0], [0, 0, padding[1], 0]
    padded = np.pad(image, list(zip(low, high, strict=True)), constant_values=-1)
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]
    windows = sliding_window_view(padded, spans, (1, 2))[
        :, :: strides[0], :: strides[1], :, :: dilations[0], :: dilations[1]
    ]
    windows = windows.transpose(0, 1, 2, 4, 5, 3).transpose(0, 1, 2, *(3 + each for each in k_order))
    skipped, extra = margins
    matrix = windows.reshape(2, np.prod(windows.shape[1:3]), -1)[:, skipped:]
    expected = np.pad(matrix, [(0, 0), (0, 0), (0, extra)], constant_values=-1).transpose(output_order)
    op = f"""im2col strides = {strides} dilations = {dilations} kernel_size = {kernel} offsets = [0, {skipped}, 0]
        output_sizes = [[2], {[*windows.shape[1:3]]}, {[*windows.shape[3:]]}] batch_pos = [0] m_pos = [1, 2] k_pos = [3]
        input_k_perm = {k_order} output_perm = {output_order} input_pad_low = {low} input_pad_high = {high}
        output_pad_low = [0, 0, 0] output_pad_high = {[[0, 0, extra][each] for each in output_order]} pad_value(%pad : f32)"""
    np.testing.assert_array_equal(run(op, image, expected.shape), expected)


PERMUTED = """im2col strides = [1, 2] dilations = [2, 1] kernel_size = [2, 3] offsets = [0, 0, 0]
    output_sizes = [[2], [4, 3], [3, 2, 3]] batch_pos = [0] m_pos = [1, 2] k_pos = [3]
    input_k_perm = [2, 0, 1] output_perm = [2, 0, 1]"""


@needs_iree
def test_im2col_permutes_as_iree_does():
    image = np.arange(2 * 6 * 7 * 3, dtype=np.float32).reshape(2, 6, 7, 3)
    decompose = "--pass-pipeline=builtin.module(func.func(iree-linalg-ext-decompose-im2col{unroll=false}))"
    loops = tool("iree-opt", applying(PERMUTED, image.shape, (18, 2, 12)), decompose).decode()
    assert "im2col" not in loops
    np.testing.assert_array_equal(run(PERMUTED, image, (18, 2, 12)), sh.load(loops, target="reference").main(image))


def test_im2col_without_padding_refuses_a_window_outside_the_image():
    with pytest.raises(sh.ExecutionError, match="out of bounds"):
        run(PERMUTED, np.zeros((2, 5, 7, 3), np.float32), (18, 2, 12))


def winograd(part, dimensions):
    name = "kernel_dimensions" if part == "filter" else "image_dimensions"
    return f"winograd.{part}_transform output_tile_size(6) kernel_size(3) {name}({dimensions})"


@pytest.mark.parametrize("is_channels_last", [True, False])
def test_winograd_transforms_make_a_convolution(is_channels_last):
    random = np.random.default_rng(0)
    image, filter = random.standard_normal((2, 11, 16, 3), np.float32), random.standard_normal((3, 3, 3, 5), np.float32)
    expected = np.einsum("nhwcij,ijcf->nhwf", sliding_window_view(image, (3, 3), (1, 2)), filter)
    if not is_channels_last:
        image, filter = image.transpose(0, 3, 1, 2), filter.transpose(3, 2, 0, 1)
    image_at, kernel_at = ([1, 2], [0, 1]) if is_channels_last else ([2, 3], [2, 3])
    tiles = run(winograd("input", image_at), image, (8, 8, 2, 2, 3, 3))
    kernels = run(winograd("filter", kernel_at), filter, (8, 8, 3, 5))
    products = np.einsum("abnhwc,abcf->abnhwf", tiles, kernels)
    result = run(winograd("output", image_at), products, (2, 12, 18, 5) if is_channels_last else (2, 5, 12, 18))
    result = result if is_channels_last else result.transpose(0, 2, 3, 1)
    np.testing.assert_allclose(result[:, :9, :14], expected, atol=1e-3)


@needs_iree
@pytest.mark.parametrize(
    ("op", "input_shape", "output_shape"),
    [
        (winograd("input", [1, 2]), (1, 9, 8, 2), (8, 8, 1, 2, 1, 2)),
        (winograd("filter", [0, 1]), (3, 3, 2, 2), (8, 8, 2, 2)),
        (winograd("output", [1, 2]), (8, 8, 1, 2, 1, 2), (1, 12, 6, 2)),
    ],
)
def test_winograd_tiles_are_irees(op, input_shape, output_shape):
    x = np.random.default_rng(1).standard_normal(input_shape, np.float32)
    (expected,) = run_in_iree(applying(op, input_shape, output_shape), [x])
    np.testing.assert_allclose(run(op, x, output_shape), expected, rtol=1e-4, atol=1e-3)
