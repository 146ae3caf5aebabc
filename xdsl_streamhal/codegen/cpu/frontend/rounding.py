"""Rounding to odd, with which a 16-bit float is rounded once although it passes through wider types.

`data/rounding.py` explains it.
"""

from __future__ import annotations

from xdsl_streamhal.codegen.cpu.kernel.expressions import Expr, apply, bits_of, compare, constant, select


def double_to_odd(value: Expr) -> Expr:
    """An `f64` as `f32`."""
    nearest = apply("truncf", value, type="f32")
    return _to_odd(nearest, apply("subf_unfused", value, apply("extf", nearest, type="f64")))


def sum_to_odd(left: Expr, right: Expr) -> Expr:
    total = apply("addf", left, right)
    added = apply("subf", total, left)
    return _to_odd(total, apply("addf", apply("subf", left, apply("subf", total, added)), apply("subf", right, added)))


def integer_to_odd(conversion: str, value: Expr) -> Expr:
    """An integer as `f64`, by `sitofp` or `uitofp`."""
    nearest, type = apply(conversion, value, type="f64"), value.type
    if bits_of(type) <= 53:
        return nearest
    low = apply("andi", value, constant(0x7FF, type))
    last_bit = select(compare("ne", low, constant(0, type)), constant(0x800, type), constant(0, type))
    coarse = apply(conversion, apply("ori", apply("xori", value, low), last_bit), type="f64")
    return select(_is("olt", apply("absf", nearest), 2.0**53), nearest, coarse)


def _is(predicate: str, value: Expr, bound: float) -> Expr:
    return apply("cmpf", value, constant(bound, value.type), type="i1", detail=predicate)


def _to_odd(nearest: Expr, lost: Expr) -> Expr:
    integer = f"i{bits_of(nearest.type)}"
    bits, one = apply("bitcast", nearest, type=integer), constant(1, integer)
    overshot = apply("xori", _is("olt", lost, 0), compare("slt", bits, constant(0, integer)))
    odd = apply("ori", select(overshot, apply("subi", bits, one), bits), one)
    return select(_is("one", lost, 0), apply("bitcast", odd, type=nearest.type), nearest)
