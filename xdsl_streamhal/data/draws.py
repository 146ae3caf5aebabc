"""The ranges from which inputs are made up."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from xdsl_streamhal.data.elements import Array, Element

if TYPE_CHECKING:
    # Importing it takes time that a run on given inputs need not spend.
    from numpy.random import Generator

DYNAMIC_SIZE = 5
"""The size of every dynamic dimension unless a draw says otherwise, so that those which must agree do."""

Shape = Sequence[int]


def _magnitudes(low: float, high: float, signs: Sequence[int]) -> Callable[[Generator, Shape], Array]:
    return lambda random, shape: random.choice(signs, shape) * 10 ** random.uniform(low, high, shape)


FLOATS: dict[str, Callable[[Generator, Shape], Array]] = {
    "unit": lambda random, shape: random.uniform(-1, 1, shape),
    "tens": lambda random, shape: random.uniform(-10, 10, shape),
    "halves": lambda random, shape: random.integers(-6, 7, shape) / 2,
    "positive": lambda random, shape: random.uniform(0.1, 4, shape),
    "tiny": lambda random, shape: random.uniform(-0.01, 0.01, shape),
    "mixed": _magnitudes(-2, 2.5, (-1, 1)),
    "fractions": lambda random, shape: random.uniform(0.01, 1, shape),
    "large": _magnitudes(1, 6, (1,)),
    "negative": _magnitudes(-1, 6, (-1,)),
    "minute": _magnitudes(-12, -3, (-1, 1)),
}


def _whole_range(random: Generator, shape: Shape, bits: int) -> Array:
    """Half of them shortened: among full-length numbers alone, a quotient or a shift is nearly always the same."""
    shortened_by = random.integers(0, bits, shape) * random.integers(0, 2, shape)
    return random.integers(-(1 << bits - 1), 1 << bits - 1, shape) >> shortened_by


def _edges(random: Generator, shape: Shape, bits: int) -> Array:
    top = (1 << bits - 1) - 1
    return random.choice([-top - 1, -top, -2, -1, 1, 2, top - 1, top], shape)


INTEGERS: dict[str, Callable[[Generator, Shape, int], Array]] = {
    "whole": _whole_range,
    "edges": _edges,
    "near": lambda random, shape, _: random.integers(1, 13, shape) * random.choice((-1, 1), shape),
    "ties": lambda random, shape, _: random.integers(-2, 3, shape),
    "counts": lambda random, shape, _: random.integers(1, 13, shape),
}
"""Beside these there is `small`, and a number, which stands for the indices below it."""


@dataclass(frozen=True)
class Draw:
    """How to make up one set of inputs. As text it is `SEED[:FLOATS[:INTEGERS,…[:SIZE,…[:THRESHOLD,…]]]]`."""

    seed: int = 0
    floats: str = "unit"
    integers: tuple[str, ...] = ()
    """The range of each integer input, in turn."""
    sizes: tuple[int, ...] = ()
    """The size of each dynamic dimension, in turn."""
    thresholds: tuple[int | float, ...] = ()
    """Most integers are moved to or beside one of the integers here, and most floats to or around one of the floats."""

    @staticmethod
    def parse(text: str) -> Draw:
        """Raises ValueError for anything else."""
        seed, floats, integers, sizes, thresholds = text.split(":") + [""] * (4 - text.count(":"))
        ranges = tuple(filter(None, integers.split(",")))
        draw = Draw(int(seed), floats or "unit", ranges, tuple(map(int, filter(None, sizes.split(",")))))
        numbers = [
            int(each) if each.lstrip("-").isdecimal() else float(each) for each in filter(None, thresholds.split(","))
        ]
        draw = replace(draw, thresholds=tuple(numbers))
        is_range = (each in (*INTEGERS, "small") or 0 < int(each) < 1 << 63 for each in ranges)
        if not all(-(1 << 63) <= each < 1 << 63 for each in numbers):
            raise ValueError(text)
        if min(0, draw.seed, *draw.sizes) < 0 or draw.floats not in FLOATS or not all(is_range):
            raise ValueError(text)
        return draw

    def __str__(self) -> str:
        lists = (",".join(map(str, each)) for each in (self.integers, self.sizes, self.thresholds))
        parts = [str(self.seed), self.floats, *lists]
        return ":".join(parts).rstrip(":").removesuffix(":unit")


def as_finite(values: Array, element: Element) -> Array:
    """The numbers as elements. Those that a narrow type cannot hold are replaced by ones."""
    with np.errstate(all="ignore"):
        held = np.asarray(values).astype(element.dtype)
        return np.where(np.isfinite(held), held, np.ones((), element.dtype))


def at_thresholds(values: Array, element: Element, draw: Draw, random: Generator) -> Array:
    is_integer, shape = element.kind == "integer", np.shape(values)
    thresholds = [each for each in draw.thresholds if isinstance(each, int) == is_integer]
    if not thresholds or element.name in ("i1", "index"):
        return values
    chosen = random.choice(thresholds, shape)
    around = (
        chosen + random.choice((-1, 0, 0, 1), shape) if is_integer else chosen * random.choice((0.75, 1, 1.5, 4), shape)
    )
    return np.where(random.random(shape) < 0.75, around, values)
