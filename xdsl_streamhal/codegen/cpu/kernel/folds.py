"""Reductions as expressions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl_streamhal.codegen.cpu.kernel.expressions import (
    INDEX,
    Expr,
    Loop,
    apply,
    bits_of,
    constant,
    node,
    product,
    substitute,
    symbol,
    walk,
)

# The operations whose order does not matter, with their identities. `maxf` and `minf` may lose a NaN.
_IDENTITIES = {
    **dict.fromkeys(("addi", "ori", "xori", "maxui"), 0),
    **dict.fromkeys(("andi", "minui"), -1),
    **dict.fromkeys(("muli", "mulf"), 1),
    **dict.fromkeys(("maximumf", "maxf"), -math.inf),
    **dict.fromkeys(("minimumf", "minf"), math.inf),
    **dict.fromkeys(("maxnumf", "minnumf"), math.nan),
    "addf": -0.0,
}


class Combiner(NamedTuple):
    """An update of the form `accumulator = op(accumulator, term)`, where the terms may come in any order."""

    op: str
    term: Expr

    @property
    def identity(self) -> Expr:
        type = self.term.type
        if self.op in ("maxsi", "minsi"):
            return constant((1 << bits_of(type) - 1) - (self.op == "minsi"), type)
        return constant(_IDENTITIES[self.op], type)


@dataclass(frozen=True)
class Fold:
    """The parts of a `fold` node. At each point of the loops, in order, all accumulators take their updates."""

    loops: tuple[Loop, ...]
    accumulators: tuple[Expr, ...]
    initial: tuple[Expr, ...]
    updates: tuple[Expr, ...]

    @staticmethod
    def of(expr: Expr) -> Fold:
        variables, accumulators = expr.detail
        depth, count = len(variables), len(accumulators)
        loops = tuple(map(Loop, variables, expr.operands[:depth]))
        return Fold(loops, accumulators, expr.operands[depth : depth + count], expr.operands[depth + count :])

    @property
    def expr(self) -> Expr:
        operands = (*(loop.extent for loop in self.loops), *self.initial, *self.updates)
        return node("fold", "i1", operands, (tuple(loop.variable for loop in self.loops), self.accumulators))

    @property
    def results(self) -> list[Expr]:
        if not self.loops:
            return [
                substitute(update, dict(zip(self.accumulators, self.initial, strict=True))) for update in self.updates
            ]
        return [node("result", each.type, [self.expr], place) for place, each in enumerate(self.accumulators)]

    @property
    def length(self) -> Expr:
        return product(loop.extent for loop in self.loops)

    @property
    def combiners(self) -> list[Combiner] | None:
        """One for each accumulator, or None if the fold must keep its order."""
        found = [_combiner(*pair) for pair in zip(self.accumulators, self.updates, strict=True)]
        independent = [each for each in found if each and each.term.free.isdisjoint(self.accumulators)]
        return independent if len(independent) == len(found) else None


def combine(loops: Sequence[Loop], combiners: Sequence[Combiner], initial: Sequence[Expr] = ()) -> Fold:
    accumulators = tuple(symbol(each.term.type) for each in combiners)
    updates = tuple(apply(op, total, term) for total, (op, term) in zip(accumulators, combiners, strict=True))
    return Fold(tuple(loops), accumulators, tuple(initial or (each.identity for each in combiners)), updates)


def folds_in(*roots: Expr) -> list[Expr]:
    """Each comes after those that it uses."""
    return [expr for expr in walk(*roots) if expr.op == "fold"]


def _combiner(accumulator: Expr, update: Expr) -> Combiner | None:
    if update.type == INDEX and update.op == "sum":
        return Combiner("addi", update - accumulator)
    if (update.op in _IDENTITIES or update.op in ("maxsi", "minsi")) and accumulator in update.operands:
        return Combiner(update.op, update.operands[update.operands[0] is accumulator])
    return None
