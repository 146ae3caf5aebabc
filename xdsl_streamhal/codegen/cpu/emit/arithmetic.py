"""The LLVM instructions for each scalar operation of the kernel IR, on scalars and vectors alike.

No result is poison and nothing traps: a divisor that may be zero was replaced before it gets here.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

from xdsl_streamhal.codegen.cpu.emit.small_floats import CONVERSIONS
from xdsl_streamhal.codegen.cpu.emit.vector_math import POLYNOMIALS, library_call, power
from xdsl_streamhal.codegen.cpu.kernel.expressions import bits_of
from xdsl_streamhal.codegen.cpu.llvm.builder import Value
from xdsl_streamhal.codegen.cpu.llvm.types import F16, F32, F64, I1, I8, I16, I32, Type

_BINARY = {
    "addi": "add",
    "subi": "sub",
    "muli": "mul",
    "andi": "and",
    "ori": "or",
    "xori": "xor",
    "addf": "fadd contract",
    "subf": "fsub contract",
    "mulf": "fmul contract",
    "divf": "fdiv",
    "divui": "udiv",
    "remui": "urem",
    "subf_unfused": "fsub",
    "mulf_unfused": "fmul",
}
_INTRINSICS = {
    "maxsi": "smax",
    "minsi": "smin",
    "maxui": "umax",
    "minui": "umin",
    "ctpop": "ctpop",
    "maximumf": "maximum",
    "minimumf": "minimum",
    "maxnumf": "maximumnum",
    "minnumf": "minimumnum",
    "absf": "fabs",
    "copysign": "copysign",
    "sqrt": "sqrt",
    "fma": "fma",
    **{name: name for name in ("floor", "ceil", "trunc", "round")},
    "roundeven": "nearbyint",  # The same in the default mode of rounding, and every C library has it.
}
_CASTS = {"extsi": "sext", "extui": "zext", "trunci": "trunc", "extf": "fpext", "truncf": "fptrunc"}
_CASTS |= {name: name for name in ("sitofp", "uitofp", "bitcast")}
_LIBRARY = {"powf": "pow", "remf": "fmod"} | {name: name for name in POLYNOMIALS}
_LIBRARY |= {name: name for name in ("tan", "asin", "acos", "atan", "atan2", "erfc", "cbrt")}
_LIBRARY |= {name: name for name in ("sinh", "cosh", "asinh", "acosh", "atanh")}


DOT_INTRINSICS = {
    "dot_mixed_bytes": "llvm.x86.avx512.vpdpbusd.{bits}",
    "dot_signed_bytes": "llvm.aarch64.neon.sdot.v4i32.v16i8",
}


def llvm_type(type: str) -> Type:
    """Narrow floats are held as their bits, and computed as `f32`."""
    return {"f32": F32, "f64": F64}.get(type) or Type(f"i{bits_of(type)}")


def operate(op: str, operands: list[Value], type: str, detail: Any = None) -> Value:
    first, *rest = operands
    if op in _BINARY:
        return first.binary(_BINARY[op], *rest)
    if op in ("maximumf", "minimumf") and rest[0].constant is not None:
        return _against_constant(op, first, rest[0])
    if op in _INTRINSICS:
        return first.intrinsic(_INTRINSICS[op], *rest)
    if op in _CASTS:
        return first.cast(_CASTS[op], llvm_type(type))
    if op in ("fptosi", "fptoui"):
        return _saturating(op, first, llvm_type(type))
    if op in ("cmpi", "cmpf"):
        return first.compare(detail, *rest)
    if op in POLYNOMIALS and type == "f32":
        return POLYNOMIALS[op](first)
    if op == "powf" and type == "f32":
        return power(*operands)
    if op in _LIBRARY:
        return library_call(_LIBRARY[op], *operands)
    return _COMPOSED[op](*operands)


def _against_constant(op: str, value: Value, bound: Value) -> Value:
    """A ReLU or a clamp. Few CPUs have IEEE's `maximum`, but beside a known number one comparison does."""
    if bound.constant != bound.constant:
        return bound
    is_maximum = op == "maximumf"
    # Of two zeros, the maximum is the positive one.
    bound_wins_ties = bound.constant == 0 and str(bound.constant).startswith("-") != is_maximum
    predicate = ("ol" if is_maximum else "og") + ("e" if bound_wins_ties else "t")
    return value.compare(predicate, bound).select(bound, value)


def _saturating(opcode: str, value: Value, integer: Type) -> Value:
    """NaN gives 0. LLVM's own saturating conversion goes lane by lane on x86."""
    if integer.bits < 32:
        return _saturating("fptosi", value, Type("i32")).resize(integer)
    low = -(1 << integer.bits - 1) if opcode == "fptosi" else 0
    beyond = low + (1 << integer.bits)
    converted = (value > float(low)).select(value.cast(opcode, integer), low)
    return value.differs(value).select(0, (value >= float(beyond)).select(beyond - 1, converted))


def _signed_division(dividend: Value, divisor: Value) -> tuple[Value, Value]:
    """The quotient and the remainder. The lowest number over -1 wraps, where the hardware would trap."""
    negates = divisor.equals(-1)
    safe = negates.select(1, divisor)
    return negates.select(-dividend, dividend.binary("sdiv", safe)), dividend.binary("srem", safe)


def _rounded_division(dividend: Value, divisor: Value, up: bool) -> Value:
    quotient, remainder = _signed_division(dividend, divisor)
    is_positive = (remainder ^ divisor) >= 0
    moves = remainder.differs(0) & (is_positive if up else ~is_positive)
    return moves.select(quotient + (1 if up else -1), quotient)


def _shift(opcode: str, value: Value, amount: Value) -> Value:
    fits = amount.compare("ult", value.type.bits)
    if opcode == "ashr":
        return value >> fits.select(amount, value.type.bits - 1)
    return fits.select(value.binary(opcode, amount), 0)


def _with_flag(intrinsic: str, value: Value) -> Value:
    return value.function.call(
        f"llvm.{intrinsic}.{value.type.suffix}", value.type, value, value.function.constant(0, I1)
    )


def _multiply_pairs(left: Value, right: Value) -> Value:
    """Each `i32` holds two `i16`. LLVM knows this pattern as x86's `pmaddwd`."""
    function, halves = left.function, I16.times(2 * max(left.lanes, right.lanes))
    first, second = (
        function.instruction(halves, f"bitcast {each} to {halves}").resize(I32, signed=True)
        for each in left.meet(right)
    )
    products = first * second
    return products.shuffle(range(0, halves.lanes, 2)) + products.shuffle(range(1, halves.lanes, 2))


def _dot_bytes(left: Value, right: Value, is_left_signed: bool) -> Value:
    """Each `i32` holds four bytes, and those on the right are signed."""
    return reduce(Value.__add__, (_byte(left, each, is_left_signed) * _byte(right, each, True) for each in range(4)))


def _byte(word: Value, place: int, is_signed: bool) -> Value:
    return (word << 24 - 8 * place).binary("ashr" if is_signed else "lshr", 24)


def multiply_add(op: str, factors: list[Value], total: Value, type: str) -> Value:
    """On vectors that fill a register."""
    if op not in DOT_INTRINSICS:
        return operate(op, factors, type) + total
    as_bytes, function = I8.times(4 * total.lanes), total.function
    operands = (function.instruction(as_bytes, f"bitcast {each} to {as_bytes}") for each in factors)
    return function.call(DOT_INTRINSICS[op].format(bits=32 * total.lanes), total.type, total, *operands)


def _round_to_bf16(value: Value) -> Value:
    bits = value.cast("bitcast", I32)
    nearest_even = bits + 0x7FFF + ((bits >> 16) & 1)
    return (value.differs(value).select(bits | 0x400000, nearest_even) >> 16).resize(I16)


def _complex(real: Value, imaginary: Value) -> Value:
    real, imaginary = real.meet(imaginary)
    function, lanes, whole = real.function, real.lanes, Type(f"i{2 * real.type.bits}", real.lanes)
    picks = [lane + part * lanes for lane in range(lanes) for part in (0, 1)]
    parts = real.shuffle(picks, imaginary) if lanes > 1 else function.gather_lanes([real, imaginary])
    return function.instruction(whole, f"bitcast {parts} to {whole}")


def _part(number: Value, place: int) -> Value:
    parts = (F32 if number.type.bits == 64 else F64).times(2 * number.lanes)
    return number.function.instruction(parts, f"bitcast {number} to {parts}").shuffle(range(place, parts.lanes, 2))


_COMPOSED: dict[str, Callable[..., Value]] = {
    "select": Value.select,
    "negf": Value.__neg__,
    "maxf": Value.max,
    "minf": Value.min,
    "divsi": lambda a, b: _signed_division(a, b)[0],
    "remsi": lambda a, b: _signed_division(a, b)[1],
    "floordivsi": lambda a, b: _rounded_division(a, b, up=False),
    "ceildivsi": lambda a, b: _rounded_division(a, b, up=True),
    "ceildivui": lambda a, b: a.binary("udiv", b) + a.binary("urem", b).differs(0).resize(a.type),
    "shli": lambda a, b: _shift("shl", a, b),
    "shrui": lambda a, b: _shift("lshr", a, b),
    "shrsi": lambda a, b: _shift("ashr", a, b),
    "absi": lambda a: _with_flag("abs", a),
    "ctlz": lambda a: _with_flag("ctlz", a),
    "cttz": lambda a: _with_flag("cttz", a),
    "mul_pairs": _multiply_pairs,
    "dot_mixed_bytes": lambda a, b: _dot_bytes(a, b, is_left_signed=False),
    "dot_signed_bytes": lambda a, b: _dot_bytes(a, b, is_left_signed=True),
    "from_f16": lambda a: a.cast("bitcast", F16).cast("fpext", F32),
    "to_f16": lambda a: a.cast("fptrunc", F16).cast("bitcast", I16),
    "from_bf16": lambda a: (a.resize(I32) << 16).cast("bitcast", F32),
    "to_bf16": _round_to_bf16,
    **CONVERSIONS,
    "complex": _complex,
    "real": lambda a: _part(a, 0),
    "imaginary": lambda a: _part(a, 1),
}


def to_word(value: Value) -> Value:
    """A scalar's bits, as a slot holds them."""
    return value.cast("bitcast", Type(f"i{value.type.bits}")).resize(Type("i64"))


def from_word(word: Value, type: str) -> Value:
    target = llvm_type(type)
    return word.resize(Type(f"i{target.bits}")).cast("bitcast", target)
