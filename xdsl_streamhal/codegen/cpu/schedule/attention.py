"""Recognises attention: a contraction that gives scores, their softmax, and one that weighs values with it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl_streamhal.codegen.cpu.kernel.expressions import (
    Expr,
    Loop,
    apply,
    index,
    product,
    stride,
    substitute,
    walk,
)
from xdsl_streamhal.codegen.cpu.kernel.folds import Fold, folds_in
from xdsl_streamhal.codegen.cpu.kernel.program import Array, LoopStage, Store, row_major
from xdsl_streamhal.codegen.cpu.kernel.tensors import unflatten
from xdsl_streamhal.codegen.cpu.schedule.costs import guess

_MIN_QUERIES = 12
"""The queries lie along the vectors."""
_LOWEST = -3e38


@dataclass(frozen=True)
class BlockedAttention:
    """The stage's fold adds up `softmax(score) * value` over the keys. The score holds a fold of `key * query`."""

    stage: LoopStage
    batch: tuple[Loop, ...]
    queries: Loop
    outputs: Loop
    weighing: Fold
    score: Expr
    value: Expr
    scoring: Fold
    key: Expr
    query: Expr
    zero_if: str | None
    """A row that would be NaN is zero, if all of it is `hidden` or if it is `undefined` for any reason."""

    @property
    def keys(self) -> Loop:
        return self.weighing.loops[0]

    @property
    def features(self) -> Loop:
        return self.scoring.loops[0]


def _over_row(result: Expr, ops: Sequence[str], term: Expr, column: Loop) -> Expr | None:
    """If this is a reduction of the term along the row, its initial value."""
    fold = Fold.of(result.operands[0]) if result.op == "result" else None
    combiners = fold.combiners if fold and len(fold.loops) == 1 and len(fold.updates) == 1 else None
    if fold is None or not combiners or combiners[0].op not in ops or fold.loops[0].extent is not column.extent:
        return None
    is_same = substitute(combiners[0].term, {fold.loops[0].variable: column.variable}) is term
    return fold.initial[0] if is_same else None


def _softmax_input(weight: Expr, column: Loop) -> tuple[Expr, str | None] | None:
    """The score of which the weight is the softmax along the columns, and when a row is zero."""
    test = None
    if weight.op == "select" and weight.operands[1].op == "constant" and weight.operands[1].detail == 0:
        test, weight = weight.operands[0], weight.operands[2]
    power, total = weight.operands if weight.op in ("divf", "mulf", "mulf_unfused") else (weight, weight)
    if weight.op != "divf":
        is_reciprocal = total.op == "divf" and total.operands[0].op == "constant" and total.operands[0].detail == 1
        total = total.operands[1] if is_reciprocal else weight
    if power.op != "exp" or power.operands[0].op not in ("subf", "subf_unfused"):
        return None
    score, highest = power.operands[0].operands
    lowest, zero = (
        _over_row(highest, ("maximumf", "maxnumf", "maxf"), score, column),
        _over_row(total, ["addf"], power, column),
    )
    if lowest is None or zero is None or {lowest.op, zero.op} != {"constant"} or lowest.detail > _LOWEST or zero.detail:
        return None
    if test is None:
        return score, None
    if (test.op, test.detail, test.operands) == ("cmpf", "uno", (weight, weight)):
        return score, "undefined"
    is_hidden = (test.op, test.detail) == ("cmpf", "oeq") and test.operands[0] is highest
    return (score, "hidden") if is_hidden and test.operands[1].detail == float("-inf") else None


def _only_product(stage: LoopStage) -> tuple[Fold, Expr, Expr] | None:
    folds = folds_in(*stage.values)
    fold = Fold.of(folds[0]) if len(folds) == 1 else None
    combiners = fold.combiners if fold and len(fold.loops) == 1 and not fold.loops[0].extent.free else None
    if (
        fold is None
        or not combiners
        or [(each.op, each.term.op, each.term.type) for each in combiners] != [("addf", "mulf", "f32")]
    ):
        return None
    return fold, combiners[0].term.operands[0], combiners[0].term.operands[1]


def _density(position: Expr, loops: Sequence[Loop]) -> list[tuple[Expr, Expr]]:
    """What must be equal for the position to count the points of the loops in order."""
    start, dense = substitute(position, {loop.variable: index(0) for loop in loops}), row_major(loops)
    steps = ((stride(position, loop.variable) or index(-1), stride(dense, loop.variable) or index(0)) for loop in loops)
    return [(start, index(0)), *steps]


def _may_be_equal(pairs: Sequence[tuple[Expr, Expr]]) -> bool:
    """Dynamic sizes are taken to be equal. The plan's conditions make sure."""
    return all(one.known == other.known and not one.free for one, other in pairs)


def _temporary_of(stage: LoopStage) -> Array | None:
    array = stage.stores[0].array
    return array if len(stage.stores) == 1 and len(stage.loops) > 1 and array.address is None else None


def _in_place(operand: Expr, loops: Sequence[Loop], depth: Loop, before: list[LoopStage]) -> Expr:
    """A tile reads its left operand from memory. One that is computed gets a stage of its own."""
    step = stride(operand.operands[0], depth.variable) if operand.op == "load" else None
    if step is not None and not step.free:
        return operand
    own = tuple(loop for loop in loops if loop.variable in operand.free)
    array = Array(operand.type, product(loop.extent for loop in own))
    before.append(LoopStage(own, (Store(array, row_major(own), operand),)))
    return array.load(row_major(own))


def as_attention(
    first: LoopStage, second: LoopStage, third: LoopStage, others: Sequence[LoopStage]
) -> tuple[list[LoopStage], BlockedAttention, list[tuple[Expr, Expr]]] | None:
    """The stages that must come before, the plan, and the dynamic sizes that must be equal for it to hold."""
    scores, weights, weighed = _temporary_of(first), _temporary_of(second), _only_product(third)
    if scores is None or weights is None or weighed is None or _only_product(first) is None:
        return None
    softmax = _softmax_input(second.values[0], second.loops[-1])
    weighing, (weight, value) = weighed[0], sorted(weighed[1:], key=lambda each: each.detail is not weights)
    if softmax is None or softmax[0].detail is not scores:
        return None
    roots = [*third.values, *(each for stage in others for each in stage.values)]
    if [each for each in walk(*roots) if each.op in ("load", "address") and each.detail in (scores, weights)] != [
        weight
    ]:
        return None
    keys, rows = weighing.loops[0], [loop for loop in third.loops if loop.variable in weight.free]
    rows.sort(key=lambda loop: -guess(stride(weight.operands[0], loop.variable) or index(0)))
    outputs = [loop for loop in third.loops if loop not in rows]
    if not rows or len(outputs) != 1:
        return None
    (*batch, queries), (*own_batch, own_queries, own_keys) = rows, first.loops
    sizes = [
        (own_queries.extent, queries.extent),
        (own_keys.extent, keys.extent),
        (second.loops[-1].extent, keys.extent),
    ]
    sizes += [(first.points, product(loop.extent for loop in (*rows, keys))), (second.points, first.points)]
    sizes += [pair for stage in (first, second) for pair in _density(stage.stores[0].position, stage.loops)]
    sizes += _density(softmax[0].operands[0], second.loops) + _density(weight.operands[0], [*rows, keys])
    if queries.variable in value.free or guess(queries.extent) < _MIN_QUERIES or not _may_be_equal(sizes):
        return None
    places = unflatten(row_major(batch), [loop.extent for loop in own_batch])
    moved = dict(zip((loop.variable for loop in first.loops), (*places, queries.variable, keys.variable), strict=True))
    scored = _only_product(first.substituted(moved))
    assert scored is not None
    scoring, (key, query) = scored[0], sorted(scored[1:], key=lambda each: queries.variable in each.free)
    if queries.variable in key.free or keys.variable in query.free or keys.variable not in key.free:
        return None
    before: list[LoopStage] = []
    new_key = _in_place(key, [*batch, keys, *scoring.loops], scoring.loops[0], before)
    new_value = _in_place(value, [*batch, keys, *outputs], keys, before)
    score, scoring = (
        substitute(substitute(first.values[0], moved), {key: new_key}),
        Fold.of(substitute(scoring.expr, {key: new_key})),
    )
    changes = {weight: apply("softmax", score), value: new_value}
    stage, weighing = third.substituted(changes), Fold.of(substitute(weighing.expr, changes))
    plan = BlockedAttention(
        stage, tuple(batch), queries, outputs[0], weighing, score, new_value, scoring, new_key, query, softmax[1]
    )
    return before, plan, sizes
