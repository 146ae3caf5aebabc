"""The memory of all processing elements at once, and the checks of each access to it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.ir import Operation

from xdsl_streamhal.data.elements import Array
from xdsl_streamhal.diagnostics import HazardError, error_at, note_at
from xdsl_streamhal.interpreter.faults import read_only_write
from xdsl_streamhal.interpreter.points import Points

GRID_AXES = 2


@dataclass(eq=False)
class Storage:
    """One buffer, or one tensor. All PEs run the same ops, so they have all written the same elements of it."""

    origin: Operation
    written: Array | None = None
    """A flag per element; None if all are written."""
    is_read_only: bool = False
    field: Points | None = None
    """For a function's argument: the columns of the halo too."""
    rows: Sequence[tuple[int, ...]] | None = None
    """For received data: the neighbour that each row came from."""


@dataclass(frozen=True, eq=False)
class Local:
    """A tensor or memref of every PE. `data` has the axes x and y in front, of size 1 if all PEs hold the same."""

    storage: Storage
    data: Array
    cells: Array
    """The position of each element in the storage."""

    @staticmethod
    def of(origin: Operation, data: Array, **properties: Any) -> Local:
        shape = data.shape[GRID_AXES:]
        return Local(Storage(origin, **properties), data, np.arange(math.prod(shape)).reshape(shape))

    @staticmethod
    def unwritten(origin: Operation, grid: Sequence[int], shape: Sequence[int], dtype: np.dtype[Any]) -> Local:
        return Local.of(origin, np.zeros((*grid, *shape), dtype), written=np.zeros(math.prod(shape), np.bool_))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.cells.shape

    def __getitem__(self, index: tuple[slice | int, ...]) -> Local:
        return Local(self.storage, self.data[(slice(None), slice(None), *index)], self.cells[(*index, ...)])

    def read(self, op: Operation) -> Array:
        written = self.storage.written
        if written is not None and not written[self.cells].all():
            missing = self.cells[~written[self.cells]]
            message = (
                f"read of unwritten memory: '{op.name}' reads {missing.size} of {self.cells.size} elements "
                f"that nothing has written, the first at offset {missing.min()}"
            )
            raise HazardError(error_at(op, message, note_at(self.storage.origin, "the memory comes from here")))
        return self.data

    def for_writing(self) -> Array:
        if self.storage.is_read_only:
            raise read_only_write()
        if self.storage.written is not None:
            self.storage.written[self.cells] = True
        return self.data

    def copy_from(self, op: Operation, source: Local) -> None:
        """Unwritten elements may be moved about, as long as none reaches a field."""
        flags, source_flags = self.storage.written, source.storage.written
        if flags is None or source_flags is None:
            self.for_writing()[...] = source.read(op)
        else:
            moved = source_flags[source.cells]
            if moved.any():
                self.for_writing()[...] = source.data
            flags[self.cells] = moved

    def duplicate(self, op: Operation, grid: Sequence[int]) -> Local:
        copy = Local.unwritten(op, grid, self.shape, self.data.dtype)
        copy.storage.origin = self.storage.origin
        copy.copy_from(op, self)
        return copy

    def check_apart(self, op: Operation, source: Local, may_coincide: bool = True) -> None:
        """A PE works through an op element by element, so it would read what it has just overwritten."""
        if self.storage is not source.storage or (may_coincide and np.array_equal(self.cells, source.cells)):
            return
        if np.isin(self.cells, source.cells).any():
            spans = (f"{each.cells.min()} to {each.cells.max()}" for each in (self, source))
            message = "the output of '{}' partly overlaps an input: it writes elements {} and reads {}"
            note = note_at(self.storage.origin, "both lie in this buffer")
            raise HazardError(error_at(op, message.format(op.name, *spans), note))
