"""What an SSA value is while a kernel is written."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from xdsl_streamhal.codegen.cuda.numbers import Number
from xdsl_streamhal.codegen.cuda.source import operand

Registers: TypeAlias = NDArray[Any]
"""A scalar or a vector, as the text of each element: a literal, a variable, or an array's entry at a fixed place.

Each text is an `operand`, so it can be put into any expression.
Ops that only move elements move these texts, and leave nothing in the output.
"""

ALIGNMENT = 16
"""The bytes of which every allocation starts at a multiple."""

COUNTER = "i"
_ENTRY = re.compile(r"(\w+)\[(\d+)]")
_INTEGER = re.compile(r"-?\d{1,9}")


def registers(texts: str | list[str]) -> Registers:
    return np.array(operand(texts) if isinstance(texts, str) else list(map(operand, texts)), object)


def entries(array: str, shape: tuple[int, ...]) -> Registers:
    return registers([f"{array}[{index}]" for index in range(math.prod(shape))]).reshape(shape)


def variable_of(text: str) -> str:
    return text.partition("[")[0]


def as_integer(text: str) -> int | None:
    return int(text) if _INTEGER.fullmatch(text) else None


def subscripted(values: Registers) -> str | None:
    """One expression that gives each element in turn as `COUNTER` counts, if there is a simple one."""
    texts = values.reshape(-1).tolist()
    if len(set(texts)) == 1:
        return texts[0]
    if all(map(_INTEGER.fullmatch, texts)):
        formula = _formula(np.array(texts, np.int64))
        return formula and operand(formula)
    matches = [match for match in map(_ENTRY.fullmatch, texts) if match]
    if len(matches) == len(texts) and len({each[1] for each in matches}) == 1:
        formula = _formula(np.array([each[2] for each in matches], np.int64))
        return formula and f"{matches[0][1]}[{formula}]"
    return None


def _formula(numbers: NDArray[Any]) -> str | None:
    """The numbers as a weighted sum of the digits of their position, in some mixed basis."""
    terms, unit = [], 1
    while (count := len(numbers)) > 1:
        step = numbers[1] - numbers[0]
        is_off = np.append(np.diff(numbers) != step, True)
        base = math.gcd(*(np.flatnonzero(is_off) + 1).tolist())
        if base == 1:
            return None
        if step:
            digit = COUNTER + f" / {unit}" * (unit > 1) + f" % {base}" * (base < count)
            terms.append(digit + f" * {step}" * bool(step != 1))
        numbers, unit = numbers[::base], unit * base
    return " + ".join([*reversed(terms), *([str(numbers[0])] if numbers[0] else [])])


def start_of_run(values: Registers) -> str | None:
    """A pointer to the elements, if they lie side by side in one array."""
    first = _ENTRY.fullmatch(values[0])
    is_run = first and all(text == f"{first[1]}[{int(first[2]) + at}]" for at, text in enumerate(values))
    return f"&{values[0]}" if is_run else None


@dataclass(frozen=True)
class Index:
    """An `index` expression: a sum of terms and a constant, with a number that all the terms are multiples of.

    A term is an `operand` or a product of two. As text the whole is an `operand` too.
    """

    terms: tuple[str, ...] = ()
    constant: int = 0
    factor: int = 0

    @property
    def multiple(self) -> int:
        return math.gcd(self.factor, self.constant)

    def __add__(self, other: Index | int) -> Index:
        other = Index(constant=other) if isinstance(other, int) else other
        return Index(self.terms + other.terms, self.constant + other.constant, math.gcd(self.factor, other.factor))

    def __mul__(self, other: Index) -> Index:
        if not self.terms:
            return other * self if other.terms else Index(constant=self.constant * other.constant)
        if not other.terms and other.constant in (0, 1):
            return self if other.constant else other
        return Index((f"{self} * {other}",), 0, self.multiple * other.multiple)

    @property
    def bare(self) -> str:
        """Without brackets, for a subscript or an argument."""
        return " + ".join([*self.terms, *([str(self.constant)] if self.constant or not self.terms else [])])

    def __str__(self) -> str:
        return operand(self.bare)


ONE = Index(constant=1)


def product(factors: Iterable[Index]) -> Index:
    return reduce(Index.__mul__, factors, ONE)


@dataclass(frozen=True)
class Memory:
    """A memref."""

    base: str
    number: Number
    sizes: tuple[Index, ...]
    strides: tuple[Index, ...]
    offset: Index = Index()
    is_local: bool = False
    """Whether only this kernel can see what is stored there."""

    @staticmethod
    def dense(base: str, number: Number, sizes: tuple[Index, ...], is_local: bool = False) -> Memory:
        strides = tuple(product(sizes[at + 1 :]) for at in range(len(sizes)))
        return Memory(base, number, sizes, strides, is_local=is_local)

    def place(self, indices: list[Index]) -> Index:
        return sum(map(Index.__mul__, indices, self.strides), self.offset)

    def element(self, place: Index) -> str:
        return f"{self.base}[{place.bare}]"
