"""What the canonicalization patterns of several dialects share."""

from xdsl.dialects import arith
from xdsl.dialects.builtin import IndexType, IntegerAttr, IntegerType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint

from xdsl_streamhal.dialects.common.arguments import size_of
from xdsl_streamhal.upstream.constants import constant_integer


def are_equal(first: SSAValue, second: SSAValue | None) -> bool:
    """Whether two integers are known to be equal."""
    if second is None or first is second:
        return first is second
    return (value := constant_integer(first)) is not None and value == constant_integer(second)


def emit(op: Operation, replaced: Operation, rewriter: PatternRewriter) -> SSAValue:
    """Inserts an op with the location of the one that it helps to replace, and gives its result."""
    op.location = replaced.location
    rewriter.insert(op, InsertPoint.before(replaced))
    return op.results[0]


def emit_integer(value: int, type: Attribute, replaced: Operation, rewriter: PatternRewriter) -> SSAValue:
    assert isinstance(type, IntegerType | IndexType)
    return emit(arith.ConstantOp(IntegerAttr(value, type, truncate_bits=True)), replaced, rewriter)


def emit_sum(first: SSAValue, second: SSAValue, replaced: Operation, rewriter: PatternRewriter) -> SSAValue:
    return emit(arith.AddiOp(first, second), replaced, rewriter)


def forward(op: Operation, rewriter: PatternRewriter, *values: SSAValue) -> None:
    """Replaces an op by values that exist."""
    rewriter.replace(op, [], values)


class FoldKnownSize(RewritePattern):
    """A size query of a buffer whose maker gives its size is that size."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if (size := size_of(op.operands[0])) is not None:
            forward(op, rewriter, size)


class FoldSubrange(RewritePattern):
    """A view of everything is its source, and a view of a view is one view.

    It is for ops whose operands are a source, its size, an offset and a length.
    """

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        source, source_size, offset, length = op.operands
        if constant_integer(offset) == 0 and are_equal(length, source_size):
            forward(op, rewriter, source)
        elif isinstance(inner := source.owner, type(op)):
            base, base_size, base_offset, _ = inner.operands
            operands = [base, base_size, emit_sum(base_offset, offset, op, rewriter), length]
            view = op.create(operands=operands, result_types=op.result_types, attributes=op.attributes)
            forward(op, rewriter, emit(view, op, rewriter))
