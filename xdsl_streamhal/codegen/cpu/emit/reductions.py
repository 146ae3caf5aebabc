"""The loops of a reduction: in order, with a lane for each result; or in any order, with many lanes for one result."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

from xdsl_streamhal.codegen.cpu.emit.evaluator import Evaluator, Point
from xdsl_streamhal.codegen.cpu.emit.vectors import step_widths, vector_steps
from xdsl_streamhal.codegen.cpu.kernel.expressions import Expr, Loop, product
from xdsl_streamhal.codegen.cpu.kernel.folds import Combiner, Fold, folds_in
from xdsl_streamhal.codegen.cpu.llvm.builder import Value
from xdsl_streamhal.codegen.cpu.schedule import costs

_ACCUMULATORS = 4
"""Registers of partial results, so that each addition need not wait for the one before."""
_UNROLLED_INSTRUCTIONS = 100


def emit_fold(evaluator: Evaluator, expr: Expr, point: Point) -> list[Value]:
    fold = Fold.of(expr)
    lanes = point.lanes_of(expr)
    if lanes == 1 and (combiners := fold.combiners):
        native = costs.native_lanes(evaluator.processor, fold.updates)
        if vector := costs.inner_vector(fold, native)[0]:
            return _in_any_order(evaluator, fold, combiners, vector, native, point.first_lane)
    return _in_order(evaluator, fold, point, lanes)


def points_of(
    evaluator: Evaluator, loops: Sequence[Loop], body: Sequence[Expr], point: Point, within: Sequence[Loop] = ()
) -> Iterator[Point]:
    """Emits the loops, and yields their point inside. Short inner ones, such as a window's, are unrolled.

    The caller puts the loops `within` at that point.
    """
    evaluator.hoist(body, point)
    extents = [loop.extent.known or _UNROLLED_INSTRUCTIONS + 1 for loop in loops]
    if not loops or math.prod(extents) * max(costs.instructions(*body), 4) <= _UNROLLED_INSTRUCTIONS:
        for numbers in itertools.product(*map(range, extents)):
            yield point.bind([loop.variable for loop in loops], map(evaluator.function.constant, numbers))
        return
    variable, extent = loops[0]
    assert evaluator.watch is not None
    steps = product(each.extent for each in (*loops[1:], *within))
    for nested in folds_in(*body):
        steps *= Fold.of(nested).length
    with evaluator.watch.loop(0, evaluator.value(extent, point), inner_steps=steps.known) as at, evaluator.scope():
        yield from points_of(evaluator, loops[1:], body, point.bind([variable], [at]), within)


def _in_order(evaluator: Evaluator, fold: Fold, point: Point, lanes: int) -> list[Value]:
    totals = [evaluator.function.variable(evaluator.value(each, point).broadcast(lanes)) for each in fold.initial]
    for inner in points_of(evaluator, fold.loops, fold.updates, point):
        current = inner.bind(fold.accumulators, [total.get() for total in totals])
        for total, update in zip(totals, [evaluator.value(update, current) for update in fold.updates], strict=True):
            total.set(update)
    return [total.get() for total in totals]


def _in_any_order(
    evaluator: Evaluator, fold: Fold, combiners: Sequence[Combiner], vector: Loop, native: int, point: Point
) -> list[Value]:
    function, terms = evaluator.function, [each.term for each in combiners]
    count = evaluator.value(vector.extent, point)
    copies = _ACCUMULATORS // 2 if len(terms) > 2 or _is_heavy_per_lane(terms, vector) else _ACCUMULATORS
    wide = native * (1 if len(terms) > _ACCUMULATORS else copies)
    identities = [evaluator.value(each.identity) for each in combiners]
    totals = {
        lanes: [function.variable(identity.broadcast(lanes)) for identity in identities]
        for lanes in step_widths(count, wide, native)
    }
    for outer in points_of(evaluator, [loop for loop in fold.loops if loop != vector], terms, point, [vector]):
        evaluator.hoist(terms, outer)
        for first, lanes in vector_steps(function.constant(0), count, wide, native, evaluator.watch):
            with evaluator.scope():
                inner = outer.along(vector.variable, first, lanes)
                for total, (op, term) in zip(totals[lanes], combiners, strict=True):
                    total.set(evaluator.operate(op, [total.get(), evaluator.value(term, inner)], term.type))
    return [
        _join(
            evaluator,
            combiner,
            identity,
            [each[place].get() for each in totals.values()] + [evaluator.value(initial, point)],
        )
        for place, (combiner, identity, initial) in enumerate(zip(combiners, identities, fold.initial, strict=True))
    ]


def _is_heavy_per_lane(terms: Sequence[Expr], vector: Loop) -> bool:
    return costs.instructions(*terms, varying_with=vector.variable) >= costs.HEAVY


def _join(evaluator: Evaluator, combiner: Combiner, identity: Value, parts: Sequence[Value]) -> Value:
    """Combines all lanes of vectors that get ever narrower, down to a scalar."""

    def combined(left: Value, right: Value) -> Value:
        return evaluator.operate(combiner.op, [left, right], combiner.term.type)

    total = None
    for part in parts:
        if (lanes := 1 << (part.lanes - 1).bit_length()) != part.lanes:
            part = part.shuffle([min(lane, part.lanes) for lane in range(lanes)], identity.broadcast(part.lanes))
        while total is not None and total.lanes > part.lanes:
            half = total.lanes // 2
            total = combined(total.shuffle(range(half)), total.shuffle(range(half, 2 * half)))
        total = part if total is None else combined(total, part)
    assert total is not None
    return total
