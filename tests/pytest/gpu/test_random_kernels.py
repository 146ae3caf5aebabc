"""Random layouts and chains of ops. `STREAMHAL_TEST_EXAMPLES=2000` draws more."""

import os
import random

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from support.kernels import RandomKernel, divisors, layout, random_layout
from support.mlir_text import as_iree_sees, printed
from support.oracle import needs_iree

import xdsl_streamhal as sh
from xdsl_streamhal.analysis.layouts import regrouped
from xdsl_streamhal.dialects.vector_ext import Layout
from xdsl_streamhal.views.layouts import holder_of

seeds = st.integers(0, 2**32).map(random.Random)


@settings(max_examples=int(os.environ.get("STREAMHAL_TEST_EXAMPLES", 80)))
@given(seeds)
def test_the_distributed_run_equals_the_whole_run_and_numpy(generator):
    drawn = RandomKernel(generator)
    whole = sh.load(drawn.text, target="reference").outputs("main", *drawn.inputs)
    distributed = sh.load(drawn.text, "gpu-vector-distribute", target="simt")
    assert "vector_ext" not in str(distributed.module)
    for expected, *found in zip(drawn.expected, whole, distributed.outputs("main", *drawn.inputs), strict=True):
        np.testing.assert_array_equal(found, [expected] * 2, drawn.text)


@needs_iree
def test_iree_reads_what_we_distribute():
    texts = [
        sh.printed(sh.transform(RandomKernel(random.Random(seed)).text, "gpu-vector-distribute")) for seed in range(20)
    ]
    generic = as_iree_sees(texts)
    assert [text for text, read in zip(texts, generic, strict=True) if not read] == []
    assert as_iree_sees([printed(sh.parse(each), generic=True) for each in generic]) == generic


def holders(lists):
    """For each element in row-major order: its subgroup, lane and register, by the definition of a layout."""
    subgroup, batch, outer, thread, element, subgroup_strides, thread_strides = map(np.array, lists)
    sizes = np.stack([subgroup, batch, outer, thread, element], axis=1)
    digits = np.indices(sizes.reshape(-1)).reshape(len(sizes), 5, -1)
    registers = np.ravel_multi_index([*digits[:, 1], *digits[:, 2], *digits[:, 4]], [*batch, *outer, *element])
    return np.stack([subgroup_strides @ digits[:, 0], thread_strides @ digits[:, 3], registers], axis=1)


@settings(max_examples=60)
@given(seeds)
def test_the_picture_and_a_regrouped_layout_name_the_same_holders(generator):
    shape = [generator.choice([1, 2, 4, 6, 8]) for _ in range(generator.randint(1, 3))]
    lists = random_layout(generator, shape, 4, 32)
    drawn, expected = Layout.of_tiles(*lists), holders(lists)
    assert [list(holder_of(drawn, each)) for each in np.ndindex(*shape)] == expected.tolist(), layout(*lists)
    assert [each.ownership for each in regrouped(drawn, shape)] == [each.ownership for each in drawn]
    rows = generator.choice(divisors(len(expected)))
    if other := regrouped(drawn, [rows, len(expected) // rows]):
        np.testing.assert_array_equal(holders(other.tiles().values())[:, :2], expected[:, :2])
