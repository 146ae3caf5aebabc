"""The globals that each instance has for itself, and the memory that they start with."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from xdsl_streamhal.codegen.abi import BufferSlot
from xdsl_streamhal.codegen.cpu.llvm.builder import Value
from xdsl_streamhal.codegen.cpu.llvm.types import I64
from xdsl_streamhal.codegen.export.program import InitialGlobals
from xdsl_streamhal.codegen.export.weights import Image, aligned
from xdsl_streamhal.data.elements import Array


class Variables:
    """Globals that share memory go on sharing it. Memory that starts as zeros takes no room in the image."""

    def __init__(self, snapshot: InitialGlobals, image: Image) -> None:
        self._values, self._starts, self.size = snapshot.variables, dict[str, int](), 0
        self._copies: list[tuple[int, int, int]] = []
        arrays = {name: each.data for name, each in self._values.items() if each.data is not None}
        group, first, end = dict[str, Array](), 0, 0
        for name in sorted(arrays, key=lambda name: arrays[name].ctypes.data):
            address = arrays[name].ctypes.data
            if address >= end:
                self._add(group, first, end, image)
                group, first = {}, address
            group[name], end = arrays[name], max(end, address + arrays[name].size)
        self._add(group, first, end, image)

    def _add(self, group: Mapping[str, Array], first: int, end: int, image: Image) -> None:
        contents = np.zeros(end - first, np.uint8)
        for name, data in group.items():
            start = data.ctypes.data - first
            contents[start : start + data.size], self._starts[name] = data, self.size + start
        if contents.any():
            self._copies.append((self.size, image.add(contents), contents.size))
        self.size += aligned(contents.size)

    @property
    def layout(self) -> object:
        return self._copies, self._starts, {name: each.slots for name, each in self._values.items()}

    def fill(self, cells: Mapping[str, Value], memory: Value, image: Value) -> None:
        for target, source, size in self._copies:
            memory.function.copy_bytes(memory.offset(target), image.offset(source), size)
        for name, (slots, _) in self._values.items():
            for place, word in enumerate(slots):
                if place == BufferSlot.DATA and name in self._starts:
                    cells[name].word(place).store(memory.offset(self._starts[name]).cast("ptrtoint", I64))
                elif word:
                    cells[name].word(place).store(word)
