"""Element types and their literals in C++."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.ir import Attribute

from xdsl_streamhal.codegen.cuda.source import Refusal
from xdsl_streamhal.upstream.syntax import element_type_of


@dataclass(frozen=True)
class Number:
    """Integers are held as signed. Floats of 16 bits are computed with as `float`."""

    name: str
    bits: int
    is_float: bool = False
    is_index: bool = False

    @property
    def size(self) -> int:
        return max(self.bits // 8, 1)

    @property
    def is_half(self) -> bool:
        return self.is_float and self.bits == 16

    @property
    def wide(self) -> str:
        """The type in which arithmetic is done."""
        return ("double" if self.bits == 64 else "float") if self.is_float else "i64" if self.bits == 64 else "int"

    def signed(self, value: str) -> str:
        """The value as a number of the type `wide`."""
        return f"from_{self.name}({value})" if self.is_half else f"(-int({value}))" if self.bits == 1 else value

    def unsigned(self, value: str) -> str:
        return f"u32(u{self.bits}({value}))" if self.bits in (8, 16) else f"u{max(self.bits, 32)}({value})"

    def wrap(self, number: str) -> str:
        """Any number of the same kind as this type."""
        if self.bits == 1:
            return f"bool(({number}) & 1)"
        return f"to_{self.name}({number})" if self.is_half else f"{self.name}({number})"

    def literal(self, value: Any) -> str:
        if self.bits == 1:
            return str(bool(value)).lower()
        if self.is_half:
            return f"{self.name}{{{int(value.view(np.uint16)):#06x}}}"
        if self.is_float and np.isnan(value) and value.tobytes() != value.dtype.type("nan").tobytes():
            return f"bit_cast<{self.name}>(u{self.bits}({int(value.view(f'u{self.size}')):#x}u))"
        if self.is_float and not np.isfinite(value):
            text = "not_a_number" if np.isnan(value) else "infinity" if value > 0 else "-infinity"
            return text if self.bits == 32 else f"double({text})"
        if self.is_float:
            return str(value) + "f" * (self.bits == 32)
        # C++ reads a minus sign as an operator, and the lowest number has no opposite.
        return f"({value + 1} - 1)" if value == -(1 << self.bits - 1) and self.bits >= 32 else str(value)


INDEX = Number("i64", 64, is_index=True)
BOOL = Number("bool", 1)

_NUMBERS = {
    "i1": BOOL,
    "i8": Number("i8", 8),
    "i16": Number("i16", 16),
    "i32": Number("int", 32),
    "i64": Number("i64", 64),
    "index": INDEX,
    "f16": Number("f16", 16, is_float=True),
    "bf16": Number("bf16", 16, is_float=True),
    "f32": Number("float", 32, is_float=True),
    "f64": Number("double", 64, is_float=True),
}


def number_of(type_: Attribute) -> Number:
    if type_.name == "tensor" or (number := _NUMBERS.get(str(element_type_of(type_)))) is None:
        raise Refusal(f"the type {type_} is not supported")
    return number
