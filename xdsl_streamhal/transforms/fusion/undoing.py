"""Regions become the plain ops that they stand for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.builder import Builder
from xdsl.dialects import arith, linalg, tensor
from xdsl.dialects.builtin import DenseArrayBase, DenseIntOrFPElementsAttr, FloatAttr, IntegerAttr, TensorType, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from xdsl_streamhal.dialects import fusion
from xdsl_streamhal.dialects.fusion.ops import is_scalar
from xdsl_streamhal.dialects.fusion.steps import Cast, Crop, Form, Resize, Shape, Step, Transpose
from xdsl_streamhal.transforms.building import retyped
from xdsl_streamhal.transforms.fusion.regions import replace_by
from xdsl_streamhal.upstream.linalg.scalars import ScalarBody


def _moved(builder: Builder, op_type: type[Operation], source: SSAValue, form: Form, **numbers: Shape) -> SSAValue:
    """A `linalg.transpose` or `linalg.broadcast`."""
    operands = [source, builder.insert(tensor.EmptyOp([], form.type)).tensor]
    properties = {name: DenseArrayBase.from_list(i64, values) for name, values in numbers.items()}
    body = ScalarBody(operands).finish(lambda body, element, *outs: element)
    op = op_type.create(operands=operands, result_types=[form.type], properties=properties, regions=[body])
    return builder.insert(op).results[0]


def emit_steps(builder: Builder, value: SSAValue, steps: Sequence[Step]) -> SSAValue:
    for step in steps:
        form = step.after(Form.of(value.type))
        match step:
            case Crop(offsets, sizes, strides):
                value = builder.insert(tensor.ExtractSliceOp(value, offsets, sizes, strides, form.type)).result
            case Cast():
                value = builder.insert(step.applied_to(value)).results[0]
            case Resize(mode):
                value = builder.insert(fusion.ResizeOp(value, mode, form.type)).result
            case Transpose(permutation):
                value = _moved(builder, linalg.ops.TransposeOp, value, form, permutation=permutation)
    return value


def _emit_input(builder: Builder, input: fusion.Input, shape: Shape) -> SSAValue:
    value = emit_steps(builder, input.value, input.read.steps)
    form = Form(shape, Form.of(value.type).element)
    if is_scalar(value.type):
        return builder.insert(tensor.SplatOp(value, [], form.type)).result
    dimensions = input.read.broadcast
    return _moved(builder, linalg.ops.BroadcastOp, value, form, dimensions=dimensions) if dimensions else value


def _emit_constant(builder: Builder, op: arith.ConstantOp, type: TensorType[Any]) -> SSAValue:
    number: Attribute = op.value
    # Packing a NaN would lose its payload.
    if not isinstance(number, IntegerAttr | FloatAttr) or number.value.data != number.value.data:
        scalar = builder.insert(retyped(op, [], op.result_types)).results[0]
        return builder.insert(tensor.SplatOp(scalar, [], type)).result
    return builder.insert(arith.ConstantOp(DenseIntOrFPElementsAttr.from_list(type, [number.value.data]))).result


class SplitBatch(RewritePattern):
    """A batch is an elementwise region for each member, and their concat."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: fusion.BatchOp, rewriter: PatternRewriter) -> None:
        element = op.result.type.element_type
        parts = [
            fusion.ElementwiseOp(inputs, op.body.clone(), [TensorType(element, shape)]) for shape, inputs in op.members
        ]
        rewriter.replace(op, [*parts, tensor.ConcatOp(parts, 0, op.result.type)])


class SplitTransform(RewritePattern):
    """A transform region is an op for each step."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: fusion.TransformOp, rewriter: PatternRewriter) -> None:
        ((source, read),) = op.read_inputs
        replace_by(op, [emit_steps(rewriter, source, read.steps)], rewriter)


@dataclass
class SplitElementwise(RewritePattern):
    """An elementwise region is its prologues and broadcasts, then each op of its body on whole tensors."""

    keeps_prologues: bool = False

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: fusion.ElementwiseOp, rewriter: PatternRewriter) -> None:
        if self.keeps_prologues and any(read.steps for _, read in op.read_inputs):
            return
        shape, (*ops, last) = op.shape, op.body.block.ops
        inputs = zip(op.body.block.args, op.read_inputs, strict=True)
        tensors: dict[SSAValue, SSAValue] = {each: _emit_input(rewriter, input, shape) for each, input in inputs}
        for inner in ops:
            types = [TensorType(each, shape) for each in inner.result_types]
            if isinstance(inner, arith.ConstantOp):
                tensors[inner.result] = _emit_constant(rewriter, inner, types[0])
            else:
                copy = rewriter.insert(retyped(inner, [tensors[each] for each in inner.operands], types))
                tensors.update(zip(inner.results, copy.results, strict=True))
        replace_by(op, [tensors[each] for each in last.operands], rewriter)
