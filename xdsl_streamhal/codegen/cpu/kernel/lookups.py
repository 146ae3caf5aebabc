"""Nodes for elements whose places come from a table, as those of a resize do.

entry     like a load, but from a table of the kernel's own, so it has no say in the width of vectors
lookup    for each lane, the value at `base + offsets + delta` bytes; only `offsets` differs between lanes
windows   the memory that the lanes of a lookup reach, in registers. Lookups that differ in `delta` share them
pixels    several words for each lane, out of such windows
"""

from __future__ import annotations

from typing import NamedTuple

from xdsl_streamhal.codegen.cpu.kernel.expressions import Expr, node
from xdsl_streamhal.codegen.cpu.kernel.program import Array

WORD_BYTES = 4
"""A lookup of narrower elements fetches a word of neighbours, which may be the channels of a pixel."""

PERMUTE_LANES = 16
REGISTER_BYTES = 64


class Reach(NamedTuple):
    """Where the lanes of a lookup read."""

    lanes: int
    """How many neighbouring lanes find their values in one window; 0 if each loads its own."""
    registers: int
    """The size of a window: 1 or 2."""
    words: int
    """How many words of each lane the lookups want between them."""
    is_aligned: bool
    """Whether offsets are multiples of a word."""
    nears_end: bool
    """Whether a window or a word may reach beyond the end of the memory."""


class LookupPlace(NamedTuple):
    """The operands of these nodes. The first three are addresses, the others `i32` entries along the vector loop."""

    base: Expr
    next_base: Expr
    """That of the next row, which is fetched meanwhile."""
    end: Expr
    offsets: Expr
    lowest: Expr
    """It rises, and no tap's offset lies below it."""


def entry(table: Array, position: Expr) -> Expr:
    return node("entry", table.type, [position], table)


def lookup(type: str, place: LookupPlace, delta: int, reach: Reach) -> Expr:
    return node("lookup", type, place, (delta, reach))


def windows_of(place: LookupPlace, reach: Reach) -> Expr:
    return node("windows", "i8", place._replace(offsets=place.lowest), reach)


def pixels_of(place: LookupPlace, reach: Reach) -> Expr:
    return node("pixels", "i32", place, reach)
