"""One allocation's history, and the checks that each access to it must pass."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from xdsl.ir import Operation

from xdsl_streamhal.data.elements import Array
from xdsl_streamhal.diagnostics import Diagnostic, note_at
from xdsl_streamhal.targets.sim.order import Moment
from xdsl_streamhal.targets.sim.reports import Actor, Hazard, byte_range, missing_wait
from xdsl_streamhal.targets.sim.shadow import ByteTable, Footprint
from xdsl_streamhal.targets.sim.timeline import AllocationSpan

NOT_RUN_YET = 1 << 62
"""The event of an `alloca` that still waits. No moment holds it."""


@dataclass(eq=False, slots=True)
class _History:
    """An access of some bytes, and the earlier ones that a later access can still conflict with."""

    actor: Actor
    writes: bool
    last_write: _History | None = None
    earlier_read: _History | None = None

    def conflicts_with(self, writes: bool) -> Iterator[_History]:
        if last_write := self if self.writes else self.last_write:
            yield last_write
        read = self if writes and not self.writes else None
        while read:
            yield read
            read = read.earlier_read


def _after_read(history: _History | None, actor: Actor, now: Moment) -> _History:
    if history is None or history.writes:
        return _History(actor, False, history)
    # Whatever is ordered after this read is also ordered after the reads that precede it.
    earlier: _History | None = history
    while earlier and earlier.actor.event in now:
        earlier = earlier.earlier_read
    return _History(actor, False, history.last_write, earlier)


class Allocation:
    def __init__(self, data: Array, origin: Operation | None, lifetime: AllocationSpan, is_initialized: bool) -> None:
        self.data = data
        self.origin = origin
        self.lifetime = lifetime
        self.ready: Actor | None = None
        """The `alloca` that every access must come after."""
        self.freed: Actor | None = None
        self.initialized = ByteTable(data.size, is_initialized, np.bool_)
        self._history = ByteTable(data.size, None, object)

    def origin_note(self) -> Diagnostic:
        how = "come from here" if self.origin is None or self.lifetime.op is None else "are allocated here"
        return note_at(self.origin, f"the {self.data.size} bytes of this memory {how}")

    def access(self, footprint: Footprint, writes: bool, actor: Actor, now: Moment) -> None:
        """Checks an access that starts at `now`, and records it. `now` holds the actor's own event."""
        what = f"{actor.name} {'writes' if writes else 'reads'}"
        self._check_alive(f"{what} {byte_range(footprint.start, footprint.stop)}", actor, now)
        if unordered := self._first_unordered(footprint, writes, now):
            other, overlap = unordered
            notes = other.actor.notes(f"the other access, a {'write' if other.writes else 'read'}, is here")
            theirs = f"{other.actor.name} may {'write' if other.writes else 'read'}"
            message = f"data race: {what} {overlap}, which {theirs} at the same time"
            raise self._hazard(message, other.actor, actor, *notes, missing_wait(other.actor, actor))
        if writes:
            self._history[footprint] = _History(actor, True)
        else:
            before = self._history[footprint].tolist()
            after = {each: _after_read(each, actor, now) for each in set(before)}
            self._history[footprint] = after[before[0]] if len(after) == 1 else list(map(after.__getitem__, before))

    def free(self, actor: Actor, now: Moment) -> None:
        if self.freed:
            notes = self.freed.notes("the first deallocation is here")
            raise self._hazard(
                f"deallocated twice: {actor.name} frees memory that is already freed", self.freed, actor, *notes
            )
        self._check_alive(f"{actor.name} frees the memory", actor, now)
        if self.data.size and (unordered := self._first_unordered(Footprint(0, self.data.size), True, now)):
            other, overlap = unordered
            message = (
                f"use after deallocation: {actor.name} frees {overlap} while {other.actor.name} may still use them"
            )
            notes = other.actor.notes("the access is here")
            raise self._hazard(message, other.actor, actor, *notes, missing_wait(other.actor, actor))
        self.freed = actor

    def _check_alive(self, action: str, actor: Actor, now: Moment) -> None:
        if self.ready and (self.ready.event == NOT_RUN_YET or self.ready.event not in now):
            message = f"use before allocation: {action}, but does not wait for its allocation"
            raise self._hazard(message, self.ready, actor, missing_wait(self.ready, actor))
        if self.freed:
            message = f"use after deallocation: {action}, but is not ordered before its deallocation"
            raise self._hazard(message, self.freed, actor, *self.freed.notes("the memory is deallocated here"))

    def _first_unordered(self, footprint: Footprint, writes: bool, now: Moment) -> tuple[_History, str] | None:
        """An earlier access that conflicts with this one and does not surely precede it, and the bytes of both."""
        entries = self._history[footprint].tolist()
        for history in filter(None, dict.fromkeys(entries)):
            for other in history.conflicts_with(writes):
                if other.actor.event not in now:
                    shared = {each for each in set(entries) if each and other.actor in _actors(each)}
                    offsets = footprint.offsets(self._history.granule)[[each in shared for each in entries]]
                    return other, byte_range(
                        offsets.min(), min(int(offsets.max()) + self._history.granule, footprint.stop)
                    )
        return None

    def _hazard(self, message: str, other: Actor, actor: Actor, *notes: Diagnostic) -> Hazard:
        return Hazard(message, *notes, self.origin_note(), events=(other.event, actor.event))


def _actors(history: _History) -> Iterator[Actor]:
    return (each.actor for each in history.conflicts_with(True))
