"""The cost model, and the timeline of what ran."""

from __future__ import annotations

import heapq
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from xdsl.ir import Operation

from xdsl_streamhal.diagnostics import lines_of

HOST = "host"

LAUNCH_SECONDS = 1e-6
MEMORY_BYTES_PER_SECOND = 100e9
LINK_BYTES_PER_SECOND = 10e9
OPERATIONS_PER_SECOND = 1e12


@dataclass(eq=False, slots=True)
class Event:
    """One command, or one wait of the host. Times are the cost model's, in seconds."""

    id: int
    name: str
    op: Operation
    queue: str
    start: float
    after: tuple[int, ...]
    """The events that it waits for directly; the latest 16 where there are more."""
    duration: float = 0.0
    bytes_read: int = 0
    bytes_written: int = 0
    bytes_between_devices: int = 0
    operations: int = 0

    @property
    def end(self) -> float:
        return self.start + self.duration

    def cost(self) -> float:
        """A launch, then the slowest of memory, link and arithmetic."""
        return LAUNCH_SECONDS + max(
            (self.bytes_read + self.bytes_written) / MEMORY_BYTES_PER_SECOND,
            self.bytes_between_devices / LINK_BYTES_PER_SECOND,
            self.operations / OPERATIONS_PER_SECOND,
        )


@dataclass(eq=False, slots=True)
class AllocationSpan:
    """One allocation, from when it is made to when it is deallocated or last used."""

    op: Operation | None
    device: str
    size: int
    start: float
    end: float


@dataclass(repr=False)
class Timeline:
    """Each command starts as early as its dependencies allow, so the last one ends on the critical path."""

    events: list[Event] = field(default_factory=list)
    lifetimes: list[AllocationSpan] = field(default_factory=list)
    hazard: tuple[int, ...] = ()
    """The events of the report that stopped the run, if one did."""

    def __repr__(self) -> str:
        return f"<Timeline of {len(self.events)} events and {len(self.lifetimes)} allocations>"

    def lanes(self) -> dict[str, list[list[Event]]]:
        """Each queue's events, in as few rows as keep them from overlapping."""
        queues: dict[str, list[list[Event]]] = {}
        free_from: dict[str, list[tuple[float, int]]] = {}
        for event in sorted(self.events, key=lambda each: each.start):
            rows, ends = queues.setdefault(event.queue, []), free_from.setdefault(event.queue, [])
            row = heapq.heappop(ends)[1] if ends and ends[0][0] <= event.start else len(rows)
            rows += [[]] if row == len(rows) else []
            rows[row].append(event)
            heapq.heappush(ends, (event.end, row))
        return queues

    def chrome_trace(self) -> str:
        """JSON in the Chrome trace format, which Perfetto opens."""
        return json.dumps({"displayTimeUnit": "ns", "traceEvents": list(self._trace_events())})

    def _trace_events(self) -> Iterator[dict[str, Any]]:
        places: dict[int, dict[str, Any]] = {}
        lines = lines_of(event.op for event in self.events)
        for process, (queue, rows) in enumerate(self.lanes().items(), 1):
            yield {"ph": "M", "name": "process_name", "pid": process, "args": {"name": queue}}
            for thread, row in enumerate(rows, 1):
                for event in row:
                    # Perfetto rounds a start and a duration to nanoseconds separately, which could make slices cross.
                    start, end = round(event.start * 1e9), round(event.end * 1e9)
                    place = places[event.id] = {"pid": process, "tid": thread, "ts": start / 1e3}
                    facts = {name: getattr(event, name) for name in ("id", "bytes_read", "bytes_written", "operations")}
                    arguments = {"op": event.op.name, "line": lines[event.op], **facts}
                    yield {"ph": "X", "name": event.name, **place, "dur": (end - start) / 1e3, "args": arguments}
        edges = ((earlier, event.id) for event in self.events for earlier in event.after if earlier in places)
        for number, (earlier, later) in enumerate(edges):
            arrow = {"name": "awaits", "cat": "dependency", "id": number}
            yield {"ph": "s", **arrow, **places[earlier]}
            yield {"ph": "f", "bp": "e", **arrow, **places[later]}
