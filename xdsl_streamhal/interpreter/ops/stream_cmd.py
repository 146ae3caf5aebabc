"""`stream`: resources, files, timepoints, channels and the command phase. Work runs as soon as it is submitted."""

from typing import Any

import numpy as np
from xdsl.interpreter import InterpreterFunctions, ReturnedValues

from xdsl_streamhal.data.allocation import ALIGNMENT
from xdsl_streamhal.data.elements import element_of
from xdsl_streamhal.dialects import hal, stream
from xdsl_streamhal.dialects.stream.traits import Access
from xdsl_streamhal.interpreter.buffers import Buffer, BufferView, Device, Fence, Window
from xdsl_streamhal.interpreter.collectives import SINGLE_DEVICE_CHANNEL, check_single_device, run_collective
from xdsl_streamhal.interpreter.launching import launch
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.interpreter.shapes import runtime_shape, split_dynamic_sizes
from xdsl_streamhal.interpreter.tracing import print_trace
from xdsl_streamhal.interpreter.transfers import (
    buffer_of_attribute,
    fill,
    imported_tensor,
    load_scalar,
    mapped_or_copied,
    store_scalar,
)
from xdsl_streamhal.upstream.interpretation import implementations


def _ranges(machine: Machine, op: stream.CmdDispatchOp | stream.CmdCollectiveOp) -> list[Buffer]:
    ranges = map(machine.bytes_at, op.resources, op.resource_offsets, op.resource_lengths)
    return [machine.bind(each, _may_write(access)) for each, access in zip(ranges, op.resource_accesses, strict=True)]


def _may_write(access: Any) -> bool:
    return bool(access.value.data & Access.WRITE)


@meanings
class Resources(InterpreterFunctions):
    def alloc(self, machine: Machine, op: stream.ResourceAllocOp) -> Results:
        buffer = machine.allocate(machine.integer(op.storage_size))
        if not op.uninitialized:
            buffer.fill(np.zeros(1, np.uint8))
        return (buffer,)

    def alloca(self, machine: Machine, op: stream.ResourceAllocaOp) -> Results:
        return machine.allocate(machine.integer(op.storage_size)), machine.immediate

    def dealloca(self, machine: Machine, op: stream.ResourceDeallocaOp) -> Results:
        machine.deallocate(machine.buffer(op.operand))
        return (machine.immediate,)

    def retain(self, machine: Machine, op: stream.ResourceRetainOp) -> None:
        pass

    def is_last_owner(self, machine: Machine, op: stream.ResourceReleaseOp | stream.ResourceIsTerminalOp) -> Results:
        return (np.False_,)

    def size(self, machine: Machine, op: stream.ResourceSizeOp) -> Results:
        return (np.int64(len(machine.buffer(op.operand))),)

    def try_map(self, machine: Machine, op: stream.ResourceTryMapOp) -> Results:
        return np.True_, machine.bytes_at(op.source, op.source_offset, op.result_size)

    def subview(self, machine: Machine, op: stream.ResourceSubviewOp) -> Results:
        return (machine.bytes_at(op.source, op.source_offset, op.result_size),)

    def load(self, machine: Machine, op: stream.ResourceLoadOp) -> Results:
        return (load_scalar(machine.buffer(op.source), machine.integer(op.source_offset), op.result.type),)

    def store(self, machine: Machine, op: stream.ResourceStoreOp) -> None:
        store_scalar(machine, machine.buffer(op.target), machine.integer(op.target_offset), op.value)

    def pack(self, machine: Machine, op: stream.ResourcePackOp) -> Results:
        """Slices lie one after another, which is valid for any lifetimes."""
        ends = np.cumsum([0, *(-(-size // ALIGNMENT) * ALIGNMENT for size in machine.integers(op.dynamic_slice_sizes))])
        base = machine.integer(op.offset) if op.offset else 0
        return base + ends[-1], *(base + ends[:-1])

    def constants(self, machine: Machine, op: stream.ResourceConstantsOp) -> Results:
        buffers = [buffer_of_attribute(machine, op, value) for value in op.values]
        pairs = zip(buffers, op.results, strict=False)
        return *(mapped_or_copied(machine, each, result) for each, result in pairs), machine.immediate

    def transients(self, machine: Machine, op: stream.ResourceTransientsOp) -> Results:
        return machine.value_of(op.resource), machine.immediate

    def constant_file(self, machine: Machine, op: stream.FileConstantOp) -> Results:
        return (machine.bytes_at(op.source, op.source_offset, op.source_length),)

    def transfer_file(self, machine: Machine, op: stream.FileReadOp | stream.FileWriteOp) -> Results:
        source = machine.bytes_at(op.source, op.source_offset, op.length)
        machine.bytes_at(op.target, op.target_offset, op.length).copy_from(source)
        return (machine.immediate,)


@meanings
class Boundary(InterpreterFunctions):
    def import_tensor(self, machine: Machine, op: stream.TensorImportOp) -> Results:
        source = machine.reference(
            op.source, "buffer view" if isinstance(op.source.type, hal.BufferViewType) else "buffer"
        )
        if isinstance(source, np.ndarray):
            buffer = imported_tensor(machine, source, op.source.type, op.result)
        else:
            buffer = source.buffer if isinstance(source, BufferView) else source
        buffer.check_range(0, machine.integer(op.result_size))
        return (buffer,)

    def export_tensor(self, machine: Machine, op: stream.TensorExportOp) -> Results:
        buffer = machine.buffer(op.source)
        if isinstance(op.result.type, hal.BufferType):
            return (buffer,)
        shape = runtime_shape(machine, op.source_encoding, op.source_encoding_dims)
        view = BufferView.of(buffer.subspan(0, machine.integer(op.source_size)), element_of(op.source_encoding), shape)
        return (view if isinstance(op.result.type, hal.BufferViewType) else view.window.read().copy(),)

    def trace(self, machine: Machine, op: stream.TensorTraceOp) -> None:
        encodings = op.resource_encodings.data
        windows = [
            Window.dense(machine.buffer(resource), element_of(encoding), runtime_shape(machine, encoding, sizes))
            for resource, encoding, sizes in zip(
                op.resources, encodings, split_dynamic_sizes(encodings, op.resource_encoding_dims), strict=True
            )
        ]
        print_trace(op.key.data, windows, machine.file)

    def resolve(self, machine: Machine, op: stream.ContextResolveOp) -> Results:
        """The device, its allocator, and any queue."""
        return tuple(np.int64(-1) if result.type.name == "integer_type" else Device() for result in op.results)


@meanings
class Timepoints(InterpreterFunctions):
    def reached(self, machine: Machine, op: stream.TimepointImmediateOp | stream.TimepointJoinOp) -> Results:
        return (machine.immediate,)

    def barrier(self, machine: Machine, op: stream.TimepointBarrierOp) -> Results:
        return machine.value_of(op.resource), machine.immediate

    def wait(self, machine: Machine, op: stream.TimepointAwaitOp) -> Results:
        return machine.values_of(op.resource_operands)

    def import_fences(self, machine: Machine, op: stream.TimepointImportOp) -> Results:
        for fence in machine.values_of(op.operands):
            machine.require(fence)
        return (machine.immediate,)

    def export_fences(self, machine: Machine, op: stream.TimepointExportOp) -> Results:
        fences = tuple(Fence() for _ in op.results)
        for fence in fences:
            machine.signal(fence)
        return fences

    def chain(self, machine: Machine, op: stream.TimepointChainExternalOp) -> None:
        for fence in machine.values_of(op.external_values):
            machine.signal(fence)


@meanings
class Commands(InterpreterFunctions):
    def execute(self, machine: Machine, op: stream.CmdExecuteOp) -> Results:
        machine.run_ssacfg_region(op.body, machine.values_of(op.resource_operands))
        return (machine.immediate,)

    def in_order(self, machine: Machine, op: stream.CmdSerialOp | stream.CmdConcurrentOp) -> None:
        machine.run_ssacfg_region(op.body, ())

    def leave(self, machine: Machine, op: stream.YieldOp) -> ReturnedValues:
        return ReturnedValues(machine.values_of(op.resource_operands))

    def cache_hint(
        self, machine: Machine, op: stream.CmdFlushOp | stream.CmdInvalidateOp | stream.CmdDiscardOp
    ) -> None:
        pass

    def fill(self, machine: Machine, op: stream.CmdFillOp) -> None:
        fill(machine, machine.bytes_at(op.target, op.target_offset, op.target_length), op.value)

    def copy(self, machine: Machine, op: stream.CmdCopyOp) -> None:
        source = machine.bytes_at(op.source, op.source_offset, op.length)
        machine.bytes_at(op.target, op.target_offset, op.length).copy_from(source)

    def dispatch(self, machine: Machine, op: stream.CmdDispatchOp) -> None:
        launch(machine, op, machine.values_of(op.uniform_operands), _ranges(machine, op))

    def call(self, machine: Machine, op: stream.CmdCallOp) -> Results:
        ranges = zip(op.resource_operand_offsets, op.resource_operand_lengths, strict=True)
        arguments: list[Any] = []
        for operand in op.resource_operands:
            is_resource = isinstance(operand.type, stream.ResourceType)
            arguments += machine.values_of((operand, *next(ranges)) if is_resource else (operand,))
        return machine.call_from(op, machine.lookup(op, op.callee), tuple(arguments))

    def collective(self, machine: Machine, op: stream.CmdCollectiveOp) -> None:
        run_collective(op.op, _ranges(machine, op))


@meanings
class Channels(InterpreterFunctions):
    def create(self, machine: Machine, op: stream.ChannelCreateOp) -> Results:
        check_single_device(machine, op, machine.integer(op.count) if op.count else 1)
        return (SINGLE_DEVICE_CHANNEL,)

    def split(self, machine: Machine, op: stream.ChannelSplitOp) -> Results:
        return (SINGLE_DEVICE_CHANNEL,)

    def rank(self, machine: Machine, op: stream.ChannelRankOp) -> Results:
        return (np.int64(0),)

    def count(self, machine: Machine, op: stream.ChannelCountOp) -> Results:
        return (np.int64(1),)


IMPLEMENTATIONS = {
    **implementations(Resources()),
    **implementations(Boundary()),
    **implementations(Timepoints()),
    **implementations(Commands()),
    **implementations(Channels()),
}
