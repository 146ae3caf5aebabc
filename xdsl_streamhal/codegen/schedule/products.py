"""Other forms for two kinds of contraction: those of narrow integers, and those with few rows or few columns."""

from __future__ import annotations

import itertools

from xdsl_streamhal.codegen.kernel.expressions import (
    Expr,
    Loop,
    apply,
    bits_of,
    ceiling,
    constant,
    index,
    minimum,
    product,
    substitute,
)
from xdsl_streamhal.codegen.kernel.folds import Combiner, Fold, combine
from xdsl_streamhal.codegen.kernel.program import Array, Stage, Store, row_major
from xdsl_streamhal.codegen.llvm.processor import Processor
from xdsl_streamhal.codegen.schedule.contractions import factors, is_contiguous, is_unit, only_in
from xdsl_streamhal.codegen.schedule.costs import guess
from xdsl_streamhal.codegen.schedule.jamming import jammed

_FEW = 16
"""With so few rows, packing the other operand takes about as long as multiplying by it."""
_MIN_VECTORS_PER_DOT = 8
"""A shorter dot product spends its time adding up the lanes."""
_MIN_PAIRED_DEPTH = 8


def in_pairs(stage: Stage, fold: Fold, processor: Processor) -> tuple[Stage, Fold]:
    """x86 multiplies two pairs of `i16` and adds them in one instruction, so the depth is taken two steps at a time."""
    pair, (*outer, (variable, extent)) = factors(fold, stage.loops), fold.loops
    depth = extent.known or 0
    if not processor.is_x86 or pair is None or pair[0].type != "i32" or not all(map(_fits_i16, pair)):
        return stage, fold
    if depth < _MIN_PAIRED_DEPTH or (depth % 2 and outer):
        return stage, fold
    step, initial = Loop.over(depth // 2), fold.initial[0]
    halves = [[substitute(factor, {variable: step.variable * 2 + half}) for half in (0, 1)] for factor in pair]
    term = apply("mul_pairs", *(_joined(*each) for each in halves))
    if depth % 2:
        initial = apply("addi", initial, substitute(apply("muli", *pair), {variable: index(depth - 1)}))
    paired = combine([*outer, step], [Combiner("addi", term)], [initial])
    return stage.substituted({fold.results[0]: paired.results[0]}), paired


def _fits_i16(factor: Expr) -> bool:
    """A quantised number, with or without its zero point."""
    if factor.op in ("addi", "subi"):
        return all(_magnitude(each) <= 2**14 - 1 for each in factor.operands)
    return _magnitude(factor) < 2**15 or (factor.op == "extsi" and factor.operands[0].type == "i16")


def _magnitude(value: Expr) -> int:
    if value.known is not None:
        return abs(value.known)
    return 1 << bits_of(value.operands[0].type if value.op in ("extsi", "extui") else value.type)


def _joined(low: Expr, high: Expr) -> Expr:
    return apply("ori", apply("andi", low, constant(0xFFFF, "i32")), apply("shli", high, constant(16, "i32")))


def as_dot_products(stage: Stage, fold: Fold, processor: Processor) -> list[Stage] | None:
    """Stages with vectors along the depth, which read the large operand once, where it lies. None if that is no gain."""
    pair, depth = factors(fold, stage.loops), fold.loops[-1]
    if pair is None:
        return None
    lanes = processor.lanes(bits_of(pair[0].type))
    for large, small in (pair, pair[::-1]):
        many, few = only_in(large, small, stage.loops), only_in(small, large, stage.loops)
        count, size = product(loop.extent for loop in few).known, guess(product(loop.extent for loop in many))
        if count is None or not 0 < count <= min(_FEW, size) or guess(depth.extent) < _MIN_VECTORS_PER_DOT * lanes:
            continue
        # Columns that fill a vector waste nothing in a tile, and the large operand is then not packed either.
        if not is_contiguous(large, depth, lanes) or (2 * count > lanes and size <= count):
            continue
        before: list[Stage] = []
        if not is_unit(small, depth):
            loops = (*(loop for loop in stage.loops if loop.variable in small.free), *fold.loops)
            copy = Array(small.type, product(loop.extent for loop in loops))
            before.append(Stage(loops, (Store(copy, row_major(loops), small),)))
            replacement = {small: copy.load(row_major(loops))}
            stage, fold = stage.substituted(replacement), Fold.of(substitute(fold.expr, replacement))
        return [*before, _tiled(stage, fold, many[-1], few, processor)]
    return None


def _tiled(stage: Stage, fold: Fold, long: Loop, few: tuple[Loop, ...], processor: Processor) -> Stage:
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
