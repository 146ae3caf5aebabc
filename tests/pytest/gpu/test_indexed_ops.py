"""Scans, searches, slices, gathers and scatters: whole and distributed."""

import random

import numpy as np
import pytest
from support.indexed_kernels import OPS, IndexedKernel
from support.kernels import kernel, lanes_1d
from support.matrices import read

import xdsl_streamhal as sh

PASS = "gpu-vector-distribute"


@pytest.mark.parametrize("op", OPS)
def test_in_random_layouts(op):
    for seed in range(8):
        drawn = IndexedKernel(random.Random(seed), op)
        for pipeline, target in [("", "reference"), (PASS, "simt")]:
            outputs = sh.load(drawn.text, pipeline, target=target).outputs("main", *drawn.inputs)
            for found, expected in zip(outputs[-len(drawn.expected) :], drawn.expected, strict=True):
                np.testing.assert_array_equal(found, expected, f"seed {seed} on {target}:\n{drawn.text}")


@pytest.mark.parametrize(("start", "barriers"), [(64, 0), (1, 1)])
def test_a_slice_of_whole_rounds_stays_in_registers(start, barriers):
    body = read("x", [128], "f32", lanes_1d(element=2, batch=2))
    body += f"""%r = vector.extract_strided_slice %x offsets = [{start}], sizes = [64], strides = [1] : vector<128xf32> to vector<64xf32>
    vector.transfer_write %r, %out[%c0] : vector<64xf32>, memref<64xf32>"""
    program = sh.load(kernel("%x_memory: memref<128xf32>, %out: memref<64xf32>", body), PASS, target="simt")
    assert program.main(np.arange(128, dtype=np.float32), np.zeros(64, np.float32))[1].tolist() == [
        *range(start, start + 64)
    ]
    assert program.statistics()["barriers"] == barriers


def test_a_position_that_differs_between_threads_is_refused():
    body = (
        read("x", [32], "f32", lanes_1d())
        + "%t = gpu.thread_id x\n%e = vector.extract %x[%t] : f32 from vector<32xf32>"
    )
    with pytest.raises(sh.PassError, match=r":8:6: error: .* its position differs between threads"):
        sh.transform(kernel("%x_memory: memref<32xf32>", body), PASS)
