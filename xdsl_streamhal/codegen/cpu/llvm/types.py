"""LLVM's types, and how it spells their constants."""

from __future__ import annotations

import struct
from typing import NamedTuple

_FLOAT_BITS = {"half": 16, "float": 32, "double": 64}


class Type(NamedTuple):
    """A scalar type, or with several lanes a vector type."""

    element: str
    lanes: int = 1

    def __str__(self) -> str:
        return self.element if self.lanes == 1 else f"<{self.lanes} x {self.element}>"

    @property
    def is_float(self) -> bool:
        return self.element in _FLOAT_BITS

    @property
    def bits(self) -> int:
        return 64 if self.element == "ptr" else _FLOAT_BITS.get(self.element) or int(self.element[1:])

    @property
    def suffix(self) -> str:
        """How the name of an overloaded intrinsic spells this type."""
        scalar = "p0" if self.element == "ptr" else f"{'f' if self.is_float else 'i'}{self.bits}"
        return scalar if self.lanes == 1 else f"v{self.lanes}{scalar}"

    def times(self, lanes: int) -> Type:
        return Type(self.element, lanes)


VOID, PTR = Type("void"), Type("ptr")
I1, I8, I16, I32, I64 = (Type(f"i{bits}") for bits in (1, 8, 16, 32, 64))
F16, F32, F64 = Type("half"), Type("float"), Type("double")


def wrapped(number: int, bits: int) -> int:
    """The signed integer with the same low bits."""
    half = 1 << (bits - 1)
    return (number + half) % (2 * half) - half


def literal(number: int | float, type: Type) -> str:
    if type.lanes > 1:
        return f"splat ({type.element} {literal(number, type.times(1))})"
    if type == PTR:
        return "null"
    if type == F32:
        (number,) = struct.unpack("f", struct.pack("f", number))
    return "0x" + struct.pack(">d", number).hex() if type.is_float else str(number)
