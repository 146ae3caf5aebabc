"""How two arrays differ."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from xdsl_streamhal.data.elements import Array, as_signless, describe, element_of_dtype


@dataclass(frozen=True)
class Tolerance:
    """Floats agree if `|actual - expected| <= atol + rtol * |expected|`, or both are NaN. Integers must be equal."""

    rtol: float
    atol: float


@dataclass(frozen=True)
class Mismatch:
    index: tuple[int, ...]
    actual: object
    expected: object

    def __str__(self) -> str:
        return f"{list(self.index)} is {self.actual!s}, expected {self.expected!s}"


@dataclass(frozen=True)
class Difference:
    summary: str
    first: Mismatch | None = None
    worst: Mismatch | None = None

    def __str__(self) -> str:
        return f"{self.summary}; first: {self.first}; worst: {self.worst}" if self.first else self.summary


def distance(actual: Array, expected: Array) -> Array:
    """Per element: 0 for equal ones and two NaNs, at least 1 for unequal integers, and infinity for one NaN."""
    wide = np.complex128 if actual.dtype.kind == "c" else np.float64
    with np.errstate(all="ignore"):
        if actual.dtype.kind in "iub":
            actual = actual.astype(expected.dtype)
            return np.maximum(abs(actual.astype(wide) - expected.astype(wide)), actual != expected)
        actual, expected = actual.astype(wide), expected.astype(wide)
        is_same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
        return np.where(is_same, 0, np.nan_to_num(abs(actual - expected), nan=np.inf, posinf=np.inf))


def difference(actual: Array, expected: Array, tolerance: Tolerance, slack: Array | None = None) -> Difference | None:
    """`slack` is a further distance that each element is allowed, also an integer. Infinity allows even NaN."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    element, expected_element = element_of_dtype(actual.dtype), element_of_dtype(expected.dtype)
    if actual.shape != expected.shape or element != expected_element or element is None:
        return Difference(
            f"is {describe(actual.shape, element)}, expected {describe(expected.shape, expected_element)}"
        )
    with np.errstate(all="ignore"):
        wide = np.complex128 if element.kind == "complex" else np.float64
        if element.kind == "integer":
            agrees = as_signless(actual, element) == as_signless(expected, element)
        else:
            agrees = np.isclose(
                actual.astype(wide), expected.astype(wide), tolerance.rtol, tolerance.atol, equal_nan=True
            )
        if agrees.all():
            return None
        errors = distance(actual, expected)
        if slack is not None:
            agrees = agrees | (errors <= slack)
            if agrees.all():
                return None
        errors = np.where(agrees, -1, errors)

    def mismatch(flat_index: np.intp) -> Mismatch:
        index = tuple(map(int, np.unravel_index(flat_index, actual.shape)))
        return Mismatch(index, actual[index], expected[index])

    summary = f"{actual.size - np.count_nonzero(agrees)} of {actual.size} elements differ"
    return Difference(summary, mismatch(np.argmin(agrees)), mismatch(np.argmax(errors)))
