"""The `complex` dialect. A number is held as the integer that has the bits of both parts."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from xdsl.ir import Operation

from xdsl_streamhal.codegen.cpu.frontend.reader import BODY_RULES, Reader
from xdsl_streamhal.codegen.cpu.frontend.scalars import element_type, number
from xdsl_streamhal.codegen.cpu.kernel.expressions import TRUE, Expr, apply, bits_of, constant, select, substitute
from xdsl_streamhal.codegen.cpu.kernel.folds import Fold
from xdsl_streamhal.data.constants import value_of_attribute


class Parts(NamedTuple):
    real: Expr
    imaginary: Expr

    @staticmethod
    def of(value: Expr) -> Parts:
        if value.op == "complex":
            return Parts(*value.operands)
        return Parts(*(apply(op, value, type=f"f{bits_of(value.type) // 2}") for op in Parts._fields))

    @property
    def joined(self) -> Expr:
        return apply("complex", *self, type=f"i{2 * bits_of(self.real.type)}")


def reduced_in_parts(fold: Fold, totals: Parts) -> Expr:
    """The result of a fold of one complex number. With a total for each part, a sum may be reordered."""
    replacements = {
        **dict(zip(Parts.of(fold.accumulators[0]), totals, strict=True)),
        fold.accumulators[0]: totals.joined,
    }
    updates = tuple(substitute(each, replacements) for each in Parts.of(fold.updates[0]))
    return Parts(*Fold(fold.loops, tuple(totals), tuple(Parts.of(fold.initial[0])), updates).results).joined


def _with(op: str) -> Callable[[Expr, Expr | float], Expr]:
    return lambda left, right: apply(op, left, right if isinstance(right, Expr) else constant(right, left.type))


_plus, _minus, _times, _over = map(_with, ("addf", "subf", "mulf_unfused", "divf"))


def _is(predicate: str, left: Expr, right: Expr | float) -> Expr:
    bound = right if isinstance(right, Expr) else constant(right, left.type)
    return apply("cmpf", left, bound, type="i1", detail=predicate)


def _choose(condition: Expr, chosen: Parts, otherwise: Parts) -> Parts:
    return Parts(*(select(condition, *pair) for pair in zip(chosen, otherwise, strict=True)))


def _multiply(left: Parts, right: Parts) -> Parts:
    (a, b), (c, d) = left, right
    return Parts(_minus(_times(a, c), _times(b, d)), _plus(_times(a, d), _times(b, c)))


def _divide(left: Parts, right: Parts) -> Parts:
    """Smith's method, in which no square can overflow."""
    (a, b), (c, d) = left, right
    is_flat = _is("oge", apply("absf", c), apply("absf", d))
    large, small = select(is_flat, c, d), select(is_flat, d, c)
    ratio = _over(small, large)
    flat = Parts(_plus(a, _times(b, ratio)), _minus(b, _times(a, ratio)))
    steep = Parts(_plus(_times(a, ratio), b), _minus(_times(b, ratio), a))
    quotient = Parts(*(_over(each, _plus(large, _times(small, ratio))) for each in _choose(is_flat, flat, steep)))
    return _choose(is_flat & _is("oeq", c, 0), Parts(_over(a, 0.0), _over(b, 0.0)), quotient)


def _of_magnitude(value: Parts, formula: Callable[[Expr, Expr], Expr]) -> Expr:
    """The formula gets the larger part and the square of the other one's ratio to it, which cannot overflow."""
    a, b = (apply("absf", each) for each in value)
    large, small = apply("maximumf", a, b), apply("minimumf", a, b)
    ratio = select(_is("oeq", large, 0), large, _over(small, large))
    is_infinite = apply("ori", _is("oeq", a, math.inf), _is("oeq", b, math.inf))
    return select(is_infinite, constant(math.inf, a.type), formula(large, _times(ratio, ratio)))


def _magnitude(value: Parts, scale: float = 1.0) -> Expr:
    return _of_magnitude(value, lambda large, square: _times(_times(large, scale), apply("sqrt", _plus(square, 1.0))))


def _logarithm(value: Parts) -> Parts:
    real = _of_magnitude(value, lambda large, square: _plus(apply("log", large), _times(apply("log1p", square), 0.5)))
    return Parts(real, apply("atan2", value.imaginary, value.real))


def _root(value: Parts) -> Parts:
    a, b = value
    large = apply("sqrt", _plus(_times(apply("absf", a), 0.5), _magnitude(value, 0.5)))
    small = select(_is("oeq", large, 0), b, _over(_times(b, 0.5), large))
    root = _choose(_is("oge", a, 0), Parts(large, small), Parts(apply("absf", small), apply("copysign", large, b)))
    return _choose(_is("oeq", apply("absf", b), math.inf), Parts(apply("absf", b), b), root)


def _exponential(value: Parts) -> Parts:
    """The factor is applied in halves, since it may overflow where the result does not."""
    a, b = value
    half = apply("exp", _times(a, 0.5))
    real, imaginary = (_times(_times(half, apply(op, b)), half) for op in ("cos", "sin"))
    lacks_angle = _is("oeq", apply("absf", a), math.inf) & _is("ueq", apply("absf", b), math.inf)
    limit = Parts(half, _minus(half, half))
    return _choose(lacks_angle, limit, Parts(real, select(_is("oeq", b, 0), b, imaginary)))


def _equal(left: Parts, right: Parts) -> Expr:
    return _is("oeq", left.real, right.real) & _is("oeq", left.imaginary, right.imaginary)


_FORMULAS: dict[str, Callable[..., Expr | Parts]] = {
    "complex.re": lambda value: value.real,
    "complex.im": lambda value: value.imaginary,
    "complex.add": lambda left, right: Parts(*map(_plus, left, right)),
    "complex.sub": lambda left, right: Parts(*map(_minus, left, right)),
    "complex.mul": _multiply,
    "complex.div": _divide,
    "complex.neg": lambda value: Parts(*(apply("negf", each) for each in value)),
    "complex.conj": lambda value: Parts(value.real, apply("negf", value.imaginary)),
    "complex.abs": _magnitude,
    "complex.angle": lambda value: apply("atan2", value.imaginary, value.real),
    "complex.exp": _exponential,
    "complex.log": _logarithm,
    "complex.sqrt": _root,
    "complex.eq": _equal,
    "complex.neq": lambda left, right: apply("xori", _equal(left, right), TRUE),
}


@BODY_RULES.add_for(_FORMULAS)
def _arithmetic(reader: Reader, op: Operation) -> Expr:
    result = _FORMULAS[op.name](*map(Parts.of, reader.scalars(op.operands)))
    return result.joined if isinstance(result, Parts) else result


@BODY_RULES.add_for(["complex.create"])
def _create(reader: Reader, op: Operation) -> Expr:
    element_type(op.results[0].type)  # Refuses parts of other types than f32 and f64.
    return Parts(*reader.scalars(op.operands)).joined


@BODY_RULES.add_for(["complex.constant"])
def _constant(reader: Reader, op: Operation) -> Expr:
    parts: Any = op.properties["value"]
    type = f"f{bits_of(element_type(op.results[0].type)) // 2}"
    return Parts(*(number(value_of_attribute(each), type) for each in parts)).joined


@BODY_RULES.add_for(["complex.bitcast"])
def _bitcast(reader: Reader, op: Operation) -> Expr:
    return apply("bitcast", *reader.scalars(op.operands), type=element_type(op.results[0].type))
