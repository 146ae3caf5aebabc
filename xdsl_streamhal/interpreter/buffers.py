"""Memory: byte buffers, typed windows onto them, and the HAL's buffer views and fences."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from xdsl_streamhal.data.allocation import row_major_strides
from xdsl_streamhal.data.element_codes import DENSE_ROW_MAJOR, are_compatible, code_of, element_of_code
from xdsl_streamhal.data.elements import Array, Element, Value, describe, strided_view
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.interpreter import faults


@dataclass(eq=False, slots=True)
class Owner:
    """What all the buffers onto one allocation share."""

    borrowed: bool = False
    """The memory is the caller's."""
    retained: bool = False
    """The program can reach the memory after this call, so a result must not point into it."""


class Buffer:
    """A range of bytes: a `!util.buffer`, `!hal.buffer`, resource, file or binding.

    Every access of the interpreter goes through a method here, so that a checking target can watch them in a subclass.
    """

    __slots__ = ("data", "owner")

    def __init__(self, data: Array, owner: Owner | None = None) -> None:
        self.data = data
        self.owner = owner or Owner()

    def __len__(self) -> int:
        return self.data.size

    def check_range(self, offset: int, length: int) -> None:
        if offset < 0 or length < 0 or offset + length > self.data.size:
            raise faults.out_of_bounds(offset, length, self.data.size)

    def subspan(self, offset: int, length: int) -> Buffer:
        offset, length = int(offset), int(length)
        self.check_range(offset, length)
        return Buffer(self.data[offset : offset + length], self.owner)

    def as_read_only(self) -> Buffer:
        data = self.data.view()
        data.flags.writeable = False
        return Buffer(data, self.owner)

    def read_bytes(self) -> Array:
        return self.data

    def lend(self) -> Array:
        """The bytes, for code outside the program that may read and write any of them."""
        return self.data

    def copy_from(self, source: Buffer) -> None:
        self._writable()[:] = source.data

    def fill(self, pattern: Array) -> None:
        if len(self) % pattern.size:
            raise Fault(f"cannot fill {len(self)} bytes with a pattern of {pattern.size} bytes")
        word = f"u{pattern.size}" if pattern.size in (1, 2, 4, 8) else f"V{pattern.size}"
        self._writable().view(word)[:] = pattern.view(word)

    def read(self, window: Window) -> Array:
        """The window's elements. They may still lie in the buffer: copy them before writing to it."""
        element, stop = window.element, window.span[1]
        if element.is_packed:
            return window.select(element.decode(self.data, stop))
        return element.normalized(window.select(self.data[: element.byte_length(stop)].view(element.dtype)))

    def write(self, window: Window, values: Value) -> None:
        element = window.element
        data = self._writable()[: element.byte_length(window.span[1])]
        if element.is_packed:
            unpacked = element.decode(data, data.size * 8 // element.bits)
            window.select(unpacked)[...] = values
            data[:] = element.encode(unpacked)
        else:
            window.select(data.view(element.dtype))[...] = values

    def copy_elements(self, window: Window, source: Window) -> None:
        self.write(window, source.buffer.read(source))

    def _writable(self) -> Array:
        if self.data.size and not self.data.flags.writeable:
            raise faults.read_only_write()
        return self.data


def check_slice(shape: Sequence[int], offsets: Sequence[int], sizes: Sequence[int], steps: Sequence[int]) -> None:
    if any(size < 0 for size in sizes):
        raise Fault(f"negative size in slice {list(sizes)}")
    if 0 in sizes:
        return
    for dimension, (extent, offset, size, step) in enumerate(zip(shape, offsets, sizes, steps, strict=True)):
        for index in (offset, offset + (size - 1) * step):
            if not 0 <= index < extent:
                raise faults.index_out_of_bounds(index, dimension, extent)


@dataclass(frozen=True, slots=True)
class Window:
    """Typed, strided elements in a buffer: a memref or a dispatch tensor. Offset and strides count elements."""

    buffer: Buffer
    element: Element
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0

    @staticmethod
    def dense(buffer: Buffer, element: Element, shape: Sequence[int], byte_offset: int = 0) -> Window:
        """Row-major elements from an offset on. They need lie within the buffer only once they are accessed."""
        if any(size < 0 for size in shape):
            raise Fault(f"negative size in shape {list(shape)}")
        if byte_offset:
            if not 0 <= byte_offset <= len(buffer):
                raise faults.out_of_bounds(byte_offset, element.byte_length(math.prod(shape)), len(buffer))
            buffer = buffer.subspan(byte_offset, len(buffer) - byte_offset)
        return Window(buffer, element, tuple(shape), row_major_strides(shape))

    @property
    def span(self) -> tuple[int, int]:
        """The first element that is touched, and the one after the last."""
        if 0 in self.shape:
            return 0, 0
        reaches = [(size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True)]
        return self.offset + sum(r for r in reaches if r < 0), self.offset + sum(r for r in reaches if r > 0) + 1

    def select(self, flat: Array) -> Array:
        """The window's part of an array with one entry per element of the buffer."""
        return strided_view(flat[self.offset :], self.shape, [stride * flat.strides[0] for stride in self.strides])

    def slice(self, offsets: Sequence[int], sizes: Sequence[int], steps: Sequence[int]) -> Window:
        check_slice(self.shape, offsets, sizes, steps)
        offset = self.offset + sum(index * stride for index, stride in zip(offsets, self.strides, strict=True))
        strides = tuple(step * stride for step, stride in zip(steps, self.strides, strict=True))
        return Window(self.buffer, self.element, tuple(sizes), strides, offset)

    def at(self, indices: Sequence[int]) -> Window:
        ones = [1] * len(indices)
        return self.slice(indices, ones, ones).keeping(())

    def keeping(self, dimensions: Sequence[int]) -> Window:
        """The window with these dimensions, in this order. The others must have size 1."""
        shape, strides = (tuple(of[dimension] for dimension in dimensions) for of in (self.shape, self.strides))
        return replace(self, shape=shape, strides=strides)

    def read(self) -> Array:
        self._check_bounds()
        return self.buffer.read(self)

    def write(self, values: Value) -> None:
        self._check_bounds()
        self.buffer.write(self, values)

    def copy_from(self, source: Window) -> None:
        """Like `write(source.read())`, except that a checking target does not count it as using the values."""
        source._check_bounds()
        self._check_bounds()
        self.buffer.copy_elements(self, source)

    def _check_bounds(self) -> None:
        start, stop = self.span
        first = start * self.element.storage_bits // 8
        self.buffer.check_range(first, self.element.byte_length(stop) - first)


@dataclass(frozen=True, slots=True)
class BufferView:
    """A `!hal.buffer_view`: a buffer with a shape and an element type."""

    buffer: Buffer
    shape: tuple[int, ...]
    element_type: int
    encoding: int = DENSE_ROW_MAJOR

    @staticmethod
    def of(buffer: Buffer, element: Element, shape: Sequence[int]) -> BufferView:
        return BufferView(buffer, tuple(shape), code_of(element))

    @property
    def element(self) -> Element:
        if (element := element_of_code(self.element_type)) is None:
            raise Fault(f"unknown element type code 0x{self.element_type & 0xFFFFFFFF:08x}")
        return element

    def check_type(self, what: str, shape: tuple[int, ...], element_type: int, encoding: int) -> None:
        if self.shape != shape or not are_compatible(self.element_type, element_type):
            expected = describe(shape, element_of_code(element_type))
            raise Fault(f"{what}: expected {expected}, but got {describe(self.shape, self.element)}")
        if encoding not in (0, self.encoding):
            raise Fault(f"{what}: expected the encoding {encoding}, but got {self.encoding}")

    @property
    def window(self) -> Window:
        return Window.dense(self.buffer, self.element, self.shape)


@dataclass(eq=False, slots=True)
class Fence:
    """A `!hal.fence`. One that joins others is reached when they all are."""

    signaled: bool = False
    status: int = 0
    joined: tuple[Fence, ...] = ()
    timepoint: Any = None
    """What a target that tracks the order of work knows of it."""

    @property
    def reached(self) -> bool:
        return all(part.reached for part in self.joined) if self.joined else self.signaled

    @property
    def failure(self) -> int:
        return self.status or next((part.failure for part in self.joined if part.failure), 0)


@dataclass(frozen=True, slots=True)
class Device:
    """A `!hal.device`, or anything else that belongs to one and has no state here, such as its allocator."""

    name: str = "local"
