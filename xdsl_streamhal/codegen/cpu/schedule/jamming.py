"""Unroll and jam: one point of a stage computes several results in one reduction, so that they share their loads."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from xdsl_streamhal.codegen.cpu.kernel.expressions import Expr, Loop, ceiling, index, minimum, substitute, symbol, walk
from xdsl_streamhal.codegen.cpu.kernel.folds import Fold, folds_in
from xdsl_streamhal.codegen.cpu.kernel.program import LoopStage, Store, loads_in
from xdsl_streamhal.codegen.cpu.schedule import costs

_NEIGHBOURS = 4
_MAX_UNROLLED_WINDOW = 8


def jammed(stage: LoopStage, fold: Fold, loops: Sequence[Loop], copies: Sequence[Mapping[Expr, Expr]]) -> LoopStage:
    """The stage over other loops. Each of the copies gives the old loop variables for one of a point's results."""
    (total,), (initial,), (update,) = fold.accumulators, fold.initial, fold.updates
    totals = tuple(symbol(total.type) for _ in copies)
    joint = Fold(
        fold.loops,
        totals,
        tuple(substitute(initial, copy) for copy in copies),
        tuple(substitute(update, {**copy, total: own}) for copy, own in zip(copies, totals, strict=True)),
    )
    stores: list[Store] = []
    for copy, result in zip(copies, joint.results, strict=True):
        stores += stage.substituted({**copy, fold.results[0]: result}).stores
    return LoopStage(tuple(loops), tuple(stores))


def with_shared_windows(stage: LoopStage) -> LoopStage | None:
    """For a short reduction whose neighbouring results read mostly the same vectors, as in a depthwise convolution.

    The last group of neighbours moves back to fit, so some results may be stored twice.
    """
    folds = folds_in(*stage.values)
    if len(folds) != 1 or len(stage.loops) < 2 or any(each.op == "keep" for each in walk(*stage.values)):
        return None
    fold, (*outer, loop, vector) = Fold.of(folds[0]), stage.loops
    count = loop.extent.known or 0
    if len(fold.updates) != 1 or not {loop.variable, vector.variable} <= folds[0].free or count < 2 * _NEIGHBOURS:
        return None
    if (fold.loops[-1].extent.known or 0) not in range(2, _MAX_UNROLLED_WINDOW + 1):
        return None
    if any(each.extent.free for each in fold.loops) or costs.instructions(*fold.updates) >= costs.HEAVY:
        return None
    unrolled, group = _unrolled(fold), Loop.over(ceiling(count, _NEIGHBOURS))
    first = minimum(group.variable * _NEIGHBOURS, count - _NEIGHBOURS)
    copies = [{loop.variable: first + neighbour} for neighbour in range(_NEIGHBOURS)]
    loads = [load for load in loads_in(*unrolled.updates) if vector.variable in load.free]
    if 3 * len({substitute(load, copy) for load in loads for copy in copies}) > 2 * _NEIGHBOURS * len(loads):
        return None
    return jammed(stage.substituted({fold.results[0]: unrolled.results[0]}), unrolled, [*outer, group, vector], copies)


def _unrolled(fold: Fold) -> Fold:
    """The same reduction with its innermost loop written out."""
    *outer, (variable, extent) = fold.loops
    (total,), (update,) = fold.accumulators, fold.updates
    so_far = total
    for step in range(extent.known or 0):
        so_far = substitute(update, {variable: index(step), total: so_far})
    return Fold(tuple(outer) or (Loop.over(1),), fold.accumulators, fold.initial, (so_far,))
