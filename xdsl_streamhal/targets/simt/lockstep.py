"""Runs all threads of a workgroup in step.

A scalar is a number that all threads share, or an array with an entry per thread. A vector always has a first axis
for the threads, of size 1 if they share it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from xdsl_streamhal.analysis.gpu.workgroups import WorkgroupShape
from xdsl_streamhal.data.elements import Array
from xdsl_streamhal.diagnostics import Diagnostic, Fault, HazardError, error_at
from xdsl_streamhal.interpreter.buffers import Window
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.vectors import as_vector, rank_of
from xdsl_streamhal.targets.simt.threads import Threads, of_workgroup


def value_name(value: SSAValue, otherwise: str) -> str:
    return f"%{value.name_hint}" if value.name_hint else otherwise


class LockstepMachine(Machine):
    def __init__(self, module: ModuleOp, **arguments: Any) -> None:
        super().__init__(module, **arguments)
        self.threads = Threads(WorkgroupShape((1, 1, 1)))

    def use_threads(self, shape: WorkgroupShape) -> None:
        if shape != self.threads.shape:
            self.threads = Threads(shape)

    @property
    def is_running(self) -> Array:
        """For each thread, whether it takes part in the current op."""
        return np.broadcast_to(True if self.active is None else self.active, self.threads.count)

    def shared_value(self, value: Any, what: str) -> Any:
        """The one value that all running threads have."""
        if not isinstance(value, np.ndarray) or not value.ndim:
            return value
        running = value if self.active is None or len(value) == 1 else value[self.active]
        if running.tobytes() != running[:1].tobytes() * len(running):
            raise Fault(f"{what} differs between threads")
        return running[0]

    def per_thread(self, value: SSAValue) -> Array:
        """With an entry for each thread, even if they share it."""
        held = self.value_of(value)
        return np.broadcast_to(held, (self.threads.count, *held.shape[held.ndim - rank_of(value) :]))

    def integer(self, value: SSAValue) -> int:
        return int(self.shared_value(self.value_of(value), value_name(value, "a size or an offset")))

    def integers(self, values: Sequence[SSAValue]) -> list[int]:
        return [self.integer(value) for value in values]

    def any_active(self, condition: Any) -> bool:
        if self.active is None:
            return bool(condition.any())
        return bool((condition & as_vector(self.active, max(condition.ndim - 1, 0))).any())

    def merge(self, mask: Array, where_set: Any, elsewhere: Any) -> Any:
        if where_set is elsewhere:
            return where_set
        if isinstance(where_set, Window):
            raise Fault("cannot choose a memref by a condition that differs between threads")
        return np.where(as_vector(mask, max(where_set.ndim - 1, 0)), where_set, elsewhere)

    def thread_name(self, thread: Any, workgroup: Sequence[int] | None = None) -> str:
        return self.threads.name(thread) + of_workgroup(workgroup or self.workgroup.id, self.grid)

    def hazard(self, op: Operation, message: str, *notes: Diagnostic) -> HazardError:
        return HazardError(error_at(op, message, *notes, *self.call_notes()))
