"""Whether a kernel's results depend on bytes that were never written.

Real kernels load such bytes all the time: as the initial value of an output that they overwrite, or to copy them along.
So a kernel that loaded some runs again with other patterns in them. A stored byte that changes with the pattern was
copied if it always equals the pattern, and was computed from them otherwise. A report is thus never a false alarm.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from xdsl_streamhal.data.elements import Array
from xdsl_streamhal.diagnostics import ExecutionError
from xdsl_streamhal.targets.sim.allocation import Allocation
from xdsl_streamhal.targets.sim.reports import Actor
from xdsl_streamhal.targets.sim.shadow import Footprint

_PATTERNS = (0x01, 0xFF, 0x7F, 0x80, 0xFE, 0x42)
"""As integers and as floats: small, -1 and NaN, the extremes, and an ordinary number."""


@dataclass(frozen=True)
class UnwrittenLoad:
    allocation: Allocation
    offsets: Array
    actor: Actor


@dataclass
class KernelRun:
    """What one run of a kernel did to memory."""

    unwritten_loads: list[UnwrittenLoad] = field(default_factory=list)
    _stores: list[tuple[Allocation, Footprint]] = field(default_factory=list)
    _overwritten: list[Array] = field(default_factory=list)

    def note_store(self, allocation: Allocation, footprint: Footprint) -> None:
        self._stores.append((allocation, footprint))
        self._overwritten.append(allocation.data[footprint.index()].copy())

    def undo(self) -> list[Array]:
        """Takes the stores back, and returns the bytes that they left."""
        stored = [allocation.data[footprint.index()].copy() for allocation, footprint in self._stores]
        self._put(self._overwritten[::-1], reverse=True)
        return stored

    def _put(self, contents: list[Array], reverse: bool = False) -> None:
        for (allocation, footprint), data in zip(self._stores[:: -1 if reverse else 1], contents, strict=True):
            allocation.data[footprint.index()] = data

    def find_dependence(self, run_again: Callable[[KernelRun], object], failed: bool) -> UnwrittenLoad | None:
        """A load that the results depend on. Else memory is as this run left it, with copies marked as unwritten."""
        stored = self.undo()
        copied = [np.zeros(each.size, np.bool_) for each in stored]
        for load in self.unwritten_loads:
            memory = load.allocation.data
            original = memory[load.offsets]
            changed, follows = [np.zeros_like(each) for each in copied], [np.ones_like(each) for each in copied]
            for pattern in _PATTERNS:
                memory[load.offsets] = pattern
                other, other_failed = self._trial(run_again)
                results = other.undo()
                memory[load.offsets] = original
                if other_failed != failed or other._stores != self._stores:
                    return load
                for index, (result, base) in enumerate(zip(results, stored, strict=True)):
                    changed[index] |= result != base
                    follows[index] &= result == pattern
                if any((each & ~same).any() for each, same in zip(changed, follows, strict=True)):
                    return load
            copied = [before | now for before, now in zip(copied, changed, strict=True)]
        self._put(stored)
        for (allocation, footprint), is_copy in zip(self._stores, copied, strict=True):
            if is_copy.any():
                allocation.initialized.set_per_byte(footprint.offsets()[is_copy], False)
        return None

    @staticmethod
    def _trial(run_again: Callable[[KernelRun], object]) -> tuple[KernelRun, bool]:
        run = KernelRun()
        try:
            run_again(run)
        except ExecutionError:
            return run, True
        return run, False
