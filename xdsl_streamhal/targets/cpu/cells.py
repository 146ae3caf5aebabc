"""Globals that change, as slots that native code reads and writes in place.

Either the cells or the machine's table hold the current values. They are brought over only when the other side looks,
so one native call after another costs nothing here.
"""

from __future__ import annotations

import ctypes
import weakref
from dataclasses import dataclass
from typing import Any

from xdsl_streamhal.codegen.abi import SlotType, null_slots
from xdsl_streamhal.interpreter.state import buffers_in
from xdsl_streamhal.targets.cpu import marshal
from xdsl_streamhal.targets.cpu.runtime import Runtime

_NOTHING = object()


@dataclass
class _Cell:
    type: SlotType
    words: Any
    value: Any = _NOTHING
    slots: list[int] | None = None
    """What the words were when they last agreed with `value`."""


class Cells:
    def __init__(self, runtime: Runtime, table: dict[str, Any]) -> None:
        self._runtime, self._table = runtime, table
        self._cells: dict[str, _Cell] = {}
        self._are_current = False
        weakref.finalize(self, _release_all, runtime, self._cells).atexit = False

    def address(self, name: str, type: SlotType) -> int:
        if name not in self._cells:
            self.to_interpreter()
            self._cells[name] = _Cell(type, (ctypes.c_int64 * type.kind.slots)(*null_slots(type.kind)))
        return ctypes.addressof(self._cells[name].words)

    def to_native(self) -> None:
        if self._are_current:
            return
        for name, cell in self._cells.items():
            if self._table.get(name, _NOTHING) is not cell.value:
                slots = marshal.to_owned_slots(self._runtime, self._table[name], cell.type)
                _release(self._runtime, cell)
                cell.words[:], cell.slots, cell.value = slots, slots, self._table[name]
        self._are_current = True

    def to_interpreter(self) -> None:
        if not self._are_current:
            return
        self._are_current = False
        for name, cell in self._cells.items():
            if cell.words[:] != cell.slots:
                cell.slots = cell.words[:]
                self._table[name] = cell.value = marshal.from_slots(self._runtime, cell.words[:], cell.type)
                for buffer in buffers_in(cell.value):
                    buffer.owner.retained = True


def _release(runtime: Runtime, cell: _Cell) -> None:
    for block in marshal.owners_in(cell.words[:], [cell.type]):
        runtime.release(block)


def _release_all(runtime: Runtime, cells: dict[str, _Cell]) -> None:
    for cell in cells.values():
        _release(runtime, cell)
