"""Nodes for elements whose places come from a table, as those of a resize do.

entry     like a load, but from a table of the kernel's own, so it has no say in the width of vectors
lookup    for each lane, the value at `base + offsets + delta` bytes; only `offsets` differs between lanes
windows   the memory that the lanes of a lookup reach, in registers. Lookups that differ in `delta` share them
"""

from __future__ import annotations

from typing import NamedTuple

from xdsl_streamhal.codegen.kernel.expressions import Expr, node
from xdsl_streamhal.codegen.kernel.program import Array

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
    is_aligned: bool
    """Whether offsets are multiples of a word."""
    nears_end: bool
    """Whether a window or a word may reach beyond the end of the memory."""


def entry(table: Array, position: Expr) -> Expr:
    assert table.address is not None
    return node("entry", table.type, [position, table.address], table)


def lookup(type: str, base: Expr, end: Expr, offsets: Expr, lowest: Expr, delta: int, reach: Reach) -> Expr:
    """`offsets` and `lowest` are `i32` entries along the vector loop. `lowest` rises, and stays below `offsets`."""
    return node("lookup", type, [base, end, offsets, lowest], (delta, reach))


def windows_of(lookup: Expr) -> Expr:
    base, end, _, lowest = lookup.operands
    return node("windows", "i8", [base, end, lowest], lookup.detail[1])
