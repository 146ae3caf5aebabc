"""The checks of `csl_stencil`, what the pass refuses, and the reports and statistics of the wafer."""

import subprocess

import numpy as np
import pytest

import xdsl_streamhal as sh
from xdsl_streamhal.diagnostics import CallError, ExecutionError, HazardError, IRError, PassError
from xdsl_streamhal.pipelines import printed, transform

BUFFERIZE = "csl-stencil-bufferize-full"

TENSORS = """!f = !stencil.field<[-1,4]x[-1,3]xtensor<6xf32>>
func.func @main(%a: !f, %b: !f) {
  %empty = tensor.empty() : tensor<4xf32>
  csl_stencil.apply(%a : !f, %empty : tensor<4xf32>) outs (%b : !f) <{swaps = [#csl_stencil.exchange<to [1, 0]>, #csl_stencil.exchange<to [0, -1]>], topo = #dmp.topo<3x2>, num_chunks = 2 : i64, coeffs = [#csl_stencil.coeff<#stencil.index<[1, 0]>, 3.0 : f32>]}> ({
  ^bb0(%in: tensor<2x2xf32>, %at: index, %acc: tensor<4xf32>):
    %east = csl_stencil.access %in[1, 0] : tensor<2x2xf32>
    %south = csl_stencil.access %in[0, -1] : tensor<2x2xf32>
    %both = arith.addf %east, %south : tensor<2xf32>
    %new = tensor.insert_slice %both into %acc[%at] [2] [1] : tensor<2xf32> into tensor<4xf32>
    csl_stencil.yield %new : tensor<4xf32>
  }, {
  ^bb0(%own: !f, %sum: tensor<4xf32>):
    %column = csl_stencil.access %own[0, 0] : !f
    %up = tensor.extract_slice %column[2] [4] [1] : tensor<6xf32> to tensor<4xf32>
    %result = arith.subf %sum, %up : tensor<4xf32>
    csl_stencil.yield %result : tensor<4xf32>
  })
  func.return
}
"""

MEMREFS = """!part = memref<2xf32, strided<[1], offset: ?>>
func.func @main(%a: memref<6xf32>, %b: memref<6xf32>) {
  %buffer = memref.alloc() : memref<4xf32>
  csl_stencil.apply(%a : memref<6xf32>, %buffer : memref<4xf32>, %b : memref<6xf32>) outs (%b : memref<6xf32>) <{swaps = [#csl_stencil.exchange<to [1, 0]>, #csl_stencil.exchange<to [0, -1]>], topo = #dmp.topo<3x2>, num_chunks = 2 : i64, coeffs = [#csl_stencil.coeff<#stencil.index<[1, 0]>, 3.0 : f32>]}> ({
  ^bb0(%in: memref<2x2xf32>, %at: index, %acc: memref<4xf32>):
    %east = csl_stencil.access %in[1, 0] : memref<2x2xf32>
    %south = csl_stencil.access %in[0, -1] : memref<2x2xf32>
    %part = memref.subview %acc[%at] [2] [1] : memref<4xf32> to !part
    linalg.add ins(%east, %south : memref<2xf32>, memref<2xf32>) outs(%part : !part)
    csl_stencil.yield %acc : memref<4xf32>
  }, {
  ^bb0(%own: memref<6xf32>, %sum: memref<4xf32>, %out: memref<6xf32>):
    %middle = memref.subview %out[1] [4] [1] : memref<6xf32> to memref<4xf32, strided<[1], offset: 1>>
    %up = memref.subview %own[2] [4] [1] : memref<6xf32> to memref<4xf32, strided<[1], offset: 2>>
    linalg.sub ins(%sum, %up : memref<4xf32>, memref<4xf32, strided<[1], offset: 2>>) outs(%middle : memref<4xf32, strided<[1], offset: 1>>)
    csl_stencil.yield
  })
  func.return
}
"""

A, B = np.random.default_rng(0).random((2, 5, 4, 6), np.float32)
GATHERED = 3 * A[2:5, 1:3, 1:5] + A[1:4, 0:2, 1:5]
UP = A[1:4, 1:3, 2:6]


def edited(text, *pairs):
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    return text


def with_middle(values):
    expected = B.copy()
    expected[1:4, 1:3, 1:5] = values
    return expected


@pytest.mark.parametrize(
    ("text", "pipeline", "expected"),
    [
        (TENSORS, "", {"bytes per PE": 48 + 16 + 16 + 16, "allocations": 3, "copies": 2}),
        (TENSORS, BUFFERIZE, {"bytes per PE": 48 + 16 + 16, "allocations": 1, "copies": 0}),
        (MEMREFS, "", {"bytes per PE": 48 + 16 + 16, "allocations": 1, "copies": 0}),
    ],
)
def test_results_and_statistics(text, pipeline, expected):
    program = sh.load(text, pipeline, "wafer")
    np.testing.assert_array_equal(program.main(A, B), [A, with_middle(GATHERED - UP)])
    # 6 PEs with 4 points each: two neighbours, and a scaling, a sum and a difference.
    assert program.statistics().items() >= (expected | {"bytes exchanged": 24 * 2 * 4, "flops": 24 * 3}).items()
    assert [each.shape for each in program.random_inputs()] == [A.shape] * 2


RESULT = "%result = arith.subf %sum, %up : tensor<4xf32>"
SUM_OF_UP = """%zero = arith.constant dense<0.0> : tensor<f32>
    %total = linalg.reduce { arith.addf } ins(%up : tensor<4xf32>) outs(%zero : tensor<f32>) dimensions = [0]
    %scalar = tensor.extract %total[] : tensor<f32>
    %all = tensor.splat %scalar : tensor<4xf32>
    %result = arith.divf %sum, %all : tensor<4xf32>"""
EVERY_OTHER = """%odd = tensor.extract_slice %column[1] [2] [2] : tensor<6xf32> to tensor<2xf32>
    %result = tensor.insert_slice %odd into %sum[0] [2] [3] : tensor<2xf32> into tensor<4xf32>"""
SELECT = """%less = arith.cmpf olt, %sum, %up : tensor<4xf32>
    %root = math.sqrt %sum : tensor<4xf32>
    %result = arith.select %less, %up, %root : tensor<4xi1>, tensor<4xf32>"""
POSITION = """%result = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%up : tensor<4xf32>) {
    ^bb0(%x: f32):
      %i = linalg.index 0 : index
      %n = arith.index_cast %i : index to i32
      %z = arith.sitofp %n : i32 to f32
      %y = arith.mulf %x, %z : f32
      linalg.yield %y : f32
    } -> tensor<4xf32>"""


@pytest.mark.parametrize("pipeline", ["", BUFFERIZE])
@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (SUM_OF_UP, GATHERED / UP.sum(-1, keepdims=True)),
        (EVERY_OTHER, np.concatenate([A[1:4, 1:3, 1:2], GATHERED[..., 1:3], A[1:4, 1:3, 3:4]], -1)),
        (SELECT, np.where(GATHERED < UP, UP, np.sqrt(GATHERED))),
        (POSITION, UP * np.arange(4)),
    ],
    ids=["reduction", "strides", "select", "index"],
)
def test_other_ops_in_a_region(lines, expected, pipeline):
    _, b = sh.load(edited(TENSORS, RESULT, lines), pipeline, "wafer").main(A, B)
    np.testing.assert_allclose(b, with_middle(expected), rtol=1e-6)


@pytest.mark.parametrize("pipeline", ["", BUFFERIZE])
def test_tensors_that_are_computed_outside_the_apply(pipeline):
    outside = """%twice = arith.addf %w, %w : tensor<6xf32>
  %view = tensor.extract_slice %twice[1] [4] [1] : tensor<6xf32> to tensor<4xf32>
  %empty = arith.mulf %view, %view : tensor<4xf32>"""
    text = edited(
        TENSORS,
        *("%b: !f)", "%b: !f, %w: tensor<6xf32>)"),
        *("%empty = tensor.empty() : tensor<4xf32>", outside),
        *("%empty : tensor<4xf32>)", "%empty : tensor<4xf32>, %view : tensor<4xf32>)"),
        *("%sum: tensor<4xf32>)", "%sum: tensor<4xf32>, %weights: tensor<4xf32>)"),
        *("yield %new", "yield %acc"),
        *("subf %sum, %up", "subf %sum, %weights"),
    )
    twice = 2 * A[1:4, 1:3, 1:5]
    np.testing.assert_array_equal(sh.load(text, pipeline, "wafer").main(A, B, A)[1], with_middle(twice * twice - twice))


def test_an_uneven_halo_survives_bufferization():
    text = printed(transform(edited(TENSORS, "[-1,4]x[-1,3]", "[0,5]x[-2,2]"), BUFFERIZE))
    expected = B.copy()
    expected[:3, 2:, 1:5] = 3 * A[1:4, 2:, 1:5] + A[:3, 1:3, 1:5] - A[:3, 2:, 2:]
    np.testing.assert_array_equal(sh.load(text, target="wafer").main(A, B)[1], expected)


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        (("num_chunks = 2", "num_chunks = 3"), "has 3 chunks, which do not divide the column of 4"),
        (("num_chunks = 2", "num_chunks = 0"), "has 0 chunks"),
        (("tensor<6xf32>", "tensor<7xf32>"), "sends the middle 4 of a column of 7 .* odd margin"),
        (("yield %result : tensor<4xf32>", "yield"), "has 1 destination, but its second region yields 0 values"),
        (("yield %result : ", "yield %result, %up : tensor<4xf32>, "), "1 destination, but .* yields 2 values"),
        (("yield %result : tensor<4xf32>", "yield %own : !f"), "does not match destination 0"),
        (
            (
                "%column[2] [4]",
                "%column[2] [3]",
                "to tensor<4xf32>\n    %result",
                "to tensor<3xf32>\n    //",
                "yield %result : tensor<4",
                "yield %up : tensor<3",
            ),
            "stores the middle 3 of a column of 6 .* odd margin",
        ),
        (("yield %new : tensor<4xf32>", "yield %both : tensor<2xf32>"), "first region to yield the accumulator"),
        (
            ("%sum: tensor<4xf32>)", "%sum: tensor<4xf32>, %more: f32)"),
            "2 arguments of its second region, which takes 3",
        ),
        (("to [0, -1]", "to [1, 0]"), r"\[1, 0\] in 'swaps' twice"),
        (("index<[1, 0]>", "index<[2, 0]>"), r"coefficient for \[2, 0\], which is not in 'swaps'"),
        (("topo<3x2>", "topo<6>"), "2-d grid"),
    ],
)
def test_a_faulty_apply_is_an_error_at_its_line(edits, message):
    with pytest.raises(IRError, match=rf"^<string>:4:3: error: 'csl_stencil.apply' op .*{message}"):
        transform(edited(TENSORS, *edits))


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        (
            (RESULT, "%result = tensor.concat dim(0) %up : (tensor<4xf32>) -> tensor<4xf32>"),
            ":15:.*'tensor.concat' op cannot be bufferized",
        ),
        (("%in[0, -1]", "%in[0, 1]"), r":7:.*the neighbour \[0, 1\] is not in 'swaps'"),
        (("  })\n", "  }) to <[0, 0], [2, 1]>\n"), ":4:.*works on one column"),
        (("func.func @main", "util.func @main", "func.return", "util.return"), ":3:.*within a `func.func`"),
        (
            (
                "func.return",
                "%t = stencil.load %a : !f -> !stencil.temp<?x?xtensor<6xf32>>\nstencil.store %t to %b(<[0, 0], [1, 1]>) : !stencil.temp<?x?xtensor<6xf32>> to !f\nfunc.return",
            ),
            ":19:.*'stencil.store' op cannot be bufferized",
        ),
    ],
)
def test_what_cannot_be_bufferized_is_an_error_at_its_line(edits, message):
    with pytest.raises(PassError, match=message):
        transform(edited(TENSORS, *edits), BUFFERIZE)


@pytest.mark.parametrize(
    ("text", "edits", "message"),
    [
        (MEMREFS, ("%acc[%at]", "%acc[0]"), ":15:.*read of unwritten memory: 'linalg.sub' reads 2 of 4 .* offset 2"),
        (TENSORS, ("%acc[%at]", "%acc[0]"), ":15:.*read of unwritten memory"),
        (MEMREFS, ("%own[2]", "%out[2]"), ":15:.*partly overlaps an input: it writes elements 1 to 4 and reads 2 to 5"),
        (MEMREFS, ("%in[0, -1]", "%in[0, 1]"), r":7:.*the neighbour \[0, 1\] is not in 'swaps'"),
        (MEMREFS, ("[0, -1]", "[0, -2]"), r":4:.*the neighbour \[0, -2\] is not on the grid"),
        (TENSORS, ("[0, -1]", "[0, -2]"), r":4:.*the neighbour \[0, -2\] is not on the grid"),
        (
            MEMREFS,
            ("csl_stencil.yield %acc", "%other = memref.alloc() : memref<4xf32>\ncsl_stencil.yield %other"),
            ":11:.*in place",
        ),
    ],
)
def test_hazards(text, edits, message):
    with pytest.raises(HazardError, match=message):
        sh.load(edited(text, *edits), target="wafer").main(A, B)


def test_a_constant_cannot_be_written():
    text = edited(MEMREFS, "memref.alloc()", "arith.constant dense<0.0>")
    with pytest.raises(ExecutionError, match=r":9:.*write to read-only memory"):
        sh.load(text, target="wafer").main(A, B)


def test_the_memory_limit_is_exact():
    sh.load(MEMREFS, target="wafer", pe_memory=80).main(A, B)
    with pytest.raises(
        HazardError, match=r"needs 80 bytes \(48 for fields, 16 for buffers, 16 for received data\), but has 79"
    ):
        sh.load(MEMREFS, target="wafer", pe_memory=79).main(A, B)


@pytest.mark.parametrize("rows", [2, 4])
def test_the_grid_must_lie_in_the_middle_of_a_memref(rows):
    with pytest.raises(CallError, match=f"argument 1 has {rows}x4 columns, so the 3x2 PEs do not lie in its middle"):
        sh.load(MEMREFS, target="wafer").main(A, B[:rows])


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--target=wafer", "--stats", "--pe-memory=1KiB"], 0, "bytes per PE: 96"),
        (["--target=wafer", "--pe-memory=60"], 1, "<stdin>:3:12: error: a PE is over its memory"),
        ([], 1, "cannot run 'csl_stencil.apply': it runs on --target=wafer"),
    ],
)
def test_command_line(flags, status, message):
    done = subprocess.run(
        ["streamhal", "run", "-", "--random-inputs", *flags], input=TENSORS, text=True, capture_output=True
    )
    assert (done.returncode, message in done.stderr) == (status, True), done.stderr


def test_stock_xdsl_cannot_read_its_own_prefetch():
    """Once it can, the mend of `csl_stencil.apply`'s parser can go."""
    text = edited(TENSORS, "outs (%b : !f)", "-> ()", "yield %result : tensor<4xf32>", "yield")
    assert "-> ()" in printed(transform(text))
    assert subprocess.run(["xdsl-opt"], input=TENSORS, text=True, capture_output=True).returncode == 0
    assert subprocess.run(["xdsl-opt"], input=text, text=True, capture_output=True).returncode != 0
