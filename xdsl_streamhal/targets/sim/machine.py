"""The interpreter as an accelerator: ops keep their meaning, and this decides who runs them, and when."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from xdsl.interpreter import OpImplResult, PythonValues
from xdsl.ir import Operation, SSAValue

from xdsl_streamhal.analysis.kernels import is_kernel
from xdsl_streamhal.analysis.symbols import symbol_name
from xdsl_streamhal.data.allocation import aligned_bytes
from xdsl_streamhal.data.elements import Array
from xdsl_streamhal.diagnostics import ExecutionError, HazardError, note_at
from xdsl_streamhal.dialects import stream, util
from xdsl_streamhal.interpreter.buffers import Buffer, Fence, Owner
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.targets.sim.allocation import NOT_RUN_YET
from xdsl_streamhal.targets.sim.dependence import KernelRun
from xdsl_streamhal.targets.sim.device import Agent, SimDevice, uninitialized_read
from xdsl_streamhal.targets.sim.memory import WatchedBuffer
from xdsl_streamhal.targets.sim.order import Moment, Scheduler, Timepoint, after_all
from xdsl_streamhal.targets.sim.queues import device_of, queue_of
from xdsl_streamhal.targets.sim.reports import Actor, Hazard, byte_range

_Handler = Callable[[Any, PythonValues], PythonValues]

_SEQUENCES = (stream.CmdExecuteOp, stream.AsyncExecuteOp)
_WORK = {
    *(f"stream.cmd.{name}" for name in ("fill", "dispatch", "call", "collective")),
    *(f"stream.async.{name}" for name in ("splat", "clone", "slice", "fill", "update", "dispatch", "collective")),
    *(f"stream.tensor.{name}" for name in ("splat", "clone", "encode", "slice", "fill", "update", "dispatch")),
    "util.buffer.fill",
}
_RESULT_SIZES = ("result_sizes", "result_size", "target_size", "source_size", "resource_size")


class SimMachine(Machine):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.immediate = Timepoint(Moment())
        self.device = SimDevice()
        self._scheduler = Scheduler()
        self._queue_of = cache(queue_of)
        self._handlers: dict[type[Operation], _Handler | None] = {
            stream.TimepointImmediateOp: None,
            stream.TimepointJoinOp: self._join,
            stream.TimepointImportOp: self._import,
            stream.TimepointExportOp: self._export,
            stream.TimepointChainExternalOp: self._chain,
            stream.ResourceAllocaOp: self._alloca,
            stream.CmdConcurrentOp: self._concurrently,
            stream.AsyncConcurrentOp: self._concurrently,
            stream.AsyncTransferOp: self._transfer,
            stream.AsyncCopyOp: self._copy,
            stream.CmdCopyOp: self._copy,
            util.BufferCopyOp: self._copy,
        }

    def evaluate(self, op: Operation, args: PythonValues) -> OpImplResult:
        self.device.op = op
        if type(op) not in self._handlers:
            self._handlers[type(op)] = self._handler_for(op)
        handler = self._handlers[type(op)]
        return OpImplResult(handler(op, args), None) if handler else super().evaluate(op, args)

    def _handler_for(self, op: Operation) -> _Handler | None:
        if op.name in _WORK:
            return self._as_command
        if not op.name.startswith("stream.") or op.name.endswith((".yield", ".return", ".call")):
            return None
        gives_timepoint = bool(op.results) and isinstance(op.results[-1].type, stream.TimepointType)
        return self._submit if gives_timepoint else self._after_waiting

    def _plainly(self, op: Operation, args: PythonValues) -> PythonValues:
        self.device.op = op
        return super().evaluate(op, args).values

    # Commands

    def _after_waiting(self, op: Operation, args: PythonValues) -> PythonValues:
        for each in args:
            if isinstance(each, Timepoint):
                self._wait(each)
        return self._plainly(op, args)

    def _as_command(self, op: Operation, args: PythonValues) -> PythonValues:
        if self.device.agent.command:
            return self._plainly(op, args)
        for each in args:
            if isinstance(each, Timepoint) and self.device.agent.submission is not op:
                self._wait(each)
        with self.device.command(op, op.name.removeprefix("stream.")):
            return self._plainly(op, args)

    def _copy(self, op: stream.AsyncCopyOp | stream.CmdCopyOp | util.BufferCopyOp, args: PythonValues) -> PythonValues:
        """Devices copy like `memcpy`, so the two ranges must lie apart."""
        source = self.bytes_at(op.source, op.source_offset, op.length)
        target = self.bytes_at(op.target, op.target_offset, op.length)
        assert isinstance(source, WatchedBuffer) and isinstance(target, WatchedBuffer)
        distance, is_one_memory = abs(source.start - target.start), source.allocation is target.allocation
        if isinstance(op, stream.AsyncCopyOp):
            # Two values get their own memory if they need it, and a copy of a range onto itself may yet be folded.
            is_one_memory = op.source is op.target and distance > 0
        if is_one_memory and distance < len(source):
            reads, writes = (byte_range(each.start, each.start + len(each)) for each in (source, target))
            message = f"overlapping copy: '{op.name}' reads {reads} and writes {writes} of the same memory"
            raise Hazard(message, source.allocation.origin_note())
        return self._as_command(op, args)

    def _concurrently(self, op: stream.CmdConcurrentOp | stream.AsyncConcurrentOp, args: PythonValues) -> PythonValues:
        """Each op starts with the region, or once the values that it takes from its neighbours exist."""
        agent, block = self.device.agent, op.body.block
        start, ends = agent.now, {}
        self.set_values(zip(block.args, args, strict=False))
        for child in block.ops:
            if isinstance(child, stream.YieldOp):
                break
            agent.now = after_all([start, *(ends[each.owner] for each in child.operands if each.owner in ends)])
            self.run_ops([child])
            ends[child] = agent.now
        agent.now = after_all(list(ends.values()) or [start])
        return self.values_of(block.last_op.operands[: len(op.results)]) if block.last_op else ()

    def _transfer(self, op: stream.AsyncTransferOp, args: PythonValues) -> PythonValues:
        source = self.buffer(op.source)
        assert isinstance(source, WatchedBuffer)
        if op.target_affinity is None or source.allocation.lifetime.device in ("host", device_of(self._queue_of(op))):
            return (source,)
        with self.device.command(op, "async.transfer") as event:
            copy = self.clone(source)
            event.bytes_between_devices = len(source)
        return (copy,)

    # Queued work

    def _queue(self, op: Operation, args: PythonValues, work: Callable[[], object]) -> Timepoint:
        """Work comes after the host ops before it, and after the timepoints that it awaits."""
        awaits = [each for each in args if isinstance(each, Timepoint)]
        submitted = self.device.agent.now
        values = self.values_used_in(op) if any(each.moment is None for each in awaits) else None

        def run(start: Moment) -> Moment:
            agent = Agent(after_all([submitted, start]), self._queue_of(op), op)
            with self.device.acting_as(agent), self.frame(self._values if values is None else values), self.blaming(op):
                work()
            return agent.now

        return self._scheduler.after(awaits, op, run)

    def _submit(self, op: Operation, args: PythonValues) -> PythonValues:
        results: list[Any] = []
        promised: list[Buffer] = []

        def work() -> None:
            results.extend((self._plainly if isinstance(op, _SEQUENCES) else self._as_command)(op, args)[:-1])
            for place, result in zip(promised, results, strict=False):
                place.copy_from(result.subspan(0, len(place)))

        done = self._queue(op, args, work)
        if done.moment is None and len(op.results) > 1:
            sizes: Any = next(filter(None, (getattr(op, name, None) for name in _RESULT_SIZES)))
            promised += map(self.allocate, self.integers([sizes] if isinstance(sizes, SSAValue) else sizes))
        return *(promised or results), done

    def _alloca(self, op: stream.ResourceAllocaOp, args: PythonValues) -> PythonValues:
        buffer = self.allocate(self.integer(op.storage_size))
        allocation = buffer.allocation
        allocation.ready = Actor(NOT_RUN_YET, op, None, op)

        def work() -> None:
            with self.device.command(op, "resource.alloca") as event:
                allocation.ready = Actor(event.id, op, None, op)
                allocation.lifetime.start = allocation.lifetime.end = event.start

        return buffer, self._queue(op, args, work)

    # Timepoints and fences

    def _join(self, op: Operation, timepoints: Sequence[Timepoint]) -> PythonValues:
        return (self._scheduler.after(timepoints, op, lambda moment: moment),)

    def _timepoint_of(self, fence: Fence) -> Timepoint:
        if fence.timepoint is None:
            parts = map(self._timepoint_of, fence.joined)
            fence.timepoint = self._scheduler.after(parts, None, lambda moment: moment) if fence.joined else Timepoint()
        return fence.timepoint

    def _import(self, op: Operation, fences: PythonValues) -> PythonValues:
        for fence in fences:
            if fence is not None and fence.failure:
                self.require(fence)
        return self._join(op, [self._timepoint_of(fence) for fence in fences if fence is not None])

    def _export(self, op: Operation, args: PythonValues) -> PythonValues:
        fences = tuple(Fence() for _ in op.results)
        self._chain(op, (*args, *fences))
        return fences

    def _chain(self, op: Operation, args: PythonValues) -> PythonValues:
        done = self._queue(op, args, lambda: [self.signal(fence) for fence in args[1:]])
        for fence in args[1:]:
            if fence is not None and done.moment is None:
                self._timepoint_of(fence).awaits = [done]
        return ()

    def signal(self, fence: Fence | None) -> None:
        super().signal(fence)
        if fence is not None:
            op = self.device.op
            self._scheduler.reach(self._timepoint_of(fence), self.device.agent.now)
            self.device.op = op

    def wait_for(self, fence: Fence | None) -> int:
        if fence is not None:
            self._wait(self._timepoint_of(fence))
        return super().wait_for(fence)

    def _wait(self, timepoint: Timepoint) -> None:
        if timepoint.moment is None:
            notes = [note_at(op, "this is held up by the fence") for op in timepoint.blocked_ops()[-3:]]
            who = "this" if self.device.op else "the caller"
            raise Hazard(f"deadlock: {who} waits for a fence that nothing will signal", *notes)
        self.device.wait_until(timepoint.moment, self.device.op)

    def finish_call(self, synchronizers: Sequence[Any]) -> None:
        self.device.op = None
        super().finish_call(synchronizers)
        for each in synchronizers:
            if isinstance(each, Timepoint):
                self._wait(each)

    # Kernels

    def call_from(self, caller: Operation, function: Operation, args: PythonValues) -> PythonValues:
        device = self.device
        if not is_kernel(function) or device.kernel_run:
            return super().call_from(caller, function, args)
        if (command := device.agent.command) is None:
            with device.command(caller, ""):
                return self.call_from(caller, function, args)
        command.name, operations = symbol_name(function), self.operation_count
        device.dispatch, device.kernel_run = caller, (run := KernelRun())
        try:
            try:
                results = super().call_from(caller, function, args)
            except ExecutionError as error:
                if not isinstance(error, HazardError):
                    self._check_dependence(run, caller, function, args, failed=True)
                raise
            command.operations += self.operation_count - operations
            self._check_dependence(run, caller, function, args, failed=False)
            return results
        finally:
            device.dispatch = device.kernel_run = None

    def _check_dependence(
        self, run: KernelRun, caller: Operation, function: Operation, args: PythonValues, failed: bool
    ) -> None:
        if not run.unwritten_loads:
            return

        def run_again(trial: KernelRun) -> None:
            self.device.kernel_run = trial
            self.call_function(function, args)

        listeners, self.listeners, self.device.is_trial = self.listeners, (), True
        try:
            load = run.find_dependence(run_again, failed)
        finally:
            self.listeners, self.device.is_trial = listeners, False
        if load:
            hazard = uninitialized_read(load, "the kernel's results depend on")
            hazard.notes = (note_at(caller, "dispatched here"), *hazard.notes)
            raise self.located(load.actor.op, hazard)

    # Memory

    def allocate(self, size: int) -> WatchedBuffer:
        return self.device.new_buffer(aligned_bytes(int(size)), Owner(), self._queue_of(self.device.op))

    def adopt(self, data: Array, owner: Owner) -> Buffer:
        return self.device.new_buffer(data, owner, None)

    def deallocate(self, buffer: Buffer) -> None:
        assert isinstance(buffer, WatchedBuffer)
        self.device.free(buffer.allocation)

    def bind(self, binding: Buffer, may_write: bool) -> Buffer:
        return binding if may_write else binding.as_read_only()

    def located(self, op: Operation | None, error: Exception) -> ExecutionError:
        located = super().located(op, error)
        if not isinstance(error, Hazard):
            return located
        self.device.timeline.hazard = error.events
        return HazardError(*located.diagnostics)
