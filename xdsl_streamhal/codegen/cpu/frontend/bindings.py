"""How a kernel gets at memory, before lowering (bindings and dispatch tensors) and after (buffers and memrefs)."""

from __future__ import annotations

from typing import Any

from xdsl.dialects import bufferization, memref

from xdsl_streamhal.codegen.cpu import Unsupported
from xdsl_streamhal.codegen.cpu.frontend.reader import RULES, Reader
from xdsl_streamhal.codegen.cpu.frontend.scalars import element_type
from xdsl_streamhal.codegen.cpu.kernel.expressions import Expr, compare, index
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


@RULES.add
def _storage(reader: Reader, op: util.BufferStorageOp) -> list[Any]:
    memory = reader.get(op.operands[0], Bytes)
    if element_type(op.results[0].type) != "i8":
        raise Unsupported("storage that is not bytes")
    reader.builder.require(compare("sge", memory.size, 0))
    return [StridedView.dense(memory, "i8", [memory.size]), index(0)]


@RULES.add
def _view(reader: Reader, op: memref.ViewOp) -> StridedView:
    storage = reader.get(op.source, StridedView)
    memory = reader.builder.subspan(storage.memory, storage.offset, storage.shape[0])
    memory = reader.builder.subspan(memory, reader.get(op.byte_shift, Expr))
    return StridedView.dense(memory, element_type(op.result.type), reader.shape(op.result.type, op.sizes))


@RULES.add
def _subview(reader: Reader, op: memref.SubviewOp) -> StridedView:
    window = reader.get(op.source, StridedView)
    return window.sliced(reader.slice(op, window.shape, op.result.type))


@RULES.add
def _to_tensor(reader: Reader, op: bufferization.ToTensorOp) -> Tensor:
    return reader.builder.load(reader.get(op.memref, StridedView))


@RULES.add
def _materialize(reader: Reader, op: bufferization.MaterializeInDestinationOp) -> None:
    reader.builder.store(reader.get(op.dest, StridedView), reader.get(op.source, Tensor))
