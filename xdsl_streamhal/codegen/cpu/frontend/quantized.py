"""Sums of products of narrow integers, however they were widened, shifted by zero points or scaled.

They are computed exactly in 32 bits, from words that each hold several factors: four bytes where the CPU can multiply
those, else two `i16`. No step saturates. The zero points and the scales are applied to the sums.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

from xdsl_streamhal.codegen.cpu.frontend.products import (
    MIN_CHANNELS,
    Factor,
    Point,
    Product,
    Total,
    free_indices,
    over_loops,
    summed,
)
from xdsl_streamhal.codegen.cpu.frontend.scalars import resized
from xdsl_streamhal.codegen.cpu.kernel.builder import KernelBuilder
from xdsl_streamhal.codegen.cpu.kernel.expressions import (
    Expr,
    Loop,
    apply,
    bits_of,
    checked,
    compare,
    constant,
    is_float,
    minimum,
    select,
    substitute,
    terms_of,
)
from xdsl_streamhal.codegen.cpu.kernel.tensors import Tensor
from xdsl_streamhal.codegen.cpu.llvm.processor import Processor

_LARGEST_SUM = 2**31 - 1
_LARGEST_F32 = 3.4e38
_MIN_DEPTH = 8


def _word(number: int) -> Expr:
    return constant(number, "i32")


class _Number(NamedTuple):
    """`(stored - zero) * scale`. The first two are `i32`, with the range that `stored` has."""

    stored: Expr
    low: int
    high: int
    zero: Expr = _word(0)
    scale: Expr | None = None

    @property
    def is_byte(self) -> bool:
        return self.high - self.low == 255

    @property
    def magnitude(self) -> int:
        zero = self.zero.known
        return self.high - self.low if zero is None else max(self.high - zero, zero - self.low)


def _widened(value: Expr) -> _Number | None:
    """An integer that has at most 16 bits, or was extended from one."""
    source, is_signed = value, True
    while source.op in ("extsi", "extui") and (is_signed or source.op == "extui"):
        source, is_signed = source.operands[0], source.op == "extsi"
    if (bits := bits_of(source.type)) > 16:
        return None
    if bits < 8:
        return _Number(resized(source, "i32", "extsi" if is_signed else "extui"), -128, 127)
    low = -(1 << bits - 1) * is_signed
    return _Number(resized(source, "i32", "extsi" if is_signed else "extui"), low, low + (1 << bits) - 1)


def _integer(value: Expr, varying: frozenset[Expr]) -> _Number | None:
    """The zero point does not depend on the varying indices, and lies in the range of what is stored."""
    if value.op == "extsi" and (inner := _integer(value.operands[0], varying)):
        return inner
    parts = value.operands if value.op == "subi" else ()
    if value.op == "sum":
        terms, offset = terms_of(value)
        by_sign = {sign: term for term, sign in terms} | ({-1: constant(-offset)} if offset else {})
        parts = (by_sign[1], by_sign[-1]) if by_sign.keys() == {1, -1} and len(terms) + bool(offset) == 2 else ()
    if parts and (stored := _widened(parts[0])) and stored.high - stored.low < 1 << bits_of(value.type) - 1:
        known, zero = parts[1].known, _widened(parts[1])
        if known is not None and stored.low <= known <= stored.high:
            return stored._replace(zero=_word(known))
        if zero and (zero.low, zero.high) == (stored.low, stored.high) and zero.stored.free.isdisjoint(varying):
            return stored._replace(zero=zero.stored)
    return _widened(value)


def _number(value: Expr, varying: frozenset[Expr]) -> _Number | None:
    if value.op == "select" and value.operands[2].op == "constant" and value.operands[2].detail == 0:
        inside = _number(value.operands[1], varying)
        return inside and inside._replace(stored=select(value.operands[0], inside.stored, inside.zero))
    if not is_float(value.type):
        return _integer(value, varying)
    if value.op == "sitofp":
        return _integer(value.operands[0], varying)
    if value.op == "uitofp" and bits_of(value.operands[0].type) <= 16:
        return _widened(apply("extui", value.operands[0], type="i32"))
    for number, scale in (value.operands, value.operands[::-1]) if value.op in ("mulf", "mulf_unfused") else ():
        if scale.free.isdisjoint(varying) and (found := _number(number, varying)) and found.scale is None:
            return found._replace(scale=scale)
    return None


class _Narrow(NamedTuple):
    """A factor's number, in terms of one variable for each dimension of its tensor."""

    factor: Factor
    variables: Sequence[Expr]
    number: _Number

    def moved(self, value: Expr, indices: Sequence[Expr]) -> Expr:
        """A part of the number at other indices. A zero point may be padded too, but is the same all along."""
        return substitute(value, {each: at for each, at in zip(self.variables, indices, strict=True) if each.free})

    def in_loops(self, value: Expr) -> Expr:
        return self.moved(value, self.factor.indices)


def _narrow(factor: Factor, reduced: Sequence[Loop], limit: int) -> _Narrow | None:
    """With a limit, an integer that was wide all along counts too. The kernel then fails if it is any larger."""
    variables, depth = free_indices(factor.tensor), {loop.variable for loop in reduced}
    varying = frozenset(each for each, at in zip(variables, factor.indices, strict=True) if at.free & depth)
    number = _number(element := factor.tensor.at(variables), varying)
    if number is None and limit and element.op == "extsi" and (wide := element.operands[0]).type == "i32":
        is_small = compare("ule", apply("addi", wide, _word(limit)), _word(2 * limit))
        number = _Number(checked(wide, is_small, 0), -limit, limit)
    return number and _Narrow(factor, variables, number)


def _packed(lane: Callable[[Expr], Expr], word: Expr, width: int, count: int) -> Expr:
    """Lanes `word * width` and on, side by side. Those from `count` on are zero."""
    bits, parts = 32 // width, list[Expr]()
    for place in range(min(width, count)):
        position = word * width + place
        value = apply("andi", lane(minimum(position, count - 1)), _word((1 << bits) - 1))
        parts.append(select(compare("slt", position, count), apply("shli", value, _word(bits * place)), _word(0)))
    return reduce(lambda low, high: apply("ori", low, high), parts)


def _minus(total: Expr, one: Expr, other: Callable[[], Expr]) -> Expr:
    return total if one.known == 0 else apply("subi", total, apply("muli", one, other()))


def _in_words(
    builder: KernelBuilder, product: Product, left: _Narrow, right: _Narrow, channels: tuple[int, Loop], op: str
) -> Expr:
    (dimension, channel), width = channels, 2 if op == "mul_pairs" else 4
    count = channel.extent.known or 0
    # x86 multiplies unsigned bytes by signed ones, and Arm signed ones. A shift of the zero point makes them so.
    lows = {"dot_mixed_bytes": (0, -128), "dot_signed_bytes": (-128, -128)}.get(op)
    stored, zeros = list[Expr](), list[Expr]()
    for side, (_, _, number) in enumerate((left, right)):
        shift = _word(number.low - lows[side]) if lows else number.zero
        stored.append(number.stored if shift.known == 0 else apply("subi", number.stored, shift))
        is_known = number.zero.known is not None and shift.known is not None
        zero = _word((number.zero.known or 0) - (shift.known or 0)) if is_known else apply("subi", number.zero, shift)
        zeros.append((left, right)[side].in_loops(zero) if lows else _word(0))

    def left_word(at: Sequence[Expr]) -> Expr:
        before, after = at[:dimension], at[dimension + 1 :]
        return _packed(lambda lane: left.moved(stored[0], [*before, lane, *after]), at[dimension], width, count)

    step, shape, indices = Loop.over(-(-count // width)), [*left.factor.tensor.shape], [*left.factor.indices]
    shape[dimension], indices[dimension] = step.extent, step.variable
    words = Tensor(shape, "i32", left_word)
    builder.materialize(words, innermost=dimension)
    loops, weight = [*(loop for loop in product.reduced if loop != channel), step], right.in_loops(stored[1])

    def dot(lane: Callable[[Expr], Expr]) -> Expr:
        return summed(loops, apply(op, words.at(indices), _packed(lane, step.variable, width, count)))

    def column_sums() -> Expr:
        return over_loops(product.parallel, summed(product.reduced, apply("subi", weight, zeros[1])), builder)

    total = dot(lambda lane: substitute(weight, {channel.variable: lane}))
    total = _minus(total, zeros[1], lambda: over_loops(product.parallel, dot(lambda _: _word(1)), builder))
    return _minus(total, zeros[0], column_sums)


def _joint_scale(scales: Sequence[Expr]) -> Expr:
    """An infinite one cannot be taken out of the sum, whose terms would be infinities of both signs, or NaN."""
    scale = reduce(lambda one, other: apply("mulf", one, other), scales)
    if all(each.op == "constant" for each in scales) and abs(math.prod(each.detail for each in scales)) < _LARGEST_F32:
        return scale
    return checked(scale, apply("cmpf", apply("absf", scale), constant(math.inf, "f32"), type="i1", detail="une"), 0)


def quantized_product(builder: KernelBuilder, product: Product, processor: Processor) -> Total | None:
    type, channels = product.left.tensor.type, product.channels
    depth = math.prod(loop.extent.known or 0 for loop in product.reduced)
    if type not in ("i32", "i64", "f32") or channels is None or depth < _MIN_DEPTH:
        return None
    limit = math.isqrt(_LARGEST_SUM // depth) if type == "i64" and builder.may_speculate else 0
    left, right = (_narrow(each, product.reduced, limit * (limit >= 255)) for each in (product.left, product.right))
    if left is None or right is None:
        return None
    magnitudes = left.number.magnitude, right.number.magnitude
    if type != "i32" and math.prod(magnitudes) * depth > _LARGEST_SUM:
        return None
    fits_halves = all(
        each.magnitude < 1 << 15 or (each.low, each.zero.known) == (-(1 << 15), 0)
        for each in (left.number, right.number)
    )
    op = processor.byte_product if left.number.is_byte and right.number.is_byte else None
    op = op or ("mul_pairs" if processor.is_x86 and fits_halves else None)
    is_matrix = product.count(product.left) > 1 and product.count(product.right) >= MIN_CHANNELS
    if "checked" in (left.number.stored.op, right.number.stored.op):
        builder.speculates()
    if op and is_matrix:
        total = _in_words(builder, product, left, right, channels, op)
    elif type == "i64":
        factors = (each.in_loops(apply("subi", each.number.stored, each.number.zero)) for each in (left, right))
        total = summed(product.reduced, apply("muli", *factors))
    else:
        return None
    total = apply("sitofp", total, type=type) if is_float(type) else resized(total, type)
    if scales := [each.in_loops(each.number.scale) for each in (left, right) if each.number.scale is not None]:
        total = apply("mulf", total, _joint_scale(scales))

    def at(point: Point) -> Expr:
        return substitute(total, point)

    return at
