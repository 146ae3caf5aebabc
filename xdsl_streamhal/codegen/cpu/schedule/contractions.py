"""Recognises sums of products in which each factor is used many times: matmuls and convolutions of any layout.

Such a stage is `out[batch, row, column] = epilogue(sum over depth of left[batch, row, depth] * right[batch, depth,
column])`. Rows, depth and batch may each be several loops; the columns are one, and lie along the vectors.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl_streamhal.codegen.cpu.kernel.expressions import Expr, Loop, bits_of, bytes_of, index, product, stride
from xdsl_streamhal.codegen.cpu.kernel.folds import Fold
from xdsl_streamhal.codegen.cpu.kernel.program import LoopStage, is_fixed, loads_in
from xdsl_streamhal.codegen.cpu.llvm.processor import Processor
from xdsl_streamhal.codegen.cpu.schedule.costs import access_cost, cost_per_point, guess

_MULTIPLICATION = {"addf": ("mulf",), "addi": ("muli", "mul_pairs", "dot_mixed_bytes", "dot_signed_bytes")}
_MIN_DEPTH = 4
_SHALLOW = 8
"""Up to this depth a plain loop nest is faster, unless it would have to gather its vectors."""
_NEAR_ELEMENTS = 64
_MAX_TILE_ROWS = 8
"""Each row needs an address in a general register."""
_BUSY_ACCUMULATORS = 8
"""With fewer, the multipliers wait for their own results."""


@dataclass(frozen=True)
class Contraction:
    stage: LoopStage
    fold: Fold
    left: Expr
    right: Expr
    batch: tuple[Loop, ...]
    rows: tuple[Loop, ...]
    column: Loop
    lanes: int
    tile_rows: int
    tile_vectors: int

    @property
    def type(self) -> str:
        return self.left.type

    @property
    def tile_columns(self) -> int:
        return self.tile_vectors * self.lanes

    @property
    def last_vectors(self) -> int:
        """How many vectors of the last panel hold columns."""
        return -(-((self.column.extent.known or 0) % self.tile_columns) // self.lanes) or self.tile_vectors

    @property
    def term(self) -> Expr:
        return next(combiner.term for combiner in self.fold.combiners or ())

    @property
    def row_count(self) -> Expr:
        return product(loop.extent for loop in self.rows)

    @property
    def left_is_contiguous(self) -> bool:
        return is_contiguous(self.left, self.fold.loops[-1], self.lanes)

    @property
    def stages_right(self) -> bool:
        """A right operand that is both computed and transposed is computed first, along its own rows."""
        if self.right.op == "load" or is_contiguous(self.right, self.column, self.lanes):
            return False
        return is_contiguous(self.right, self.fold.loops[-1], self.lanes)

    @property
    def packs_left(self) -> bool:
        """The tile reads plain rows where they lie; what is computed, or spread over memory, is copied first."""
        if self.left.op != "load":
            return True
        steps = [stride(self.left.operands[0], loop.variable) for loop in self.fold.loops]
        if any(step is None or step.free for step in steps):
            return True
        return steps[-1] is None or steps[-1].known not in range(1, _NEAR_ELEMENTS + 1)

    @property
    def transposed_depth(self) -> int:
        """How many of the innermost depth loops form one contiguous run of a transposed right operand."""
        if self.right.op != "load" or stride(self.right.operands[0], self.column.variable) is None:
            return 0
        if is_unit(self.right, self.column):
            return 0
        loops = self.fold.loops
        for count, loop in enumerate(reversed(loops)):
            run = product(inner.extent for inner in loops[len(loops) - count :])
            if stride(self.right.operands[0], loop.variable) is not run:
                return count
        return len(loops)


def is_unit(operand: Expr, loop: Loop) -> bool:
    """Whether this is a load whose elements along the loop are adjacent."""
    step = stride(operand.operands[0], loop.variable) if operand.op == "load" else None
    return step is not None and step.known == 1


def is_contiguous(operand: Expr, loop: Loop, lanes: int) -> bool:
    """Whether vectors along the loop are cheap to come by."""
    return is_unit(operand, loop) or cost_per_point([operand], loop, lanes) < max(len(loads_in(operand)), 1)


def merged_loops(position: Expr, loops: Sequence[Loop]) -> list[tuple[Loop, Expr]]:
    """The loops of a linear index with their strides. Those that continue each other become one."""
    merged: list[tuple[Loop, Expr]] = []
    for loop in loops:
        step = stride(position, loop.variable) or index(0)
        if merged and merged[-1][1] is step * loop.extent:
            loop = Loop(loop.variable, merged.pop()[0].extent * loop.extent)
        merged.append((loop, step))
    return merged


def factors(fold: Fold, loops: Sequence[Loop]) -> tuple[Expr, Expr] | None:
    """The two factors, if the fold is a contraction within these loops."""
    combiners = fold.combiners
    if combiners is None or len(combiners) != 1 or guess(fold.length) < _MIN_DEPTH:
        return None
    ((op, term),) = combiners
    if (
        term.op not in _MULTIPLICATION.get(op, ())
        or bits_of(term.type) < 8
        or any(loop.extent.free for loop in fold.loops)
    ):
        return None
    left, right = term.operands
    if guess(fold.length) <= _SHALLOW and loops and all(_is_dense(factor, loops[-1]) for factor in term.operands):
        return None
    return (left, right) if only_in(left, right, loops) and only_in(right, left, loops) else None


def _is_dense(factor: Expr, loop: Loop) -> bool:
    return all(loop.variable not in load.free or is_unit(load, loop) for load in loads_in(factor))


def best_contraction(stage: LoopStage, fold: Fold, processor: Processor) -> Contraction | None:
    if (pair := factors(fold, stage.loops)) is None:
        return None
    plans = [*_candidates(stage, fold, pair, processor)]
    moves = {key: _moves(plan) for key, plan in {(each.left, each.column): each for each in plans}.items()}
    return min(plans, key=lambda each: _cycles(each, moves[each.left, each.column], processor))


def block_bytes(processor: Processor) -> int:
    """The size of the packed part of the right operand that a thread keeps in its L2 cache."""
    return processor.l2_bytes * 3 // 8


def only_in(operand: Expr, other: Expr, loops: Sequence[Loop]) -> tuple[Loop, ...]:
    return tuple(loop for loop in loops if loop.variable in operand.free and loop.variable not in other.free)


def _candidates(stage: LoopStage, fold: Fold, pair: tuple[Expr, Expr], processor: Processor) -> Iterator[Contraction]:
    lanes = processor.lanes(bits_of(pair[0].type))
    for left, right in (pair, pair[::-1]):
        rows = only_in(left, right, stage.loops)
        for column in only_in(right, left, stage.loops):
            batch = tuple(loop for loop in stage.loops if loop not in rows and loop != column)
            for vectors in range(1, min(-(-max(guess(column.extent), 1) // lanes), 4) + 1):
                # Besides the accumulators, registers hold a row of the right operand and one element of the left.
                most_rows = min((processor.vector_registers - vectors - 1) // vectors, _MAX_TILE_ROWS)
                for tile_rows in range(1, most_rows + 1):
                    yield Contraction(stage, fold, left, right, batch, rows, column, lanes, tile_rows, vectors)


def _moves(plan: Contraction) -> tuple[float, float, float]:
    """The cycles to move an element of the left operand, one of the right, and a vector of results, for any tile."""
    is_transposed = plan.transposed_depth or plan.stages_right
    per_right = 0.6 if is_transposed else cost_per_point([plan.right], plan.column, plan.lanes)
    per_left = (0.3 if plan.left_is_contiguous else 1.5) if plan.packs_left else 0
    per_result = sum(access_cost(store.position, plan.column.variable, plan.lanes) for store in plan.stage.stores)
    return per_left, 0.1 if is_fixed(plan.right) else per_right, per_result


def _cycles(plan: Contraction, moves: tuple[float, float, float], processor: Processor) -> float:
    batch, rows, depth = (
        math.prod(guess(loop.extent) for loop in loops) for loops in (plan.batch, plan.rows, plan.fold.loops)
    )
    columns = guess(plan.column.extent)
    panel_bytes = depth * plan.tile_columns * bytes_of(plan.type)
    panels = -(-columns // plan.tile_columns)

    from_far = 1.0 if panel_bytes > processor.l2_bytes * 0.6 else 0.15

    def panel(vectors: int) -> float:
        accumulators, loads = plan.tile_rows * vectors, plan.tile_rows + vectors
        step = max(accumulators, loads, _BUSY_ACCUMULATORS) / 2 + 0.05 * loads + from_far * vectors
        return depth * step + accumulators + 20

    multiplying = -(-rows // plan.tile_rows) * ((panels - 1) * panel(plan.tile_vectors) + panel(plan.last_vectors))

    per_left, per_right, per_result = moves
    blocks = -(-panels // max(block_bytes(processor) // max(panel_bytes, 1), 1))
    moving = (
        depth * columns * per_right + blocks * rows * depth * per_left + rows * columns * 1.5 * per_result / plan.lanes
    )
    return batch * (multiplying + moving)
