"""Changing the operands of an apply, and the slices and copies that the steps of this pass build."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NoReturn

from xdsl.builder import Builder
from xdsl.dialects import stencil, tensor
from xdsl.dialects.builtin import DenseArrayBase, TensorType, i32
from xdsl.ir import Attribute, Block, BlockArgument, Operation, SSAValue
from xdsl.rewriter import Rewriter

from xdsl_streamhal.diagnostics import PassError, error_at
from xdsl_streamhal.dialects import csl_stencil
from xdsl_streamhal.upstream.linalg import named_op_type

OWN_COLUMN = stencil.IndexAttr.from_indices(0, 0)
FIXED_SIZE = "a processing element needs tensors of fixed size"


def refuse(op: Operation, reason: str) -> NoReturn:
    raise PassError(error_at(op, f"'{op.name}' op cannot be bufferized: {reason}"))


def is_tensor(value: SSAValue) -> bool:
    return isinstance(value.type, TensorType)


def column_type(type_: Attribute) -> TensorType[Attribute]:
    column = csl_stencil.local_type(type_)
    assert isinstance(column, TensorType)
    return column


def operand_of(op: csl_stencil.ApplyOp, argument: BlockArgument) -> SSAValue | None:
    """What an argument of either region stands for; None for the received data and the offset."""
    if argument.block is op.done_exchange.block:
        return (op.field, op.accumulator, *op.args_dexchng)[argument.index]
    return (None, None, op.accumulator, *op.args_rchunk)[argument.index]


def retype_arguments(op: csl_stencil.ApplyOp) -> None:
    """Makes the arguments of both regions agree with the operands again."""
    for argument in (*op.receive_chunk.block.args, *op.done_exchange.block.args):
        if (operand := operand_of(op, argument)) and operand.type != argument.type:
            Rewriter.replace_value_with_new_type(argument, operand.type)


def set_operands(
    op: csl_stencil.ApplyOp, first: Sequence[SSAValue], second: Sequence[SSAValue], destinations: Sequence[SSAValue]
) -> None:
    """Replaces the further operands of the two regions, and the destinations."""
    op.operands = (op.field, op.accumulator, *first, *second, *destinations)
    sizes = [1, 1, len(first), len(second), len(destinations)]
    op.properties["operandSegmentSizes"] = DenseArrayBase.from_list(i32, sizes)


def pass_into(op: csl_stencil.ApplyOp, block: Block, value: SSAValue) -> BlockArgument:
    """The argument by which a region sees a value from outside. It is added if there is none."""
    is_first = block is op.receive_chunk.block
    for argument in block.args[3 if is_first else 2 :]:
        if operand_of(op, argument) is value:
            return argument
    set_operands(op, [*op.args_rchunk, *[value] * is_first], [*op.args_dexchng, *[value] * (not is_first)], op.dest)
    argument = block.insert_arg(value.type, len(block.args))
    argument.name_hint = value.name_hint
    return argument


def drop_argument(op: csl_stencil.ApplyOp, argument: BlockArgument) -> None:
    first, second = list(op.args_rchunk), list(op.args_dexchng)
    if argument.block is op.receive_chunk.block:
        del first[argument.index - 3]
    else:
        del second[argument.index - 2]
    set_operands(op, first, second, op.dest)
    argument.block.erase_arg(argument)


def slice_of(builder: Builder, source: SSAValue, start: int, length: int) -> SSAValue:
    whole = column_type(source.type)
    if whole.get_shape() == (length,):
        return source
    part = TensorType(whole.get_element_type(), [length])
    return builder.insert(tensor.ExtractSliceOp(source, (start,), (length,), (1,), part)).result


def copy_into(builder: Builder, source: SSAValue, target: SSAValue) -> SSAValue:
    return builder.insert(named_op_type("copy")([source], [target])).results[0]
