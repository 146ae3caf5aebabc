"""Aligned memory for arrays."""

import math
from collections.abc import Sequence

import numpy as np

from xdsl_streamhal.data.elements import Array
from xdsl_streamhal.diagnostics import Fault

ALIGNMENT = 64

MAX_ALLOCATION_BYTES = 1 << 40
"""Larger requests are refused at once; the system may refuse smaller ones."""


def aligned_bytes(size: int) -> Array:
    """Zeroed, aligned memory. The system provides the pages when they are first touched."""
    if not 0 <= size <= MAX_ALLOCATION_BYTES:
        raise cannot_allocate(size)
    try:
        padded = np.zeros(size + ALIGNMENT - 1, np.uint8)
    except MemoryError:
        raise cannot_allocate(size) from None
    start = -padded.ctypes.data % ALIGNMENT
    return padded[start : start + size]


def aligned_copy(data: Array) -> Array:
    copy = aligned_bytes(data.size)
    copy[:] = data
    return copy


def row_major_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[dimension + 1 :]) for dimension in range(len(shape)))


def cannot_allocate(size: int) -> Fault:
    return Fault(f"cannot allocate {size} bytes")
