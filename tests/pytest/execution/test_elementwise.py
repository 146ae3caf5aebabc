"""The table of elementwise ops, against Python's own arithmetic."""

import math
import operator
from fractions import Fraction
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import xdsl_streamhal as sh


@cache
def function(op, *types):
    *arguments, result = types
    names = ", ".join(f"%a{i}: {each}" for i, each in enumerate(arguments))
    return sh.load(
        f"func.func @main({names}) -> {result} {{\n%r = {op}\nreturn %r : {result}\n}}", target="reference"
    ).main


def signed(value, bits):
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


SIGNED = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "divsi": lambda a, b: math.trunc(Fraction(a, b)),
    "floordivsi": operator.floordiv,
    "ceildivsi": lambda a, b: math.ceil(Fraction(a, b)),
    "remsi": lambda a, b: a - b * math.trunc(Fraction(a, b)),
    "minsi": min,
    "maxsi": max,
    "xori": operator.xor,
}
UNSIGNED = {
    "divui": operator.floordiv,
    "ceildivui": lambda a, b: -(-a // b),
    "remui": operator.mod,
    "minui": min,
    "maxui": max,
}
INTEGERS = st.one_of(
    st.integers(-3, 3), st.integers(-(2**63), 2**63), st.sampled_from([2**n for n in (3, 7, 15, 31, 63)])
)


@settings(max_examples=25)
@given(INTEGERS, INTEGERS)
@pytest.mark.parametrize("bits", [1, 4, 8, 24, 32, 64])
def test_integers_wrap_at_their_width(bits, a, b):
    t, a, b = f"i{bits}", signed(a, bits), signed(b, bits)
    ua, ub, shift = a % (1 << bits), b % (1 << bits), b % bits

    def run(op, *arguments, result=t):
        return int(function(op, *[t] * len(arguments), result)(*arguments))

    for table, left, right in ((SIGNED, a, b), (UNSIGNED, ua, ub)):
        for name, expected in table.items():
            if b == 0 and ("div" in name or "rem" in name):
                with pytest.raises(sh.ExecutionError, match=":2:6: error: integer division by zero"):
                    run(f"arith.{name} %a0, %a1 : {t}", a, b)
            else:
                assert (run(f"arith.{name} %a0, %a1 : {t}", a, b) - expected(left, right)) % (1 << bits) == 0, name
    for name, expected in (("shli", a << shift), ("shrsi", a >> shift), ("shrui", ua >> shift)):
        assert (run(f"arith.{name} %a0, %a1 : {t}", a, shift) - expected) % (1 << bits) == 0, name
    for name, expected in (
        ("ctpop", ua.bit_count()),
        ("ctlz", bits - ua.bit_length()),
        ("cttz", (ua & -ua).bit_length() - 1 if ua else bits),
    ):
        assert run(f"math.{name} %a0 : {t}", a) % (1 << bits) == expected, name
    assert run(f"arith.cmpi slt, %a0, %a1 : {t}", a, b, result="i1") == (a < b)
    assert run(f"arith.cmpi uge, %a0, %a1 : {t}", a, b, result="i1") == (ua >= ub)
    assert run(f"arith.index_cast %a0 : {t} to index", a, result="index") == a
    assert run(f"arith.index_castui %a0 : {t} to index", a, result="index") % 2**64 == ua


NAN, INF = math.nan, math.inf


@pytest.mark.parametrize("type_", ["bf16", "f16", "f32", "f64"])
@pytest.mark.parametrize(
    ("op", "arguments", "expected"),
    [
        ("arith.maximumf", (-0.0, 0.0), 0.0),
        ("arith.maximumf", (0.0, -0.0), 0.0),
        ("arith.minimumf", (0.0, -0.0), -0.0),
        ("arith.maximumf", (1.0, NAN), NAN),
        ("arith.maxnumf", (NAN, 1.0), 1.0),
        ("arith.divf", (-1.0, 0.0), -INF),
        ("arith.remf", (-7.0, 4.0), -3.0),
        ("arith.negf", (0.0,), -0.0),
        ("math.round", (-2.5,), -3.0),
        ("math.round", (-0.25,), -0.0),
        ("math.roundeven", (2.5,), 2.0),
        ("math.rsqrt", (0.0,), INF),
        ("math.erf", (-INF,), -1.0),
        ("math.log", (-1.0,), NAN),
    ],
)
def test_special_floats(op, arguments, expected, type_):
    operands = ", ".join(f"%a{i}" for i in range(len(arguments)))
    assert repr(float(function(f"{op} {operands} : {type_}", *[type_] * (len(arguments) + 1))(*arguments))) == repr(
        expected
    )


@pytest.mark.parametrize(
    ("predicate", "expected"),
    [
        ("olt", "1000"),
        ("ult", "1001"),
        ("one", "1010"),
        ("ueq", "0101"),
        ("oge", "0110"),
        ("ord", "1110"),
        ("uno", "0001"),
    ],
)
def test_float_predicates(predicate, expected):
    compare = function(f"arith.cmpf {predicate}, %a0, %a1 : f32", "f32", "f32", "i1")
    assert "".join(str(int(compare(each, 2.0))) for each in (1.0, 2.0, 3.0, NAN)) == expected


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("to_nearest_even", (0, -2)),
        ("downward", (0, -2)),
        ("upward", (1, -1)),
        ("toward_zero", (0, -1)),
        ("to_nearest_away", (1, -2)),
    ],
)
def test_rounding_modes(mode, expected):
    truncate = function(f"arith.truncf %a0 {mode} : f32 to f16", "f32", "f16")
    ulp = 2.0**-10
    assert (truncate(1 + ulp / 2), truncate(-1 - 1.5 * ulp)) == (1 + expected[0] * ulp, -1 + expected[1] * ulp)


def test_narrow_integers_are_reached_through_i32():
    assert function("arith.fptosi %a0 : f32 to i8", "f32", "i8")(191.0).view(np.uint8) == 191
    assert function("arith.fptosi %a0 : f32 to i32", "f32", "i32")(1e20) == 2**31 - 1
