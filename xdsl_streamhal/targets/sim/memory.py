"""Buffers whose every access is checked."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from xdsl_streamhal.data.elements import Array, Value
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.interpreter.buffers import Buffer, Owner, Window
from xdsl_streamhal.targets.sim.allocation import Allocation
from xdsl_streamhal.targets.sim.reports import Hazard, byte_range
from xdsl_streamhal.targets.sim.shadow import Footprint


class Watcher(Protocol):
    def on_access(self, allocation: Allocation, footprint: Footprint, writes: bool) -> None: ...

    def on_use(self, allocation: Allocation, footprint: Footprint) -> None:
        """The values matter, unlike those that are only copied."""
        ...


class WatchedBuffer(Buffer):
    __slots__ = ("allocation", "start", "watcher")

    def __init__(self, data: Array, owner: Owner, allocation: Allocation, start: int, watcher: Watcher) -> None:
        super().__init__(data, owner)
        self.allocation = allocation
        self.start = start
        self.watcher = watcher

    def check_range(self, offset: int, length: int) -> None:
        try:
            super().check_range(offset, length)
        except Fault as fault:
            raise Hazard(fault.message, self.allocation.origin_note()) from None

    def subspan(self, offset: int, length: int) -> WatchedBuffer:
        data = super().subspan(offset, length).data
        return WatchedBuffer(data, self.owner, self.allocation, self.start + int(offset), self.watcher)

    def as_read_only(self) -> WatchedBuffer:
        return WatchedBuffer(super().as_read_only().data, self.owner, self.allocation, self.start, self.watcher)

    def read_bytes(self) -> Array:
        self._use(self._whole)
        return self.data

    def lend(self) -> Array:
        # Nothing says which part outside code touches: it is trusted with the order, and to have written.
        self.allocation.initialized[self._whole] = True
        return self.data

    def copy_from(self, source: Buffer) -> None:
        assert isinstance(source, WatchedBuffer)
        self._copy(self._whole, source, source._whole)
        super().copy_from(source)

    def fill(self, pattern: Array) -> None:
        self._write(self._whole)
        super().fill(pattern)

    def read(self, window: Window) -> Array:
        self._use(Footprint.of(window, self.start))
        return super().read(window)

    def write(self, window: Window, values: Value) -> None:
        self._write(Footprint.of(window, self.start))
        super().write(window, values)

    def copy_elements(self, window: Window, source: Window) -> None:
        assert isinstance(source.buffer, WatchedBuffer)
        self._copy(Footprint.of(window, self.start), source.buffer, Footprint.of(source, source.buffer.start))
        Buffer.write(self, window, Buffer.read(source.buffer, source))

    @property
    def _whole(self) -> Footprint:
        return Footprint(self.start, len(self))

    def _use(self, footprint: Footprint) -> None:
        if footprint.size:
            self.watcher.on_access(self.allocation, footprint, writes=False)
            self.watcher.on_use(self.allocation, footprint)

    def _write(self, footprint: Footprint) -> None:
        if not footprint.size:
            return
        if not self.data.flags.writeable:
            is_binding = self.allocation.lifetime.op is not None or self.owner.borrowed or not self.owner.retained
            where = "through an `ro` binding" if is_binding else "of a mapped constant"
            message = f"write to read-only memory: {byte_range(footprint.start, footprint.stop)} {where}"
            raise Hazard(message, self.allocation.origin_note())
        self.watcher.on_access(self.allocation, footprint, writes=True)
        self.allocation.initialized[footprint] = True

    def _copy(self, footprint: Footprint, source: WatchedBuffer, origin: Footprint) -> None:
        if not footprint.size:
            return
        self.watcher.on_access(source.allocation, origin, writes=False)
        known = source.allocation.initialized
        states = True if known[origin].all() else known.per_byte(origin) if known[origin].any() else False
        self._write(footprint)
        if isinstance(states, np.ndarray) and footprint.size == origin.size:
            self.allocation.initialized.set_per_byte(footprint.offsets(), states)
        elif states is False:
            self.allocation.initialized[footprint] = False
