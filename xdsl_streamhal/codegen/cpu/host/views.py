"""Buffer views: their checks, and tensors that enter and leave as views."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Operation

from xdsl_streamhal.codegen.abi import MAX_RANK, ViewSlot
from xdsl_streamhal.codegen.cpu import Unsupported
from xdsl_streamhal.codegen.cpu.host.buffers import IS_NULL, NativeBuffer, buffer_of, checked_part
from xdsl_streamhal.codegen.cpu.host.translator import RULES, Slots, Translator
from xdsl_streamhal.codegen.cpu.llvm.builder import Value
from xdsl_streamhal.codegen.cpu.llvm.types import F64, I32
from xdsl_streamhal.data.element_codes import DENSE_ROW_MAJOR, code_of, element_of_code
from xdsl_streamhal.data.elements import element_of
from xdsl_streamhal.dialects import hal, hal_inline, stream
from xdsl_streamhal.upstream.syntax import shape_of

_TOO_SMALL = "got a buffer that does not hold its shape"


def _view(buffer: NativeBuffer, code: Value, encoding: Value, shape: Sequence[Value]) -> Slots:
    if len(shape) > MAX_RANK:
        raise Unsupported(f"a view of rank {len(shape)}")
    return (*buffer, code, encoding, code.like(len(shape)), *shape, *[code.like(0)] * (MAX_RANK - len(shape)))


def holds_shape(size: Value, bits: Value, shape: Sequence[Value]) -> Value:
    """Whether so many bytes hold the elements. Their count is a float, which cannot wrap around."""
    holds, needed = size >= 0, bits.cast("sitofp", F64)
    for extent in shape:
        holds &= extent >= 0
        needed *= extent.cast("sitofp", F64)
    return holds & (needed <= size.cast("sitofp", F64) * 8)


@RULES.add
def _assertion(translator: Translator, op: hal.BufferViewAssertOp | hal_inline.BufferViewAssertOp) -> None:
    """Element types that differ but are compatible are left to the interpreter."""
    view, encoding = translator.values[op.buffer_view], translator.integer(op.encoding_type)
    holds = view[ViewSlot.RANK].equals(len(op.shape)) & view[ViewSlot.ELEMENT_TYPE].equals(
        translator.integer(op.element_type)
    )
    holds &= encoding.equals(0) | encoding.equals(view[ViewSlot.ENCODING])
    for actual, expected in zip(view[ViewSlot.DIMS :], op.shape, strict=False):
        holds &= actual.equals(translator.integer(expected))
    translator.attempt(
        op, holds, f"failed for {op.message.data}: its shape or type is not the declared one", lambda: None
    )


@RULES.add
def _dimension(translator: Translator, op: hal.BufferViewDimOp | hal_inline.BufferViewDimOp) -> list[Slots]:
    view, dimension = translator.values[op.buffer_view], op.index.value.data
    if dimension not in range(MAX_RANK):
        return translator.leave_to_interpreter(op)
    translator.require(op, view[ViewSlot.RANK] > dimension, f"got a view without dimension {dimension}")
    return [(view[ViewSlot.DIMS + dimension],)]


@RULES.add
def _rank(translator: Translator, op: hal.BufferViewRankOp | hal_inline.BufferViewRankOp) -> list[Slots]:
    return [(_field(translator, op, ViewSlot.RANK),)]


@RULES.add
def _element_type(
    translator: Translator, op: hal.BufferViewElementTypeOp | hal_inline.BufferViewElementTypeOp
) -> list[Slots]:
    return [(_field(translator, op, ViewSlot.ELEMENT_TYPE).resize(I32),)]


@RULES.add
def _encoding(
    translator: Translator, op: hal.BufferViewEncodingTypeOp | hal_inline.BufferViewEncodingTypeOp
) -> list[Slots]:
    return [(_field(translator, op, ViewSlot.ENCODING).resize(I32),)]


def _field(translator: Translator, op: Operation, slot: ViewSlot) -> Value:
    view = translator.values[op.operands[0]]
    translator.require(op, view[ViewSlot.RANK] >= 0, IS_NULL)
    return view[slot]


@RULES.add
def _create(translator: Translator, op: hal.BufferViewCreateOp | hal_inline.BufferViewCreateOp) -> list[Slots]:
    code = translator.integer(op.element_type)
    if code.known is None or (element := element_of_code(code.known)) is None:
        return translator.leave_to_interpreter(op)
    buffer = checked_part(translator, op, op.source_buffer, op.source_offset, op.source_length)
    shape = [translator.integer(extent) for extent in op.shape]
    translator.require(op, holds_shape(buffer.size, code.like(element.storage_bits), shape), _TOO_SMALL)
    return [_view(buffer, code, translator.integer(op.encoding_type), shape)]


@RULES.add
def _import(translator: Translator, op: stream.TensorImportOp) -> list[Slots]:
    buffer, size = buffer_of(translator, op.source), translator.integer(op.result_size)
    translator.require(op, buffer.contains(size.like(0), size), _TOO_SMALL)
    return [buffer]


@RULES.add
def _export(translator: Translator, op: stream.TensorExportOp) -> list[Slots]:
    buffer, size = buffer_of(translator, op.source), translator.integer(op.source_size)
    if op.result.type.name == "hal.buffer":
        translator.require(op, buffer.size >= 0, IS_NULL)
        return [buffer]
    dynamic = map(translator.integer, op.source_encoding_dims)
    shape = [next(dynamic) if extent == DYNAMIC_INDEX else size.like(extent) for extent in shape_of(op.source_encoding)]
    holds = buffer.contains(size.like(0), size)
    for extent in shape:
        holds &= extent >= 0
    translator.require(op, holds, _TOO_SMALL)
    code = size.like(code_of(element_of(op.source_encoding)))
    return [_view(buffer.part(size.like(0), size), code, size.like(DENSE_ROW_MAJOR), shape)]
