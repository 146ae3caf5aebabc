"""The bytes that an access touches, and tables with an entry for every byte of an allocation."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from xdsl_streamhal.data.elements import Array
from xdsl_streamhal.interpreter.buffers import Window


@dataclass(frozen=True, slots=True)
class Footprint:
    """Runs of `run` bytes from `start` on, repeated along each (count, stride) of `repeats`."""

    start: int
    run: int
    repeats: tuple[tuple[int, int], ...] = ()

    @staticmethod
    def of(window: Window, buffer_start: int) -> Footprint:
        first, stop = window.span
        bits = window.element.storage_bits
        start = buffer_start + first * bits // 8
        axes = sorted(
            (abs(stride), size)
            for size, stride in zip(window.shape, window.strides, strict=True)
            if size > 1 and stride
        )
        run = min(stop - first, 1)
        while axes and axes[0][0] <= run:
            stride, size = axes.pop(0)
            run += stride * (size - 1)
        # Rows of packed elements that do not start on bytes are counted with all that lies between them.
        if not run or any(stride * bits % 8 for stride, _ in axes):
            run, axes = stop - first, []
        length = window.element.byte_length(first + run) - first * bits // 8
        return Footprint(start, length, tuple((size, stride * bits // 8) for stride, size in reversed(axes)))

    @property
    def size(self) -> int:
        return self.run * math.prod(count for count, _ in self.repeats)

    @property
    def stop(self) -> int:
        return self.start + self.run + sum((count - 1) * stride for count, stride in self.repeats)

    def index(self, granule: int = 1) -> slice | Array:
        """Into a table with an entry per `granule` bytes, which must divide all of the footprint's numbers."""
        start, run = self.start // granule, -(-self.run // granule)
        if not self.repeats:
            return slice(start, start + run)
        steps = [np.arange(count) * (stride // granule) for count, stride in self.repeats]
        return np.ravel(sum(np.ix_(*steps, np.arange(start, start + run))))

    def offsets(self, granule: int = 1) -> Array:
        index = self.index(granule)
        return (np.arange(index.start, index.stop) if isinstance(index, slice) else index) * granule


class ByteTable:
    """A value per byte. It keeps one per granule, and splits granules only as finely as accesses do."""

    def __init__(self, size: int, initial: Any, dtype: type) -> None:
        self.size = size
        self.granule = 1 << size.bit_length()
        self._entries = np.empty(1, dtype)
        self._entries[0] = initial

    def _index(self, footprint: Footprint) -> slice | Array:
        run = 0 if footprint.start + footprint.run == self.size else footprint.run
        granule = math.gcd(self.granule, footprint.start, run, *(stride for _, stride in footprint.repeats))
        if granule < self.granule:
            repeats = min(self.granule // granule, -(-self.size // granule))
            self._entries, self.granule = np.repeat(self._entries, repeats)[: -(-self.size // granule)], granule
        return footprint.index(self.granule)

    def __getitem__(self, footprint: Footprint) -> Array:
        """An entry per granule of the footprint."""
        index = self._index(footprint)
        return self._entries[index]

    def __setitem__(self, footprint: Footprint, values: Any) -> None:
        index = self._index(footprint)
        self._entries[index] = values

    def per_byte(self, footprint: Footprint) -> Array:
        entries = self[footprint]
        return np.repeat(entries, min(self.granule, footprint.size))[: footprint.size]

    def set_per_byte(self, offsets: Array, values: Any) -> None:
        self._index(Footprint(1, 1))
        self._entries[offsets] = values
