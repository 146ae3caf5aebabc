"""Which values may be the same memory, and which part of it a slice is."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from xdsl.dialects import arith, func, scf
from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue

from xdsl_streamhal.analysis.symbols import symbol_name
from xdsl_streamhal.upstream.constants import constant_integer

_FRESH = ("stencil.alloc", "memref.alloc", "tensor.empty", "arith.constant")
_RENAMING = ("stencil.cast", "stencil.external_load")


class FieldAliases:
    """Follows fields through loops and calls. The arguments that a program is given from outside are distinct.

    Both fields are followed together, so those that a time loop rotates are known never to meet.
    """

    def __init__(self, root: Operation) -> None:
        self._order: dict[SSAValue, int] = {}
        self._number(root)
        self._calls = [op for op in root.walk() if isinstance(op, func.CallOp)]
        self._known: dict[tuple[SSAValue, SSAValue], bool] = {}

    def _number(self, op: Operation) -> None:
        for block in (block for region in op.regions for block in region.blocks):
            self._order.update({each: len(self._order) + each.index for each in block.args})
            for nested in block.ops:
                self._number(nested)
        self._order.update({each: len(self._order) + each.index for each in op.results})

    def may_alias(self, first: SSAValue, second: SSAValue) -> bool:
        if (first, second) not in self._known:
            self._known[first, second] = self._search(first, second)
        return self._known[first, second]

    def _search(self, first: SSAValue, second: SSAValue) -> bool:
        pending, seen = [(first, second)], set[tuple[SSAValue, SSAValue]]()
        while pending:
            # The later value is traced first, so that both are always taken at the same moment of the run.
            earlier, later = pair = tuple(sorted(pending.pop(), key=lambda value: self._order.get(value, -1)))
            if pair in seen:
                continue
            seen.add((earlier, later))
            if earlier is later or (sources := self._sources(later)) is None:
                return True
            if earlier.owner is later.owner:
                pending += zip(self._sources(earlier) or (), sources, strict=False)
            else:
                pending += [(earlier, source) for source in sources]
        return False

    def _sources(self, value: SSAValue) -> list[SSAValue] | None:
        """The values that `value` may be a new name for; None if they are unknown."""
        if isinstance(value, BlockArgument):
            owner = value.block.parent_op()
            if isinstance(owner, scf.ForOp):
                return list(_carried(owner, value.index - 1))
            if isinstance(owner, func.FuncOp) and value.block is owner.body.first_block:
                calls = (call for call in self._calls if call.callee.string_value() == symbol_name(owner))
                return [call.arguments[value.index] for call in calls]
        elif isinstance(value, OpResult):
            if isinstance(value.op, scf.ForOp):
                return list(_carried(value.op, value.index))
            if isinstance(value.op, scf.IfOp):
                return [last.operands[value.index] for region in value.op.regions if (last := region.block.last_op)]
            if value.op.name in (*_RENAMING, *_FRESH):
                return list(value.op.operands[: value.op.name in _RENAMING])
        return None


def _carried(loop: scf.ForOp, index: int) -> Iterator[SSAValue]:
    yield loop.iter_args[index]
    if terminator := loop.body.block.last_op:
        yield terminator.operands[index]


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
