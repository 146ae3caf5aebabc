"""Tensors that enter and leave the program, and the `hal` ops that describe them."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.dialects import arith, cf
from xdsl.dialects.builtin import DYNAMIC_INDEX, TensorType, UnrealizedConversionCastOp, i32
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter

from xdsl_streamhal.dialects import hal, hal_inline, stream, util
from xdsl_streamhal.transforms.building import constant
from xdsl_streamhal.transforms.conversion import ConversionPattern
from xdsl_streamhal.transforms.stream_to_hal_inline.storage import hal_buffer, host_storage, like


def _cast(value: SSAValue, type_: Attribute, rewriter: PatternRewriter) -> SSAValue:
    """A tensor at the boundary stands for a buffer view."""
    return (
        value if value.type == type_ else rewriter.insert(UnrealizedConversionCastOp.get([value], [type_])).results[0]
    )


def _view(
    resource: SSAValue, size: SSAValue, encoding: Attribute, sizes: Iterator[SSAValue], rewriter: PatternRewriter
) -> SSAValue:
    assert isinstance(encoding, TensorType)
    buffer, offset = hal_buffer(resource, size, rewriter), constant(rewriter, 0)
    element_type = constant(rewriter, hal.element_type_code(encoding.element_type), i32)
    encoding_type = constant(rewriter, hal.DENSE_ROW_MAJOR, i32)
    shape = [next(sizes) if each == DYNAMIC_INDEX else constant(rewriter, each) for each in encoding.get_shape()]
    return rewriter.insert(
        hal_inline.BufferViewCreateOp(buffer, offset, size, element_type, encoding_type, shape)
    ).result


class LowerImport(ConversionPattern):
    """The resource is the caller's buffer."""

    def convert(self, op: stream.TensorImportOp, rewriter: PatternRewriter) -> None:
        buffer = op.source
        if not isinstance(buffer.type, hal.BufferType | util.BufferType):
            buffer = rewriter.insert(
                hal_inline.BufferViewBufferOp(_cast(buffer, hal.BufferViewType(), rewriter))
            ).result
        rewriter.replace(op, [], [like(op.result, buffer, op.result_size, rewriter)])


class LowerExport(ConversionPattern):
    """The caller gets the buffer, or a view of it."""

    def convert(self, op: stream.TensorExportOp, rewriter: PatternRewriter) -> None:
        if isinstance(op.result.type, hal.BufferType | util.BufferType):
            result = like(op.result, op.source, op.source_size, rewriter)
        else:
            view = _view(op.source, op.source_size, op.source_encoding, iter(op.source_encoding_dims), rewriter)
            result = _cast(view, op.result.type, rewriter)
        rewriter.replace(op, [], [result])


class LowerTrace(ConversionPattern):
    """Each traced resource is shown through a view."""

    def convert(self, op: stream.TensorTraceOp, rewriter: PatternRewriter) -> None:
        sizes, traced = (
            iter(op.resource_encoding_dims),
            zip(op.resources, op.resource_sizes, op.resource_encodings, strict=True),
        )
        views = [_view(resource, size, encoding, sizes, rewriter) for resource, size, encoding in traced]
        rewriter.replace(op, hal_inline.BufferViewTraceOp(op.key, views))


class LowerTypeCode(ConversionPattern):
    """The codes of element types and encodings are constants."""

    def convert(self, op: hal.ElementTypeOp | hal.EncodingTypeOp, rewriter: PatternRewriter) -> None:
        code = hal.element_type_code(op.type) if isinstance(op, hal.ElementTypeOp) else hal.DENSE_ROW_MAJOR
        rewriter.replace(op, [], [constant(rewriter, code, i32)])


_TWINS: dict[type[Operation], type[Operation]] = {
    hal.BufferSubspanOp: hal_inline.BufferSubspanOp,
    hal.BufferLengthOp: hal_inline.BufferLengthOp,
    hal.BufferViewCreateOp: hal_inline.BufferViewCreateOp,
    hal.BufferViewAssertOp: hal_inline.BufferViewAssertOp,
    hal.BufferViewBufferOp: hal_inline.BufferViewBufferOp,
    hal.BufferViewElementTypeOp: hal_inline.BufferViewElementTypeOp,
    hal.BufferViewEncodingTypeOp: hal_inline.BufferViewEncodingTypeOp,
    hal.BufferViewRankOp: hal_inline.BufferViewRankOp,
    hal.BufferViewDimOp: hal_inline.BufferViewDimOp,
    hal.BufferViewTraceOp: hal_inline.BufferViewTraceOp,
}


class UseInlineTwin(ConversionPattern):
    """These `hal` ops have a twin with the same operands and properties."""

    op_types = tuple(_TWINS)

    def convert(self, op: Operation, rewriter: PatternRewriter) -> None:
        twin = _TWINS[type(op)].create(
            operands=op.operands, result_types=op.result_types, properties=op.properties, attributes=op.attributes
        )
        rewriter.replace(op, twin)


class LowerBufferAccess(ConversionPattern):
    """A `hal` load or store works on the buffer's storage."""

    def convert(self, op: hal.BufferLoadOp | hal.BufferStoreOp, rewriter: PatternRewriter) -> None:
        *_, buffer, offset = op.operands
        type_ = op.result.type if isinstance(op, hal.BufferLoadOp) else op.value.type
        storage = host_storage(buffer, rewriter)
        place = (
            storage,
            rewriter.insert(util.BufferSizeOp(storage)).result,
            offset,
            rewriter.insert(util.SizeOfOp(type_)).size,
        )
        access = (
            util.BufferLoadOp(*place, type_)
            if isinstance(op, hal.BufferLoadOp)
            else util.BufferStoreOp(op.value, *place)
        )
        rewriter.replace(op, access)


class LowerBufferAssert(ConversionPattern):
    """Host memory is fit for every use, so only the length is left to check."""

    def convert(self, op: hal.BufferAssertOp, rewriter: PatternRewriter) -> None:
        length = rewriter.insert(hal_inline.BufferLengthOp(op.buffer)).result
        is_enough = rewriter.insert(arith.CmpiOp(length, op.minimum_length, "uge"))
        rewriter.replace(op, cf.AssertOp(is_enough, f"{op.message.data}: the buffer is too small"))


PATTERNS = [LowerImport, LowerExport, LowerTrace, LowerTypeCode, UseInlineTwin, LowerBufferAccess, LowerBufferAssert]
