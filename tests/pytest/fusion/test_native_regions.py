"""Regions as native code: each layout, element type and way of looking up, against numpy."""

import ctypes
import logging
import mmap
import os
from dataclasses import replace

import numpy as np
import pytest
from support.graphs import DTYPES, Graph, assert_same_bits, resized

import xdsl_streamhal as sh
from xdsl_streamhal.targets.cpu.runtime import the_runtime

pytestmark = pytest.mark.skipif(os.name != "posix", reason="native code needs POSIX threads")


@pytest.fixture(autouse=True)
def reasons(monkeypatch, caplog):
    """Gives why ops were interpreted."""
    monkeypatch.setenv("STREAMHAL_NATIVE", "always")
    caplog.set_level(logging.INFO, "xdsl_streamhal.codegen")
    return lambda: [message.partition(" interpreted: ")[2] for message in caplog.messages]


def before_a_gap(array):
    """A copy whose last byte is the last that may be read."""
    pages = -(-array.nbytes // mmap.PAGESIZE)
    memory = np.frombuffer(mmap.mmap(-1, (pages + 1) * mmap.PAGESIZE), np.uint8)
    gap = ctypes.c_void_p(memory.ctypes.data + pages * mmap.PAGESIZE)
    assert ctypes.CDLL(None).mprotect(gap, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    copy = memory[: pages * mmap.PAGESIZE][-array.nbytes :].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def image(shape, element, seed=0):
    return before_a_gap(np.random.default_rng(seed).integers(-128, 128, shape).astype(DTYPES[element]))


def checked(graph, results, pipeline="fuse-regions", tolerance=1e-5):
    text = graph.text(*results)
    program = sh.load(text, pipeline)
    outputs = program.outputs("main", *graph.inputs)
    graph.check(outputs, results, tolerance)
    assert_same_bits(outputs, sh.load(text, target="reference").outputs("main", *graph.inputs))
    return program


# The frame's element type, channels and width; the mode; whether the result has its channels first.
CROPS = [
    ("i8", 3, 30, "linear", True),
    ("i8", 3, 300, "linear", False),
    ("i8", 1, 90, "nearest", True),
    ("i8", 4, 2000, "linear", True),
    ("i8", 6, 100, "nearest", False),
    ("i8", 19, 50, "linear", False),
    ("i16", 3, 120, "linear", True),
    ("f16", 2, 70, "linear", False),
    ("f32", 3, 150, "linear", True),
    ("f32", 1, 20, "linear", True),
    ("f64", 2, 60, "linear", False),
]


@pytest.mark.parametrize("permutes", [True, False], ids=["this CPU", "no permutes"])
@pytest.mark.parametrize(("element", "channels", "width", "mode", "channels_first"), CROPS)
def test_crops_up_to_the_end_of_the_frame(
    element, channels, width, mode, channels_first, permutes, monkeypatch, reasons
):
    if not permutes:
        runtime = the_runtime()
        features = runtime.processor.features.replace("+avx512", "-avx512")
        monkeypatch.setattr(runtime, "processor", replace(runtime.processor, features=features, vector_bytes=32))
    graph, parts = Graph(), []
    frame = graph.argument(image((1, 9, width, channels), element))
    for top, left, rows, columns in [(2, 1, 7, width - 1), (0, 3, 3, width // 3), (8, width - 1, 1, 1)]:
        x = graph.crop(frame, [0, top, left, 0], [1, rows, columns, channels])
        x = graph.cast("uitofp", x, "f32") if element[0] == "i" else x
        x = graph.resize(x, mode, [1, 5, 37, channels])
        parts.append(graph.apply("arith.negf", graph.transpose(x, [0, 3, 1, 2]) if channels_first else x))
    program = checked(graph, [graph.concat(parts)], tolerance=1e-3 if element == "f16" else 1e-5)
    assert (program.statistics()["launches"], reasons()) == (1, [])


@pytest.mark.parametrize("element", ["i1", "i8", "bf16", "i32", "i64"])
def test_nearest_keeps_any_element_type(element, reasons):
    graph = Graph()
    checked(graph, [graph.resize(graph.argument(image((3, 11, 3), element)), "nearest", [4, 83, 3])])
    assert not reasons()


def test_members_with_sources_of_their_own(reasons):
    graph = Graph()
    shapes = [(1, 5, 40, 3), (1, 9, 7, 3), (2, 8, 20, 3), (1, 4, 20, 3)]
    frames = [graph.cast("uitofp", graph.argument(image(shape, "i8", n)), "f32") for n, shape in enumerate(shapes)]
    parts = [graph.resize(each, "linear", [each.shape[0], 8, 20, 3]) for each in frames]
    program = checked(graph, [graph.concat([graph.apply("arith.mulf", each, each) for each in parts])])
    assert (program.statistics()["launches"], reasons()) == (1, [])


def test_members_of_one_element_and_two_kinds(reasons):
    graph = Graph()
    x = graph.argument(image((9,), "f32"))
    parts = [graph.rows(x, 4, 1), graph.resize(x, "linear", [1]), graph.rows(x, 0, 1), graph.rows(x, 8, 1)]
    checked(graph, [graph.concat([graph.apply("arith.negf", each) for each in parts])])
    assert not reasons()


@pytest.mark.parametrize("undo", ["", ",fusion-unfuse", ",fusion-to-linalg"])
def test_scalars_named_ops_and_initial_values_join_a_region(undo, reasons):
    text = """!t = tensor<2x19xf32>
    #same = affine_map<(i, j) -> (i, j)>
    func.func @main(%x: !t, %choice: i1, %s: f32) -> !t {
      %empty = tensor.empty() : !t
      %filled = linalg.fill ins(%s : f32) outs(%empty : !t) -> !t
      %sum = linalg.add ins(%x, %filled : !t, !t) outs(%empty : !t) -> !t
      %chosen = arith.select %choice, %sum, %x : !t
      %y = linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel", "parallel"]}
          ins(%chosen : !t) outs(%x : !t) {
        ^bb0(%in: f32, %out: f32):
          %product = arith.mulf %in, %out : f32
          %result = arith.subf %product, %s : f32
          linalg.yield %result : f32
      } -> !t
      return %y : !t
    }"""
    program, x = sh.load(text, "fuse-regions" + undo), image((2, 19), "f32")
    np.testing.assert_array_equal(program.main(x, True, 3.0), (x + 3) * x - 3)
    assert undo == ",fusion-unfuse" or program.statistics()["launches"] == 1
    np.testing.assert_array_equal(program.main(x, False, 3.0), x * x - 3)
    assert not reasons()


def test_a_batch_large_enough_for_all_threads(reasons):
    graph = Graph()
    x = graph.argument(image((6, 150, 170), "f32"))
    parts = [graph.resize(graph.rows(x, *rows), "linear", [rows[1], 300, 290]) for rows in [(4, 2), (0, 3), (4, 1)]]
    checked(graph, [graph.concat(parts)])
    assert not reasons()


def test_inputs_of_any_strides(reasons):
    graph = Graph()
    x = graph.argument(image((20, 30), "f32"))
    y = graph.resize(x, "linear", [7, 50])
    program = checked(graph, [y])
    odd = np.zeros(x.array.nbytes + 1, np.uint8)[1:].view(np.float32).reshape(x.shape)
    odd[...] = x.array
    for same in (np.asfortranarray(x.array), x.array[::-1].copy()[::-1], np.repeat(x.array, 2, 1)[:, ::2], odd):
        graph.check([program.main(same)], [y])
    assert not reasons()


def test_results_are_the_callers_own():
    graph = Graph()
    x = graph.argument(np.arange(64, dtype=np.float32))
    y = graph.apply("arith.negf", x)
    program = sh.load(graph.text(y, y, graph.rows(y, 1, 8), x))
    outputs = program.main(x.array)
    program.main(x.array + 1)
    arrays = [*outputs, x.array]
    assert not any(np.shares_memory(a, b) for n, a in enumerate(arrays) for b in arrays[:n])
    assert all(each.flags.writeable for each in outputs)
    np.testing.assert_array_equal(outputs[0], -np.arange(64))


def test_a_prologue_with_too_many_taps_is_interpreted(reasons):
    graph = Graph()
    x = graph.argument(image((5, 6), "f32"))
    for n in range(12):
        x = graph.resize(x, "linear", [6 + n % 2, 8 + n % 3])
    checked(graph, [x])
    assert reasons() == ["a prologue that does too much for each point"]
    graph.check(
        sh.load(graph.text(x), "fuse-regions,fusion-to-linalg", "reference").outputs("main", *graph.inputs), [x]
    )


@pytest.mark.parametrize("pipeline", ["", "fuse-regions", "fuse-regions,fusion-to-linalg"])
def test_dynamic_shapes_loops_and_contractions(pipeline, reasons):
    text = """func.func @main(%x: tensor<?x?xf32>, %w: tensor<4x4xf32>, %n: index) -> tensor<?x4xf32> {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %small = fusion.resize %x linear : tensor<?x?xf32> -> tensor<?x4xf32>
      %r = scf.for %i = %c0 to %n step %c1 iter_args(%y = %small) -> tensor<?x4xf32> {
        %sum = arith.addf %y, %small : tensor<?x4xf32>
        %next = linalg.matmul ins(%sum, %w : tensor<?x4xf32>, tensor<4x4xf32>) outs(%y : tensor<?x4xf32>) -> tensor<?x4xf32>
        scf.yield %next : tensor<?x4xf32>
      }
      return %r : tensor<?x4xf32>
    }"""
    program, w = sh.load(text, pipeline), image((4, 4), "f32") / 100
    for shape in [(3, 9), (5, 4)]:
        x = image(shape, "f32")
        y = small = resized(x, "linear", (shape[0], 4))
        for _ in range(2):
            y = y + (y + small) @ w
        np.testing.assert_allclose(program.main(x, w, 2), y, 1e-4, 1e-3)
    assert not reasons()


def test_a_division_by_zero_is_reported_at_its_op():
    text = """func.func @main(%x: tensor<40xi32>) -> tensor<40xi32> {
      %a = arith.addi %x, %x : tensor<40xi32>
      %b = arith.divsi %a, %x : tensor<40xi32>
      %c = arith.muli %b, %x : tensor<40xi32>
      return %c : tensor<40xi32>
    }"""
    with pytest.raises(sh.ExecutionError, match=r":3:12: error: .*by zero"):
        sh.load(text, "fuse-regions").main(np.arange(40, dtype=np.int32))


@pytest.mark.parametrize("mode", ["always", "never"])
def test_statistics_count_launches_and_bytes(mode, monkeypatch):
    monkeypatch.setenv("STREAMHAL_NATIVE", mode)
    graph = Graph()
    crop = graph.crop(graph.argument(image((20, 20), "i8")), [1, 2], [4, 5])
    y = graph.apply("arith.negf", graph.resize(graph.cast("uitofp", crop, "f32"), "nearest", [8, 8]))
    counts = [checked(graph, [y], pipeline).statistics() for pipeline in ("", "fuse-regions")]
    unfused = (400 + 80) + (80 + 256) + (256 + 256)
    assert [(each["launches"], each["bytes moved"]) for each in counts] == [(3, unfused), (1, 400 + 256)]
