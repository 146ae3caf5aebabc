"""Memory that checks and counts each access of each thread."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any, Literal, NoReturn

import numpy as np
from xdsl.ir import Operation

from xdsl_streamhal.analysis.gpu.banks import bank_conflicts, sector_count
from xdsl_streamhal.data.elements import Array, Value
from xdsl_streamhal.diagnostics import Diagnostic, Fault, note_at
from xdsl_streamhal.interpreter import faults
from xdsl_streamhal.interpreter.buffers import Owner, Window
from xdsl_streamhal.interpreter.ops.vector_memory import PlainMemory, VectorAccess
from xdsl_streamhal.interpreter.vectors import as_vector
from xdsl_streamhal.targets.simt.history import Clock, History
from xdsl_streamhal.targets.simt.lockstep import LockstepMachine
from xdsl_streamhal.targets.simt.staging import SharedUses, StagedReads

COUNTERS = ("global_load_sectors", "global_store_sectors", "bank_conflicts", "barriers")

Space = Literal["global", "workgroup", "private"]


@dataclass(eq=False)
class CheckedAllocation:
    """Its units, the elements of `window`, are what is tracked. Private memory has a copy per thread."""

    name: str
    window: Window
    space: Space
    origin: Operation | None = None
    is_written: Array | None = None
    """None if all of it starts with a value."""
    reads: History | None = None
    staged_reads: StagedReads | None = None
    writes: History | None = None
    deallocation: Operation | None = None
    has_freed: Array | None = None
    """For each thread, whether it has run a deallocation."""

    def __post_init__(self) -> None:
        self.data = self.window.buffer.data
        self.unit = self.window.element.dtype.itemsize
        self.size = math.prod(self.window.shape)

    def element(self, unit: Any) -> str:
        return f"element {list(map(int, np.unravel_index(unit % self.size, self.window.shape)))} of {self.name}"


@dataclass(slots=True)
class _Located:
    """An access, flattened to the elements that it touches."""

    op: Operation
    allocation: CheckedAllocation
    selected: Array | None
    threads: Array
    elements: Array
    """Counted from the start of the allocation, in the access's own type."""
    contents: Array

    def units(self) -> tuple[Array, Array]:
        """The units that are touched, and the thread that touches each."""
        count = self.contents.itemsize // self.allocation.unit
        if count == 1:
            return self.elements, self.threads
        return (self.elements[:, None] * count + np.arange(count)).reshape(-1), np.repeat(self.threads, count)


def _by_element(values: Value, shape: tuple[int, ...]) -> Array:
    """Flat, with the threads innermost."""
    stretched = values if values.shape == shape else np.broadcast_to(values, shape)
    return np.ascontiguousarray(stretched.transpose(*range(1, len(shape)), 0)).reshape(-1)


class CheckedMemory(PlainMemory):
    def __init__(self, machine: LockstepMachine) -> None:
        self.machine = machine
        self.counters: dict[str, int] = dict.fromkeys(COUNTERS, 0)
        self.counters_by_op: defaultdict[Operation, Counter[str]] = defaultdict(Counter)
        self.clock = Clock()
        self.allocations: dict[Owner, CheckedAllocation] = {}
        self._shared = SharedUses()

    def forget(self) -> None:
        self.clock, self.allocations, self._shared = Clock(), {}, SharedUses()

    def track(self, allocation: CheckedAllocation, is_only_read: bool = False) -> CheckedAllocation:
        if allocation.window.element.is_packed:
            raise Fault(f"the target simt cannot address memory of {allocation.window.element.name}")
        if allocation.space != "private" and not is_only_read:
            allocation.reads = History(allocation.size, self.clock, allocation.space)
            allocation.writes = History(allocation.size, self.clock, allocation.space)
            if allocation.space == "global":
                allocation.staged_reads = StagedReads(allocation.size, self.clock, self._shared)
        self.allocations[allocation.window.buffer.owner] = allocation
        return allocation

    def _track_global(self, view: Window) -> CheckedAllocation:
        whole = Window.dense(view.buffer, view.element, [len(view.buffer) // view.element.dtype.itemsize])
        return self.track(CheckedAllocation("a global", whole, "global"))

    def barrier(self, op: Operation, spaces: list[str]) -> None:
        self._add(op, "barriers", 1)
        self.clock.fence(spaces)
        if "workgroup" in spaces:
            self._shared.fence()

    def note_sharing(self, op: Operation, threads: Array) -> None:
        """These threads work on the op's operands together with others, so they have finished loading them."""
        self._shared.record(op, threads, self.clock.now)

    def _add(self, op: Operation, counter: str, amount: int) -> None:
        self.counters[counter] += amount
        self.counters_by_op[op][counter] += amount

    def free(self, op: Operation, window: Window) -> None:
        allocation = self.allocations.get(window.buffer.owner) or self._track_global(window)
        running = self.machine.is_running
        self._check_alive(op, allocation, running, "deallocated twice", "frees")
        allocation.deallocation = op
        allocation.has_freed = running if allocation.has_freed is None else running | allocation.has_freed

    def _check_alive(
        self, op: Operation, allocation: CheckedAllocation, threads: Array, report: str, verb: str
    ) -> None:
        if allocation.has_freed is not None and (late := threads & allocation.has_freed).any():
            what = f"{self.machine.thread_name(late.argmax())} {verb} {allocation.name}"
            note = note_at(allocation.deallocation, "it is deallocated here")
            self._report(op, allocation, f"{report}: {what}, which it has already deallocated", note)

    def load(self, access: VectorAccess) -> Value:
        at = self._flatten(access, "reads")
        allocation, (units, threads) = at.allocation, at.units()
        if units.size:
            if allocation.writes and (rivals := allocation.writes.rivals(units, threads)) is not None:
                self._race(at, "reads", "wrote", rivals)
            if allocation.is_written is not None and not (is_written := allocation.is_written[units]).all():
                first = is_written.argmin()
                what = f"{self.machine.thread_name(threads[first])} reads {allocation.element(units[first])}"
                self._report(at.op, allocation, f"uninitialized read: {what}, which nothing has written")
            if allocation.staged_reads and self._shared.depending_on(at.op):
                allocation.staged_reads.record(at.op, units, self.clock.stamps(at.op, threads))
            elif allocation.reads:
                allocation.reads.record(units, self.clock.stamps(at.op, threads))
            self._count(at, "global_load_sectors")
        found = at.contents[at.elements]
        if at.selected is not None:
            found, some = np.zeros(at.selected.size, found.dtype), found
            found[at.selected] = some
        return access.memory.element.normalized(
            found.reshape(*access.shape, -1).transpose(-1, *range(len(access.shape)))
        )

    def store(self, access: VectorAccess, values: Value) -> None:
        at = self._flatten(access, "writes")
        allocation, (units, threads) = at.allocation, at.units()
        if not units.size:
            return
        if not access.memory.buffer.data.flags.writeable:
            raise faults.read_only_write()
        values = _by_element(values, (self.machine.threads.count, *access.shape))
        raw = f"u{values.itemsize}" if values.itemsize <= 8 else f"V{values.itemsize}"
        values = (values if at.selected is None else values[at.selected]).view(raw)
        contents = at.contents.view(raw)
        for reads in (allocation.reads, allocation.staged_reads):
            if reads and (rivals := reads.rivals(units, threads)) is not None:
                self._race(at, "writes", "read", rivals)
        if allocation.writes and (rivals := allocation.writes.rivals(units, threads)) is not None:
            changes = np.repeat(contents[at.elements] != values, units.size // values.size)
            self._race(at, "writes", "wrote", rivals * changes)
        contents[at.elements] = values
        if allocation.writes:
            stamps = self.clock.stamps(at.op, threads)
            allocation.writes.record(units, stamps)
            if (is_lost := contents[at.elements] != values).any():
                # Of several values for one element the last stays, and its thread may have overwritten its own.
                last = dict(zip(units.tolist(), stamps.tolist(), strict=True))
                winners = np.array([last[unit] for unit in units.tolist()])
                is_rival = np.repeat(is_lost, units.size // values.size) & (winners != stamps)
                self._race(at, "writes", "wrote", winners * is_rival)
        if allocation.is_written is not None:
            allocation.is_written[units] = True
        self._count(at, "global_store_sectors")

    def _flatten(self, access: VectorAccess, verb: str) -> _Located:
        machine, window, rank = self.machine, access.memory, len(access.shape)
        if not isinstance(window, Window):
            raise Fault("the target simt runs kernels on memrefs, not on tensors")
        allocation = self.allocations.get(window.buffer.owner) or self._track_global(window)
        shape, selected = (machine.threads.count, *access.shape), access.mask
        if machine.active is not None:
            active = as_vector(machine.active, rank)
            selected = active if selected is None else selected & active
        selected = None if selected is None or selected.all() else np.broadcast_to(selected, shape)

        size, start = window.element.dtype.itemsize, 0
        if window.buffer.data is not allocation.data:
            start = window.buffer.data.ctypes.data - allocation.data.ctypes.data
        if start % size or size % allocation.unit:
            raise Fault(f"misaligned access to {allocation.name}")
        elements = as_vector(np.asarray(window.offset + start // size), rank)
        for dimension, (index, extent) in enumerate(zip(access.indices, window.shape, strict=True)):
            is_shared = not isinstance(extent, np.ndarray)
            if not is_shared or index.view(np.uint64).max() >= extent:
                outside = np.broadcast_to((index < 0) | (index >= as_vector(np.asarray(extent), rank)), shape)
                why = f"dimension {dimension} " + (f"has size {extent}" if is_shared else "is shorter for that thread")
                self._check_bounds(access, allocation, verb, outside, selected, why)
            stride = window.strides[dimension]
            elements = np.add(elements, index if stride == 1 else index * stride, order="F")
        # A view may reach beyond what was allocated.
        capacity = allocation.size * allocation.unit // size
        if window is not allocation.window and elements.view(np.uint64).max() >= capacity:
            outside = np.broadcast_to((elements < 0) | (elements >= capacity), shape)
            self._check_bounds(access, allocation, verb, outside, selected, "this lies outside the allocation")
        if allocation.space == "private":
            elements = elements + as_vector(machine.threads.ids * capacity, rank)

        threads = machine.threads.owners(math.prod(access.shape))
        elements = _by_element(elements, shape)
        if selected is not None:
            selected = _by_element(selected, shape)
            elements, threads = elements[selected], threads[selected]
        if allocation.has_freed is not None:
            self._check_alive(
                access.op, allocation, np.isin(machine.threads.ids, threads), "use after deallocation", verb
            )
        if allocation.space == "workgroup":
            self.note_sharing(access.op, threads)
        contents = allocation.data[: allocation.data.size // size * size].view(window.element.dtype)
        return _Located(access.op, allocation, selected, threads, elements, contents)

    def _count(self, at: _Located, global_counter: str) -> None:
        size, subgroups = at.contents.itemsize, self.machine.threads.subgroups
        if at.selected is None:
            addresses = at.elements.reshape(-1, len(subgroups)) * size
        else:
            subgroups, addresses = subgroups[at.threads], at.elements * size
        if at.allocation.space == "global":
            self._add(at.op, global_counter, sector_count(subgroups, addresses))
        elif at.allocation.space == "workgroup":
            self._add(at.op, "bank_conflicts", bank_conflicts(subgroups, addresses, size))

    def _check_bounds(
        self,
        access: VectorAccess,
        allocation: CheckedAllocation,
        verb: str,
        outside: Array,
        selected: Array | None,
        why: str,
    ) -> None:
        if len(places := np.argwhere(outside if selected is None else outside & selected)):
            first = tuple(places[0])
            element = [int(np.broadcast_to(each, outside.shape)[first]) for each in access.indices]
            name = allocation.name if access.memory is allocation.window else f"a view of {allocation.name}"
            what = f"{self.machine.thread_name(first[0])} {verb} element {element} of {name}"
            self._report(access.op, allocation, f"out of bounds: {what}, but {why}")

    def _race(self, at: _Located, verb: str, earlier_verb: str, rivals: Array) -> None:
        if not rivals.any():
            return
        (units, threads), first = at.units(), int(np.flatnonzero(rivals)[0])
        op, thread, workgroup = self.clock.access_at(int(rivals[first]))
        rival, is_remote = self.machine.thread_name(thread, workgroup), workgroup != self.machine.workgroup.id
        cause = (
            "nothing orders two workgroups" if is_remote else f"no barrier on {at.allocation.space} memory is between"
        )
        what = f"{self.machine.thread_name(threads[first])} {verb} {at.allocation.element(units[first])}"
        note = note_at(op, f"{rival} {earlier_verb} it here")
        self._report(at.op, at.allocation, f"data race: {what}, which {rival} {earlier_verb}, and {cause}", note)

    def _report(self, op: Operation, allocation: CheckedAllocation, message: str, *notes: Diagnostic) -> NoReturn:
        origin = [note_at(allocation.origin, f"{allocation.name} is allocated here")] if allocation.origin else []
        raise self.machine.hazard(op, message, *notes, *origin)
