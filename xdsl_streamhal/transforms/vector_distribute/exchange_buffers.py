"""Lays out the buffer through which threads exchange a vector, so that neither side meets bank conflicts."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xdsl_streamhal.analysis.gpu.banks import BANK_BYTES, BANKS, bank_conflicts
from xdsl_streamhal.analysis.gpu.workgroups import WorkgroupShape
from xdsl_streamhal.dialects.vector_ext import Layout

ACCESS_BYTES = 16
"""The most that a thread moves at once."""


class Side(NamedTuple):
    """How the threads write, or read, the buffer."""

    order: tuple[int, ...]
    """The vector's dimensions as they lie in the buffer, outermost first."""
    strides: tuple[int, ...]
    width: int
    """How many neighbouring elements one access moves."""
    offsets: tuple[int, ...]
    """For each access, how far it lies from the thread's first element, before padding."""


@dataclass(frozen=True)
class ExchangeBuffer:
    """A flat buffer with `padding` unused elements after every `period`."""

    writes: Side
    reads: Side
    element_count: int
    period: int = 1
    padding: int = 0

    def padded(self, offset: Any) -> Any:
        return offset + offset // self.period * self.padding

    @property
    def size(self) -> int:
        return self.padded(self.element_count - 1) + 1


@lru_cache(maxsize=256)
def plan_buffer(source: Layout, target: Layout, element_bytes: int, workgroup: WorkgroupShape) -> ExchangeBuffer:
    """Tries each dimension innermost, paddings, and narrower accesses.

    The fewest conflicts win, then the fewest accesses, then the least memory.
    """
    dimensions = range(source.rank)[::-1] if source.shape == target.shape and source.rank else [None]
    candidates, widest = [], max(ACCESS_BYTES // element_bytes, 1)
    while widest and all(cost[0] for cost, _ in candidates):
        for innermost in dimensions:
            writing, reading = (_side(each, innermost, widest, workgroup) for each in (source, target))
            candidates += _paddings(writing, reading, math.prod(source.shape), element_bytes, workgroup)
        widest //= 2
    return min(candidates, key=lambda each: each[0])[1]


def _paddings(
    writing: tuple[Side, NDArray[Any]],
    reading: tuple[Side, NDArray[Any]],
    count: int,
    element_bytes: int,
    workgroup: WorkgroupShape,
) -> Iterator[tuple[tuple[int, int, int], ExchangeBuffer]]:
    writes, reads = writing[0], reading[0]
    plain = ExchangeBuffer(writes, reads, count)
    width, row = max(writes.width, reads.width), BANKS * BANK_BYTES // element_bytes
    periods = [each for each in _divisors(plain.element_count) if each % width == 0]
    paddings = [each for each in range(width, row) if each % width == 0 and row % each == 0]
    padded = [replace(plain, period=each, padding=pad) for each in periods for pad in paddings if 2 * pad <= each]
    for buffer in [plain, *sorted(padded, key=lambda each: each.size)]:
        costs = [_conflicts(buffer, *each, element_bytes, workgroup) for each in (writing, reading)]
        if (conflicts := sum(costs)) < math.inf:
            yield (int(conflicts), len(writes.offsets) + len(reads.offsets), buffer.size), buffer
        if not conflicts:
            return


def _divisors(number: int) -> list[int]:
    small = [each for each in range(1, math.isqrt(number) + 1) if number % each == 0]
    return sorted({*small, *(number // each for each in small)})


def _side(layout: Layout, innermost: int | None, widest: int, workgroup: WorkgroupShape) -> tuple[Side, NDArray[Any]]:
    """Also the offset of each thread's first element, by subgroup and lane."""
    order = tuple(sorted(range(layout.rank), key=lambda each: each == innermost))
    strides = tuple(math.prod(layout.shape[each] for each in order[order.index(at) + 1 :]) for at in range(layout.rank))
    subgroups, lanes = np.indices((workgroup.subgroups, workgroup.lanes))
    starts, offsets = np.zeros_like(lanes), np.zeros(1, np.int64)
    for dimension in order:
        split, stride = layout.splits[dimension], strides[dimension]
        starts += split.first_index(subgroups, lanes) * stride
        offsets = np.add.outer(offsets, np.array(split.offsets) * stride).reshape(-1)
    width = math.gcd(widest, len(offsets), *starts.flat)
    while not _comes_in_runs(offsets, width):
        width //= 2
    return Side(order, strides, width, tuple(offsets[::width].tolist())), starts


def _comes_in_runs(offsets: Sequence[int] | NDArray[Any], width: int) -> bool:
    runs = np.reshape(offsets, (-1, width))
    return bool((runs == runs[:, :1] // width * width + np.arange(width)).all())


def _conflicts(
    buffer: ExchangeBuffer, side: Side, starts: NDArray[Any], element_bytes: int, workgroup: WorkgroupShape
) -> float:
    """Infinite where padding would make the distance between a thread's accesses depend on the thread."""
    offsets = np.array(side.offsets)
    if buffer.padding and (starts % buffer.period).max() + (offsets % buffer.period).max() >= buffer.period:
        return math.inf
    # Accesses that start at the same place within a word meet the same conflicts.
    phases, counts = np.unique(buffer.padded(offsets) * element_bytes % BANK_BYTES, return_counts=True)
    addresses = (buffer.padded(starts)[..., None] + np.arange(side.width)) * element_bytes
    subgroups = np.arange(workgroup.subgroups)[:, None, None]
    pairs = zip(phases, counts, strict=True)
    return sum(int(count) * bank_conflicts(subgroups, addresses + phase, element_bytes) for phase, count in pairs)
