"""Functions that take fences, as those of imported models do, run as native code."""

from unittest import mock

import numpy as np
import pytest
from support.dispatches import load

import xdsl_streamhal as sh
from xdsl_streamhal.interpreter import calling
from xdsl_streamhal.interpreter.machine import Machine

DOUBLING = """util.func public @main$async(%view: !hal.buffer_view, %wait: !hal.fence, %signal: !hal.fence) -> !hal.buffer_view
    attributes {iree.abi.model = "coarse-fences", iree.abi.stub} {
  %x = hal.tensor.import wait(%wait) => %view : !hal.buffer_view -> tensor<3xf32>
  %y = arith.addf %x, %x : tensor<3xf32>
  %z = hal.tensor.barrier join(%y : tensor<3xf32>) => %signal : !hal.fence
  %result = hal.tensor.export %z : tensor<3xf32> -> !hal.buffer_view
  util.return %result : !hal.buffer_view
}"""
X = np.float32([1, 2, 3])


@pytest.mark.parametrize("start", [load, lambda text: sh.load_artifact(sh.compile(text))], ids=["load", "compile"])
def test_nothing_is_interpreted_and_the_third_call_takes_the_short_cut(start):
    main = start(DOUBLING)["main$async"]
    with mock.patch.object(Machine, "call_function", side_effect=AssertionError("it was interpreted")):
        assert [main(X).tolist() for _ in range(2)] == [[2, 4, 6]] * 2
        with mock.patch.object(calling, "invoke", side_effect=AssertionError("it went the long way")):
            assert main(X + 1).tolist() == [4, 6, 8]


def test_a_fence_that_is_not_signalled_fails_on_the_short_cut_too():
    main = load("""util.func public @main(%x: !hal.buffer_view, %wait: !hal.fence, %signal: !hal.fence) -> !hal.buffer_view {
      %c1 = arith.constant 1 : index
      %size = hal.buffer_view.dim<%x : !hal.buffer_view>[0] : index
      %type = hal.element_type<f32> : i32
      %dense = hal.encoding_type<dense_row_major> : i32
      hal.buffer_view.assert<%x : !hal.buffer_view> message("x") shape([%size]) type(%type) encoding(%dense)
      %is_long = arith.cmpi sgt, %size, %c1 : index
      scf.if %is_long {
        hal.fence.signal<%signal : !hal.fence>
      }
      util.return %x : !hal.buffer_view
    }""").main
    for _ in range(3):
        assert main(X).tolist() == [1, 2, 3]
        with pytest.raises(sh.ExecutionError, match=r":1:1: error: deadlock"):
            main(X[:1])
