"""Reductions and contractions: within each thread, then across lanes, then across subgroups."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects import arith, vector
from xdsl.dialects.builtin import AnyFloat, VectorType, i32, i64
from xdsl.ir import Operation, SSAValue

from xdsl_streamhal.analysis.gpu.combining import bit_width, combining_op, neutral_element
from xdsl_streamhal.analysis.layouts import is_vector
from xdsl_streamhal.dialects.vector_ext import Layout, Split, Spread, ToLayoutOp
from xdsl_streamhal.transforms.vector_distribute.registers import like, reshaped, tile_dimensions
from xdsl_streamhal.transforms.vector_distribute.rewriter import (
    CannotDistribute,
    DistributionPattern,
    DistributionRewriter,
)
from xdsl_streamhal.transforms.vector_distribute.thread_values import INDEX
from xdsl_streamhal.upstream.gpu import ShuffleOp, SubgroupReduceOp, is_power_of_two
from xdsl_streamhal.upstream.syntax import element_type_of, shape_of
from xdsl_streamhal.upstream.vector import ContractOp, MaskOp, MultiReductionOp, TransposeOp

_Reduction = vector.ReductionOp | MultiReductionOp | ContractOp


class DistributeReduction(DistributionPattern):
    """Each thread reduces its part, and the threads then combine what they have."""

    def distribute(self, op: MultiReductionOp | vector.ReductionOp, rewriter: DistributionRewriter) -> None:
        layout, part = rewriter.layout_of(op.operands[0]), rewriter.per_thread(op.operands[0])
        reduced = op.reduction_dims.get_values() if isinstance(op, MultiReductionOp) else range(layout.rank)
        dimensions = tile_dimensions(sorted(reduced), layout.rank)
        if not layout.rank:
            part, dimensions = reshaped(rewriter, part, [1]), [0]
        _reduce(op, rewriter, layout.select(reduced), lambda acc: MultiReductionOp(op.kind, part, acc, dimensions))


class DistributeContraction(DistributionPattern):
    """Each thread contracts its parts, with every loop split into batch, outer and element."""

    def distribute(self, op: ContractOp, rewriter: DistributionRewriter) -> None:
        space, loops = _iteration_layout(op, rewriter), op.loops
        parts = [rewriter.per_thread(op.lhs), rewriter.per_thread(op.rhs)]
        tile_loops = [tile_dimensions(each, space.rank) for each in loops]
        reduced = space.select(loop for loop in range(space.rank) if loop not in loops[2])
        if loops[2] or not is_vector(op.acc):
            _reduce(op, rewriter, reduced, lambda acc: ContractOp(op.kind, [*parts, acc], tile_loops))
        else:
            raise CannotDistribute("its accumulator is a 0-d vector; use a scalar")


def _iteration_layout(op: ContractOp, rewriter: DistributionRewriter) -> Layout:
    splits = {
        loop: split
        for loops, operand in zip(op.loops, op.operands, strict=True)
        for loop, split in zip(loops, rewriter.layout_of(operand), strict=True)
    }
    return Layout(tuple(splits[loop] for loop in sorted(splits)))


def _reduce(
    op: _Reduction, rewriter: DistributionRewriter, reduced: Layout, in_thread: Callable[[SSAValue], Operation]
) -> None:
    """`reduced` has the dimensions that go. The accumulator must count once, not once per thread."""
    kind, result = str(op.kind.data), op.results[0]
    type_, acc = rewriter.thread_type(result), op.acc and rewriter.per_thread(op.acc)
    nothing = rewriter.threads.constant(neutral_element(kind, type_), type_)
    if reduced.holders == 1:
        rewriter.replace_distributed(op, [rewriter.build(in_thread(acc or nothing))])
        return
    total = rewriter.build(in_thread(nothing))
    if reduced.thread_spreads:
        total = _across_lanes(rewriter, op.kind, total, reduced.thread_spreads)
    if reduced.subgroup_spreads:
        total = _across_subgroups(rewriter, op.kind, total, acc or nothing, reduced, rewriter.layout_of(result))
    elif acc:
        total = rewriter.build(combining_op(kind, acc, total))
    rewriter.replace_distributed(op, [total])


def _across_lanes(rewriter: DistributionRewriter, kind: Any, part: SSAValue, spreads: Sequence[Spread]) -> SSAValue:
    """Subgroup ops take scalars and 1-d vectors, and no `index`."""
    value = reshaped(rewriter, part, [math.prod(shape_of(part.type))]) if is_vector(part) else part
    flat_type = value.type
    if element_type_of(flat_type) == INDEX:
        value = rewriter.build(
            arith.IndexCastOp(value, VectorType(i64, shape_of(flat_type)) if is_vector(part) else i64)
        )
    clusters: list[Spread] = []
    for spread in spreads:
        if clusters and clusters[-1].tile * clusters[-1].stride == spread.stride:
            spread = Spread(clusters[-1].tile * spread.tile, clusters.pop().stride)
        clusters.append(spread)
    for cluster in clusters:
        if is_power_of_two(cluster.tile) and is_power_of_two(cluster.stride):
            value = rewriter.build(SubgroupReduceOp(kind.data, value, *cluster))
        else:
            value = _by_shuffles(rewriter, str(kind.data), value, cluster)
    if value.type != flat_type:
        value = rewriter.build(arith.IndexCastOp(value, flat_type))
    return reshaped(rewriter, value, shape_of(part.type)) if is_vector(part) else value


def _by_shuffles(rewriter: DistributionRewriter, kind: str, value: SSAValue, cluster: Spread) -> SSAValue:
    """Every lane of a cluster combines the same values in the same order, so all get the same bits."""
    threads = rewriter.threads
    span = max(
        each.span()[1] for each in (*rewriter.signature.operands, *rewriter.signature.results) if each is not None
    )
    # The last lanes hold copies, and their own cluster may be cut short. They use the one that they copy.
    original = threads.lane_coordinate(Spread(span, 1))
    first = threads.weighted_sum([(original, 1), (threads.lane_coordinate(cluster), -cluster.stride)])
    total = None
    for lane in threads.shifted(first, range(0, cluster.tile * cluster.stride, cluster.stride)):
        source = rewriter.build(arith.IndexCastOp(lane, i32))
        theirs = rewriter.build(ShuffleOp("idx", value, source, threads.constant(threads.shape.subgroup_size, i32)))
        total = theirs if total is None else rewriter.build(combining_op(kind, total, theirs))
    assert total is not None
    return total


def _across_subgroups(
    rewriter: DistributionRewriter, kind: Any, part: SSAValue, acc: SSAValue, reduced: Layout, kept: Layout
) -> SSAValue:
    """The subgroups' totals form a whole vector, which a change of layout brings to every thread that needs them."""
    spreads = reduced.subgroup_spreads
    spread_out = Layout((*kept, *(Split(subgroups=each) for each in spreads)))
    gathered = Layout((*kept, *(Split(element=each.tile) for each in spreads)))
    if is_vector(part):
        part = reshaped(rewriter, part, spread_out.thread_shape)
    else:
        part = rewriter.build(vector.BroadcastOp(part, like(part, spread_out.thread_shape)))
    totals = rewriter.emit(ToLayoutOp(rewriter.whole(part, spread_out), gathered), gathered).results[0]
    dimensions = tile_dimensions(range(kept.rank, gathered.rank), gathered.rank)
    return rewriter.build(MultiReductionOp(kind, rewriter.per_thread(totals), acc, dimensions))


class DistributeMaskedReduction(DistributionPattern):
    """Where the mask is off, the neutral element takes the place of an element or of a product."""

    def matches(self, op: Operation) -> bool:
        return isinstance(op, MaskOp) and isinstance(op.masked, _Reduction)

    def distribute(self, op: MaskOp, rewriter: DistributionRewriter) -> None:
        inner, space = op.masked, rewriter.layout_of(op.mask)
        assert isinstance(inner, _Reduction)
        terms = _products(inner, space, rewriter) if isinstance(inner, ContractOp) else inner.operands[0]
        nothing = rewriter.threads.constant(neutral_element(inner.kind.data, terms.type), rewriter.thread_type(terms))
        terms = rewriter.emit(arith.SelectOp(op.mask, terms, rewriter.whole(nothing, space)), space).results[0]
        if isinstance(inner, ContractOp):
            kept = inner.loops[2]
            order = [*kept, *(loop for loop in range(space.rank) if loop not in kept)]
            terms = rewriter.emit(TransposeOp(terms, order), space.select(order)).results[0]
            new = MultiReductionOp(inner.kind, terms, inner.acc, range(len(kept), space.rank))
        else:
            new = inner.clone()
            new.operands[0] = terms
        rewriter.replace(op, [], rewriter.emit(new, *rewriter.signature.results).results)


def _products(op: ContractOp, space: Layout, rewriter: DistributionRewriter) -> SSAValue:
    """The product at each point of the iteration space."""
    element, factors = element_type_of(op.acc.type), []
    for value, loops in zip((op.lhs, op.rhs), op.loops, strict=False):
        if element_type_of(value.type) != element:
            is_wider = bit_width(element) > bit_width(value.type)
            casts = (arith.TruncFOp, arith.ExtFOp) if isinstance(element, AnyFloat) else (arith.TruncIOp, arith.ExtSIOp)
            cast = casts[is_wider].create(operands=[value], result_types=[VectorType(element, shape_of(value.type))])
            value = rewriter.emit(cast, rewriter.layout_of(value)).results[0]
        order = [*(loop for loop in range(space.rank) if loop not in loops), *loops]
        stretched = space.select(order)
        value = rewriter.emit(vector.BroadcastOp(value, VectorType(element, stretched.shape)), stretched).results[0]
        factors += rewriter.emit(TransposeOp(value, [order.index(loop) for loop in range(space.rank)]), space).results
    return rewriter.emit(combining_op("mul", *factors), space).results[0]
