"""Ops in destination-passing style, which take tensors and give new ones, or take memrefs and write to them."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.interpreter import PythonValues
from xdsl.ir import SSAValue

from xdsl_streamhal.data.elements import Array, Value
from xdsl_streamhal.interpreter.buffers import Window
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.snapshots import store


def contents(machine: Machine, operand: SSAValue) -> Value:
    value = machine.value_of(operand)
    return value.read() if isinstance(value, Window) else value


def deliver(machine: Machine, destinations: Sequence[SSAValue], arrays: Sequence[Array]) -> PythonValues:
    """Writes the arrays whose destinations are memrefs, and returns the others as the op's results."""
    results = []
    for destination, array in zip(machine.values_of(destinations), arrays, strict=True):
        if isinstance(destination, Window):
            store(destination, array)
        else:
            results.append(array)
    return tuple(results)
