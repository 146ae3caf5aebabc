"""Workers that take turns: each runs until it needs the others."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any

from xdsl.ir import Operation


class _Abandoned(BaseException):
    """Ends a worker after another has failed."""


class Worker:
    """Its thread is only there to hold its place in the code. One runs at a time."""

    def __init__(self, number: int, work: Callable[[], object]) -> None:
        self.number = number
        self.meeting: Operation | None = None
        """The op at which it waits."""
        self.message: Any = None
        """What it brings to a meeting, and then what it takes from it."""
        self._error: BaseException | None = None
        self._is_abandoned = False
        self._may_run, self._has_paused = threading.Lock(), threading.Lock()
        self._may_run.acquire()
        self._has_paused.acquire()
        self._thread = threading.Thread(target=self._main, args=(work,), daemon=True)

    def _main(self, work: Callable[[], object]) -> None:
        try:
            work()
        except BaseException as error:
            self._error = error
        self.meeting = None
        self._has_paused.release()

    def meet(self, op: Operation, message: Any) -> Any:
        self.meeting, self.message = op, message
        self._has_paused.release()
        self._may_run.acquire()
        if self._is_abandoned:
            raise _Abandoned
        return self.message

    def take_turn(self) -> None:
        if self.meeting is None:
            self._thread.start()
        else:
            self.meeting = None
            self._may_run.release()
        self._has_paused.acquire()
        if self._error and not self._is_abandoned:
            raise self._error

    def abandon(self) -> None:
        self._is_abandoned = True
        if self.meeting is not None:
            self.take_turn()


def take_turns(
    workers: Sequence[Worker],
    switch_to: Callable[[Worker], None],
    urgency: Callable[[Operation], Any],
    hold_meeting: Callable[[Operation, Sequence[Worker]], None],
) -> None:
    """When all wait, those at the op with the least `urgency` meet and go on."""
    ready = workers
    try:
        while ready:
            for each in ready:
                switch_to(each)
                each.take_turn()
            op = min({each.meeting for each in workers if each.meeting}, key=urgency, default=None)
            if ready := [each for each in workers if op and each.meeting is op]:
                assert op is not None
                hold_meeting(op, ready)
    finally:
        for each in workers:
            each.abandon()
