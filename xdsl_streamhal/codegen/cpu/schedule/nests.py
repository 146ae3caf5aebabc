"""The schedule of a stage that is no contraction: its loop order, its vector, and its blocks."""

from __future__ import annotations

from dataclasses import dataclass, field

from xdsl_streamhal.codegen.cpu.kernel.expressions import (
    Expr,
    Loop,
    bits_of,
    index,
    is_float,
    maximum,
    minimum,
    stride,
    substitute,
    walk,
)
from xdsl_streamhal.codegen.cpu.kernel.folds import Fold, folds_in
from xdsl_streamhal.codegen.cpu.kernel.program import Array, LoopStage, loads_in
from xdsl_streamhal.codegen.cpu.llvm.processor import Processor
from xdsl_streamhal.codegen.cpu.schedule import costs
from xdsl_streamhal.codegen.cpu.schedule.contractions import is_unit
from xdsl_streamhal.codegen.cpu.schedule.jamming import with_shared_windows

_POINTS_PER_BLOCK = 4096
_MIN_VECTOR_BLOCK = 256
_MAX_KEPT_ROW = 1 << 20
_MIN_TRANSPOSED = 8
_MAX_TRANSPOSED_LOADS = 4
_TRANSPOSED_BLOCK = (256, 64)
TILE_PITCH = 80
"""Rows of a tile that lay a power of two apart would compete for a few sets of the cache."""


@dataclass(frozen=True)
class Nest:
    stage: LoopStage
    """With its loops in the order in which they run."""
    is_vector: bool
    """Whether the innermost loop runs as vectors. If not, the reductions within it do."""
    blocks: tuple[Expr, ...]
    """How far a thread goes along each loop in one item of work."""
    transposed: dict[Expr, Array] = field(default_factory=dict[Expr, Array])
    """The loads that are contiguous along the last loop but one, and the tiles through which they are read."""
    rows: tuple[Array, ...] = ()
    """Scratch memory for what a reduction keeps of a row."""
    repeats_points: bool = False


def vector_loop(stage: LoopStage, processor: Processor) -> Loop | None:
    """The loop that is best made a vector; None if it is better to vectorise the reductions within each point."""
    if not stage.loops:
        return None
    variables = {loop.variable for loop in stage.loops}
    every_fold = folds_in(*stage.values)
    folds = [Fold.of(each) for each in every_fold if variables <= each.free]
    if not folds:
        return stage.loops[-1]
    lanes = costs.native_lanes(processor, stage.values)

    def cost(loop: Loop) -> float:
        inside = sum(costs.cost_per_point(fold.updates, loop, lanes) * costs.guess(fold.length) for fold in folds)
        return inside + sum(costs.access_cost(store.position, loop.variable, lanes) for store in stage.stores) / lanes

    # A reduction over a whole row fixes the order of the loops.
    best = min(reversed(stage.loops), key=cost) if len(folds) == len(every_fold) else stage.loops[-1]
    scalar_cost = sum(costs.inner_vector(fold, lanes)[1] * costs.guess(fold.length) for fold in folds)
    return best if cost(best) <= scalar_cost + len(stage.stores) else None


def schedule_nest(stage: LoopStage, processor: Processor) -> Nest:
    vector = vector_loop(stage, processor)
    if vector is not None:
        stage = LoopStage((*(loop for loop in stage.loops if loop != vector), vector), stage.stores)
        if not folds_in(*stage.values) and (nest := _transposing(stage)):
            return nest
        if shared := with_shared_windows(stage):
            return Nest(shared, True, _blocks(shared, True), repeats_points=True)
    blocks = _blocks(stage, vector is not None)
    stage, rows = _keeping_rows(stage)
    return Nest(stage, vector is not None, blocks, rows=rows)


def scalar_nest(stage: LoopStage) -> Nest:
    """The loops as they stand, with vectors in the reductions only."""
    return Nest(stage, False, _blocks(stage, False))


def _blocks(stage: LoopStage, is_vector: bool) -> tuple[Expr, ...]:
    """Blocks of a few thousand points, from the innermost loop outwards."""
    folds = folds_in(*stage.values)
    # A row is not cut up if a reduction is computed once for all of it.
    row_depths = [sum(loop.variable in fold.free for loop in stage.loops) for fold in folds]
    whole_from = min((depth for depth in row_depths if depth), default=len(stage.loops))
    inside = index(1)
    for fold, depth in zip(folds, row_depths, strict=True):
        if depth == len(stage.loops):
            inside += costs.guess(Fold.of(fold).length)
    inside = index(1 << ((inside.known or 1).bit_length() - 1))

    blocks: list[Expr] = []
    for depth, (_, extent) in reversed(list(enumerate(stage.loops))):
        wanted = maximum(index(_POINTS_PER_BLOCK) // inside, _MIN_VECTOR_BLOCK if is_vector and not blocks else 1)
        is_short = extent.known is not None and wanted.known is not None and 2 * extent.known <= 3 * wanted.known
        blocks.append(maximum(extent if depth >= whole_from or is_short else minimum(wanted, extent), 1))
        inside *= blocks[-1]
    return tuple(reversed(blocks))


def _transposing(stage: LoopStage) -> Nest | None:
    *outer, columns = stage.loops
    if costs.guess(columns.extent) < _MIN_TRANSPOSED:
        return None
    far = [load for load in loads_in(*stage.values) if _is_far(load, columns) and bits_of(load.type) in (8, 16, 32, 64)]
    for rows in reversed(outer):
        loads = [load for load in far if is_unit(load, rows)][:_MAX_TRANSPOSED_LOADS]
        if loads and costs.guess(rows.extent) >= _MIN_TRANSPOSED:
            others = [loop for loop in outer if loop != rows]
            height, width = _TRANSPOSED_BLOCK
            tiles = {load: Array(load.type, index(height * TILE_PITCH)) for load in loads}
            blocks = (*(index(1) for _ in others), index(height), index(width))
            return Nest(LoopStage((*others, rows, columns), stage.stores), True, blocks, tiles)
    return None


def _is_far(load: Expr, loop: Loop) -> bool:
    step = stride(load.operands[0], loop.variable)
    return step is not None and not step.free and (step.known is None or abs(step.known) > costs.NEAR_STRIDE)


def _keeping_rows(stage: LoopStage) -> tuple[LoopStage, tuple[Array, ...]]:
    """What a reduction over a row computes at some cost, and the row's results need again, is kept: softmax's `exp`."""
    if not stage.loops:
        return stage, ()
    column = stage.loops[-1]
    for expr in folds_in(*stage.values):
        fold = Fold.of(expr)
        if len(fold.loops) != 1 or column.variable in expr.free or fold.loops[0].extent is not column.extent:
            continue
        if (
            any(loop.variable not in expr.free for loop in stage.loops[:-1])
            or costs.guess(column.extent) > _MAX_KEPT_ROW
        ):
            continue
        variable, needed = fold.loops[0].variable, set(walk(*stage.values))
        for term in reversed(list(walk(*fold.updates))):
            if not is_float(term.type) or costs.instructions(term, varying_with=variable) < costs.HEAVY:
                continue
            again = substitute(term, {variable: column.variable})
            if again in needed:
                row = Array(term.type, column.extent)
                kept = {again: row.load(column.variable), term: row.keep(variable, term)}
                changed = stage.substituted(kept)
                if any(each.op == "keep" for each in walk(*changed.values)):
                    return changed, (row,)
    return stage, ()
