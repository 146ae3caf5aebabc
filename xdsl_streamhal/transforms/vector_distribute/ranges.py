"""Ranges of indices, as linear sums of the values that they depend on."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from xdsl.dialects import affine, arith, scf
from xdsl.ir import Block, Operation, SSAValue

from xdsl_streamhal.analysis.affine_maps import Algebra
from xdsl_streamhal.upstream.constants import constant_integer

_MAX_DEPTH = 8

Terms = frozenset[tuple[SSAValue, int]]


class Range(NamedTuple):
    """The numbers from `low` to `high`, after a sum of multiples of values.

    As a term, the counter of a loop stands for its distance from the loop's lower bound.
    """

    terms: Terms = frozenset()
    low: float = 0
    high: float = 0

    def plus(self, other: Range, factor: int = 1) -> Range:
        if not factor:
            return self
        terms = dict(self.terms)
        for value, each in other.terms:
            terms[value] = terms.get(value, 0) + each * factor
        low, high = sorted((other.low * factor, other.high * factor))
        return Range(frozenset(each for each in terms.items() if each[1]), self.low + low, self.high + high)

    def forgetting(self, is_forgotten: Callable[[SSAValue], bool]) -> Range:
        """The range for every value that these terms can have."""
        result = self._replace(terms=frozenset(each for each in self.terms if not is_forgotten(each[0])))
        for value, factor in self.terms - result.terms:
            result = result.plus(_bounds(value), factor)
        return result

    def misses(self, other: Range) -> bool:
        if self.terms == other.terms:
            return self.high < other.low or other.high < self.low
        return self.plus(other, -1).forgetting(lambda _: True).misses(Range())

    def hull(self, other: Range) -> Range:
        is_comparable = self.terms == other.terms
        return Range(self.terms, min(self.low, other.low), max(self.high, other.high)) if is_comparable else ANYWHERE

    def on_earlier_trips(self, loop: Operation) -> Range:
        """Where it may have been, as seen from the current trip."""
        counter = loop.body.block.args[0] if isinstance(loop, scf.ForOp) else None
        result = self.forgetting(lambda value: value is not counter and varies_in(loop, value))
        if isinstance(loop, scf.ForOp) and (factor := dict(self.terms).get(loop.body.block.args[0])):
            # A step is positive, so it is at least any number that divides it.
            step = range_of(loop.step)
            least = math.gcd(int(step.low), *(each for _, each in step.terms)) or 1
            return result.plus(Range(low=-math.inf, high=-least), factor)
        return result


ANYWHERE = Range(low=-math.inf, high=math.inf)


def varies_in(loop: Operation, value: SSAValue) -> bool:
    return value.owner is not loop and loop.is_ancestor(value.owner)


def range_of(index: SSAValue | int, size: int = 1) -> Range:
    """The `size` indices from this one on."""
    start = Range(low=index, high=index) if isinstance(index, int) else _linear(index, _MAX_DEPTH)
    return start._replace(high=start.low + size - 1)


def _loop_counted_by(value: SSAValue) -> scf.ForOp | None:
    loop = value.owner.parent_op() if isinstance(value.owner, Block) else None
    return loop if isinstance(loop, scf.ForOp) and value is loop.body.block.args[0] else None


def _linear(value: SSAValue, depth: int) -> Range:
    if (number := constant_integer(value)) is not None:
        return range_of(number)
    op, itself = value.owner, Range(frozenset({(value, 1)}))
    if loop := _loop_counted_by(value):
        return itself.plus(_linear(loop.lb, depth))
    if not depth or not isinstance(op, arith.AddiOp | arith.SubiOp | arith.MuliOp | affine.ApplyOp):
        return itself
    operands = [_linear(each, depth - 1) for each in op.operands]
    if isinstance(op, affine.ApplyOp):
        return _RANGES.apply(op.map.data, operands)[0] or itself
    if isinstance(op, arith.MuliOp):
        return _product(operands) or itself
    return operands[0].plus(operands[1], -1 if isinstance(op, arith.SubiOp) else 1)


def _product(factors: Iterable[Range]) -> Range | None:
    number, other = sorted(factors, key=lambda each: len(each.terms))
    return None if number.terms else Range().plus(other, int(number.low))


_RANGES = Algebra[Range | None](
    range_of,
    divide=lambda *_: None,
    add=lambda left, right: left and right and left.plus(right),
    multiply=lambda left, right: left and right and _product((left, right)),
)


def _bounds(term: SSAValue) -> Range:
    if (loop := _loop_counted_by(term)) is None:
        return ANYWHERE
    span, step = range_of(loop.ub).plus(range_of(loop.lb), -1), max(constant_integer(loop.step) or 1, 1)
    return Range(high=math.inf if span.terms or span.high <= 0 else (span.high - 1) // step * step)
