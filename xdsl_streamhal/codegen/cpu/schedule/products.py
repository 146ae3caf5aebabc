"""Other forms for some contractions: very deep ones, and those with few rows or columns."""

from __future__ import annotations

import itertools

from xdsl_streamhal.codegen.cpu.kernel.expressions import (
    Expr,
    Loop,
    apply,
    bits_of,
    ceiling,
    index,
    minimum,
    product,
    substitute,
)
from xdsl_streamhal.codegen.cpu.kernel.folds import Combiner, Fold, combine
from xdsl_streamhal.codegen.cpu.kernel.program import Array, LoopStage, Store, row_major
from xdsl_streamhal.codegen.cpu.llvm.processor import Processor
from xdsl_streamhal.codegen.cpu.schedule.contractions import factors, is_contiguous, is_unit, only_in
from xdsl_streamhal.codegen.cpu.schedule.costs import guess
from xdsl_streamhal.codegen.cpu.schedule.jamming import jammed

_FEW = 16
"""With so few rows, packing the other operand takes about as long as multiplying by it."""
_MIN_VECTORS_PER_DOT = 8
"""A shorter dot product spends its time adding up the lanes."""
_PART_DEPTH = 512
_MAX_PARTIAL_SUMS = 1 << 22


def in_parts(stage: LoopStage, fold: Fold) -> list[LoopStage] | None:
    """A batch of shallower contractions, whose panels fit the cache, and the stage that adds up their results."""
    (variable, extent), *inner = fold.loops
    depth, count, points = fold.length.known or 0, extent.known, guess(stage.points)
    if factors(fold, stage.loops) is None or depth <= 3 * _PART_DEPTH or not count:
        return None
    most = max(_PART_DEPTH * count // depth, 1)
    length = next((each for each in range(most, most // 2, -1) if count % each == 0), most)
    if count < 2 * length or count // length * points > _MAX_PARTIAL_SUMS:
        return None
    ((op, term),) = fold.combiners or []

    def summed(first: Expr, steps: int) -> Expr:
        step = Loop.over(steps)
        return combine([step, *inner], [Combiner(op, substitute(term, {variable: first + step.variable}))]).results[0]

    part = Loop.over(count // length)
    loops, initial = (part, *stage.loops), fold.initial[0]
    sums = Array(term.type, product(loop.extent for loop in loops))
    stages = [LoopStage(loops, (Store(sums, row_major(loops), summed(part.variable * length, length)),))]
    if rest := count % length:
        last = Array(term.type, stage.points)
        stages.append(LoopStage(stage.loops, (Store(last, row_major(stage.loops), summed(index(count - rest), rest)),)))
        initial = apply(op, initial, last.load(row_major(stage.loops)))
    total = combine([part], [Combiner(op, sums.load(row_major(loops)))], [initial])
    return [*stages, stage.substituted({fold.results[0]: total.results[0]})]


def as_dot_products(stage: LoopStage, fold: Fold, processor: Processor) -> list[LoopStage] | None:
    """Stages with vectors along the depth, which read the large operand once, in place. None if that is no gain."""
    pair, depth = factors(fold, stage.loops), fold.loops[-1]
    if pair is None or not any(each.term.op in ("mulf", "muli") for each in fold.combiners or ()):
        return None
    lanes, run = processor.lanes(bits_of(pair[0].type)), guess(depth.extent)
    if guess(fold.length) < _MIN_VECTORS_PER_DOT * lanes or (run % lanes and run < _MIN_VECTORS_PER_DOT * lanes):
        return None
    for large, small in (pair, pair[::-1]):
        many, few = only_in(large, small, stage.loops), only_in(small, large, stage.loops)
        count, size = product(loop.extent for loop in few).known, guess(product(loop.extent for loop in many))
        if count is None or not 0 < count <= min(_FEW, size):
            continue
        # A tile does not pack the large operand either, if the few can be its columns and fill most of a vector.
        if not is_contiguous(large, depth, lanes) or 4 * count > 3 * lanes * -(-count // lanes):
            continue
        before: list[LoopStage] = []
        if not is_unit(small, depth):
            loops = (*(loop for loop in stage.loops if loop.variable in small.free), *fold.loops)
            copy = Array(small.type, product(loop.extent for loop in loops))
            before.append(LoopStage(loops, (Store(copy, row_major(loops), small),)))
            replacement = {small: copy.load(row_major(loops))}
            stage, fold = stage.substituted(replacement), Fold.of(substitute(fold.expr, replacement))
        return [*before, _tiled(stage, fold, many[-1], few, processor)]
    return None


def _tiled(stage: LoopStage, fold: Fold, long: Loop, few: tuple[Loop, ...], processor: Processor) -> LoopStage:
    """A tile at an edge repeats its last row or column."""
    most, length = (4 if processor.vector_registers >= 32 else 3), few[-1].extent.known or 1
    sizes = {long: 4, few[-1]: -(-length // -(-length // most))}
    groups = {loop: Loop.over(ceiling(loop.extent, size)) for loop, size in sizes.items()}
    copies = [
        {
            loop.variable: minimum(groups[loop].variable * size + offset, loop.extent - 1)
            for (loop, size), offset in zip(sizes.items(), offsets, strict=True)
        }
        for offsets in itertools.product(*map(range, sizes.values()))
    ]
    order = [*(loop for loop in stage.loops if loop not in few), *few]
    return jammed(stage, fold, [groups.get(loop, loop) for loop in order], copies)
