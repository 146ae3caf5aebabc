"""Native sort, top-k, scatter and gather against numpy, and against the interpreter where only it says what holds."""

import numpy as np
import pytest
from support.dispatches import DTYPES, Dispatch, load

import xdsl_streamhal as sh
from xdsl_streamhal.codegen.cpu.compiler import compile_kernel
from xdsl_streamhal.codegen.cpu.llvm.processor import this_processor


def operands(word, tensors):
    return f"{word}({', '.join(map(str, tensors))} : {', '.join(each.type for each in tensors)})"


def with_body(dispatch, head, inputs, outputs, elements, body):
    """The body gets `%a0`, `%a1`, ... and defines `%r`, whose type ends it."""
    results = [dispatch.tensor(each.shape, each.element) for each in outputs]
    arguments = ", ".join(f"%a{n}: {element}" for n, element in enumerate(elements))
    yielded = "i1" if "cmp" in body else elements[0]
    dispatch.lines.append(
        f"{', '.join(map(str, results))} = iree_linalg_ext.{head} {operands('ins', inputs)} {operands('outs', outputs)}"
        f" {{\n^bb0({arguments}):\n{body}\niree_linalg_ext.yield %r : {yielded}\n}} -> {', '.join(each.type for each in results)}"
    )
    return results


def comparison(predicate, element):
    return f"%r = arith.cmp{'i' if element[0] == 'i' else 'f'} {predicate}, %a0, %a1 : {element}"


def with_ties(shape, element, seed=0):
    return np.random.default_rng(seed).integers(-20, 20, shape).astype(DTYPES[element])


def awkward(shape, seed=0):
    return np.random.default_rng(seed).choice(np.float32([np.nan, 0.0, -0.0, np.inf, -np.inf, *range(-9, 9)]), shape)


def check(dispatch, results, expected, **options):
    for native in ("always", "never"):
        got = dispatch.run(*results, native=native, **options)
        for one, want in zip(got if len(results) > 1 else [got], expected, strict=True):
            assert (one.shape, one.tobytes()) == (want.shape, want.tobytes()), native


def sorting(keys, axis, predicate, dynamic):
    dispatch, payload = Dispatch(dynamic), np.arange(keys.size).reshape(keys.shape)
    inputs = [dispatch.input(keys), dispatch.input(payload)]
    element = inputs[0].element
    elements, body = [element, element, "i64", "i64"], comparison(predicate, element)
    return dispatch, with_body(dispatch, f"sort dimension({axis})", inputs, inputs, elements, body)


@pytest.mark.parametrize(
    ("shape", "axis", "element", "predicate", "dynamic"),
    [
        ((3, 1000), 1, "f32", "olt", False),
        ((67, 2, 5), 0, "i8", "sge", True),
        ((129,), 0, "f16", "ogt", True),
        ((4, 1), 1, "f64", "ole", False),
        ((3, 0), 1, "i32", "slt", True),
    ],
)
def test_sort_is_stable(shape, axis, element, predicate, dynamic):
    keys = with_ties(shape, element)
    dispatch, results = sorting(keys, axis, predicate, dynamic)
    order = np.argsort(keys.astype(float) * (-1 if "g" in predicate else 1), axis, kind="stable")
    check(dispatch, results, [np.take_along_axis(each, order, axis) for each in dispatch.arrays])


def test_sort_without_a_consistent_order_equals_the_interpreter():
    dispatch, results = sorting(awkward((5, 150)), 1, "olt", False)
    _, payload = dispatch.run(*results)
    assert np.array_equal(np.sort(payload), dispatch.arrays[1])
    check(dispatch, results, [dispatch.arrays[0].reshape(-1)[payload], payload])


def selecting(head, values, best, predicate, dynamic=False):
    """`best` is the arrays to start from, or the shape of an empty start."""
    dispatch = Dispatch(dynamic)
    source = dispatch.input(values)
    if isinstance(best, tuple):
        outputs = [dispatch.empty(best, each) for each in (source.element, "i32")]
    else:
        outputs = [dispatch.input(each) for each in best]
    body = comparison(predicate, source.element)
    return dispatch, with_body(dispatch, head, [source], outputs, [source.element] * 2, body)


@pytest.mark.parametrize(
    ("head", "shape", "axis", "count", "dynamic"),
    [
        ("topk dimension(1)", (3, 500), 1, 7, False),
        ("topk dimension(0)", (37, 4), 0, 37, True),
        ("topk_v2 dimension(1) is_sorted", (2, 301), 1, 20, True),
        ("topk_v2 dimension(0)", (90,), 0, 1, False),
    ],
)
def test_top_k_prefers_the_lower_index(head, shape, axis, count, dynamic):
    values = with_ties(shape, "f32")
    order = np.argsort(-values, axis, kind="stable").take(range(count), axis).astype(np.int32)
    best = order.shape if "v2" in head else [np.full(order.shape, -np.inf, np.float32), np.zeros_like(order)]
    check(*selecting(head, values, best, "ogt", dynamic), [np.take_along_axis(values, order, axis), order])


@pytest.mark.parametrize("predicate", ["ogt", "oge", "ugt"])
@pytest.mark.parametrize(("has_nan", "count"), [(True, 37), (False, 21)])
def test_top_k_follows_its_definition_for_nan_zeros_and_any_start(predicate, has_nan, count):
    beats = {"ogt": lambda a, b: a > b, "oge": lambda a, b: a >= b, "ugt": lambda a, b: not a <= b}[predicate]
    values, start = awkward((6, 70)), [awkward((6, count), 1), with_ties((6, count), "i32")]
    if not has_nan:
        values, start[0] = np.where(values <= 0, values, -1), np.full((6, count), -np.inf, np.float32)
        start[1].sort()
    best, indices = (each.copy() for each in start)
    for (row, index), value in np.ndenumerate(values):
        for place, (rival, rival_index) in enumerate(zip(best[row], indices[row], strict=True)):
            wins = beats(value, rival)
            if wins or (not beats(rival, value) and index < rival_index):
                indices[row, place], index = index, rival_index
            if wins:
                best[row, place], value = value, rival
    check(*selecting("topk dimension(1)", values, start, predicate), [best, indices])


def scattering(updates, indices, original, dimensions, mask=None, dynamic=False):
    """The update is combined in a way that shows the order."""
    dispatch = Dispatch(dynamic)
    *inputs, target = (dispatch.input(each) for each in (updates, indices, mask, original) if each is not None)
    head = f"scatter dimension_map = {dimensions} unique_indices(false)"
    return dispatch, with_body(dispatch, head, inputs, [target], ["i32"] * 2, "%r = arith.subi %a0, %a1 : i32")


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize(
    ("batch", "whole", "part", "dimensions", "is_masked", "dynamic"),
    [
        ((50,), (7,), (), [0], False, False),
        ((3, 9), (4, 5, 37), (37,), [1, 0], True, True),
        ((20,), (6, 3, 40), (2, 19), [0], True, False),
        ((0,), (5, 2), (2,), [0], False, True),
    ],
)
def test_scatter_applies_updates_in_order(batch, whole, part, dimensions, is_masked, dynamic, in_place):
    rng = np.random.default_rng(0)
    updates, original = with_ties((*batch, *part), "i32"), with_ties(whole, "i32", 1)
    indices, mask = np.stack([rng.integers(0, whole[each], batch) for each in dimensions], -1), rng.random(batch) < 0.7
    expected = original.copy()
    for at in np.ndindex(batch):
        if is_masked and not mask[at]:
            indices[at] = -99
            continue
        target = (*indices[at][np.argsort(dimensions)], *map(slice, part))
        expected[target] = updates[at] - expected[target]
    dispatch, results = scattering(updates, indices, original, dimensions, mask if is_masked else None, dynamic)
    check(dispatch, results, [expected], in_place_of=dispatch.inputs[-1] if in_place else None)


@pytest.mark.parametrize("dynamic", [False, True])
def test_scatter_needs_no_copy_of_the_original(dynamic):
    dispatch, results = scattering(
        with_ties((2, 9), "i32"), np.int32([1, 0]), with_ties((99, 9), "i32"), [0], None, dynamic
    )
    kernel = next(op for op in sh.transform(dispatch.text(*results), "").walk() if op.name == "func.func")
    (footprint,) = compile_kernel(kernel, this_processor()).footprints
    assert len(footprint.in_place) == 1
    assert [each.type for each in footprint.temporaries] == ["i64"]


@pytest.mark.parametrize("bad", [-1, 4])
def test_scatter_reports_an_index_out_of_bounds(bad):
    indices = np.int32([[0, 1], [1, bad], [2, 2]])
    dispatch, results = scattering(np.int32([1, 2, 3]), indices, np.zeros((3, 4), np.int32), [0, 1])
    with pytest.raises(sh.StreamHalError, match=f"out of bounds.*{bad}|{bad}.*out of bounds"):
        load(dispatch.text(*results, in_place_of=dispatch.inputs[-1])).main(*dispatch.arrays)


@pytest.mark.parametrize("dynamic", [False, True])
def test_gather_skips_what_is_masked(dynamic):
    dispatch, source, start = Dispatch(dynamic), with_ties((6, 21), "f32"), with_ties((4, 21), "f32", 1)
    indices, mask = np.int32([5, 77, 0, 5]), np.bool_([1, 0, 1, 1])
    *inputs, output = map(dispatch.input, (source, indices, mask, start))
    text = (
        f"iree_linalg_ext.gather dimension_map = [0] {operands('ins', inputs)} {operands('outs', [output])} -> {{type}}"
    )
    check(dispatch, [dispatch.op(start.shape, "f32", text)], [np.where(mask[:, None], source[indices % 6], start)])


def test_listings_name_the_kind_of_update():
    values = with_ties((2, 9), "f32")
    cases = {
        "sort along": sorting(values, 1, "olt", False),
        "carry carried0, carried1": selecting("topk_v2 dimension(1)", values, (2, 3), "ogt"),
        "scatter in order": scattering(np.int32([1, 2]), np.int32([0, 0]), np.int32([3, 4, 5]), [0]),
    }
    for words, (dispatch, results) in cases.items():
        assert words in sh.load(dispatch.text(*results)).emit("schedule")
