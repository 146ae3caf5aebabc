"""Tensor ops as fusion sees them: steps, broadcasts, and scalar bodies over inputs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, FloatAttr, IntegerAttr, TensorType
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr, AffineMap

from xdsl_streamhal.analysis.resources.liveness import block_of
from xdsl_streamhal.analysis.slices import kept_dimensions
from xdsl_streamhal.analysis.structured import Structured, structured_form
from xdsl_streamhal.dialects import fusion
from xdsl_streamhal.dialects.fusion import Input
from xdsl_streamhal.dialects.fusion.ops import is_scalar, is_scalar_op, is_static_tensor
from xdsl_streamhal.dialects.fusion.steps import AS_IT_IS, CASTS, Cast, Crop, Form, Read, Shape, Transpose
from xdsl_streamhal.upstream.constants import scalar_at, splat_bytes

_STEP_OPS = ("fusion.resize", "tensor.extract_slice", "linalg.", *(f"arith.{name}" for name in CASTS))


@dataclass(frozen=True)
class Pointwise:
    """An op that computes each point of its results from one element of each input."""

    shape: Shape
    inputs: dict[SSAValue, Input]
    """By the value that stands for it in `body`, or by the operand."""
    body: Block | None
    """None for an `arith` or `math` op, which is its own body."""

    @property
    def copied(self) -> Input | None:
        """The input that is the only result, if nothing is computed."""
        last = self.body.last_op if self.body else None
        is_copy = last is not None and last.prev_op is None and len(last.operands) == 1
        return self.inputs[last.operands[0]] if last and is_copy else None


def pointwise_form(op: Operation) -> Pointwise | None:
    if not op.name.startswith(("arith.", "math.", "linalg.", "fusion.elementwise")):
        return None
    if not op.results or not all(map(is_static_tensor, op.result_types)):
        return None
    if not all(is_scalar(each) or is_static_tensor(each) for each in op.operand_types):
        return None
    shape = Form.of(op.results[0].type).shape
    if isinstance(op, fusion.ElementwiseOp):
        return Pointwise(shape, dict(zip(op.body.block.args, op.read_inputs, strict=True)), op.body.block)
    if op.name.startswith(("arith.", "math.")) and op.operands:
        if any(isinstance(each, TensorType) and each.get_shape() != shape for each in op.operand_types):
            return None
        inputs = {
            each: _everywhere(each, shape) if is_scalar(each.type) else Input(each, AS_IT_IS) for each in op.operands
        }
        return Pointwise(shape, inputs, None)
    form = structured_form(op)
    return _structured(form, shape) if form else None


def _everywhere(scalar: SSAValue, shape: Shape) -> Input:
    return Input(scalar, Read((), tuple(range(len(shape)))))


def _structured(form: Structured, shape: Shape) -> Pointwise | None:
    output_maps = form.indexing_maps[len(form.inputs) :]
    loops = [each.position if isinstance(each, AffineDimExpr) else -1 for each in output_maps[0].results]
    if any(form.is_reduction) or sorted(loops) != list(range(len(form.is_reduction))) or len(set(output_maps)) > 1:
        return None
    if not all(is_scalar_op(op) for op in form.body.ops if op is not form.body.last_op):
        return None
    inputs: dict[SSAValue, Input] = {}
    operands = (*form.inputs, *form.outputs)
    for argument, operand, indexing_map in zip(form.body.args, operands, form.indexing_maps, strict=True):
        if argument.first_use:
            if (read := _read_by_map(indexing_map, Form.of(operand.type), loops, shape)) is None:
                return None
            inputs[argument] = Input(operand, read)
    for op in form.body.ops:
        inputs |= {each: _everywhere(each, shape) for each in op.operands if block_of(each) is not form.body}
    return Pointwise(shape, inputs, form.body)


def _read_by_map(indexing_map: AffineMap, source: Form, loops: list[int], shape: Shape) -> Read | None:
    """For a map whose results are different loops and constants. `loops` are those of the result's dimensions."""
    results = indexing_map.results
    fixed = {place: each.value for place, each in enumerate(results) if isinstance(each, AffineConstantExpr)}
    along = [loops.index(each.position) for each in results if isinstance(each, AffineDimExpr)]
    if len(set(along)) + len(fixed) != len(results):
        return None
    offsets = tuple(fixed.get(place, 0) for place in range(len(results)))
    sizes = tuple(1 if place in fixed else size for place, size in enumerate(source.shape))
    read = Read.along([Crop(offsets, sizes, (1,) * len(sizes), tuple(fixed))] if fixed else [], along, len(shape))
    return None if read.problem(source, shape) else read


def steps_of(op: Operation | Block) -> Input | None:
    """The source and the steps of an op that is one step or a chain of them."""
    if isinstance(op, fusion.TransformOp):
        return op.read_inputs[0]
    if isinstance(op, Block) or not op.name.startswith(_STEP_OPS) or len(op.results) != 1 or not op.operands:
        return None
    source, result = op.operands[0], op.results[0].type
    if not is_static_tensor(source.type) or not is_static_tensor(result):
        return None
    if isinstance(op, fusion.ResizeOp):
        return Input(source, Read((op.step,)))
    if isinstance(op, tensor.ExtractSliceOp):
        crop = None if len(op.operands) > 1 else _crop(op)
        return Input(source, Read((crop,))) if crop and not crop.problem(Form.of(source.type)) else None
    if cast := cast_of(op):
        return Input(source, Read((cast,)))
    form = pointwise_form(op) if op.name.startswith("linalg.") else None
    copied = form.copied if form else None
    if copied and not copied.read.broadcast and any(isinstance(each, Transpose) for each in copied.read.steps):
        return copied
    return None


def _crop(op: tensor.ExtractSliceOp) -> Crop:
    offsets, sizes, strides = (tuple(e.get_values()) for e in (op.static_offsets, op.static_sizes, op.static_strides))
    kept = kept_dimensions(op, op.result.type)
    return Crop(offsets, sizes, strides, tuple(each for each in range(len(sizes)) if each not in kept))


def cast_of(op: Operation) -> Cast | None:
    name = op.name.removeprefix("arith.")
    if name not in CASTS or "roundingmode" in op.properties:
        return None
    cast = Cast(name, Form.of(op.results[0].type).element)
    return None if cast.problem(Form.of(op.operands[0].type)) else cast


def broadcast_of(op: Operation | Block) -> Input | None:
    """What an op repeats, if it does nothing else."""
    if isinstance(op, tensor.SplatOp) and is_static_tensor(op.result.type):
        return _everywhere(op.input, op.result.type.get_shape())
    form = pointwise_form(op) if isinstance(op, Operation) and op.name.startswith("linalg.") else None
    copied = form.copied if form else None
    return copied if copied and copied.read.broadcast else None


def uniform_constant(value: SSAValue) -> Attribute | None:
    """The number that a scalar constant is, or that fills a tensor constant."""
    if not isinstance(value.owner, arith.ConstantOp):
        return None
    attribute: Any = value.owner.value
    if isinstance(attribute, IntegerAttr | FloatAttr):
        return attribute
    return (
        scalar_at(attribute, 0) if isinstance(attribute, DenseIntOrFPElementsAttr) and splat_bytes(attribute) else None
    )
