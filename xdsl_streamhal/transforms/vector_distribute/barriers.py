"""Keeps a kernel's accesses to memory in order once different threads make them.

On whole vectors, a read sees the write before it. Across threads it does only behind a barrier. Different arguments
are taken not to overlap.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from xdsl.dialects import arith, gpu, memref, scf
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from xdsl_streamhal.analysis.memory_roots import READS, WRITES, is_only_read, is_private, root_of
from xdsl_streamhal.analysis.other_phases import THREAD_OPS
from xdsl_streamhal.analysis.symbols import constant_integer
from xdsl_streamhal.analysis.workgroups import WorkgroupShape
from xdsl_streamhal.dialects.vector_ext import Layout
from xdsl_streamhal.upstream import vector as more_vector
from xdsl_streamhal.upstream.gpu import barrier, barrier_scope, fenced_spaces, is_workgroup_memory
from xdsl_streamhal.upstream.syntax import shape_of

_MAX_INDEX_DEPTH = 6


class _Range(NamedTuple):
    """The indices from `start` up to `stop`, after a sum of multiples of values. Without terms, nothing is known."""

    terms: frozenset[tuple[SSAValue, int]] | None
    start: float = 0
    stop: float = 0

    def misses(self, other: _Range) -> bool:
        is_comparable = self.terms is not None and self.terms == other.terms
        return is_comparable and (self.stop <= other.start or other.stop <= self.start)

    def hull(self, other: _Range) -> _Range:
        terms = self.terms if self.terms == other.terms else None
        return _Range(terms, min(self.start, other.start), max(self.stop, other.stop))


@dataclass(frozen=True)
class _Access:
    memory: SSAValue
    is_write: bool
    ranges: tuple[_Range, ...] = ()
    """Empty if the place is not known."""
    owners: Hashable | None = None
    """Equal for two accesses in which each element goes to the same first thread."""
    has_copies: bool = True
    is_from_earlier_trip: bool = False

    def misses(self, other: _Access) -> bool:
        return self.memory is other.memory and any(map(_Range.misses, self.ranges, other.ranges))

    def races_with(self, later: _Access) -> bool:
        if not (self.is_write or later.is_write) or self.misses(later):
            return False
        readers_share = any(each.has_copies and not each.is_write for each in (self, later))
        if self.owners is None or self.owners != later.owners or readers_share:
            return True
        # A loop that works through memory tile by tile is taken at its word, unless the tiles are seen to overlap.
        return self.is_from_earlier_trip and bool(self.ranges) and all(each.terms is not None for each in self.ranges)


class _Cluster(NamedTuple):
    """One access, or two clusters of one weight within a hull that most later accesses miss."""

    hull: _Access
    weight: int = 1
    halves: tuple[_Cluster, ...] = ()

    def joined(self, other: _Cluster) -> _Cluster:
        ranges = map(_Range.hull, self.hull.ranges, other.hull.ranges) if self.hull.memory is other.hull.memory else ()
        return _Cluster(replace(self.hull, ranges=tuple(ranges)), 2 * self.weight, (self, other))

    def races_with(self, later: _Access) -> bool:
        if not self.halves:
            return self.hull.races_with(later)
        return not self.hull.misses(later) and any(each.races_with(later) for each in self.halves)


class _Pending:
    """The accesses of one block since its last barrier. Until it has one, those of `outer` count too."""

    def __init__(self, outer: _Pending | None = None) -> None:
        self.accesses: dict[str, dict[_Access, None]] = {"global": {}, "workgroup": {}}
        self._clusters: dict[tuple[SSAValue, bool], list[_Cluster]] = {}
        self._outer, self._fenced = outer, set()

    def add(self, access: _Access) -> None:
        if access not in (known := self.accesses[_space(access.memory)]):
            known[access] = None
            clusters, new = self._clusters.setdefault((root_of(access.memory), access.is_write), []), _Cluster(access)
            while clusters and clusters[-1].weight == new.weight:
                new = clusters.pop().joined(new)
            clusters.append(new)

    def races_with(self, later: _Access) -> bool:
        groups = (self._clusters.get((root_of(later.memory), is_write), ()) for is_write in {True, not later.is_write})
        if any(cluster.races_with(later) for group in groups for cluster in group):
            return True
        return self._outer is not None and _space(later.memory) not in self._fenced and self._outer.races_with(later)

    def fence(self, spaces: list[str]) -> None:
        self._fenced.update(spaces)
        self.accesses.update({space: {} for space in spaces})
        self._clusters = {key: group for key, group in self._clusters.items() if _space(key[0]) not in spaces}


def order_accesses(function: Operation, layouts: Mapping[SSAValue, Layout], workgroup: WorkgroupShape) -> None:
    """Adds the barriers. A kernel that asks for its thread's id may diverge, and is left to its author."""
    if workgroup.threads > 1 and not any(op.name in THREAD_OPS for op in function.walk()):
        _Orderer(layouts, workgroup).visit_blocks(function, _Pending())


def _space(memory: SSAValue) -> str:
    return "workgroup" if is_workgroup_memory(memory.type) else "global"


class _Orderer:
    def __init__(self, layouts: Mapping[SSAValue, Layout], workgroup: WorkgroupShape) -> None:
        self.layouts, self.workgroup = layouts, workgroup
        self.is_shared: dict[SSAValue, bool] = {}

    def visit_blocks(self, op: Operation, pending: _Pending) -> None:
        """Any of the blocks may not run, so a barrier in one orders nothing after the op."""
        blocks = [block for region in op.regions for block in region.blocks]
        is_branch = isinstance(op, scf.IfOp | scf.IndexSwitchOp)
        made: list[_Access] = []

        def after(accesses: Iterable[_Access], block: Block) -> list[_Access]:
            inner = _Pending(before := _Pending(pending))
            for access in accesses:
                before.add(access)
            self.visit(block, inner)
            return [access for space in inner.accesses.values() for access in space]

        for block in blocks:
            made += after(() if is_branch else made, block)
        if not is_branch and (op.parent is not None or len(blocks) > 1):
            for block in blocks:
                after((_one_trip_earlier(each, op) for each in made), block)
        for access in made:
            pending.add(access)

    def visit(self, block: Block, pending: _Pending) -> None:
        for op in list(block.ops):
            if isinstance(op, gpu.BarrierOp) and barrier_scope(op) == "workgroup":
                pending.fence(fenced_spaces(op))
            elif op.regions and not isinstance(op, more_vector.MaskOp):
                self.visit_blocks(op, pending)
            elif accesses := list(self.accesses_of(op.masked if isinstance(op, more_vector.MaskOp) else op)):
                if spaces := sorted({_space(each.memory) for each in accesses if pending.races_with(each)}):
                    fence = barrier(*spaces)
                    fence.location = op.location
                    Rewriter.insert_op(fence, InsertPoint.before(op))
                    pending.fence(spaces)
                for access in accesses:
                    pending.add(access)

    def accesses_of(self, op: Any) -> Iterator[_Access]:
        if op.name not in READS and op.name not in WRITES and not isinstance(op, memref.CopyOp):
            return
        memories = [each for each in op.operands if each.type.name == "memref"]
        for memory, is_write in zip(memories, [op.name in WRITES, True], strict=False):
            if (root := root_of(memory)) not in self.is_shared:
                self.is_shared[root] = not is_private(root) and not is_only_read(root)
            if not self.is_shared[root]:
                continue
            if isinstance(op, more_vector.Transfer):
                yield self.transfer(op, is_write)
            else:
                indices = op.indices if isinstance(op, memref.LoadOp | memref.StoreOp) else ()
                yield _Access(memory, is_write, tuple(_range(each, 1) for each in indices))

    def transfer(self, op: more_vector.Transfer, is_write: bool) -> _Access:
        value = more_vector.transferred(op)
        layout = self.layouts.get(value)
        pairs = zip(more_vector.memory_dimensions(op), layout or Layout.replicated(shape_of(value.type)), strict=True)
        splits = {dimension: split for dimension, split in pairs if dimension is not None}
        ranges = tuple(_range(each, splits[at].size if at in splits else 1) for at, each in enumerate(op.indices))
        ownership = frozenset((at, each.ownership) for at, each in splits.items() if each.size > 1)
        owners = None if layout is None else (op.source, ranges, ownership)
        return _Access(
            op.source, is_write, ranges, owners, Layout(tuple(splits.values())).holders < self.workgroup.threads
        )


def _range(index: SSAValue, size: int) -> _Range:
    terms: dict[SSAValue, int] = {}

    def constant_part(value: SSAValue, factor: int, depth: int) -> int:
        if (number := constant_integer(value)) is not None:
            return number * factor
        op = value.owner
        if depth and isinstance(op, arith.AddiOp | arith.SubiOp):
            sign = -1 if isinstance(op, arith.SubiOp) else 1
            return constant_part(op.lhs, factor, depth - 1) + constant_part(op.rhs, factor * sign, depth - 1)
        if depth and isinstance(op, arith.MuliOp):
            for scaled, scale in ((op.lhs, op.rhs), (op.rhs, op.lhs)):
                if (number := constant_integer(scale)) is not None:
                    return constant_part(scaled, factor * number, depth - 1)
        terms[value] = terms.get(value, 0) + factor
        return 0

    start = constant_part(index, 1, _MAX_INDEX_DEPTH)
    return _Range(frozenset(each for each in terms.items() if each[1]), start, start + size)


def _one_trip_earlier(access: _Access, loop: Operation) -> _Access:
    """Where the access may have been on any earlier trip, as seen from the current one."""

    def varies(value: SSAValue) -> bool:
        return value.owner is not loop and loop.is_ancestor(value.owner)

    counter = loop.body.block.args[0] if isinstance(loop, scf.ForOp) else None
    step = constant_integer(loop.step) if isinstance(loop, scf.ForOp) else None

    def earlier(each: _Range) -> _Range:
        varying = {value: factor for value, factor in each.terms or () if varies(value)}
        if not varying:
            return each
        if counter is None or step is None or set(varying) != {counter}:
            return _Range(None)
        shift = varying[counter] * step
        return (
            each._replace(start=-math.inf, stop=each.stop - shift)
            if shift > 0
            else each._replace(start=each.start - shift, stop=math.inf)
        )

    ranges = () if varies(access.memory) else tuple(map(earlier, access.ranges))
    return access if ranges == access.ranges else replace(access, ranges=ranges, is_from_earlier_trip=True)
