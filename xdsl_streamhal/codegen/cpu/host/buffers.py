"""Buffers of every dialect: allocation, subspans, and access from the host."""

from __future__ import annotations

from typing import Any, NamedTuple

from xdsl.ir import Operation, SSAValue

from xdsl_streamhal.codegen.cpu.emit.arithmetic import llvm_type, to_word
from xdsl_streamhal.codegen.cpu.emit.vectors import in_memory
from xdsl_streamhal.codegen.cpu.frontend.scalars import element_type
from xdsl_streamhal.codegen.cpu.host.translator import Slots, Translator, translates
from xdsl_streamhal.codegen.cpu.llvm.builder import Value
from xdsl_streamhal.codegen.cpu.llvm.types import I1, I8, I64, PTR, Type
from xdsl_streamhal.codegen.cpu.runtime import memory, transfers
from xdsl_streamhal.codegen.cpu.runtime.abi import BUFFER_SLOTS, READ_ONLY
from xdsl_streamhal.data.allocation import MAX_ALLOCATION_BYTES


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
    translator.require(op, is_inside)
    return part


def allocate(translator: Translator, op: Operation, size: Value) -> NativeBuffer:
    function, holder = translator.function, translator.holder()
    translator.require(op, size.compare("ule", MAX_ALLOCATION_BYTES))
    memory.release(holder.get())
    block = memory.allocate(function, size)
    holder.set(block)
    translator.require(op, block.differs(0))
    return NativeBuffer(memory.data_of(block).cast("ptrtoint", I64), size, block.cast("ptrtoint", I64), size.like(0))


def copy_of(translator: Translator, op: Operation, source: NativeBuffer) -> NativeBuffer:
    copy = allocate(translator, op, source.size)
    translator.function.copy_bytes(copy.pointer, source.pointer, source.size)
    return copy


def _copy_bytes(target: NativeBuffer, source: NativeBuffer) -> Value | None:
    if (target.size <= transfers.SMALL_BYTES).known:
        return target.size.function.copy_bytes(target.pointer, source.pointer, target.size)
    return transfers.copy(target.pointer, source.pointer, target.size)


@translates("stream.resource.alloc", "stream.resource.alloca", "util.buffer.alloc", "hal_inline.buffer.allocate")
def _allocate(translator: Translator, op: Any) -> list[Slots]:
    size = op.allocation_size if op.name == "hal_inline.buffer.allocate" else op.storage_size
    buffer = allocate(translator, op, translator.integer(size))
    if op.name == "stream.resource.alloc" and not op.uninitialized:
        translator.function.set_bytes(buffer.pointer, 0, buffer.size)
    return [() if result.type.name == "stream.timepoint" else buffer for result in op.results]


@translates("util.buffer.slice", "hal_inline.buffer.allocate.initialized")
def _clone(translator: Translator, op: Any) -> list[Slots]:
    offset, length = (op.source_offset, op.result_size) if op.name == "util.buffer.slice" else (op.offset, op.length)
    return [copy_of(translator, op, checked_part(translator, op, op.source, offset, length))] * len(op.results)


@translates("stream.resource.dealloca", "util.buffer.dealloc")
def _deallocate(translator: Translator, op: Any) -> list[Slots]:
    """The memory goes back to the pool when its holder lets go, so a later use of it does no harm."""
    translator.require(op, buffer_of(translator, op.operand).size >= 0)
    return [()] * len(op.results)


@translates("stream.resource.release", "stream.resource.is_terminal")
def _is_last_owner(translator: Translator, op: Any) -> list[Slots]:
    return [(translator.function.constant(0, I1),)]


@translates("stream.resource.size", "util.buffer.size", "hal.buffer.length", "hal_inline.buffer.length")
def _size(translator: Translator, op: Any) -> list[Slots]:
    size = buffer_of(translator, op.operands[0]).size
    translator.require(op, size >= 0)
    return [(size,)]


@translates("hal_inline.buffer.storage", "hal.buffer_view.buffer", "hal_inline.buffer_view.buffer")
def _storage(translator: Translator, op: Any) -> list[Slots]:
    buffer = buffer_of(translator, op.operands[0])
    translator.require(op, buffer.size >= 0)
    return [buffer]


_SUBSPANS = {
    "stream.resource.subview": ("source", "source_offset", "result_size"),
    "stream.resource.try_map": ("source", "source_offset", "result_size"),
    "stream.file.constant": ("source", "source_offset", "source_length"),
    "util.buffer.subspan": ("source", "source_offset", "result_size"),
    "hal.buffer.subspan": ("source_buffer", "source_offset", "length"),
    "hal_inline.buffer.subspan": ("source_buffer", "source_offset", "length"),
    "hal_inline.buffer.wrap": ("source", "offset", "length"),
}


@translates(*_SUBSPANS)
def _subspan(translator: Translator, op: Any) -> list[Slots]:
    part = checked_part(translator, op, *(getattr(op, name) for name in _SUBSPANS[op.name]))
    return [(translator.function.constant(1, I1),), part] if op.name == "stream.resource.try_map" else [part]


@translates("stream.binding.subspan")
def _binding_subspan(translator: Translator, op: Any) -> list[Slots]:
    rest = buffer_of(translator, op.binding).size - translator.integer(op.byte_offset)
    return [checked_part(translator, op, op.binding, op.byte_offset, rest)]


def _stored_type(value: SSAValue) -> Type | None:
    type = in_memory(llvm_type(element_type(value.type)))
    return type if type.bits in (8, 16, 32, 64) else None


@translates("stream.resource.load", "util.buffer.load")
def _load(translator: Translator, op: Any) -> list[Slots]:
    if (type := _stored_type(op.result)) is None:
        return translator.leave_to_interpreter(op)
    length = translator.function.constant(type.bits // 8)
    value = checked_part(translator, op, op.source, op.source_offset, length).pointer.load(type)
    return [(value.resize(I1) if element_type(op.result.type) == "i1" else value,)]


@translates("stream.resource.store", "util.buffer.store")
def _store(translator: Translator, op: Any) -> list[Slots] | None:
    source = op.source if op.name == "util.buffer.store" else op.value
    if (type := _stored_type(source)) is None:
        return translator.leave_to_interpreter(op)
    target, is_inside = bytes_at(translator, op.target, op.target_offset, translator.function.constant(type.bits // 8))
    translator.require(op, is_inside & target.is_writable)
    value = translator.scalar(source)
    return target.pointer.store(value.resize(I8) if value.type == I1 else value)


@translates("stream.cmd.copy", "util.buffer.copy", "stream.file.read", "stream.file.write")
def _copy(translator: Translator, op: Any) -> list[Slots]:
    source, source_inside = bytes_at(translator, op.source, op.source_offset, op.length)
    target, target_inside = bytes_at(translator, op.target, op.target_offset, op.length)
    translator.attempt(op, source_inside & target_inside & target.is_writable, lambda: _copy_bytes(target, source))
    return [()] * len(op.results)


@translates("stream.cmd.fill", "util.buffer.fill")
def _fill(translator: Translator, op: Any) -> list[Slots] | None:
    pattern, length = (op.value, op.target_length) if op.name == "stream.cmd.fill" else (op.pattern, op.length)
    if (type := _stored_type(pattern)) is None:
        return translator.leave_to_interpreter(op)
    target, is_inside = bytes_at(translator, op.target, op.target_offset, length)
    repeated = to_word(translator.scalar(pattern)) * sum(1 << shift for shift in range(0, 64, type.bits))

    def fill() -> Value | None:
        if type == I8 and (target.size <= transfers.SMALL_BYTES).known:
            return translator.function.set_bytes(target.pointer, repeated.resize(I8), target.size)
        return transfers.fill(target.pointer, repeated, target.size)

    return translator.attempt(op, is_inside & target.is_writable & (target.size % (type.bits // 8)).equals(0), fill)
