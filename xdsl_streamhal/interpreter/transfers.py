"""Moving scalars, constants and parameters into and out of buffers, as ops of several dialects do."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import IntegerAttr, ShapedType, StringAttr
from xdsl.ir import Attribute, Operation, SSAValue

from xdsl_streamhal.analysis.resources.typed_views import TypedView, view_of_type
from xdsl_streamhal.data.allocation import aligned_copy
from xdsl_streamhal.data.constants import bytes_of_attribute, value_of_attribute
from xdsl_streamhal.data.elements import Array, Value, element_of
from xdsl_streamhal.dialects import flow, stream, util
from xdsl_streamhal.interpreter.buffers import Buffer, Owner, Window
from xdsl_streamhal.interpreter.machine import Machine

_STORED_AS_BYTES = (flow.NamedParameterAttr, stream.NamedParameterAttr, util.BytePatternAttr, util.UninitializedAttr)


def _scalar_window(buffer: Buffer, offset: int, type_: Attribute) -> Window:
    return Window.dense(buffer, element_of(type_), type_.get_shape() if isinstance(type_, ShapedType) else (), offset)


def load_scalar(buffer: Buffer, offset: int, type_: Attribute) -> Value:
    return _scalar_window(buffer, offset, type_).read().copy()[()]


def store_scalar(machine: Machine, buffer: Buffer, offset: int, value: SSAValue) -> None:
    _scalar_window(buffer, offset, value.type).write(machine.value_of(value))


def fill(machine: Machine, target: Buffer, pattern: SSAValue) -> None:
    element = element_of(pattern.type)
    target.fill(element.encode([machine.value_of(pattern)] * max(1, 8 // element.storage_bits)))


def constant_buffer(machine: Machine, op: Operation, value: Attribute) -> Buffer:
    """The bytes of the one constant that `op` holds, decoded once."""
    if op not in machine.constants:
        machine.constants[op] = buffer_of_attribute(machine, op, value)
    return protected(machine, machine.constants[op], op.results[0])


def protected(machine: Machine, constant: Buffer, value: SSAValue) -> Buffer:
    """A constant as `value`: a copy if the program may write to that, so that the next use finds it unchanged."""
    # A checking target keeps it read-only, and reports the write.
    is_at_risk = constant.data.flags.writeable and machine.memory_flow.may_be_written(value)
    return machine.clone(constant) if is_at_risk else constant


def imported_tensor(machine: Machine, tensor: Array, type_: Attribute, value: SSAValue) -> Buffer:
    """A tensor's bytes as `value`. The tensor stays as it is, and may be the caller's."""
    data = element_of(type_).encode(tensor)
    return (
        machine.adopt(aligned_copy(data), Owner()) if any(machine.memory_flow.fate(value)) else machine.constant(data)
    )


def buffer_of_attribute(machine: Machine, op: Operation, value: Attribute) -> Buffer:
    if not isinstance(value, stream.NamedParameterAttr | flow.NamedParameterAttr):
        data = bytes_of_attribute(value)
        return machine.constant(data if data.flags.writeable else data.copy())
    assert isinstance(value.type, ShapedType)
    config = getattr(value.config, "data", {})
    offset, length = (
        each.value.data if isinstance(each, IntegerAttr) else 0 for each in map(config.get, ("offset", "length"))
    )
    scope = value.scope.data if isinstance(value.scope, StringAttr) else ""
    length = length or element_of(value.type).byte_length(value.type.element_count())
    return machine.constant(
        machine.parameters.find(scope, value.key.data, offset, length, [view_of_type(value.type, op)])
    )


def tensor_of_attribute(machine: Machine, op: Operation, value: Attribute) -> Array:
    """A literal, or the contents of a parameter."""
    if not isinstance(value, _STORED_AS_BYTES):
        return np.asarray(value_of_attribute(value))
    assert isinstance(value.type, ShapedType)
    data = buffer_of_attribute(machine, op, value).data
    return element_of(value.type).decode(data, value.type.element_count()).reshape(value.type.get_shape())


def parameter(
    machine: Machine,
    scope: SSAValue | None,
    key: SSAValue,
    offset: SSAValue,
    length: int,
    views: Sequence[TypedView] = (),
) -> Buffer:
    """Bytes of the parameter whose scope and key are strings in buffers."""
    scope_name, key_name = (
        machine.buffer(text).read_bytes().tobytes().decode(errors="replace") if text else "" for text in (scope, key)
    )
    data = machine.parameters.find(scope_name, key_name, machine.integer(offset), length, views)
    return machine.adopt(data, Owner(retained=True))


def mapped_or_copied(machine: Machine, source: Buffer, resource: SSAValue) -> Buffer:
    """Constant data as the value of a resource: the data itself, unless the resource may be written."""
    assert isinstance(resource.type, stream.ResourceType)
    is_constant = resource.type.lifetime is stream.Lifetime.CONSTANT
    return protected(machine, machine.bind(source, may_write=False), resource) if is_constant else machine.clone(source)
