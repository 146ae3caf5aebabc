"""The one table of what elementwise ops compute.

Each entry takes the op and numpy scalars or arrays that broadcast together, so it serves scalars, tensors and vectors,
with or without leading axes for lanes or processing elements. Where MLIR says poison, the result is defined anyway: a
shift by the width or more shifts everything out, and a float that does not fit 32 or 64 bits saturates.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from xdsl.ir import Operation

from xdsl_streamhal.data.elements import Element, Value, element_named, element_of
from xdsl_streamhal.data.rounding import SCALE_TYPE, fused_multiply_add, to_float, widened

Rule: TypeAlias = Callable[..., Any]
"""`rule(op, *operands)` gives the op's result, or a tuple if it has several."""


def _operand(op: Operation) -> Element:
    return element_of(op.operands[0].type)


def _result(op: Operation) -> Element:
    return element_of(op.results[0].type)


def _property(op: Operation, name: str) -> Any:
    return op.properties[name]


def where(condition: Value, if_true: Any, if_false: Any) -> Any:
    if np.ndim(condition) == 0 and not isinstance(if_true, np.ndarray) and not isinstance(if_false, np.ndarray):
        return if_true if condition else if_false
    return np.where(condition, if_true, if_false)


# Integers


def _signed(function: Callable[..., Value]) -> Rule:
    def rule(op: Operation, *operands: Value) -> Value:
        element = _operand(op)
        return element.wrap(function(*map(element.signed, operands)))

    return rule


def _unsigned(function: Callable[..., Value]) -> Rule:
    def rule(op: Operation, *operands: Value) -> Value:
        element = _operand(op)
        return element.wrap(function(*map(element.unsigned, operands)))

    return rule


def _truncating_divide(a: Value, b: Value) -> Value:
    return (a - np.fmod(a, b)) // b


def _ceiling_divide(a: Value, b: Value) -> Value:
    return a // b + (a % b != 0)


def _count_ones(bits: Value) -> Value:
    return np.bitwise_count(bits).astype(bits.dtype)


def _count_leading_zeros(op: Operation, value: Value) -> Value:
    element = _operand(op)
    bits = element.unsigned(value)
    for shift in (1, 2, 4, 8, 16, 32):
        bits = bits | (bits >> shift)
    return element.wrap(element.bits - _count_ones(bits))


def _count_trailing_zeros(op: Operation, value: Value) -> Value:
    element = _operand(op)
    bits = element.unsigned(value)
    return element.wrap(np.minimum(_count_ones(~bits & (bits - 1)), element.bits))


def _integer_power(base: Value, exponent: Value) -> Value:
    power = np.power(base, where(exponent < 0, exponent & 1, exponent))
    return where((exponent < 0) & (abs(base) != 1), power * 0, power)


def _add_extended(op: Operation, a: Value, b: Value) -> tuple[Value, Value]:
    element = _operand(op)
    total = element.wrap(element.signed(a) + element.signed(b))
    return total, element.unsigned(total) < element.unsigned(a)


def _subtract_extended(op: Operation, a: Value, b: Value) -> tuple[Value, Value]:
    element = _operand(op)
    return element.wrap(element.signed(a) - element.signed(b)), element.unsigned(a) < element.unsigned(b)


def _multiply_extended(is_signed: bool) -> Rule:
    def rule(op: Operation, a: Value, b: Value) -> tuple[Value, Value]:
        element = _operand(op)
        read = element.signed if is_signed else element.unsigned
        product = np.asarray(read(a)).astype(object) * np.asarray(read(b)).astype(object)
        low, high = (np.asarray(part % 2**64).astype(np.uint64)[()] for part in (product, product >> element.bits))
        return element.wrap(low), element.wrap(high)

    return rule


_ORDERINGS = [np.less, np.less_equal, np.greater, np.greater_equal]
_INTEGER_PREDICATES = [np.equal, np.not_equal, *_ORDERINGS, *_ORDERINGS]
_FIRST_UNSIGNED_PREDICATE = 6


def _compare_integers(op: Operation, a: Value, b: Value) -> Value:
    predicate, element = _property(op, "predicate").value.data, _operand(op)
    read = element.unsigned if predicate >= _FIRST_UNSIGNED_PREDICATE else element.signed
    return _INTEGER_PREDICATES[predicate](read(a), read(b))


# Floats


def _float(function: Callable[..., Value]) -> Rule:
    return lambda op, *operands: function(*map(widened, operands)).astype(_result(op).dtype, copy=False)


def _from_python(function: Callable[[float], float]) -> Rule:
    each = np.frompyfunc(function, 1, 1)
    return _float(lambda value: np.asarray(each(value.astype(np.float64)), np.float64)[()])


def _on_sign(function: Callable[..., Value], on_bits: Callable[..., Value]) -> Rule:
    """A NaN keeps its payload, which a narrow float would lose on its way through `f32`."""
    on_floats = _float(function)

    def rule(op: Operation, *operands: Value) -> Value:
        element = _result(op)
        # These have no sign, or no negative zero.
        if element.bits >= 32 or element.name.endswith(("FNU", "FNUZ")):
            return on_floats(op, *operands)
        sign = 1 << element.bits - 1
        return element.from_bits(on_bits(sign, *map(element.unsigned, operands)))

    return rule


def _predicate(function: Callable[..., Value]) -> Rule:
    return lambda _, value: function(widened(value))


def _extremum(pick: Callable[[Value, Value], Value], prefers_negative_zero: bool) -> Rule:
    """numpy does not order the two zeros; IEEE's minimum and maximum do."""
    return _float(
        lambda a, b: where((a == b) & (np.signbit(a) == prefers_negative_zero), a, where(a == b, b, pick(a, b)))
    )


def _is_tiny(op: Operation, value: Value) -> Value:
    """Whether it is zero or subnormal."""
    import ml_dtypes

    return abs(widened(value)) < float(ml_dtypes.finfo(value.dtype).smallest_normal)


def _round_half_away(value: Value) -> Value:
    whole = np.trunc(value)
    return np.copysign(whole + np.copysign(abs(value - whole) >= 0.5, value), value)


def _float_to_integer_power(op: Operation, base: Value, exponent: Value) -> Value:
    exponent = element_of(op.operands[1].type).signed(exponent)
    magnitude = np.power(abs(base.astype(np.float64)), exponent.astype(np.float64))
    return where(np.signbit(widened(base)) & (exponent & 1 == 1), -magnitude, magnitude).astype(_result(op).dtype)


# What each predicate, in MLIR's order, accepts: equal, greater, less, unordered.
_FLOAT_PREDICATES = ["", "e", "g", "ge", "l", "le", "lg", "leg", "ue", "ug", "uge", "ul", "ule", "ulg", "u", "uleg"]
_FLOAT_RELATIONS = {"e": np.equal, "g": np.greater, "l": np.less, "u": lambda a, b: np.isnan(a) | np.isnan(b)}


def _compare_floats(op: Operation, a: Value, b: Value) -> Value:
    a, b = widened(a), widened(b)
    holds = np.zeros(np.broadcast_shapes(a.shape, b.shape), np.bool_)[()]
    for relation in _FLOAT_PREDICATES[_property(op, "predicate").value.data]:
        holds = holds | _FLOAT_RELATIONS[relation](a, b)
    return holds


# Conversions


def _extend_signed(op: Operation, value: Value) -> Value:
    return _result(op).wrap(_operand(op).signed(value))


def _extend_unsigned(op: Operation, value: Value) -> Value:
    return _result(op).wrap(_operand(op).unsigned(value))


def _saturated(value: Value, bits: int, is_signed: bool) -> Value:
    wide = np.int64 if is_signed else np.uint64
    lowest = -(1 << bits - 1) if is_signed else 0
    limit = lowest + (1 << bits)
    number = np.maximum(np.nan_to_num(value.astype(np.float64)), float(lowest))
    return where(number >= float(limit), wide(limit - 1), number.astype(wide))


def _float_to_integer(is_signed: bool) -> Rule:
    def rule(op: Operation, value: Value) -> Value:
        element = _result(op)
        # CPUs reach narrow integers through `i32`, and IREE's quantization relies on it: 191.0 as `i8` is 0xBF.
        return element.wrap(_saturated(value, max(element.bits, 32), is_signed or element.bits < 32))

    return rule


_TO_NEAREST_EVEN, _DOWNWARD, _UPWARD, _TOWARD_ZERO, _TO_NEAREST_AWAY = range(5)


def _truncate_float(op: Operation, value: Value) -> Value:
    element = _result(op)
    nearest = to_float(value, element)
    mode = _property(op, "roundingmode").value.data if "roundingmode" in op.properties else _TO_NEAREST_EVEN
    if element.name == SCALE_TYPE and "roundingmode" in op.properties:
        nearest = widened(value).astype(element.dtype)
    if mode == _TO_NEAREST_EVEN:
        return nearest
    exact, rounded = value.astype(np.float64), nearest.astype(np.float64)
    bits, overshot = element.unsigned(nearest), abs(rounded) > abs(exact)
    neighbour = element.from_bits(where(overshot, bits - 1, bits + 1))
    if mode == _TO_NEAREST_AWAY:
        wrong = ~overshot & (abs(neighbour.astype(np.float64) - exact) == abs(rounded - exact))
    else:
        wrong = {_DOWNWARD: rounded > exact, _UPWARD: rounded < exact, _TOWARD_ZERO: overshot}[mode]
    return where(wrong, neighbour, nearest)


def honours_rounding_mode(op: Operation) -> bool:
    is_conversion = op.name in ("arith.truncf", "arith.convertf", "arith.scaling_truncf")
    return is_conversion or _property(op, "roundingmode").value.data == _TO_NEAREST_EVEN


def _bitcast(op: Operation, value: Value) -> Value:
    source, target = _operand(op), _result(op)
    return value.view(target.dtype) if source.bits >= 32 else target.from_bits(source.unsigned(value))


def _scale_factor(scale: Value) -> Value:
    """Only the exponent of a scale counts."""
    exponent = element_named(SCALE_TYPE)
    assert exponent is not None
    return (scale if scale.dtype == exponent.dtype else to_float(scale, exponent)).astype(np.float64)


def _make_complex(op: Operation, real: Value, imaginary: Value) -> Value:
    number = np.empty(np.broadcast_shapes(real.shape, imaginary.shape), _result(op).dtype)
    number.real, number.imag = real, imaginary
    return number[()]


def _plain(function: Callable[..., Value]) -> Rule:
    return lambda _, *operands: function(*operands)


_TRANSCENDENTAL = {
    "cos": np.cos,
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "rsqrt": lambda value: 1 / np.sqrt(value),
    "sin": np.sin,
    "sqrt": np.sqrt,
    "tan": np.tan,
    "tanh": np.tanh,
}

RULES: dict[str, Rule] = {
    "arith.addi": _signed(np.add),
    "arith.subi": _signed(np.subtract),
    "arith.muli": _signed(np.multiply),
    "arith.divsi": _signed(_truncating_divide),
    "arith.divui": _unsigned(np.floor_divide),
    "arith.floordivsi": _signed(np.floor_divide),
    "arith.ceildivsi": _signed(_ceiling_divide),
    "arith.ceildivui": _unsigned(_ceiling_divide),
    "arith.remsi": _signed(np.fmod),
    "arith.remui": _unsigned(np.remainder),
    "arith.minsi": _signed(np.minimum),
    "arith.maxsi": _signed(np.maximum),
    "arith.minui": _unsigned(np.minimum),
    "arith.maxui": _unsigned(np.maximum),
    "arith.andi": _plain(np.bitwise_and),
    "arith.ori": _plain(np.bitwise_or),
    "arith.xori": _plain(np.bitwise_xor),
    "arith.shli": _unsigned(np.left_shift),
    "arith.shrui": _unsigned(np.right_shift),
    "arith.shrsi": _signed(np.right_shift),
    "arith.addui_extended": _add_extended,
    "arith.mului_extended": _multiply_extended(is_signed=False),
    "arith.mulsi_extended": _multiply_extended(is_signed=True),
    "arith.cmpi": _compare_integers,
    "arith.addf": _float(np.add),
    "arith.subf": _float(np.subtract),
    "arith.mulf": _float(np.multiply),
    "arith.divf": _float(np.divide),
    "arith.remf": _float(np.fmod),
    "arith.negf": _on_sign(np.negative, lambda sign, bits: bits ^ sign),
    "arith.minimumf": _extremum(np.minimum, prefers_negative_zero=True),
    "arith.maximumf": _extremum(np.maximum, prefers_negative_zero=False),
    "arith.minnumf": _extremum(np.fmin, prefers_negative_zero=True),
    "arith.maxnumf": _extremum(np.fmax, prefers_negative_zero=False),
    "arith.minimumnumf": _extremum(np.fmin, prefers_negative_zero=True),
    "arith.maximumnumf": _extremum(np.fmax, prefers_negative_zero=False),
    "arith.flush_denormals": lambda op, value: where(_is_tiny(op, value), value * value.dtype.type(0), value),
    "arith.subui_extended": _subtract_extended,
    "math.isnormal": lambda op, value: np.isfinite(widened(value)) & ~_is_tiny(op, value),
    "math.sincos": lambda op, value: (RULES["math.sin"](op, value), RULES["math.cos"](op, value)),
    "arith.cmpf": _compare_floats,
    "arith.select": _plain(where),
    "arith.extsi": _extend_signed,
    "arith.index_cast": _extend_signed,
    "arith.trunci": _extend_signed,
    "arith.extui": _extend_unsigned,
    "arith.index_castui": _extend_unsigned,
    "arith.sitofp": lambda op, value: to_float(_operand(op).signed(value), _result(op)),
    "arith.uitofp": lambda op, value: to_float(_operand(op).unsigned(value), _result(op)),
    "arith.fptosi": _float_to_integer(is_signed=True),
    "arith.fptoui": _float_to_integer(is_signed=False),
    "arith.extf": lambda op, value: to_float(value, _result(op)),
    "arith.convertf": _truncate_float,
    "arith.truncf": _truncate_float,
    "arith.bitcast": _bitcast,
    "arith.scaling_extf": lambda op, value, scale: to_float(widened(value) * _scale_factor(scale), _result(op)),
    "arith.scaling_truncf": lambda op, value, scale: _truncate_float(op, widened(value) / _scale_factor(scale)),
    **{f"math.{name}": _float(function) for name, function in _TRANSCENDENTAL.items()},
    "math.absf": _on_sign(np.abs, lambda sign, bits: bits & sign - 1),
    "math.acos": _float(np.arccos),
    "math.acosh": _float(np.arccosh),
    "math.asin": _float(np.arcsin),
    "math.asinh": _float(np.arcsinh),
    "math.atan": _float(np.arctan),
    "math.atan2": _float(np.arctan2),
    "math.atanh": _float(np.arctanh),
    "math.cbrt": _float(np.cbrt),
    "math.ceil": _float(np.ceil),
    "math.clampf": _float(lambda value, low, high: np.maximum(np.minimum(value, high), low)),
    "math.copysign": _on_sign(np.copysign, lambda sign, bits, other: bits & sign - 1 | other & sign),
    "math.cosh": _float(np.cosh),
    "math.erf": _from_python(math.erf),
    "math.erfc": _from_python(math.erfc),
    "math.exp2": _float(np.exp2),
    "math.floor": _float(np.floor),
    "math.fma": lambda op, a, b, c: fused_multiply_add(a, b, c, _result(op)),
    "math.fpowi": _float_to_integer_power,
    "math.log10": _float(np.log10),
    "math.log2": _float(np.log2),
    "math.powf": _float(np.power),
    "math.round": _float(_round_half_away),
    "math.roundeven": _float(np.rint),
    "math.sinh": _float(np.sinh),
    "math.trunc": _float(np.trunc),
    "math.isfinite": _predicate(np.isfinite),
    "math.isinf": _predicate(np.isinf),
    "math.isnan": _predicate(np.isnan),
    "math.absi": _signed(np.abs),
    "math.ctlz": _count_leading_zeros,
    "math.ctpop": _unsigned(_count_ones),
    "math.cttz": _count_trailing_zeros,
    "math.ipowi": _signed(_integer_power),
    **{f"complex.{name}": _plain(function) for name, function in _TRANSCENDENTAL.items()},
    "complex.abs": _plain(np.abs),
    "complex.add": _plain(np.add),
    "complex.angle": _plain(np.angle),
    "complex.atan2": _float(lambda y, x: -1j * np.log((x + 1j * y) / np.sqrt(x * x + y * y))),
    "complex.bitcast": _bitcast,
    "complex.conj": _plain(np.conj),
    "complex.create": _make_complex,
    "complex.div": _plain(np.divide),
    "complex.eq": _plain(np.equal),
    "complex.im": _plain(np.imag),
    "complex.mul": _plain(np.multiply),
    "complex.neg": _plain(np.negative),
    "complex.neq": _plain(np.not_equal),
    "complex.pow": _plain(np.power),
    "complex.powi": _float(np.power),
    "complex.re": _plain(np.real),
    "complex.sign": _plain(np.sign),
    "complex.sub": _plain(np.subtract),
}

DIVISIONS = frozenset(
    f"arith.{name}" for name in ("divsi", "divui", "floordivsi", "ceildivsi", "ceildivui", "remsi", "remui")
)
"""The ops for which a second operand of zero is an error."""

SUMS = frozenset({"arith.addf", "arith.addi", "complex.add"})
PRODUCTS = frozenset({"arith.mulf", "arith.muli", "complex.mul"})
REORDERABLE = (
    SUMS
    | PRODUCTS
    | {f"arith.{name}i" for name in ("and", "or", "xor", "mins", "maxs", "minu", "maxu")}
    | {f"arith.{name}f" for name in ("minimum", "maximum", "minnum", "maxnum")}
)
"""The ops with which a reduction may combine its values in any order."""
