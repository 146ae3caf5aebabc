"""What the arithmetic that computes a size says about it before the program runs."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from typing import TypeAlias

from xdsl.dialects import arith
from xdsl.ir import SSAValue

from xdsl_streamhal.upstream.constants import constant_integer

Index: TypeAlias = int | SSAValue
"""A number where it is known at compile time."""

TYPICAL_DIMENSION = 128
_MOST_STEPS = 12


def simplest(index: Index) -> Index:
    """A number, if the index is constant."""
    return index if isinstance(index, int) or (number := constant_integer(index)) is None else number


def factors(indices: Iterable[Index], steps: int = _MOST_STEPS) -> tuple[int, Counter[SSAValue]]:
    """Their product, as a number times values that are not known."""
    number, unknown = 1, Counter[SSAValue]()
    for index in map(simplest, indices):
        if isinstance(index, int):
            number *= index
        elif isinstance(index.owner, arith.MuliOp) and steps:
            inner = factors(index.owner.operands, steps - 1)
            number, unknown = number * inner[0], unknown + inner[1]
        else:
            unknown[index] += 1
    return number, unknown


def typical_size(size: Index) -> int:
    """The size, or a guess that is good enough to weigh it against others."""
    number, unknown = factors([size])
    return max(number, 0) * math.prod(TYPICAL_DIMENSION**power for power in unknown.values())
