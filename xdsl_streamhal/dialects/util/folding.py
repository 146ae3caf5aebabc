"""Canonicalization patterns of `util`."""

from xdsl.dialects.builtin import DYNAMIC_INDEX, AnyFloat, ComplexType, IntegerType, StringAttr, TensorType, VectorType
from xdsl.ir import Attribute, Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from xdsl_streamhal.dialects.common.attributes import type_of
from xdsl_streamhal.dialects.common.rewriting import FoldKnownSize, FoldSubrange, emit_integer, forward
from xdsl_streamhal.dialects.util.buffers import BufferConstantOp, BufferSizeOp, BufferSubspanOp
from xdsl_streamhal.dialects.util.scalars import AlignOp, CastOp, RangeMaxOp, RangeMinOp, SizeOfOp, SwitchOp
from xdsl_streamhal.dialects.util.types import CompositeAttr
from xdsl_streamhal.upstream.constants import constant_integer


def _whole_bytes(type: Attribute | None) -> int | None:
    """The bytes of a value of this type, unless they depend on the target or on packing."""
    if isinstance(type, IntegerType | AnyFloat):
        return type.bitwidth // 8 if type.bitwidth in (8, 16, 32, 64) else None
    if isinstance(type, ComplexType):
        return None if (part := _whole_bytes(type.element_type)) is None else 2 * part
    if isinstance(type, TensorType | VectorType) and DYNAMIC_INDEX not in type.get_shape():
        return None if (element := _whole_bytes(type.element_type)) is None else element * type.element_count()
    return None


def _byte_length(value: Attribute) -> int | None:
    if isinstance(value, CompositeAttr):
        return value.total_length.data
    if isinstance(value, StringAttr):
        return len(value.data.encode())
    return _whole_bytes(type_of(value))


class FoldConstantSize(RewritePattern):
    """The size of a constant buffer is a constant."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: BufferSizeOp, rewriter: PatternRewriter, /) -> None:
        constant = op.operand.owner
        if isinstance(constant, BufferConstantOp) and (length := _byte_length(constant.value)) is not None:
            forward(op, rewriter, emit_integer(length, op.result.type, op, rewriter))


class FoldSizeOf(RewritePattern):
    """The size of a scalar of whole bytes is a constant."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: SizeOfOp, rewriter: PatternRewriter, /) -> None:
        if (length := _whole_bytes(op.sized_type)) is not None:
            forward(op, rewriter, emit_integer(length, op.size.type, op, rewriter))


class FoldAlign(RewritePattern):
    """Aligning a constant gives a constant, and aligning what is aligned changes nothing."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: AlignOp, rewriter: PatternRewriter, /) -> None:
        alignment, inner = constant_integer(op.alignment), op.value.owner
        if alignment is None or alignment <= 0 or alignment.bit_count() != 1:
            return
        if (value := constant_integer(op.value)) is not None:
            forward(op, rewriter, emit_integer((value + alignment - 1) & -alignment, op.result.type, op, rewriter))
        elif alignment == 1 or (
            isinstance(inner, AlignOp) and _is_stricter(constant_integer(inner.alignment), alignment)
        ):
            forward(op, rewriter, op.value)


def _is_stricter(alignment: int | None, other: int) -> bool:
    return alignment is not None and alignment >= other and alignment.bit_count() == 1


class FoldSwitch(RewritePattern):
    """A switch on a constant is the value that it selects."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: SwitchOp, rewriter: PatternRewriter, /) -> None:
        if (index := constant_integer(op.index)) is not None:
            forward(op, rewriter, op.values[index] if 0 <= index < len(op.values) else op.default_value)


class FoldIdentity(RewritePattern):
    """A cast to the same type, or the least or greatest of one value, is that value."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if len(set(op.operands)) == 1 and op.operands[0].type == op.results[0].type:
            forward(op, rewriter, op.operands[0])


PATTERNS: dict[type[Operation], tuple[RewritePattern, ...]] = {
    AlignOp: (FoldAlign(),),
    BufferSizeOp: (FoldKnownSize(), FoldConstantSize()),
    BufferSubspanOp: (FoldSubrange(),),
    CastOp: (FoldIdentity(),),
    RangeMaxOp: (FoldIdentity(),),
    RangeMinOp: (FoldIdentity(),),
    SizeOfOp: (FoldSizeOf(),),
    SwitchOp: (FoldSwitch(),),
}
