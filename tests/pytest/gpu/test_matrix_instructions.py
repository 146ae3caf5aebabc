"""`inner_tiled`: the table against IREE, results against numpy, and what is refused."""

import random
import re
import subprocess
from functools import cache

import numpy as np
import pytest
from support.kernels import kernel, layout, shaped
from support.matrices import inner_tiled, read, tensor_core_examples, tiled_product, write
from support.oracle import needs_iree, tool
from xdsl.interpreter import InterpreterFunctions

import xdsl_streamhal as sh
from xdsl_streamhal.cli import main
from xdsl_streamhal.dialects.iree_codegen import InnerTiledOp
from xdsl_streamhal.dialects.iree_gpu import INTRINSICS, intrinsic_named
from xdsl_streamhal.interpreter.meanings import meanings

PASS = "gpu-vector-distribute"
COLUMN_MAJOR = ", col_major = true"
FORMS = [(row, "") for row in INTRINSICS.values() if row.fragments]
FORMS += [(intrinsic_named(name, True), COLUMN_MAJOR) for name, row in INTRINSICS.items() if row.has_column_major_form]
MFMA = "MFMA_F32_16x16x16_F16"
TILES = ["vector<1x1x16x16xf16>"] * 2 + ["vector<1x1x16x16xf32>"]


@needs_iree
def test_the_table_has_all_that_iree_has():
    names = set()
    for attribute in ("mma_layout", "virtual_mma_layout"):
        text = f"module attributes {{x.kind = #iree_gpu.{attribute}<NONE>}} {{}}"
        refusal = subprocess.run(["iree-opt"], input=text, capture_output=True, text=True, check=False).stderr
        names.update(re.findall(r"\w+_\d+x\d+x\w+", refusal))
    assert names == set(INTRINSICS)


@meanings
class Spy(InterpreterFunctions):
    def __init__(self):
        self.seen = []

    def record(self, machine, op: InnerTiledOp):
        self.seen.append([each.reshape(-1).tolist() for each in machine.values_of(op.operands)])
        return machine.values_of(op.outputs)


@cache
def dealt_by(function):
    """For each lane, the numbers of the elements that a function of IREE's hands to its matrix instruction."""
    program = sh.load(function, target="reference", implementations=[spy := Spy()])
    program.main(
        *(np.arange(np.prod(port.shape), dtype=np.int32).reshape(port.shape) for port in program.signature().inputs)
    )
    return spy.seen


def tile_for_iree(row, at):
    """IREE splits off the rounds of a dimension by itself, except for a virtual intrinsic."""
    if not row.is_virtual:
        return row.shape(at)
    rounds = [each.outer for each in row.fragments[at].layout]
    pairs = zip(rounds, row.shape(at), strict=True)
    return [part for count, size in pairs for part in ([count, size // count] if count > 1 else [size])]


@needs_iree
def test_each_row_deals_its_elements_out_as_iree_does():
    functions = []
    for row, suffix in FORMS:
        a, b, c = types = [shaped("tensor", (1, 1, *tile_for_iree(row, at)), row.element_types[at]) for at in range(3)]
        body = f"%d = {inner_tiled(row.name + suffix, types)}\nreturn %d : {c}"
        functions.append(f"func.func @main(%a: {a}, %b: {b}, %c: {c}) -> {c} {{\n{body}\n}}")
    passes = (
        "builtin.module(func.func(iree-gpu-expand-undistributed-inner-tiles,iree-gpu-distribute-inner-tiled-to-lanes))"
    )
    flags = ("--split-input-file", "--mlir-print-local-scope", f"--pass-pipeline={passes}")
    distributed = tool("iree-opt", "\n// -----\n".join(functions), *flags).decode().split("// -----")
    for (row, suffix), text in zip(FORMS, distributed, strict=True):
        on_numbers = re.sub(r"x(b?f\w+|i8)>", "xi32>", re.sub(r"#iree_gpu\.\w*mma_layout<.*?>", "unit", text))
        ours = [
            [
                np.ravel_multi_index(np.transpose(each.held_by(lane)), each.layout.shape).tolist()
                for each in row.fragments
            ]
            for lane in range(row.lanes)
        ]
        assert ours == dealt_by(on_numbers.strip()), row.name + suffix


def one_of_each_arrangement():
    def arrangement(row):
        return row.element_types[2], *((split.threads, split.outer) for each in row.fragments for split in each.layout)

    return list({arrangement(row): (row, suffix) for row, suffix in reversed(FORMS)}.values())


@pytest.mark.parametrize(("row", "suffix"), one_of_each_arrangement(), ids=lambda each: getattr(each, "name", each))
def test_operands_in_any_layout_are_converted(row, suffix):
    text, inputs, expected = tiled_product(random.Random(row.name + suffix), row, suffix)
    for pipeline, target in [("", "reference"), (PASS, "simt")]:
        np.testing.assert_array_equal(sh.load(text, pipeline, target=target).main(*inputs)[2], expected, text)


K_BY_N = layout([1] * 4, [1] * 4, [1] * 4, [1, 1, 4, 16], [1, 1, 4, 1], [0] * 4, [0, 0, 16, 1])
N_BY_K = layout([1] * 4, [1] * 4, [1] * 4, [1, 1, 16, 4], [1, 1, 1, 4], [0] * 4, [0, 0, 1, 16])


def square(anchor, name=MFMA, lanes=64):
    """The matrix instruction is on line 11."""
    body = (
        read("a", (1, 1, 16, 16), "f16") + read("b", (1, 1, 16, 16), "f16", anchor) + read("c", (1, 1, 16, 16), "f32")
    )
    body += f"%d = {inner_tiled(name, TILES)}\n" + write("d", (1, 1, 16, 16), "f32", "c")
    arguments = (
        f"%{each}_memory: {type_.replace('vector', 'memref')}" for each, type_ in zip("abc", TILES, strict=True)
    )
    return kernel(", ".join(arguments), body, (64, 1, 1), lanes)


@pytest.mark.parametrize("anchor", [K_BY_N, N_BY_K], ids=["K x N", "N x K"])
def test_the_layout_says_which_way_round_an_opaque_tile_lies(anchor):
    a, b = np.random.default_rng(0).integers(-4, 5, (2, 1, 1, 16, 16)).astype(np.float16)
    for pipeline, target in [("", "reference"), ("", "simt"), (PASS, "simt")]:
        found = sh.load(square(anchor), pipeline, target=target).main(a, b, np.zeros(a.shape, np.float32))[2]
        np.testing.assert_array_equal(found, a @ (b if anchor is K_BY_N else b.swapaxes(2, 3)))


@pytest.mark.parametrize(
    "lanes", [([4, 16], [4, 1], [16, 1]), ([16, 4], [1, 4], [1, 16])], ids=["fits", "does not fit"]
)
def test_a_matrix_that_is_cut_into_tiles_keeps_its_meaning_in_any_layout(lanes):
    anchor = layout([1, 1], [1, 2], [1, 1], lanes[0], lanes[1], [0, 0], lanes[2])
    types = ["vector<1x1x16x16xf16>", "vector<1x2x16x16xf16>", "vector<1x2x16x16xf32>"]
    body = read("a", (1, 1, 16, 16), "f16") + read("whole", (16, 32), "f16", anchor)
    body += f"""%cut = vector.shape_cast %whole : vector<16x32xf16> to vector<1x16x2x16xf16>
    %b = vector.transpose %cut, [0, 2, 3, 1] : vector<1x16x2x16xf16> to {types[1]}
    %c = arith.constant dense<0.0> : {types[2]}
    %d = {inner_tiled(MFMA, types)}\n{write("d", (1, 2, 16, 16), "f32", "c")}"""
    arguments = "%a_memory: memref<1x1x16x16xf16>, %whole_memory: memref<16x32xf16>, %c_memory: memref<1x2x16x16xf32>"
    a, b = np.split(np.random.default_rng(0).integers(-4, 5, (16, 48)).astype(np.float16), [16], 1)
    for pipeline, target in [("", "reference"), (PASS, "simt")]:
        program = sh.load(kernel(arguments, body, (64, 1, 1), 64), pipeline, target=target)
        found = program.main(a[None, None], b, np.zeros((1, 2, 16, 16), np.float32))[2]
        np.testing.assert_array_equal(np.hstack(found[0]), a @ b)


@pytest.mark.parametrize(
    ("path", "inputs", "expected"), list(tensor_core_examples()), ids=["matmul", "flash_attention"]
)
def test_the_examples(path, inputs, expected):
    for program in (sh.load(path), sh.load(path, PASS, target="simt")):
        np.testing.assert_allclose(program.outputs(path.stem, *inputs)[-1], expected, rtol=2e-3, atol=2e-3)
    assert program.statistics()["bank_conflicts"] == 0 and "exchange" not in sh.printed(program.module)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (square(K_BY_N, "MFMA_F32_16x16x17_F16"), ".*unknown intrinsic 'MFMA_F32_16x16x17_F16'; did you mean"),
        (square(K_BY_N, lanes=32), f".*{MFMA} needs a subgroup size of 64, but the kernel has 32"),
        (square(K_BY_N, "MFMA_F32_16x16x16_BF16"), ".*operand #0 .* takes tiles of 16x16xbf16"),
        (square(K_BY_N, "NV_WMMA_F32_16x16x16_F16"), ".*does not say which lane holds which element"),
        (square(K_BY_N, "NV_WMMA_F32_16x16x16_F16" + COLUMN_MAJOR), ".*has no column-major form"),
    ],
    ids=["unknown", "subgroup size", "type", "no fragments", "column-major"],
)
def test_refusals(text, message):
    with pytest.raises(sh.StreamHalError, match=f":11:6: error: {message}"):
        sh.transform(text, PASS)


def per_lane(limit, lanes=32):
    types = ["vector<1x1x4x2xf16>", "vector<1x1x2x2xf16>", "vector<1x1x2x2xf32>"]
    constants = "  ".join(
        f"%{name} = arith.constant dense<1.0> : {type_}" for name, type_ in zip("abc", types, strict=True)
    )
    body = f"""{constants}  %t = gpu.thread_id x  %limit = arith.constant {limit} : index
    %is_low = arith.cmpi ult, %t, %limit : index  scf.if %is_low {{
%d = {inner_tiled("NV_MMA_SYNC_F32_16x8x16_F16", types, True)}
    %e = vector.extract %d[0, 0, 1, 1] : f32 from {types[2]}  memref.store %e, %out[%t] : memref<64xf32>
    }}"""
    return sh.load(kernel("%out: memref<64xf32>", body, (64, 1, 1), lanes), target="simt").main(
        np.zeros(64, np.float32)
    )


def test_a_subgroup_runs_a_matrix_instruction_with_all_its_lanes_or_none():
    assert per_lane(32).tolist() == [17] * 32 + [0] * 32
    with pytest.raises(sh.HazardError, match=r":6:6: error: divergent .* threads 32-39, but not by threads 40-63"):
        per_lane(40)
    with pytest.raises(sh.ExecutionError, match=r":6:6: error: .* needs a subgroup size of 32, but the kernel has 64"):
        per_lane(64, lanes=64)


def test_the_picture_of_an_intrinsic(capsys):
    """Where NVIDIA's PTX manual has a2 and b3 of lane 5, and its c1."""
    assert main(["layout", "NV_MMA_SYNC_F32_16x8x16_F16"]) == 0
    left, right, accumulator = re.split("The (?:right operand|accumulator) of [^<;]*</text>", capsys.readouterr().out)
    for picture, element in [(left, [9, 2]), (right, [11, 1]), (accumulator, [1, 3])]:
        assert f"element {element}: subgroup 0, lane 5," in picture
    assert main(["layout", "MFMA_F32_16x16x17_F16"]) == 1
    assert "unknown intrinsic" in capsys.readouterr().err
