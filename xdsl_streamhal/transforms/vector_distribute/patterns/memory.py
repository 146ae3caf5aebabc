"""Transfers, gathers and scatters."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache, partial

from xdsl.dialects import arith, vector
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr
from xdsl.rewriter import InsertPoint

from xdsl_streamhal.analysis.resources.aliases import may_be_private
from xdsl_streamhal.dialects.iree_linalg_ext import MapStoreOp
from xdsl_streamhal.dialects.vector_ext import Layout, Split, TransferGatherOp, TransferScatterOp
from xdsl_streamhal.transforms.vector_distribute.registers import from_tiles, like, tile_at
from xdsl_streamhal.transforms.vector_distribute.rewriter import (
    CannotDistribute,
    DistributionPattern,
    DistributionRewriter,
)
from xdsl_streamhal.upstream import vector as more_vector
from xdsl_streamhal.upstream.constants import constant_integer
from xdsl_streamhal.upstream.syntax import element_type_of


def _check_transfer(op: more_vector.Transfer) -> None:
    if element_type_of(op.source.type) != element_type_of(more_vector.transferred(op).type):
        raise CannotDistribute("the vector and the memory have different element types")


def _writers(rewriter: DistributionRewriter, memory: SSAValue, layout: Layout) -> Layout | None:
    """The layout whose first holders write, or None if all threads must."""
    if memory.type.name != "memref":
        raise CannotDistribute("threads cannot share a tensor; bufferize first")
    if may_be_private(memory) and layout.holders > 1:
        raise CannotDistribute(
            "each thread has its own copy of this buffer; allocate it in #gpu.address_space<workgroup>"
        )
    return None if may_be_private(memory) else layout


def _tile_start(rewriter: DistributionRewriter, start: SSAValue, split: Split, offset: int) -> SSAValue:
    """The index of an element tile that lies `offset` after the thread's first, in a vector that lies at `start`."""
    threads, number = rewriter.threads, constant_integer(start)
    shift = threads.weighted_sum([(threads.first_index(split), 1), (offset + (number or 0), 1)])
    if number is not None:
        return threads.value(shift)
    return start if shift == 0 else rewriter.build(arith.AddiOp(start, threads.value(shift)))


def _projected(position: Sequence[int], dimensions: Sequence[int]) -> tuple[int, ...]:
    """The position of an element tile, in a vector that has only these dimensions."""
    return tuple(position[level * len(position) // 2 + each] for level in range(2) for each in dimensions)


def _tiles(
    op: more_vector.Transfer, rewriter: DistributionRewriter
) -> Iterator[tuple[tuple[int, ...], tuple[SSAValue, ...], tuple[int, ...]]]:
    """For each element tile: its position in the thread's vector, its indices in memory, its position in the mask."""
    layout = rewriter.layout_of(more_vector.transferred(op))
    dimensions, mask_dimensions = more_vector.memory_dimensions(op), more_vector.mask_dimensions(op)
    index = cache(partial(_tile_start, rewriter))
    for position, offsets in layout.element_tiles():
        indices = list(op.indices)
        for dimension, along in enumerate(dimensions):
            if along is not None:
                indices[along] = index(op.indices[along], layout.splits[dimension], offsets[dimension])
        yield position, tuple(indices), _projected(position, mask_dimensions) or (0, 0)


class DistributeRead(DistributionPattern):
    """One read per element tile. Tiles that differ only in a broadcast dimension share it."""

    def distribute(self, op: vector.TransferReadOp, rewriter: DistributionRewriter) -> None:
        _check_transfer(op)
        layout, mask = rewriter.layout_of(op.result), op.mask and rewriter.per_thread(op.mask)
        type_, reads, tiles = like(op.result, layout.element_tile), {}, {}
        for position, indices, in_mask in _tiles(op, rewriter):
            if indices not in reads:
                tile_mask = mask and tile_at(rewriter, mask, in_mask)
                reads[indices] = rewriter.build(
                    vector.TransferReadOp(
                        op.source, indices, op.padding, type_, op.in_bounds, op.permutation_map, tile_mask
                    )
                )
                reads[indices].name_hint = op.result.name_hint
            tiles[position] = reads[indices]
        rewriter.replace_distributed(op, [from_tiles(rewriter, tiles, layout.thread_shape)])


class DistributeWrite(DistributionPattern):
    """One write per element tile, by one of the threads that hold it."""

    def distribute(self, op: vector.TransferWriteOp, rewriter: DistributionRewriter) -> None:
        _check_transfer(op)
        writers = _writers(rewriter, op.source, rewriter.layout_of(op.vector))
        part, mask = rewriter.per_thread(op.vector), op.mask and rewriter.per_thread(op.mask)
        with rewriter.in_first_holder(writers):
            for position, indices, in_mask in _tiles(op, rewriter):
                tile, tile_mask = tile_at(rewriter, part, position), mask and tile_at(rewriter, mask, in_mask)
                rewriter.insert(
                    vector.TransferWriteOp(tile, op.source, indices, op.in_bounds, tile_mask, op.permutation_map)
                )
        rewriter.erase(op)


class DistributeGather(DistributionPattern):
    """Each thread gathers at its own indices."""

    def distribute(self, op: more_vector.GatherOp, rewriter: DistributionRewriter) -> None:
        rewriter.replace_distributed(op, [rewriter.build(rewriter.rebuilt(op))])


class DistributeScatter(DistributionPattern):
    """Of the threads that hold the same values, one scatters them."""

    def distribute(self, op: more_vector.ScatterOp, rewriter: DistributionRewriter) -> None:
        with rewriter.in_first_holder(_writers(rewriter, op.base, rewriter.layout_of(op.values))):
            rewriter.insert(rewriter.rebuilt(op))
        rewriter.erase(op)


class DistributeIndexedTransfer(DistributionPattern):
    """One `transfer_gather` or `transfer_scatter` per element tile, with that tile's indices and mask."""

    def distribute(self, op: TransferGatherOp | TransferScatterOp, rewriter: DistributionRewriter) -> None:
        layout, maps, tiles = rewriter.layout_of(op.moved), op.indexing_maps, {}
        writers = _writers(rewriter, op.base, layout) if isinstance(op, TransferScatterOp) else None
        mapped = [(rewriter.per_thread(value), dimensions) for value, dimensions in op.mapped_operands()]
        index = cache(partial(_tile_start, rewriter))
        with rewriter.in_first_holder(writers):
            for position, offsets in layout.element_tiles():
                starts = list(op.offsets)
                for along, place in enumerate(maps.data[0].data.results):
                    if isinstance(place, AffineDimExpr):
                        starts[along] = index(starts[along], layout.splits[place.position], offsets[place.position])
                given = [tile_at(rewriter, part, _projected(position, dimensions)) for part, dimensions in mapped]
                mask = given.pop() if op.mask else None
                if isinstance(op, TransferScatterOp):
                    tile = tile_at(rewriter, rewriter.per_thread(op.vector), position)
                    rewriter.insert(TransferScatterOp(tile, op.base, starts, given, maps, mask))
                else:
                    type_ = like(op.vector, layout.element_tile)
                    tiles[position] = rewriter.build(
                        TransferGatherOp(op.base, starts, given, maps, op.padding, type_, mask)
                    )
        rewriter.replace_distributed(op, [from_tiles(rewriter, tiles, layout.thread_shape)] if tiles else [])


class DistributeMapStore(DistributionPattern):
    """One `map_store` per element tile, whose body first adds where that tile lies."""

    def distribute(self, op: MapStoreOp, rewriter: DistributionRewriter) -> None:
        layout, threads = rewriter.layout_of(op.input), rewriter.threads
        writers, part = _writers(rewriter, op.output, layout), rewriter.per_thread(op.input)
        with rewriter.in_first_holder(writers):
            for position, offsets in layout.element_tiles():
                tile, store = tile_at(rewriter, part, position), op.clone()
                store.operands[0], body = tile, rewriter.insert(store).regions[0].block
                for index, split, offset in zip(body.args, layout, offsets, strict=True):
                    (start,), uses = threads.shifted(threads.first_index(split), [offset]), list(index.uses)
                    with rewriter.at(InsertPoint.at_start(body)):
                        in_whole = rewriter.build(arith.AddiOp(start, index))
                    for use in uses:
                        use.operation.operands[use.index] = in_whole
        rewriter.erase(op)


class DistributeMaskedAccess(DistributionPattern):
    """The mask around a transfer or a gather becomes that op's own."""

    def matches(self, op: Operation) -> bool:
        accesses = more_vector.Transfer | more_vector.GatherOp | more_vector.YieldOp
        return isinstance(op, more_vector.MaskOp) and isinstance(op.masked, accesses)

    def distribute(self, op: more_vector.MaskOp, rewriter: DistributionRewriter) -> None:
        inner, mask = op.masked, op.mask
        if not isinstance(inner, more_vector.Transfer | more_vector.GatherOp):
            raise CannotDistribute("it masks nothing")
        if (
            op.passthru
            and isinstance(inner, vector.TransferReadOp)
            and more_vector.mask_dimensions(inner) != list(range(rewriter.layout_of(op.passthru).rank))
        ):
            raise CannotDistribute("a read with a permutation map cannot have a pass-through value")
        if inner.mask:
            mask = rewriter.emit(arith.AndIOp(mask, inner.mask), rewriter.layout_of(mask)).results[0]
        if isinstance(inner, vector.TransferReadOp):
            arguments = inner.source, inner.indices, inner.padding, inner.result.type, inner.in_bounds
            new = vector.TransferReadOp(*arguments, inner.permutation_map, mask)
        elif isinstance(inner, vector.TransferWriteOp):
            _writers(rewriter, inner.source, rewriter.layout_of(inner.vector))
            new = vector.TransferWriteOp(
                inner.vector, inner.source, inner.indices, inner.in_bounds, mask, inner.permutation_map
            )
        else:
            new = inner.clone()
            new.operands[len(new.operands) - 2] = mask
        results = rewriter.emit(new, *rewriter.signature.results).results
        if op.passthru:
            results = rewriter.emit(
                arith.SelectOp(op.mask, results[0], op.passthru), *rewriter.signature.results
            ).results
        rewriter.replace(op, [], results)
