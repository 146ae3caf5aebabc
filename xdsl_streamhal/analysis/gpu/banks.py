"""What one access by the threads of a workgroup costs: sectors of global memory, and passes through the banks."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

SECTOR_BYTES = 32
BANKS = 32
BANK_BYTES = 4

_SUBGROUP_SHIFT = 44
"""Addresses stay below this many bits."""


def _without_runs(keys: NDArray[Any]) -> NDArray[Any]:
    return keys[np.concatenate(([True], keys[1:] != keys[:-1]))] if keys.size else keys


def _distinct(subgroups: Any, units: NDArray[Any]) -> NDArray[Any]:
    """Sorting is the dear part, so what repeats its neighbour goes first: whole rows, then single entries."""
    if units.ndim == 2 and np.ndim(subgroups) == 1:
        units = units[np.concatenate(([True], (units[1:] != units[:-1]).any(axis=1)))]
    return _without_runs(np.sort(_without_runs((units + (subgroups << _SUBGROUP_SHIFT)).reshape(-1))))


def sector_count(subgroups: Any, addresses: NDArray[Any]) -> int:
    """The sectors that each subgroup touches, summed. An address is that of an aligned element, in bytes."""
    return _distinct(subgroups, addresses >> SECTOR_BYTES.bit_length() - 1).size


def bank_conflicts(subgroups: Any, addresses: NDArray[Any], element_bytes: int) -> int:
    """The passes that each subgroup needs beyond the fewest that its words allow, summed."""
    words = addresses >> BANK_BYTES.bit_length() - 1
    if element_bytes > BANK_BYTES:
        words = np.stack([words + part for part in range(element_bytes // BANK_BYTES)])
    keys = _distinct(subgroups, words)
    counts = np.bincount((keys >> _SUBGROUP_SHIFT) * BANKS + (keys & BANKS - 1))
    per_bank = np.concatenate((counts, np.zeros(-counts.size % BANKS, counts.dtype))).reshape(-1, BANKS)
    return int((per_bank.max(axis=1, initial=0) - -(-per_bank.sum(axis=1) // BANKS)).sum())
