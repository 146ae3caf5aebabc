"""A program's globals: their first values, the initializers, and the memory that they keep alive."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, DenseResourceAttr, FloatAttr, IntegerAttr, TensorType
from xdsl.ir import Attribute, Operation, SSAValue

from xdsl_streamhal.analysis.resources.boundary import holds_constant
from xdsl_streamhal.analysis.symbols import symbol_name
from xdsl_streamhal.data.constants import value_of_attribute
from xdsl_streamhal.data.elements import Array, element_of, is_numeric
from xdsl_streamhal.dialects import hal, stream, util
from xdsl_streamhal.dialects.opaque import OpaqueAttr
from xdsl_streamhal.interpreter.buffers import Buffer, BufferView, Device
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.transfers import buffer_of_attribute, protected, tensor_of_attribute


def default_value(machine: Machine, type_: Attribute) -> Any:
    if isinstance(type_, stream.TimepointType):
        return machine.immediate
    return element_of(type_).scalar(0) if is_numeric(type_) else None


def _initial_value(machine: Machine, variable: util.GlobalOp) -> Any:
    value = variable.initial_value
    if value is None:
        return default_value(machine, variable.type)
    if isinstance(variable.type, hal.DeviceType):
        return Device(symbol_name(variable))
    if isinstance(variable.type, util.BufferType):
        return buffer_of_attribute(machine, variable, value)
    if isinstance(variable.type, TensorType) and not isinstance(value, OpaqueAttr):
        return tensor_of_attribute(machine, variable, value)
    if isinstance(value, IntegerAttr | FloatAttr | DenseIntOrFPElementsAttr | DenseResourceAttr):
        return value_of_attribute(value)
    return default_value(machine, variable.type)


def startup_ops(module: Operation) -> list[Operation]:
    return [op for op in module.regions[0].ops if isinstance(op, util.GlobalOp | util.InitializerOp)]


def has_variables(module: Operation) -> bool:
    """Whether a call may change a global."""
    return any(
        op.is_mutable is not None
        if isinstance(op, util.GlobalOp)
        else op.name == "memref.global" and "constant" not in op.properties
        for op in module.regions[0].ops
    )


def initialize(machine: Machine) -> None:
    """Gives the globals their first values, then runs the initializers in module order."""
    for op in machine.module.ops:
        if isinstance(op, util.GlobalOp):
            with machine.blaming(op):
                machine.globals[symbol_name(op)] = _initial_value(machine, op)
    machine.is_initializing = True
    try:
        for op in machine.module.ops:
            if isinstance(op, util.InitializerOp):
                machine.run_isolated(op.regions[0], ())
    finally:
        machine.is_initializing = False


def is_constant_global(machine: Machine, name: str) -> bool:
    return holds_constant(machine.symbols_in(machine.module)[name], machine.memory_flow)


def load_global(machine: Machine, name: str, result: SSAValue) -> Any:
    """Only initializers fill a constant. Later writes go to a copy."""
    value = machine.globals[name]
    is_protected = isinstance(value, Buffer) and not machine.is_initializing and is_constant_global(machine, name)
    return protected(machine, value, result) if is_protected else value


def buffers_in(value: Any) -> Iterator[Buffer]:
    if isinstance(value, Buffer):
        yield value
    elif isinstance(value, BufferView):
        yield value.buffer
    elif isinstance(value, list):
        for item in value:
            yield from buffers_in(item)


def store_global(machine: Machine, name: str, value: Any) -> None:
    machine.globals[name] = value
    for buffer in buffers_in(value):
        buffer.owner.retained = True


def detach_from_caller(machine: Machine, value: Any, inputs: Sequence[Array]) -> Any:
    """A global's value with copies in place of the caller's arrays, which may change after the call."""
    if isinstance(value, np.ndarray):
        return value.copy() if any(np.may_share_memory(value, array) for array in inputs) else value
    if isinstance(value, BufferView):
        return replace(value, buffer=detach_from_caller(machine, value.buffer, inputs))
    if isinstance(value, list):
        value[:] = [detach_from_caller(machine, item, inputs) for item in value]
    elif isinstance(value, Buffer):
        value = machine.clone(value) if value.owner.borrowed else value
        value.owner.retained = True
    return value
