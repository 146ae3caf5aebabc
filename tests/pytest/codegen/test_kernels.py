"""Native kernels against numpy and the interpreter, over random shapes and layouts."""

import os

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.dispatches import DTYPES, Dispatch

EXAMPLES = int(os.environ.get("STREAMHAL_TEST_EXAMPLES", "8"))
quick = settings(
    max_examples=EXAMPLES, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)
sizes = st.sampled_from([5, 33, 1, 2, 3, 7, 8, 16, 17, 40, 64, 67, 130])
pipelines = st.sampled_from(["", "stream-to-hal-inline"])
ARITHMETIC = {"f": ("addf", "mulf", "0.0"), "i": ("addi", "muli", "0")}


def numbers(shape, element="f32", seed=0):
    """Small whole numbers, whose sums are exact in any order."""
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(DTYPES[element])


def commas(loops):
    return ", ".join(loops)


def check(dispatch, results, expected, pipeline="", **tolerances):
    for native in ("always", "never"):
        got = dispatch.run(*results, native=native, pipeline=pipeline)
        for one, want in zip(got if len(results) > 1 else [got], expected, strict=True):
            assert one.shape == want.shape
            np.testing.assert_allclose(
                one.astype(np.float64), want.astype(np.float64), err_msg=native, **({"rtol": 0} | tolerances)
            )


def draw_extents(data, loops, limit=400_000):
    extents = {loop: data.draw(sizes) for loop in loops}
    while np.prod(list(extents.values())) > limit:
        extents[max(extents, key=extents.get)] //= 3
    return extents


def draw_layout(data, loops, optional=""):
    return "".join(
        data.draw(st.permutations([loop for loop in loops if loop not in optional or data.draw(st.booleans())]))
    )


@quick
@given(
    data=st.data(),
    dynamic=st.booleans(),
    element=st.sampled_from(["f32", "i8", "f64", "i16", "bf16"]),
    pipeline=pipelines,
)
def test_elementwise_with_transposes_and_broadcasts(data, dynamic, element, pipeline):
    loops = "ijk"[: data.draw(st.sampled_from([2, 3, 1]))]
    extents, dispatch = draw_extents(data, loops), Dispatch(dynamic)
    layouts = [draw_layout(data, loops), draw_layout(data, loops, optional=loops), draw_layout(data, loops)]
    a, b = (numbers([extents[loop] for loop in layout], element, seed) for seed, layout in enumerate(layouts[:2]))
    _, multiply, _ = ARITHMETIC[element.lstrip("b")[0]]
    output = dispatch.empty([extents[loop] for loop in layouts[2]], element)
    body = f"%r = arith.{multiply} %a0, %a1 : {element}\nlinalg.yield %r : {element}"
    result = dispatch.generic(loops, map(commas, layouts), [dispatch.input(a), dispatch.input(b)], [output], body)
    check(dispatch, [result], [np.einsum("{},{}->{}".format(*layouts), a.astype(float), b.astype(float))], pipeline)


@quick
@given(data=st.data(), dynamic=st.booleans(), kind=st.sampled_from(["addf", "maximumf", "addi", "minsi", "xori"]))
def test_reductions_along_any_axes(data, dynamic, kind):
    element, ufunc = {
        "addf": ("f32", np.add),
        "maximumf": ("f64", np.maximum),
        "addi": ("i64", np.add),
        "minsi": ("i8", np.minimum),
        "xori": ("i32", np.bitwise_xor),
    }[kind]
    loops = "ijk"[: data.draw(st.sampled_from([2, 3, 1]))]
    extents, dispatch = draw_extents(data, loops), Dispatch(dynamic)
    extents[data.draw(st.sampled_from(loops))] *= data.draw(st.sampled_from([1, 25]))
    kept = "".join(loop for loop in loops[1:] if data.draw(st.booleans())) if data.draw(st.booleans()) else loops[:-1]
    x, start = numbers(list(extents.values()), element), numbers([extents[loop] for loop in kept], element, 1)
    body = f"%r = arith.{kind} %a0, %o0 : {element}\nlinalg.yield %r : {element}"
    result = dispatch.generic(
        loops,
        [commas(loops), commas(kept)],
        [dispatch.input(x)],
        [dispatch.input(np.asarray(start))],
        body,
        reduced=set(loops) - set(kept),
    )
    axes = tuple(axis for axis, loop in enumerate(loops) if loop not in kept)
    check(dispatch, [result], [ufunc(ufunc.reduce(x, axes), start)])


@quick
@given(
    data=st.data(),
    dynamic=st.booleans(),
    types=st.sampled_from([("f32", "f32"), ("i8", "i32"), ("f16", "f32"), ("f64", "f64")]),
)
def test_contractions_of_any_layout_with_an_epilogue(data, dynamic, types):
    (narrow, wide), loops = types, data.draw(st.sampled_from(["mnk", "bmnk", "mnkl", "mpnk", "mk"]))
    extents, dispatch = draw_extents(data, loops, 3_000_000), Dispatch(dynamic)
    layouts = [
        draw_layout(data, [loop for loop in loops if loop in used]) for used in ("bmpkl", "bnkl", "bmpn", "bmpn")
    ]
    a, b, start = (
        numbers([extents[loop] for loop in layout], element, seed)
        for seed, (layout, element) in enumerate(zip(layouts, (narrow, narrow, wide), strict=False))
    )
    add, multiply, _ = ARITHMETIC[wide[0]]
    extend = "extsi" if wide[0] == "i" else "extf"
    body = "".join(f"%w{n} = arith.{extend} %a{n} : {narrow} to {wide}\n" for n in (0, 1)) if narrow != wide else ""
    body += f"%p = arith.{multiply} {'%w0, %w1' if body else '%a0, %a1'} : {wide}\n%r = arith.{add} %o0, %p : {wide}\nlinalg.yield %r : {wide}"
    sums = dispatch.generic(
        loops,
        map(commas, layouts[:3]),
        [dispatch.input(a), dispatch.input(b)],
        [dispatch.input(start)],
        body,
        reduced="kl",
    )
    output = dispatch.empty([extents[loop] for loop in layouts[3]], wide)
    result = dispatch.generic(
        layouts[2],
        map(commas, layouts[2:]),
        [sums],
        [output],
        f"%r = arith.{add} %a0, %a0 : {wide}\nlinalg.yield %r : {wide}",
    )
    expected = np.einsum("{},{}->{}".format(*layouts), a.astype(float), b.astype(float), optimize=True) + start
    check(dispatch, [result], [2 * np.einsum("{}->{}".format(*layouts[2:]), expected)])


@quick
@given(data=st.data(), dynamic=st.booleans(), channels_first=st.booleans(), depthwise=st.booleans())
def test_convolutions(data, dynamic, channels_first, depthwise):
    step, dilation, window = (data.draw(st.sampled_from(choices)) for choices in ([1, 2, 3], [1, 2], [3, 1, 2, 5]))
    height, width, channels, filters = draw_extents(data, "hwcf", 100_000).values()
    reach = (window - 1) * dilation + 1
    image = numbers([(height - 1) * step + reach, (width - 1) * step + reach, channels])
    weights = numbers([window, window, channels, *([] if depthwise else [filters])], seed=1)
    patches = np.lib.stride_tricks.sliding_window_view(image, (reach, reach), (0, 1))[
        ::step, ::step, :, ::dilation, ::dilation
    ]
    expected = np.einsum("hwcpq,pqc->hwc" if depthwise else "hwcpq,pqcf->hwf", patches, weights)
    maps = [
        [f"h * {step} + p * {dilation}", f"w * {step} + q * {dilation}", "c"],
        list("pqcf"[: weights.ndim]),
        ["h", "w", "c" if depthwise else "f"],
    ]
    arrays = [image, weights, expected]
    if channels_first:
        orders = [(2, 0, 1), (2, 0, 1) if depthwise else (3, 2, 0, 1), (2, 0, 1)]
        arrays = [np.ascontiguousarray(array.transpose(order)) for array, order in zip(arrays, orders, strict=True)]
        maps = [[each[axis] for axis in order] for each, order in zip(maps, orders, strict=True)]
    dispatch, body = (
        Dispatch(dynamic),
        "%p = arith.mulf %a0, %a1 : f32\n%r = arith.addf %o0, %p : f32\nlinalg.yield %r : f32",
    )
    loops = "hwcpq" if depthwise else "fhwcpq" if channels_first else "hwfpqc"
    inputs, zeros = [dispatch.input(each) for each in arrays[:2]], dispatch.fill(arrays[2].shape, "f32", "0.0")
    check(
        dispatch,
        [dispatch.generic(loops, map(commas, maps), inputs, [zeros], body, "pq" if depthwise else "pqc")],
        arrays[2:],
    )


@quick
@given(data=st.data(), dynamic=st.booleans(), pipeline=pipelines)
def test_softmax_along_any_axis(data, dynamic, pipeline):
    shape = list(draw_extents(data, "ijk"[: data.draw(st.sampled_from([2, 3, 1]))]).values())
    axis, dispatch = len(shape) - 1 - data.draw(st.integers(0, len(shape) - 1)), Dispatch(dynamic)
    x = numbers(shape) * np.float32(7.3) + 1000
    source, output = dispatch.input(x), dispatch.empty(shape, "f32")
    result = dispatch.op(
        shape, "f32", f"linalg.softmax dimension({axis}) ins({source} : {{type}}) outs({output} : {{type}}) -> {{type}}"
    )
    weights = np.exp(x.astype(float) - x.max(axis, keepdims=True))
    check(dispatch, [result], [weights / weights.sum(axis, keepdims=True)], pipeline, rtol=2e-5)


@quick
@given(rows=sizes, columns=sizes, dynamic=st.booleans(), kept=st.sampled_from("ij"))
def test_reduction_fused_with_its_consumers(rows, columns, dynamic, kept):
    x, dispatch, axis = numbers([rows, columns]), Dispatch(dynamic), int(kept == "i")
    source, zeros = dispatch.input(x), dispatch.fill([x.shape[1 - axis]], "f32", "0.0")
    sums = dispatch.generic(
        "ij", ["i, j", kept], [source], [zeros], "%r = arith.addf %a0, %o0 : f32\nlinalg.yield %r : f32", "ij"[axis]
    )
    body = "%d = arith.subf %a0, %a1 : f32\n%r = arith.maximumf %d, %o0 : f32\nlinalg.yield %r : f32"
    peaks = dispatch.generic("ij", ["i, j", kept, kept], [source, sums], [zeros], body, "ij"[axis])
    body = "%r = arith.mulf %a0, %a1 : f32\nlinalg.yield %r : f32"
    result = dispatch.generic("ij", ["i, j", kept, "i, j"], [source, peaks], [dispatch.empty(x.shape, "f32")], body)
    expected = x * np.maximum((x - x.sum(axis, keepdims=True)).max(axis, keepdims=True), 0)
    check(dispatch, [result, sums], [expected, x.sum(axis)])


@quick
@given(rows=sizes, columns=sizes, dynamic=st.booleans(), kept=st.sampled_from("ij"))
def test_argmax_keeps_its_order(rows, columns, dynamic, kept):
    x, dispatch, axis = numbers([rows, columns]), Dispatch(dynamic), int(kept == "i")
    starts = [dispatch.fill([x.shape[1 - axis]], *start) for start in (("f32", "0xFF800000"), ("i32", "0"))]
    body = f"""%i = linalg.index {axis} : index
        %n = arith.index_cast %i : index to i32
        %better = arith.cmpf ogt, %a0, %o0 : f32
        %v = arith.maximumf %a0, %o0 : f32
        %w = arith.select %better, %n, %o1 : i32
        linalg.yield %v, %w : f32, i32"""
    check(
        dispatch,
        dispatch.generic("ij", ["i, j", kept, kept], [dispatch.input(x)], starts, body, "ij"[axis]),
        [x.max(axis), x.argmax(axis)],
    )


@quick
@given(rows=sizes, columns=sizes, count=sizes, dynamic=st.booleans(), by_rows=st.booleans())
def test_gather(rows, columns, count, dynamic, by_rows):
    table, dispatch = numbers([rows, columns]), Dispatch(dynamic)
    picks = np.random.default_rng(1).integers(0, rows if by_rows else columns, count)
    source, expected = dispatch.input(table), table[picks] if by_rows else table[:, picks]
    body = f"""%p = arith.index_cast %a0 : i64 to index
        %q = linalg.index {int(by_rows)} : index
        %r = tensor.extract {source}[{"%p, %q" if by_rows else "%q, %p"}] : {source.type}
        linalg.yield %r : f32"""
    result = dispatch.generic(
        "ij", ["i" if by_rows else "j", "i, j"], [dispatch.input(picks)], [dispatch.empty(expected.shape, "f32")], body
    )
    check(dispatch, [result], [expected])


@quick
@given(rows=sizes, columns=sizes, step=st.integers(1, 6), low=st.integers(0, 3))
def test_slices_pads_and_reshapes(rows, columns, step, low):
    x, dispatch = numbers([rows, columns * step + 1]), Dispatch()
    source = dispatch.input(x)
    part = dispatch.op(
        [rows, columns],
        "f32",
        f"tensor.extract_slice {source}[0, 1] [{rows}, {columns}] [1, {step}] : {source.type} to {{type}}",
    )
    dispatch.lines.append("%nine = arith.constant 9.0 : f32")
    region = "{ ^bb0(%i: index, %j: index): tensor.yield %nine : f32 }"
    padded = dispatch.op(
        [rows + 1, columns + low],
        "f32",
        f"tensor.pad {part} low[0, {low}] high[1, 0] {region} : {part.type} to {{type}}",
    )
    both = dispatch.op(
        [2 * rows + 2, columns + low],
        "f32",
        f"tensor.concat dim(0) {padded}, {padded} : ({padded.type}, {padded.type}) -> {{type}}",
    )
    flat = dispatch.op(
        [int(np.prod(both.shape))], "f32", f"tensor.collapse_shape {both} [[0, 1]] : {both.type} into {{type}}"
    )
    expected = np.pad(x[:, 1::step], [(0, 1), (low, 0)], constant_values=9)
    check(dispatch, [part, flat], [x[:, 1::step], np.concatenate([expected, expected]).ravel()])


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(("layout", "transposed"), [("i, j", False), ("j, i", True)])
def test_result_stored_over_its_operand(dynamic, layout, transposed):
    x, dispatch = numbers([150, 150]), Dispatch(dynamic)
    source = dispatch.input(x)
    result = dispatch.generic(
        "ij",
        ["i, j", layout, "i, j"],
        [source, source],
        [source],
        "%r = arith.addf %a0, %a1 : f32\nlinalg.yield %r : f32",
    )
    np.testing.assert_array_equal(dispatch.run(result, in_place_of=source), x + (x.T if transposed else x))


def test_matmul_that_accumulates_into_its_own_operand():
    x, dispatch = numbers([67, 67]), Dispatch()
    source = dispatch.input(x)
    result = dispatch.op(
        x.shape,
        "f32",
        f"linalg.matmul ins({source}, {source} : {{type}}, {{type}}) outs({source} : {{type}}) -> {{type}}",
    )
    np.testing.assert_array_equal(dispatch.run(result, in_place_of=source), x @ x + x)


@pytest.mark.parametrize("shape", [(0, 5, 3), (4, 0, 3), (4, 5, 0)])
def test_dynamic_matmul_with_an_empty_dimension(shape):
    rows, depth, columns = shape
    dispatch = Dispatch(dynamic=True)
    a, b, start = (
        dispatch.input(numbers([rows, depth])),
        dispatch.input(numbers([depth, columns])),
        dispatch.fill([rows, columns], "f32", "1.0"),
    )
    result = dispatch.op(
        [rows, columns], "f32", f"linalg.matmul ins({a}, {b} : {{type}}, {{type}}) outs({start} : {{type}}) -> {{type}}"
    )
    np.testing.assert_array_equal(dispatch.run(result), np.ones([rows, columns]))


def test_softmax_of_masked_rows_and_nan():
    x = np.float32([[0, -np.inf, 0, -1e30], [np.nan, 1, 2, 3], [1, 2, 3, np.nan], [-np.inf] * 4, [np.inf, 0, 0, 0]])
    dispatch = Dispatch()
    source = dispatch.input(x)
    result = dispatch.op(
        x.shape, "f32", f"linalg.softmax dimension(1) ins({source} : {{type}}) outs({source} : {{type}}) -> {{type}}"
    )
    np.testing.assert_array_equal(dispatch.run(result), [[0.5, 0, 0.5, 0], *[[np.nan] * 4] * 4])


@quick
@given(data=st.data(), dynamic=st.booleans(), masked=st.booleans())
def test_attention(data, dynamic, masked):
    batch, queries, features, keys, width = draw_extents(data, "bmfkn", 2_000_000).values()
    shapes = [(batch, queries, features), (batch, keys, features), (batch, keys, width)]
    q, k, v = (numbers(shape, seed=seed) for seed, shape in enumerate(shapes))
    mask = (numbers([queries, keys]) > 0) & (np.arange(queries) != 1)[:, None] if masked else np.True_
    dispatch = Dispatch(dynamic)
    operands = [(each, each.type) for each in map(dispatch.input, [q, k, v, *([mask] if masked else [])])]
    operands.insert(3, ("%scale", "f32"))
    dispatch.lines.append("%scale = arith.constant 0.125 : f32")
    maps = ", ".join(
        f"affine_map<(b, m, f, k, n) -> ({commas(each)})>"
        for each in ["bmf", "bkf", "bkn", "", *(["mk"] if masked else []), "bmn"]
    )
    names, types = (commas(map(str, each)) for each in zip(*operands, strict=True))
    output = dispatch.empty([batch, queries, width], "f32")
    region = "{ ^bb0(%s: f32): iree_linalg_ext.yield %s : f32 }"
    result = dispatch.op(
        output.shape,
        "f32",
        f"iree_linalg_ext.attention {{indexing_maps = [{maps}]}} ins({names} : {types}) outs({output} : {{type}}) {region} -> {{type}}",
    )
    weights = np.exp(q.astype(float) @ k.transpose(0, 2, 1) / 8) * mask
    check(dispatch, [result], [weights / np.maximum(weights.sum(2, keepdims=True), 1e-300) @ v], atol=1e-4)


@quick
@given(rows=sizes, columns=sizes, dynamic=st.booleans(), axis=st.integers(0, 1), inclusive=st.booleans())
def test_scan_and_arg_compare(rows, columns, dynamic, axis, inclusive):
    x, dispatch = numbers([rows, columns], "i32"), Dispatch(dynamic)
    source, kept = dispatch.input(x), [x.shape[1 - axis]]
    zeros, lowest = dispatch.fill(kept, "i32", "0"), dispatch.fill(kept, "i32", "-9")
    sums, total, best, place = (dispatch.tensor(shape, "i32") for shape in (x.shape, kept, kept, kept))
    dispatch.lines.append(f"""{sums}, {total} = iree_linalg_ext.scan dimension({axis}) inclusive({str(inclusive).lower()})
        ins({source} : {source.type}) outs({source}, {zeros} : {source.type}, {zeros.type}) {{
        ^bb0(%a: i32, %b: i32):
          %r = arith.addi %a, %b : i32
          iree_linalg_ext.yield %r : i32
        }} -> {source.type}, {zeros.type}
        {best}, {place} = iree_linalg_ext.arg_compare dimension({axis})
        ins({source} : {source.type}) outs({lowest}, {zeros} : {zeros.type}, {zeros.type}) {{
        ^bb0(%a: i32, %b: i32):
          %r = arith.cmpi sgt, %a, %b : i32
          iree_linalg_ext.yield %r : i1
        }} -> {zeros.type}, {zeros.type}""")
    check(dispatch, [sums, best, place], [x.cumsum(axis) - (0 if inclusive else x), x.max(axis), x.argmax(axis)])
