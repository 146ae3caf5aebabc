"""`csl_stencil`, chunk by chunk, and `stencil` on columns."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from xdsl.dialects import stencil
from xdsl.dialects.builtin import MemRefType
from xdsl.interpreter import InterpreterFunctions, ReturnedValues
from xdsl.ir import Operation, SSAValue

from xdsl_streamhal.analysis.stencil.domains import Box
from xdsl_streamhal.data.elements import Array, element_of
from xdsl_streamhal.diagnostics import Fault, HazardError, error_at, note_at
from xdsl_streamhal.dialects import csl_stencil
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.interpreter.ops.stencil import Stencils
from xdsl_streamhal.interpreter.points import Neighbourhood, Points
from xdsl_streamhal.targets.wafer.local_ops import copy
from xdsl_streamhal.targets.wafer.machine import WaferMachine
from xdsl_streamhal.targets.wafer.memory import GRID_AXES, Local
from xdsl_streamhal.upstream.interpretation import implementations

_Exchange = csl_stencil.ApplyOp | csl_stencil.PrefetchOp


class ColumnStencils(Stencils):
    """A `stencil.apply` whose elements are tensors: its points stand where the PEs otherwise do."""

    def _element(self, op: Operation, values: Array, rank: int) -> Any:
        if values.ndim > rank != GRID_AXES:
            raise Fault(f"a field of tensors must have {GRID_AXES} dimensions, not {rank}")
        return Local.of(op, values) if values.ndim > rank else values

    def _stored(self, op: Operation, value: Any) -> Any:
        return value.read(op) if isinstance(value, Local) else value

    def _slabs(self, op: stencil.ApplyOp, box: Box) -> Iterator[Box]:
        has_columns = any(csl_stencil.local_type(each) for each in (*op.operand_types, *op.result_types))
        return iter([box]) if has_columns else super()._slabs(op, box)


def _middle(column: int, length: int) -> slice:
    return slice((column - length) // 2, (column + length) // 2)


def _neighbour_columns(machine: WaferMachine, op: _Exchange, length: int) -> list[Array]:
    """For each entry of `swaps`, the middle of the column that each PE is sent."""
    field, columns = machine.value_of(op.operands[0]), []
    middle = _middle(csl_stencil.local_shape(op.operands[0].type)[0], length)
    if isinstance(field, Local):
        if (points := field.storage.field) is None:
            points = Points(machine.elements, field.read(op))
        elif field.shape != points.data.shape[GRID_AXES:]:
            points = Points(points.box, points.data[..., field.cells])
    else:
        points = field
    if machine.elements not in points.box:
        raise Fault(f"the field covers {points.box}, which is less than the PEs at {machine.elements}")
    for neighbour in csl_stencil.neighbours(op):
        senders = machine.elements.shifted(neighbour)
        if senders not in points.box:
            message = (
                f"the neighbour {list(neighbour)} is not on the grid: the PEs at {machine.elements} "
                f"need columns from {senders}, but the field with its halo covers {points.box}"
            )
            raise HazardError(error_at(op, message))
        index = (*points.index(senders), middle)
        if points.written is not None and not points.written[index].all():
            raise HazardError(error_at(op, f"read of unwritten memory: the neighbour {list(neighbour)} sends some"))
        columns.append(points.data[index])
    return columns


def _receive_buffer(machine: WaferMachine, op: _Exchange, length: int) -> Local:
    # Each row is contiguous across the PEs, which is how numpy works through it fastest.
    rows = np.empty((len(op.swaps), *machine.pe_grid, length), element_of(op.operands[0].type).dtype)
    return Local.of(op, np.moveaxis(rows, 0, GRID_AXES), rows=csl_stencil.neighbours(op))


def _receive(machine: WaferMachine, op: _Exchange, columns: Sequence[Array], offset: int, buffer: Local) -> None:
    scaled = op.coeffs or () if isinstance(op, csl_stencil.ApplyOp) else ()
    coefficients = {tuple(each.offset): each.coeff.value.data for each in scaled}
    for row, (neighbour, column) in enumerate(zip(csl_stencil.neighbours(op), columns, strict=True)):
        chunk, target = column[..., offset : offset + buffer.shape[1]], buffer.data[:, :, row]
        if neighbour in coefficients:
            np.multiply(chunk, chunk.dtype.type(coefficients[neighbour]), out=target)
            machine.counters.flops += chunk.size
        else:
            target[...] = chunk
        machine.counters.bytes_exchanged += chunk.nbytes


def _arguments(machine: WaferMachine, operands: Sequence[SSAValue]) -> list[Any]:
    values = machine.values_of(operands)
    return [Neighbourhood(each, machine.elements) if isinstance(each, Points) else each for each in values]


def _gather(machine: WaferMachine, op: csl_stencil.ApplyOp) -> Local:
    """Runs the first region on each chunk, and gives the accumulator."""
    accumulator, is_buffer = machine.value_of(op.accumulator), isinstance(op.accumulator.type, MemRefType)
    length = accumulator.shape[-1]
    chunk = length // op.num_chunks.value.data
    columns, further = _neighbour_columns(machine, op, length), _arguments(machine, op.args_rchunk)
    accumulator = accumulator if is_buffer else accumulator.duplicate(op, machine.pe_grid)
    if op not in machine.constants:
        machine.constants[op] = _receive_buffer(machine, op, chunk)
    received = machine.constants[op]
    for offset in range(0, length, chunk):
        _receive(machine, op, columns, offset, received)
        (yielded,) = machine.run_isolated(op.receive_chunk, (received, np.int64(offset), accumulator, *further))
        if yielded.storage is accumulator.storage and np.array_equal(yielded.cells, accumulator.cells):
            continue
        if is_buffer:
            message = "the first region must update the accumulator in place: later passes ignore what it yields"
            raise HazardError(error_at(op.receive_chunk.block.last_op, message))
        accumulator = yielded.duplicate(op, machine.pe_grid)
    return accumulator


def _store(machine: WaferMachine, op: csl_stencil.ApplyOp, yielded: Sequence[Local]) -> Results:
    terminator, destinations = op.done_exchange.block.last_op or op, machine.values_of(op.dest)
    if isinstance(op.accumulator.type, MemRefType):
        for value, column in zip(yielded, destinations, strict=False):
            copy(machine, terminator, value, column[_middle(column.shape[0], value.shape[0]),])
        return ()
    # A yielded tensor may be a view of a field that is about to change.
    arrays = [np.broadcast_to(each.read(terminator), machine.pe_grid + each.shape) for each in yielded]
    arrays = [each.copy() if op.res or len(arrays) > 1 else each for each in arrays]
    machine.counters.bytes_copied += sum(each.nbytes for each in arrays)
    for array, field in zip(arrays, destinations, strict=False):
        field.write(machine.elements, array)
    return tuple(Points(machine.elements, each) for each in arrays) if op.res else ()


@meanings
class Exchanges(InterpreterFunctions):
    def apply(self, machine: WaferMachine, op: csl_stencil.ApplyOp) -> Results:
        machine.require_lockstep()
        accumulator = _gather(machine, op)
        if csl_stencil.only_communicates(op):
            accumulator.storage.rows = csl_stencil.neighbours(op)
            machine.set_values([(op.accumulator, accumulator)])
        field, *further = _arguments(machine, [op.field, *op.args_dexchng])
        return _store(machine, op, machine.run_isolated(op.done_exchange, (field, accumulator, *further)))

    def prefetch(self, machine: WaferMachine, op: csl_stencil.PrefetchOp) -> Results:
        length = csl_stencil.local_shape(op.result.type)[-1]
        received = _receive_buffer(machine, op, length)
        _receive(machine, op, _neighbour_columns(machine, op, length), 0, received)
        return (received,)

    def access(self, machine: WaferMachine, op: csl_stencil.AccessOp) -> Results:
        source, neighbour = machine.value_of(op.op), tuple(op.offset)
        if isinstance(source, Neighbourhood):
            points, index = source.points, source.points.index(source.centre)
            written = None if points.written is None else points.written[index].all((0, 1))
            return (Local.of(op, points.data[index], written=written),)
        if not any(neighbour):
            return (source,)
        rows = source.storage.rows or ()
        if neighbour not in rows:
            note = note_at(
                source.storage.origin,
                f"this holds the data of {', '.join(str(list(each)) for each in rows) or 'no neighbour'}",
            )
            raise HazardError(error_at(op, f"the neighbour {list(neighbour)} is not in 'swaps'", note))
        return (source[rows.index(neighbour),],)

    def leave(self, machine: WaferMachine, op: csl_stencil.YieldOp) -> ReturnedValues:
        return ReturnedValues(machine.values_of(op.operands))


IMPLEMENTATIONS = implementations(ColumnStencils()) | implementations(Exchanges())
