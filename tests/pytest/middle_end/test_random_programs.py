"""Random tensor programs equal numpy after every pass. `TENSOR_PROGRAMS=2000` draws more of them."""

import os

import numpy as np
import pytest
from support.tensor_programs import TensorProgram

import xdsl_streamhal as sh
from xdsl_streamhal.pipelines import apply_pass, new_context, passes_of
from xdsl_streamhal.program import program_of
from xdsl_streamhal.transforms.named_pipeline import single_passes

COUNT = int(os.environ.get("TENSOR_PROGRAMS", 24))
OPTIONS = ["tensor-to-flow,flow-to-stream"] * 3 + [
    "tensor-to-flow{fuse=false},flow-to-stream{concurrency=false reuse=false}"
]


def assert_like_numpy(drawn, program, stage):
    inputs = [each.copy() for each in drawn.inputs]
    for expected in drawn.expected(calls=2 if "util.global" in drawn.text else 1):
        for got, wanted in zip([*program.outputs("main", *inputs), *inputs], [*expected, *drawn.inputs], strict=True):
            np.testing.assert_array_equal(got, wanted, f"after {stage}\n{drawn.text}", strict=True)


@pytest.mark.parametrize("seed", range(COUNT))
def test_after_each_pass(seed):
    drawn, context = TensorProgram(seed), new_context()
    module, target = sh.parse(drawn.text, context), "reference"
    for each in single_passes(passes_of(OPTIONS[seed % len(OPTIONS)])):
        changes = "verify" not in each.name
        apply_pass(each, context, module, verify=changes)
        target = "sim" if each.name == "stream-layout-slabs" else target
        if changes:
            assert_like_numpy(drawn, program_of(module, target), each.name)


@pytest.mark.parametrize("seed", range(COUNT // 6))
def test_as_native_code(seed, monkeypatch, caplog):
    monkeypatch.setenv("STREAMHAL_NATIVE", "always")
    caplog.set_level("INFO", "xdsl_streamhal.codegen")
    drawn = TensorProgram(seed, steps=14)
    assert_like_numpy(drawn, sh.load(drawn.text), "compiling")
    assert not caplog.messages
