"""Matrix instructions."""

from __future__ import annotations

from xdsl.ir import SSAValue

from xdsl_streamhal.dialects.iree_codegen import InnerTiledOp
from xdsl_streamhal.dialects.iree_gpu import Intrinsic
from xdsl_streamhal.dialects.vector_ext import Spread
from xdsl_streamhal.transforms.vector_distribute.registers import (
    from_index_order,
    in_index_order,
    reshaped,
    tile_at,
    transposed,
)
from xdsl_streamhal.transforms.vector_distribute.rewriter import (
    CannotDistribute,
    DistributionPattern,
    DistributionRewriter,
)


class DistributeInnerTiled(DistributionPattern):
    """The analysis asks for each tile in the intrinsic's own layout, so a lane only puts its registers in order."""

    def distribute(self, op: InnerTiledOp, rewriter: DistributionRewriter) -> None:
        if (intrinsic := op.intrinsic) is None or op.is_distributed:
            raise CannotDistribute("its operands are the registers of one lane already")
        for at, value in enumerate(op.operands):
            tile = rewriter.layout_of(value).select(_dimensions(op, at)[len(op.loops[at]) :])
            if tile != (wanted := intrinsic.fragments[at].layout):
                raise CannotDistribute(f"operand {at} has tiles in {tile}, but {intrinsic.name} takes them in {wanted}")
        parts = [_registers(op, intrinsic, at, rewriter) for at in range(len(op.operands))]
        product, layout = InnerTiledOp(op.kind, parts, op.loops, is_distributed=True), rewriter.layout_of(op.outputs[0])
        product.attributes.update(op.attributes)
        part = from_index_order(rewriter, rewriter.build(product), layout, _dimensions(op, 2))
        rewriter.replace_converted(op, [rewriter.whole(part, layout)])


def _dimensions(op: InnerTiledOp, at: int) -> list[int]:
    """Those of an operand: the outer ones, then those of the tile in the intrinsic's order."""
    outer, order = len(op.loops[at]), op.tile_orders[at]
    return [*range(outer), *(outer + order.index(each) for each in range(len(order)))]


def _registers(op: InnerTiledOp, intrinsic: Intrinsic, at: int, rewriter: DistributionRewriter) -> SSAValue:
    value, fragment = op.operands[at], intrinsic.fragments[at]
    outer = [len(split.offsets) for split in rewriter.layout_of(value).splits[: len(op.loops[at])]]
    shape = [*outer, fragment.sharers, fragment.registers]
    part = in_index_order(rewriter, rewriter.per_thread(value), shape, _dimensions(op, at))
    if fragment.sharers > 1:
        shares = transposed(rewriter, part, [len(outer), *range(len(outer)), len(outer) + 1])
        part = tile_at(rewriter, shares, [rewriter.threads.lane_coordinate(Spread(fragment.sharers, 1))])
    return reshaped(rewriter, part, [*outer, *intrinsic.lane_shape(at)])
