"""The simulated device's state: who is running now, what they touch, and what that costs."""

from __future__ import annotations

import itertools
import weakref
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from xdsl.ir import Operation

from xdsl_streamhal.data.elements import Array
from xdsl_streamhal.interpreter.buffers import Owner
from xdsl_streamhal.targets.sim.allocation import Allocation
from xdsl_streamhal.targets.sim.dependence import KernelRun, UnwrittenLoad
from xdsl_streamhal.targets.sim.memory import WatchedBuffer
from xdsl_streamhal.targets.sim.order import Moment, after_all
from xdsl_streamhal.targets.sim.queues import device_of
from xdsl_streamhal.targets.sim.reports import Actor, Hazard, byte_range
from xdsl_streamhal.targets.sim.shadow import Footprint
from xdsl_streamhal.targets.sim.timeline import HOST, AllocationSpan, Event, Timeline


@dataclass
class Agent:
    """The host, or a piece of queued work: a sequence of commands."""

    now: Moment
    queue: str = HOST
    submission: Operation | None = None
    command: Event | None = None


class SimDevice:
    def __init__(self) -> None:
        self.host = self.agent = Agent(Moment())
        self.op: Operation | None = None
        """The op that is running, or None while the caller is."""
        self.function: Operation | None = None
        self.dispatch: Operation | None = None
        self.kernel_run: KernelRun | None = None
        self.is_trial = False
        """A kernel runs again only to be compared with itself, so nothing is checked or counted."""
        self.timeline = Timeline()
        self.totals: Counter[str] = Counter()
        self.work_seconds = self.latest_end = 0.0
        self.live_bytes: Counter[str] = Counter()
        self.peak_bytes: dict[str, int] = {}
        self.peak_total_bytes = 0
        self._event_ids = itertools.count()
        self._releases: weakref.WeakKeyDictionary[Allocation, weakref.finalize] = weakref.WeakKeyDictionary()

    # Order

    @contextmanager
    def acting_as(self, agent: Agent) -> Iterator[None]:
        outer, self.agent = self.agent, agent
        try:
            yield
        finally:
            self.agent = outer

    @contextmanager
    def command(self, op: Operation, name: str) -> Iterator[Event]:
        """Runs as one event of the current agent."""
        agent, start = self.agent, self.agent.now
        event = agent.command = Event(next(self._event_ids), name, op, agent.queue, start.time, start.latest)
        agent.now = start.then(event.id)
        self.timeline.events.append(event)
        try:
            yield event
        finally:
            agent.command, event.duration = None, event.cost()
            agent.now = start.then(event.id, event.duration)
            self.totals.update(commands=1, bytes_read=event.bytes_read, bytes_written=event.bytes_written)
            self.totals.update(bytes_between_devices=event.bytes_between_devices)
            self.work_seconds += event.duration
            self.latest_end = max(self.latest_end, agent.now.time)

    def wait_until(self, moment: Moment, op: Operation | None) -> None:
        agent = self.agent
        before, agent.now = agent.now, after_all([agent.now, moment])
        if op is not None and agent is self.host and moment.time > before.time:
            event = Event(
                next(self._event_ids), "wait", op, HOST, before.time, moment.latest, moment.time - before.time
            )
            self.timeline.events.append(event)
            agent.now = agent.now.then(event.id)

    def actor(self) -> Actor:
        agent = self.agent
        if agent.command:
            return Actor(agent.command.id, self.op, self.dispatch, agent.submission)
        event, before = next(self._event_ids), agent.now
        after = before.then(event)
        agent.now = Moment(after.full_pages, after.pages, before.time, before.latest)
        return Actor(event, self.op, self.dispatch, agent.submission)

    # Memory

    def new_buffer(self, data: Array, owner: Owner, queue: str | None) -> WatchedBuffer:
        """With a queue, this is fresh memory of its device; without, bytes of the host that have their values."""
        time, origin = self.agent.now.time, self.op or self.function
        lifetime = AllocationSpan(origin if queue else None, device_of(queue or HOST), data.size, time, time)
        allocation = Allocation(data, origin, lifetime, is_initialized=queue is None)
        if queue and not self.is_trial:
            self.timeline.lifetimes.append(lifetime)
            self.totals.update(allocations=1)
            self.live_bytes[lifetime.device] += data.size
            self.peak_bytes[lifetime.device] = max(
                self.peak_bytes.get(lifetime.device, 0), self.live_bytes[lifetime.device]
            )
            self.peak_total_bytes = max(self.peak_total_bytes, self.live_bytes.total())
            self._releases[allocation] = weakref.finalize(
                allocation, self.live_bytes.subtract, {lifetime.device: data.size}
            )
        return WatchedBuffer(data, owner, allocation, 0, self)

    def free(self, allocation: Allocation) -> None:
        if not self.is_trial:
            actor = self.actor()
            allocation.free(actor, self.agent.now)
            allocation.lifetime.end = max(allocation.lifetime.end, self.agent.now.time)
            if release := self._releases.get(allocation):
                release()

    def on_access(self, allocation: Allocation, footprint: Footprint, writes: bool) -> None:
        if writes and self.kernel_run:
            self.kernel_run.note_store(allocation, footprint)
        if self.is_trial:
            return
        actor = self.actor()
        allocation.access(footprint, writes, actor, self.agent.now)
        lifetime, command = allocation.lifetime, self.agent.command
        if command:
            command.bytes_written += footprint.size * writes
            command.bytes_read += footprint.size * (not writes)
            is_remote = HOST not in (lifetime.device, command.queue) and lifetime.device != device_of(command.queue)
            command.bytes_between_devices += footprint.size * is_remote
        lifetime.end = max(lifetime.end, self.agent.now.time + (command.cost() if command else 0))

    def on_use(self, allocation: Allocation, footprint: Footprint) -> None:
        if self.is_trial or allocation.initialized[footprint].all():
            return
        load = UnwrittenLoad(allocation, footprint.offsets()[~allocation.initialized.per_byte(footprint)], self.actor())
        if self.kernel_run is None:
            raise uninitialized_read(load, f"{load.actor.name} reads")
        self.kernel_run.unwritten_loads.append(load)


def uninitialized_read(load: UnwrittenLoad, who: str) -> Hazard:
    span = byte_range(load.offsets.min(), load.offsets.max() + 1)
    message = f"uninitialized read: {who} {span}, of which {load.offsets.size} were never written"
    return Hazard(message, load.allocation.origin_note(), events=(load.actor.event,))
