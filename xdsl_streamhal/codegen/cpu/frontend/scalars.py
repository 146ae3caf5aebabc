"""`arith`, `math` and `affine` ops on scalars, as expressions."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from xdsl.dialects import affine, arith
from xdsl.dialects.builtin import ContainerType
from xdsl.ir import Attribute, Operation
from xdsl.ir.affine import (
    AffineBinaryOpKind,
)

from xdsl_streamhal.analysis.affine_maps import Algebra
from xdsl_streamhal.codegen.cpu import Unsupported
from xdsl_streamhal.codegen.cpu.frontend.rounding import double_to_odd, integer_to_odd, sum_to_odd
from xdsl_streamhal.codegen.cpu.kernel.expressions import (
    INDEX,
    TRUE,
    Expr,
    apply,
    bits_of,
    checked,
    compare,
    constant,
    index,
    is_float,
    maximum,
    minimum,
    select,
)
from xdsl_streamhal.codegen.cpu.kernel.small_floats import SMALL_FLOATS
from xdsl_streamhal.data.rounding import SCALE_TYPE
from xdsl_streamhal.rules import RuleTable
from xdsl_streamhal.upstream.affine import MaxOp

NARROW_FLOATS = ("f16", "bf16", SCALE_TYPE, *SMALL_FLOATS)
_COMPLEX = {"complex<f32>": "i64", "complex<f64>": "i128"}
_LACK_MINUS_ZERO = ("FNU", "FNUZ")
_MAKE_SCALES = ("arith.truncf", "arith.bitcast", "arith.select")
_DIVISIONS = ("divsi", "divui", "floordivsi", "ceildivsi", "ceildivui", "remsi", "remui")
_SAME_NAME = {
    "arith": [
        *("addi", "subi", "muli", "andi", "ori", "xori", "shli", "shrui", "shrsi", "maxsi", "minsi", "maxui", "minui"),
        *("addf", "subf", "mulf", "divf", "remf", "maximumf", "minimumf", "maxnumf", "minnumf"),
        *("fptosi", "fptoui"),
    ],
    "math": [
        *("absi", "sqrt", "cbrt", "floor", "ceil", "trunc", "round", "roundeven"),
        *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "erf", "erfc", "ctlz", "cttz", "ctpop"),
        *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
    ],
}
_DIRECT = {f"{dialect}.{name}" for dialect, names in _SAME_NAME.items() for name in names}
_INTEGER_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
_FLOAT_PREDICATES = (
    *("false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord"),
    *("ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true"),
)
_MAX_UNROLLED_POWER = 4

_COMPOSED = RuleTable[Callable[..., Expr]]()
"""`rule(op, result type, *operands)`. Those of `math` go by name, so that a program without it need not import it."""


def scalar_type(type: Attribute) -> str | None:
    """The kernel IR's name for a scalar type that a slot can hold."""
    name = INDEX if type.name == "index" else str(type).lstrip("su") if type.name == "integer_type" else type.name
    is_integer = re.fullmatch(r"i\d+", name) and 1 <= bits_of(name) <= 64
    return name if is_integer or name in ("f16", "bf16", "f32", "f64") else None


def element_type(type: Attribute) -> str:
    element = type.get_element_type() if isinstance(type, ContainerType) and type.name != "complex" else type
    name = element.name if element.name in NARROW_FLOATS else scalar_type(element) or _COMPLEX.get(str(element))
    if name is None:
        raise Unsupported(f"elements of type {element}")
    return name


def number(value: Any, type: str) -> Expr:
    """A numpy scalar as a constant. A NaN goes by its bits, which Python's `float` would change."""
    if value.dtype.kind == "c":
        return constant(int.from_bytes(value.tobytes(), "little"), type)
    if value != value or type == SCALE_TYPE:
        return apply("bitcast", constant(int(value.view(f"u{value.itemsize}")), f"i{bits_of(type)}"), type=type)
    if type in NARROW_FLOATS:
        return narrowed(constant(float(value), "f32"), type)
    return constant(float(value) if is_float(type) else int(value), type)


def widened(value: Expr) -> Expr:
    """Narrow floats are computed as `f32`, and rounded after each op."""
    if value.type not in NARROW_FLOATS:
        return value
    is_zero = value.op == f"to_{value.type}" and value.operands[0].op == "constant" and value.operands[0].detail == 0
    if is_zero and not value.type.endswith(_LACK_MINUS_ZERO):
        return value.operands[0]
    return apply(f"from_{value.type}", value, type="f32")


def narrowed(value: Expr, type: str) -> Expr:
    return apply(f"to_{type}", value, type=type) if type in NARROW_FLOATS else value


def converted(value: Expr, type: str) -> Expr:
    """A float as another type of float."""
    if value.type == type:
        return value
    value, wide = widened(value), "f32" if type in NARROW_FLOATS else type
    if value.type == "f64" and type in NARROW_FLOATS and type != SCALE_TYPE:
        value = double_to_odd(value)
    return narrowed(
        value if value.type == wide else apply("extf" if wide == "f64" else "truncf", value, type=wide), type
    )


def scalar_op(op: Operation, operands: Sequence[Expr], reached: Expr = TRUE) -> Expr:
    """One element of the op's result. A division by zero is a fault where `reached` holds."""
    name, type = op.name.partition(".")[2], element_type(op.results[0].type)
    rounding: Any = op.properties.get("roundingmode")
    if rounding is not None and rounding.value.data != 0:
        raise Unsupported("rounding other than to the nearest")
    if type == SCALE_TYPE and op.name not in _MAKE_SCALES:
        raise Unsupported(f"arithmetic in {type}")
    if op.name in _COMPOSED:
        return _COMPOSED[op.name](op, type, *operands)
    if name in _DIVISIONS:
        return _divide(name, operands[0], select(reached, operands[1], constant(1, type)))
    return _computed(name, type, *operands)


def _computed(name: str, type: str, *operands: Expr) -> Expr:
    return narrowed(apply(name, *map(widened, operands), type="f32" if type in NARROW_FLOATS else type), type)


def _divide(name: str, dividend: Expr, divisor: Expr) -> Expr:
    if divisor.type == "i1":
        raise Unsupported("division of i1")
    return apply(name, dividend, checked(divisor, compare("ne", divisor, constant(0, divisor.type)), 1))


def resized(value: Expr, type: str, extension: str = "extsi") -> Expr:
    """An integer with another width."""
    if value.type == type:
        return value
    return apply("trunci" if bits_of(type) < bits_of(value.type) else extension, value, type=type)


def _compare_floats(predicate: str, left: Expr, right: Expr) -> Expr:
    return apply("cmpf", widened(left), widened(right), type="i1", detail=predicate)


@_COMPOSED.add_for(("math.isinf", "math.isfinite"))
def _compare_to_infinity(op: Operation, type: str, value: Expr) -> Expr:
    magnitude = apply("absf", widened(value))
    return _compare_floats("oeq" if op.name == "math.isinf" else "olt", magnitude, constant(math.inf, magnitude.type))


@_COMPOSED.add_for(("math.powf", "math.fpowi"))
def _power(op: Operation, type: str, base: Expr, exponent: Expr) -> Expr:
    """Small whole powers are products. The others are the C library's, in double precision for an integer exponent."""
    known, base = exponent.detail if exponent.op == "constant" else None, widened(base)
    if known in range(1, _MAX_UNROLLED_POWER + 1):
        return narrowed(reduce(lambda left, right: apply("mulf", left, right), [base] * int(known or 1)), type)
    if is_float(exponent.type):
        return narrowed(apply("powf", base, widened(exponent)), type)
    power = apply("powf", converted(base, "f64"), apply("sitofp", exponent, type="f64"))
    return narrowed(converted(power, base.type), type)


@_COMPOSED.add_for(("math.fma",))
def _fused_multiply_add(op: Operation, type: str, *operands: Expr) -> Expr:
    if type not in NARROW_FLOATS:
        return apply("fma", *operands)
    a, b, c = (converted(each, "f64") for each in operands)
    return converted(sum_to_odd(apply("mulf", a, b), c), type)


@_COMPOSED.add_for(("arith.sitofp", "arith.uitofp"))
def _integer_to_float(op: Operation, type: str, value: Expr) -> Expr:
    conversion = op.name.partition(".")[2]
    # An integer that `f32` has to round is too large for `f16` either way.
    if type == "bf16" and bits_of(value.type) > 24:
        return converted(integer_to_odd(conversion, value), type)
    return _computed(conversion, type, value)


@_COMPOSED.add_for(("arith.negf", "math.absf", "math.copysign"))
def _on_sign(op: Operation, type: str, *operands: Expr) -> Expr:
    """A NaN keeps its payload, which a narrow float would lose on its way through `f32`."""
    name = op.name.partition(".")[2]
    if type not in NARROW_FLOATS:
        return apply(name, *operands)
    if type.endswith(_LACK_MINUS_ZERO):
        return _computed(name, type, *operands)
    integer, top = f"i{bits_of(type)}", 1 << bits_of(type) - 1
    (bits, *source), sign = (apply("bitcast", each, type=integer) for each in operands), constant(top, integer)
    bits = apply("xori", bits, sign) if name == "negf" else apply("andi", bits, constant(top - 1, integer))
    if source:
        bits = apply("ori", bits, apply("andi", source[0], sign))
    return apply("bitcast", bits, type=type)


@_COMPOSED.add_for(("util.align",))
def _align(op: Operation, type: str, value: Expr, alignment: Expr) -> Expr:
    low_bits = apply("subi", alignment, constant(1, type))
    return apply("andi", apply("addi", value, low_bits), apply("xori", low_bits, constant(-1, type)))


@_COMPOSED.add
def _affine(op: affine.ApplyOp | affine.MinOp | MaxOp, type: str, *operands: Expr) -> Expr:
    return reduce(maximum if isinstance(op, MaxOp) else minimum, INDICES.apply(op.map.data, operands))


def _divide_indices(kind: AffineBinaryOpKind, left: Expr, right: Expr) -> Expr:
    if kind is not AffineBinaryOpKind.Mod:
        return _divide("floordivsi" if kind is AffineBinaryOpKind.FloorDiv else "ceildivsi", left, right)
    is_natural = left.bounds[0] >= 0 and right.bounds[0] > 0
    return left % right if is_natural else left - _divide("floordivsi", left, right) * right


INDICES = Algebra(index, _divide_indices)


@_COMPOSED.add
def _signed_resize(op: arith.ExtSIOp | arith.TruncIOp | arith.IndexCastOp, type: str, value: Expr) -> Expr:
    return resized(value, type)


@_COMPOSED.add_for(("arith.extui", "arith.index_castui"))
def _unsigned_resize(op: Operation, type: str, value: Expr) -> Expr:
    return resized(value, type, "extui")


@_COMPOSED.add
def _float_resize(op: arith.ExtFOp | arith.TruncFOp, type: str, value: Expr) -> Expr:
    return converted(value, type)


@_COMPOSED.add_for(("arith.scaling_extf", "arith.scaling_truncf"))
def _scaled(op: Operation, type: str, value: Expr, scale: Expr) -> Expr:
    """Only the exponent of the scale counts, and the result is rounded once."""
    wide = "f32" if type == "f32" and value.type != "f64" else "f64"
    operands = (converted(each, wide) for each in (value, converted(scale, SCALE_TYPE)))
    return converted(apply("mulf" if op.name == "arith.scaling_extf" else "divf", *operands), type)


@_COMPOSED.add
def _select(op: arith.SelectOp, type: str, condition: Expr, chosen: Expr, otherwise: Expr) -> Expr:
    return select(condition, chosen, otherwise)


@_COMPOSED.add
def _bitcast(op: arith.BitcastOp, type: str, value: Expr) -> Expr:
    return apply("bitcast", value, type=type)


@_COMPOSED.add
def _integer_comparison(op: arith.CmpiOp, type: str, left: Expr, right: Expr) -> Expr:
    return compare(_INTEGER_PREDICATES[op.predicate.value.data], left, right)


@_COMPOSED.add
def _float_comparison(op: arith.CmpfOp, type: str, left: Expr, right: Expr) -> Expr:
    return _compare_floats(_FLOAT_PREDICATES[op.predicate.value.data], left, right)


@_COMPOSED.add_for(("math.rsqrt",))
def _reciprocal_root(op: Operation, type: str, value: Expr) -> Expr:
    return narrowed(apply("divf", constant(1, widened(value).type), apply("sqrt", widened(value))), type)


@_COMPOSED.add_for(("math.clampf",))
def _clamp(op: Operation, type: str, value: Expr, low: Expr, high: Expr) -> Expr:
    return _computed("maximumf", type, _computed("minimumf", type, value, high), low)


@_COMPOSED.add_for(("math.isnan",))
def _is_nan(op: Operation, type: str, value: Expr) -> Expr:
    return _compare_floats("uno", value, value)


SCALAR_OPS = frozenset([*_DIRECT, *_COMPOSED, *(f"arith.{name}" for name in _DIVISIONS)])
