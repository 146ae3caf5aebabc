"""`hal.tensor.*`: tensors out of the caller's buffers, and into them."""

import math

import numpy as np
from xdsl.interpreter import InterpreterFunctions
from xdsl.ir import SSAValue

from xdsl_streamhal.data.element_codes import DENSE_ROW_MAJOR, code_of
from xdsl_streamhal.data.elements import element_of
from xdsl_streamhal.dialects import hal
from xdsl_streamhal.interpreter.buffers import Buffer, BufferView, Window
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.interpreter.shapes import runtime_shape, tensor_of
from xdsl_streamhal.upstream.interpretation import implementations


def _storage(machine: Machine, storage: SSAValue, fence: SSAValue | None) -> Buffer | BufferView:
    machine.require(machine.value_of(fence) if fence else None)
    return machine.reference(storage, "buffer view" if isinstance(storage.type, hal.BufferViewType) else "buffer")


@meanings
class TensorBoundary(InterpreterFunctions):
    def import_tensor(self, machine: Machine, op: hal.TensorImportOp) -> Results:
        source = _storage(machine, op.source, op.wait_fence)
        if isinstance(source, BufferView):
            shape, code = (
                runtime_shape(machine, op.target_encoding, op.target_dims),
                code_of(element_of(op.target_encoding)),
            )
            source.check_type(op.label.data if op.label else "tensor", shape, code, DENSE_ROW_MAJOR)
            source = source.buffer
        offset = machine.integer(op.byte_offset) if op.byte_offset else 0
        shape = runtime_shape(machine, op.target.type, op.target_dims)
        tensor = Window.dense(source, element_of(op.target.type), shape, offset).read()
        # A tensor keeps its value, whatever the program writes to the buffer later.
        return (np.array(tensor) if source.data.flags.writeable else tensor,)

    def export_tensor(self, machine: Machine, op: hal.TensorExportOp) -> Results:
        tensor = tensor_of(machine, op.source, op.source_dims)
        (window := machine.new_window(element_of(op.source.type), tensor.shape)).write(tensor)
        if isinstance(op.target.type, hal.BufferType):
            return (window.buffer,)
        element, shape = element_of(op.source_encoding), runtime_shape(machine, op.source_encoding, op.source_dims)
        window.buffer.check_range(0, element.byte_length(math.prod(shape)))
        return (BufferView.of(window.buffer, element, shape),)

    def alias(self, machine: Machine, op: hal.TensorAliasOp) -> Results:
        storage, tensor = _storage(machine, op.storage, op.wait_fence), tensor_of(machine, op.source, op.source_dims)
        buffer = storage.buffer if isinstance(storage, BufferView) else storage
        Window.dense(buffer, element_of(op.source.type), tensor.shape).write(tensor)
        return (tensor,)

    def transients(self, machine: Machine, op: hal.TensorTransientsOp) -> Results:
        return (machine.value_of(op.source),)

    def barrier(self, machine: Machine, op: hal.TensorBarrierOp) -> Results:
        machine.signal(machine.value_of(op.signal_fence))
        return machine.values_of(op.sources)


IMPLEMENTATIONS = implementations(TensorBoundary())
