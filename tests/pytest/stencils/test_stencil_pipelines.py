"""Plain stencils, xDSL's passes down to `csl_stencil`, our bufferization, and xDSL's passes after it."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import xdsl_streamhal as sh
from xdsl_streamhal.diagnostics import ExecutionError
from xdsl_streamhal.pipelines import printed, transform
from xdsl_streamhal.validation import validate

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:xdsl")

EXAMPLES = Path(__file__).parents[3] / "examples/stencils"
WAVE = runpy.run_path(str(EXAMPLES / "wave_equation.py"))
BUFFERIZE = "csl-stencil-bufferize-full"
DISTRIBUTE = "distribute-stencil{strategy=2d-grid slices=4,3},shape-inference,canonicalize"
COLUMNS = f"{DISTRIBUTE},stencil-tensorize-z-dimension,cse"
CONVERT = "convert-stencil-to-csl-stencil{num_chunks=2}"
TO_CSL = (
    "csl-stencil-to-csl-wrapper{target=wse2},csl-stencil-materialize-stores,linalg-to-csl,csl-wrapper-hoist-buffers,"
    "csl-stencil-handle-async-flow{task_ids=1},lower-csl-stencil,memref-to-dsd,lower-csl-wrapper"
)
TYPES = "!f = !stencil.field<[-1,5]x[-1,4]x[-1,7]xf32>\n!t = !stencil.temp<?x?x?xf32>\n"
STORE = "(<[0, 0, 0], [4, 3, 6]>) : !t to !f"


def at(field, x=0, y=0, z=0):
    return field[1 + x : 5 + x, 1 + y : 4 + y, 1 + z : 7 + z]


def fields(count):
    return list(np.random.default_rng(count).uniform(1, 2, (count, 6, 5, 8)).astype(np.float32))


def stage(target, **reads):
    """An apply that stores in `target` the sum of the given accesses to the given fields."""
    accesses = [(name, offset) for name, offsets in reads.items() for offset in offsets]
    lines = [f"%{target}_{name} = stencil.load %{name} : !f -> !t" for name in reads]
    lines += [
        f"%{target}_new = stencil.apply({', '.join(f'%in_{name} = %{target}_{name} : !t' for name in reads)}) -> (!t) {{"
    ]
    lines += [
        f"%x{index} = stencil.access %in_{name}{list(offset)} : !t" for index, (name, offset) in enumerate(accesses)
    ]
    lines += [
        f"%s{index} = arith.addf %{'s' if index > 1 else 'x'}{index - 1}, %x{index} : f32"
        for index in range(1, len(accesses))
    ]
    lines += [f"stencil.return %s{len(accesses) - 1} : f32", "}", f"stencil.store %{target}_new to %{target}{STORE}"]
    return lines


def program(*stages):
    body = "\n".join(line for target, reads in stages for line in stage(target, **reads))
    return f"{TYPES}func.func @main(%a: !f, %b: !f, %c: !f, %d: !f) {{\n{body}\nfunc.return\n}}\n"


def in_numpy(stages, inputs):
    named = {name: each.copy() for name, each in zip("abcd", inputs, strict=True)}
    for target, reads in stages:
        at(named[target])[...] = sum(at(named[name], *offset) for name, offsets in reads.items() for offset in offsets)
    return list(named.values())


VERTICAL = [(0, 0, 1), (0, 0, -1)]
STAR = [(1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0), *VERTICAL]
PROGRAMS = {
    "one exchange": [("b", {"a": STAR})],
    "prefetch": [("c", {"a": STAR, "b": [(1, 0, 0), (0, -1, 0), *VERTICAL]})],
    "two prefetches": [("d", {"a": STAR, "b": [(1, 0, 0), *VERTICAL], "c": [(0, 1, 0), *VERTICAL]})],
    "two sweeps": [("b", {"a": STAR}), ("d", {"c": STAR})],
    "a sweep without neighbours": [("b", {"a": STAR}), ("d", {"c": VERTICAL})],
}


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        *(
            (name, "stencil-bufferize,", after)
            for name in PROGRAMS
            for after in (",lift-arith-to-linalg", ",canonicalize")
        ),
        # On temporaries, xDSL's conversion leaves invalid IR for a sweep without neighbours.
        *((name, "", ",convert-arith-to-varith") for name in list(PROGRAMS)[:-1]),
    ],
)
def test_what_xdsl_converts_is_bufferized(name, before, after):
    inputs = fields(4)
    expected = in_numpy(PROGRAMS[name], inputs)
    converted = printed(transform(program(*PROGRAMS[name]), f"{COLUMNS},{before}{CONVERT}{after}"))
    assert ("-> ()" in converted) == ("prefetch" in name)
    bufferized = printed(transform(converted, BUFFERIZE))
    assert "tensor" not in bufferized
    assert ("memref.copy" in bufferized) == ("prefetch" in name)
    for text in (converted, bufferized):
        np.testing.assert_allclose(sh.load(text, target="wafer").main(*inputs), expected, rtol=1e-6)


@pytest.mark.parametrize(
    "pipeline",
    ["", "shape-inference", "shape-inference,stencil-bufferize", "stencil-unroll{unroll-factor=2,1,3}", DISTRIBUTE],
)
def test_plain_stencils_run_on_cpu(pipeline):
    stages, inputs = [("b", {"a": STAR}), ("a", {"a": VERTICAL, "b": [(0, 0, 0)]})], fields(4)
    function = sh.load(program(*stages), pipeline).main
    for _ in range(3):
        np.testing.assert_allclose(function(*inputs), in_numpy(stages, inputs), rtol=1e-6)


@pytest.mark.parametrize("pipeline", ["", "shape-inference", "stencil-inlining", "shape-inference,stencil-bufferize"])
def test_chained_applies_get_their_bounds_from_the_store(pipeline):
    text = """!t = !stencil.temp<?x?xf64>
    !f = !stencil.field<[-2,402]x[0,300]xf64>
    func.func @main(%a: !f, %b: !f, %scale: f64) {
      %0 = stencil.load %a : !f -> !t
      %1 = stencil.apply(%u = %0 : !t, %k = %scale : f64) -> (!t) {
        %l = stencil.access %u[-1, 0] : !t
        %r = stencil.access %u[1, 0] : !t
        %d = arith.subf %r, %l : f64
        %s = arith.mulf %d, %k : f64
        stencil.return %s : f64
      }
      %2 = stencil.apply(%u = %1 : !t) -> (!t) {
        %l = stencil.access %u[-1, 0] : !t
        %r = stencil.access %u[1, 0] : !t
        %d = arith.subf %r, %l : f64
        stencil.return %d : f64
      }
      stencil.store %2 to %b(<[0, 0], [400, 300]>) : !t to !f
      func.return
    }"""
    a, b = np.random.default_rng(0).random((2, 404, 300))
    expected = b.copy()
    expected[2:-2] = 3 * (a[4:] - 2 * a[2:-2] + a[:-4])
    np.testing.assert_allclose(sh.load(text, pipeline).main(a, b, 3.0)[1], expected, atol=1e-12)


def test_indices_combines_and_accesses_of_lower_rank():
    text = """!t = !stencil.temp<?x?xindex>
    !row = !stencil.temp<?xindex>
    func.func @main(%a: !stencil.field<[0,4]xindex>, %b: !stencil.field<[-1,4]x[0,3]xindex>) {
      %row = stencil.load %a : !stencil.field<[0,4]xindex> -> !row
      %low = stencil.apply(%u = %row : !row) -> (!t) {
        %x = stencil.access %u[_, 1] : !row
        stencil.return %x : index
      }
      %high = stencil.apply(%u = %row : !row) -> (!t) {
        %i = stencil.index 0 <[10, 0]>
        stencil.return %i : index
      }
      %both = stencil.combine 0 at 2 lower = (%low : !t) upper = (%high : !t) : !t
      stencil.store %both to %b(<[0, 0], [4, 3]>) : !t to !stencil.field<[-1,4]x[0,3]xindex>
      func.return
    }"""
    _, b = sh.load(text).main(np.array([5, 6, 7, 8]), np.zeros((5, 3), np.int64))
    assert b.tolist() == [[0, 0, 0], [6, 7, 8], [6, 7, 8], [12, 12, 12], [13, 13, 13]]


def test_an_access_beyond_the_field_is_reported():
    with pytest.raises(ExecutionError, match=r":6:7: error: out of bounds: \[2,6\]x\[0,3\]x\[0,6\] does not lie"):
        sh.load(program(("b", {"a": [(2, 0, 0), (0, 0, 0)]}))).main(*fields(4))


@pytest.mark.parametrize(
    ("reads", "culprit"),
    [
        # It takes the margin of a column from the accesses to it, not from the field.
        ({"a": STAR, "b": [(0, 0, 0)]}, "stencil-tensorize-z-dimension"),
        # It exchanges no corners.
        ({"a": [(1, 1, 0), *VERTICAL]}, "shape-inference"),
    ],
)
def test_validation_names_the_pass_that_miscompiles(reads, culprit):
    report = validate(program(("c", reads)), f"{COLUMNS},stencil-bufferize,{CONVERT}")
    assert not report
    assert report.verdict.endswith(f"after {culprit}")


@pytest.mark.parametrize("pipeline", ["", BUFFERIZE])
def test_wave_equation(pipeline):
    u, previous, speed = np.random.default_rng(0).uniform(0, 0.1, (3, 11, 10, 20)).astype(np.float32)
    outputs = sh.load(WAVE["wave_program"](3, 2, 12, steps=3), pipeline, "wafer").wave(u, previous, speed)
    np.testing.assert_allclose(outputs[:2], WAVE["wave_in_numpy"](u, previous, speed, 3), atol=1e-6)


@pytest.mark.parametrize("target", ["wse2", "wse3"])
def test_xdsl_lowers_our_output_to_csl(target):
    text = printed(transform(WAVE["wave_program"](3, 2, 12, steps=3), f"{BUFFERIZE},{TO_CSL.replace('wse2', target)}"))
    assert not any(dialect in text for dialect in ("linalg.", "csl_stencil.", "csl_wrapper.", "memref."))
    # All 16 neighbours are summed by one instruction.
    assert text.count("getRecvBufDsd") == 1 and "getRecvBufDsdByNeighbor" not in text


def test_validation_skips_what_needs_the_vendor():
    report = validate(program(("b", {"a": STAR})), f"{COLUMNS},stencil-bufferize,{CONVERT},{BUFFERIZE},{TO_CSL}")
    assert report
    assert [each.status.name for each in report.stages[8:]] == ["EQUAL"] + ["SKIPPED"] * 8
