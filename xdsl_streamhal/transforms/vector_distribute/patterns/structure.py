"""Ops that each thread simply runs on its own part."""

from __future__ import annotations

from xdsl.dialects import scf, vector
from xdsl.ir import Operation
from xdsl.rewriter import InsertPoint

from xdsl_streamhal.analysis.layouts import is_elementwise, is_vector
from xdsl_streamhal.analysis.layouts.ties import CONTROL_FLOW
from xdsl_streamhal.transforms.vector_distribute.registers import reshaped, tile_dimensions, transposed
from xdsl_streamhal.transforms.vector_distribute.rewriter import DistributionPattern, DistributionRewriter
from xdsl_streamhal.upstream.vector import TransposeOp


class DistributeElementwise(DistributionPattern):
    """All operands and results are in one layout, so only the types change."""

    def matches(self, op: Operation) -> bool:
        return is_elementwise(op)

    def distribute(self, op: Operation, rewriter: DistributionRewriter) -> None:
        rewriter.replace_distributed(op, rewriter.insert(rewriter.rebuilt(op)).results)


class DistributeBroadcast(DistributionPattern):
    """The source's layout is a projection of the result's, so each thread has what it needs."""

    def distribute(self, op: vector.BroadcastOp, rewriter: DistributionRewriter) -> None:
        part, type_ = rewriter.per_thread(op.source), rewriter.thread_type(op.vector)
        if is_vector(part):
            source = rewriter.layout_of(op.source)
            added = [None] * (rewriter.layout_of(op.vector).rank - source.rank)
            part = reshaped(rewriter, part, source.select([*added, *range(source.rank)]).thread_shape)
        rewriter.replace_distributed(
            op, [part if part.type == type_ else rewriter.build(vector.BroadcastOp(part, type_))]
        )


class DistributeTranspose(DistributionPattern):
    """The layout is permuted with the vector, so no element leaves its thread."""

    def distribute(self, op: TransposeOp, rewriter: DistributionRewriter) -> None:
        permutation = op.permutation.get_values()
        part = transposed(rewriter, rewriter.per_thread(op.vector), tile_dimensions(permutation, len(permutation)))
        rewriter.replace_distributed(op, [part])


class DistributeControlFlow(DistributionPattern):
    """Loops and branches carry each thread's part."""

    def matches(self, op: Operation) -> bool:
        return isinstance(op.parent_op() if isinstance(op, scf.YieldOp | scf.ConditionOp) else op, CONTROL_FLOW)

    def distribute(self, op: Operation, rewriter: DistributionRewriter) -> None:
        new = rewriter.insert(rewriter.rebuilt(op))
        for block in (block for region in new.regions for block in region.blocks):
            for argument in [each for each in block.args if each in rewriter.layouts]:
                part = block.insert_arg(rewriter.thread_type(argument), argument.index)
                part.name_hint = argument.name_hint
                with rewriter.at(InsertPoint.at_start(block)):
                    argument.replace_all_uses_with(rewriter.whole(part, rewriter.layouts[argument]))
                block.erase_arg(argument)
        rewriter.replace_distributed(op, new.results)
