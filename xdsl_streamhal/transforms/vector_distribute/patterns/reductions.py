"""Reductions and contractions: within each thread, then across lanes, then across subgroups."""

from __future__ import annotations

from collections.abc import Callable

from xdsl.dialects import arith, vector
from xdsl.dialects.builtin import AnyFloat, VectorType
from xdsl.ir import Operation, SSAValue

from xdsl_streamhal.analysis.gpu.combining import bit_width, combining_op, neutral_element
from xdsl_streamhal.analysis.layouts import is_vector
from xdsl_streamhal.dialects.vector_ext import Layout
from xdsl_streamhal.transforms.vector_distribute.collectives import across_lanes, across_subgroups
from xdsl_streamhal.transforms.vector_distribute.registers import reshaped, tile_dimensions
from xdsl_streamhal.transforms.vector_distribute.rewriter import (
    CannotDistribute,
    DistributionPattern,
    DistributionRewriter,
)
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
    total = across_lanes(rewriter, op.kind, rewriter.build(in_thread(nothing)), reduced.thread_spreads)
    if spreads := reduced.subgroup_spreads:
        total = across_subgroups(rewriter, op.kind, total, acc or nothing, spreads, rewriter.layout_of(result))
    elif acc:
        total = rewriter.build(combining_op(kind, acc, total))
    rewriter.replace_distributed(op, [total])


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
