"""Transfers, gathers and scatters."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.dialects import arith, vector
from xdsl.ir import Operation, SSAValue

from xdsl_streamhal.analysis.resources.aliases import may_be_private
from xdsl_streamhal.dialects.vector_ext import Layout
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


def _tiles(
    op: more_vector.Transfer, rewriter: DistributionRewriter
) -> Iterator[tuple[tuple[int, ...], tuple[SSAValue, ...], tuple[int, ...]]]:
    """For each element tile: its position in the thread's vector, its indices in memory, its position in the mask."""
    layout, threads = rewriter.layout_of(more_vector.transferred(op)), rewriter.threads
    dimensions, mask_dimensions = more_vector.memory_dimensions(op), more_vector.mask_dimensions(op)
    known: dict[tuple[int, int], SSAValue] = {}

    def index(dimension: int, along: int, offset: int) -> SSAValue:
        if (dimension, offset) not in known:
            start, first = op.indices[along], threads.first_index(layout.splits[dimension])
            number = constant_integer(start)
            shift = threads.weighted_sum([(first, 1), (offset + (number or 0), 1)])
            if number is not None:
                start = threads.value(shift)
            elif shift != 0:
                start = rewriter.build(arith.AddiOp(start, threads.value(shift)))
            known[dimension, offset] = start
        return known[dimension, offset]

    for position, offsets in layout.element_tiles():
        indices = list(op.indices)
        for dimension, along in enumerate(dimensions):
            if along is not None:
                indices[along] = index(dimension, along, offsets[dimension])
        in_mask = tuple(position[level * layout.rank + each] for level in range(2) for each in mask_dimensions)
        yield position, tuple(indices), in_mask or (0, 0)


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
