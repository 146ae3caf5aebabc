"""Addresses that know what memory they point into, so that an export can tell what its code reads."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl_streamhal.codegen.cpu.llvm.builder import Operand, Value


@dataclass(eq=False)
class Provenance:
    """The memory of a constant, an allocation or an argument."""

    constant: str = ""
    is_allocated: bool = False
    is_exposed: bool = False
    """Whether the code does more with it than to bind parts of it to launches."""


class Address(Value):
    """Whatever is made of it but a sum is a plain value, and exposes the memory."""

    def __init__(self, plain: Value, provenance: Provenance, start: int | None = 0) -> None:
        self.function, self.type, self.constant = plain.function, plain.type, None
        self.plain, self.provenance, self.start = plain, provenance, start

    @property
    def text(self) -> str:  # pyright: ignore[reportIncompatibleVariableOverride]
        self.provenance.is_exposed = True
        return self.plain.text

    def __add__(self, other: Operand) -> Address:
        step = self.like(other).known
        start = None if self.start is None or step is None else self.start + step
        return Address(self.plain + other, self.provenance, start)
