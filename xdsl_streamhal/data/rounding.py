"""Float results that are rounded exactly once.

A result may pass through a wider type if it is rounded to odd there: cut off, with the last bit set if anything was
lost. It then never looks like a tie that it was not.
"""

from __future__ import annotations

import ctypes
from functools import cache

import numpy as np

from xdsl_streamhal.data.elements import Element, Value

SCALE_TYPE = "f8E8M0FNU"


def widened(value: Value) -> Value:
    """A float of under 32 bits as `f32`, which holds it exactly."""
    return value.astype(np.float32) if value.dtype.itemsize < 4 else value


def to_float(value: Value, element: Element) -> Value:
    """Any real number as the nearest float of that type. Only `f8E8M0FNU` is not rounded: it keeps the exponent."""
    is_integer = value.dtype.kind in "iu"
    if element.bits >= 32:
        return (value if is_integer else widened(value)).astype(element.dtype)
    value = _integer_to_odd(value) if is_integer else widened(value)
    if element.name == SCALE_TYPE:
        return (value.astype(np.float32).view(np.uint32) >> 23).astype(np.uint8).view(element.dtype)
    if value.dtype == np.float64:
        nearest = value.astype(np.float32)
        value = _to_odd(nearest, value - nearest)
    return value.astype(element.dtype)


def fused_multiply_add(a: Value, b: Value, c: Value, element: Element) -> Value:
    if element.bits == 64:
        return np.asarray(_c_fma()(a, b, c), np.float64)[()]
    product, addend = a.astype(np.float64) * b.astype(np.float64), c.astype(np.float64)
    total = product + addend
    # The product is exact, and this is Knuth's way to what the sum lost.
    added = total - product
    return to_float(_to_odd(total, (product - (total - added)) + (addend - added)), element)


@cache
def _c_fma() -> np.ufunc:
    return np.frompyfunc(ctypes.CFUNCTYPE(*[ctypes.c_double] * 4)(("fma", ctypes.CDLL(None))), 3, 1)


def _to_odd(nearest: Value, lost: Value) -> Value:
    is_inexact = abs(lost) > 0
    overshot = is_inexact & (np.signbit(lost) != np.signbit(nearest))
    return ((nearest.view(f"u{nearest.dtype.itemsize}") - overshot) | is_inexact).view(nearest.dtype)


def _integer_to_odd(value: Value) -> Value:
    """As `f64`, which has 11 bits too few for the largest."""
    if value.dtype.itemsize < 8:
        return value.astype(np.float64)
    low = value & 0x7FF
    coarse = (value ^ low) | (low != 0).astype(value.dtype) << 11
    return np.where(abs(value.astype(np.float64)) < 2.0**53, value, coarse).astype(np.float64)[()]
