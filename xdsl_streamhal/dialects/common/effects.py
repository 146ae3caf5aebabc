"""Which operands an op reads and writes, as xDSL's memory effects: `get_effects(op)` names each value."""

from collections.abc import Set
from dataclasses import dataclass
from typing import ClassVar

from xdsl.ir import Operation
from xdsl.traits import EffectInstance, MemoryEffect, MemoryEffectKind, Resource

from xdsl_streamhal.dialects.common.traits import values_in


class Outside(Resource):
    """All that a program can affect and that is no buffer of its own."""

    def name(self) -> str:
        return "<Outside>"


OUTSIDE = Outside()


@dataclass(frozen=True, init=False)
class FieldEffect(MemoryEffect):
    """An effect on the operands in the named fields."""

    KIND: ClassVar[MemoryEffectKind]
    fields: tuple[str, ...]

    def __init__(self, *fields: str) -> None:
        object.__setattr__(self, "fields", fields)

    def effects_on(self, op: Operation) -> Set[EffectInstance]:
        return {EffectInstance(self.KIND, value) for field in self.fields for value in values_in(op, field)}

    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance]:
        return {effect for trait in op.get_traits_of_type(cls) for effect in trait.effects_on(op)}


class Reads(FieldEffect):
    """The op reads the memory of the operands in the named fields."""

    KIND = MemoryEffectKind.READ


class Writes(FieldEffect):
    """The op writes the memory of the operands in the named fields, and each view of it sees that."""

    KIND = MemoryEffectKind.WRITE


class Frees(FieldEffect):
    """The op ends the life of the operands in the named fields."""

    KIND = MemoryEffectKind.FREE


class AllocatesResults(MemoryEffect):
    """Each result is new storage: the op may go when it is unused, but two of them are never merged."""

    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance]:
        return {EffectInstance(MemoryEffectKind.ALLOC, result) for result in op.results}


class HasOutsideEffect(MemoryEffect):
    """The op checks, reports or synchronises, so it stays in its place even though it writes to no operand."""

    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance]:
        return {EffectInstance(MemoryEffectKind.WRITE, resource=OUTSIDE)}


class WritesParameters(HasOutsideEffect):
    """The op changes a parameter, and with it any buffer that maps that parameter."""
