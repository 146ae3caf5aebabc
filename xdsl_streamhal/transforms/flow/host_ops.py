"""`flow-convert-host-ops`: what is left of `tensor` outside dispatches moves bytes at most, and becomes `flow`.

Those ops trust their sizes and positions, so whatever cannot be proved of them is asserted first.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, linalg, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, ModuleOp, TensorType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from xdsl_streamhal.analysis.host_code import host_functions, is_tensor
from xdsl_streamhal.analysis.sizes import Index
from xdsl_streamhal.analysis.slices import kept_dimensions
from xdsl_streamhal.dialects import flow
from xdsl_streamhal.transforms.flow.shapes import Shapes, require_same_count
from xdsl_streamhal.transforms.host_rewriting import rewrite_host_code
from xdsl_streamhal.transforms.indices import Indices, mixed


@dataclass
class _HostPattern(RewritePattern):
    shapes: Shapes

    def result_of(self, op: Operation) -> flow.ShapedResult:
        return flow.ShapedResult(op.results[0].type, self.shapes.dims(op.results[0], op))


def _reshaped(
    rewriter: PatternRewriter, source: flow.ShapedValue, type_: Attribute, dims: Sequence[SSAValue]
) -> SSAValue:
    if source.value.type == type_ and [*source.dims] == [*dims]:
        return source.value
    return rewriter.insert(flow.TensorReshapeOp(source, flow.ShapedResult(type_, dims))).result


class ConvertReshape(_HostPattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: tensor.ExpandShapeOp | tensor.CollapseShapeOp | tensor.CastOp, rewriter: PatternRewriter
    ) -> None:
        indices, (source, *_), (result,) = Indices(rewriter), op.operands, op.results
        if isinstance(op, tensor.CastOp):
            for before, after in zip(self.shapes.of(source), self.shapes.of(result), strict=True):
                indices.require("eq", before, after, f"the shape does not fit {result.type}")
        elif isinstance(op, tensor.ExpandShapeOp):
            require_same_count(self.shapes, op, indices)
        rewriter.replace(op, [], [_reshaped(rewriter, self.shapes.shaped(source, op), *self.result_of(op))])


class ConvertNewTensor(_HostPattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: tensor.EmptyOp | tensor.SplatOp | linalg.ops.FillOp | arith.ConstantOp, rewriter: PatternRewriter
    ) -> None:
        if not op.results or not is_tensor(op.results[0]):
            return
        if isinstance(op, arith.ConstantOp):
            rewriter.replace(op, flow.TensorConstantOp(op.value))
            return
        result = self.result_of(op)
        for size in result.dims:
            Indices(rewriter).require_size(size)
        is_empty = isinstance(op, tensor.EmptyOp)
        rewriter.replace(op, flow.TensorEmptyOp(result) if is_empty else flow.TensorSplatOp(op.operands[0], result))


class ConvertSlice(_HostPattern):
    """The slice is one run of memory, and `flow` gives it the rank of the whole."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tensor.ExtractSliceOp | tensor.InsertSliceOp, rewriter: PatternRewriter) -> None:
        indices, whole = Indices(rewriter), op.dest if isinstance(op, tensor.InsertSliceOp) else op.source
        offsets, sizes = (
            mixed(op.static_offsets.get_values(), op.offsets),
            mixed(op.static_sizes.get_values(), op.sizes),
        )
        for dimension, (offset, size, extent) in enumerate(zip(offsets, sizes, self.shapes.of(whole), strict=True)):
            problem = f"the slice is out of bounds in dimension {dimension}"
            indices.require("ule", offset, extent, problem)
            indices.require("ule", size, indices.difference(extent, offset), problem)
        assert isinstance(whole.type, TensorType)
        type_ = TensorType(
            whole.type.element_type, [each if isinstance(each, int) else DYNAMIC_INDEX for each in sizes]
        )
        starts, dims, shaped = indices.values(offsets), indices.dims(type_, sizes), self.shapes.shaped(whole, op)
        if isinstance(op, tensor.ExtractSliceOp):
            part = rewriter.insert(
                flow.TensorSliceOp(shaped, starts, indices.values(sizes), flow.ShapedResult(type_, dims))
            )
            rewriter.replace(op, [], [_reshaped(rewriter, flow.ShapedValue(part.result, dims), *self.result_of(op))])
            return
        for size, dimension in zip(self.shapes.of(op.source), kept_dimensions(op, op.source.type), strict=True):
            indices.require("eq", size, sizes[dimension], "the source does not have the shape of the slice")
        update = _reshaped(rewriter, self.shapes.shaped(op.source, op), type_, dims)
        rewriter.replace(op, flow.TensorUpdateOp(flow.ShapedValue(update, dims), shaped, starts))


class ConvertElement(_HostPattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tensor.ExtractOp | tensor.InsertOp, rewriter: PatternRewriter) -> None:
        whole = op.tensor if isinstance(op, tensor.ExtractOp) else op.dest
        shape: list[Index] = self.shapes.of(whole)
        for dimension, (index, extent) in enumerate(zip(op.indices, shape, strict=True)):
            Indices(rewriter).require("ult", index, extent, f"the index is out of bounds in dimension {dimension}")
        shaped = self.shapes.shaped(whole, op)
        if isinstance(op, tensor.ExtractOp):
            rewriter.replace(op, flow.TensorLoadOp(shaped, op.indices))
        else:
            rewriter.replace(op, flow.TensorStoreOp(op.scalar, shaped, op.indices))


@dataclass(frozen=True)
class ConvertHostOpsPass(ModulePass):
    """Turns reshapes, fills, literals, contiguous slices and accesses to single elements into `flow.tensor` ops."""

    name = "flow-convert-host-ops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        shapes = Shapes(host_functions(op))
        rewrite_host_code(
            op, [each(shapes) for each in (ConvertReshape, ConvertNewTensor, ConvertSlice, ConvertElement)]
        )
