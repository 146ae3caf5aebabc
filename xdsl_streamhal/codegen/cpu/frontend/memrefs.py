"""How a lowered kernel sees its buffers as tensors: through memrefs."""

from __future__ import annotations

from xdsl.dialects import bufferization, memref

from xdsl_streamhal.codegen.cpu import Unsupported
from xdsl_streamhal.codegen.cpu.frontend.bodies import dimension_of
from xdsl_streamhal.codegen.cpu.frontend.reader import BODY_RULES, RULES, Reader
from xdsl_streamhal.codegen.cpu.frontend.scalars import element_type
from xdsl_streamhal.codegen.cpu.kernel.expressions import Expr, compare, index
from xdsl_streamhal.codegen.cpu.kernel.tensors import Bytes, StridedView, Tensor
from xdsl_streamhal.dialects import util


@RULES.add
def _storage(reader: Reader, op: util.BufferStorageOp) -> list[StridedView | Expr]:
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


@BODY_RULES.add
def _dimension(reader: Reader, op: memref.DimOp) -> Expr:
    return dimension_of(reader, op.source, op.index)
