"""Ops for which the order along a dimension matters: scans, and the search for the best element."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from xdsl.dialects import arith, vector
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, IntegerType, VectorType, i32
from xdsl.ir import SSAValue

from xdsl_streamhal.analysis.gpu.combining import bit_width, combining_op, neutral_element
from xdsl_streamhal.dialects.vector_ext import ArgCompareOp, Layout, Split, Spread
from xdsl_streamhal.transforms.building import INDEX
from xdsl_streamhal.transforms.vector_distribute.collectives import from_lane, from_subgroups, is_butterfly, shuffled
from xdsl_streamhal.transforms.vector_distribute.patterns.slices import elements_at
from xdsl_streamhal.transforms.vector_distribute.registers import (
    compared,
    from_index_order,
    from_tiles,
    in_index_order,
    like,
    reshaped,
    tile_at,
    with_bits_in,
)
from xdsl_streamhal.transforms.vector_distribute.rewriter import DistributionPattern, DistributionRewriter
from xdsl_streamhal.upstream.syntax import element_type_of, shape_of
from xdsl_streamhal.upstream.vector import MultiReductionOp, ScanOp


class _Rows(NamedTuple):
    """A thread's part as rows along one dimension."""

    split: Split
    kept: Layout
    order: list[int]
    """The dimensions of the whole, with that one last."""
    row_count: int

    @staticmethod
    def along(layout: Layout, dimension: int) -> _Rows:
        others = [each for each in range(layout.rank) if each != dimension]
        kept = layout.select(others)
        return _Rows(layout.splits[dimension], kept, [*others, dimension], math.prod(kept.thread_shape))


def _stretched(rewriter: DistributionRewriter, value: SSAValue, size: int) -> SSAValue:
    """With a new last dimension."""
    shape = shape_of(value.type)
    return rewriter.build(vector.BroadcastOp(reshaped(rewriter, value, [*shape, 1]), like(value, [*shape, size])))


class DistributeScan(DistributionPattern):
    """Each thread scans its element tiles, and adds what comes before each: in its round, subgroup and workgroup."""

    def distribute(self, op: ScanOp, rewriter: DistributionRewriter) -> None:
        layout, threads, build = rewriter.layout_of(op.source), rewriter.threads, rewriter.build
        split, kept, order, count = _Rows.along(layout, op.dimension)
        rounds = split.batch * split.outer

        def nothing(*shape: int) -> SSAValue:
            return threads.constant(neutral_element(op.kind.data, op.source.type), like(op.source, shape))

        def combined(earlier: SSAValue, later: SSAValue) -> SSAValue:
            return build(combining_op(str(op.kind.data), earlier, later))

        tiles = in_index_order(rewriter, rewriter.per_thread(op.source), [count, rounds, split.element], order)
        totals, before = build(MultiReductionOp(op.kind, tiles, nothing(count, rounds), [2])), nothing(count, rounds)
        if not isinstance(lane := threads.lane_coordinate(split.threads), int):

            def earlier_by(distance: int, value: SSAValue) -> SSAValue:
                source = threads.apply(arith.MaxSIOp, threads.weighted_sum([(lane, 1), (distance, -1)]), 0)
                exists = compared(rewriter, "sge", lane, threads.value(distance))
                theirs = from_lane(rewriter, value, split.threads, source)
                return build(arith.SelectOp(exists, theirs, nothing(count, rounds)))

            for level in range((split.threads.tile - 1).bit_length()):
                totals = combined(earlier_by(1 << level, totals), totals)
            before, totals = earlier_by(1, totals), from_lane(rewriter, totals, split.threads, split.threads.tile - 1)
        start = nothing(count)
        if not op.is_inclusive:
            start = in_index_order(rewriter, rewriter.per_thread(op.initial_value), [count])
        if split.subgroups.tile > 1:
            total = build(MultiReductionOp(op.kind, totals, nothing(count), [1]))
            starts = build(ScanOp(op.kind, from_subgroups(rewriter, total, kept, split.subgroups), start, 0, False))
            start = tile_at(rewriter, starts, [threads.subgroup_coordinate(split.subgroups)])
        before = combined(build(ScanOp(op.kind, totals, start, 1, False)), before)
        in_tile = build(ScanOp(op.kind, tiles, nothing(count, rounds), 2, op.is_inclusive))
        part = from_index_order(rewriter, combined(_stretched(rewriter, before, split.element), in_tile), layout, order)
        dest, last = rewriter.whole(part, layout), op.initial_value
        if op.accumulated_value.first_use is not None:
            last = elements_at(rewriter, dest, [op.dimension], [split.size - 1])
            if not kept.rank:
                last = rewriter.whole(build(vector.BroadcastOp(last, like(last, ()))), kept)
        rewriter.replace_converted(op, [dest, last])


class _Best(NamedTuple):
    """For each row, the winner so far. The position of an initial value is -1."""

    value: SSAValue
    position: SSAValue
    found_index: SSAValue


class DistributeArgCompare(DistributionPattern):
    """Each thread searches its part, starting from the initial value. Two winners then meet in their original order.

    So ties and NaNs turn out as they do in a search from the first element to the last.
    """

    def distribute(self, op: ArgCompareOp, rewriter: DistributionRewriter) -> None:
        split, kept, order, count = _Rows.along(rewriter.layout_of(op.input_value), op.dimension.value.data)
        shape = [count, len(split.offsets)]
        values = in_index_order(rewriter, rewriter.per_thread(op.input_value), shape, order)
        initial, initial_index = (
            in_index_order(rewriter, rewriter.per_thread(each), [count]) for each in (op.init_value, op.init_index)
        )
        if op.input_index:
            indices = in_index_order(rewriter, rewriter.per_thread(op.input_index), shape, order)
        else:
            indices = _positions(rewriter, split, shape, op.index_base)
            indices = with_bits_in(rewriter, indices, element_type_of(op.init_index.type))
        value, index = _search(op, rewriter, values, indices, initial, initial_index)
        if split.threads.tile * split.subgroups.tile > 1:
            positions = with_bits_in(rewriter, _positions(rewriter, split, shape, None), i32)
            first = rewriter.threads.constant(-1, VectorType(i32, [count]))
            best = _Best(value, _search(op, rewriter, values, positions, initial, first)[1], index)
            best = _best_of_lanes(op, rewriter, best, split.threads)
            value, _, index = _best_of_subgroups(op, rewriter, best, kept, split.subgroups)
        parts = (from_index_order(rewriter, each, kept) for each in (value, index))
        rewriter.replace_converted(op, [rewriter.whole(each, kept) for each in parts])


def _positions(rewriter: DistributionRewriter, split: Split, shape: Sequence[int], base: SSAValue | None) -> SSAValue:
    build, type_ = rewriter.build, VectorType(INDEX, shape[1:])
    first = rewriter.threads.value(rewriter.threads.first_index(split))
    first = build(vector.BroadcastOp(first if base is None else build(arith.AddiOp(base, first)), type_))
    row = build(arith.AddiOp(first, build(arith.ConstantOp(DenseIntOrFPElementsAttr.from_list(type_, split.offsets)))))
    return build(vector.BroadcastOp(row, VectorType(INDEX, shape)))


def _search(
    op: ArgCompareOp, rewriter: DistributionRewriter, rows: SSAValue, labels: SSAValue, first: SSAValue, label: SSAValue
) -> Sequence[SSAValue]:
    """The winner of each row, with its label."""
    search = ArgCompareOp(rows, first, label, 1, labels)
    search.detach_region(0)
    search.add_region(op.comparator.clone())
    return rewriter.insert(search).results


def _winner(op: ArgCompareOp, rewriter: DistributionRewriter, one: _Best, other: _Best) -> _Best:
    def chosen(condition: SSAValue, if_set: SSAValue, otherwise: SSAValue) -> SSAValue:
        return rewriter.build(arith.SelectOp(condition, if_set, otherwise))

    is_earlier, pairs = compared(rewriter, "slt", one.position, other.position), list(zip(one, other, strict=True))[:2]
    earlier = [chosen(is_earlier, mine, theirs) for mine, theirs in pairs]
    later = [reshaped(rewriter, chosen(is_earlier, theirs, mine), [*shape_of(mine.type), 1]) for mine, theirs in pairs]
    value, position = _search(op, rewriter, later[0], later[1], earlier[0], earlier[1])
    is_one = compared(rewriter, "eq", position, one.position)
    return _Best(value, position, chosen(is_one, one.found_index, other.found_index))


def _best_of_lanes(op: ArgCompareOp, rewriter: DistributionRewriter, best: _Best, lanes: Spread) -> _Best:
    if lanes.tile == 1 or is_butterfly(lanes):
        for level in range(lanes.tile.bit_length() - 1):
            theirs = _Best(*(shuffled(rewriter, "xor", each, lanes.stride << level) for each in best))
            best = _winner(op, rewriter, best, theirs)
        return best
    offers = [_Best(*(from_lane(rewriter, each, lanes, lane) for each in best)) for lane in range(lanes.tile)]
    return reduce(lambda one, other: _winner(op, rewriter, one, other), offers)


def _best_of_subgroups(
    op: ArgCompareOp, rewriter: DistributionRewriter, best: _Best, kept: Layout, subgroups: Spread
) -> _Best:
    """The three vectors travel as one, which takes one barrier."""
    if subgroups.tile == 1:
        return best
    word = IntegerType(32 if max(bit_width(each.type) for each in best) <= 32 else 64)
    words = {(at,): with_bits_in(rewriter, each, word) for at, each in enumerate(best)}
    stacked = from_tiles(rewriter, dict(words), [len(best), *shape_of(best.value.type)])
    every = from_subgroups(rewriter, stacked, Layout((Split(batch=len(best)), *kept)), subgroups)

    def offer(subgroup: int) -> _Best:
        rows = (tile_at(rewriter, every, [subgroup, at]) for at in range(len(best)))
        return _Best(
            *(with_bits_in(rewriter, row, element_type_of(own.type)) for row, own in zip(rows, best, strict=True))
        )

    return reduce(lambda one, other: _winner(op, rewriter, one, other), map(offer, range(subgroups.tile)))
