"""Workers that take turns: each runs until it needs the others."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from greenlet import greenlet
from xdsl.ir import Operation


class Worker:
    def __init__(self, number: int, work: Callable[[], object]) -> None:
        self.number = number
        self.meeting: Operation | None = None
        """The op at which it waits."""
        self.message: Any = None
        """What it brings to a meeting, and then what it takes from it."""
        self._coroutine = greenlet(work)

    def meet(self, op: Operation, message: Any) -> Any:
        self.meeting, self.message = op, message
        assert self._coroutine.parent is not None
        self._coroutine.parent.switch()
        return self.message

    def take_turn(self) -> None:
        self.meeting = None
        self._coroutine.switch()

    def abandon(self) -> None:
        if self._coroutine:
            self._coroutine.throw()


def take_turns(
    workers: Sequence[Worker],
    switch_to: Callable[[Worker], None],
    urgency: Callable[[Operation], Any],
    hold_meeting: Callable[[Operation, Sequence[Worker]], None],
) -> None:
    """When all wait, those at the op with the least `urgency` meet and go on."""
    ready = workers
    try:
        while True:
            for each in ready:
                switch_to(each)
                each.take_turn()
            if not (meetings := {each.meeting for each in workers if each.meeting}):
                return
            op = min(meetings, key=urgency)
            hold_meeting(op, ready := [each for each in workers if each.meeting is op])
    finally:
        for each in workers:
            each.abandon()
