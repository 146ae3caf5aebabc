"""`stream.async`: resources as values that are sized byte ranges."""

from typing import Any

from xdsl.interpreter import InterpreterFunctions

from xdsl_streamhal.dialects import stream
from xdsl_streamhal.interpreter.buffers import Buffer
from xdsl_streamhal.interpreter.collectives import run_collective
from xdsl_streamhal.interpreter.launching import launch
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.interpreter.tied import dispatch_buffers, tied_positions, uniforms, writable
from xdsl_streamhal.interpreter.transfers import constant_buffer, fill, load_scalar, store_scalar
from xdsl_streamhal.upstream.interpretation import implementations


def _with_ranges(machine: Machine, op: stream.AsyncDispatchOp | stream.AsyncCallOp, values: list[Any]) -> list[Any]:
    """The operands, with each resource narrowed to the range that the op declares."""
    ranges = zip(
        machine.integers(op.resource_operand_offsets), machine.integers(op.resource_operand_lengths), strict=True
    )
    return [value.subspan(*next(ranges)) if isinstance(value, Buffer) else value for value in values]


@meanings
class AsyncOps(InterpreterFunctions):
    def alloca(self, machine: Machine, op: stream.AsyncAllocaOp) -> Results:
        return (machine.allocate(machine.integer(op.storage_size)),)

    def constant(self, machine: Machine, op: stream.AsyncConstantOp) -> Results:
        return (constant_buffer(machine, op, op.value),)

    def splat(self, machine: Machine, op: stream.AsyncSplatOp) -> Results:
        result = machine.allocate(machine.integer(op.result_size))
        fill(machine, result, op.value)
        return (result,)

    def clone(self, machine: Machine, op: stream.AsyncCloneOp) -> Results:
        return (machine.clone(machine.buffer(op.source).subspan(0, machine.integer(op.result_size))),)

    def same_bytes(
        self, machine: Machine, op: stream.AsyncBarrierOp | stream.AsyncCastOp | stream.AsyncTransferOp
    ) -> Results:
        return (machine.buffer(op.source),)

    def slice(self, machine: Machine, op: stream.AsyncSliceOp) -> Results:
        return (machine.clone(machine.bytes_at(op.source, op.source_offset, op.result_size)),)

    def fill(self, machine: Machine, op: stream.AsyncFillOp) -> Results:
        result = writable(machine, op, op.target)
        fill(machine, result.subspan(*machine.integers((op.target_offset, op.target_length))), op.value)
        return (result,)

    def update(self, machine: Machine, op: stream.AsyncUpdateOp) -> Results:
        result, size = writable(machine, op, op.target), machine.integer(op.update_size)
        result.subspan(machine.integer(op.target_offset), size).copy_from(machine.buffer(op.update).subspan(0, size))
        return (result,)

    def copy(self, machine: Machine, op: stream.AsyncCopyOp) -> Results:
        result, source = writable(machine, op, op.target), machine.bytes_at(op.source, op.source_offset, op.length)
        result.subspan(machine.integer(op.target_offset), len(source)).copy_from(source)
        return (result,)

    def collective(self, machine: Machine, op: stream.AsyncCollectiveOp) -> Results:
        result = writable(machine, op, op.target)
        target = result.subspan(*machine.integers((op.target_offset, op.target_length)))
        run_collective(op.op, [machine.bytes_at(op.source, op.source_offset, op.source_length), target])
        return (result,)

    def load(self, machine: Machine, op: stream.AsyncLoadOp) -> Results:
        return (load_scalar(machine.buffer(op.source), machine.integer(op.source_offset), op.result.type),)

    def store(self, machine: Machine, op: stream.AsyncStoreOp) -> Results:
        result = writable(machine, op, op.target)
        store_scalar(machine, result, machine.integer(op.target_offset), op.value)
        return (result,)

    def dispatch(self, machine: Machine, op: stream.AsyncDispatchOp) -> Results:
        values, results, fresh = dispatch_buffers(machine, op, op.resource_operands)
        bindings = [value for value in _with_ranges(machine, op, values) if isinstance(value, Buffer)]
        launch(machine, op, list(uniforms(values)), bindings + fresh)
        return tuple(results)

    def call(self, machine: Machine, op: stream.AsyncCallOp) -> Results:
        values, tied = list(machine.values_of(op.resource_operands)), tied_positions(op)
        for position in (each for each in tied if each is not None):
            values[position] = writable(machine, op, op.resource_operands[position])
        results = machine.call_from(op, machine.lookup(op, op.callee), tuple(_with_ranges(machine, op, values)))
        return tuple(result if at is None else values[at] for at, result in zip(tied, results, strict=True))

    def execute(self, machine: Machine, op: stream.AsyncExecuteOp) -> Results:
        return *machine.run_ssacfg_region(op.body, machine.values_of(op.resource_operands)), machine.immediate

    def concurrent(self, machine: Machine, op: stream.AsyncConcurrentOp) -> Results:
        return machine.run_ssacfg_region(op.body, machine.values_of(op.resource_operands))


IMPLEMENTATIONS = implementations(AsyncOps())
