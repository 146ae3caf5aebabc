"""What a kernel on tensors is given: a slot with the address of each operand and result, and one block of tables."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xdsl_streamhal.codegen.cpu import Unsupported
from xdsl_streamhal.codegen.cpu.kernel.expressions import Expr, argument, bits_of, index
from xdsl_streamhal.codegen.cpu.kernel.lookups import entry
from xdsl_streamhal.codegen.cpu.kernel.program import Array
from xdsl_streamhal.data.allocation import ALIGNMENT, aligned_bytes

TABLES_SLOT, SLOTS_SLOT, FIRST_ARRAY_SLOT = range(3)
"""The second holds the address of the slots themselves, so that a table can choose one."""

_SLOTS = Array("i64", index(0), argument(SLOTS_SLOT))


def address_in(slot: Expr) -> Expr:
    return entry(_SLOTS, slot) if slot.known is None else argument(slot.known)


class Tables:
    def __init__(self) -> None:
        self._arrays: dict[tuple[str, bytes], Array] = {}
        self._contents = bytearray()

    def at(self, values: NDArray[Any], member: Expr, position: Expr | int = 0) -> Expr:
        """`values[member, position]`. What is the same for all members is stored once."""
        position = index(position)
        if position.known is not None:
            values, position = values[:, [position.known]], index(0)
        if (values == values[:1]).all():
            values, member = values[:1], index(0)
        if values.size == 1 and values.dtype == np.int64:
            return index(int(values[0, 0]))
        return entry(self._array(values), member * values.shape[1] + position)

    def _array(self, values: NDArray[Any]) -> Array:
        key = (f"{values.dtype.kind}{8 * values.itemsize}", values.tobytes())
        if key not in self._arrays:
            self._arrays[key] = Array(key[0], index(values.size), argument(TABLES_SLOT) + len(self._contents))
            self._contents += key[1] + bytes(-len(key[1]) % ALIGNMENT)
        return self._arrays[key]

    def block(self) -> NDArray[np.uint8]:
        block = aligned_bytes(len(self._contents))
        block[:] = np.frombuffer(self._contents, np.uint8)
        return block


@dataclass(frozen=True)
class Operand:
    """An array in a slot. Its strides count elements, and are not negative."""

    slot: int
    type: str
    shape: Sequence[int]
    strides: Sequence[int]

    @property
    def span(self) -> int:
        """The number of elements from the first to the last."""
        return 1 + sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))

    @property
    def stored_type(self) -> str:
        if self.type != "i1" and bits_of(self.type) not in (8, 16, 32, 64):
            raise Unsupported(f"{self.type} in memory")
        return "i8" if self.type == "i1" else self.type
