"""Stages that change in place what earlier stages have stored. The order of their points matters."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from xdsl_streamhal.codegen.cpu.kernel.expressions import Expr, Loop
from xdsl_streamhal.codegen.cpu.kernel.program import Array, LoopStage


@dataclass(frozen=True)
class Scatter(LoopStage):
    """The first `depth` loops go through the updates in order. The others cover one slice."""

    depth: int
    is_wanted: Expr

    @property
    def values(self) -> list[Expr]:
        return [*super().values, self.is_wanted]

    def rewritten(self, change: Callable[[Expr], Expr], move: Callable[[Array], Array]) -> Self:
        return replace(super().rewritten(change, move), is_wanted=change(self.is_wanted))


@dataclass(frozen=True)
class Sort(LoopStage):
    """Batcher's network along the last loop: the interpreter's, so the two agree whatever the comparator answers.

    In each of its passes, the stores put an element and the one `distance` further on in order, if the element's
    position has the `wanted` value in one `bit`.
    """

    distance: Expr
    bit: Expr
    wanted: Expr


@dataclass(frozen=True)
class Selection(LoopStage):
    """Top-k along the last loop. A candidate is carried past each `place` of the best, and may change with it."""

    place: Loop
    candidate: tuple[Expr, ...]
    carried: tuple[Expr, ...]
    """The symbols for what arrives at a place."""
    carried_on: tuple[Expr, ...]
    is_misplaced: Expr
    """Whether the place breaks the order of the best."""
    may_enter: Expr
    """If the best are in order, a candidate for which this is false changes nothing."""
    is_nan: Expr
    """Only such a candidate can break the order."""

    @property
    def values(self) -> list[Expr]:
        return [*super().values, *self.candidate, *self.carried_on, self.is_misplaced, self.may_enter, self.is_nan]

    def rewritten(self, change: Callable[[Expr], Expr], move: Callable[[Array], Array]) -> Self:
        return replace(
            super().rewritten(change, move),
            candidate=tuple(map(change, self.candidate)),
            carried_on=tuple(map(change, self.carried_on)),
            is_misplaced=change(self.is_misplaced),
            may_enter=change(self.may_enter),
            is_nan=change(self.is_nan),
        )


Update = Scatter | Sort | Selection
