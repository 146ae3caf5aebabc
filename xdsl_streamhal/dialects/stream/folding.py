"""Canonicalization patterns of `stream`."""

from xdsl.dialects.builtin import DenseArrayBase, i32
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from xdsl_streamhal.dialects.common.rewriting import FoldKnownSize, FoldSubrange, emit, forward
from xdsl_streamhal.dialects.stream.async_execution import AsyncExecuteOp
from xdsl_streamhal.dialects.stream.commands import CmdExecuteOp
from xdsl_streamhal.dialects.stream.files import FileReadOp, FileWriteOp
from xdsl_streamhal.dialects.stream.resources import (
    ResourceAllocaOp,
    ResourceDeallocaOp,
    ResourceSizeOp,
    ResourceSubviewOp,
)
from xdsl_streamhal.dialects.stream.timepoints import TimepointAwaitOp, TimepointImmediateOp, TimepointJoinOp


def _is_immediate(timepoint: SSAValue | None) -> bool:
    return timepoint is not None and isinstance(timepoint.owner, TimepointImmediateOp)


class SimplifyJoin(RewritePattern):
    """A join needs no timepoint twice, and none that has been reached. A join of one is that one."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: TimepointJoinOp, rewriter: PatternRewriter, /) -> None:
        pending = [timepoint for timepoint in dict.fromkeys(op.await_timepoints) if not _is_immediate(timepoint)]
        if not pending:
            forward(op, rewriter, emit(TimepointImmediateOp(), op, rewriter))
        elif len(pending) == 1:
            forward(op, rewriter, pending[0])
        elif len(pending) < len(op.await_timepoints):
            forward(op, rewriter, emit(TimepointJoinOp(pending), op, rewriter))


class FoldImmediateAwait(RewritePattern):
    """Awaiting a timepoint that has been reached gives the resources at once."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: TimepointAwaitOp, rewriter: PatternRewriter, /) -> None:
        if _is_immediate(op.await_timepoint):
            forward(op, rewriter, *op.resource_operands)


class DropImmediateWait(RewritePattern):
    """Work need not wait for a timepoint that has been reached. It is for ops whose last operand is that timepoint."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not op.operands or not _is_immediate(op.operands[-1]):
            return
        op.operands = op.operands[:-1]
        if isinstance(segments := op.properties.get("operandSegmentSizes"), DenseArrayBase):
            op.properties["operandSegmentSizes"] = DenseArrayBase.from_list(i32, [*segments.get_values()[:-1], 0])
        rewriter.notify_op_modified(op)


_WAITING_OPS = (AsyncExecuteOp, CmdExecuteOp, FileReadOp, FileWriteOp, ResourceAllocaOp, ResourceDeallocaOp)

PATTERNS: dict[type[Operation], tuple[RewritePattern, ...]] = {
    ResourceSizeOp: (FoldKnownSize(),),
    ResourceSubviewOp: (FoldSubrange(),),
    TimepointAwaitOp: (FoldImmediateAwait(),),
    TimepointJoinOp: (SimplifyJoin(),),
    **dict.fromkeys(_WAITING_OPS, (DropImmediateWait(),)),
}
