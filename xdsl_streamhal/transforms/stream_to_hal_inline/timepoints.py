"""Timepoints vanish: each is 0, and waiting for one changes nothing."""

from __future__ import annotations

from xdsl.dialects.builtin import IntegerAttr, i64
from xdsl.pattern_rewriter import PatternRewriter

from xdsl_streamhal.dialects import stream, util
from xdsl_streamhal.transforms.conversion import ConversionPattern
from xdsl_streamhal.transforms.stream_to_hal_inline.storage import reached


class LowerTimepoint(ConversionPattern):
    """Everything that a timepoint could wait for has run."""

    def convert(self, op: stream.TimepointImmediateOp | stream.TimepointJoinOp, rewriter: PatternRewriter) -> None:
        rewriter.replace(op, [], [reached(rewriter)])


class LowerBarrier(ConversionPattern):
    """The resource is ready as it is."""

    def convert(self, op: stream.TimepointBarrierOp | stream.ResourceTransientsOp, rewriter: PatternRewriter) -> None:
        rewriter.replace(op, [], [op.resource, reached(rewriter)])


class LowerAwait(ConversionPattern):
    """The resources are ready as they are."""

    def convert(self, op: stream.TimepointAwaitOp, rewriter: PatternRewriter) -> None:
        rewriter.replace(op, [], op.resource_operands)


class LowerGlobal(ConversionPattern):
    """A global gets its converted type, and a timepoint starts as 0."""

    def convert(self, op: util.GlobalOp, rewriter: PatternRewriter) -> None:
        if isinstance(op.type, stream.TimepointType):
            op.initial_value = IntegerAttr(0, i64)
        op.properties["type"] = self.conversion.converted(op.type)
        rewriter.notify_op_modified(op)


PATTERNS = [LowerTimepoint, LowerBarrier, LowerAwait, LowerGlobal]
