"""Tied results in the tensor and async phases. A resource is a value there: a write must not show in other uses."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from xdsl.ir import Operation, SSAValue

from xdsl_streamhal.analysis.resources.ownership import is_sole_owner
from xdsl_streamhal.dialects import stream
from xdsl_streamhal.dialects.common.operation import IreeOp
from xdsl_streamhal.interpreter.buffers import Buffer
from xdsl_streamhal.interpreter.machine import Machine


def writable(machine: Machine, op: Operation, operand: SSAValue) -> Buffer:
    """The memory of a result that is tied to `operand`: the operand's own if that is safe, else a copy."""
    decisions: dict[SSAValue, bool] = machine.constants.setdefault(op, {})
    if operand not in decisions:
        decisions[operand] = is_sole_owner(op, operand)
    buffer = machine.buffer(operand)
    return buffer if decisions[operand] and buffer.data.flags.writeable else machine.clone(buffer)


def tied_positions(op: IreeOp) -> list[int | None]:
    """For each result, the position of its tied operand among those that are not the workload."""
    tied = op.tie_indices()
    return [tied[index] if index < len(tied) and tied[index] >= 0 else None for index in range(len(op.results))]


def dispatch_buffers(
    machine: Machine, op: stream.AsyncDispatchOp | stream.TensorDispatchOp, operands: tuple[SSAValue, ...]
) -> tuple[list[Any], list[Buffer], list[Buffer]]:
    """The values of the operands, the memory of the results, and the part of that which is new.

    A resource that is passed several times is one memory, as in IREE: results are placed side by side in it.
    """
    positions = tied_positions(op)
    tied = {each: writable(machine, op, each) for each in {operands[at]: None for at in positions if at is not None}}
    results, fresh = [], []
    for position, size in zip(positions, machine.integers(op.result_sizes), strict=True):
        if position is None:
            fresh.append(machine.allocate(size))
        results.append(fresh[-1] if position is None else tied[operands[position]])
    return [tied.get(each, machine.value_of(each)) for each in operands], results, fresh


def uniforms(values: list[Any]) -> Iterator[Any]:
    return (value for value in values if not isinstance(value, Buffer))
