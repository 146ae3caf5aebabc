"""How a kernel gets at memory, before lowering (bindings and dispatch tensors) and after (buffers and memrefs)."""

from __future__ import annotations

from typing import Any

from xdsl_streamhal.codegen.cpu import Unsupported
from xdsl_streamhal.codegen.cpu.frontend.reader import Reader, reads
from xdsl_streamhal.codegen.cpu.frontend.scalars import element_type
from xdsl_streamhal.codegen.cpu.kernel.expressions import Expr, compare, index
from xdsl_streamhal.codegen.cpu.kernel.tensors import Bytes, Tensor, Window


@reads("stream.binding.subspan")
def _binding_subspan(reader: Reader, op: Any) -> Window:
    memory = reader.builder.subspan(reader.get(op.binding, Bytes), reader.get(op.byte_offset, Expr))
    type = op.results[0].type
    if type.name != "iree_tensor_ext.dispatch.tensor":
        raise Unsupported(f"a binding as {type}")
    return Window.dense(memory, element_type(type.bound_type), reader.shape(type.bound_type, op.dims))


@reads("iree_tensor_ext.dispatch.tensor.load")
def _load(reader: Reader, op: Any) -> Tensor:
    window = reader.get(op.source, Window)
    return reader.builder.load(window.sliced(reader.slice(op, window.shape, op.results[0].type)))


@reads("iree_tensor_ext.dispatch.tensor.store")
def _store(reader: Reader, op: Any) -> None:
    window = reader.get(op.target, Window)
    reader.builder.store(window.sliced(reader.slice(op, window.shape, op.value.type)), reader.get(op.value, Tensor))


@reads("util.buffer.size")
def _size(reader: Reader, op: Any) -> Expr:
    size = reader.get(op.operands[0], Bytes).size
    reader.builder.require(compare("sge", size, 0))
    return size


@reads("util.buffer.subspan")
def _buffer_subspan(reader: Reader, op: Any) -> Bytes:
    return reader.builder.subspan(reader.get(op.source, Bytes), *reader.scalars([op.source_offset, op.result_size]))


@reads("util.buffer.storage")
def _storage(reader: Reader, op: Any) -> list[Any]:
    memory = reader.get(op.operands[0], Bytes)
    if element_type(op.results[0].type) != "i8":
        raise Unsupported("storage that is not bytes")
    reader.builder.require(compare("sge", memory.size, 0))
    return [Window.dense(memory, "i8", [memory.size]), index(0)]


@reads("memref.view")
def _view(reader: Reader, op: Any) -> Window:
    storage = reader.get(op.source, Window)
    memory = reader.builder.subspan(storage.memory, storage.offset, storage.shape[0])
    memory = reader.builder.subspan(memory, reader.get(op.byte_shift, Expr))
    return Window.dense(memory, element_type(op.result.type), reader.shape(op.result.type, op.sizes))


@reads("memref.subview")
def _subview(reader: Reader, op: Any) -> Window:
    window = reader.get(op.source, Window)
    return window.sliced(reader.slice(op, window.shape, op.result.type))


@reads("bufferization.to_tensor")
def _to_tensor(reader: Reader, op: Any) -> Tensor:
    return reader.builder.load(reader.get(op.memref, Window))


@reads("bufferization.materialize_in_destination")
def _materialize(reader: Reader, op: Any) -> None:
    reader.builder.store(reader.get(op.dest, Window), reader.get(op.source, Tensor))
