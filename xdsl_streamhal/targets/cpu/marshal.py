"""The interpreter's values as slots, and back. Buffers cross without a copy, and stay alive on both sides."""

from __future__ import annotations

import ctypes
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from xdsl_streamhal.codegen.abi import (
    MAX_RANK,
    NULL_SIZE,
    READ_ONLY,
    WORD_BYTES,
    BufferSlot,
    SlotKind,
    SlotType,
    ViewSlot,
    null_slots,
)
from xdsl_streamhal.codegen.cpu import Unsupported
from xdsl_streamhal.codegen.cpu.llvm.types import wrapped
from xdsl_streamhal.codegen.cpu.runtime import memory
from xdsl_streamhal.data.elements import Element, element_named
from xdsl_streamhal.interpreter.buffers import Buffer, BufferView, Device, Fence, Owner
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.targets.cpu import bridge
from xdsl_streamhal.targets.cpu.runtime import Runtime

_BYTE = np.dtype(np.uint8)


def words_at(address: int, count: int) -> Any:
    return (ctypes.c_int64 * count).from_address(address)


def _element(type: SlotType) -> Element:
    element = element_named(type.element)
    assert element is not None
    return element


def to_slots(value: Any, type: SlotType) -> list[int]:
    """The slots of a value, without an owner: the caller keeps the value alive."""
    kind = type.kind
    if kind is SlotKind.SCALAR:
        return [wrapped(int(_element(type).unsigned(value)), 64)]
    if not kind.is_counted:
        return []
    if value is None:
        return null_slots(kind)
    if kind is SlotKind.FENCE or (kind is SlotKind.VIEW and len(value.shape) > MAX_RANK):
        raise Unsupported(f"this {kind} cannot be passed to native code")
    data = (value.buffer if kind is SlotKind.VIEW else value).data
    slots = [data.ctypes.data, data.size, 0, 0 if data.flags.writeable else READ_ONLY]
    if kind is SlotKind.VIEW:
        slots += [value.element_type, value.encoding, len(value.shape), *value.shape]
    return slots + [0] * (kind.slots - len(slots))


def to_owned_slots(runtime: Runtime, value: Any, type: SlotType) -> list[int]:
    """The same with a reference of their own, which whoever gets them must release."""
    slots = to_slots(value, type)
    if value is not None and type.kind.is_counted:
        block = runtime.hold(value.buffer if isinstance(value, BufferView) else value)
        if not block:
            raise MemoryError
        slots[BufferSlot.OWNER] = block
    return slots


class LentFences:
    """The interpreter's fences for the time of one call, each as a word that native code may signal."""

    def __init__(self) -> None:
        self._words: dict[Fence, ctypes.c_int64] = {}

    def lend(self, fence: Fence | None) -> list[int]:
        if fence is None:
            return null_slots(SlotKind.FENCE)
        if fence.failure or fence.joined:
            raise Unsupported("a fence that has failed, or that joins others, cannot be passed to native code")
        word = self._words.setdefault(fence, ctypes.c_int64(fence.signaled))
        return [ctypes.addressof(word), WORD_BYTES, 0, 0]

    def take_back(self) -> None:
        for fence, word in self._words.items():
            fence.signaled |= bool(word.value)


def owners_in(slots: Sequence[int], types: Iterable[SlotType]) -> list[int]:
    return [part[BufferSlot.OWNER] for part, type in split(slots, types) if type.kind.is_counted]


def split(slots: Sequence[int], types: Iterable[SlotType]) -> list[tuple[Sequence[int], SlotType]]:
    parts, start = list[tuple[Sequence[int], SlotType]](), 0
    for type in types:
        stop = start + type.kind.slots
        parts.append((slots[start:stop], type))
        start = stop
    return parts


def from_slots(runtime: Runtime, slots: Sequence[int], type: SlotType) -> Any:
    kind = type.kind
    if kind is SlotKind.SCALAR:
        element = _element(type)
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
        block, data, _BYTE, 1, ctypes.addressof(length), 0 if flags & READ_ONLY else bridge.WRITEABLE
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
