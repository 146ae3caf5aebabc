"""Structured ops on whole arrays, against plain Python loops."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import xdsl_streamhal as sh
from xdsl_streamhal.interpreter import loop_nest

BODIES = {
    "%p = arith.muli %a, %b : i32\n%v = arith.addi %o, %p : i32": lambda a, b, o, i: o + a * b,
    "%p = arith.subi %a, %b : i32\n%v = arith.maxsi %p, %o : i32": lambda a, b, o, i: max(a - b, o),
    "%p = arith.subi %a, %o : i32\n%v = arith.xori %p, %b : i32": lambda a, b, o, i: (a - o) ^ b,
    "%n = linalg.index 0 : index\n%m = arith.index_cast %n : index to i32\n%p = arith.muli %m, %b : i32\n%v = arith.addi %p, %o : i32": lambda a, b, o, i: (
        o + i * b
    ),
    "%z = arith.constant 0 : i32\n%c = arith.cmpi sgt, %b, %z : i32\n"
    "%p = scf.if %c -> i32 {\n%q = arith.floordivsi %a, %b : i32\nscf.yield %q : i32\n} else {\nscf.yield %a : i32\n}\n"
    "%v = arith.addi %p, %o : i32": lambda a, b, o, i: o + (a // b if b > 0 else a),
    "%z = arith.constant 0 : i32\n%one = arith.constant 1 : i32\n"
    "%v = scf.for %k = %z to %b step %one iter_args(%s = %o) -> i32 : i32 {\n%t = arith.addi %s, %a : i32\nscf.yield %t : i32\n}": lambda a, b, o, i: (
        o + a * max(b, 0)
    ),
}


@st.composite
def nests(draw):
    extents = draw(st.lists(st.integers(1, 4), min_size=1, max_size=4))
    loops = [f"d{each}" for each in range(len(extents))]
    loop = st.sampled_from(loops)
    expression = st.one_of(
        loop, loop, st.builds("{} * 2 + {}".format, loop, loop), st.builds("({} + {}) mod 3".format, loop, loop)
    )
    output = draw(st.permutations(loops))[: draw(st.integers(0, len(loops)))]
    other = draw(st.lists(expression, max_size=3))
    return extents, [[each for each in loops if each not in output or draw(st.booleans())], other, output]


@settings(max_examples=150)
@given(nests(), st.sampled_from(list(BODIES)), st.integers(0, 9))
def test_any_maps_and_bodies(nest, body, seed):
    extents, maps = nest
    points = [{f"d{i}": index for i, index in enumerate(point)} for point in itertools.product(*map(range, extents))]

    def at(results, point):
        return tuple(eval(each.replace("mod", "%"), {}, point) for each in results)

    shapes = [tuple(np.max([at(results, point) for point in points], 0).astype(int) + 1) for results in maps]
    arrays = [
        np.random.default_rng([seed, i]).integers(-3, 4, shape).astype(np.int32) for i, shape in enumerate(shapes)
    ]
    expected = np.array(arrays[2])
    for point in points:
        elements = [
            int(array[at(results, point)]) for array, results in zip([*arrays[:2], expected], maps, strict=True)
        ]
        expected[at(maps[2], point)] = BODIES[body](*elements, point["d0"])

    types = [f"tensor<{''.join(f'{size}x' for size in shape)}i32>" for shape in shapes]
    written_maps = ", ".join(f"affine_map<({', '.join(points[0])}) -> ({', '.join(results)})>" for results in maps)
    iterators = ", ".join('"parallel"' if each in maps[2] else '"reduction"' for each in points[0])
    text = f"""func.func @main(%x: {types[0]}, %y: {types[1]}, %init: {types[2]}) -> {types[2]} {{
      %r = linalg.generic {{indexing_maps = [{written_maps}], iterator_types = [{iterators}]}} ins(%x, %y : {types[0]}, {types[1]}) outs(%init : {types[2]}) {{
      ^bb0(%a: i32, %b: i32, %o: i32):
        {body}
        linalg.yield %v : i32
      }} -> {types[2]}
      return %r : {types[2]}
    }}"""
    np.testing.assert_array_equal(sh.load(text, target="reference").main(*arrays), expected)


SORT = """func.func @main(%keys: tensor<?xi32>, %tags: tensor<?xi32>) -> (tensor<?xi32>, tensor<?xi32>) {
  %r:2 = iree_linalg_ext.sort dimension(0) outs(%keys, %tags : tensor<?xi32>, tensor<?xi32>) {
  ^bb0(%a: i32, %b: i32, %c: i32, %d: i32):
    %less = arith.cmpi slt, %a, %b : i32
    iree_linalg_ext.yield %less : i1
  } -> tensor<?xi32>, tensor<?xi32>
  return %r#0, %r#1 : tensor<?xi32>, tensor<?xi32>
}"""


@settings(max_examples=60)
@given(st.lists(st.integers(0, 9), max_size=40))
def test_sort_is_stable_at_any_length(keys):
    keys = np.array(keys, np.int32)
    _, tags = sh.load(SORT, target="reference").main(keys, np.arange(len(keys), dtype=np.int32))
    np.testing.assert_array_equal(tags, np.argsort(keys, kind="stable"))


def test_dynamic_sizes_that_disagree_are_an_error():
    text = """func.func @main(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>) -> tensor<?x?xf32> {
      %r = linalg.matmul ins(%a, %a : tensor<?x?xf32>, tensor<?x?xf32>) outs(%b : tensor<?x?xf32>) -> tensor<?x?xf32>
      return %r : tensor<?x?xf32>
    }"""
    with pytest.raises(sh.ExecutionError, match=r":2:12: error: shapes do not match"):
        sh.load(text).main(np.ones((2, 1), np.float32), np.ones((2, 1), np.float32))


def test_a_large_product_goes_in_strips(monkeypatch):
    monkeypatch.setattr(loop_nest, "_PRODUCTS_PER_CALL", 100)
    left, right = np.random.default_rng(0).integers(-9, 9, (2, 2, 7, 7))
    total = loop_nest.sum_of_products(left[..., None], right[:, None, :, :3], {2: 7})
    np.testing.assert_array_equal(total[:, :, 0], np.einsum("bik,bkj->bij", left, right[..., :3]))
