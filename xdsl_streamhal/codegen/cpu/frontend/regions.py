"""The `fusion` dialect. A region reads its inputs from memory, and is stages of its own."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl_streamhal.codegen.cpu import Unsupported
from xdsl_streamhal.codegen.cpu.frontend.prologues import Operand
from xdsl_streamhal.codegen.cpu.frontend.reader import RULES, Reader
from xdsl_streamhal.codegen.cpu.frontend.region_nests import Piece, RegionSource, stages_of
from xdsl_streamhal.codegen.cpu.frontend.scalars import element_type
from xdsl_streamhal.codegen.cpu.kernel.expressions import Expr, bytes_of, compare, index
from xdsl_streamhal.codegen.cpu.kernel.tensors import Tensor
from xdsl_streamhal.data.elements import element_of
from xdsl_streamhal.dialects import fusion
from xdsl_streamhal.dialects.fusion.ops import BatchMember, Input
from xdsl_streamhal.dialects.fusion.steps import Form, Read

_MAX_BODY_OPS = 2000


def _operand(reader: Reader, tensor: Tensor) -> Operand:
    array, strides = reader.builder.in_memory(tensor)
    numbers = [each.known for each in (*tensor.shape, *strides)]
    if None in numbers or 0 in numbers[: len(strides)]:
        raise Unsupported("a region whose input is empty, or has sizes that are not static")
    if array.address is not None:
        reader.builder.require(compare("eq", array.address & index(bytes_of(array.type) - 1), 0))
    return Operand(
        array, tensor.type, [each.known or 0 for each in tensor.shape], [each.known or 0 for each in strides]
    )


@RULES.add
def _region(
    reader: Reader, op: fusion.ResizeOp | fusion.ElementwiseOp | fusion.TransformOp | fusion.BatchOp
) -> list[Tensor]:
    for element in map(element_of, (*op.operand_types, *op.result_types)):
        if element.kind == "complex" or element.bits not in (1, 8 * element.dtype.itemsize) or element.name[:2] == "f8":
            raise Unsupported(f"a region on {element.name}")
    shape = Form.of(op.results[0].type).shape
    if min(shape, default=1) < 1:
        raise Unsupported("a resize whose result is empty, or has sizes that are not static")
    members = (
        [BatchMember(shape, (Input(op.source, Read((op.step,))),))] if isinstance(op, fusion.ResizeOp) else op.members
    )
    operands = {value: _operand(reader, reader.tensor(value)) for value in dict.fromkeys(op.operands)}
    pieces, rows = list[Piece](), 0
    for member in members:
        sources = tuple(RegionSource(operands[value], Form.of(value.type), read) for value, read in member.inputs)
        pieces.append(Piece(member.shape, sources, rows))
        rows += sum(member.shape[:1])
    if op.regions and len(op.regions[0].block.ops) > _MAX_BODY_OPS:
        raise Unsupported("a very long body")

    def body(arguments: Sequence[Expr]) -> Sequence[Expr]:
        return reader.body(op.regions[0].block, arguments) if op.regions else arguments

    results = [reader.builder.temporary([*map(index, shape)], element_type(each)) for each in op.result_types]
    reader.builder.kernel.stages += stages_of(
        pieces, body, [_operand(reader, each) for each in results], reader.processor
    )
    return results
