"""The ops of a scalar body that are no arithmetic: constants, indices, gathers, conditions."""

from __future__ import annotations

from typing import Any

import numpy as np
from xdsl.dialects import arith, cf, linalg, scf, tensor
from xdsl.dialects.builtin import ShapedType, TensorType
from xdsl.ir import SSAValue

from xdsl_streamhal.codegen.cpu import Unsupported
from xdsl_streamhal.codegen.cpu.frontend.reader import BODY_RULES, Reader
from xdsl_streamhal.codegen.cpu.frontend.scalars import element_type, number
from xdsl_streamhal.codegen.cpu.kernel.expressions import TRUE, Expr, apply, index, select
from xdsl_streamhal.codegen.cpu.kernel.tensors import StridedView, Tensor
from xdsl_streamhal.data.constants import value_of_attribute
from xdsl_streamhal.dialects import iree_tensor_ext as tensor_ext
from xdsl_streamhal.dialects import util

_MAX_LITERAL_BYTES = 1 << 20


@BODY_RULES.add
def _constant(reader: Reader, op: arith.ConstantOp) -> Expr | Tensor:
    type, value = element_type(op.result.type), value_of_attribute(op.value)
    if not isinstance(op.result.type, ShapedType):
        return number(value, type)
    if not isinstance(op.result.type, TensorType):
        raise Unsupported(f"a constant of type {op.result.type}")
    shape = [index(size) for size in value.shape]
    if value.size and not any(value.strides):
        return Tensor.filled(shape, number(value.flat[0], type))
    if value.nbytes > _MAX_LITERAL_BYTES:
        raise Unsupported("a large constant in a kernel")
    return reader.builder.literal(np.ascontiguousarray(value).tobytes(), type, shape)


@BODY_RULES.add
def _index(reader: Reader, op: linalg.ops.IndexOp) -> Expr:
    return reader.loop_indices[op.dim.value.data]


@BODY_RULES.add
def _unchanged(
    reader: Reader, op: util.AssumeIntOp | tensor_ext.DispatchWorkloadOrdinalOp | util.OptimizationBarrierOp
) -> list[Any]:
    return [reader.values[operand] for operand in op.operands]


@BODY_RULES.add
def _extract(reader: Reader, op: tensor.ExtractOp) -> Expr:
    return reader.builder.element(reader.get(op.tensor, Tensor), reader.scalars(op.indices), reader.reached)


@BODY_RULES.add
def _dimension(reader: Reader, op: tensor.DimOp) -> Expr:
    return dimension_of(reader, op.source, op.index)


def dimension_of(reader: Reader, shaped: SSAValue, number: SSAValue) -> Expr:
    source, dimension = reader.values[shaped], reader.get(number, Expr).known
    if not isinstance(source, Tensor | StridedView) or dimension not in range(len(source.shape)):
        raise Unsupported("a dimension that is not known")
    return source.shape[dimension or 0]


@BODY_RULES.add
def _conditional(reader: Reader, op: scf.IfOp) -> list[Expr]:
    """Both branches are computed."""
    condition = reader.get(op.cond, Expr)
    branches = ((op.true_region, condition), (op.false_region, apply("xori", condition, TRUE)))
    results = [
        reader.body(region.block, [], reached=reader.reached & taken) if region.blocks else []
        for region, taken in branches
    ]
    return [select(condition, *pair) for pair in zip(*results, strict=True)]


@BODY_RULES.add
def _assertion(reader: Reader, op: cf.AssertOp) -> None:
    holds = select(reader.reached, reader.get(op.arg, Expr), TRUE)
    if reader.is_body:
        reader.asserted &= holds
    else:
        reader.builder.require(holds)
