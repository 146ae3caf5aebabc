"""Lets a long reduction be stopped. The thread pool looks for Ctrl-C only between items, and a reduction is one."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from xdsl_streamhal.codegen.abi import ExitStatus
from xdsl_streamhal.codegen.cpu.llvm.builder import Operand, Value
from xdsl_streamhal.codegen.cpu.runtime.threads import job_status

_SHORT_STEPS = 1024
_STEPS_PER_STRIP = 1 << 16
_STEPS_PER_LOOK = 1 << 20


class Watch:
    """Counts the steps of a task's long loops, a strip of them at a time, so the innermost code stays as it is."""

    def __init__(self, scratch: Value) -> None:
        self._function, self._scratch = scratch.function, scratch
        self._steps = self._function.variable(0)

    @contextmanager
    def loop(self, start: Operand, stop: Operand, step: int = 1, inner_steps: int | None = 1) -> Iterator[Value]:
        """Like the function's own. Each trip has `inner_steps` in loops of its own; None if that is not known."""
        function = self._function
        first, last = function.value(start), function.value(stop)
        trips = ((last - first) // step).known
        if trips is not None and inner_steps is not None and trips * inner_steps <= _SHORT_STEPS:
            with function.loop(first, last, step) as index:
                yield index
            return
        # Inner loops that are not short count their own steps.
        weight = max(inner_steps, 1) if inner_steps is not None and inner_steps <= _SHORT_STEPS else 1
        strip = _STEPS_PER_STRIP // weight * step
        with function.loop(first, last, strip) as begin:
            end = (begin + strip).min(last)
            self._count((end - begin) * weight, step)
            with function.loop(begin, end, step) as index:
                yield index

    def _count(self, elements: Value, per_step: int) -> None:
        function = self._function
        self._steps.set(self._steps.get() + elements // per_step)
        with function.when(self._steps.get() > _STEPS_PER_LOOK):
            self._steps.set(0)
            status = job_status(self._scratch)
            function.return_if(status.differs(ExitStatus.DONE), status)
