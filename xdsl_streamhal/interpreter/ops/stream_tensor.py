"""`stream.tensor`: resources as values with shapes. Every encoding is laid out densely, in row-major order."""

import math
from collections.abc import Sequence

import numpy as np
from xdsl.interpreter import InterpreterFunctions
from xdsl.ir import Attribute, SSAValue

from xdsl_streamhal.data.elements import element_of
from xdsl_streamhal.dialects import stream
from xdsl_streamhal.interpreter.buffers import Buffer, Window
from xdsl_streamhal.interpreter.launching import launch
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.interpreter.shapes import runtime_shape
from xdsl_streamhal.interpreter.tied import dispatch_buffers, uniforms, writable
from xdsl_streamhal.interpreter.transfers import constant_buffer, fill
from xdsl_streamhal.upstream.interpretation import implementations


def _window(machine: Machine, buffer: Buffer, encoding: Attribute, sizes: Sequence[SSAValue]) -> Window:
    return Window.dense(buffer, element_of(encoding), runtime_shape(machine, encoding, sizes))


def _source(machine: Machine, op: stream.TensorSliceOp | stream.TensorLoadOp) -> Window:
    return _window(machine, machine.buffer(op.source), op.source_encoding, op.source_encoding_dims)


def _target(machine: Machine, op: stream.TensorFillOp | stream.TensorUpdateOp | stream.TensorStoreOp) -> Window:
    return _window(machine, writable(machine, op, op.target), op.target_encoding, op.target_encoding_dims)


def _run_of(whole: Window, starts: Sequence[int], shape: Sequence[int]) -> Window:
    """The part that starts at an element. IREE treats it as one run of bytes, so its shape is its own."""
    offset = sum(start * stride for start, stride in zip(starts, whole.strides, strict=True))
    return Window(whole.buffer, whole.element, (math.prod(shape),), (1,), offset)


@meanings
class StreamTensorOps(InterpreterFunctions):
    def size_of(self, machine: Machine, op: stream.TensorSizeOfOp) -> Results:
        count = math.prod(runtime_shape(machine, op.encoding, op.encoding_dims))
        return (np.int64(element_of(op.encoding).byte_length(count)),)

    def empty(self, machine: Machine, op: stream.TensorEmptyOp) -> Results:
        return (machine.allocate(machine.integer(op.result_size)),)

    def constant(self, machine: Machine, op: stream.TensorConstantOp) -> Results:
        return (constant_buffer(machine, op, op.value),)

    def splat(self, machine: Machine, op: stream.TensorSplatOp) -> Results:
        result = machine.allocate(machine.integer(op.result_size))
        fill(machine, result, op.value)
        return (result,)

    def clone(self, machine: Machine, op: stream.TensorCloneOp | stream.TensorEncodeOp) -> Results:
        """The two sizes differ by the padding of the encodings, which holds no element."""
        result, source = machine.allocate(machine.integer(op.result_size)), machine.buffer(op.source)
        length = min(machine.integers((op.source_size, op.result_size)))
        result.subspan(0, length).copy_from(source.subspan(0, length))
        return (result,)

    def slice(self, machine: Machine, op: stream.TensorSliceOp) -> Results:
        part = _run_of(_source(machine, op), machine.integers(op.start_indices), machine.integers(op.lengths))
        result = machine.new_window(part.element, part.shape)
        result.copy_from(part)
        return (result.buffer,)

    def fill(self, machine: Machine, op: stream.TensorFillOp) -> Results:
        target, lengths = _target(machine, op), machine.integers(op.lengths)
        target.slice(machine.integers(op.start_indices), lengths, [1] * len(lengths)).write(machine.value_of(op.value))
        return (target.buffer,)

    def update(self, machine: Machine, op: stream.TensorUpdateOp) -> Results:
        target = _target(machine, op)
        update = _window(machine, machine.buffer(op.update), op.update_encoding, op.update_encoding_dims)
        part = _run_of(target, machine.integers(op.start_indices), update.shape)
        part.copy_from(_run_of(update, [0] * len(update.shape), update.shape))
        return (target.buffer,)

    def load(self, machine: Machine, op: stream.TensorLoadOp) -> Results:
        return (_source(machine, op).at(machine.integers(op.indices)).read()[()],)

    def store(self, machine: Machine, op: stream.TensorStoreOp) -> Results:
        target = _target(machine, op)
        target.at(machine.integers(op.indices)).write(machine.value_of(op.value))
        return (target.buffer,)

    def dispatch(self, machine: Machine, op: stream.TensorDispatchOp) -> Results:
        values, results, fresh = dispatch_buffers(machine, op, op.mixed_operands)
        launch(machine, op, list(uniforms(values)), [value for value in values if isinstance(value, Buffer)] + fresh)
        return tuple(results)


IMPLEMENTATIONS = implementations(StreamTensorOps())
