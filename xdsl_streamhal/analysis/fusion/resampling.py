"""Where a resize reads. The arithmetic is exact, so that every way of running it reads the same elements."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Indices = NDArray[np.int64]


def nearest_tap(index: Indices, source_size: Any, size: Any) -> Indices:
    return index * source_size // size


def linear_taps(index: Indices, source_size: Any, size: Any, dtype: DTypeLike) -> tuple[Indices, Indices, NDArray[Any]]:
    """The two elements around `(index + ½) · source_size / size - ½`, and the weight of the second."""
    low, rest = np.divmod(np.maximum((2 * index + 1) * source_size - size, 0), 2 * size)
    return low, np.minimum(low + 1, source_size - 1), rest.astype(dtype) / np.asarray(2 * size).astype(dtype)
