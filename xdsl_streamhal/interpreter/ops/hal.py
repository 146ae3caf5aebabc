"""`hal` and its twin `hal_inline`: buffers, buffer views, devices and fences."""

import math

import numpy as np
from xdsl.interpreter import InterpreterFunctions
from xdsl.ir import SSAValue

from xdsl_streamhal.data import element_codes
from xdsl_streamhal.data.constants import value_of_attribute
from xdsl_streamhal.data.elements import element_of
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.dialects import hal, hal_inline
from xdsl_streamhal.interpreter.buffers import BufferView, Device, Fence
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.interpreter.shapes import dimension_size
from xdsl_streamhal.interpreter.tracing import print_trace
from xdsl_streamhal.interpreter.transfers import load_scalar, store_scalar
from xdsl_streamhal.upstream.interpretation import implementations

_DEADLINE_EXCEEDED = 4
_DEFERRED = 17


def _view(machine: Machine, view: SSAValue) -> BufferView:
    return machine.reference(view, "buffer view")


@meanings
class HalBuffers(InterpreterFunctions):
    def allocate(self, machine: Machine, op: hal_inline.BufferAllocateOp) -> Results:
        return (machine.allocate(machine.integer(op.allocation_size)),) * 2

    def allocate_initialized(self, machine: Machine, op: hal_inline.BufferAllocateInitializedOp) -> Results:
        return (machine.clone(machine.bytes_at(op.source, op.offset, op.length)),) * 2

    def wrap(self, machine: Machine, op: hal_inline.BufferWrapOp) -> Results:
        return (machine.bytes_at(op.source, op.offset, op.length),)

    def subspan(self, machine: Machine, op: hal.BufferSubspanOp | hal_inline.BufferSubspanOp) -> Results:
        return (machine.bytes_at(op.source_buffer, op.source_offset, op.length),)

    def length(self, machine: Machine, op: hal.BufferLengthOp | hal_inline.BufferLengthOp) -> Results:
        return (np.int64(len(machine.buffer(op.buffer))),)

    def storage(self, machine: Machine, op: hal_inline.BufferStorageOp) -> Results:
        return (machine.buffer(op.buffer),)

    def load(self, machine: Machine, op: hal.BufferLoadOp) -> Results:
        return (load_scalar(machine.buffer(op.source_buffer), machine.integer(op.source_offset), op.result.type),)

    def store(self, machine: Machine, op: hal.BufferStoreOp) -> None:
        store_scalar(machine, machine.buffer(op.target_buffer), machine.integer(op.target_offset), op.value)

    def assertion(self, machine: Machine, op: hal.BufferAssertOp) -> None:
        size, needed = len(machine.buffer(op.buffer)), machine.integer(op.minimum_length)
        if size < needed:
            raise Fault(f"{op.message.data}: expected a buffer of at least {needed} bytes, but got {size}")


@meanings
class BufferViews(InterpreterFunctions):
    def element_type(self, machine: Machine, op: hal.ElementTypeOp) -> Results:
        return (element_of(op.results[0].type).scalar(hal.element_type_code(op.type)),)

    def encoding_type(self, machine: Machine, op: hal.EncodingTypeOp) -> Results:
        return (np.int32(element_codes.DENSE_ROW_MAJOR),)

    def create(self, machine: Machine, op: hal.BufferViewCreateOp | hal_inline.BufferViewCreateOp) -> Results:
        buffer, shape = (
            machine.bytes_at(op.source_buffer, op.source_offset, op.source_length),
            machine.integers(op.shape),
        )
        view = BufferView(buffer, tuple(shape), machine.integer(op.element_type), machine.integer(op.encoding_type))
        buffer.check_range(0, view.window.element.byte_length(math.prod(shape)))
        return (view,)

    def assertion(self, machine: Machine, op: hal.BufferViewAssertOp | hal_inline.BufferViewAssertOp) -> None:
        shape, codes = tuple(machine.integers(op.shape)), machine.integers((op.element_type, op.encoding_type))
        _view(machine, op.buffer_view).check_type(op.message.data, shape, *codes)

    def buffer(self, machine: Machine, op: hal.BufferViewBufferOp | hal_inline.BufferViewBufferOp) -> Results:
        return (_view(machine, op.buffer_view).buffer,)

    def element_type_of(
        self, machine: Machine, op: hal.BufferViewElementTypeOp | hal_inline.BufferViewElementTypeOp
    ) -> Results:
        return (np.int32(_view(machine, op.buffer_view).element_type),)

    def encoding_of(
        self, machine: Machine, op: hal.BufferViewEncodingTypeOp | hal_inline.BufferViewEncodingTypeOp
    ) -> Results:
        return (np.int32(_view(machine, op.buffer_view).encoding),)

    def rank(self, machine: Machine, op: hal.BufferViewRankOp | hal_inline.BufferViewRankOp) -> Results:
        return (np.int64(len(_view(machine, op.buffer_view).shape)),)

    def dimension(self, machine: Machine, op: hal.BufferViewDimOp | hal_inline.BufferViewDimOp) -> Results:
        return (dimension_size(_view(machine, op.buffer_view).shape, op.index.value.data),)

    def trace(self, machine: Machine, op: hal.BufferViewTraceOp | hal_inline.BufferViewTraceOp) -> None:
        print_trace(op.key.data, [machine.reference(view, "buffer view").window for view in op.operands], machine.file)


@meanings
class DevicesAndFences(InterpreterFunctions):
    def device_count(self, machine: Machine, op: hal.DevicesCountOp) -> Results:
        return (np.int64(1),)

    def device(self, machine: Machine, op: hal.DevicesGetOp) -> Results:
        return (Device() if machine.integer(op.index) == 0 else None,)

    def query(self, machine: Machine, op: hal_inline.DeviceQueryOp) -> Results:
        default = value_of_attribute(op.default_value) if op.default_value else element_of(op.value.type).scalar(0)
        return np.False_, default

    def create(self, machine: Machine, op: hal.FenceCreateOp) -> Results:
        return (Fence(),)

    def join(self, machine: Machine, op: hal.FenceJoinOp) -> Results:
        fences = tuple(fence for fence in machine.values_of(op.fences) if fence is not None)
        return (Fence(joined=fences) if fences else None,)

    def signal(self, machine: Machine, op: hal.FenceSignalOp) -> None:
        machine.signal(machine.value_of(op.fence))

    def fail(self, machine: Machine, op: hal.FenceFailOp) -> None:
        if fence := machine.value_of(op.fence):
            fence.status = machine.integer(op.status)
            machine.signal(fence)

    def poll(self, machine: Machine, op: hal.FenceQueryOp) -> Results:
        fence = machine.value_of(op.fence)
        if fence and not fence.reached:
            return (np.int32(_DEFERRED),)
        return (np.int32(machine.wait_for(fence)),)

    def wait(self, machine: Machine, op: hal.FenceAwaitOp) -> Results:
        fences = [fence for fence in machine.values_of(op.fences) if fence is not None]
        if machine.integer(op.timeout_millis) >= 0 and not all(fence.reached for fence in fences):
            return (np.int32(_DEADLINE_EXCEEDED),)
        return (np.int32(max(map(machine.wait_for, fences), default=0)),)


IMPLEMENTATIONS = implementations(HalBuffers()) | implementations(BufferViews()) | implementations(DevicesAndFences())
