"""Canonicalization patterns of `hal_inline`."""

from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from xdsl_streamhal.dialects import hal_inline, util
from xdsl_streamhal.dialects.common.arguments import size_of
from xdsl_streamhal.dialects.common.rewriting import (
    FoldKnownSize,
    are_equal,
    emit,
    emit_integer,
    emit_sum,
    forward,
)
from xdsl_streamhal.upstream.constants import constant_integer


class FoldSubspan(RewritePattern):
    """A view of everything is its source, and a view of a view is one view."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: hal_inline.BufferSubspanOp, rewriter: PatternRewriter, /) -> None:
        if constant_integer(op.source_offset) == 0 and are_equal(op.length, size_of(op.source_buffer)):
            forward(op, rewriter, op.source_buffer)
        elif isinstance(inner := op.source_buffer.owner, hal_inline.BufferSubspanOp):
            offset = emit_sum(inner.source_offset, op.source_offset, op, rewriter)
            forward(
                op, rewriter, emit(hal_inline.BufferSubspanOp(inner.source_buffer, offset, op.length), op, rewriter)
            )


class FoldStorage(RewritePattern):
    """The storage of a buffer that was just allocated or wrapped is already at hand."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: hal_inline.BufferStorageOp, rewriter: PatternRewriter, /) -> None:
        maker = op.buffer.owner
        if isinstance(maker, hal_inline.BufferAllocateOp | hal_inline.BufferAllocateInitializedOp):
            forward(op, rewriter, maker.storage)
        elif isinstance(maker, hal_inline.BufferWrapOp):
            size = emit(util.BufferSizeOp(maker.source), op, rewriter)
            forward(
                op, rewriter, emit(util.BufferSubspanOp(maker.source, size, maker.offset, maker.length), op, rewriter)
            )


class FoldSubspanIntoView(RewritePattern):
    """A buffer view takes its own range, so it can skip a subspan."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: hal_inline.BufferViewCreateOp, rewriter: PatternRewriter, /) -> None:
        if isinstance(subspan := op.source_buffer.owner, hal_inline.BufferSubspanOp):
            offset = emit_sum(subspan.source_offset, op.source_offset, op, rewriter)
            op.operands = [subspan.source_buffer, offset, *op.operands[2:]]
            rewriter.notify_op_modified(op)


class FoldViewQuery(RewritePattern):
    """A question about a view that was just created is answered by what it was created from."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        view = op.operands[0].owner
        if not isinstance(view, hal_inline.BufferViewCreateOp):
            return
        match op:
            case hal_inline.BufferViewBufferOp():
                covered = hal_inline.BufferSubspanOp(view.source_buffer, view.source_offset, view.source_length)
                forward(op, rewriter, emit(covered, op, rewriter))
            case hal_inline.BufferViewElementTypeOp():
                forward(op, rewriter, view.element_type)
            case hal_inline.BufferViewEncodingTypeOp():
                forward(op, rewriter, view.encoding_type)
            case hal_inline.BufferViewRankOp():
                forward(op, rewriter, emit_integer(len(view.shape), op.result.type, op, rewriter))
            case hal_inline.BufferViewDimOp() if op.index.value.data < len(view.shape):
                forward(op, rewriter, view.shape[op.index.value.data])


_VIEW_QUERIES = (
    hal_inline.BufferViewBufferOp,
    hal_inline.BufferViewDimOp,
    hal_inline.BufferViewElementTypeOp,
    hal_inline.BufferViewEncodingTypeOp,
    hal_inline.BufferViewRankOp,
)

PATTERNS: dict[type[Operation], tuple[RewritePattern, ...]] = {
    hal_inline.BufferLengthOp: (FoldKnownSize(),),
    hal_inline.BufferStorageOp: (FoldStorage(),),
    hal_inline.BufferSubspanOp: (FoldSubspan(),),
    hal_inline.BufferViewCreateOp: (FoldSubspanIntoView(),),
    **dict.fromkeys(_VIEW_QUERIES, (FoldViewQuery(),)),
}
