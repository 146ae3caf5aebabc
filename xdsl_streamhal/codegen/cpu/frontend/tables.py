"""The numbers in which the members of a region differ. They are data, so that the members share their code."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from xdsl_streamhal.codegen.cpu.kernel.expressions import Expr, index
from xdsl_streamhal.codegen.cpu.kernel.lookups import entry
from xdsl_streamhal.codegen.cpu.kernel.program import Array


class Tables:
    def __init__(self) -> None:
        self._arrays: dict[tuple[str, bytes], Array] = {}

    def at(self, values: NDArray[Any], member: Expr, position: Expr | int = 0) -> Expr:
        """`values[member, position]`. What is the same for all members is stored once."""
        position = index(position)
        if position.known is not None:
            values, position = values[:, [position.known]], index(0)
        if (values == values[:1]).all():
            values, member = values[:1], index(0)
        if values.size == 1 and values.dtype == np.int64:
            return index(int(values[0, 0]))
        type, contents = key = f"{values.dtype.kind}{8 * values.itemsize}", values.tobytes()
        table = self._arrays.setdefault(key, Array(type, index(values.size), contents=contents))
        return entry(table, member * values.shape[1] + position)
