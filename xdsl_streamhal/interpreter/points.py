"""The values of stencil fields and temporaries."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl_streamhal.analysis.stencil.domains import Box
from xdsl_streamhal.data.elements import Array
from xdsl_streamhal.diagnostics import Fault


@dataclass(eq=False)
class Points:
    """A value per point of a box. Where that value is a column, `data` has one more axis than the box."""

    box: Box
    data: Array
    written: Array | None = None
    """Which elements of `data` hold a value; None if all do."""
    exchanged: list[Box] | None = None
    """Which part of each rank's halo `dmp.swap` has filled since the last write, if that is known."""

    def index(self, part: Box) -> tuple[slice, ...]:
        if part not in self.box:
            raise Fault(f"out of bounds: {part} does not lie within {self.box}")
        return part.within(self.box)

    def read(self, part: Box) -> Array:
        index = self.index(part)
        if self.written is not None and not self.written[index].all():
            raise Fault(f"read of unwritten memory within {part}")
        return self.data[index]

    def write(self, part: Box, values: Array) -> None:
        """A column that is shorter than the field's goes into its middle."""
        index = self.index(part)
        if self.data.ndim > len(index):
            length, stored = self.data.shape[-1], values.shape[-1]
            if stored > length or (length - stored) % 2:
                raise Fault(f"cannot store {stored} elements in the middle of a column of {length}: the margin is odd")
            index = (*index, slice((length - stored) // 2, (length + stored) // 2))
        self.data[index], self.exchanged = values, None
        if self.written is not None:
            self.written[index] = True

    def copy(self) -> Points:
        return Points(self.box, self.data.copy(), None if self.written is None else self.written.copy())


@dataclass(frozen=True)
class Neighbourhood:
    """A field or temporary as the body of an apply sees it: from all the points of `centre` at once."""

    points: Points
    centre: Box
