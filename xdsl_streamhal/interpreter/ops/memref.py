"""`memref` and `bufferization`. A memref is a `Window`."""

import math
from dataclasses import replace

import numpy as np
from xdsl.dialects import bufferization, memref
from xdsl.dialects.builtin import UnitAttr
from xdsl.interpreter import InterpreterFunctions
from xdsl.ir import Attribute

from xdsl_streamhal.data.allocation import row_major_strides
from xdsl_streamhal.data.constants import value_of_attribute
from xdsl_streamhal.data.elements import Value, element_of
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.interpreter.buffers import Buffer, Window
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.interpreter.shapes import (
    check_fits,
    check_same_count,
    checked_indices,
    dimension_size,
    runtime_shape,
    slice_of,
    window_slice,
)
from xdsl_streamhal.interpreter.snapshots import snapshot, store
from xdsl_streamhal.upstream.interpretation import implementations
from xdsl_streamhal.upstream.syntax import shape_of


def _copy_of(machine: Machine, type_: Attribute, values: Value) -> Window:
    window = machine.new_window(element_of(type_), values.shape)
    window.write(values)
    return window


def _reshaped(window: Window, shape: list[int]) -> Window:
    check_same_count(window.shape, shape)
    if 0 in shape:
        return replace(window, shape=tuple(shape), strides=row_major_strides(shape))
    # numpy knows when strides allow a reshape. No element is touched.
    layout = np.lib.stride_tricks.as_strided(np.zeros(1, np.uint8), window.shape, window.strides)
    try:
        return replace(window, shape=tuple(shape), strides=np.reshape(layout, shape, copy=False).strides)
    except ValueError:
        raise Fault(f"the strides {list(window.strides)} do not allow the shape {shape}") from None


@meanings
class MemRefs(InterpreterFunctions):
    def allocate(self, machine: Machine, op: memref.AllocOp | memref.AllocaOp) -> Results:
        window = machine.new_window(
            element_of(op.memref.type), runtime_shape(machine, op.memref.type, op.dynamic_sizes)
        )
        if machine.undefined_element:
            # Not a write of the program's, so a target that watches memory must not see it.
            replace(window, buffer=Buffer(window.buffer.data)).write(machine.undefined(window.element, window.shape))
        return (window,)

    def deallocate(self, machine: Machine, op: memref.DeallocOp) -> None:
        machine.deallocate(machine.value_of(op.memref).buffer)

    def get_global(self, machine: Machine, op: memref.GetGlobalOp) -> Results:
        variable = machine.lookup(op, op.name_)
        assert isinstance(variable, memref.GlobalOp)
        if variable not in machine.constants:
            window = machine.new_window(element_of(variable.type), shape_of(variable.type))
            if not isinstance(variable.initial_value, UnitAttr):
                window.write(value_of_attribute(variable.initial_value))
            window.buffer.owner.retained = True
            is_constant = variable.constant is not None
            machine.constants[variable] = (
                replace(window, buffer=window.buffer.as_read_only()) if is_constant else window
            )
        return (machine.constants[variable],)

    def load(self, machine: Machine, op: memref.LoadOp) -> Results:
        window, indices = machine.value_of(op.memref), machine.values_of(op.indices)
        if any(map(np.ndim, indices)) or machine.active is not None:
            return (window.read()[checked_indices(machine, indices, window.shape)],)
        return (window.at(machine.integers(op.indices)).read()[()],)

    def store(self, machine: Machine, op: memref.StoreOp) -> None:
        machine.value_of(op.memref).at(machine.integers(op.indices)).write(machine.value_of(op.value))

    def copy(self, machine: Machine, op: memref.CopyOp) -> None:
        source, destination = machine.values_of(op.operands)
        check_fits(source.shape, destination.shape)
        destination.copy_from(source)

    def dimension(self, machine: Machine, op: memref.DimOp) -> Results:
        return (dimension_size(machine.value_of(op.source).shape, machine.integer(op.index)),)

    def rank(self, machine: Machine, op: memref.RankOp) -> Results:
        return (np.int64(len(machine.value_of(op.source).shape)),)

    def cast(self, machine: Machine, op: memref.CastOp | memref.MemorySpaceCastOp) -> Results:
        window = machine.value_of(op.source)
        if op.dest.type.name == "memref":
            check_fits(window.shape, shape_of(op.dest.type))
        return (window,)

    def assume_alignment(self, machine: Machine, op: memref.AssumeAlignmentOp) -> Results:
        return machine.values_of(op.operands)[: len(op.results)]

    def view(self, machine: Machine, op: memref.ViewOp) -> Results:
        storage = machine.value_of(op.source)
        shape = runtime_shape(machine, op.result.type, op.sizes)
        buffer = storage.buffer.subspan(storage.offset, storage.shape[0])
        return (Window.dense(buffer, element_of(op.result.type), shape, machine.integer(op.byte_shift)),)

    def subview(self, machine: Machine, op: memref.SubviewOp) -> Results:
        return (window_slice(machine, op, machine.value_of(op.source), op.result.type),)

    def reinterpret(self, machine: Machine, op: memref.ReinterpretCastOp) -> Results:
        (offset,), sizes, strides = slice_of(machine, op)
        return (replace(machine.value_of(op.source), offset=offset, shape=tuple(sizes), strides=tuple(strides)),)

    def collapse(self, machine: Machine, op: memref.CollapseShapeOp) -> Results:
        window = machine.value_of(op.src)
        shape = [math.prod(window.shape[each.value.data] for each in group) for group in op.reassociation]
        return (_reshaped(window, shape),)

    def expand(self, machine: Machine, op: memref.ExpandShapeOp) -> Results:
        shape = machine.mixed(op.static_output_shape.get_values(), op.output_shape)
        return (_reshaped(machine.value_of(op.src), shape),)

    def to_tensor(self, machine: Machine, op: bufferization.ToTensorOp) -> Results:
        return (snapshot(machine, op, machine.value_of(op.memref)),)

    def to_buffer(self, machine: Machine, op: bufferization.ToBufferOp) -> Results:
        return (_copy_of(machine, op.memref.type, machine.value_of(op.tensor)),)

    def clone(self, machine: Machine, op: bufferization.CloneOp) -> Results:
        return (_copy_of(machine, op.output.type, machine.value_of(op.input).read()),)

    def allocate_tensor(self, machine: Machine, op: bufferization.AllocTensorOp) -> Results:
        if op.copy:
            return (machine.value_of(op.copy),)
        return (
            machine.undefined(element_of(op.tensor.type), runtime_shape(machine, op.tensor.type, op.dynamic_sizes)),
        )

    def materialize(self, machine: Machine, op: bufferization.MaterializeInDestinationOp) -> Results | None:
        source, destination = machine.value_of(op.source), machine.value_of(op.dest)
        if isinstance(destination, Window):
            return store(destination, source)
        check_fits(source.shape, destination.shape)
        return (source,)


IMPLEMENTATIONS = implementations(MemRefs())
