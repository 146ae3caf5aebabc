"""How a kernel gets at memory, before lowering (bindings and dispatch tensors) and after (buffers)."""

from __future__ import annotations

from xdsl_streamhal.codegen.cpu import Unsupported
from xdsl_streamhal.codegen.cpu.frontend.reader import RULES, Reader
from xdsl_streamhal.codegen.cpu.frontend.scalars import element_type
from xdsl_streamhal.codegen.cpu.kernel.expressions import Expr, compare
from xdsl_streamhal.codegen.cpu.kernel.tensors import Bytes, StridedView, Tensor
from xdsl_streamhal.dialects import iree_tensor_ext as tensor_ext
from xdsl_streamhal.dialects import stream, util


@RULES.add
def _binding_subspan(reader: Reader, op: stream.BindingSubspanOp) -> StridedView:
    memory = reader.builder.subspan(reader.get(op.binding, Bytes), reader.get(op.byte_offset, Expr))
    type = op.results[0].type
    if not isinstance(type, tensor_ext.DispatchTensorType):
        raise Unsupported(f"a binding as {type}")
    return StridedView.dense(memory, element_type(type.bound_type), reader.shape(type.bound_type, op.dims))


@RULES.add
def _load(reader: Reader, op: tensor_ext.DispatchTensorLoadOp) -> Tensor:
    window = reader.get(op.source, StridedView)
    return reader.builder.load(window.sliced(reader.slice(op, window.shape, op.results[0].type)))


@RULES.add
def _store(reader: Reader, op: tensor_ext.DispatchTensorStoreOp) -> None:
    window = reader.get(op.target, StridedView)
    reader.builder.store(window.sliced(reader.slice(op, window.shape, op.value.type)), reader.get(op.value, Tensor))


@RULES.add
def _size(reader: Reader, op: util.BufferSizeOp) -> Expr:
    size = reader.get(op.operands[0], Bytes).size
    reader.builder.require(compare("sge", size, 0))
    return size


@RULES.add
def _buffer_subspan(reader: Reader, op: util.BufferSubspanOp) -> Bytes:
    return reader.builder.subspan(reader.get(op.source, Bytes), *reader.scalars([op.source_offset, op.result_size]))
