"""How a thread gets at the values of other lanes and of other subgroups."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from xdsl.dialects import arith, vector
from xdsl.dialects.builtin import i32, i64
from xdsl.ir import SSAValue

from xdsl_streamhal.analysis.gpu.combining import combining_op
from xdsl_streamhal.analysis.layouts import is_vector
from xdsl_streamhal.analysis.sizes import Index
from xdsl_streamhal.dialects.vector_ext import Layout, Split, Spread
from xdsl_streamhal.transforms.building import INDEX
from xdsl_streamhal.transforms.vector_distribute.registers import (
    from_index_order,
    in_index_order,
    like,
    reshaped,
    tile_dimensions,
    with_bits_in,
)
from xdsl_streamhal.transforms.vector_distribute.rewriter import DistributionRewriter
from xdsl_streamhal.upstream.gpu import ShuffleOp, SubgroupReduceOp, is_power_of_two
from xdsl_streamhal.upstream.syntax import element_type_of, shape_of
from xdsl_streamhal.upstream.vector import MultiReductionOp


def _in_subgroup_op(rewriter: DistributionRewriter, part: SSAValue, apply: Callable[[SSAValue], SSAValue]) -> SSAValue:
    """Subgroup ops take scalars and 1-d vectors, and no `index`."""
    element = element_type_of(part.type)
    value = reshaped(rewriter, part, [math.prod(shape_of(part.type))]) if is_vector(part) else part
    value = with_bits_in(rewriter, apply(with_bits_in(rewriter, value, i64 if element == INDEX else element)), element)
    return reshaped(rewriter, value, shape_of(part.type)) if is_vector(part) else value


def is_butterfly(cluster: Spread) -> bool:
    return is_power_of_two(cluster.tile) and is_power_of_two(cluster.stride)


def shuffled(rewriter: DistributionRewriter, mode: str, part: SSAValue, lane: Index) -> SSAValue:
    threads = rewriter.threads
    offset = threads.constant(lane, i32) if isinstance(lane, int) else rewriter.build(arith.IndexCastOp(lane, i32))
    width = threads.constant(threads.shape.subgroup_size, i32)
    return _in_subgroup_op(rewriter, part, lambda value: rewriter.build(ShuffleOp(mode, value, offset, width)))


def from_lane(rewriter: DistributionRewriter, part: SSAValue, cluster: Spread, coordinate: Index) -> SSAValue:
    """The value of the lane that differs from this one only in having that coordinate."""
    threads, layouts = rewriter.threads, (*rewriter.signature.operands, *rewriter.signature.results)
    # The last lanes hold copies, and their own cluster may be cut short. They use the one that they copy.
    original = threads.lane_coordinate(Spread(max(each.span()[1] for each in layouts if each is not None), 1))
    terms = [(original, 1), (threads.lane_coordinate(cluster), -cluster.stride), (coordinate, cluster.stride)]
    return shuffled(rewriter, "idx", part, threads.weighted_sum(terms))


def _clusters(spreads: Sequence[Spread]) -> Iterator[Spread]:
    clusters: list[Spread] = []
    for spread in spreads:
        if clusters and clusters[-1].tile * clusters[-1].stride == spread.stride:
            spread = Spread(clusters[-1].tile * spread.tile, clusters.pop().stride)
        clusters.append(spread)
    return iter(clusters)


def across_lanes(rewriter: DistributionRewriter, kind: Any, part: SSAValue, spreads: Sequence[Spread]) -> SSAValue:
    """Every lane of a cluster combines the same values in the same order, so all get the same bits."""

    def reduced(value: SSAValue) -> SSAValue:
        for cluster in _clusters(spreads):
            if is_butterfly(cluster):
                value = rewriter.build(SubgroupReduceOp(kind.data, value, *cluster))
            else:
                value, *others = (from_lane(rewriter, value, cluster, each) for each in range(cluster.tile))
                for theirs in others:
                    value = rewriter.build(combining_op(str(kind.data), value, theirs))
        return value

    return _in_subgroup_op(rewriter, part, reduced) if spreads else part


def across_subgroups(
    rewriter: DistributionRewriter, kind: Any, part: SSAValue, acc: SSAValue, spreads: Sequence[Spread], kept: Layout
) -> SSAValue:
    """The subgroups' totals form a whole vector, which a change of layout brings to every thread that needs them."""
    spread_out = Layout((*kept, *(Split(subgroups=each) for each in spreads)))
    gathered = Layout((*kept, *(Split(element=each.tile) for each in spreads)))
    if is_vector(part):
        part = reshaped(rewriter, part, spread_out.thread_shape)
    else:
        part = rewriter.build(vector.BroadcastOp(part, like(part, spread_out.thread_shape)))
    totals = rewriter.in_layout(rewriter.whole(part, spread_out), gathered)
    dimensions = tile_dimensions(range(kept.rank, gathered.rank), gathered.rank)
    return rewriter.build(MultiReductionOp(kind, rewriter.per_thread(totals), acc, dimensions))


def from_subgroups(rewriter: DistributionRewriter, value: SSAValue, kept: Layout, spread: Spread) -> SSAValue:
    """A row with the value of each subgroup along the spread. A value is a part in `kept`, in index order."""
    spread_out, gathered = (Layout((each, *kept)) for each in (Split(subgroups=spread), Split(element=spread.tile)))
    rows = rewriter.in_layout(rewriter.whole(from_index_order(rewriter, value, spread_out), spread_out), gathered)
    return in_index_order(rewriter, rewriter.per_thread(rows), [spread.tile, *shape_of(value.type)])
