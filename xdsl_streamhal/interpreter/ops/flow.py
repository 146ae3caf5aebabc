"""`flow`: tensors are values, and a dispatch lends their bytes to its kernel."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from xdsl.dialects.builtin import TensorType
from xdsl.interpreter import InterpreterFunctions, ReturnedValues
from xdsl.ir import SSAValue

from xdsl_streamhal.analysis.resources.typed_views import view_of_type
from xdsl_streamhal.data.allocation import aligned_copy
from xdsl_streamhal.data.elements import Array, element_of
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.dialects import flow
from xdsl_streamhal.interpreter.buffers import Buffer, Owner, Window, check_slice
from xdsl_streamhal.interpreter.collectives import SINGLE_DEVICE_CHANNEL
from xdsl_streamhal.interpreter.launching import DispatchedKernel, launch, run_grid
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.interpreter.shapes import check_fits, checked_indices, reshaped, runtime_shape, tensor_of
from xdsl_streamhal.interpreter.tied import tied_positions
from xdsl_streamhal.interpreter.tracing import print_trace
from xdsl_streamhal.interpreter.transfers import parameter, tensor_of_attribute
from xdsl_streamhal.upstream.interpretation import implementations


def _box(shape: Sequence[int], starts: Sequence[int], sizes: Sequence[int]) -> tuple[Any, ...]:
    check_slice(shape, starts, sizes, [1] * len(shape))
    return *(slice(start, start + size) for start, size in zip(starts, sizes, strict=True)), ...


def _element_at(machine: Machine, tensor: Array, indices: Sequence[SSAValue]) -> tuple[Any, ...]:
    """As in IREE, no indices at all stand for the first element."""
    return checked_indices(machine, machine.values_of(indices) or [np.int64(0)] * tensor.ndim, tensor.shape)


@meanings
class FlowTensors(InterpreterFunctions):
    def constant(self, machine: Machine, op: flow.TensorConstantOp | flow.TensorDynamicConstantOp) -> Results:
        if op not in machine.constants:
            machine.constants[op] = tensor_of_attribute(machine, op, op.value)
        return (machine.constants[op],)

    def empty(self, machine: Machine, op: flow.TensorEmptyOp | flow.TensorAllocaOp) -> Results:
        return (machine.undefined(element_of(op.result.type), runtime_shape(machine, op.result.type, op.result_dims)),)

    def splat(self, machine: Machine, op: flow.TensorSplatOp) -> Results:
        return (np.broadcast_to(machine.value_of(op.value), runtime_shape(machine, op.result.type, op.result_dims)),)

    def identity(
        self,
        machine: Machine,
        op: flow.TensorTieShapeOp | flow.TensorCloneOp | flow.TensorBarrierOp | flow.TensorTransferOp,
    ) -> Results:
        return (tensor_of(machine, op.operand, op.operands[1:]),)

    def encode(self, machine: Machine, op: flow.TensorEncodeOp) -> Results:
        return (tensor_of(machine, op.operand, op.operand_dims),)

    def reshape(self, machine: Machine, op: flow.TensorReshapeOp) -> Results:
        source = tensor_of(machine, op.source, op.source_dims)
        return (reshaped(source, runtime_shape(machine, op.result.type, op.result_dims)),)

    def load(self, machine: Machine, op: flow.TensorLoadOp) -> Results:
        source = tensor_of(machine, op.source, op.source_dims)
        return (source[_element_at(machine, source, op.indices)],)

    def store(self, machine: Machine, op: flow.TensorStoreOp) -> Results:
        result = np.array(tensor_of(machine, op.target, op.target_dims))
        result[_element_at(machine, result, op.indices)] = machine.value_of(op.value)
        return (result,)

    def slice(self, machine: Machine, op: flow.TensorSliceOp) -> Results:
        source, lengths = tensor_of(machine, op.source, op.source_dims), machine.integers(op.lengths)
        check_fits(lengths, shape := runtime_shape(machine, op.result.type, op.result_dims))
        part = source[_box(source.shape, machine.integers(op.start_indices), lengths)]
        return (np.empty(shape, source.dtype) if 0 in shape else part,)

    def update(self, machine: Machine, op: flow.TensorUpdateOp) -> Results:
        result = np.array(tensor_of(machine, op.target, op.target_dims))
        update = tensor_of(machine, op.update, op.update_dims)
        box = _box(result.shape, machine.integers(op.start_indices), update.shape)
        if update.size:
            result[box] = update
        return (result,)

    def trace(self, machine: Machine, op: flow.TensorTraceOp) -> None:
        tensors = [(tensor_of(machine, *each), element_of(each.value.type)) for each in op.shaped_values]
        windows = [Window.dense(Buffer(element.encode(each)), element, each.shape) for each, element in tensors]
        print_trace(op.key.data, windows, machine.file)

    def load_parameter(self, machine: Machine, op: flow.ParameterLoadOp) -> Results:
        element, shape = element_of(op.result.type), runtime_shape(machine, op.result.type, op.result_dims)
        length, views = element.byte_length(math.prod(shape)), [view_of_type(op.result.type, op)]
        source = parameter(machine, op.source_scope, op.source_key, op.source_offset, length, views)
        return (np.array(Window.dense(source, element, shape).read()),)

    def write_parameter(self, machine: Machine, op: flow.ParameterWriteOp) -> Results:
        data = element_of(op.source.type).encode(tensor := tensor_of(machine, op.source, op.source_dims))
        parameter(machine, op.target_scope, op.target_key, op.target_offset, data.size).copy_from(
            machine.constant(data)
        )
        return (tensor,)


def _dispatch(
    machine: Machine,
    op: flow.DispatchOp | flow.DispatchWorkgroupsOp,
    run: Callable[[Sequence[Any], Sequence[Buffer]], None],
) -> Results:
    """The kernel gets a copy of each tensor that a result is tied to, and the others to read."""
    positions, uniforms, bindings = tied_positions(op), [], dict[int, Buffer]()
    for position, (value, dims) in enumerate(op.shaped_arguments):
        if not isinstance(value.type, TensorType):
            uniforms.append(machine.value_of(value))
            continue
        data = element_of(value.type).encode(tensor_of(machine, value, dims))
        is_tied = position in positions
        bindings[position] = (
            machine.adopt(aligned_copy(data), Owner()) if is_tied else machine.constant(data).as_read_only()
        )
    windows, fresh = list[Window](), list[Buffer]()
    for position, (value, dims) in zip(positions, op.shaped_results, strict=True):
        if not isinstance(value.type, TensorType):
            raise Fault(f"a kernel cannot give a result of type {value.type}")
        element, shape = element_of(value.type), runtime_shape(machine, value.type, dims)
        if position is None:
            fresh.append(machine.allocate(element.byte_length(math.prod(shape))))
        windows.append(Window.dense(fresh[-1] if position is None else bindings[position], element, shape))
    run(uniforms, [*bindings.values(), *fresh])
    # A kernel may leave a part of its result undefined, which is no use of that part.
    return tuple(replace(window, buffer=Buffer(window.buffer.lend())).read() for window in windows)


@meanings
class Dispatches(InterpreterFunctions):
    def dispatch(self, machine: Machine, op: flow.DispatchOp) -> Results:
        return _dispatch(machine, op, partial(launch, machine, op))

    def workgroups(self, machine: Machine, op: flow.DispatchWorkgroupsOp) -> Results:
        if op not in machine.constants:
            machine.constants[op] = DispatchedKernel.of(op, op.workgroup_count)
        return _dispatch(
            machine, op, partial(run_grid, machine, op, machine.constants[op], machine.values_of(op.workload))
        )

    def region(self, machine: Machine, op: flow.DispatchRegionOp) -> Results:
        results = machine.run_ssacfg_region(op.body, ())
        for result, (value, dims) in zip(results, op.shaped_results, strict=True):
            if dims:
                check_fits(result.shape, runtime_shape(machine, value.type, dims))
        return results

    def leave(self, machine: Machine, op: flow.ReturnOp) -> ReturnedValues:
        return ReturnedValues(machine.values_of(op.operands))

    def call(self, machine: Machine, op: flow.CallOp) -> Results:
        return machine.call_from(op, machine.lookup(op, op.callee), machine.values_of(op.arguments))


@meanings
class FlowChannels(InterpreterFunctions):
    """There is one participant, for whom each collective is a copy."""

    def create(self, machine: Machine, op: flow.ChannelDefaultOp | flow.ChannelSplitOp) -> Results:
        return (SINGLE_DEVICE_CHANNEL,)

    def rank(self, machine: Machine, op: flow.ChannelRankOp) -> Results:
        return (np.int64(0),)

    def count(self, machine: Machine, op: flow.ChannelCountOp) -> Results:
        return (np.int64(1),)

    def collective(
        self,
        machine: Machine,
        op: flow.CollectiveAllGatherOp
        | flow.CollectiveAllReduceOp
        | flow.CollectiveAllToAllOp
        | flow.CollectiveReduceScatterOp
        | flow.CollectiveSendRecvOp,
    ) -> Results:
        source, target = np.asarray(machine.value_of(op.source)), tensor_of(machine, op.target, op.target_dims)
        peers = machine.integers((op.send, op.recv)) if isinstance(op, flow.CollectiveSendRecvOp) else []
        if source.size != target.size or any(peers):
            raise Fault(f"collectives on more than one device are not supported: this '{op.name}' needs a second one")
        return (source.reshape(target.shape),)


IMPLEMENTATIONS = implementations(FlowTensors()) | implementations(Dispatches()) | implementations(FlowChannels())
