"""Weights in archives that IREE and the safetensors package write."""

import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.mutation import rounds
from support.oracle import dump, needs_iree

import xdsl_streamhal as sh
from xdsl_streamhal.interpreter.parameters import Parameters

pytestmark = needs_iree

SOURCE = """util.global private @w = #flow.parameter.named<"model"::"layer.weight"> : tensor<2x3xf32>
util.global private mutable @count = #flow.parameter.named<"model"::"count"> : tensor<2x3xf32>
func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %w = util.global.load @w : tensor<2x3xf32>
  %count = util.global.load @count : tensor<2x3xf32>
  %product = arith.mulf %x, %w : tensor<2x3xf32>
  %sum = arith.addf %product, %count : tensor<2x3xf32>
  util.global.store %sum, @count : tensor<2x3xf32>
  return %sum : tensor<2x3xf32>
}"""
WEIGHT = np.arange(6, dtype=np.float32).reshape(2, 3)
ARRAYS = {"layer.weight": WEIGHT, "count": np.full((2, 3), 0.5, np.float32)}


@pytest.fixture(scope="module")
def archives(tmp_path_factory):
    from iree.runtime import ParameterIndex
    from safetensors.numpy import save_file

    folder, index = tmp_path_factory.mktemp("weights"), ParameterIndex()
    index.add_buffer("layer.weight", WEIGHT)
    index.add_splat("count", np.float32([0.5]), 24)
    index.create_archive_file(str(folder / "w.irpa"))
    save_file(ARRAYS, folder / "w.safetensors")
    return {"irpa": folder / "w.irpa", "safetensors": folder / "w.safetensors", "arrays": ARRAYS}


@pytest.mark.parametrize("kind", ["irpa", "safetensors", "arrays"])
@pytest.mark.parametrize(
    ("phase", "pipeline"),
    [("tensor", ""), ("async", ""), ("cmd", ""), ("cmd", "stream-to-hal-inline,hal-inline-verify")],
)
def test_constants_and_variables_start_from_parameters(archives, kind, phase, pipeline):
    for target in ("cpu", "sim"):
        main = sh.load(dump(SOURCE, phase), pipeline, target, parameters={"model": archives[kind]}).main
        for calls in (1, 2):
            np.testing.assert_array_equal(main(WEIGHT), 0.5 + calls * WEIGHT * WEIGHT)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({}, "missing parameter '.*' in scope 'model': no parameters were given; pass --parameters=model=FILE"),
        ({"model": {"count": WEIGHT}}, "missing parameter 'layer.weight' in scope 'model'"),
        ({"model": {**ARRAYS, "count": WEIGHT[0]}}, "parameter 'count' in scope 'model' is too short: it has 12 bytes"),
    ],
)
def test_missing_and_short_parameters(parameters, message):
    with pytest.raises(sh.ExecutionError, match=message):
        sh.load(dump(SOURCE), parameters=parameters).main(WEIGHT)


@pytest.mark.parametrize("kind", ["irpa", "safetensors"])
def test_a_cut_archive(archives, kind, tmp_path):
    (tmp_path / "cut").write_bytes(archives[kind].read_bytes()[:120])
    with pytest.raises(sh.IRError, match=r"cut: error: damaged parameter archive: .*iree-convert-parameters"):
        sh.load(dump(SOURCE), parameters=tmp_path / "cut")


@settings(max_examples=rounds(300))
@given(
    st.sampled_from(["irpa", "safetensors"]),
    st.dictionaries(st.integers(0, 280), st.integers(0, 255), min_size=1, max_size=4),
)
def test_a_damaged_header_gives_a_diagnostic_or_entries(archives, kind, changes):
    data = bytearray(archives[kind].read_bytes())
    for position, byte in changes.items():
        data[position % len(data)] = byte
    (path := archives[kind].with_name("damaged")).write_bytes(data)
    with contextlib.suppress(sh.IRError):
        Parameters(path)
