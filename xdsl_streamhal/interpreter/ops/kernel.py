"""What kernels use to reach their bindings and their grid: `iree_tensor_ext` and parts of other dialects."""

from typing import Any

import numpy as np
from xdsl.interpreter import InterpreterFunctions, ReturnedValues

from xdsl_streamhal.analysis.interfaces import is_flat
from xdsl_streamhal.data.elements import element_of
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.dialects import flow, hal, iree_encoding, stream
from xdsl_streamhal.dialects import iree_tensor_ext as ext
from xdsl_streamhal.dialects.common.executables import Executable, WorkgroupID
from xdsl_streamhal.interpreter.bindings import typed_view, window_of
from xdsl_streamhal.interpreter.buffers import Buffer, Device, Window
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.interpreter.shapes import runtime_shape, window_slice
from xdsl_streamhal.interpreter.snapshots import snapshot, store
from xdsl_streamhal.upstream.interpretation import implementations


def _from_interface(machine: Machine, is_binding: bool, position: int) -> Any:
    given = [each for each in machine.interface if isinstance(each, Buffer | Window) == is_binding]
    if position >= len(given):
        raise Fault(f"the kernel asks for {'binding' if is_binding else 'constant'} {position}, but has {len(given)}")
    return given[position]


def _whole_binding(machine: Machine, op: hal.InterfaceBindingSubspanOp, given: Window) -> Window:
    """The argument of a kernel that runs on its own."""
    shape = tuple(runtime_shape(machine, getattr(op.result.type, "bound_type", op.result.type), op.dims))
    if shape != given.shape:
        raise Fault(
            f"the constants give this binding the shape {list(shape)}, but its argument has {list(given.shape)}"
        )
    return given


@meanings
class Kernels(InterpreterFunctions):
    def subspan(self, machine: Machine, op: stream.BindingSubspanOp) -> Results:
        return (
            typed_view(machine, machine.buffer(op.binding), machine.integer(op.byte_offset), op.result.type, op.dims),
        )

    def interface_binding(self, machine: Machine, op: hal.InterfaceBindingSubspanOp) -> Results:
        binding = _from_interface(machine, True, op.binding.value.data)
        if isinstance(binding, Window):
            if op not in machine.constants:
                machine.constants[op] = is_flat(op)
            if not machine.constants[op]:
                return (_whole_binding(machine, op, binding),)
            binding = binding.buffer
        offset = machine.integer(op.byte_offset) if op.byte_offset else 0
        return (typed_view(machine, binding, offset, op.result.type, op.dims),)

    def interface_constant(self, machine: Machine, op: hal.InterfaceConstantLoadOp) -> Results:
        element, word = element_of(op.result.type), _from_interface(machine, False, op.ordinal.value.data)
        return (element.from_bits(np.asarray(word).view(np.uint32).astype(element.unsigned_dtype))[()],)

    def executable_constant(self, machine: Machine, op: hal.ExecutableConstantLoadOp) -> Results:
        variant = op.parent_op()
        while variant is not None and not isinstance(variant, Executable):
            variant = variant.parent_op()
        for block in variant.body.ops if variant else ():
            if isinstance(block, hal.ExecutableConstantBlockOp) and op.key in block.keys.data:
                position = block.keys.data.index(op.key)
                if (type_ := block.function_type.outputs.data[position]) != op.result.type:
                    raise Fault(f"the constant {op.key} is of type {type_}")
                return (machine.run_isolated(block.body, (Device(),))[position],)
        raise Fault(f"the executable has no constant {op.key}")

    def load(self, machine: Machine, op: ext.DispatchTensorLoadOp) -> Results:
        window = window_of(machine, op.source, op.source_dims)
        return (snapshot(machine, op, window_slice(machine, op, window, op.result.type)),)

    def store(self, machine: Machine, op: ext.DispatchTensorStoreOp) -> None:
        window = window_of(machine, op.target, op.target_dims)
        store(window_slice(machine, op, window, op.value.type), machine.value_of(op.value))

    def bitcast(self, machine: Machine, op: ext.BitCastOp | flow.TensorBitCastOp) -> Results:
        data, element = element_of(op.source.type).encode(machine.value_of(op.source)), element_of(op.result.type)
        shape = runtime_shape(machine, op.result.type, op.result_dims)
        if (size := element.byte_length(count := int(np.prod(shape)))) != data.size:
            raise Fault(f"cannot read {data.size} bytes as {size}")
        return (element.decode(data, count).reshape(shape),)

    def identity(
        self,
        machine: Machine,
        op: ext.DispatchWorkloadOrdinalOp
        | ext.ComputeBarrierStartOp
        | ext.ComputeBarrierEndOp
        | flow.DispatchTieShapeOp,
    ) -> Results:
        return (machine.value_of(op.operands[0]),)

    def encode(self, machine: Machine, op: iree_encoding.SetEncodingOp | iree_encoding.UnsetEncodingOp) -> Results:
        return (machine.value_of(op.source),)

    def single_workgroup(
        self,
        machine: Machine,
        op: ext.DispatchWorkgroupCountFromSliceOp
        | ext.DispatchWorkgroupCountSplitReductionModifierOp
        | stream.DispatchWorkgroupSizeOp
        | flow.DispatchWorkgroupSizeOp
        | hal.InterfaceWorkgroupSizeOp,
    ) -> Results:
        return (np.int64(1),) * len(op.results)

    def position(
        self,
        machine: Machine,
        op: stream.DispatchWorkgroupIDOp
        | stream.DispatchWorkgroupCountOp
        | flow.DispatchWorkgroupIDOp
        | flow.DispatchWorkgroupCountOp
        | hal.InterfaceWorkgroupIDOp
        | hal.InterfaceWorkgroupCountOp,
    ) -> Results:
        grid = machine.workgroup.id if isinstance(op, WorkgroupID) else machine.workgroup.count
        return (np.int64(grid[op.dimension.value.data]),)

    def leave(self, machine: Machine, op: stream.ReturnOp | hal.ReturnOp) -> ReturnedValues:
        return ReturnedValues(machine.values_of(op.operands))


IMPLEMENTATIONS = implementations(Kernels())
