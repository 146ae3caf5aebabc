"""Changes of layout and of shape."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects import arith, memref, scf, vector
from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr, BoolAttr, IntegerType, VectorType, i8
from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineMap

from xdsl_streamhal.analysis.gpu.combining import bit_width
from xdsl_streamhal.analysis.gpu.foralls import level_of
from xdsl_streamhal.analysis.layouts import regrouped
from xdsl_streamhal.analysis.sizes import Index
from xdsl_streamhal.dialects.vector_ext import Layout, Split, ToLayoutOp
from xdsl_streamhal.transforms.vector_distribute.exchange_buffers import ACCESS_BYTES, ExchangeBuffer, Side, plan_buffer
from xdsl_streamhal.transforms.vector_distribute.registers import (
    from_index_order,
    from_tiles,
    in_index_order,
    like,
    tile_at,
    transposed,
)
from xdsl_streamhal.transforms.vector_distribute.rewriter import (
    CannotDistribute,
    DistributionPattern,
    DistributionRewriter,
)
from xdsl_streamhal.upstream.gpu import WORKGROUP, barrier
from xdsl_streamhal.upstream.syntax import element_type_of, shape_of
from xdsl_streamhal.upstream.vector import ShapeCastOp

_IN_BOUNDS = ArrayAttr([BoolAttr.from_bool(True)])
_IDENTITY = AffineMapAttr(AffineMap.identity(1))


class ConvertInRegisters(DistributionPattern):
    """Where each thread already holds what it needs, it regroups its registers or picks some of them."""

    def distribute(self, op: ToLayoutOp | ShapeCastOp, rewriter: DistributionRewriter) -> None:
        given, target = rewriter.layout_of(op.operands[0]), rewriter.layout_of(op.results[0])
        source = given if given.shape == target.shape else regrouped(given, target.shape)
        if isinstance(op, ToLayoutOp) and op.shared_memory_conversion is not None:
            raise CannotDistribute("it asks for workgroup memory")
        if source is None or not all(map(_holds, source, target)):
            raise CannotDistribute("its elements move between threads")
        part = rewriter.per_thread(op.operands[0])
        if given != target:
            # Levels that only the target spreads become dimensions, at which the thread's coordinates pick.
            sizes: list[int] = []
            picks: dict[int, Index] = {}
            for old, new in zip(source, target, strict=True):
                if old.subgroups != new.subgroups:
                    picks[len(sizes)] = rewriter.threads.subgroup_coordinate(new.subgroups)
                    sizes.append(new.subgroups.tile)
                sizes.append(new.batch * new.outer)
                if old.threads != new.threads:
                    picks[len(sizes)] = rewriter.threads.lane_coordinate(new.threads)
                    sizes.append(new.threads.tile)
                sizes.append(new.element)
            order = [*picks, *(each for each in range(len(sizes)) if each not in picks)]
            part = transposed(rewriter, in_index_order(rewriter, part, sizes), order)
            part = from_index_order(rewriter, tile_at(rewriter, part, list(picks.values())), target)
        rewriter.replace_distributed(op, [part])


def _holds(old: Split, new: Split) -> bool:
    """Whether each thread has under `old` all the indices that it has under `new`."""
    same_lanes = (old.threads, old.element) == (new.threads, new.element)
    return (old.subgroups.tile == 1 or old.subgroups == new.subgroups) and (old.threads.tile == 1 or same_lanes)


class ConvertInWorkgroupMemory(DistributionPattern):
    """The threads write the vector in one layout, wait for each other, and read it in the other."""

    def __init__(self) -> None:
        self._guards: dict[Block | None, Operation | None] = {}

    def distribute(self, op: ToLayoutOp | ShapeCastOp, rewriter: DistributionRewriter) -> None:
        source, target = rewriter.layout_of(op.operands[0]), rewriter.layout_of(op.results[0])
        part, threads = rewriter.per_thread(op.operands[0]), rewriter.threads
        # Memory packs narrower integers, and neighbouring threads would then share bytes.
        is_narrow = isinstance(element_type_of(part.type), IntegerType) and bit_width(part.type) < 8
        if is_narrow:
            part = rewriter.build(
                arith.ExtUIOp.create(operands=[part], result_types=[VectorType(i8, shape_of(part.type))])
            )
        element = element_type_of(part.type)
        plan = plan_buffer(source, target, 1 << ((bit_width(element) - 1) // 8).bit_length(), threads.shape)
        buffer = threads.insert(
            memref.AllocOp.get(element, ACCESS_BYTES, [plan.size], memory_space=WORKGROUP), "exchange"
        )

        self._guard_reuse(op, rewriter)
        with rewriter.in_first_holder(source):
            runs = in_index_order(rewriter, part, [len(plan.writes.offsets), plan.writes.width], plan.writes.order)
            for run, address in enumerate(_addresses(rewriter, plan, plan.writes, source)):
                values = tile_at(rewriter, runs, [run])
                rewriter.insert(vector.TransferWriteOp(values, buffer, [address], _IN_BOUNDS, None, _IDENTITY))
        rewriter.insert(barrier("workgroup"))
        type_, padding = like(part, [plan.reads.width]), threads.constant(0, element)
        reads: dict[tuple[int, ...], SSAValue] = {
            (run,): rewriter.build(vector.TransferReadOp(buffer, [address], padding, type_, _IN_BOUNDS, _IDENTITY))
            for run, address in enumerate(_addresses(rewriter, plan, plan.reads, target))
        }
        part = from_index_order(
            rewriter, from_tiles(rewriter, reads, [len(reads), plan.reads.width]), target, plan.reads.order
        )
        if is_narrow:
            part = rewriter.build(
                arith.TruncIOp.create(operands=[part], result_types=[rewriter.thread_type(op.results[0])])
            )
        rewriter.replace_distributed(op, [part])

    def _guard_reuse(self, op: Operation, rewriter: DistributionRewriter) -> None:
        """The last trip's reads must end before this one's writes. A second exchange in the block sees to that."""
        if op.parent not in self._guards:
            self._guards[op.parent] = rewriter.insert(barrier("workgroup")) if may_repeat(op, rewriter) else None
        elif guard := self._guards[op.parent]:
            rewriter.erase(guard)
            self._guards[op.parent] = None


def may_repeat(op: Operation, rewriter: DistributionRewriter) -> bool:
    """Whether one workgroup may run the op more than once."""
    return rewriter.options.is_called or _is_in_loop(op)


def _is_in_loop(op: Operation) -> bool:
    while (holder := op.parent_op()) is not None and level_of(holder) != "workgroup":
        is_loop = holder.parent is not None and not isinstance(holder, scf.IfOp | scf.IndexSwitchOp)
        if is_loop or any(len(region.blocks) > 1 for region in holder.regions):
            return True
        op = holder
    return False


def _addresses(rewriter: DistributionRewriter, plan: ExchangeBuffer, side: Side, layout: Layout) -> Sequence[SSAValue]:
    threads = rewriter.threads
    start = threads.weighted_sum(zip(map(threads.first_index, layout), side.strides, strict=True))
    if plan.padding and not isinstance(start, int):
        start = threads.weighted_sum([(start, 1), (threads.apply(arith.DivUIOp, start, plan.period), plan.padding)])
    return threads.shifted(start, [plan.padded(each) for each in side.offsets])
