"""Ops that make a vector from nothing but its indices."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from xdsl.dialects import arith, vector
from xdsl.dialects.builtin import BytesAttr, DenseIntOrFPElementsAttr, VectorType, i1
from xdsl.ir import SSAValue

from xdsl_streamhal.analysis.sizes import Index
from xdsl_streamhal.dialects.vector_ext import Split
from xdsl_streamhal.transforms.building import INDEX
from xdsl_streamhal.transforms.vector_distribute.registers import from_index_order, like, tile_at
from xdsl_streamhal.transforms.vector_distribute.rewriter import (
    CannotDistribute,
    DistributionPattern,
    DistributionRewriter,
)
from xdsl_streamhal.upstream.constants import splat_bytes
from xdsl_streamhal.upstream.vector import ConstantMaskOp, StepOp

_SUBGROUP, _BATCH, _OUTER, _THREAD, _ELEMENT = range(5)


class DistributeConstant(DistributionPattern):
    """A splat shrinks. Any other constant becomes a table with a row for each holder."""

    def distribute(self, op: arith.ConstantOp, rewriter: DistributionRewriter) -> None:
        if not isinstance(op.value, DenseIntOrFPElementsAttr):
            raise CannotDistribute("its elements are in a resource; write them as dense<…>")
        layout, data = rewriter.layout_of(op.result), op.value.data.data
        count = math.prod(layout.shape)

        def constant(elements: bytes, shape: Sequence[int]) -> SSAValue:
            return rewriter.build(
                arith.ConstantOp(DenseIntOrFPElementsAttr(like(op.result, shape), BytesAttr(elements)))
            )

        if splat_bytes(op.value):
            part = constant(data[: len(data) // layout.holders], layout.thread_shape)
        else:
            sizes = [(each.subgroups.tile, each.batch, each.outer, each.threads.tile, each.element) for each in layout]
            elements = np.frombuffer(data, f"V{len(data) // count}").reshape([size for five in sizes for size in five])
            levels = (_SUBGROUP, _THREAD, _BATCH, _OUTER, _ELEMENT)
            rows = elements.transpose([5 * dimension + level for level in levels for dimension in range(layout.rank)])
            threads = rewriter.threads
            digits = [threads.subgroup_coordinate(each.subgroups) for each in layout]
            digits += [threads.lane_coordinate(each.threads) for each in layout]
            row = threads.weighted_sum(
                (each, math.prod(rows.shape[at + 1 : len(digits)])) for at, each in enumerate(digits)
            )
            part = tile_at(rewriter, constant(rows.tobytes(), (layout.holders, *layout.thread_shape)), [row])
        rewriter.replace_distributed(op, [part])


class DistributeStep(DistributionPattern):
    """The thread's first index, plus offsets that are the same in all threads."""

    def distribute(self, op: StepOp, rewriter: DistributionRewriter) -> None:
        (split,), type_ = rewriter.layout_of(op.result), rewriter.thread_type(op.result)
        indices = VectorType(INDEX, type_.get_shape())
        part = rewriter.build(arith.ConstantOp(DenseIntOrFPElementsAttr.from_list(indices, split.offsets)))
        if not isinstance(first := rewriter.threads.first_index(split), int):
            part = rewriter.build(arith.AddiOp(rewriter.build(vector.BroadcastOp(first, indices)), part))
        if type_ != indices:
            part = rewriter.build(arith.IndexCastOp(part, type_))
        rewriter.replace_distributed(op, [part])


class DistributeMaskCreation(DistributionPattern):
    """A thread's indices ascend, so its part of such a mask is such a mask again."""

    def distribute(self, op: vector.CreateMaskOp | ConstantMaskOp, rewriter: DistributionRewriter) -> None:
        layout = rewriter.layout_of(op.results[0])
        if not layout.rank:
            rewriter.replace_distributed(op, [rewriter.build(rewriter.rebuilt(op))])
            return
        bounds = op.mask_dim_sizes.get_values() if isinstance(op, ConstantMaskOp) else op.operands
        counts = [_count_below(rewriter, bound, split) for bound, split in zip(bounds, layout, strict=True)]
        mask = rewriter.build(vector.CreateMaskOp([*counts], VectorType(i1, [len(each.offsets) for each in layout])))
        rewriter.replace_distributed(op, [from_index_order(rewriter, mask, layout)])


def _count_below(rewriter: DistributionRewriter, bound: Index, split: Split) -> SSAValue:
    """How many of the thread's indices are below the bound. As in `create_mask`, too many mean all."""
    build, value = rewriter.build, rewriter.threads.value
    if isinstance(first := rewriter.threads.first_index(split), int):
        return value(bound)
    reach = build(arith.SubiOp(build(arith.MaxSIOp(value(bound), first)), first))
    if split.threads.tile == 1 or split.batch * split.outer == 1:
        return reach
    period, element = value(split.threads.tile * split.element), value(split.element)
    in_whole_tiles = build(arith.MuliOp(build(arith.DivUIOp(reach, period)), element))
    return build(arith.AddiOp(in_whole_tiles, build(arith.MinUIOp(build(arith.RemUIOp(reach, period)), element))))
