"""Who last read and wrote each element, and which of those accesses no barrier has ordered yet.

An access is remembered as a stamp: the number of the executed op, and below it the thread. 0 stands for none.
"""

from __future__ import annotations

import bisect
from collections.abc import Sequence

import numpy as np
from xdsl.ir import Operation

from xdsl_streamhal.analysis.gpu.workgroups import MAX_THREADS
from xdsl_streamhal.data.elements import Array

_THREAD_BITS = MAX_THREADS - 1


class Clock:
    """Counts executed accesses, and knows where the latest barriers and the workgroups fall among them."""

    def __init__(self) -> None:
        self._ops: list[Operation] = []
        self._workgroups: list[tuple[int, Sequence[int]]] = []
        self.workgroup_start = MAX_THREADS
        self.fenced: dict[str, int] = {}
        """For each address space, the first stamp after its latest barrier."""

    @property
    def now(self) -> int:
        return (len(self._ops) + 1) * MAX_THREADS

    def start_workgroup(self, position: Sequence[int]) -> None:
        self.workgroup_start = self.now
        self.fenced = dict.fromkeys(("global", "workgroup"), self.now)
        self._workgroups.append((self.now, position))

    def fence(self, spaces: Sequence[str]) -> None:
        self.fenced.update(dict.fromkeys(spaces, self.now))

    def stamps(self, op: Operation, threads: Array) -> Array:
        stamps = threads + self.now
        self._ops.append(op)
        return stamps

    def access_at(self, stamp: int) -> tuple[Operation, int, Sequence[int]]:
        """The op, the thread and the workgroup."""
        workgroup = self._workgroups[bisect.bisect_right(self._workgroups, stamp, key=lambda each: each[0]) - 1]
        return self._ops[stamp // MAX_THREADS - 1], stamp % MAX_THREADS, workgroup[1]


class History:
    """The reads, or the writes, of one allocation.

    Two unordered accesses by different threads are enough per element: any thread differs from one of them.
    """

    def __init__(self, size: int, clock: Clock, space: str) -> None:
        self._first, self._second = np.zeros(size, np.int64), np.zeros(size, np.int64)
        self._clock, self._space = clock, space
        self._first_span, self._second_span = _Span(), _Span()

    def _unordered(self, stamps: Array) -> Array:
        """No barrier orders a workgroup after another."""
        is_recent = stamps >= self._clock.fenced[self._space]
        if self._first_span.oldest >= self._clock.workgroup_start:
            return is_recent
        return is_recent | ((stamps < self._clock.workgroup_start) & (stamps > 0))

    def _may_be_unordered(self, span: _Span) -> bool:
        return span.newest >= self._clock.fenced[self._space] or span.oldest < self._clock.workgroup_start

    def rivals(self, units: Array, threads: Array) -> Array | None:
        """For each access, the stamp of an unordered one by another thread, or 0. None if there is none at all."""
        found = None
        for slots, span in ((self._second, self._second_span), (self._first, self._first_span)):
            if self._may_be_unordered(span) and (stamps := slots[units]).any():
                is_other = (stamps & _THREAD_BITS != threads) | (stamps < self._clock.workgroup_start)
                if (is_rival := is_other & self._unordered(stamps)).any():
                    found = np.where(is_rival, stamps, 0 if found is None else found)
        return found

    def record(self, units: Array, stamps: Array) -> None:
        if self._may_be_unordered(self._first_span) and (earlier := self._first[units]).any():
            self._first[units] = np.where(self._unordered(earlier), earlier, stamps)
        else:
            self._first[units] = stamps
        self._first_span.add(int(stamps[0]))
        if (is_other := (self._first[units] ^ stamps) & _THREAD_BITS).any():
            is_other = is_other != 0
            self._second[units[is_other]] = stamps[is_other]
            self._second_span.add(int(stamps[0]))


class _Span:
    """The times between which stamps were recorded. Most checks end here."""

    oldest = 1 << 63
    newest = 0

    def add(self, stamp: int) -> None:
        self.oldest, self.newest = min(self.oldest, stamp), stamp
