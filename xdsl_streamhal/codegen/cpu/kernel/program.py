"""A kernel: what must hold before it runs, and the stages that it then runs in order."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from xdsl_streamhal.codegen.cpu.kernel.expressions import (
    INDEX,
    Expr,
    Loop,
    bits_of,
    bytes_of,
    ceiling,
    index,
    node,
    product,
    substitute,
    walk,
)


@dataclass(eq=False, repr=False)
class Array:
    """A run of elements. With neither an address nor contents, it is memory that the kernel gets for itself."""

    type: str
    length: Expr
    address: Expr | None = None
    """For the part of a binding that one load or store touches."""
    flags: Expr | None = None
    contents: bytes | None = None
    follows: tuple[Array, ...] = ()
    """The stores that come before this load in the program."""

    is_weight: bool = False
    """Whether its binding is expected to be a constant. Only the flags of a launch make that sure."""
    is_packed: bool = False
    """Whether several elements share a byte. Such an array is only read."""

    @property
    def byte_length(self) -> Expr:
        return ceiling(self.length, 8 // bits_of(self.type)) if self.is_packed else self.length * bytes_of(self.type)

    @property
    def start(self) -> Expr:
        return node("address", INDEX, (), self)

    def load(self, position: Expr) -> Expr:
        return node("load", self.type, [position], self)

    def keep(self, position: Expr, value: Expr) -> Expr:
        return node("keep", self.type, [position, value], self)


class Store(NamedTuple):
    array: Array
    position: Expr
    value: Expr


@dataclass(frozen=True)
class LoopStage:
    """Loops, outermost first, whose points are independent, and what each point stores."""

    loops: tuple[Loop, ...]
    stores: tuple[Store, ...]

    @property
    def values(self) -> list[Expr]:
        return [store.value for store in self.stores]

    @property
    def points(self) -> Expr:
        return product(loop.extent for loop in self.loops)

    @property
    def expressions(self) -> list[Expr]:
        """All that it computes."""
        return [*self.values, *(store.position for store in self.stores), self.points]

    @property
    def copied(self) -> Array | None:
        """The array, if the stage only puts its elements at the same positions of another."""
        (_, position, value), *others = self.stores
        return value.detail if value.op == "load" and value.operands[0] is position and not others else None

    def rewritten(self, change: Callable[[Expr], Expr], move: Callable[[Array], Array]) -> Self:
        """The same kind of stage, with other expressions and storing to other arrays."""
        stores = (Store(move(array), change(position), change(value)) for array, position, value in self.stores)
        return replace(self, stores=tuple(stores))

    def substituted(self, replacements: Mapping[Expr, Expr], loops: Iterable[Loop] | None = None) -> LoopStage:
        stores = (
            Store(to, substitute(at, replacements), substitute(value, replacements)) for to, at, value in self.stores
        )
        return LoopStage(self.loops if loops is None else tuple(loops), tuple(stores))


@dataclass
class Kernel:
    """All loads see memory as it was before the first store."""

    requirements: list[Expr] = field(default_factory=list[Expr])
    """Checked in order. If one fails, the interpreter runs the kernel instead."""
    moot_if_empty: set[Expr] = field(default_factory=set[Expr])
    """The requirements that do not matter if there is nothing to store."""
    stages: list[LoopStage] = field(default_factory=list[LoopStage])
    slot_names: list[str] = field(default_factory=list[str])
    """What the arguments' slots are called in print."""
    fallback: Kernel | None = None
    """It runs if this one fails. This one is faster, but holds only for the usual values."""


def loads_in(*roots: Expr) -> list[Expr]:
    return [expr for expr in walk(*roots) if expr.op == "load"]


def row_major(loops: Iterable[Loop]) -> Expr:
    """The number of a point among all points of the loops."""
    position = index(0)
    for variable, extent in loops:
        position = position * extent + variable
    return position


def bindings_behind(*roots: Expr) -> list[Array] | None:
    """The arrays of bindings that decide the values. None if a scalar argument or a temporary has a say too."""
    nodes = list(walk(*roots))
    arrays = [
        *dict.fromkeys(each.detail for each in nodes if each.op in ("load", "address") and each.detail.contents is None)
    ]
    is_decided = all(each.flags is not None for each in arrays) and not any(
        each.op in ("argument", "keep") for each in nodes
    )
    return arrays if is_decided else None


def is_fixed(*roots: Expr) -> bool:
    """Whether the values are expected to be the same at every launch."""
    return bool(arrays := bindings_behind(*roots)) and all(each.is_weight for each in arrays or ())
