"""What kernels use to reach their bindings and their grid: `iree_tensor_ext` and parts of other dialects."""

import numpy as np
from xdsl.interpreter import InterpreterFunctions, ReturnedValues

from xdsl_streamhal.data.elements import element_of
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.dialects import iree_encoding, stream, util
from xdsl_streamhal.dialects import iree_tensor_ext as ext
from xdsl_streamhal.interpreter.buffers import Window
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.interpreter.shapes import shape_of, window_slice
from xdsl_streamhal.interpreter.snapshots import snapshot, store
from xdsl_streamhal.upstream.interpretation import implementations


@meanings
class Kernels(InterpreterFunctions):
    def subspan(self, machine: Machine, op: stream.BindingSubspanOp) -> Results:
        binding, offset, type_ = machine.buffer(op.binding), machine.integer(op.byte_offset), op.result.type
        if isinstance(type_, util.BufferType):
            return (binding.subspan(offset, len(binding) - offset),)
        bound = type_.bound_type if isinstance(type_, ext.DispatchTensorType) else type_
        return (Window.dense(binding, element_of(bound), shape_of(machine, bound, op.dims), offset),)

    def load(self, machine: Machine, op: ext.DispatchTensorLoadOp) -> Results:
        return (snapshot(machine, op, window_slice(machine, op, machine.value_of(op.source), op.result.type)),)

    def store(self, machine: Machine, op: ext.DispatchTensorStoreOp) -> None:
        store(window_slice(machine, op, machine.value_of(op.target), op.value.type), machine.value_of(op.value))

    def bitcast(self, machine: Machine, op: ext.BitCastOp) -> Results:
        data, element = element_of(op.source.type).encode(machine.value_of(op.source)), element_of(op.result.type)
        shape = shape_of(machine, op.result.type, op.result_dims)
        if (size := element.byte_length(count := int(np.prod(shape)))) != data.size:
            raise Fault(f"cannot read {data.size} bytes as {size}")
        return (element.decode(data, count).reshape(shape),)

    def identity(
        self, machine: Machine, op: ext.DispatchWorkloadOrdinalOp | ext.ComputeBarrierStartOp | ext.ComputeBarrierEndOp
    ) -> Results:
        return (machine.value_of(op.operands[0]),)

    def encode(self, machine: Machine, op: iree_encoding.SetEncodingOp | iree_encoding.UnsetEncodingOp) -> Results:
        return (machine.value_of(op.source),)

    def single_workgroup(
        self,
        machine: Machine,
        op: ext.DispatchWorkgroupCountFromSliceOp
        | ext.DispatchWorkgroupCountSplitReductionModifierOp
        | stream.DispatchWorkgroupSizeOp,
    ) -> Results:
        return (np.int64(1),) * len(op.results)

    def position(self, machine: Machine, op: stream.DispatchWorkgroupIDOp | stream.DispatchWorkgroupCountOp) -> Results:
        grid = machine.workgroup.id if isinstance(op, stream.DispatchWorkgroupIDOp) else machine.workgroup.count
        return (np.int64(grid[op.dimension.value.data]),)

    def leave(self, machine: Machine, op: stream.ReturnOp) -> ReturnedValues:
        return ReturnedValues(machine.values_of(op.operands))


IMPLEMENTATIONS = implementations(Kernels())
