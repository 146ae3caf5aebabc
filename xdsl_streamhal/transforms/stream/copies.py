"""`stream-elide-copies` and `stream-emplace-results`. While resources are values, a copy equals its source."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from xdsl_streamhal.analysis.affinities import affinity_of
from xdsl_streamhal.analysis.host_code import host_functions, host_steps
from xdsl_streamhal.analysis.resources.storage import (
    is_resource,
    overwritten_by,
    overwritten_operands,
    with_views,
    without_views,
)
from xdsl_streamhal.dialects import hal, stream
from xdsl_streamhal.dialects.common.arguments import SizedValue, Tied
from xdsl_streamhal.dialects.stream.arguments import ResourceRange
from xdsl_streamhal.dialects.stream.types import Lifetime, lifetime_of
from xdsl_streamhal.transforms.host_rewriting import rewrite_host_code


def _may_change_outside(resource: SSAValue) -> bool:
    """Whether it is an imported buffer to which the program has another way."""
    source = without_views(resource).owner
    if not isinstance(source, stream.TensorImportOp):
        return False
    others = (use.operation for use in source.source.uses if use.operation is not source)
    asks_shape = hal.BufferViewAssertOp | hal.BufferViewDimOp | hal.BufferViewRankOp | hal.BufferViewElementTypeOp
    return not all(isinstance(op, asks_shape) for op in others)


def _keeps_bindings_apart(copy: SSAValue, source: SSAValue) -> bool:
    """A resource that a dispatch takes twice is one memory, so its kernel would read what it has written."""
    first = without_views(source)
    for name in with_views(copy):
        for op in (use.operation for use in name.uses if isinstance(use.operation, stream.AsyncDispatchOp)):
            others = [each for each in op.operands if each is not name and without_views(each) is first]
            if others and not {name, *others}.isdisjoint(overwritten_operands(op)):
                return True
    return False


@dataclass
class ElideCopy(RewritePattern):
    """A copy on one device is its source. `stream-copy-on-write` brings back those that a write needs."""

    has_one_device: bool

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: stream.AsyncCloneOp | stream.AsyncTransferOp, rewriter: PatternRewriter) -> None:
        is_staged = Lifetime.STAGING in (lifetime_of(op.source), lifetime_of(op.result))
        is_exported = any(
            isinstance(use.operation, stream.TensorExportOp) for name in with_views(op.result) for use in name.uses
        )
        if is_staged or is_exported or not self.has_one_device or _may_change_outside(op.source):
            return
        if _keeps_bindings_apart(op.result, op.source):
            return
        if op.source.type == op.result.type:
            rewriter.replace(op, [], [op.source])
        else:
            rewriter.replace(op, stream.AsyncCastOp(SizedValue(op.source, op.source_size), lifetime_of(op.result)))


@dataclass(frozen=True)
class ElideCopiesPass(ModulePass):
    """Removes clones and transfers that only give a value a second home."""

    name = "stream-elide-copies"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        steps = [each for function in host_functions(op) for each in host_steps(function)]
        ends = (each.target_affinity for each in steps if isinstance(each, stream.AsyncTransferOp))
        rewrite_host_code(op, [ElideCopy(len({*map(affinity_of, steps), *ends} - {None}) <= 1)])


def _operands_of(op: stream.AsyncDispatchOp) -> list[ResourceRange | SSAValue]:
    ranges = iter(op.access_ranges())

    def with_range(operand: SSAValue) -> ResourceRange:
        access = next(ranges)
        assert access.start is not None
        return ResourceRange(SizedValue(operand, access.resource_size), access.start, access.end, access.length)

    return [with_range(each) if is_resource(each) else each for each in op.resource_operands]


class EmplaceResult(RewritePattern):
    """A dispatch whose result is only copied into a larger resource writes it there in the first place."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: stream.AsyncUpdateOp, rewriter: PatternRewriter) -> None:
        dispatch = op.update.owner
        if not isinstance(dispatch, stream.AsyncDispatchOp) or dispatch.parent is not op.parent:
            return
        if len(dispatch.results) > 1 or not op.update.has_one_use() or overwritten_by(op.update):
            return
        reads = [without_views(each) for each in dispatch.resource_operands if is_resource(each)]
        if (
            dispatch.affinity != op.affinity
            or without_views(op.target) in reads
            or any(map(_may_change_outside, reads))
        ):
            return
        place = ResourceRange(SizedValue(op.target, op.target_size), op.target_offset, op.target_end, op.update_size)
        operands = [*_operands_of(dispatch), place]
        new = stream.AsyncDispatchOp(
            dispatch.entry_points.data, dispatch.workload, operands, [Tied(len(operands) - 1)], affinity=op.affinity
        )
        rewriter.replace(op, new)
        new.attributes, new.location = dispatch.attributes, dispatch.location
        rewriter.erase(dispatch)


@dataclass(frozen=True)
class EmplaceResultsPass(ModulePass):
    """Lets dispatches write the parts of a concatenation, and the caller's output storage, without a copy."""

    name = "stream-emplace-results"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite_host_code(op, [EmplaceResult()])
