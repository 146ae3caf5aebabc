"""Happens-before. A moment is the set of events that have surely finished by then, in every legal schedule."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from xdsl.ir import Operation

_MAX_DIRECT_PREDECESSORS = 16


@dataclass(frozen=True, slots=True)
class Moment:
    """Events are numbered as they run. Those below `floor` are all in the set, so a long chain takes no room."""

    floor: int = 0
    bits: int = 0
    """Bit `i` stands for event `floor + i`."""
    time: float = 0.0
    """The earliest time at which this moment can come, by the cost model."""
    latest: tuple[int, ...] = ()
    """The events that lead straight to this moment, for timelines."""

    def __contains__(self, event: int) -> bool:
        return event < self.floor or bool(self.bits >> event - self.floor & 1)

    def then(self, event: int, duration: float = 0.0) -> Moment:
        """The moment after `event`, which starts at this one."""
        return _normalized(self.floor, self.bits | 1 << event - self.floor, self.time + duration, (event,))


def _normalized(floor: int, bits: int, time: float, latest: tuple[int, ...]) -> Moment:
    trailing_ones = (~bits & bits + 1).bit_length() - 1
    return Moment(floor + trailing_ones, bits >> trailing_ones, time, latest)


def after_all(moments: Sequence[Moment]) -> Moment:
    if len(moments) <= 1:
        return moments[0] if moments else Moment()
    floor, bits = max(each.floor for each in moments), 0
    for each in moments:
        bits |= each.bits >> floor - each.floor
    latest = sorted({event for each in moments for event in each.latest})[-_MAX_DIRECT_PREDECESSORS:]
    return _normalized(floor, bits, max(each.time for each in moments), tuple(latest))


@dataclass(eq=False, slots=True)
class Timepoint:
    """A moment, or the promise of one while it depends on a fence that is not signalled yet."""

    moment: Moment | None = None
    origin: Operation | None = None
    awaits: Sequence[Timepoint] = ()
    waiters: list[Callable[[], None]] = field(default_factory=list)

    def blocked_ops(self) -> list[Operation]:
        """The ops through which this waits for a fence, from the nearest on."""
        origins: dict[Timepoint, Operation | None] = {}
        point = self
        # The chain is a cycle where a fence is signalled by work that waits for it.
        while point is not None and point not in origins:
            origins[point] = point.origin
            point = next((each for each in point.awaits if each.moment is None), None)
        return [op for op in origins.values() if op]


class Scheduler:
    """Starts work as soon as the timepoints that it awaits are reached."""

    def __init__(self) -> None:
        self._ready: deque[Callable[[], None]] = deque()
        self._is_draining = False

    def after(
        self, awaits: Iterable[Timepoint], origin: Operation | None, work: Callable[[Moment], Moment]
    ) -> Timepoint:
        """The timepoint at which `work` ends. It is given the moment at which it may start."""
        awaits = tuple(awaits)
        blockers = [each for each in awaits if each.moment is None]

        def run() -> Moment:
            return work(after_all([each.moment for each in awaits if each.moment]))

        if not blockers:
            return Timepoint(run())
        done, remaining = Timepoint(None, origin, awaits), len(blockers)

        def unblock() -> None:
            nonlocal remaining
            remaining -= 1
            if not remaining:
                self.reach(done, run())

        for blocker in blockers:
            blocker.waiters.append(unblock)
        return done

    def reach(self, timepoint: Timepoint, moment: Moment) -> None:
        if timepoint.moment is not None:
            return
        timepoint.moment, timepoint.awaits = moment, ()
        self._ready += timepoint.waiters
        timepoint.waiters.clear()
        # A queue, where recursion would be as deep as the chain of waiting work is long.
        if not self._is_draining:
            self._is_draining = True
            try:
                while self._ready:
                    self._ready.popleft()()
            finally:
                self._is_draining = False
