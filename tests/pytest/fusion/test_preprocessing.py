"""The example's batch of crops: against numpy, OpenCV and IREE."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from support.graphs import Graph, resized
from support.oracle import dump, needs_iree, run_in_iree

import xdsl_streamhal as sh

EXAMPLE = runpy.run_path(str(Path(__file__).parents[3] / "examples/fusion/preprocessing.py"))
BOXES = [(0, 0, 16, 16), (5, 9, 8, 20), (18, 27, 6, 5)]
TEXT = EXAMPLE["preprocessing"]((24, 32, 3), BOXES, (8, 8))
INPUTS = [np.random.default_rng(0).integers(0, 256, (1, 24, 32, 3), np.uint8), EXAMPLE["MEAN"], EXAMPLE["DEVIATION"]]


def expected():
    frame, mean, deviation = INPUTS
    crops = [resized(frame[0, y : y + h, x : x + w].astype(float), "linear", (8, 8, 3)) for y, x, h, w in BOXES]
    return ((np.stack(crops) / 255 - mean) / deviation).transpose(0, 3, 1, 2)


def test_it_becomes_one_op():
    program = sh.load(TEXT, "fuse-regions")
    (function,) = program.module.ops
    assert [op.name for op in function.body.ops] == ["fusion.batch", "func.return"]
    np.testing.assert_allclose(program.main(*INPUTS), expected(), atol=1e-5)


@needs_iree
def test_iree_compiles_it_and_we_run_its_stream_dump():
    lowered = sh.printed(sh.transform(TEXT, "fuse-regions,fusion-to-linalg"))
    assert lowered.count("linalg.generic") == 1
    (from_iree,) = run_in_iree(lowered, [INPUTS[0].view(np.int8), *INPUTS[1:]])
    from_us = sh.load(dump(lowered), "hal-inline-executables,stream-to-hal-inline").main(*INPUTS)
    for result in (from_iree, from_us):
        np.testing.assert_allclose(result, expected(), atol=1e-5)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("size", [(20, 26), (5, 4), (1, 31)])
def test_resize_agrees_with_opencv(mode, size):
    cv2, graph = pytest.importorskip("cv2"), Graph()
    x = graph.argument(np.random.default_rng(0).random((10, 13), np.float32))
    theirs = cv2.resize(x.array, size[::-1], interpolation=getattr(cv2, f"INTER_{mode.upper()}"))
    np.testing.assert_allclose(sh.load(graph.text(graph.resize(x, mode, size))).main(x.array), theirs, atol=1e-5)


def test_an_empty_source_is_an_error_at_the_resize():
    text = """func.func @main(%x: tensor<?xf32>) -> tensor<4xf32> {
      %y = fusion.resize %x nearest : tensor<?xf32> -> tensor<4xf32>
      return %y : tensor<4xf32>
    }"""
    with pytest.raises(sh.ExecutionError, match=r":2:12: error: .*dimension 0"):
        sh.load(text).main(np.zeros(0, np.float32))
