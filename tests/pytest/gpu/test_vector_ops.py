"""The ops that the random kernels do not draw: their syntax against IREE's, and their meaning against numpy's."""

import numpy as np
import pytest
from support.mlir_text import as_iree_sees
from support.oracle import needs_iree
from support.vector_ops import CASES, INPUTS, B, function

import xdsl_streamhal as sh


@pytest.mark.parametrize("target", ["reference", "simt"])
@pytest.mark.parametrize(("ops", "expected"), CASES)
def test_meaning(ops, expected, target):
    program = sh.load(function(ops, expected), target=target, workgroup_size=(1 if "store" in ops else 4,))
    np.testing.assert_array_equal(program.main(*INPUTS)[0], expected)


@needs_iree
def test_iree_reads_our_print_as_the_same_module():
    texts = [function(*each) for each in CASES]
    originals = as_iree_sees(texts)
    assert all(originals)
    assert as_iree_sees([sh.printed(sh.parse(each)) for each in texts]) == originals
    assert as_iree_sees([sh.printed(sh.parse(each)) for each in originals]) == originals


def test_a_transfer_that_breaks_its_promise_is_an_error():
    text = function("vector.transfer_read %m[%one, %one], %k {in_bounds = [true]} : memref<2x4xi32>, vector<4xi32>", B)
    with pytest.raises(sh.ExecutionError, match=r":3:\d+: error: out of bounds: index 4 in dimension 1"):
        sh.load(text).main(*INPUTS)
