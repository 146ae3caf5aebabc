"""Fusion never changes a result, not by a bit: numpy gives the unfused run, and that gives all others."""

from collections import Counter
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.graphs import RandomGraph, assert_same_bits
from support.mutation import rounds

import xdsl_streamhal as sh

FUSING = ["mark-elementwise", "mark-transforms", "fuse-prologue", "mark-batch-slices", "fuse-batch"]
FUSING = [f"fusion-{name}" for name in FUSING]
UNDOING = ["fusion-decompose", "fusion-unfuse", "fusion-to-linalg"]
PASSES = [*FUSING, "fuse-regions", *UNDOING]

seeds = st.integers(0, 2**32)


def run(module, graph, target="reference"):
    return sh.load(module, target=target).outputs("main", *graph.inputs)


def names(module):
    return Counter(op.name for op in module.walk())


def drawn(seed, **options):
    graph = RandomGraph(Random(seed), **options)
    module = sh.parse(graph.text(*graph.results))
    expected = run(module, graph)
    graph.check(expected, graph.results)
    return graph, module, expected


@settings(max_examples=rounds(15))
@given(seeds)
def test_each_pass_alone(seed):
    graph, module, expected = drawn(seed)
    for name in PASSES:
        assert_same_bits(run(sh.transform(module, name), graph), expected, name)


@settings(max_examples=rounds(25))
@given(seeds)
def test_the_passes_in_their_order(seed):
    graph, module, expected = drawn(seed)
    for name in FUSING:
        module = sh.transform(module, name)
        assert_same_bits(run(module, graph), expected, name)
    text = sh.printed(module)
    assert sh.printed(sh.parse(text)) == text
    lowered, undone = sh.transform(text, "fusion-to-linalg"), sh.transform(text, "fusion-decompose,fusion-unfuse")
    assert not any(name.startswith("fusion.") for name in names(lowered))
    assert {name for name in names(undone) if name.startswith("fusion.")} <= {"fusion.resize"}
    for each in (lowered, undone):
        assert_same_bits(run(each, graph), expected)


@settings(max_examples=rounds(25))
@given(seeds, st.lists(st.sampled_from(PASSES), min_size=2, max_size=7))
def test_the_passes_in_any_order(seed, pipeline):
    graph, module, expected = drawn(seed)
    assert_same_bits(run(sh.transform(module, pipeline), graph), expected)


@settings(max_examples=rounds(14))
@given(seeds, st.sampled_from(["fuse-regions"] * 3 + [""]))
def test_native_code(seed, pipeline):
    graph, module, expected = drawn(seed, longest=70)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STREAMHAL_NATIVE", "always")
        assert_same_bits(run(sh.transform(module, pipeline), graph, "cpu"), expected)


def test_the_graphs_hold_all_that_there_is_to_fuse():
    graphs = (RandomGraph(Random(seed)) for seed in range(30))
    modules = [sh.transform(graph.text(*graph.results), "fuse-regions") for graph in graphs]
    found = sum(map(names, modules), Counter())
    assert min(found[name] for name in ("fusion.elementwise", "fusion.transform", "fusion.batch", "tensor.concat")) > 2
    assert any(len(op.results) > 1 for module in modules for op in module.walk())
