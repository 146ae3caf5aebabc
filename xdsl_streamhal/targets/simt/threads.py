"""The threads of the running workgroup, and how reports name them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from xdsl_streamhal.analysis.gpu.workgroups import WorkgroupShape
from xdsl_streamhal.data.elements import Array

_MAX_RANGES = 4


class Threads:
    def __init__(self, shape: WorkgroupShape) -> None:
        self.shape = shape
        self.count = shape.threads
        self.ids = np.arange(self.count)
        self.subgroups, self.lanes = np.divmod(self.ids, shape.subgroup_size)
        self.coordinates = np.unravel_index(self.ids, shape.size[::-1])[::-1]
        self._owners: dict[int, Array] = {}

    def owners(self, per_thread: int) -> Array:
        """The thread of each element, where all threads in turn have so many."""
        if per_thread not in self._owners:
            self._owners[per_thread] = np.tile(self.ids, per_thread)
        return self._owners[per_thread]

    def name(self, thread: Any) -> str:
        return f"thread {thread} (subgroup {self.subgroups[thread]}, lane {self.lanes[thread]})"


def in_ranges(selected: Array) -> str:
    """The threads at which a mask is set, like `threads 0-7, 16`."""
    ids = np.flatnonzero(selected)
    runs = np.split(ids, np.flatnonzero(np.diff(ids) > 1) + 1)
    parts = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs[:_MAX_RANGES]]
    return f"thread{'s' * (len(ids) > 1)} {', '.join(parts)}{', …' * (len(runs) > _MAX_RANGES)}"


def of_workgroup(position: Sequence[int], grid: Sequence[int]) -> str:
    return f" of workgroup {tuple(position)}" if max(grid) > 1 else ""
