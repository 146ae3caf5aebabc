"""Reading and writing parameters, in every stream phase and, as `io_parameters`, after lowering."""

from collections.abc import Sequence

from xdsl.interpreter import InterpreterFunctions
from xdsl.ir import Operation, SSAValue

from xdsl_streamhal.dialects import io_parameters, stream
from xdsl_streamhal.interpreter.buffers import Buffer
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.interpreter.tied import writable
from xdsl_streamhal.interpreter.transfers import mapped_or_copied, parameter, protected
from xdsl_streamhal.upstream.interpretation import implementations

_Values = Sequence[SSAValue]


def _filled(op: Operation, target: SSAValue) -> SSAValue:
    """The value that holds what the op reads: its tied result in the async phase, and later its target."""
    return op.results[0] if op.name.startswith("stream.async.") else target


def _read(machine: Machine, op: stream.CmdParameterReadOp | stream.AsyncParameterReadOp, target: Buffer) -> None:
    start, length = machine.integers((op.target_offset, op.target_length))
    views = machine.typed_views(_filled(op, op.target), range(start, start + length))
    source = parameter(machine, op.source_scope, op.source_key, op.source_offset, length, views)
    target.subspan(start, length).copy_from(source)


def _write(machine: Machine, op: stream.CmdParameterWriteOp | stream.AsyncParameterWriteOp) -> None:
    source = machine.bytes_at(op.source, op.source_offset, op.source_length)
    parameter(machine, op.target_scope, op.target_key, op.target_offset, len(source)).copy_from(source)


def _gather(
    machine: Machine,
    op: stream.CmdParameterGatherOp | stream.AsyncParameterGatherOp | io_parameters.GatherOp,
    target: Buffer,
) -> None:
    filled = _filled(op, op.target_buffer if isinstance(op, io_parameters.GatherOp) else op.target)
    starts, lengths = machine.integers(op.target_offsets), machine.integers(op.target_lengths)
    for key, offset, start, length in zip(op.source_keys, op.source_offsets, starts, lengths, strict=True):
        views = machine.typed_views(filled, range(start, start + length))
        source = parameter(machine, op.source_scope, key, offset, length, views)
        target.subspan(start, length).copy_from(source)


def _scatter(
    machine: Machine,
    op: stream.CmdParameterScatterOp | stream.AsyncParameterScatterOp | io_parameters.ScatterOp,
    source: Buffer,
) -> None:
    starts, lengths = machine.integers(op.source_offsets), machine.integers(op.source_lengths)
    for key, offset, start, length in zip(op.target_keys, op.target_offsets, starts, lengths, strict=True):
        parameter(machine, op.target_scope, key, offset, length).copy_from(source.subspan(start, length))


def _load_all(machine: Machine, op: stream.CmdParameterLoadOp | io_parameters.LoadOp, lengths: _Values) -> list[Buffer]:
    sizes = machine.integers(lengths)
    views = (machine.typed_views(result, range(size), True) for result, size in zip(op.results, sizes, strict=False))
    requests = zip(op.source_keys, op.source_offsets, sizes, views, strict=True)
    return [machine.bind(parameter(machine, op.source_scope, *request), may_write=False) for request in requests]


@meanings
class ParameterOps(InterpreterFunctions):
    def load_value(self, machine: Machine, op: stream.TensorParameterLoadOp | stream.AsyncParameterLoadOp) -> Results:
        size = machine.integer(op.result_size)
        views = machine.typed_views(op.results[0], range(size), True)
        source = parameter(machine, op.source_scope, op.source_key, op.source_offset, size, views)
        loaded = protected(machine, machine.bind(source, may_write=False), op.results[0])
        return (loaded, machine.immediate)[: len(op.results)]

    def write_tensor(self, machine: Machine, op: stream.TensorParameterWriteOp) -> Results:
        source = machine.buffer(op.source).subspan(0, machine.integer(op.source_size))
        parameter(machine, op.target_scope, op.target_key, op.target_offset, len(source)).copy_from(source)
        return (source,)

    def read_async(self, machine: Machine, op: stream.AsyncParameterReadOp) -> Results:
        _read(machine, op, result := writable(machine, op, op.target))
        return result, machine.immediate

    def write_async(self, machine: Machine, op: stream.AsyncParameterWriteOp) -> Results:
        _write(machine, op)
        return machine.buffer(op.source), machine.immediate

    def gather_async(self, machine: Machine, op: stream.AsyncParameterGatherOp) -> Results:
        _gather(machine, op, result := writable(machine, op, op.target))
        return result, machine.immediate

    def scatter_async(self, machine: Machine, op: stream.AsyncParameterScatterOp) -> Results:
        _scatter(machine, op, source := machine.buffer(op.source))
        return source, machine.immediate

    def load(self, machine: Machine, op: stream.CmdParameterLoadOp) -> Results:
        loaded = zip(_load_all(machine, op, op.result_sizes), op.results, strict=False)
        return *(mapped_or_copied(machine, buffer, result) for buffer, result in loaded), machine.immediate

    def read(self, machine: Machine, op: stream.CmdParameterReadOp) -> Results:
        _read(machine, op, machine.buffer(op.target))
        return (machine.immediate,)

    def write(self, machine: Machine, op: stream.CmdParameterWriteOp) -> Results:
        _write(machine, op)
        return (machine.immediate,)

    def gather(self, machine: Machine, op: stream.CmdParameterGatherOp) -> Results:
        _gather(machine, op, machine.buffer(op.target))
        return (machine.immediate,)

    def scatter(self, machine: Machine, op: stream.CmdParameterScatterOp) -> Results:
        _scatter(machine, op, machine.buffer(op.source))
        return (machine.immediate,)

    def between_fences(
        self, machine: Machine, op: io_parameters.LoadOp | io_parameters.GatherOp | io_parameters.ScatterOp
    ) -> Results:
        machine.require(machine.value_of(op.wait_fence))
        loaded = _load_all(machine, op, op.lengths) if isinstance(op, io_parameters.LoadOp) else []
        if isinstance(op, io_parameters.GatherOp):
            _gather(machine, op, machine.buffer(op.target_buffer))
        elif isinstance(op, io_parameters.ScatterOp):
            _scatter(machine, op, machine.buffer(op.source_buffer))
        machine.signal(machine.value_of(op.signal_fence))
        return tuple(protected(machine, *pair) for pair in zip(loaded, op.results, strict=True))


IMPLEMENTATIONS = implementations(ParameterOps())
