"""The interpreter's values as slots, and back. Buffers cross without a copy, and stay alive on both sides."""

from __future__ import annotations

import ctypes
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from xdsl.ir import Attribute

from xdsl_streamhal.codegen.cpu import Unsupported
from xdsl_streamhal.codegen.cpu.host.kinds import SlotKind, kind_of
from xdsl_streamhal.codegen.cpu.llvm.types import wrapped
from xdsl_streamhal.codegen.cpu.runtime import memory, python
from xdsl_streamhal.codegen.cpu.runtime.abi import MAX_RANK, NULL_SIZE, READ_ONLY, WORD_BYTES, BufferSlot, ViewSlot
from xdsl_streamhal.codegen.cpu.runtime.library import Runtime
from xdsl_streamhal.data.elements import element_of
from xdsl_streamhal.interpreter.buffers import Buffer, BufferView, Device, Fence, Owner
from xdsl_streamhal.interpreter.machine import Machine

_BYTE = np.dtype(np.uint8)


def words_at(address: int, count: int) -> Any:
    return (ctypes.c_int64 * count).from_address(address)


def null_slots(kind: SlotKind) -> list[int]:
    slots = [0] * kind.slots
    slots[BufferSlot.SIZE] = NULL_SIZE
    if kind is SlotKind.VIEW:
        slots[ViewSlot.RANK] = NULL_SIZE
    return slots


def to_slots(value: Any, type: Attribute) -> list[int]:
    """The slots of a value, without an owner: the caller keeps the value alive."""
    kind = kind_of(type)
    if kind is SlotKind.SCALAR:
        return [wrapped(int(element_of(type).unsigned(value)), 64)]
    if not kind.is_counted:
        return []
    if value is None:
        return null_slots(kind)
    if kind is SlotKind.FENCE or (kind is SlotKind.VIEW and len(value.shape) > MAX_RANK):
        raise Unsupported(f"this {type} cannot be passed to native code")
    data = (value.buffer if kind is SlotKind.VIEW else value).data
    slots = [data.ctypes.data, data.size, 0, 0 if data.flags.writeable else READ_ONLY]
    if kind is SlotKind.VIEW:
        slots += [value.element_type, value.encoding, len(value.shape), *value.shape]
    return slots + [0] * (kind.slots - len(slots))


def to_owned_slots(runtime: Runtime, value: Any, type: Attribute) -> list[int]:
    """The same with a reference of their own, which whoever gets them must release."""
    slots = to_slots(value, type)
    if value is not None and kind_of(type).is_counted:
        block = runtime.hold(value.buffer if isinstance(value, BufferView) else value)
        if not block:
            raise MemoryError
        slots[BufferSlot.OWNER] = block
    return slots


def owners_in(slots: Sequence[int], types: Iterable[Attribute]) -> list[int]:
    return [part[BufferSlot.OWNER] for part, type in split(slots, types) if kind_of(type).is_counted]


def split(slots: Sequence[int], types: Iterable[Attribute]) -> list[tuple[Sequence[int], Attribute]]:
    parts, start = list[tuple[Sequence[int], Attribute]](), 0
    for type in types:
        stop = start + kind_of(type).slots
        parts.append((slots[start:stop], type))
        start = stop
    return parts


def from_slots(runtime: Runtime, slots: Sequence[int], type: Attribute) -> Any:
    kind = kind_of(type)
    if kind is SlotKind.SCALAR:
        element = element_of(type)
        return element.from_bits(np.int64(slots[0]).astype(element.unsigned_dtype))
    if not kind.is_counted:
        return Machine.immediate if kind is SlotKind.TIMEPOINT else Device()
    if slots[BufferSlot.SIZE] == NULL_SIZE:
        return None
    if kind is SlotKind.FENCE:
        return Fence(signaled=bool(words_at(slots[BufferSlot.DATA], 1)[0]))
    data, size, block, flags = slots[: len(BufferSlot)]
    length = ctypes.c_int64(size)
    array = runtime.new_array(
        block, data, _BYTE, 1, ctypes.addressof(length), 0 if flags & READ_ONLY else python.WRITEABLE
    )
    buffer = Buffer(array, _owner_of(block))
    if kind is SlotKind.BUFFER:
        return buffer
    shape = tuple(slots[ViewSlot.DIMS : ViewSlot.DIMS + slots[ViewSlot.RANK]])
    return BufferView(buffer, shape, slots[ViewSlot.ELEMENT_TYPE], slots[ViewSlot.ENCODING])


def _owner_of(block: int) -> Owner:
    """The same `Owner` whenever Python sees memory of this block."""
    if not block:
        return Owner(retained=True)
    keeper = words_at(block + memory.KEEPER * WORD_BYTES, 1)
    if not keeper[0]:
        owner = Owner()
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(owner))
        keeper[0] = id(owner)
    kept = ctypes.cast(keeper[0], ctypes.py_object).value
    return kept.owner if isinstance(kept, Buffer) else kept
