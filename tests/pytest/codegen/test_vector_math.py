"""The polynomials against double precision, and every scalar op against the interpreter."""

import math

import numpy as np
import pytest
from support.dispatches import DTYPES, Dispatch

SPECIAL = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    -0.5,
    2.5,
    -3.5,
    np.inf,
    -np.inf,
    np.nan,
    1e-45,
    -1e-40,
    1e-30,
    3e38,
    -3e38,
    88.7,
    89,
    -104,
    1e6,
]
FUNCTIONS = {
    "exp": (np.exp, 2),
    "exp2": (np.exp2, 2),
    "expm1": (np.expm1, 3),
    "log": (np.log, 2),
    "log2": (np.log2, 3),
    "log10": (np.log10, 2),
    "log1p": (np.log1p, 3),
    "tanh": (np.tanh, 6),
    "erf": (np.vectorize(math.erf), 7),
    "sin": (np.sin, 3),
    "cos": (np.cos, 3),
}


def elementwise(text, arrays, element):
    dispatch = Dispatch()
    result = dispatch.map(
        [dispatch.input(each) for each in arrays], element, f"%r = {text}\nlinalg.yield %r : {element}"
    )
    return dispatch, result


@pytest.mark.parametrize("name", FUNCTIONS)
def test_within_a_few_ulp_and_exact_at_special_values(name):
    reference, allowed_ulp = FUNCTIONS[name]
    rng = np.random.default_rng(0)
    any_float = rng.integers(0, 2**32, 100_000, dtype=np.uint32).view(np.float32)
    x = np.concatenate(
        [np.float32(SPECIAL), any_float, *(rng.uniform(-r, r, 50_000).astype(np.float32) for r in (2, 10, 110))]
    )
    dispatch, result = elementwise(f"math.{name} %a0 : f32", [x], "f32")
    got = dispatch.run(result)
    with np.errstate(all="ignore"):
        exact = reference(x.astype(np.float64))
        rounded = exact.astype(np.float32)
        ulp = np.abs(got - exact) / np.spacing(np.abs(rounded))
    finite = np.isfinite(rounded)
    assert ulp[finite].max() <= allowed_ulp
    np.testing.assert_array_equal(got[~finite], rounded[~finite])
    np.testing.assert_array_equal(np.signbit(got[finite]), np.signbit(rounded[finite]))


@pytest.mark.parametrize("name", ["tanh", "erf"])
def test_saturates_at_exactly_one(name):
    dispatch, result = elementwise(
        f"math.{name} %a0 : f32", [np.float32([-np.inf, -1e30, -9.5, 9.5, 20, 1e30, np.inf])], "f32"
    )
    assert dispatch.run(result).tolist() == [-1, -1, -1, 1, 1, 1, 1]


def all_pairs(element):
    dtype = DTYPES[element]
    if element.startswith("i"):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        values = np.array([low, low + 1, -65, -7, -2, -1, 1, 2, 3, 7, 8, 31, 32, 64, high], dtype)
    else:
        with np.errstate(over="ignore"):
            values = np.array([*SPECIAL, 127.5, -128.5, 255.9, 2**31, -(2.0**63)]).astype(dtype)
    return [each.ravel() for each in np.meshgrid(values, values)]


def assert_same_as_interpreter(element, ops):
    """`ops` are (text, result type). They share one kernel, which keeps the test quick."""
    dispatch = Dispatch()
    inputs = [dispatch.input(each) for each in all_pairs(element)]
    outputs = [dispatch.map(inputs, type, f"%r = {text}\nlinalg.yield %r : {type}") for text, type in ops]
    for (text, type), got, want in zip(
        ops, dispatch.run(*outputs), dispatch.run(*outputs, native="never"), strict=True
    ):
        np.testing.assert_array_equal(
            got.astype(np.float64) if "f" in type else got, want.astype(np.float64) if "f" in type else want, text
        )
        if "f" in type:
            numbers = ~np.isnan(want)
            np.testing.assert_array_equal(np.signbit(got[numbers]), np.signbit(want[numbers]), text)


@pytest.mark.parametrize("t", ["i8", "i32", "i64"])
def test_integer_ops(t):
    binary = "addi subi muli divsi divui remsi remui floordivsi ceildivsi ceildivui andi ori xori shli shrsi shrui maxsi minsi maxui minui"
    ops = [(f"arith.{name} %a0, %a1 : {t}", t) for name in binary.split()]
    ops += [(f"math.{name} %a0 : {t}", t) for name in ("absi", "ctlz", "cttz", "ctpop")]
    ops += [(f"arith.cmpi {name}, %a0, %a1 : {t}", "i1") for name in ("eq", "slt", "uge")]
    ops += [(f"arith.{name} %a0 : {t} to f32", "f32") for name in ("sitofp", "uitofp")]
    ops += [(f"arith.{name} %a0 : {t} to i16", "i16") for name in (("extsi", "extui") if t == "i8" else ("trunci",))]
    assert_same_as_interpreter(t, ops)


@pytest.mark.parametrize("t", ["f16", "bf16", "f32", "f64"])
def test_float_ops(t):
    ops = [
        (f"arith.{name} %a0, %a1 : {t}", t)
        for name in ["addf", "subf", "mulf", "divf", "remf", "maximumf", "minimumf", "maxnumf", "minnumf"]
    ]
    ops += [(f"math.{name} %a0 : {t}", t) for name in ["absf", "floor", "ceil", "trunc", "round", "roundeven", "sqrt"]]
    ops += [(f"arith.cmpf {name}, %a0, %a1 : {t}", "i1") for name in ("oeq", "ult", "one", "uno")]
    ops += [(f"math.{name} %a0 : {t}", "i1") for name in ("isnan", "isinf", "isfinite")]
    ops += [(f"arith.{name} %a0 : {t} to {to}", to) for name in ("fptosi", "fptoui") for to in ("i8", "i32", "i64")]
    ops += [(f"arith.truncf %a0 : f32 to {to}", to) for to in ("f16", "bf16") if t == "f32"]
    assert_same_as_interpreter(t, ops)


@pytest.mark.parametrize("bound", ["0.0", "-0.0", "1.0", "0x7FC00000"])
def test_maximum_and_minimum_against_a_constant(bound):
    ops = [
        (f"arith.constant {bound} : f32\n%s = arith.{name} %a0, %r : f32", "f32") for name in ("maximumf", "minimumf")
    ]
    dispatch = Dispatch()
    x = dispatch.input(np.float32(SPECIAL))
    outputs = [dispatch.map([x], "f32", f"%r = {text}\nlinalg.yield %s : f32") for text, _ in ops]
    for got, want in zip(dispatch.run(*outputs), dispatch.run(*outputs, native="never"), strict=True):
        np.testing.assert_array_equal(got, want)
        np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(want[want == 0]))


def test_power():
    rng = np.random.default_rng(0)
    x, y = (
        np.r_[special, rng.uniform(low, high, 50_000).astype(np.float32)]
        for special, (low, high) in zip(all_pairs("f32"), [(0, 3), (-90, 90)], strict=True)
    )
    dispatch, result = elementwise("math.powf %a0, %a1 : f32", [x, y], "f32")
    with np.errstate(all="ignore"):
        expected = np.power(x.astype(float), y.astype(float)).astype(np.float32)
    np.testing.assert_allclose(dispatch.run(result), expected, rtol=2**-23, atol=1.5e-45)
