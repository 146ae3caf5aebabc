"""Each special schedule, at sizes that reach it and leave edges: right for every vector width, and compiled for others."""

import re

import numpy as np
import pytest
from support.dispatches import DTYPES, VECTORS, Dispatch, load

from xdsl_streamhal.codegen.cpu.compiler import compile_kernel
from xdsl_streamhal.codegen.cpu.llvm import engine
from xdsl_streamhal.codegen.cpu.llvm.processor import Processor
from xdsl_streamhal.codegen.cpu.runtime.library import runtime_module

AVX512 = Processor.describe("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx512f")
AVX2 = Processor.describe("x86_64-unknown-linux-gnu", "haswell", "+avx")
NEON = Processor.describe("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon")


def product(layouts, extents, narrow="f32"):
    """A dispatch for an einsum, its result, and numpy's. Integers take all their values."""
    rng, dispatch = np.random.default_rng(0), Dispatch()
    left, right, written = re.split(",|->", layouts)
    is_integer = narrow[0] == "i"
    wide, bound = ("i32", 1 << int(narrow[1:]) - 1) if is_integer else ("f32", 4)
    arrays = [rng.integers(-bound, bound, [extents[loop] for loop in each]) for each in (left, right)]
    extend, multiply, add = ("extsi", "muli", "addi") if is_integer else ("extf", "mulf", "addf")
    body = "".join(f"%w{n} = arith.{extend} %a{n} : {narrow} to {wide}\n" for n in (0, 1)) if narrow != wide else ""
    body += f"%p = arith.{multiply} {'%w0, %w1' if body else '%a0, %a1'} : {wide}\n"
    body += f"%r = arith.{add} %o0, %p : {wide}\nlinalg.yield %r : {wide}"
    inputs = [dispatch.input(array.astype(DTYPES[narrow])) for array in arrays]
    ones = dispatch.fill([extents[loop] for loop in written], wide, "1" if is_integer else "1.0")
    maps = [", ".join(each) for each in (left, right, written)]
    result = dispatch.generic("".join(extents), maps, inputs, [ones], body, extents.keys() - set(written))
    return dispatch, result, (np.einsum(layouts, *arrays) + 1).astype(DTYPES[wide])


PRODUCTS = {
    "few rows": ("mk,nk->mn", {"m": 5, "n": 67, "k": 141}),
    "few columns": ("bmk,bkn->bmn", {"b": 2, "m": 41, "n": 3, "k": 130}),
    "deep with a rest": ("km,kn->mn", {"m": 19, "n": 35, "k": 2053}),
    "shallow": ("mk,kn->mn", {"m": 23, "n": 50, "k": 6}),
    "transposed left": ("km,kn->mn", {"m": 77, "n": 83, "k": 20}),
    "f16 transposed": ("mk,nk->mn", {"m": 21, "n": 53, "k": 37}, "f16"),
    "i8 of odd depth": ("mk,kn->mn", {"m": 21, "n": 53, "k": 37}, "i8"),
    "i8 too shallow for pairs": ("mk,kn->mn", {"m": 5, "n": 8, "k": 12}, "i8"),
    "i16 transposed": ("mpk,npk->mn", {"m": 21, "n": 53, "p": 3, "k": 34}, "i16"),
}


@pytest.mark.parametrize("vectors", VECTORS)
@pytest.mark.parametrize("name", PRODUCTS)
def test_products(name, vectors):
    dispatch, result, expected = product(*PRODUCTS[name])
    np.testing.assert_array_equal(dispatch.run(result, vectors=vectors), expected)


def test_neighbours_that_overlap_at_the_edge_accumulate_in_place_once():
    rng, dispatch = np.random.default_rng(0), Dispatch()
    image, weights, start = (rng.integers(-4, 5, (rows, 40)).astype(np.float32) for rows in (13, 3, 11))
    *inputs, output = map(dispatch.input, (image, weights, start))
    body = "%p = arith.mulf %a0, %a1 : f32\n%r = arith.addf %o0, %p : f32\nlinalg.yield %r : f32"
    result = dispatch.generic("wcq", ["w + q, c", "q, c", "w, c"], inputs, [output], body, "q")
    expected = start + sum(image[q : q + 11] * weights[q] for q in range(3))
    np.testing.assert_array_equal(dispatch.run(result, in_place_of=output), expected)


@pytest.mark.parametrize("second", ["j", "i", "b, j", "b, i, j"])
def test_many_short_rows(second):
    rng, dispatch, extents = np.random.default_rng(0), Dispatch(), {"b": 2, "i": 1190, "j": 3}
    x, y = (rng.integers(-9, 9, [extents[loop] for loop in each], np.int32) for each in ("bij", second.split(", ")))
    inputs, body = [dispatch.input(x), dispatch.input(y)], "%r = arith.muli %a0, %a1 : i32\nlinalg.yield %r : i32"
    result = dispatch.generic("bij", ["b, i, j", second, "b, i, j"], inputs, inputs[:1], body)
    got = dispatch.run(result, vectors="avx512", in_place_of=inputs[0])
    np.testing.assert_array_equal(got, np.einsum(f"bij,{second.replace(', ', '')}->bij", x, y))


@pytest.mark.parametrize(("dynamic", "rows"), [(False, 1296), (False, 1301), (True, 1304)])
def test_a_transpose_too_large_for_the_caches(dynamic, rows):
    x, dispatch = np.arange(rows * 1290, dtype=np.int32).reshape(rows, 1290), Dispatch(dynamic)
    output = dispatch.empty(x.T.shape, "i32")
    result = dispatch.generic("ij", ["j, i", "i, j"], [dispatch.input(x)], [output], "linalg.yield %a0 : i32")
    assert np.array_equal(dispatch.run(result), x.T)


def assembly(processor, *arguments):
    dispatch, result, _ = product(*arguments)
    kernel = next(op for op in load(dispatch.text(result)).module.walk() if op.name == "func.func")
    return engine.assembly(compile_kernel(kernel, processor).module, processor)


@pytest.mark.parametrize(
    ("processor", "accumulator", "count"),
    [(AVX512, r"vfmadd.*(%zmm\d+)$", 24), (AVX2, r"vfmadd.*(%ymm\d+)$", 12), (NEON, r"fmla\s+(v\d+)\.4s", 24)],
    ids=["avx512", "avx2", "neon"],
)
def test_code_for_other_cpus_fills_their_registers(processor, accumulator, count):
    text = assembly(processor, "mk,kn->mn", {"m": 96, "n": 192, "k": 64})
    assert len(set(re.findall(accumulator, text, re.MULTILINE))) >= count
    assert "streamhal_run_job:" in engine.assembly(runtime_module(processor), processor)


@pytest.mark.parametrize(("processor", "instruction"), [(AVX2, "vpmaddwd"), (NEON, "mla")], ids=["avx2", "neon"])
def test_narrow_integers_on_other_cpus(processor, instruction):
    assert instruction in assembly(processor, *PRODUCTS["i8 of odd depth"])
