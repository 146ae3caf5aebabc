"""How a kernel gets at memory, before lowering (bindings and dispatch tensors) and after (buffers)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from xdsl.dialects.builtin import i32
from xdsl.ir import Attribute, SSAValue

from xdsl_streamhal.codegen.cpu import Unsupported
from xdsl_streamhal.codegen.cpu.frontend.reader import RULES, Reader
from xdsl_streamhal.codegen.cpu.frontend.scalars import element_type
from xdsl_streamhal.codegen.cpu.kernel.expressions import Expr, compare
from xdsl_streamhal.codegen.cpu.kernel.tensors import Bytes, StridedView, Tensor
from xdsl_streamhal.dialects import flow, hal, stream, util
from xdsl_streamhal.dialects import iree_tensor_ext as tensor_ext

_T = TypeVar("_T", Bytes, Expr)


def _typed(reader: Reader, memory: Bytes, type: Attribute, dims: Sequence[SSAValue]) -> StridedView:
    if not isinstance(type, tensor_ext.DispatchTensorType):
        raise Unsupported(f"a binding as {type}")
    return StridedView.dense(memory, element_type(type.bound_type), reader.shape(type.bound_type, dims))


def _window(reader: Reader, binding: SSAValue, dims: Sequence[SSAValue]) -> StridedView:
    """A dispatch tensor that is an argument of the kernel has no shape until an op gives it one."""
    found = reader.values.get(binding)
    return _typed(reader, found, binding.type, dims) if isinstance(found, Bytes) else reader.get(binding, StridedView)


def _from_interface(reader: Reader, kind: type[_T], position: int) -> _T:
    given = [each for each in reader.interface if isinstance(each, kind)]
    if position >= len(given):
        raise Unsupported("a kernel that asks for more than its layout has")
    return given[position]


@RULES.add
def _binding_subspan(reader: Reader, op: stream.BindingSubspanOp) -> StridedView:
    memory = reader.builder.subspan(reader.get(op.binding, Bytes), reader.get(op.byte_offset, Expr))
    return _typed(reader, memory, op.result.type, op.dims)


@RULES.add
def _interface_binding(reader: Reader, op: hal.InterfaceBindingSubspanOp) -> StridedView:
    memory = _from_interface(reader, Bytes, op.binding.value.data)
    if op.byte_offset:
        memory = reader.builder.subspan(memory, reader.get(op.byte_offset, Expr))
    return _typed(reader, memory, op.result.type, op.dims)


@RULES.add
def _interface_constant(reader: Reader, op: hal.InterfaceConstantLoadOp) -> Expr:
    if op.result.type != i32:
        raise Unsupported(f"a constant of the interface as {op.result.type}")
    return _from_interface(reader, Expr, op.ordinal.value.data)


@RULES.add
def _tie_shape(reader: Reader, op: flow.DispatchTieShapeOp) -> StridedView:
    return _window(reader, op.operand, op.dynamic_dims)


@RULES.add
def _load(reader: Reader, op: tensor_ext.DispatchTensorLoadOp) -> Tensor:
    window = _window(reader, op.source, op.source_dims)
    return reader.builder.load(window.sliced(reader.slice(op, window.shape, op.results[0].type)))


@RULES.add
def _store(reader: Reader, op: tensor_ext.DispatchTensorStoreOp) -> None:
    window = _window(reader, op.target, op.target_dims)
    reader.builder.store(window.sliced(reader.slice(op, window.shape, op.value.type)), reader.get(op.value, Tensor))


@RULES.add
def _size(reader: Reader, op: util.BufferSizeOp) -> Expr:
    size = reader.get(op.operands[0], Bytes).size
    reader.builder.require(compare("sge", size, 0))
    return size


@RULES.add
def _buffer_subspan(reader: Reader, op: util.BufferSubspanOp) -> Bytes:
    return reader.builder.subspan(reader.get(op.source, Bytes), *reader.scalars([op.source_offset, op.result_size]))
