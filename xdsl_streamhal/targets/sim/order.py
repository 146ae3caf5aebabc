"""Happens-before. A moment is the set of events that have surely finished by then, in every legal schedule."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

from xdsl.ir import Operation

_MAX_DIRECT_PREDECESSORS = 16
_PAGE_SIZE = 2048
_FULL_PAGE = (1 << _PAGE_SIZE) - 1


@dataclass(frozen=True, slots=True)
class Moment:
    """Events are numbered as they run, and have a bit each.

    The bits come in pages that moments share, so a moment takes little room even if old work is never awaited.
    """

    full_pages: int = 0
    pages: tuple[int, ...] = ()
    """Those after the full ones."""
    time: float = 0.0
    """The earliest time at which this moment can come, by the cost model."""
    latest: tuple[int, ...] = ()
    """The events that lead straight to this moment, for timelines."""

    def __contains__(self, event: int) -> bool:
        page = event // _PAGE_SIZE - self.full_pages
        return page < 0 or (page < len(self.pages) and bool(self.pages[page] >> event % _PAGE_SIZE & 1))

    def then(self, event: int, duration: float = 0.0) -> Moment:
        """The moment after `event`, which starts at this one."""
        page = event // _PAGE_SIZE - self.full_pages
        pages = [*self.pages, *[0] * (page + 1 - len(self.pages))]
        pages[page] |= 1 << event % _PAGE_SIZE
        return _normalized(self.full_pages, pages, self.time + duration, (event,))


def _normalized(full_pages: int, pages: list[int], time: float, latest: tuple[int, ...]) -> Moment:
    full = next((index for index, page in enumerate(pages) if page != _FULL_PAGE), len(pages))
    return Moment(full_pages + full, tuple(pages[full:]), time, latest)


def _union(first: int, second: int) -> int:
    """One of the two pages themselves, if that will do."""
    both = first | second
    return first if both == first else second if both == second else both


def after_all(moments: Sequence[Moment]) -> Moment:
    if len(moments) <= 1:
        return moments[0] if moments else Moment()
    full_pages, pages = max(each.full_pages for each in moments), list[int]()
    for each in moments:
        pairs = zip_longest(pages, each.pages[full_pages - each.full_pages :], fillvalue=0)
        pages = [first if first is second else _union(first, second) for first, second in pairs]
    latest = sorted({event for each in moments for event in each.latest})[-_MAX_DIRECT_PREDECESSORS:]
    return _normalized(full_pages, pages, max(each.time for each in moments), tuple(latest))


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
