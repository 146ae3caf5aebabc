"""What the ops of a kernel on whole vectors do to the memory that its threads share."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from xdsl.dialects import memref
from xdsl.dialects.builtin import NoneAttr
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.traits import IsTerminator

from xdsl_streamhal.analysis.gpu.workgroups import (
    WorkgroupShape,
    anchored_functions,
    thread_dependent_values,
    uses_threads,
)
from xdsl_streamhal.analysis.resources.aliases import Root, is_memref, roots_of
from xdsl_streamhal.analysis.resources.uses import may_read, may_write
from xdsl_streamhal.analysis.slices import kept_dimensions
from xdsl_streamhal.diagnostics import PassError, error_at
from xdsl_streamhal.dialects.amdgpu import FatRawBufferCastOp
from xdsl_streamhal.dialects.vector_ext import Layout
from xdsl_streamhal.transforms.indices import mixed
from xdsl_streamhal.transforms.vector_distribute.calls import CallGraph
from xdsl_streamhal.transforms.vector_distribute.ranges import Range, range_of, varies_in
from xdsl_streamhal.upstream import vector as more_vector
from xdsl_streamhal.upstream.syntax import shape_of

_OVERWRITE = ("iree_linalg_ext.map_store", "linalg.broadcast", "linalg.copy", "linalg.fill", "linalg.transpose")
_SAME_ELEMENTS = (FatRawBufferCastOp, memref.AssumeAlignmentOp, memref.CastOp)


@dataclass(frozen=True)
class OrderedAccess:
    root: Root
    is_write: bool
    memory: SSAValue | None = None
    """The memref that the ranges are indices of, or None if the place is not known."""
    ranges: tuple[Range, ...] = ()
    owners: frozenset[tuple[int, Any]] | None = None
    """How the dimensions are dealt out to the threads, if one thread alone touches each element."""
    is_by_hand: bool = False
    """The code of a single thread, which distribution leaves as its author ordered it."""

    def misses(self, other: OrderedAccess) -> bool:
        return self.memory is other.memory and any(map(Range.misses, self.ranges, other.ranges))

    def races_with(self, later: OrderedAccess) -> bool:
        if not (self.is_write or later.is_write) or (self.is_by_hand and later.is_by_hand) or self.misses(later):
            return False
        if self.owners is None or self.owners != later.owners or self.memory is not later.memory:
            return True
        return any(self.ranges[at] != later.ranges[at] for at, _ in self.owners)

    def anywhere(self) -> OrderedAccess:
        return OrderedAccess(self.root, self.is_write, is_by_hand=self.is_by_hand)

    def on_earlier_trips(self, loop: Operation) -> OrderedAccess:
        if self.memory is None or varies_in(loop, self.memory):
            return self.anywhere()
        return replace(self, ranges=tuple(each.on_earlier_trips(loop) for each in self.ranges))


class Accesses:
    """The accesses of each op of `draft`, which is a copy of `function`."""

    def __init__(
        self, draft: Operation, function: Operation, layouts: Mapping[SSAValue, Layout], workgroup: WorkgroupShape
    ) -> None:
        self._layouts, self._workgroup, self._calls = layouts, workgroup, CallGraph(function)
        self._has_thread_code = uses_threads(draft)
        can_diverge = any(map(uses_threads, self._calls.with_callees([function])))
        self.thread_dependent = thread_dependent_values(draft) if can_diverge else set[SSAValue]()
        self._originals = dict(zip(draft.regions[0].blocks[0].args, function.regions[0].blocks[0].args, strict=True))
        self._summaries: dict[Operation, set[tuple[Root, bool]]] = {}
        touched = {op: self._touched(op) for op in draft.walk()}
        roots = {root for pairs in touched.values() for root, _ in pairs}
        self._aliases = {root: self._in_callers(root, set()) for root in roots}
        every = set[Root]().union(*self._aliases.values())
        for root, aliases in self._aliases.items():
            if any(each.source is None for each in aliases):
                self._aliases[root] = aliases | {each for each in every if each.space != "private"}
        self._of = {op: list(self._accesses(op, pairs)) for op, pairs in touched.items() if pairs}

    def __getitem__(self, op: Operation) -> Sequence[OrderedAccess]:
        return self._of.get(op, ())

    def _touched(self, op: Operation) -> set[tuple[Root, bool]]:
        """Each root that the op may read or write, with whether it writes."""
        if callee := self._calls.callee(op):
            passed: dict[Any, SSAValue] = dict(zip(callee.regions[0].blocks[0].args, op.operands, strict=False))
            return {
                (each, writes)
                for root, writes in self._summary(callee)
                for each in (roots_of(passed[root.source]) if root.source in passed else [root])
            }
        if op.name.startswith("scf.") or op.has_trait(IsTerminator):
            return set()
        writes = [(each, may_write(op, each)) for each in op.operands if is_memref(each)]
        touched = [(each, is_write) for each, is_write in writes if is_write or may_read(op, each)]
        return {(root, is_write) for each, is_write in touched for root in roots_of(each)}

    def _summary(self, function: Operation) -> set[tuple[Root, bool]]:
        if function not in self._summaries:
            # A call of itself finds this.
            self._summaries[function] = {(Root(None, "global"), True)}
            self._summaries[function] = {each for op in function.walk() for each in self._touched(op)}
        return self._summaries[function]

    def _in_callers(self, root: Root, seen: set[Root]) -> set[Root]:
        """Callers may pass one memory as two arguments. Those of a call from outside are taken not to overlap."""
        found, argument = {root}, root.source
        if isinstance(argument, BlockArgument) and root not in seen:
            seen.add(root)
            if function := self._originals.get(argument, argument).block.parent_op():
                for call in self._calls.calls_of.get(function, ()):
                    found.update(*(self._in_callers(each, seen) for each in roots_of(call.operands[argument.index])))
        return found

    def _accesses(self, op: Operation, touched: set[tuple[Root, bool]]) -> Iterator[OrderedAccess]:
        is_distributed = any(each in self._layouts for each in (*op.operands, *op.results))
        is_by_hand = self._has_thread_code and not is_distributed and not self._calls_distributed_code(op)
        memory, ranges, owners = self._place(op)
        for root, writes in touched:
            shared = [each for each in self._aliases[root] if each.space != "private"]
            if writes and is_distributed and shared and len(shared) < len(self._aliases[root]):
                reason = "a caller passes memory of which each thread has its own copy"
                raise PassError(error_at(op, f"cannot distribute '{op.name}': {reason}"))
            if shared and not is_distributed and not is_by_hand and _updates_memory(op):
                reason = "every thread would repeat its update of memory that they share; write it on vectors"
                raise PassError(error_at(op, f"cannot distribute '{op.name}': {reason}"))
            # All threads write where the memory may be their own.
            is_owned = all(each.space != "private" for each, _ in touched)
            yield from (
                OrderedAccess(each, writes, memory, ranges, owners if is_owned else None, is_by_hand) for each in shared
            )

    def _calls_distributed_code(self, op: Operation) -> bool:
        return any(map(anchored_functions, self._calls.with_callees(filter(None, [self._calls.callee(op)]))))

    def _place(self, op: Operation) -> tuple[SSAValue | None, tuple[Range, ...], frozenset[tuple[int, Any]] | None]:
        layout, splits = None, {}
        if isinstance(op, more_vector.Transfer):
            memory, value = op.source, more_vector.transferred(op)
            layout = self._layouts.get(value)
            pairs = zip(
                more_vector.memory_dimensions(op), layout or Layout.replicated(shape_of(value.type)), strict=True
            )
            splits = {dimension: split for dimension, split in pairs if dimension is not None}
        elif isinstance(op, memref.LoadOp | memref.StoreOp):
            memory = op.memref
        else:
            return None, (), None
        ranges = [range_of(each, splits[at].size if at in splits else 1) for at, each in enumerate(op.indices)]
        base, ranges, dimensions = _in_base(memory, ranges)
        if _may_overlap_itself(base) or not self.thread_dependent.isdisjoint((memory, *op.indices)):
            return None, (), None
        is_copied = Layout(tuple(splits.values())).holders < self._workgroup.threads
        if layout is None or (is_copied and not may_write(op, memory)):
            return base, tuple(ranges), None
        dealt = {at: each for at, each in splits.items() if each.subgroups.tile * each.threads.tile > 1}
        return (
            base,
            tuple(ranges),
            frozenset((dimensions[at], (each.size, each.ownership)) for at, each in dealt.items()),
        )


def _updates_memory(op: Operation) -> bool:
    """Whether running the op twice may differ from running it once."""
    return "atomic" in op.name or (op.name.startswith(("linalg.", "iree_linalg_ext.")) and op.name not in _OVERWRITE)


def _may_overlap_itself(memory: Any) -> bool:
    return isinstance(memory.owner, memref.ReinterpretCastOp) and not isinstance(memory.type.layout, NoneAttr)


def _in_base(memory: SSAValue, ranges: list[Range]) -> tuple[SSAValue, list[Range], list[int]]:
    """The same elements in the memref that this one is a box of, and where each dimension runs there."""
    dimensions = list(range(len(ranges)))
    while True:
        view = memory.owner
        if isinstance(view, memref.SubviewOp) and set(view.static_strides.get_values()) == {1}:
            offsets = mixed(view.static_offsets.get_values(), view.offsets)
            kept = kept_dimensions(view, view.result.type)
            inner = dict(zip(kept, ranges, strict=True))
            ranges = [range_of(each).plus(inner.get(at, Range())) for at, each in enumerate(offsets)]
            dimensions = [kept[each] for each in dimensions]
        elif not isinstance(view, _SAME_ELEMENTS) or view.operand_types[0].name != "memref":
            return memory, ranges, dimensions
        memory = view.operands[0]
