"""Which arrays a step reads. An export leaves out the weights that are read only to be packed."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl_streamhal.codegen.cpu.kernel.expressions import Expr, symbol, walk
from xdsl_streamhal.codegen.cpu.kernel.program import Array
from xdsl_streamhal.codegen.cpu.schedule.contractions import Contraction
from xdsl_streamhal.codegen.cpu.schedule.stages import Step


def arrays_in(*roots: Expr) -> list[Array]:
    return [*dict.fromkeys(each.detail for each in walk(*roots) if each.op in ("load", "address"))]


def reads_of(step: Step, packed_word: int | None) -> Iterator[tuple[Array, int | None]]:
    """The arrays of a right operand that is kept packed come with its word."""
    stage, roots = step.stage, list[Expr]()
    if packed_word is not None and isinstance(step, Contraction):
        yield from ((array, packed_word) for array in arrays_in(step.right))
        stage, roots = stage.substituted({step.fold.results[0]: symbol(step.type)}), [step.left, *step.fold.initial]
    yield from ((array, None) for array in arrays_in(*roots, *stage.expressions))
