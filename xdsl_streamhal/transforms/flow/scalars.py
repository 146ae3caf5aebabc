"""`flow-scalarize`: the host works out single elements of small tensors itself, rather than wait for a dispatch.

Imported models compute their shapes in such tensors.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.builder import Builder
from xdsl.context import Context
from xdsl.dialects import arith, linalg, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseIntOrFPElementsAttr, ModuleOp
from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from xdsl_streamhal.analysis.slices import kept_dimensions
from xdsl_streamhal.analysis.structured import Structured, structured_form
from xdsl_streamhal.analysis.tensor_ops import Reshape
from xdsl_streamhal.transforms.building import constant
from xdsl_streamhal.transforms.host_rewriting import rewrite_host_code
from xdsl_streamhal.upstream.constants import constant_integer, scalar_at
from xdsl_streamhal.upstream.syntax import shape_of

Position = tuple[int, ...]
_MOST_ELEMENTS = 16
_MOST_STEPS = 64


class _OnlyInMemory(Exception):
    """The element is known only to the device."""


class _Elements:
    def __init__(self, builder: Builder) -> None:
        self._builder, self._steps = builder, 0
        self._known: dict[tuple[SSAValue, Position], SSAValue] = {}

    def at(self, value: SSAValue, position: Position) -> SSAValue:
        if value.type.name != "tensor":
            return value
        shape, self._steps = shape_of(value.type), self._steps + 1
        is_inside = all(0 <= index < size for index, size in zip(position, shape, strict=True))
        if not is_inside or math.prod(shape) > _MOST_ELEMENTS or self._steps > _MOST_STEPS:
            raise _OnlyInMemory
        if (value, position) not in self._known:
            self._known[value, position] = self._made_by(value, position, int(np.ravel_multi_index(position, shape)))
        return self._known[value, position]

    def _made_by(self, value: SSAValue, position: Position, number: int) -> SSAValue:
        op = value.owner
        if isinstance(op, tensor.FromElementsOp | tensor.SplatOp):
            return op.operands[number if isinstance(op, tensor.FromElementsOp) else 0]
        if isinstance(op, arith.ConstantOp) and isinstance(op.value, DenseIntOrFPElementsAttr):
            element = scalar_at(op.value, number)
            if element is not None:
                return self._builder.insert(arith.ConstantOp(element)).result
        if isinstance(op, Reshape) and DYNAMIC_INDEX not in (shape := shape_of(op.operands[0].type)):
            return self.at(op.operands[0], tuple(map(int, np.unravel_index(number, shape))))
        if isinstance(op, tensor.ExtractSliceOp) and len(op.operands) == 1:
            source, strides = list(op.static_offsets.get_values()), op.static_strides.get_values()
            for dimension, index in zip(kept_dimensions(op, value.type), position, strict=True):
                source[dimension] += index * strides[dimension]
            return self.at(op.source, tuple(source))
        if isinstance(op, tensor.InsertSliceOp) and len(op.operands) == 2 and {*op.static_strides.get_values()} <= {1}:
            inner = [index - start for index, start in zip(position, op.static_offsets.get_values(), strict=True)]
            if all(0 <= index < size for index, size in zip(inner, op.static_sizes.get_values(), strict=True)):
                return self.at(op.source, tuple(inner[each] for each in kept_dimensions(op, op.source.type)))
            return self.at(op.dest, position)
        if isinstance(value, OpResult) and (form := structured_form(value.op)) and not any(form.is_reduction):
            return self._computed(form, value.index, position)
        raise _OnlyInMemory

    def _computed(self, form: Structured, result: int, position: Position) -> SSAValue:
        written = form.indexing_maps[len(form.inputs) + result]
        loops = written.inverse_permutation()
        if loops is None or len(written.results) != written.num_dims:
            raise _OnlyInMemory
        point, operands = tuple(loops.eval(position, [])), (*form.inputs, *form.outputs)
        values: dict[SSAValue, SSAValue] = {
            argument: self.at(operand, tuple(indexing_map.eval(point, [])))
            for argument, operand, indexing_map in zip(form.body.args, operands, form.indexing_maps, strict=True)
            if argument.first_use
        }
        *ops, end = form.body.ops
        for op in ops:
            values.update(zip(op.results, self._copied(op, values, point), strict=True))
        return values.get(end.operands[result], end.operands[result])

    def _copied(self, op: Operation, values: dict[SSAValue, SSAValue], point: Position) -> Sequence[SSAValue]:
        if isinstance(op, linalg.ops.IndexOp):
            return [constant(self._builder, point[op.dim.value.data])]
        if not op.name.startswith(("arith.", "math.")):
            raise _OnlyInMemory
        return self._builder.insert(op.clone(values)).results


class ExtractOnHost(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tensor.ExtractOp, rewriter: PatternRewriter) -> None:
        position = tuple(-1 if (index := constant_integer(each)) is None else index for each in op.indices)
        before = op.prev_op
        try:
            rewriter.replace(op, [], [_Elements(rewriter).at(op.tensor, position)])
        except _OnlyInMemory:
            while (made := op.prev_op) is not before and made is not None:
                rewriter.erase(made)


@dataclass(frozen=True)
class ScalarizePass(ModulePass):
    """Replaces each `tensor.extract` that it can by the scalar ops that compute the element."""

    name = "flow-scalarize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite_host_code(op, [ExtractOnHost()])
