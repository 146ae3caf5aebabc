"""Parts of a vector: `extract`, `insert` and the strided slices."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from xdsl.dialects import arith, memref, vector
from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr, BoolAttr, IntegerType, VectorType, i1
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineMap

from xdsl_streamhal.analysis.gpu.combining import bit_width
from xdsl_streamhal.analysis.layouts import is_vector
from xdsl_streamhal.analysis.sizes import Index
from xdsl_streamhal.dialects.vector_ext import Layout, Split
from xdsl_streamhal.transforms.vector_distribute.collectives import across_lanes, across_subgroups
from xdsl_streamhal.transforms.vector_distribute.exchange_buffers import ACCESS_BYTES
from xdsl_streamhal.transforms.vector_distribute.patterns.conversions import may_repeat
from xdsl_streamhal.transforms.vector_distribute.registers import (
    compared,
    from_index_order,
    in_index_order,
    like,
    with_bits_in,
)
from xdsl_streamhal.transforms.vector_distribute.rewriter import DistributionPattern, DistributionRewriter
from xdsl_streamhal.upstream.gpu import WORKGROUP, barrier
from xdsl_streamhal.upstream.syntax import element_type_of, shape_of
from xdsl_streamhal.upstream.vector import ExtractStridedSliceOp, InsertStridedSliceOp

_OR = vector.CombiningKindAttr(vector.CombiningKindFlag.OR)


def _held(rewriter: DistributionRewriter, value: SSAValue, order: Sequence[int] | None = None) -> SSAValue:
    """The thread's part, with one dimension for each of the whole."""
    layout = rewriter.layout_of(value)
    shape = [len(split.offsets) for split in (layout if order is None else layout.select(order))]
    return in_index_order(rewriter, rewriter.per_thread(value), shape, order)


def _locate(
    rewriter: DistributionRewriter, layout: Layout, position: Sequence[Index]
) -> tuple[list[Index], SSAValue | None]:
    """Where a thread that holds the position has it, and whether this one does. None means that all do."""
    threads, build = rewriter.threads, rewriter.build

    def digit(index: Index, unit: int, count: int) -> Index:
        if isinstance(index, int):
            return index // unit % count
        return build(arith.RemUIOp(build(arith.DivUIOp(index, threads.value(unit))), threads.value(count)))

    places, tests = list[Index](), list[SSAValue]()
    for index, split in zip(position, layout, strict=False):
        for coordinate, unit, spread in (
            (threads.subgroup_coordinate(split.subgroups), split.subgroup_span, split.subgroups),
            (threads.lane_coordinate(split.threads), split.element, split.threads),
        ):
            if not isinstance(coordinate, int):
                tests.append(compared(rewriter, "eq", coordinate, threads.value(digit(index, unit, spread.tile))))
        tile = digit(index, split.threads.tile * split.element, split.batch * split.outer)
        element = digit(index, 1, split.element)
        if isinstance(tile, int) and isinstance(element, int):
            places.append(tile * split.element + element)
        else:
            start = build(arith.MuliOp(threads.value(tile), threads.value(split.element)))
            places.append(build(arith.AddiOp(start, threads.value(element))))
    return places, reduce(lambda a, b: build(arith.AndIOp(a, b)), tests) if tests else None


def elements_at(
    rewriter: DistributionRewriter, value: SSAValue, dimensions: Sequence[int], position: Sequence[Index]
) -> SSAValue:
    """The whole vector, or the scalar, that lies at a position in these dimensions."""
    layout = rewriter.layout_of(value)
    others = [each for each in range(layout.rank) if each not in dimensions]
    picked, kept, element = layout.select(dimensions), layout.select(others), element_type_of(value.type)
    places, is_holder = _locate(rewriter, picked, position)
    held = _held(rewriter, value, [*dimensions, *others])
    type_ = like(held, shape_of(held.type)[len(places) :]) if others else element
    part = rewriter.build(vector.ExtractOp(held, places, type_))
    part = from_index_order(rewriter, part, kept) if others else part
    if is_holder is not None:
        # The others offer no bits, so an `or` hands on exactly those of the holder.
        bits = with_bits_in(rewriter, part, IntegerType(bit_width(element)))
        nothing = rewriter.threads.constant(0, bits.type)
        bits = across_lanes(
            rewriter, _OR, rewriter.build(arith.SelectOp(is_holder, bits, nothing)), picked.thread_spreads
        )
        if picked.subgroup_spreads:
            bits = across_subgroups(rewriter, _OR, bits, nothing, picked.subgroup_spreads, kept)
        part = with_bits_in(rewriter, bits, element)
    return rewriter.whole(part, kept if others else None)


class DistributeExtract(DistributionPattern):
    """The thread that holds the position hands its elements to the others."""

    def distribute(self, op: vector.ExtractOp, rewriter: DistributionRewriter) -> None:
        position = op.get_mixed_position()
        rewriter.replace_converted(op, [elements_at(rewriter, op.vector, range(len(position)), position)])


class DistributeInsert(DistributionPattern):
    """Every thread has what is inserted, and the one that holds the position keeps it."""

    def distribute(self, op: vector.InsertOp, rewriter: DistributionRewriter) -> None:
        layout, old = rewriter.layout_of(op.dest), _held(rewriter, op.dest)
        places, is_holder = _locate(rewriter, layout, op.get_mixed_position())
        new = rewriter.build(
            vector.InsertOp(_held(rewriter, op.source) if is_vector(op.source) else op.source, old, places)
        )
        new = new if is_holder is None else rewriter.build(arith.SelectOp(is_holder, new, old))
        rewriter.replace_distributed(op, [from_index_order(rewriter, new, layout)])


def _starts_in_thread(whole: Layout, part: Layout, starts: Sequence[int]) -> list[int] | None:
    """Where a slice begins among a thread's own indices, if each thread has its part of it there."""
    found = []
    splits = (*[Split()] * (whole.rank - part.rank), *part)
    for outer, inner, start in zip(whole, splits, starts, strict=True):
        lanes, is_cut = outer.threads.tile, outer.size != inner.size
        is_shifted = outer.subgroups.tile > 1 or (lanes > 1 and start % (lanes * outer.element))
        if outer.ownership != inner.ownership or (is_cut and is_shifted):
            return None
        found.append(start // lanes)
    return found


def _map_and_bounds(memory: SSAValue, value: SSAValue) -> tuple[AffineMapAttr, ArrayAttr[BoolAttr]]:
    rank, bounds = len(shape_of(value.type)), [BoolAttr.from_bool(True)]
    return AffineMapAttr(AffineMap.minor_identity(len(shape_of(memory.type)), rank)), ArrayAttr(bounds * rank)


def _staged(
    op: ExtractStridedSliceOp | InsertStridedSliceOp,
    rewriter: DistributionRewriter,
    shape: Sequence[int],
    starts: Sequence[int],
) -> SSAValue:
    """A buffer of the workgroup, in which all threads can read the op's source."""
    value = op.source
    element, threads = element_type_of(value.type), rewriter.threads
    buffer = threads.insert(memref.AllocOp.get(element, ACCESS_BYTES, shape, memory_space=WORKGROUP), "slices")
    if may_repeat(op, rewriter):
        rewriter.insert(barrier("workgroup"))
    map_, bounds = _map_and_bounds(buffer, value)
    rewriter.emit(vector.TransferWriteOp(value, buffer, list(map(threads.value, starts)), bounds, None, map_))
    rewriter.insert(barrier("workgroup"))
    return buffer


def _read(
    rewriter: DistributionRewriter, buffer: SSAValue, starts: Sequence[int], result: SSAValue, mask: SSAValue | None
) -> SSAValue:
    (map_, bounds), padding = (
        _map_and_bounds(buffer, result),
        rewriter.threads.constant(0, element_type_of(result.type)),
    )
    indices = list(map(rewriter.threads.value, starts))
    read = vector.TransferReadOp(buffer, indices, padding, result.type, bounds, map_, mask)
    return rewriter.emit(read, rewriter.layout_of(result)).results[0]


class DistributeExtractSlice(DistributionPattern):
    """A slice along whole rounds of the lanes stays in registers. Any other goes through workgroup memory."""

    def distribute(self, op: ExtractStridedSliceOp, rewriter: DistributionRewriter) -> None:
        whole, layout = rewriter.layout_of(op.source), rewriter.layout_of(op.result)
        starts = op.starts + [0] * (whole.rank - len(op.starts))
        if (in_thread := _starts_in_thread(whole, layout, starts)) is None:
            buffer = _staged(op, rewriter, whole.shape, [0] * whole.rank)
            rewriter.replace(op, [], [_read(rewriter, buffer, starts, op.result, None)])
        else:
            sizes = [len(split.offsets) for split in layout]
            part = rewriter.build(ExtractStridedSliceOp(_held(rewriter, op.source), in_thread, sizes))
            rewriter.replace_distributed(op, [from_index_order(rewriter, part, layout)])


class DistributeInsertSlice(DistributionPattern):
    """Like `DistributeExtractSlice`."""

    def distribute(self, op: InsertStridedSliceOp, rewriter: DistributionRewriter) -> None:
        layout = rewriter.layout_of(op.dest)
        if (in_thread := _starts_in_thread(layout, rewriter.layout_of(op.source), op.starts)) is None:
            buffer, is_new = _staged(op, rewriter, layout.shape, op.starts), _box_mask(op, rewriter)
            new = _read(rewriter, buffer, [0] * layout.rank, op.dest, is_new)
            rewriter.replace(op, [], rewriter.emit(arith.SelectOp(is_new, new, op.dest), layout).results)
        else:
            part = rewriter.build(InsertStridedSliceOp(_held(rewriter, op.source), _held(rewriter, op.dest), in_thread))
            rewriter.replace_distributed(op, [from_index_order(rewriter, part, layout)])


def _box_mask(op: InsertStridedSliceOp, rewriter: DistributionRewriter) -> SSAValue:
    """Set where the op inserts."""
    layout, sizes = rewriter.layout_of(op.dest), shape_of(op.source.type)

    def below(bounds: Sequence[int]) -> SSAValue:
        mask = vector.CreateMaskOp(list(map(rewriter.threads.value, bounds)), VectorType(i1, layout.shape))
        return rewriter.emit(mask, layout).results[0]

    ends = [start + size for start, size in zip(op.starts, (1,) * (layout.rank - len(sizes)) + sizes, strict=True)]
    box = below(ends)
    for at, start in enumerate(op.starts):
        if start:
            before = rewriter.emit(arith.AndIOp(box, below([*ends[:at], start, *ends[at + 1 :]])), layout).results[0]
            box = rewriter.emit(arith.XOrIOp(box, before), layout).results[0]
    return box
