"""Buffer views: their checks, and tensors that enter and leave as views."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import DYNAMIC_INDEX

from xdsl_streamhal.codegen.cpu import Unsupported
from xdsl_streamhal.codegen.cpu.host.buffers import NativeBuffer, buffer_of, checked_part
from xdsl_streamhal.codegen.cpu.host.translator import Slots, Translator, translates
from xdsl_streamhal.codegen.cpu.llvm.builder import Value
from xdsl_streamhal.codegen.cpu.llvm.types import F64, I32
from xdsl_streamhal.codegen.cpu.runtime.abi import MAX_RANK, ViewSlot
from xdsl_streamhal.data.element_codes import DENSE_ROW_MAJOR, code_of, element_of_code
from xdsl_streamhal.data.elements import element_of
from xdsl_streamhal.interpreter.shapes import static_shape


def _both(name: str) -> tuple[str, str]:
    return f"hal.buffer_view.{name}", f"hal_inline.buffer_view.{name}"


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


@translates(*_both("assert"))
def _assertion(translator: Translator, op: Any) -> None:
    """Element types that differ but are compatible are left to the interpreter."""
    view, encoding = translator.values[op.buffer_view], translator.integer(op.encoding_type)
    holds = view[ViewSlot.RANK].equals(len(op.shape)) & view[ViewSlot.ELEMENT_TYPE].equals(
        translator.integer(op.element_type)
    )
    holds &= encoding.equals(0) | encoding.equals(view[ViewSlot.ENCODING])
    for actual, expected in zip(view[ViewSlot.DIMS :], op.shape, strict=False):
        holds &= actual.equals(translator.integer(expected))
    translator.attempt(op, holds, lambda: None)


@translates(*_both("dim"))
def _dimension(translator: Translator, op: Any) -> list[Slots]:
    view, dimension = translator.values[op.buffer_view], op.index.value.data
    if dimension not in range(MAX_RANK):
        return translator.leave_to_interpreter(op)
    translator.require(op, view[ViewSlot.RANK] > dimension)
    return [(view[ViewSlot.DIMS + dimension],)]


@translates(*_both("rank"), *_both("element_type"), *_both("encoding_type"))
def _property(translator: Translator, op: Any) -> list[Slots]:
    view, name = translator.values[op.buffer_view], op.name.rpartition(".")[2]
    translator.require(op, view[ViewSlot.RANK] >= 0)
    if name == "rank":
        return [(view[ViewSlot.RANK],)]
    return [(view[ViewSlot.ELEMENT_TYPE if name == "element_type" else ViewSlot.ENCODING].resize(I32),)]


@translates(*_both("create"))
def _create(translator: Translator, op: Any) -> list[Slots]:
    code = translator.integer(op.element_type)
    if code.known is None or (element := element_of_code(code.known)) is None:
        return translator.leave_to_interpreter(op)
    buffer = checked_part(translator, op, op.source_buffer, op.source_offset, op.source_length)
    shape = [translator.integer(extent) for extent in op.shape]
    translator.require(op, holds_shape(buffer.size, code.like(element.storage_bits), shape))
    return [_view(buffer, code, translator.integer(op.encoding_type), shape)]


@translates("stream.tensor.import")
def _import(translator: Translator, op: Any) -> list[Slots]:
    buffer, size = buffer_of(translator, op.source), translator.integer(op.result_size)
    translator.require(op, buffer.contains(size.like(0), size))
    return [buffer]


@translates("stream.tensor.export")
def _export(translator: Translator, op: Any) -> list[Slots]:
    buffer, size = buffer_of(translator, op.source), translator.integer(op.source_size)
    if op.result.type.name == "hal.buffer":
        translator.require(op, buffer.size >= 0)
        return [buffer]
    dynamic = map(translator.integer, op.source_encoding_dims)
    shape = [
        next(dynamic) if extent == DYNAMIC_INDEX else size.like(extent) for extent in static_shape(op.source_encoding)
    ]
    holds = buffer.contains(size.like(0), size)
    for extent in shape:
        holds &= extent >= 0
    translator.require(op, holds)
    code = size.like(code_of(element_of(op.source_encoding)))
    return [_view(buffer.part(size.like(0), size), code, size.like(DENSE_ROW_MAJOR), shape)]
