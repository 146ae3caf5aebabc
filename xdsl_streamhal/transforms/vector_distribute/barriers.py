"""Keeps a kernel's accesses to memory in order once different threads make them.

On whole vectors, a read sees the write before it. Across threads it does only behind a barrier, so two accesses get
one unless they are proved to touch different elements, or each element from the same thread.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from xdsl.dialects import gpu, scf
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from xdsl_streamhal.analysis.gpu.foralls import level_of
from xdsl_streamhal.analysis.gpu.workgroups import WorkgroupShape, control_values
from xdsl_streamhal.analysis.resources.aliases import Root
from xdsl_streamhal.diagnostics import PassError, error_at, note_at
from xdsl_streamhal.dialects.vector_ext import Layout
from xdsl_streamhal.transforms.vector_distribute.accesses import Accesses, OrderedAccess
from xdsl_streamhal.transforms.vector_distribute.ranges import Range
from xdsl_streamhal.upstream import vector as more_vector
from xdsl_streamhal.upstream.gpu import barrier, barrier_scope, fenced_spaces
from xdsl_streamhal.upstream.scf import ForallOp


class _Cluster(NamedTuple):
    """One access, or two clusters of one weight within a hull that most later accesses miss."""

    hull: OrderedAccess
    weight: int = 1
    halves: tuple[_Cluster, ...] = ()

    def joined(self, other: _Cluster) -> _Cluster:
        ranges = map(Range.hull, self.hull.ranges, other.hull.ranges) if self.hull.memory is other.hull.memory else ()
        return _Cluster(replace(self.hull, ranges=tuple(ranges)), 2 * self.weight, (self, other))

    def races_with(self, later: OrderedAccess) -> bool:
        if not self.halves:
            return self.hull.races_with(later)
        return not self.hull.misses(later) and any(each.races_with(later) for each in self.halves)


class _Pending:
    """The accesses of one block since its last barrier. Until it has one, those of `outer` count too."""

    def __init__(self, outer: _Pending | None = None) -> None:
        self.accesses: dict[str, dict[OrderedAccess, None]] = {"global": {}, "workgroup": {}}
        self._clusters: dict[tuple[Root, bool], list[_Cluster]] = {}
        self._outer, self._fenced = outer, set()

    def add(self, access: OrderedAccess) -> None:
        if access not in (known := self.accesses[access.root.space]):
            known[access] = None
            clusters, new = self._clusters.setdefault((access.root, access.is_write), []), _Cluster(access)
            while clusters and clusters[-1].weight == new.weight:
                new = clusters.pop().joined(new)
            clusters.append(new)

    def races_with(self, later: OrderedAccess) -> bool:
        groups = (self._clusters.get((later.root, is_write), ()) for is_write in {True, not later.is_write})
        if any(cluster.races_with(later) for group in groups for cluster in group):
            return True
        return self._outer is not None and later.root.space not in self._fenced and self._outer.races_with(later)

    def fence(self, spaces: list[str]) -> None:
        self._fenced.update(spaces)
        self.accesses.update({space: {} for space in spaces})
        self._clusters = {key: group for key, group in self._clusters.items() if key[0].space not in spaces}


def order_accesses(
    draft: Operation, function: Operation, layouts: Mapping[SSAValue, Layout], workgroup: WorkgroupShape
) -> None:
    """Adds the barriers to `draft`, a copy of the function."""
    if workgroup.threads > 1:
        _Orderer(Accesses(draft, function, layouts, workgroup)).visit_blocks(draft, _Pending())


class _Orderer:
    def __init__(self, accesses: Accesses) -> None:
        self.accesses = accesses
        self.divergent: Operation | None = None
        """The op around the current one in which threads may take different paths."""

    def visit_blocks(self, op: Operation, pending: _Pending) -> None:
        """Any of the blocks may not run, so a barrier in one orders nothing after the op."""
        blocks = [block for region in op.regions for block in region.blocks]
        is_branch = isinstance(op, scf.IfOp | scf.IndexSwitchOp)
        made: list[OrderedAccess] = []

        def after(accesses: Iterable[OrderedAccess], block: Block) -> list[OrderedAccess]:
            inner = _Pending(before := _Pending(pending))
            for access in accesses:
                before.add(access)
            self.visit(block, inner)
            return [access for space in inner.accesses.values() for access in space]

        if self.divergent is None and not self.accesses.thread_dependent.isdisjoint(control_values(op)):
            # This is the last place that all threads reach.
            self.wait_before(op, [each.anywhere() for inner in op.walk() for each in self.accesses[inner]], pending)
            self.divergent = op
        for block in blocks:
            made += after(() if is_branch else made, block)
        if not is_branch and level_of(op) != "workgroup" and (op.parent is not None or len(blocks) > 1):
            # The iterations of a `forall` are independent, but one workgroup runs them with the same scratch memory.
            carried = [each for each in made if not isinstance(op, ForallOp) or each.root.space == "workgroup"]
            for block in blocks:
                after((each.on_earlier_trips(op) for each in carried), block)
        for access in made:
            pending.add(access)
        if self.divergent is op:
            self.divergent = None

    def visit(self, block: Block, pending: _Pending) -> None:
        for op in list(block.ops):
            is_mask = isinstance(op, more_vector.MaskOp)
            if isinstance(op, gpu.BarrierOp) and barrier_scope(op) == "workgroup":
                pending.fence(fenced_spaces(op))
            if accesses := self.accesses[op.masked if is_mask else op]:
                self.wait_before(op, accesses, pending)
                for access in accesses:
                    pending.add(access)
            if op.regions and not is_mask:
                self.visit_blocks(op, pending)

    def wait_before(self, op: Operation, accesses: Iterable[OrderedAccess], pending: _Pending) -> None:
        if not (spaces := sorted({each.root.space for each in accesses if pending.races_with(each)})):
            return
        if self.divergent:
            reason = "it needs a barrier after an earlier access, but not all threads may get here"
            note = note_at(self.divergent, "the path through this op depends on the thread")
            raise PassError(error_at(op, f"cannot distribute '{op.name}': {reason}", note))
        fence = barrier(*spaces)
        fence.location = op.location
        Rewriter.insert_op(fence, InsertPoint.before(op))
        pending.fence(spaces)
