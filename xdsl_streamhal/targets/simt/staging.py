"""Loads from global memory whose values go to workgroup memory or into a matrix instruction.

A barrier that fences only workgroup memory still waits for such a load, in the threads that have passed its value on.
"""

from __future__ import annotations

from functools import cache

import numpy as np
from xdsl.ir import Operation

from xdsl_streamhal.analysis.gpu.dependents import shared_uses_of
from xdsl_streamhal.analysis.gpu.workgroups import MAX_THREADS
from xdsl_streamhal.data.elements import Array
from xdsl_streamhal.targets.simt.history import Clock, History


class SharedUses:
    """When each thread last ran each op on workgroup memory, and each matrix instruction."""

    def __init__(self) -> None:
        self.depending_on = cache(shared_uses_of)
        self._latest: dict[Operation, Array] = {}
        self._fenced: dict[Operation, Array] = {}

    def record(self, op: Operation, threads: Array, now: int) -> None:
        times = self._latest[op].copy() if op in self._latest else np.zeros(MAX_THREADS, np.int64)
        times[threads] = now
        self._latest[op] = times

    def fence(self) -> None:
        self._fenced = dict(self._latest)

    def is_in_flight(self, load: Operation, stamps: Array) -> Array:
        threads, in_flight = stamps % MAX_THREADS, np.ones(stamps.shape, np.bool_)
        for op in self._fenced.keys() & self.depending_on(load):
            in_flight &= self._fenced[op][threads] < stamps
        return in_flight


class StagedReads:
    """Those of one allocation. Unlike other reads, any one may end before the others, so all are kept."""

    def __init__(self, size: int, clock: Clock, shared: SharedUses) -> None:
        self._size, self._clock, self._shared = size, clock, shared
        self._all = History(size, clock, "global")
        self._loads: list[tuple[Operation, Array, Array]] = []

    def record(self, load: Operation, units: Array, stamps: Array) -> None:
        self._all.record(units, stamps)
        self._forget_fenced()
        self._loads.append((load, units, stamps))

    def _forget_fenced(self) -> None:
        if self._loads and self._loads[-1][2][0] < self._clock.fenced["global"]:
            self._loads.clear()

    def rivals(self, units: Array, threads: Array) -> Array | None:
        """As those of a `History`."""
        if (rivals := self._all.rivals(units, threads)) is None:
            return None
        if (remote := rivals * (rivals < self._clock.workgroup_start)).any():
            return remote
        self._forget_fenced()
        loads, self._loads, in_flight = self._loads, [], History(self._size, self._clock, "global")
        for load, read, stamps in loads:
            if (kept := self._shared.is_in_flight(load, stamps)).any():
                self._loads.append((load, read[kept], stamps[kept]))
                in_flight.record(read[kept], stamps[kept])
        return in_flight.rivals(units, threads)
