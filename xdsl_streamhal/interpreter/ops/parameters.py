"""Reading and writing parameters, in every stream phase and, as `io_parameters`, after lowering."""

from collections.abc import Sequence

from xdsl.interpreter import InterpreterFunctions
from xdsl.ir import SSAValue

from xdsl_streamhal.dialects import io_parameters, stream
from xdsl_streamhal.interpreter.buffers import Buffer
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.interpreter.tied import writable
from xdsl_streamhal.interpreter.transfers import mapped_or_copied, parameter, protected
from xdsl_streamhal.upstream.interpretation import implementations

_Values = Sequence[SSAValue]


def _pairs(
    machine: Machine,
    scope: SSAValue | None,
    keys: _Values,
    offsets: _Values,
    buffer: Buffer,
    at: _Values,
    lengths: _Values,
) -> list[tuple[Buffer, Buffer]]:
    """Each parameter's bytes, with the range of the buffer that they go to or come from."""
    return [
        (parameter(machine, scope, key, offset, length), buffer.subspan(start, length))
        for key, offset, start, length in zip(
            keys, offsets, machine.integers(at), machine.integers(lengths), strict=True
        )
    ]


def _read(machine: Machine, op: stream.CmdParameterReadOp | stream.AsyncParameterReadOp, target: Buffer) -> None:
    source = parameter(machine, op.source_scope, op.source_key, op.source_offset, machine.integer(op.target_length))
    target.subspan(machine.integer(op.target_offset), len(source)).copy_from(source)


def _write(machine: Machine, op: stream.CmdParameterWriteOp | stream.AsyncParameterWriteOp) -> None:
    source = machine.bytes_at(op.source, op.source_offset, op.source_length)
    parameter(machine, op.target_scope, op.target_key, op.target_offset, len(source)).copy_from(source)


def _gather(
    machine: Machine,
    op: stream.CmdParameterGatherOp | stream.AsyncParameterGatherOp | io_parameters.GatherOp,
    target: Buffer,
) -> None:
    for stored, part in _pairs(
        machine, op.source_scope, op.source_keys, op.source_offsets, target, op.target_offsets, op.target_lengths
    ):
        part.copy_from(stored)


def _scatter(
    machine: Machine,
    op: stream.CmdParameterScatterOp | stream.AsyncParameterScatterOp | io_parameters.ScatterOp,
    source: Buffer,
) -> None:
    for stored, part in _pairs(
        machine, op.target_scope, op.target_keys, op.target_offsets, source, op.source_offsets, op.source_lengths
    ):
        stored.copy_from(part)


def _load_all(machine: Machine, op: stream.CmdParameterLoadOp | io_parameters.LoadOp, lengths: _Values) -> list[Buffer]:
    requests = zip(op.source_keys, op.source_offsets, machine.integers(lengths), strict=True)
    return [machine.bind(parameter(machine, op.source_scope, *request), may_write=False) for request in requests]


@meanings
class ParameterOps(InterpreterFunctions):
    def load_value(self, machine: Machine, op: stream.TensorParameterLoadOp | stream.AsyncParameterLoadOp) -> Results:
        source = parameter(machine, op.source_scope, op.source_key, op.source_offset, machine.integer(op.result_size))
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
