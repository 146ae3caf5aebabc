"""Top-k and online attention, against real IREE and the maths."""

import numpy as np
import pytest
from support.oracle import needs_iree, run_in_iree

import xdsl_streamhal as sh

ROWS, BEST, PLACES = "tensor<40x9xf32>", "tensor<40x3xf32>", "tensor<40x3xi32>"


def top_k(op, predicate, best="%best"):
    return f"""func.func @main(%x: {ROWS}, %best: {BEST}, %places: {PLACES}) -> ({BEST}, {PLACES}) {{
      %empty = tensor.empty() : {BEST}
      %r:2 = iree_linalg_ext.{op} ins(%x : {ROWS}) outs({best}, %places : {BEST}, {PLACES}) {{
      ^bb0(%a: f32, %b: f32):
        %first = arith.cmpf {predicate}, %a, %b : f32
        iree_linalg_ext.yield %first : i1
      }} -> {BEST}, {PLACES}
      return %r#0, %r#1 : {BEST}, {PLACES}
    }}"""


@needs_iree
@pytest.mark.parametrize("op", ["topk dimension(1)", "topk_v2 dimension(1)"])
@pytest.mark.parametrize("predicate", ["ogt", "uge"])
@pytest.mark.parametrize("special", [0, np.nan, -np.inf])
@pytest.mark.parametrize("has_best", [False, True])
def test_top_k_is_irees(op, predicate, special, has_best):
    random = np.random.default_rng(1)
    values = np.where(random.random((40, 9)) < 0.5, special, random.integers(-3, 4, (40, 9))).astype(np.float32)
    best = random.integers(-3, 4, (40, 3)) if has_best else np.full((40, 3), -np.inf)
    inputs = [values, best.astype(np.float32), np.full((40, 3), 4, np.int32)]
    got = sh.load(top_k(op, predicate)).main(*inputs)
    for ours, expected in zip(got, run_in_iree(top_k(op, predicate), inputs), strict=True):
        np.testing.assert_array_equal(ours, expected)


def test_top_k_into_an_empty_tensor():
    values = -np.random.default_rng(2).random((40, 9), np.float32)
    main = sh.load(top_k("topk_v2 dimension(1) is_sorted", "ogt", "%empty")).main
    best, places = main(values, np.zeros((40, 3), np.float32), np.zeros((40, 3), np.int32))
    np.testing.assert_array_equal(places, np.argsort(-values)[:, :3])
    np.testing.assert_array_equal(best, -np.sort(-values)[:, :3])


SHAPES = {"q": (2, 4, 8), "k": (2, 16, 8), "v": (2, 16, 4), "mask": (2, 4, 16), "out": (2, 4, 4), "max": (2, 4)}
SHAPES["sum"] = SHAPES["max"]


def online_attention(config):
    types = {name: f"tensor<{'x'.join(map(str, shape))}xf32>" for name, shape in SHAPES.items()}
    indices = ["b, m, f", "b, k, f", "b, k, n", "", "b, m, k", "b, m, n", "b, m", "b, m"]
    maps = ", ".join(f"affine_map<(b, m, f, k, n) -> ({each})>" for each in indices)
    results = "{out}, {max}, {sum}".format(**types)
    return f"""func.func @main({", ".join(f"%{name}: {type}" for name, type in types.items())}) -> ({results}) {{
      %scale = arith.constant 0.5 : f32
      %r:3 = iree_linalg_ext.online_attention <indexing_maps = [{maps}]{config}>
          ins(%q, %k, %v, %scale, %mask : {"{q}, {k}, {v}, f32, {mask}".format(**types)})
          outs(%out, %max, %sum : {results}) {{
      ^bb0(%score: f32):
        iree_linalg_ext.yield %score : f32
      }} -> {results}
      return %r#0, %r#1, %r#2 : {results}
    }}"""


def attention_inputs():
    random = np.random.default_rng(3)
    return [random.standard_normal(shape, np.float32) for shape in SHAPES.values()]


@pytest.mark.parametrize(("config", "unit"), [("", np.log(2)), (", decomposition_config = {use_exp2 = false}", 1)])
def test_online_attention_goes_on_from_its_outputs(config, unit):
    q, k, v, mask, out, highest, total = inputs = attention_inputs()
    scores = q @ k.transpose(0, 2, 1) * 0.5 + mask
    top = np.maximum(highest * unit, scores.max(-1))
    decay, weights = np.exp(highest * unit - top), np.exp(scores - top[..., None])
    expected = [out * decay[..., None] + weights @ v, top / unit, total * decay + weights.sum(-1)]
    for got, wanted in zip(sh.load(online_attention(config)).main(*inputs), expected, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-5)


@needs_iree
def test_online_attention_is_irees():
    source = online_attention("")
    for got, wanted in zip(
        sh.load(source).main(*attention_inputs()), run_in_iree(source, attention_inputs()), strict=True
    ):
        np.testing.assert_allclose(got, wanted, atol=1e-4)


@needs_iree
def test_a_boolean_mask_hides_no_nan():
    source = online_attention("").replace("tensor<2x4x16xf32>", "tensor<2x4x16xi8>")
    inputs = attention_inputs()
    inputs[3] = (inputs[3] > 0).astype(np.int8)
    inputs[1][0, 5], inputs[3][0, :, 5] = np.nan, 0
    np.testing.assert_allclose(sh.load(source).main(*inputs)[0], run_in_iree(source, inputs)[0], atol=1e-4)


@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_custom_op_runs_its_body_on_the_whole(target, monkeypatch):
    monkeypatch.setenv("STREAMHAL_NATIVE", "always")
    tile = "tensor<?x?xf32>"
    text = f"""func.func @main(%a: tensor<3x4xf32>, %b: tensor<4x2xf32>, %c: tensor<3x2xf32>) -> tensor<3x2xf32> {{
      %r = iree_linalg_ext.custom_op {{
          indexing_maps = [affine_map<(i)[k, n] -> (i, k)>, affine_map<() -> ()>, affine_map<(i)[k, n] -> (i, n)>],
          iterator_types = [#iree_linalg_ext.iterator_type<parallel>]}}
          ins(%a, %b : tensor<3x4xf32>, tensor<4x2xf32>) outs(%c : tensor<3x2xf32>) {{
      ^bb0(%x: {tile}, %y: {tile}, %z: {tile}):
        %product = linalg.matmul ins(%x, %y : {tile}, {tile}) outs(%z : {tile}) -> {tile}
        %row = iree_linalg_ext.index 0 : index
        %marker = arith.constant -1.0 : f32
        %marked = tensor.insert %marker into %product[%row, %row] : {tile}
        iree_linalg_ext.yield %marked : {tile}
      }} -> tensor<3x2xf32>
      return %r : tensor<3x2xf32>
    }}"""
    a, b, c = (np.arange(m * n, dtype=np.float32).reshape(m, n) for m, n in ((3, 4), (4, 2), (3, 2)))
    expected = a @ b + c
    expected[0, 0] = -1
    np.testing.assert_array_equal(sh.load(text, target=target).main(a, b, c), expected)


def test_exp_reduction_goes_on_from_an_earlier_maximum_without_overflow():
    types = "tensor<3xf32>, tensor<3x2xf32>"
    maps = ", ".join(f"affine_map<(m, n, k) -> ({each})>" for each in ("m, k", "k, n", "m", "m, n"))
    loops = ", ".join(f"#iree_linalg_ext.iterator_type<{each}>" for each in ("parallel", "parallel", "reduction"))
    text = f"""func.func @main(%s: tensor<3x5xf32>, %v: tensor<5x2xf32>, %m: tensor<3xf32>, %o: tensor<3x2xf32>) -> ({types}) {{
      %r:2 = iree_linalg_ext.exp_reduction {{indexing_maps = [{maps}], iterator_types = [{loops}], exp_reduced_operands = [1]}}
          ins(%s, %v : tensor<3x5xf32>, tensor<5x2xf32>) outs(%m, %o : {types}) {{
      ^bb0(%power: f32, %value: f32, %maximum: f32, %sum: f32):
        %term = arith.mulf %power, %value : f32
        %more = arith.addf %term, %sum : f32
        iree_linalg_ext.yield %maximum, %more : f32, f32
      }} -> {types}
      return %r#0, %r#1 : {types}
    }}"""
    random = np.random.default_rng(3)
    scores, values, earlier = (random.standard_normal(shape, np.float32) for shape in ((3, 5), (5, 2), (3, 2)))
    scores, maximum = scores + 200, np.float32([-np.inf, 199, 205])
    got_maximum, got = sh.load(text, target="reference").main(scores, values, maximum, earlier)
    largest = np.maximum(maximum, scores.max(1))
    total = np.exp2(scores.astype(float)) @ values + np.exp2(maximum.astype(float))[:, None] * earlier
    np.testing.assert_array_equal(got_maximum, largest)
    np.testing.assert_allclose(got, total / np.exp2(largest.astype(float))[:, None], rtol=1e-4)


@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_quantizing_rounds_to_even_and_clamps(target, monkeypatch):
    monkeypatch.setenv("STREAMHAL_NATIVE", "always")
    maps = ", ".join(f"affine_map<(i, j) -> ({each})>" for each in ("i, j", "i", "i", "i, j"))
    real, stored, rest = "tensor<2x5xf32>", "tensor<2x5xi8>", "tensor<2xf32>, tensor<2xi8>"
    text = f"""func.func @main(%x: {real}, %s: tensor<2xf32>, %z: tensor<2xi8>) -> {real} {{
      %e = tensor.empty() : {stored}
      %q = iree_linalg_ext.quantize_affine <indexing_maps = [{maps}], quant_min = 0, quant_max = 255,
        storage_unsigned, zp_unsigned> ins(%x, %s, %z : {real}, {rest}) outs(%e : {stored}) -> {stored}
      %d = iree_linalg_ext.dequantize_affine <indexing_maps = [{maps}], input_unsigned, zp_unsigned>
        ins(%q, %s, %z : {stored}, {rest}) outs(%x : {real}) -> {real}
      return %d : {real}
    }}"""
    x = np.array([[-900, 0.25, 0.75, -1.25, 900]] * 2, np.float32)
    scale, zero = np.array([[0.5], [2]], np.float32), np.array([[200], [3]], np.uint8)
    got = sh.load(text, target=target).main(x, scale[:, 0], zero[:, 0].view(np.int8))
    np.testing.assert_array_equal(got, (np.clip(np.rint(x / scale) + zero, 0, 255) - zero) * scale)
