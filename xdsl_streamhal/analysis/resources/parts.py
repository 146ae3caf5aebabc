"""Which part of some memory a slice is."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.dialects import arith
from xdsl.ir import OpResult, SSAValue

from xdsl_streamhal.upstream.constants import constant_integer


@dataclass(frozen=True)
class Extent:
    """The indices `base + start + i * step` for `i` below `size`. `base` is known only when the program runs."""

    start: int
    size: int
    step: int = 1
    base: tuple[SSAValue, ...] = ()

    @staticmethod
    def at(offset: int | SSAValue, size: int, step: int) -> Extent:
        start, terms, base = 0, [offset], list[SSAValue]()
        while terms:
            term = terms.pop()
            if (number := term if isinstance(term, int) else constant_integer(term)) is not None:
                start += number
            elif isinstance(term, OpResult) and isinstance(term.op, arith.AddiOp) and len(terms) + len(base) < 8:
                terms += term.op.operands
            elif isinstance(term, SSAValue):
                base.append(term)
        return Extent(start, size, step, tuple(base))

    @property
    def span(self) -> range:
        last = self.start + (self.size - 1) * self.step
        return range(min(self.start, last), max(self.start, last) + 1)

    def overlaps(self, other: Extent) -> bool:
        return self.base != other.base or (self.span.start < other.span.stop and other.span.start < self.span.stop)

    def covers(self, other: Extent) -> bool:
        is_within = self.span.start <= other.span.start and other.span.stop <= self.span.stop
        return self == other or (self.base == other.base and self.step == 1 and is_within)


@dataclass(frozen=True)
class MemoryPart:
    """A part of the memory of `root`."""

    root: SSAValue
    extents: tuple[Extent, ...] | None
    """One per dimension of the root; None for a part that is not known."""
    kept: tuple[int, ...] = ()
    """The root's dimensions that a value in this place has."""
    is_whole: bool = False

    @staticmethod
    def whole(root: SSAValue, shape: Sequence[int]) -> MemoryPart:
        return MemoryPart(root, tuple(Extent(0, size) for size in shape), tuple(range(len(shape))), is_whole=True)

    def slice(self, parts: Sequence[Extent], kept: Sequence[int]) -> MemoryPart:
        if self.extents is None:
            return self
        extents = list(self.extents)
        for dimension, part in zip(self.kept, parts, strict=True):
            outer = extents[dimension]
            if part.base and outer.step != 1:
                return MemoryPart(self.root, None)
            start, step = outer.start + part.start * outer.step, outer.step * part.step
            extents[dimension] = Extent(start, part.size, step, outer.base + part.base)
        is_whole = self.is_whole and tuple(extents) == self.extents
        return replace(self, extents=tuple(extents), kept=tuple(self.kept[each] for each in kept), is_whole=is_whole)

    def lines_up_with(self, other: MemoryPart) -> bool:
        """If the two roots are the same memory, whether the two places are too, element for element."""
        return self.extents is not None and (self.extents, self.kept) == (other.extents, other.kept)

    def may_meet(self, other: MemoryPart) -> bool:
        """If the two roots are the same memory, whether the two places may share an element."""
        return self.extents is None or other.extents is None or all(map(Extent.overlaps, self.extents, other.extents))

    def covers(self, other: MemoryPart) -> bool:
        if self.root is not other.root or self.extents is None or other.extents is None:
            return self.root is other.root and self.is_whole
        return self.is_whole or all(map(Extent.covers, self.extents, other.extents))
