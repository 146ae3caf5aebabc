"""The kernels that whole models need: exact integer products, attention, and convolutions."""

from unittest import mock

import numpy as np
import pytest
from support.dispatches import VECTORS, Dispatch, load, natively
from support.layers import Network, convolved

import xdsl_streamhal as sh
from xdsl_streamhal.codegen.cpu import compiler, weights
from xdsl_streamhal.codegen.cpu.llvm.processor import Processor, this_processor


def extremes(rng, shape, dtype):
    """Mostly the ends of the range, which would saturate a sum of two products in 16 bits."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.choose(rng.integers(0, 3, shape), [low, high, rng.integers(low, high + 1, shape)]).astype(dtype)


def shifted(network, value, dtype, zero, element):
    extend = "extui" if dtype[0] == "u" else "extsi"
    body = "".join(f"%w{each} = arith.{extend} %a{each} : i8 to i32;" for each in (0, 1))
    conversion = {"i64": "extsi", "f32": "sitofp"}.get(element)
    body += "%d = arith.subi %w0, %w1 : i32;" if conversion else "%r = arith.subi %w0, %w1 : i32"
    body += f"%r = arith.{conversion} %d : i32 to {element}" if conversion else ""
    return network.each(body, value, zero, element=element)


@pytest.fixture(params=["bytes", "pairs"])
def words(request):
    """With this CPU's products of bytes, and as on one that has none."""
    if request.param == "bytes":
        yield
        return
    with mock.patch.object(Processor, "byte_product", None):
        yield


@pytest.mark.parametrize("seed", range(6))
def test_products_of_bytes_with_zero_points_are_exact(seed, words):
    rng, network = np.random.default_rng(seed), Network()
    dtypes, element = rng.choice(["int8", "uint8"], 2), ("i32", "i64", "f32")[seed % 3]
    rows, depth, columns = rng.integers([2, 33, 33], [20, 90, 90])
    x, w = extremes(rng, (rows, depth), dtypes[0]), extremes(rng, (depth, columns), dtypes[1])
    zeros = extremes(rng, (), dtypes[0]), extremes(rng, (columns,), dtypes[1])
    left = shifted(network, network.input(x), dtypes[0], network.input(zeros[0]), element)
    right = shifted(network, network.weight(w), dtypes[1], network.weight(zeros[1]), element)
    product = network.contraction("i, k; k, j; i, j", left, right, (rows, columns))
    results, schedule = network.run(product, [*VECTORS][seed // 2])
    for result in results:
        np.testing.assert_array_equal(result, (x.astype(int) - zeros[0]) @ (w.astype(int) - zeros[1]))
    assert "mul_pairs" in schedule or "_bytes" in schedule or not this_processor().is_x86


def test_padding_of_a_quantized_convolution_is_the_zero_point(words):
    rng, network, zero = np.random.default_rng(0), Network(), np.array(201, np.uint8)
    image, filter = extremes(rng, (2, 10, 9, 7), "uint8"), extremes(rng, (20, 10, 3, 3), "int8")
    left = shifted(network, network.input(image), "uint8", network.input(zero), "f32")
    right = network.each("%r = arith.sitofp %a0 : i8 to f32", network.weight(filter), element="f32")
    for result in network.run(network.convolution(left, right, 2), "avx2")[0]:
        np.testing.assert_array_equal(result, convolved(image.astype(int) - 201, filter.astype(int), 2))


def test_an_infinite_scale_stays_in_each_term():
    rng, network, scales = np.random.default_rng(0), Network(), np.full(16, 0.5, np.float32)
    x, w = rng.integers(1, 9, (4, 32), np.int8), rng.integers(1, 9, (32, 16), np.int8)
    w[0, 3] = -1
    left = network.each("%r = arith.sitofp %a0 : i8 to f32", network.input(x), element="f32")
    body = "%f = arith.sitofp %a0 : i8 to f32;%r = arith.mulf %f, %a1 : f32"
    right = network.each(body, network.weight(w), network.input(scales), element="f32")
    main = load(network.text(network.contraction("i, k; k, j; i, j", left, right, (4, 16)))).main
    expected = x.astype(float) @ w / 2
    np.testing.assert_array_equal(natively(main, x, scales), expected)
    scales[3:5], expected[:, 3], expected[:, 4] = np.inf, np.nan, np.inf
    np.testing.assert_array_equal(main(x, scales), expected)


@pytest.mark.parametrize("bound", [256, 2**31])
def test_wide_factors_are_narrowed_only_if_they_are_small(bound):
    rng, network = np.random.default_rng(0), Network()
    x, y = (rng.integers(-bound, bound, shape, np.int32) for shape in [(9, 33), (33, 21)])
    wide = [network.each("%r = arith.extsi %a0 : i32 to i64", network.input(each), element="i64") for each in (x, y)]
    for result in network.run(network.contraction("i, k; k, j; i, j", *wide, (9, 21)), "avx512")[0]:
        np.testing.assert_array_equal(result, x.astype(np.int64) @ y)


def attention(network, q, k, v, mask):
    (groups, heads, queries, _), keys = q.shape, k.shape[1]
    scores = network.contraction("g, h, i, d; g, j, d; g, h, i, j", *map(network.input, (q, k)), (*q.shape[:3], keys))
    body = "%c = arith.constant 0.25 : f32;%s = arith.mulf %a0, %c : f32;%r = arith.addf %s, %a1 : f32"
    scores = network.each(body, scores, network.input(mask))
    output = network.empty(scores.shape, "f32")
    text = f"linalg.softmax dimension(3) ins({scores.name} : RESULT) outs({output.name} : RESULT) -> RESULT"
    shares, shape = network.op(text, scores.shape, "f32"), (groups, heads, queries, v.shape[-1])
    return network.contraction("g, h, i, j; g, j, e; g, h, i, e", shares, network.input(v), shape)


@pytest.mark.parametrize("seed", range(6))
def test_attention_with_masks_and_grouped_heads(seed):
    rng, network = np.random.default_rng(seed), Network()
    queries, keys, features, outputs = rng.integers([12, 9, 9, 2], [80, 260, 40, 40])
    shapes = (2, 3, queries, features), (2, keys, features), (2, keys, outputs)
    q, k, v = (rng.standard_normal(shape, np.float32) * 3 for shape in shapes)
    mask = np.where(rng.random((queries, keys)) < 0.3, -np.inf, 0).astype(np.float32)
    mask[0], mask[1, : keys - 1], mask[1, -1], mask[2, 3] = -np.inf, -np.inf, 0, np.nan
    results, schedule = network.run(attention(network, q, k, v, mask), [*VECTORS][seed % 3])
    scores = np.einsum("ghid,gjd->ghij", q.astype(float), k) / 4 + mask
    with np.errstate(invalid="ignore"):
        powers = np.exp(scores - scores.max(-1, keepdims=True))
    expected = np.einsum("ghij,gje->ghie", powers / powers.sum(-1, keepdims=True), v)
    np.testing.assert_allclose(results[1], expected, atol=3e-4)
    assert "// attention" in schedule


@pytest.mark.parametrize(("size", "vectors", "outlier"), [(9, "avx2", np.inf), (22, "avx512", 1e9), (30, "neon", -1e6)])
def test_winograd_and_its_fallback_for_an_outlier(size, vectors, outlier):
    rng, network = np.random.default_rng(size), Network()
    image, filter = (rng.standard_normal(shape, np.float32) for shape in [(2, 64, size, size + 1), (72, 64, 3, 3)])
    output = network.convolution(network.input(image), network.weight(filter))
    results, schedule = network.run(output, vectors)
    assert "table0" in schedule
    for result in results:
        np.testing.assert_allclose(result, convolved(image.astype(float), filter), atol=1e-3)
    image[1, 5, 4, 4] = outlier
    np.testing.assert_allclose(network.run(output, vectors)[0][1], convolved(image.astype(float), filter), 1e-4, 1e-3)


def test_layers_pass_their_channels_last():
    rng, network = np.random.default_rng(0), Network()
    shapes = (2, 3, 13, 11), (12, 3, 5, 5), (12, 12, 3, 3), (9, 12, 1, 1)
    image, *filters = (rng.integers(-2, 3, shape).astype(np.float32) for shape in shapes)
    first, second, third = map(network.weight, filters)
    x = network.convolution(network.input(image), first, 2)
    y = network.each("%r = arith.maximumf %a0, %a1 : f32", network.convolution(x, second), x)
    output = network.convolution(y, third)
    hidden = convolved(image, filters[0], 2)
    expected = convolved(np.maximum(convolved(hidden, filters[1]), hidden), filters[2])
    np.testing.assert_array_equal(network.run(output, "avx2")[0][1], expected)
    flow = sh.printed(sh.transform(network.text(output), "tensor-to-flow"))
    assert flow.count("(tensor<2x7x6x12xf32>, tensor") == 2


def test_weights_without_room_for_a_packed_copy_are_packed_at_each_launch():
    rng, network = np.random.default_rng(0), Network()
    x, w = (rng.integers(-9, 9, shape).astype(np.float32) for shape in [(20, 64), (50, 64)])
    product = network.contraction("i, k; j, k; i, j", network.input(x), network.weight(w), (20, 50))
    with (
        mock.patch.object(weights, "_ALLOWED_BYTES", 0),
        mock.patch.object(compiler, "compile_kernel", wraps=compiler.compile_kernel) as compiling,
    ):
        for result in network.run(product, "avx2")[0]:
            np.testing.assert_array_equal(result, x @ w.T)
    assert None in [call.args[2] for call in compiling.call_args_list]


def test_a_depthwise_filter_follows_the_layout_of_the_image():
    rng, network = np.random.default_rng(0), Network()
    image, filter = (rng.integers(-9, 9, shape).astype(np.float32) for shape in [(9, 11, 24), (24, 3, 3)])
    padded = network.padded(network.input(image), [1, 1, 0], "0.0")
    output = network.contraction("y + p, x + q, c; c, p, q; y, x, c", padded, network.weight(filter), image.shape)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(image, [(1, 1), (1, 1), (0, 0)]), (3, 3), (0, 1))
    for result in network.run(output, "avx2")[0]:
        np.testing.assert_array_equal(result, (windows * filter).sum((3, 4)))


MULTIPLY_ADD = "%p = arith.mulf %a0, %a1 : f32\n%r = arith.addf %p, %o0 : f32\nlinalg.yield %r : f32"
ADD = "%r = arith.addf %a0, %o0 : f32\nlinalg.yield %r : f32"


def test_what_an_input_picks_from_a_kept_table_is_not_kept():
    rng, kernel = np.random.default_rng(0), Dispatch()
    w, x = (rng.integers(-9, 9, shape).astype(np.float32) for shape in [(40, 30), (20, 24)])
    picks = rng.integers(0, 40, (2, 24), np.int32)
    weight, which, left = map(kernel.input, (w, picks[0], x))
    table = kernel.generic("ik", ["i, k", "i"], [weight], [kernel.fill([40], "f32", "0.0")], ADD, "k")
    body = f"""%i = arith.index_cast %a0 : i32 to index
      %r = tensor.extract {table}[%i] : {table.type}
      %s = math.sin %r : f32
      %t = math.tanh %s : f32
      %u = math.exp %t : f32
      linalg.yield %u : f32"""
    factors = [left, kernel.map([which], "f32", body)]
    result = kernel.generic("ik", ["i, k", "k", "i"], factors, [kernel.fill([20], "f32", "0.0")], MULTIPLY_ADD, "k")
    ops = "\n".join(kernel.lines)
    program = load(f"""func.func @main({which}: {which.type}, {left}: {left.type}) -> {result.type} {{
      {weight} = arith.constant dense<"0x{w.tobytes().hex()}"> : {weight.type}
      %all = flow.dispatch.region -> ({result.type}) {{
        {ops}
        flow.return {result} : {result.type}
      }}
      return %all : {result.type}
    }}""")
    for each in (*picks, *picks):
        expected = x @ np.exp(np.tanh(np.sin(w.sum(1)[each])))
        np.testing.assert_allclose(natively(program.main, each, x), expected, atol=1e-3)


@pytest.mark.parametrize("order", ["g, h", "h, g"])
def test_a_softmax_that_reads_its_scores_in_either_order_with_dynamic_sizes(order):
    rng, kernel, shape = np.random.default_rng(0), Dispatch(dynamic=True), (3, 3, 14, 11)
    q, k, v = (rng.standard_normal((3, 3, *sizes), np.float32) for sizes in [(14, 9), (11, 9), (11, 5)])
    whole, row, read = "g, h, i, j", "g, h, i", f"{order}, i, j"

    def product(maps, factors, shape):
        return kernel.generic("ghijk", [*maps, whole], factors, [kernel.fill(shape, "f32", "0.0")], MULTIPLY_ADD, "k")

    def over_rows(maps, inputs, start, body):
        return kernel.generic("ghij", [*maps, row], inputs, [kernel.fill(shape[:3], "f32", start)], body, "j")

    scores = product(["g, h, i, k", "g, h, j, k"], [kernel.input(q), kernel.input(k)], shape)
    highest = over_rows([read], [scores], "0xFF800000", ADD.replace("addf", "maximumf"))
    power = "%d = arith.subf %a0, %a1 : f32\n%e = math.exp %d : f32\n"
    total = over_rows([read, row], [scores, highest], "0.0", power + ADD.replace("%a0", "%e"))
    share = power + "%r = arith.divf %e, %a2 : f32\nlinalg.yield %r : f32"
    inputs = [scores, highest, total]
    shares = kernel.generic("ghij", [read, row, row, whole], inputs, [kernel.empty(shape, "f32")], share)
    result = product(["g, h, i, k", "g, h, k, j"], [shares, kernel.input(v)], (3, 3, 14, 5))
    program, powers = load(kernel.text(result)), np.exp(np.einsum(f"{order[::3]}ik,{order[::3]}jk->ghij", q, k))
    expected = powers / powers.sum(-1, keepdims=True) @ v
    actual = natively(program.main, q, k, v) if order == "g, h" else program.main(q, k, v)
    np.testing.assert_allclose(actual, expected, atol=1e-4)
    assert "// attention" in str(program.emit("schedule"))
