"""Arithmetic on sizes and offsets, which makes ops only for what is not constant."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Literal

from xdsl.builder import Builder
from xdsl.dialects import arith, cf
from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Attribute, Operation, SSAValue

from xdsl_streamhal.analysis.sizes import Index, factors, simplest
from xdsl_streamhal.dialects import util
from xdsl_streamhal.transforms.building import INDEX, constant
from xdsl_streamhal.upstream.syntax import shape_of

_RELATIONS = {"eq": operator.eq, "ult": operator.lt, "ule": operator.le}


def mixed(static: Iterable[int], dynamic: Iterable[SSAValue], simplify: bool = True) -> list[Index]:
    """MLIR's two lists as one."""
    remaining = map(simplest, dynamic) if simplify else iter(dynamic)
    return [next(remaining) if each == DYNAMIC_INDEX else each for each in static]


def shape_with(type_: Attribute, dims: Iterable[SSAValue]) -> list[Index]:
    return mixed(shape_of(type_), dims)


class Indices:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder

    def value(self, index: Index) -> SSAValue:
        return constant(self.builder, index) if isinstance(index, int) else index

    def values(self, indices: Iterable[Index]) -> list[SSAValue]:
        return [self.value(each) for each in indices]

    def dims(self, type_: Attribute, shape: Iterable[Index]) -> list[SSAValue]:
        """The sizes in a shape that its type does not tell."""
        return self.values(size for size, own in zip(shape, shape_of(type_), strict=True) if own == DYNAMIC_INDEX)

    def like_type(self, type_: Attribute, shape: Iterable[Index]) -> list[Index]:
        """The shape with a value for each size that the type does not tell, even if it is known."""
        pairs = zip(shape, shape_of(type_), strict=True)
        return [self.value(size) if own == DYNAMIC_INDEX else own for size, own in pairs]

    def of_integer(self, value: SSAValue) -> Index:
        return simplest(value if value.type == INDEX else self._insert(arith.IndexCastOp(value, INDEX)))

    def _insert(self, op: Operation) -> SSAValue:
        return self.builder.insert(op).results[0]

    def sum(self, *terms: Index) -> Index:
        numbers, values = _apart(terms)
        total = values[0] if values else 0
        for each in [*values[1:], *filter(None, [sum(numbers)])]:
            total = each if total == 0 else self._insert(arith.AddiOp(self.value(total), self.value(each)))
        return total

    def difference(self, minuend: Index, subtrahend: Index) -> Index:
        if isinstance(subtrahend := simplest(subtrahend), int):
            return self.sum(minuend, -subtrahend)
        return self._insert(arith.SubiOp(self.value(minuend), subtrahend))

    def product(self, *terms: Index) -> Index:
        numbers, values = _apart(terms)
        if (number := math.prod(numbers)) == 0 or not values:
            return number
        total = values[0]
        for each in [*values[1:], *[number] * (number != 1)]:
            total = self._insert(arith.MuliOp(total, self.value(each)))
        return total

    def maximum(self, *sizes: Index) -> Index:
        """Of sizes, which are not negative."""
        numbers, values = _apart(dict.fromkeys(sizes))
        total = values[0] if values else 0
        for each in [*values[1:], *filter(None, [max(numbers, default=0)])]:
            total = each if total == 0 else self._insert(arith.MaxUIOp(self.value(total), self.value(each)))
        return total

    def quotient(self, dividend: Index, divisor: Index) -> Index:
        """Rounded down."""
        dividend, divisor = simplest(dividend), simplest(divisor)
        if isinstance(dividend, int) and isinstance(divisor, int) and divisor:
            return dividend // divisor
        return dividend if divisor == 1 else self._insert(arith.DivUIOp(self.value(dividend), self.value(divisor)))

    def aligned(self, size: Index, alignment: int) -> Index:
        if isinstance(size := simplest(size), int):
            return -(-size // alignment) * alignment
        return self._insert(util.AlignOp(size, self.value(alignment)))

    def pick(self, place: SSAValue, choices: Sequence[Index]) -> Index:
        chosen = choices[0]
        for number, other in enumerate(choices[1:], 1):
            is_it = self._insert(arith.CmpiOp(place, self.value(number), "eq"))
            chosen = self._insert(arith.SelectOp(is_it, *self.values([other, chosen])))
        return chosen

    def require(self, predicate: Literal["eq", "ult", "ule"], left: Index, right: Index, problem: str) -> None:
        """Makes the program fail unless the comparison holds. A negative number counts as a huge one."""
        left, right = simplest(left), simplest(right)
        if isinstance(left, int) and isinstance(right, int):
            holds = _RELATIONS[predicate](left % 2**64, right % 2**64)
        else:
            holds = predicate != "ult" and (factors([left]) == factors([right]) or (predicate, left) == ("ule", 0))
        if not holds:
            condition = self._insert(arith.CmpiOp(self.value(left), self.value(right), predicate))
            self.builder.insert(cf.AssertOp(condition, problem))

    def require_size(self, size: Index) -> None:
        number, unknown = factors([size])
        if number < 0 or any(getattr(each.owner, "name", "") != "hal.buffer_view.dim" for each in unknown):
            self.require("ult", size, 2**62, "a size is negative")

    def linear(self, position: Iterable[Index], shape: Iterable[Index]) -> Index:
        """The number of elements before a position, in row-major order."""
        total: Index = 0
        for index, size in zip(position, shape, strict=True):
            total = self.sum(self.product(total, size), index)
        return total


def _apart(indices: Iterable[Index]) -> tuple[list[int], list[SSAValue]]:
    simple = [*map(simplest, indices)]
    return [each for each in simple if isinstance(each, int)], [each for each in simple if not isinstance(each, int)]
