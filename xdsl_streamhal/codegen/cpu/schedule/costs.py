"""Rough costs, by which the schedule chooses."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl_streamhal.codegen.cpu.kernel.expressions import Expr, Loop, bits_of, index, is_float, product, stride, walk
from xdsl_streamhal.codegen.cpu.kernel.folds import Fold
from xdsl_streamhal.codegen.cpu.kernel.program import LoopStage, loads_in
from xdsl_streamhal.codegen.cpu.llvm.processor import Processor

NEAR_STRIDE = 4
"""Elements this close together are loaded as one wide vector and shuffled."""

HEAVY = 20
"""From this many instructions on, an expression is worth keeping, and not worth much unrolling."""

_GUESSED_EXTENT = 480
_POLYNOMIALS = ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "tanh", "erf", "sin", "cos")
_LIBRARY_CALLS = ("tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "asinh", "acosh", "atanh", "erfc", "cbrt")
_INSTRUCTIONS = {
    **dict.fromkeys(("constant", "argument", "symbol", "sum", "result", "fold"), 0),
    **dict.fromkeys(("load", "keep"), 3),
    **dict.fromkeys(("divf", "sqrt", "maximumf", "minimumf"), 6),
    **dict.fromkeys((*_POLYNOMIALS, "divsi", "divui", "remsi", "remui"), 20),
    **dict.fromkeys((*_LIBRARY_CALLS, "remf"), 300),
    "powf": 70,
}
_INSTRUCTION_LANES_PER_NANOSECOND = 32


def guess(extent: Expr) -> int:
    """The extent, or for a dynamic one a typical value."""
    if extent.known is not None:
        return extent.known
    return (
        guess(extent.operands[0]) * guess(extent.operands[1])
        if extent.op == "muli"
        else min(_GUESSED_EXTENT, extent.bounds[1])
    )


def instructions(*roots: Expr, varying_with: Expr | None = None) -> int:
    return sum(
        _INSTRUCTIONS.get(each.op, 1) for each in walk(*roots) if varying_with is None or varying_with in each.free
    )


def work(stage: LoopStage) -> Expr:
    """Nanoseconds on one core. A node runs once for each point of the loops on which it depends."""
    nodes = list(walk(*stage.values))
    variables = [expr for expr in nodes if expr.extent is not None]
    total = stage.points * 3 * len(stage.stores)
    for expr in nodes:
        total += product(each.extent or index(1) for each in variables if each in expr.free) * _INSTRUCTIONS.get(
            expr.op, 1
        )
    return total // _INSTRUCTION_LANES_PER_NANOSECOND


def native_lanes(processor: Processor, values: Sequence[Expr]) -> int:
    """How many of the widest elements among these values fill a register."""
    data = [expr for expr in walk(*values) if is_float(expr.type) or expr.op in ("load", "result")]
    return processor.lanes(max(bits_of(expr.type) for expr in [*values, *data]))


def access_cost(position: Expr, variable: Expr, lanes: int) -> int:
    """The instructions that it takes to move a vector of the elements along a loop."""
    step = stride(position, variable)
    if step is None or step.known is None or abs(step.known) > NEAR_STRIDE:
        return lanes + 1
    return max(2 * abs(step.known) - 1, 1)


def cost_per_point(roots: Sequence[Expr], loop: Loop, lanes: int) -> float:
    """What the expressions cost for each point if this loop is the vector."""
    extent = max(guess(loop.extent), 1)
    per_vector = 1 + sum(access_cost(load.operands[0], loop.variable, min(lanes, extent)) for load in loads_in(*roots))
    return per_vector * -(-extent // lanes) / extent


def inner_vector(fold: Fold, lanes: int) -> tuple[Loop | None, float]:
    """Which of a fold's own loops is best made a vector, if any, and the cost of a point of the fold then."""
    best: tuple[Loop | None, float] = (None, 1.0 + len(loads_in(*fold.updates)))
    if fold.combiners:
        final_shuffles = 8 / max(guess(fold.length), 1)
        for loop in fold.loops:
            cost = cost_per_point(fold.updates, loop, lanes) + final_shuffles
            best = (loop, cost) if cost <= best[1] else best
    return best
