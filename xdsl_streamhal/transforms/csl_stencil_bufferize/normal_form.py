"""Brings all that `convert-stencil-to-csl-stencil` can leave to one form: applies on fields, with `linalg` inside."""

from __future__ import annotations

from xdsl.dialects import linalg, stencil, tensor, varith
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    ArrayAttr,
    IndexType,
    IntegerAttr,
    ModuleOp,
    TensorType,
    i64,
)
from xdsl.dialects.experimental import dmp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint
from xdsl.traits import is_side_effect_free
from xdsl.transforms.convert_stencil_to_csl_stencil import TransformPrefetch

from xdsl_streamhal.analysis.resources.aliases import Aliases
from xdsl_streamhal.analysis.resources.updates import needs_initial_value
from xdsl_streamhal.analysis.stencil.domains import topologies
from xdsl_streamhal.analysis.structured import structured_form
from xdsl_streamhal.analysis.symbols import function_around
from xdsl_streamhal.dialects import csl_stencil
from xdsl_streamhal.transforms.csl_stencil_bufferize.applies import (
    FIXED_SIZE,
    column_type,
    is_tensor,
    pass_into,
    refuse,
)
from xdsl_streamhal.transforms.csl_stencil_bufferize.temporaries import ReadFieldsDirectly, StoreResultsInFields
from xdsl_streamhal.upstream.linalg import named_op_type
from xdsl_streamhal.upstream.linalg.generic import PARALLEL
from xdsl_streamhal.upstream.syntax import shape_of

_NAMED_OPS = {
    "arith.addf": linalg.ops.AddOp,
    "arith.subf": linalg.ops.SubOp,
    "arith.mulf": linalg.ops.MulOp,
    "arith.maximumf": linalg.ops.MaxOp,
}
"""Those that `linalg-to-csl` lowers."""


def _empty(rewriter: PatternRewriter, type_: Attribute) -> SSAValue:
    return rewriter.insert(tensor.EmptyOp((), type_)).tensor


class SplitVariadicArithmetic(RewritePattern):
    """A sum or product of many tensors becomes a chain of binary ops."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: varith.VarithAddOp | varith.VarithMulOp, rewriter: PatternRewriter, /) -> None:
        if is_tensor(op.res):
            total, binary = op.args[0], linalg.ops.AddOp if isinstance(op, varith.VarithAddOp) else linalg.ops.MulOp
            for term in op.args[1:]:
                total = rewriter.insert(binary([total, term], [total], [total.type])).results[0]
            rewriter.replace(op, [], [total])


class FillSplat(RewritePattern):
    """A splat is a fill of a new tensor."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tensor.SplatOp, rewriter: PatternRewriter, /) -> None:
        if not op.dynamicSizes:
            rewriter.replace(op, named_op_type("fill")([op.input], [_empty(rewriter, op.result.type)]))


class LiftElementwise(RewritePattern):
    """An `arith` or `math` op on tensors becomes a `linalg` op, which has a destination."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not op.name.startswith(("arith.", "math.")) or not op.operands or not any(map(is_tensor, op.results)):
            return
        if any(DYNAMIC_INDEX in shape_of(each) for each in op.result_types):
            refuse(op, FIXED_SIZE)
        outputs = [_empty(rewriter, type_) for type_ in op.result_types]
        if op.name in _NAMED_OPS and "roundingmode" not in op.properties:
            rewriter.replace(op, _NAMED_OPS[op.name](op.operands, outputs, op.result_types))
            return
        values, rank = [*op.operands, *outputs], len(shape_of(op.results[0].type))
        types = [column_type(each.type).get_element_type() if is_tensor(each) else each.type for each in values]
        body, count = Block(arg_types=types), len(op.operands)
        scalar = op.create(operands=body.args[:count], result_types=types[count:], properties=dict(op.properties))
        body.add_ops([scalar, linalg.ops.YieldOp(*scalar.results)])
        maps = [
            AffineMapAttr(AffineMap.identity(rank) if is_tensor(each) else AffineMap(rank, 0, ())) for each in values
        ]
        generic = linalg.ops.GenericOp(op.operands, outputs, Region(body), maps, [PARALLEL] * rank, op.result_types)
        rewriter.replace(op, generic)


class AdoptPointwiseApply(RewritePattern):
    """A `stencil.apply` that needs no exchange of its own becomes a `csl_stencil.apply` without neighbours."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: stencil.ApplyOp, rewriter: PatternRewriter, /) -> None:
        body, outputs = op.region.block, [*op.dest.types, *op.res.types]
        grid = next((grid for _, grid in topologies(function_around(op))), None)
        fields = [each for each in (*op.args, *op.dest) if isinstance(each.type, stencil.StencilType)]
        if not fields or not all(map(csl_stencil.local_type, (*outputs, fields[0].type))) or not body.last_op:
            refuse(op, "it must work on the columns of a grid; run `convert-stencil-to-csl-stencil` first")
        if grid is None:
            refuse(op, "no exchange in its function says what the grid of processing elements is")
        for access in [each for each in body.walk() if isinstance(each, stencil.AccessOp)]:
            if any(access.offset):
                refuse(access, "it reads a neighbour; run `convert-stencil-to-csl-stencil` first")
            rewriter.replace(access, csl_stencil.AccessOp(access.temp, access.offset, column_type(access.res.type)))
        rewriter.replace(body.last_op, csl_stencil.YieldOp(*body.last_op.operands))
        column, length = column_type(fields[0].type), shape_of(body.last_op.operands[0].type)[0]
        whole = column.get_shape()[0]
        scratch = TensorType(
            column.get_element_type(), [length if length <= whole and (whole - length) % 2 == 0 else whole]
        )
        first = Block(arg_types=[TensorType(scratch.element_type, [0, *scratch.get_shape()]), IndexType(), scratch])
        first.add_op(csl_stencil.YieldOp(first.args[2]))
        body.insert_arg(scratch, 0)
        body.insert_arg(fields[0].type, 0)
        properties = {"swaps": ArrayAttr(()), "topo": dmp.RankTopoAttr(grid), "num_chunks": IntegerAttr(1, i64)}
        rewriter.insertion_point = InsertPoint.before(op)
        apply = csl_stencil.ApplyOp.build(
            operands=[fields[0], _empty(rewriter, scratch), [], op.args, op.dest],
            result_types=[op.res.types],
            regions=[Region(first), op.detach_region(op.region)],
            properties={**properties, "bounds": op.bounds},
        )
        rewriter.replace(op, apply)


class ReadInitialValueInPlace(RewritePattern):
    """Where each chunk replaces its slice of the accumulator, the initial value is read where it is, and not copied."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: csl_stencil.ApplyOp, rewriter: PatternRewriter, /) -> None:
        block, initial = op.receive_chunk.block, op.accumulator
        if not is_tensor(initial) or isinstance(initial.owner, tensor.EmptyOp) or csl_stencil.only_communicates(op):
            return
        received, offset, accumulator = block.args[:3]

        def is_own_chunk(each: Operation) -> bool:
            if not isinstance(each, tensor.ExtractSliceOp | tensor.InsertSliceOp):
                return False
            shape = (each.static_sizes.get_values(), each.static_strides.get_values(), tuple(each.offsets))
            return shape == (shape_of(received.type)[1:], (1,), (offset,))

        assert block.last_op is not None
        insert = block.last_op.operands[0].owner
        users = [use.operation for use in accumulator.uses]
        is_replaced = (
            isinstance(insert, tensor.InsertSliceOp) and insert.dest is accumulator and insert.result.has_one_use()
        )
        reads = [user for user in users if user is not insert]
        if (
            is_replaced
            and all(map(is_own_chunk, users))
            and all(isinstance(each, tensor.ExtractSliceOp) for each in reads)
        ):
            for read in reads:
                read.operands[0] = pass_into(op, block, initial)
            op.operands[1] = _empty(rewriter, initial.type)


class DropHints(RewritePattern):
    """An `outs` that is neither read nor an input would only keep dead code alive, and tie the order of ops."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if op.results and (form := structured_form(op)):
            for index, hint in enumerate(form.outputs):
                is_static = DYNAMIC_INDEX not in shape_of(hint.type)
                if is_static and hint not in form.inputs and not needs_initial_value(form, index):
                    op.operands[len(form.inputs) + index] = _empty(rewriter, hint.type)


class EraseUnusedTensors(RewritePattern):
    """Dead code would keep buffers busy."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        is_pure = is_side_effect_free(op) or (op.name.startswith("linalg.") and all(map(is_tensor, op.results)))
        if is_pure and any(map(is_tensor, op.results)) and not any(result.first_use for result in op.results):
            rewriter.erase(op)


class FoldCast(RewritePattern):
    """A cast between equal types does nothing."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tensor.CastOp | stencil.CastOp, rewriter: PatternRewriter, /) -> None:
        if op.operand_types == op.result_types:
            rewriter.replace(op, [], op.operands)


def normalize(module: ModuleOp) -> None:
    def run(pattern: RewritePattern, backwards: bool = False) -> None:
        PatternRewriteWalker(pattern, apply_recursively=False, walk_reverse=backwards).rewrite_module(module)

    for pattern in (FoldCast(), TransformPrefetch(), AdoptPointwiseApply()):
        run(pattern)
    for field_pattern in (StoreResultsInFields, ReadFieldsDirectly):
        run(field_pattern(Aliases(module)))
    for pattern in (SplitVariadicArithmetic(), FillSplat(), LiftElementwise(), DropHints(), ReadInitialValueInPlace()):
        run(pattern)
    run(EraseUnusedTensors(), backwards=True)
