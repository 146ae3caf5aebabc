"""Rewrites a stage into stages that each run well as one loop nest or one contraction.

A reduction runs in the outermost loop in which its value is fixed. That fuses a row's sum with the row's results. Where
no loop order allows that, the reduction gets a stage of its own.
"""

from __future__ import annotations

import math

from xdsl_streamhal.codegen.cpu.kernel.expressions import (
    TRUE,
    Expr,
    Loop,
    ceiling,
    compare,
    minimum,
    product,
    stride,
    substitute,
    walk,
)
from xdsl_streamhal.codegen.cpu.kernel.folds import Combiner, Fold, combine, folds_in
from xdsl_streamhal.codegen.cpu.kernel.program import Array, Kernel, LoopStage, Store, loads_in, row_major
from xdsl_streamhal.codegen.cpu.kernel.updates import Update
from xdsl_streamhal.codegen.cpu.llvm.processor import Processor
from xdsl_streamhal.codegen.cpu.schedule.attention import BlockedAttention, as_attention
from xdsl_streamhal.codegen.cpu.schedule.contractions import Contraction, best_contraction, factors
from xdsl_streamhal.codegen.cpu.schedule.costs import guess
from xdsl_streamhal.codegen.cpu.schedule.nests import Nest, scalar_nest, schedule_nest, vector_loop
from xdsl_streamhal.codegen.cpu.schedule.products import as_dot_products, in_parts
from xdsl_streamhal.codegen.cpu.schedule.short_rows import as_long_rows
from xdsl_streamhal.codegen.cpu.schedule.updates import InOrder, schedule_update

Step = Nest | Contraction | BlockedAttention | InOrder

_FEW_ROWS = 16
_POINTS_PER_PART = 16384
_STREAMS = 16
"""How many rows a hardware prefetcher follows at once."""
_MIN_PARTS = 4
_MIN_SPLIT_LOOP = 8


def schedule_kernel(kernel: Kernel, processor: Processor) -> list[Step]:
    """It may add to the kernel's requirements."""
    steps, pending = list[Step](), list(kernel.stages)
    while pending:
        others = [*(step.stage for step in steps), *pending[3:]]
        are_plain = len(pending) > 2 and not any(isinstance(each, Update) for each in pending[:3])
        if are_plain and (found := as_attention(pending[0], pending[1], pending[2], others)):
            steps += [*(step for stage in found[0] for step in schedule(stage, processor)), found[1]]
            conditions = dict.fromkeys(compare("eq", *sizes) for sizes in found[2])
            kernel.requirements += [each for each in conditions if each is not TRUE and each not in kernel.requirements]
            del pending[:3]
        else:
            steps += schedule(pending.pop(0), processor)
    return steps


def schedule(stage: LoopStage, processor: Processor, may_cut: bool = True) -> list[Step]:
    if isinstance(stage, Update):
        return [schedule_update(stage, processor)]
    stage = _without_divisions(stage)
    variables = {loop.variable for loop in stage.loops}
    folds = [expr for expr in folds_in(*stage.values) if expr.free <= variables]
    stand_alone = any(_wants_own_stage(expr, stage, processor) for expr in folds)
    for expr in folds:
        is_only = len(folds) == 1 and expr.free == variables
        if not is_only and (stand_alone or not _is_well_placed(expr, stage)):
            producer, stage = _extract(expr, stage)
            return schedule(producer, processor) + schedule(stage, processor)
    if len(folds) == 1 and stand_alone:
        if dots := as_dot_products(stage, Fold.of(folds[0]), processor):
            return [*(schedule_nest(each, processor) for each in dots[:-1]), scalar_nest(dots[-1])]
        if may_cut and (parts := in_parts(stage, Fold.of(folds[0]))):
            return [step for part in parts for step in schedule(part, processor, may_cut=False)]
        if contraction := best_contraction(stage, Fold.of(folds[0]), processor):
            return [contraction]
        if may_cut and (length := _part_length(folds[0], stage, processor)):
            first, stage = _cut(Fold.of(folds[0]), stage, length)
            return [schedule_nest(first, processor), *schedule(stage, processor, may_cut=False)]
    return [schedule_nest(each, processor) for each in as_long_rows(stage, processor) or [stage]]


def _loops_of(expr: Expr, stage: LoopStage) -> tuple[Loop, ...]:
    return tuple(loop for loop in stage.loops if loop.variable in expr.free)


def _is_well_placed(fold: Expr, stage: LoopStage) -> bool:
    loops = _loops_of(fold, stage)
    return loops == stage.loops or (bool(loops) and loops == stage.loops[: len(loops)])


def _wants_own_stage(fold: Expr, stage: LoopStage, processor: Processor) -> bool:
    return factors(Fold.of(fold), stage.loops) is not None or _part_length(fold, stage, processor) > 0


def _extract(fold: Expr, stage: LoopStage) -> tuple[LoopStage, LoopStage]:
    """A stage that stores the fold's results, and the given stage reading them."""
    loops = _loops_of(fold, stage)
    stores = {result: _temporary(result, loops) for result in Fold.of(fold).results}
    loads = {result: store.array.load(store.position) for result, store in stores.items()}
    return LoopStage(loops, tuple(stores.values())), stage.substituted(loads)


def _temporary(value: Expr, loops: tuple[Loop, ...]) -> Store:
    return Store(Array(value.type, product(loop.extent for loop in loops)), row_major(loops), value)


def _part_length(expr: Expr, stage: LoopStage, processor: Processor) -> int:
    """Into parts of which length to cut the fold's outermost loop, or 0.

    Few long sums would leave cores idle. A sum down long columns would jump through memory; cut up, it streams.
    """
    fold, loops = Fold.of(expr), _loops_of(expr, stage)
    if fold.combiners is None or any(loop.extent.free for loop in fold.loops):
        return 0
    results = math.prod(guess(loop.extent) for loop in loops)
    outermost, *inner = fold.loops
    per_step = max(math.prod(guess(loop.extent) for loop in inner), 1)
    if vector_loop(LoopStage(loops, tuple(_temporary(result, loops) for result in fold.results)), processor):
        if not _walks_down_columns(fold, loops):
            return 0
        length = max(_STREAMS // per_step, _POINTS_PER_PART // 4 // max(results * per_step, 1), 1)
    elif results < _FEW_ROWS:
        length = max(_POINTS_PER_PART // per_step, 1)
    else:
        return 0
    extent = outermost.extent.known
    return length if extent is None or (extent >= _MIN_PARTS * length and extent * per_step > 4 * _STREAMS) else 0


def _walks_down_columns(fold: Fold, loops: tuple[Loop, ...]) -> bool:
    """Whether each step reads a fresh row for all results. The parts' results then take less memory than that."""
    outermost, *inner = fold.loops
    variables = {loop.variable for loop in loops}
    steps = [stride(load.operands[0], outermost.variable) for load in loads_in(*fold.updates) if variables <= load.free]
    is_row = any(step is not None and (step.known is None or step.known >= guess(loops[-1].extent)) for step in steps)
    return is_row and all(loop.extent.known is not None for loop in inner)


def _cut(fold: Fold, stage: LoopStage, length: int) -> tuple[LoopStage, LoopStage]:
    """A stage that reduces each part, and the given stage reducing the parts' results."""
    combiners = fold.combiners or []
    outermost, *inner = fold.loops
    part, step = Loop.over(ceiling(outermost.extent, length)), Loop.over(length)
    if outermost.extent.known is None or outermost.extent.known % length:
        step = Loop(step.variable, minimum(length, outermost.extent - part.variable * length))
    moved = {outermost.variable: part.variable * length + step.variable}
    partial = combine([step, *inner], [Combiner(op, substitute(term, moved)) for op, term in combiners])
    loops = (part, *stage.loops)
    stores = tuple(_temporary(result, loops) for result in partial.results)
    terms = [Combiner(each.op, store.array.load(store.position)) for each, store in zip(combiners, stores, strict=True)]
    total = combine([part], terms, fold.initial)
    return LoopStage(loops, stores), stage.substituted(dict(zip(fold.results, total.results, strict=True)))


def _without_divisions(stage: LoopStage) -> LoopStage:
    """IREE merges loops and divides the index to get them back. Splitting them again makes accesses linear."""
    for expr in walk(*stage.values):
        if expr.op not in ("divui", "remui") or not (divisor := expr.operands[1].known):
            continue
        for place, (variable, extent) in enumerate(stage.loops):
            if variable is not expr.operands[0] or not extent.known or extent.known % divisor:
                continue
            if 1 < divisor < extent.known and (divisor >= _MIN_SPLIT_LOOP // 2 or place < len(stage.loops) - 1):
                outer, inner = Loop.over(extent.known // divisor), Loop.over(divisor)
                loops = (*stage.loops[:place], outer, inner, *stage.loops[place + 1 :])
                return _without_divisions(
                    stage.substituted({variable: outer.variable * divisor + inner.variable}, loops)
                )
    return stage
