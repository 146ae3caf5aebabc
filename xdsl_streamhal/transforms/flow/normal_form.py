"""`flow-simplify`: fewer kinds of ops on tensors, and no work whose result nothing reads."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, linalg, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, AffineMapAttr, DenseIntOrFPElementsAttr, ModuleOp, TensorType
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from xdsl_streamhal import upstream
from xdsl_streamhal.analysis.host_code import host_functions, is_tensor
from xdsl_streamhal.analysis.resources.updates import needs_initial_value
from xdsl_streamhal.analysis.sizes import Index
from xdsl_streamhal.analysis.structured import QUANTIZATIONS, structured_form
from xdsl_streamhal.analysis.tensor_ops import computes_tensors, loop_sizes, loops_in
from xdsl_streamhal.dialects import flow, util
from xdsl_streamhal.dialects import iree_tensor_ext as ext
from xdsl_streamhal.transforms.building import retyped
from xdsl_streamhal.transforms.flow.shapes import Shapes, require_same_count
from xdsl_streamhal.transforms.host_rewriting import rewrite_host_code
from xdsl_streamhal.transforms.indices import Indices
from xdsl_streamhal.transforms.kernel_parts import filled
from xdsl_streamhal.upstream.constants import scalar_at, splat_bytes
from xdsl_streamhal.upstream.linalg.generic import PARALLEL
from xdsl_streamhal.upstream.syntax import mixed_indices, shape_of
from xdsl_streamhal.upstream.tensor import BitcastOp


@dataclass
class _WithShapes(RewritePattern):
    shapes: Shapes

    def empty_like(self, value: SSAValue, rewriter: PatternRewriter) -> SSAValue:
        dims = Indices(rewriter).dims(value.type, self.shapes.of(value))
        return rewriter.insert(tensor.EmptyOp(dims, value.type)).tensor


class DropEmptyWork(_WithShapes):
    """A tensor without elements needs no computing, and a loop without rounds leaves its destination as it is."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        if not any(0 in shape_of(each.type) for each in op.operands) or not computes_tensors(op):
            return
        if all(0 in shape_of(each.type) for each in op.results):
            rewriter.replace(op, [], [self.empty_like(each, rewriter) for each in op.results])
        elif (form := structured_form(op)) and 0 in loop_sizes(form):
            rewriter.replace(op, [], form.outputs)


class ElementwiseToLinalg(_WithShapes):
    """An `arith`, `math` or `complex` op on tensors is a loop nest around that op."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        if not op.name.startswith(("arith.", "math.", "complex.")) or not op.operands or not computes_tensors(op):
            return
        types = [each.type for each in op.results if isinstance(each.type, TensorType)]
        if len(types) < len(op.results):
            return
        inputs, rank = [*dict.fromkeys(filter(is_tensor, op.operands))], types[0].get_num_dims()
        outputs = [self.empty_like(each, rewriter) for each in op.results]
        block = Block(
            arg_types=[each.type.element_type for each in (*inputs, *outputs) if isinstance(each.type, TensorType)]
        )
        elements = dict(zip(inputs, block.args, strict=False))
        scalar = retyped(op, [elements.get(each, each) for each in op.operands], [each.element_type for each in types])
        block.add_ops([scalar, linalg.ops.YieldOp(*scalar.results)])
        maps, kinds = [AffineMapAttr(AffineMap.identity(rank))] * len(block.args), [PARALLEL] * rank
        rewriter.replace(op, linalg.ops.GenericOp(inputs, outputs, Region(block), maps, kinds, types))


class QuantizationToLinalg(_WithShapes):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        if op.name in QUANTIZATIONS and computes_tensors(op) and (form := structured_form(op)):
            outputs, maps = [self.empty_like(op.results[0], rewriter)], [*map(AffineMapAttr, form.indexing_maps)]
            body, kinds = form.body.parent or Region(), [PARALLEL] * len(form.is_reduction)
            rewriter.replace(op, linalg.ops.GenericOp(form.inputs, outputs, body, maps, kinds, op.result_types))


class ForgetUnreadDestination(_WithShapes):
    """An op that overwrites all of its destination needs only the shape of it."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        if not op.name.startswith("linalg.") or not computes_tensors(op):
            return
        places = [1] if op.name in ("linalg.softmax", "linalg.pack", "linalg.unpack") else []
        if (form := structured_form(op)) and not any(form.is_reduction):
            places = [len(form.inputs) + at for at in range(len(form.outputs)) if not needs_initial_value(form, at)]
        for place in (each for each in places if not isinstance(op.operands[each].owner, tensor.EmptyOp)):
            op.operands[place] = self.empty_like(op.operands[place], rewriter)


class FillDestination(_WithShapes):
    """IREE's code generators accumulate into a fill, but not into a literal."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: arith.ConstantOp, rewriter: PatternRewriter) -> None:
        if not isinstance(op.value, DenseIntOrFPElementsAttr) or not is_tensor(op.result) or not splat_bytes(op.value):
            return
        uses = [
            use for use in op.result.uses if (form := structured_form(use.operation)) and use.index >= len(form.inputs)
        ]
        if uses and (element := scalar_at(op.value, 0)) is not None:
            fill = filled(
                rewriter, rewriter.insert(arith.ConstantOp(element)).result, self.empty_like(op.result, rewriter)
            )
            for use in uses:
                use.operation.operands[use.index] = fill


class DropUnusedResult(RewritePattern):
    """PyTorch's maximum also finds its index, which makes the reduction one that must run in order."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: linalg.ops.GenericOp, rewriter: PatternRewriter) -> None:
        if not op.results or all(result.first_use for result in op.results) or not computes_tensors(op):
            return
        block, first, end = op.body.block, len(op.inputs), op.body.block.ops.last
        assert end is not None
        kept = {result.index for result in op.results if result.first_use}
        needed = {end.operands[each] for each in kept}
        for inner in reversed([*block.ops][:-1]):
            if not inner.results or not needed.isdisjoint(inner.results):
                needed.update(operand for nested in inner.walk() for operand in nested.operands)
        dropped = [each for each in range(len(op.results)) if each not in kept]
        maps = [each for place, each in enumerate(op.indexing_maps) if place - first not in dropped]
        has_all_loops = len(set().union(*(loops_in(each.data) for each in maps))) == len(op.iterator_types)
        if not kept or not has_all_loops or any(block.args[first + each] in needed for each in dropped):
            return
        end.operands = [each for place, each in enumerate(end.operands) if place in kept]
        for inner in reversed([*block.ops][:-1]):
            if inner.results and needed.isdisjoint(inner.results):
                rewriter.erase(inner)
        for each in reversed(dropped):
            block.erase_arg(block.args[first + each])
        outputs = [op.outputs[each] for each in sorted(kept)]
        body, types = op.detach_region(0), [each.type for each in outputs]
        new = linalg.ops.GenericOp(op.inputs, outputs, body, maps, op.iterator_types, types)
        results = iter(new.results)
        rewriter.replace(op, new, [next(results) if result.index in kept else None for result in op.results])


class ConcatToInserts(_WithShapes):
    """Each part can then be computed in its place."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tensor.ConcatOp, rewriter: PatternRewriter) -> None:
        whole, along, indices = self.empty_like(op.result, rewriter), op.dim.value.data, Indices(rewriter)
        full = self.shapes.of(op.result)
        offsets: list[Index] = [0] * len(full)
        for part in op.inputs:
            shape = self.shapes.of(part)
            for dimension in (each for each in range(len(full)) if each != along):
                indices.require("eq", shape[dimension], full[dimension], f"the parts differ in dimension {dimension}")
            if 0 not in shape:
                sizes = indices.like_type(part.type, shape)
                whole = rewriter.insert(insert_slice(part, whole, offsets, sizes)).result
            offsets[along] = indices.sum(offsets[along], shape[along])
        if shape_of(op.result.type)[along] != DYNAMIC_INDEX:
            indices.require("eq", offsets[along], full[along], f"the parts do not add up to {op.result.type}")
        rewriter.replace(op, [], [whole])


def insert_slice(part: SSAValue, whole: SSAValue, offsets: list[Index], sizes: list[Index]) -> tensor.InsertSliceOp:
    (offset_values, static_offsets), (size_values, static_sizes) = mixed_indices(offsets), mixed_indices(sizes)
    return tensor.InsertSliceOp.build(
        operands=[part, whole, offset_values, size_values, []],
        result_types=[whole.type],
        properties={
            "static_offsets": static_offsets,
            "static_sizes": static_sizes,
            "static_strides": mixed_indices([1] * len(sizes))[1],
        },
    )


class ReinterpretOnHost(_WithShapes):
    """These only give a tensor's bytes another type."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tensor.ReshapeOp | BitcastOp | ext.BitCastOp, rewriter: PatternRewriter) -> None:
        source, result = (self.shapes.shaped(each, op) for each in (op.operands[0], op.results[0]))
        if isinstance(op, tensor.ReshapeOp):
            require_same_count(self.shapes, op, Indices(rewriter))
        kind = flow.TensorReshapeOp if isinstance(op, tensor.ReshapeOp) else flow.TensorBitCastOp
        rewriter.replace(op, kind(source, flow.ShapedResult(result.value.type, result.dims)))


class DropHint(RewritePattern):
    """What only guides IREE's own passes."""

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self,
        op: ext.ComputeBarrierStartOp | ext.ComputeBarrierEndOp | util.UnfoldableConstantOp,
        rewriter: PatternRewriter,
    ) -> None:
        if not isinstance(op, util.UnfoldableConstantOp):
            rewriter.replace(op, [], [op.value])
        elif isinstance(op.result.type, TensorType):
            value = rewriter.insert(flow.TensorConstantOp(op.value)).result
            if value.type != op.result.type:
                value = rewriter.insert(tensor.CastOp(value, op.result.type)).dest
            rewriter.replace(op, util.OptimizationBarrierOp(value))


@dataclass(frozen=True)
class SimplifyPass(ModulePass):
    """Turns elementwise ops into `linalg.generic` and concats into inserts, and drops unread operands and results."""

    name = "flow-simplify"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        upstream.mend("arith", "cf", "linalg", "tensor")
        shapes = Shapes(host_functions(op))
        with_shapes = (
            DropEmptyWork,
            QuantizationToLinalg,
            FillDestination,
            ElementwiseToLinalg,
            ConcatToInserts,
            ReinterpretOnHost,
            ForgetUnreadDestination,
        )
        rewrite_host_code(op, [DropHint(), DropUnusedResult(), *(each(shapes) for each in with_shapes)])
