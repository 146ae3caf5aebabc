"""Buffers of every dialect: allocation, subspans, and access from the host."""

from __future__ import annotations

from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from xdsl_streamhal.codegen.abi import BUFFER_SLOTS, READ_ONLY
from xdsl_streamhal.codegen.cpu.addresses import Address, Provenance
from xdsl_streamhal.codegen.cpu.emit.arithmetic import llvm_type, to_word
from xdsl_streamhal.codegen.cpu.emit.vectors import in_memory
from xdsl_streamhal.codegen.cpu.frontend.scalars import element_type
from xdsl_streamhal.codegen.cpu.host.translator import RULES, Slots, Translator
from xdsl_streamhal.codegen.cpu.llvm.builder import Value
from xdsl_streamhal.codegen.cpu.llvm.types import I1, I8, I64, PTR, Type
from xdsl_streamhal.codegen.cpu.runtime import memory, transfers
from xdsl_streamhal.data.allocation import MAX_ALLOCATION_BYTES
from xdsl_streamhal.dialects import hal, hal_inline, stream, util

OUT_OF_BOUNDS, IS_NULL = "is out of bounds, or uses a null buffer", "uses a null value"
_NO_MEMORY = "cannot allocate the memory that it needs"
_CANNOT_WRITE = "is out of bounds, or writes to read-only memory"


class NativeBuffer(NamedTuple):
    data: Value
    size: Value
    owner: Value
    flags: Value

    @property
    def pointer(self) -> Value:
        return self.data.cast("inttoptr", PTR)

    @property
    def is_writable(self) -> Value:
        return (self.flags & READ_ONLY).equals(0)

    def contains(self, offset: Value, length: Value) -> Value:
        return (offset >= 0) & (length >= 0) & (length <= self.size) & (offset <= self.size - length)

    def part(self, offset: Value, length: Value) -> NativeBuffer:
        return NativeBuffer(self.data + offset, length, self.owner, self.flags)


def buffer_of(translator: Translator, value: SSAValue) -> NativeBuffer:
    return NativeBuffer(*translator.values[value][:BUFFER_SLOTS])


def bytes_at(
    translator: Translator, buffer: SSAValue, offset: SSAValue, length: SSAValue | Value
) -> tuple[NativeBuffer, Value]:
    """A range of a buffer, and whether it is in bounds."""
    whole, start = buffer_of(translator, buffer), translator.integer(offset)
    count = length if isinstance(length, Value) else translator.integer(length)
    return whole.part(start, count), whole.contains(start, count)


def checked_part(
    translator: Translator, op: Operation, buffer: SSAValue, offset: SSAValue, length: SSAValue | Value
) -> NativeBuffer:
    part, is_inside = bytes_at(translator, buffer, offset, length)
    translator.require(op, is_inside, OUT_OF_BOUNDS)
    return part


def allocate(translator: Translator, op: Operation, size: Value) -> NativeBuffer:
    translator.require(op, size.compare("ule", MAX_ALLOCATION_BYTES), _NO_MEMORY)
    holder = translator.empty_holder()
    block = memory.allocate(translator.runtime, size)
    holder.store(block)
    translator.require(op, block.differs(0), _NO_MEMORY)
    translator.result.glue.allocations.append((size.known, translator.loop_depth > 0))
    data = Address(memory.data_of(block).cast("ptrtoint", I64), Provenance(is_allocated=True))
    return NativeBuffer(data, size, block.cast("ptrtoint", I64), size.like(0))


def copy_of(translator: Translator, op: Operation, source: NativeBuffer) -> NativeBuffer:
    copy = allocate(translator, op, source.size)
    translator.function.copy_bytes(copy.pointer, source.pointer, source.size)
    return copy


def _copy_bytes(translator: Translator, target: NativeBuffer, source: NativeBuffer) -> Value | None:
    if (target.size <= transfers.SMALL_BYTES).known:
        return target.size.function.copy_bytes(target.pointer, source.pointer, target.size)
    return transfers.copy(translator.runtime, target.pointer, source.pointer, target.size)


@RULES.add
def _allocate(
    translator: Translator,
    op: stream.ResourceAllocOp | stream.ResourceAllocaOp | util.BufferAllocOp | hal_inline.BufferAllocateOp,
) -> list[Slots]:
    size = op.allocation_size if isinstance(op, hal_inline.BufferAllocateOp) else op.storage_size
    buffer = allocate(translator, op, translator.integer(size))
    if isinstance(op, stream.ResourceAllocOp) and not op.uninitialized:
        translator.function.set_bytes(buffer.pointer, 0, buffer.size)
    return [() if result.type.name == "stream.timepoint" else buffer for result in op.results]


@RULES.add
def _clone(translator: Translator, op: util.BufferSliceOp | hal_inline.BufferAllocateInitializedOp) -> list[Slots]:
    offset, length = (
        (op.source_offset, op.result_size) if isinstance(op, util.BufferSliceOp) else (op.offset, op.length)
    )
    return [copy_of(translator, op, checked_part(translator, op, op.source, offset, length))] * len(op.results)


@RULES.add
def _deallocate(translator: Translator, op: stream.ResourceDeallocaOp | util.BufferDeallocOp) -> list[Slots]:
    """The memory goes back to the pool when its holder lets go, so a later use of it does no harm."""
    translator.require(op, buffer_of(translator, op.operand).size >= 0, IS_NULL)
    return [()] * len(op.results)


@RULES.add
def _is_last_owner(translator: Translator, op: stream.ResourceReleaseOp | stream.ResourceIsTerminalOp) -> list[Slots]:
    return [(translator.function.constant(0, I1),)]


@RULES.add
def _size(
    translator: Translator,
    op: stream.ResourceSizeOp | util.BufferSizeOp | hal.BufferLengthOp | hal_inline.BufferLengthOp,
) -> list[Slots]:
    size = buffer_of(translator, op.operands[0]).size
    translator.require(op, size >= 0, IS_NULL)
    return [(size,)]


@RULES.add
def _storage(
    translator: Translator, op: hal_inline.BufferStorageOp | hal.BufferViewBufferOp | hal_inline.BufferViewBufferOp
) -> list[Slots]:
    buffer = buffer_of(translator, op.operands[0])
    translator.require(op, buffer.size >= 0, IS_NULL)
    return [buffer]


@RULES.add
def _subspan(translator: Translator, op: stream.ResourceSubviewOp | util.BufferSubspanOp) -> list[Slots]:
    return [checked_part(translator, op, op.source, op.source_offset, op.result_size)]


@RULES.add
def _hal_subspan(translator: Translator, op: hal.BufferSubspanOp | hal_inline.BufferSubspanOp) -> list[Slots]:
    return [checked_part(translator, op, op.source_buffer, op.source_offset, op.length)]


@RULES.add
def _map(translator: Translator, op: stream.ResourceTryMapOp) -> list[Slots]:
    part = checked_part(translator, op, op.source, op.source_offset, op.result_size)
    return [(translator.function.constant(1, I1),), part]


@RULES.add
def _file(translator: Translator, op: stream.FileConstantOp) -> list[Slots]:
    return [checked_part(translator, op, op.source, op.source_offset, op.source_length)]


@RULES.add
def _wrap(translator: Translator, op: hal_inline.BufferWrapOp) -> list[Slots]:
    return [checked_part(translator, op, op.source, op.offset, op.length)]


@RULES.add
def _binding_subspan(translator: Translator, op: stream.BindingSubspanOp) -> list[Slots]:
    rest = buffer_of(translator, op.binding).size - translator.integer(op.byte_offset)
    return [checked_part(translator, op, op.binding, op.byte_offset, rest)]


def _stored_type(value: SSAValue) -> Type | None:
    type = in_memory(llvm_type(element_type(value.type)))
    return type if type.bits in (8, 16, 32, 64) else None


@RULES.add
def _load(translator: Translator, op: stream.ResourceLoadOp | util.BufferLoadOp) -> list[Slots]:
    if (type := _stored_type(op.result)) is None:
        return translator.leave_to_interpreter(op)
    length = translator.function.constant(type.bits // 8)
    value = checked_part(translator, op, op.source, op.source_offset, length).pointer.load(type)
    return [(value.resize(I1) if element_type(op.result.type) == "i1" else value,)]


@RULES.add
def _store(translator: Translator, op: stream.ResourceStoreOp | util.BufferStoreOp) -> list[Slots] | None:
    source = op.source if isinstance(op, util.BufferStoreOp) else op.value
    if (type := _stored_type(source)) is None:
        return translator.leave_to_interpreter(op)
    target, is_inside = bytes_at(translator, op.target, op.target_offset, translator.function.constant(type.bits // 8))
    translator.require(op, is_inside & target.is_writable, _CANNOT_WRITE)
    value = translator.scalar(source)
    return target.pointer.store(value.resize(I8) if value.type == I1 else value)


@RULES.add
def _copy(
    translator: Translator, op: stream.CmdCopyOp | util.BufferCopyOp | stream.FileReadOp | stream.FileWriteOp
) -> list[Slots]:
    source, source_inside = bytes_at(translator, op.source, op.source_offset, op.length)
    target, target_inside = bytes_at(translator, op.target, op.target_offset, op.length)
    fits = source_inside & target_inside & target.is_writable
    translator.attempt(op, fits, _CANNOT_WRITE, lambda: _copy_bytes(translator, target, source))
    return [()] * len(op.results)


@RULES.add
def _fill(translator: Translator, op: stream.CmdFillOp | util.BufferFillOp) -> list[Slots] | None:
    pattern, length = (op.value, op.target_length) if isinstance(op, stream.CmdFillOp) else (op.pattern, op.length)
    if (type := _stored_type(pattern)) is None:
        return translator.leave_to_interpreter(op)
    target, is_inside = bytes_at(translator, op.target, op.target_offset, length)
    repeated = to_word(translator.scalar(pattern)) * sum(1 << shift for shift in range(0, 64, type.bits))

    def fill() -> Value | None:
        if type == I8 and (target.size <= transfers.SMALL_BYTES).known:
            return translator.function.set_bytes(target.pointer, repeated.resize(I8), target.size)
        return transfers.fill(translator.runtime, target.pointer, repeated, target.size)

    fits = is_inside & target.is_writable & (target.size % (type.bits // 8)).equals(0)
    return translator.attempt(op, fits, f"{_CANNOT_WRITE}, or splits its pattern", fill)
