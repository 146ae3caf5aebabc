"""Tensors that are never stored: a shape, and a function from indices to the expression of an element.

A consumer calls its producers' functions, which is all there is to fusion.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from xdsl_streamhal.codegen.cpu.kernel.expressions import (
    TRUE,
    Expr,
    compare,
    constant,
    index,
    maximum,
    minimum,
    product,
    select,
    within,
)
from xdsl_streamhal.codegen.cpu.kernel.program import Array

Indices = tuple[Expr, ...]


class Tensor:
    def __init__(self, shape: Sequence[Expr], type: str, element: Callable[[Indices], Expr]) -> None:
        self.shape, self.type = tuple(shape), type
        self._element = element
        self._elements: dict[Indices, Expr] = {}
        self.memory: tuple[Array, Indices] | None = None
        """Where the elements lie, and their strides, if they are only loaded."""
        self.patch: tuple[Tensor, Slice, Tensor] | None = None
        """If it is one tensor with a part that another has overwritten, those three."""

    def at(self, indices: Sequence[Expr]) -> Expr:
        """The indices must lie within the shape."""
        key = tuple(indices)
        if key not in self._elements:
            self._elements[key] = self._element(key)
        return self._elements[key]

    def redefine(self, element: Callable[[Indices], Expr]) -> None:
        """Gives the same elements in another way from now on."""
        self._element, self._elements = element, {}

    @staticmethod
    def filled(shape: Sequence[Expr], value: Expr) -> Tensor:
        return Tensor(shape, value.type, lambda _: value)

    @staticmethod
    def undefined(shape: Sequence[Expr], type: str) -> Tensor:
        return Tensor.filled(shape, constant(0, type))

    def reshaped(self, shape: Sequence[Expr]) -> Tensor:
        runs = _common_runs(self.shape, shape)

        def element(at: Indices) -> Expr:
            return self.at(
                [each for old, new in runs for each in unflatten(flatten(at[new], shape[new]), self.shape[old])]
            )

        return Tensor(shape, self.type, element)

    def sliced(self, part: Slice) -> Tensor:
        return Tensor(part.shape, self.type, lambda at: self.at(part.source_indices(at)))

    def overwritten(self, part: Slice, source: Tensor) -> Tensor:
        """This tensor with `source`, which must not be empty, in place of the part."""

        def element(indices: Indices) -> Expr:
            inside, inner = TRUE, list[Expr]()
            for position, offset, size, step in zip(indices, part.offsets, part.sizes, part.steps, strict=True):
                distance = maximum(position - offset, 0)
                inside &= within(position - offset, size * step) & compare("eq", distance % step, 0)
                inner.append(minimum(distance // step, size - 1))
            return select(inside, source.at([inner[dimension] for dimension in part.kept]), self.at(indices))

        patched = Tensor(self.shape, self.type, element)
        patched.patch = self, part, source
        return patched


@dataclass(frozen=True)
class Slice:
    """A strided part of a shape. The dimensions that are not `kept` have size 1 and are dropped."""

    offsets: Indices
    sizes: Indices
    steps: Indices
    kept: tuple[int, ...]

    @staticmethod
    def at(offsets: Sequence[Expr], sizes: Sequence[Expr]) -> Slice:
        return Slice(tuple(offsets), tuple(sizes), (index(1),) * len(sizes), tuple(range(len(sizes))))

    @property
    def shape(self) -> Indices:
        return tuple(self.sizes[dimension] for dimension in self.kept)

    def source_indices(self, indices: Indices) -> list[Expr]:
        source = list(self.offsets)
        for dimension, position in zip(self.kept, indices, strict=True):
            source[dimension] += position * self.steps[dimension]
        return source


@dataclass(frozen=True)
class Bytes:
    """A range of memory that the kernel was given."""

    address: Expr
    size: Expr
    flags: Expr
    is_weight: bool = False


@dataclass(frozen=True)
class StridedView:
    """Typed elements in memory. The offset and the strides count elements, and are not negative."""

    memory: Bytes
    type: str
    shape: Indices
    strides: Indices
    offset: Expr

    @staticmethod
    def dense(memory: Bytes, type: str, shape: Sequence[Expr]) -> StridedView:
        return StridedView(memory, type, tuple(shape), row_major_strides(shape), index(0))

    def position(self, indices: Sequence[Expr]) -> Expr:
        """Counted from the window's first element."""
        return strided(indices, self.strides)

    @property
    def span(self) -> Expr:
        """The number of elements from the first to the last."""
        is_empty = compare("eq", product(self.shape), 0)
        return select(is_empty, index(0), self.position([size - 1 for size in self.shape]) + 1)

    def sliced(self, part: Slice) -> StridedView:
        strides = tuple(self.strides[dimension] * part.steps[dimension] for dimension in part.kept)
        return replace(self, shape=part.shape, strides=strides, offset=self.offset + self.position(part.offsets))


def _common_runs(one: Sequence[Expr], other: Sequence[Expr]) -> list[tuple[slice, slice]]:
    """Runs of dimensions that hold the same elements. Those that a reshape leaves alone need no arithmetic."""
    mine, theirs = ([at for at, size in enumerate(shape) if size.known != 1] for shape in (one, other))
    front, back, start, stop = list[tuple[slice, slice]](), list[tuple[slice, slice]](), [0, 0], [len(one), len(other)]
    while mine and theirs and one[mine[0]] is other[theirs[0]]:
        after = [mine.pop(0) + 1, theirs.pop(0) + 1]
        front.append((slice(start[0], after[0]), slice(start[1], after[1])))
        start = after
    while mine and theirs and one[mine[-1]] is other[theirs[-1]]:
        first = [mine.pop(), theirs.pop()]
        back.append((slice(first[0], stop[0]), slice(first[1], stop[1])))
        stop = first
    return [*front, (slice(start[0], stop[0]), slice(start[1], stop[1])), *reversed(back)]


def row_major_strides(shape: Sequence[Expr]) -> Indices:
    return tuple(product(shape[dimension + 1 :]) for dimension in range(len(shape)))


def strided(indices: Sequence[Expr], strides: Indices) -> Expr:
    return sum(map(operator.mul, indices, strides), index(0))


def flatten(indices: Sequence[Expr], shape: Sequence[Expr]) -> Expr:
    return strided(indices, row_major_strides(shape))


def unflatten(position: Expr, shape: Sequence[Expr]) -> list[Expr]:
    first = next((at for at, size in enumerate(shape) if size.known != 1), len(shape))
    indices: list[Expr] = []
    for size in reversed(shape[first + 1 :]):
        indices.append(position % size)
        position //= size
    return [*[index(0)] * first, position, *reversed(indices)][: len(shape)]
