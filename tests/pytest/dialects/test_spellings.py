"""Spellings that `iree-opt` reads but never prints."""

import numpy as np
import pytest
from support.mlir_text import as_iree_sees, printed

import xdsl_streamhal as sh

R = "!stream.resource<*>"
ARGUMENTS = f"%r: {R}, %n: index, %i: i32, %b: !stream.binding, %t: tensor<4x4xf32>, %s: f32"
MAPS = ", ".join(f"affine_map<(m, f, k, n) -> ({each})>" for each in ("m, f", "k, f", "k, n", "", "m, n"))

OPS = [
    f"stream.async.fill %i, %r[%n to %n for %n] : i32 -> {R}{{%n}}",
    f"stream.async.fill %i, %r[%n to %n for %n] : i32 -> %other as {R}{{%n}}",
    f"stream.tensor.fill %s, %r[%n for %n] : f32 -> tensor<4xf32> in {R}{{%n}}",
    f"stream.async.execute with(%r as %c: {R}{{%n}}) -> %r{{%n}}, {R}{{%n}} {{ stream.yield %c, %c : {R}{{%n}}, {R}{{%n}} }} => !stream.timepoint",
    "stream.resource.pack slices({[0, 1] = %n, [1, 2] = %n,}) : index",
    "stream.binding.subspan %b[%n] : !stream.binding -> !iree_tensor_ext.dispatch.tensor<readonly:tensor<4xi8>>{%n}",
    "util.call @pair(%n) : (index) -> index, index",
    f"iree_linalg_ext.attention <{{indexing_maps = [{MAPS}]}}> ins(%t, %t, %t, %s : tensor<4x4xf32>, tensor<4x4xf32>, tensor<4x4xf32>, f32) outs(%t : tensor<4x4xf32>) {{ ^bb0(%x: f32): iree_linalg_ext.yield %x : f32 }} -> tensor<4x4xf32>",
]


@pytest.mark.parametrize("op", OPS)
def test_iree_sees_the_same_module(op):
    text = f"util.func private @pair(%a: index) -> index, index\nutil.func @f({ARGUMENTS}) {{\n{op}\nutil.return\n}}"
    original, ours = as_iree_sees([text, printed(sh.parse(text))])
    assert original
    assert ours == original


def test_a_gather_with_too_few_coordinates_is_read_but_does_not_run():
    main = sh.load("""func.func @main(%x: tensor<4x3xf32>, %at: tensor<1x1xi32>) -> tensor<1xf32> {
      %out = tensor.empty() : tensor<1xf32>
      %r = iree_linalg_ext.gather dimension_map = [0, 1] ins(%x, %at : tensor<4x3xf32>, tensor<1x1xi32>)
          outs(%out : tensor<1xf32>) -> tensor<1xf32>
      return %r : tensor<1xf32>
    }""").main
    with pytest.raises(sh.StreamHalError, match="2 dimensions are indexed"):
        main(np.zeros((4, 3), np.float32), np.zeros((1, 1), np.int32))
