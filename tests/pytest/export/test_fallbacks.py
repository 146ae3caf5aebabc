"""Valid launches that the fast form of a kernel declines. An export has no interpreter to hand them to."""

import numpy as np
import pytest
from support import streams
from support.exports import HOST, built, run_exported

import xdsl_streamhal as sh

pytestmark = HOST.needed

PADDED_QUOTIENTS = """func.func @main(%a: tensor<?x?xi32>, %b: tensor<?x?xi32>) -> tensor<?x?xi32> {
  %seven = arith.constant 7 : i32
  %quotients = arith.divsi %a, %b : tensor<?x?xi32>
  %padded = tensor.pad %quotients low[1, 2] high[1, 30] {
  ^bb0(%i: index, %j: index):
    tensor.yield %seven : i32
  } : tensor<?x?xi32> to tensor<?x?xi32>
  return %padded : tensor<?x?xi32>
}"""


def test_a_pad_of_a_tensor_that_proves_to_be_empty_and_a_fault_in_one_that_does_not(tmp_path):
    main = built(PADDED_QUOTIENTS, tmp_path)
    for shape in [(0, 5000), (3, 0), (2, 3)]:
        a, b = np.full(shape, 12, np.int32), np.full(shape, 4, np.int32)
        np.testing.assert_array_equal(main(a, b)[0], np.pad(a // b, [(1, 1), (2, 30)], constant_values=7))
    with pytest.raises(sh.ExecutionError, match=":3:16: note: "):
        main(np.int32([[1]]), np.int32([[0]]))


def test_a_convolution_of_padding_alone():
    text = """func.func @main(%x: tensor<1x?x2xf32>, %w: tensor<3x2x20xf32>) -> tensor<1x?x20xf32> {
      %c1 = arith.constant 1 : index
      %one = arith.constant 1.0 : f32
      %padded = tensor.pad %x low[0, 1, 0] high[0, 2, 0] {
      ^bb0(%i: index, %j: index, %k: index):
        tensor.yield %one : f32
      } : tensor<1x?x2xf32> to tensor<1x?x2xf32>
      %width = tensor.dim %x, %c1 : tensor<1x?x2xf32>
      %wider = arith.addi %width, %c1 : index
      %ones = tensor.splat %one[%wider] : tensor<1x?x20xf32>
      %y = linalg.conv_1d_nwc_wcf ins(%padded, %w : tensor<1x?x2xf32>, tensor<3x2x20xf32>)
        outs(%ones : tensor<1x?x20xf32>) -> tensor<1x?x20xf32>
      return %y : tensor<1x?x20xf32>
    }"""
    w = np.arange(120, dtype=np.float32).reshape(3, 2, 20)
    (y,) = run_exported(text, [np.zeros((1, 0, 2), np.float32), w])
    np.testing.assert_array_equal(y, 1 + w.sum((0, 1))[None, None])


@pytest.mark.parametrize(("second", "expected"), [(1, [-1, 1, -2, 4]), (0, [1, 0, 4, 0])], ids=["woven", "same"])
def test_results_that_overlap(second, expected):
    body = (
        streams.load("%x", 0, size=2)
        + "%negated = arith.negf %x : tensor<2xf32>\n%squared = arith.mulf %x, %x : tensor<2xf32>\n"
        + streams.store("%negated", 1, size=2, stride=2)
        + streams.store("%squared", 1, size=2, offset=second, stride=2)
    )
    work = streams.execute("%done", streams.fill("r"), streams.dispatch("both", "ro x", "rw r"))
    kernel = streams.executable("both", ["readonly:4xf32", "readwrite:4xf32"], body)
    (result,) = run_exported(streams.program(work + streams.wait("%done"), kernel), [np.float32([1, 2, 3, 4])])
    assert result.tolist() == expected


UPDATES = {
    "sort": (
        """%r = iree_linalg_ext.sort dimension(0) outs(%padded : tensor<?xi32>) {
        ^bb0(%a: i32, %b: i32):
          %less = arith.cmpi slt, %a, %b : i32
          iree_linalg_ext.yield %less : i1
        } -> tensor<?xi32>""",
        [-2, -1, 0],
    ),
    "scatter": (
        """%at = arith.constant dense<[2, 0, 2]> : tensor<3xi32>
        %r = iree_linalg_ext.scatter dimension_map = [0] unique_indices(false)
          ins(%padded, %at : tensor<?xi32>, tensor<3xi32>) outs(%padded : tensor<?xi32>) {
        ^bb0(%a: i32, %b: i32):
          %difference = arith.subi %a, %b : i32
          iree_linalg_ext.yield %difference : i32
        } -> tensor<?xi32>""",
        [-1, -1, -4],
    ),
    "top-k": (
        """%new = arith.constant dense<[-5, 7]> : tensor<2xi32>
        %r, %places = iree_linalg_ext.topk dimension(0) ins(%new : tensor<2xi32>)
          outs(%padded, %padded : tensor<?xi32>, tensor<?xi32>) {
        ^bb0(%a: i32, %b: i32):
          %more = arith.cmpi sgt, %a, %b : i32
          iree_linalg_ext.yield %more : i1
        } -> tensor<?xi32>, tensor<?xi32>""",
        [7, 0, -1],
    ),
}


@pytest.mark.parametrize(("update", "expected"), UPDATES.values(), ids=UPDATES)
def test_an_update_in_order_of_padding_alone(update, expected):
    text = f"""func.func @main(%x: tensor<?xi32>, %size: index) -> tensor<?xi32> {{
      %all = flow.dispatch.region -> (tensor<?xi32>{{%size}}) {{
        %c0 = arith.constant 0 : index
        %padded = tensor.pad %x low[1] high[2] {{
        ^bb0(%i: index):
          %down = arith.subi %c0, %i : index
          %value = arith.index_cast %down : index to i32
          tensor.yield %value : i32
        }} : tensor<?xi32> to tensor<?xi32>
        {update}
        flow.return %r : tensor<?xi32>
      }}
      return %all : tensor<?xi32>
    }}"""
    assert run_exported(text, [np.int32([]), np.int64(3)])[0].tolist() == expected
