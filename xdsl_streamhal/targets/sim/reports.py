"""What the simulator says when it finds a hazard."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.ir import Operation

from xdsl_streamhal.diagnostics import Diagnostic, Fault, note_at


@dataclass(frozen=True, slots=True)
class Actor:
    """Who accesses memory."""

    event: int
    op: Operation | None
    """None for the caller, who reads the results."""
    dispatch: Operation | None = None
    """The op that launched the kernel in which `op` stands."""
    submission: Operation | None = None
    """The op that queued the work; None on the host."""

    @property
    def name(self) -> str:
        return f"'{self.op.name}'" if self.op else "the caller"

    def notes(self, message: str) -> Iterator[Diagnostic]:
        yield note_at(self.op, message)
        if self.dispatch:
            yield note_at(self.dispatch, "in the kernel of this dispatch")


class Hazard(Fault):
    def __init__(self, message: str, *notes: Diagnostic, events: tuple[int, ...] = ()) -> None:
        super().__init__(message, *notes)
        self.events = events


def byte_range(start: int, stop: int) -> str:
    return f"bytes [{start}, {stop})"


def missing_wait(earlier: Actor, later: Actor) -> Diagnostic:
    """The note that says what would order the two."""
    first, second = earlier.submission, later.submission
    if first is None:
        return note_at(second, "to order the two, submit this work after the host's access, or signal its fence then")
    if second is None:
        return note_at(first, "to order the two, the host must first await the timepoint of this op")
    if concurrent := _shared_concurrent_region(earlier.dispatch or earlier.op, later.dispatch or later.op):
        return note_at(concurrent, "to order the two, move one of them out of this concurrent region")
    if first is second:
        return note_at(first, "to order the two, each run of this op must await the timepoint of the run before")
    wait = note_at(second, "to order the two, this op must await the timepoint of the next one")
    return Diagnostic(wait.message, wait.place, "note", (note_at(first, "the timepoint to await is this op's"),))


def _shared_concurrent_region(first: Operation | None, second: Operation | None) -> Operation | None:
    if first is None or second is None or first is second:
        return None
    shared = first.parent_op()
    while shared is not None and not shared.is_ancestor(second):
        shared = shared.parent_op()
    return shared if shared is not None and shared.name.endswith(".concurrent") else None
