"""The task of attention. An item of work is a few vectors of queries against all keys, a block of keys at a time.

Scores and results are kept transposed, with the queries along the vectors. So the softmax needs no shuffle, keys and
values are read where they lie, and a block's scores never leave the first cache. Whenever the highest score so far
rises, the sums are scaled down to match.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from xdsl_streamhal.codegen.cpu.emit import vector_math
from xdsl_streamhal.codegen.cpu.emit.evaluator import NOWHERE, Point
from xdsl_streamhal.codegen.cpu.emit.nests import Span, emit_loops
from xdsl_streamhal.codegen.cpu.emit.tasks import Job, Task, digits
from xdsl_streamhal.codegen.cpu.emit.tiles import DepthLoop, Tile, TileShape, multiply_tile
from xdsl_streamhal.codegen.cpu.kernel.expressions import (
    Expr,
    Loop,
    apply,
    ceiling,
    index,
    product,
    stride,
    substitute,
    symbol,
)
from xdsl_streamhal.codegen.cpu.kernel.program import Array, Store
from xdsl_streamhal.codegen.cpu.llvm.builder import Value, Variable
from xdsl_streamhal.codegen.cpu.llvm.types import F32
from xdsl_streamhal.codegen.cpu.schedule.attention import BlockedAttention
from xdsl_streamhal.codegen.cpu.schedule.costs import guess

_TILE_ROWS = 6
_BLOCK_KEYS = 16 * _TILE_ROWS
_LOWEST_FINITE = -3.4028234663852886e38


def emit_attention(task: Task, plan: BlockedAttention) -> Job:
    return _AttentionTask(task, plan).emit()


class _AttentionTask:
    def __init__(self, task: Task, plan: BlockedAttention) -> None:
        self.task, self.plan, self.function, self.evaluator = task, plan, task.function, task.evaluator
        processor = task.evaluator.processor
        lanes, most = processor.lanes(32), (processor.vector_registers - 1) // (_TILE_ROWS + 1)
        self.shape = TileShape("f32", lanes, min(most, -(-guess(plan.queries.extent) // lanes)), "mulf")
        self.width, self.first_query = self.shape.tile_columns, symbol()
        self.vector, outputs = F32.times(self.width), plan.outputs.extent + _TILE_ROWS
        rows = (plan.features.extent, index(_BLOCK_KEYS), outputs, outputs)
        self.queries, self.scores, self.sums, self.added = (Array("f32", each * self.width) for each in rows)

    def emit(self) -> Job:
        plan, task, function, value = self.plan, self.task, self.function, self.evaluator.value
        for array in (self.queries, self.scores, self.sums, self.added):
            task.reserve(array)
        counts = [*(loop.extent for loop in plan.batch), ceiling(plan.queries.extent, self.width)]
        radices = [*map(value, counts)]
        self.evaluator.hoist([plan.score, plan.value, plan.keys.extent, plan.outputs.extent], NOWHERE)
        with task.items() as item:
            *batch, block = digits(item, radices)
            first = block * self.width
            queries = Span(plan.queries.variable, first, (value(plan.queries.extent) - first).min(self.width))
            point = NOWHERE.bind([*(loop.variable for loop in plan.batch), self.first_query], [*batch, first])
            for array in (self.queries, self.sums):
                function.set_bytes(self.evaluator.pointer(array), 0, value(array.byte_length))
            store = Store(self.queries, self._place(plan.features.variable), plan.query)
            emit_loops(self.evaluator, [self._whole(plan.features), queries], [store], point)
            highest, total = (function.variable(function.constant(each, self.vector)) for each in (-math.inf, 0))
            with function.loop(0, value(plan.keys.extent), _BLOCK_KEYS) as start, self.evaluator.scope():
                keys = Span(plan.keys.variable, start, (value(plan.keys.extent) - start).min(_BLOCK_KEYS))
                self._score(point, keys, queries)
                self._weigh(point, keys, self._exponentiate(keys.length, highest, total))
            self._finish(point, queries, highest.get(), total.get())
        depth = plan.features.extent + plan.outputs.extent + 16
        return Job(task, product(counts), product(counts) * plan.keys.extent * depth * self.shape.tile_vectors // 5)

    def _place(self, row: Expr) -> Expr:
        return row * self.width + self.plan.queries.variable - self.first_query

    def _whole(self, loop: Loop) -> Span:
        return Span(loop.variable, self.function.constant(0), self.evaluator.value(loop.extent))

    @contextmanager
    def _rows(self, count: Value, *arrays: Array) -> Iterator[Sequence[Value]]:
        with self.function.loop(0, count) as row:
            yield [self.evaluator.pointer(each).offset(row * self.width, F32) for each in arrays]

    def _multiply(self, left: Expr, point: Point, rows: Span, depth: Span, right: Array, sums: Array) -> None:
        """The last tile repeats the last row."""
        position, pointer = left.operands[0], self.evaluator.pointer
        loop = DepthLoop(depth.length, self.evaluator.value(stride(position, depth.variable) or index(0)))
        with self.function.loop(0, rows.length, _TILE_ROWS) as first, self.evaluator.scope():
            numbers = (rows.start + (first + each).min(rows.length - 1) for each in range(_TILE_ROWS))
            points = (point.bind([rows.variable, depth.variable], [each, depth.start]) for each in numbers)
            starts = [self.evaluator.address(left.detail, position, each) for each in points]
            target = pointer(sums).offset(first * self.width, F32)
            tile = Tile(starts, [loop], pointer(right), first.like(1), target, first.like(self.width), [])
            multiply_tile(self.shape, tile, self.shape.tile_vectors)

    def _score(self, point: Point, keys: Span, queries: Span) -> None:
        plan, first_key = self.plan, symbol()
        self._multiply(plan.key, point, keys, self._whole(plan.features), self.queries, self.scores)
        place, (initial,) = self._place(keys.variable - first_key), plan.scoring.initial
        dot = self.scores.load(place)
        is_plain = initial.op == "constant" and initial.detail == 0
        score = substitute(plan.score, {plan.scoring.results[0]: dot if is_plain else apply("addf", dot, initial)})
        if score is not dot:
            emit_loops(
                self.evaluator,
                [keys, queries],
                [Store(self.scores, place, score)],
                point.bind([first_key], [keys.start]),
            )

    def _exponentiate(self, count: Value, highest: Variable, total: Variable) -> Value:
        """Turns the block's scores into weights. Gives the factor for all that came before."""
        before = highest.get().max(_LOWEST_FINITE)
        with self._rows(count, self.scores) as (row,):
            highest.set(highest.get().max(row.load(self.vector)))
        top = highest.get().max(_LOWEST_FINITE)
        factor = vector_math.exp_of_negative(before - top)
        total.set(total.get() * factor)
        with self._rows(count, self.scores) as (row,):
            row.store(weight := vector_math.exp_of_negative(row.load(self.vector) - top))
            total.set(total.get() + weight)
        return factor

    def _weigh(self, point: Point, keys: Span, factor: Value) -> None:
        outputs = self._whole(self.plan.outputs)
        self._multiply(self.plan.value, point, outputs, keys, self.scores, self.added)
        with self._rows(outputs.length, self.sums, self.added) as (sums, added):
            sums.store(sums.load(self.vector) * factor + added.load(self.vector))

    def _finish(self, point: Point, queries: Span, highest: Value, total: Value) -> None:
        plan, outputs = self.plan, self._whole(self.plan.outputs)
        is_zero = highest.equals(-math.inf) if plan.zero_if == "hidden" else ~(total > 0)
        is_zero &= -(plan.zero_if is not None)
        scale = (is_zero | (self.evaluator.value(plan.keys.extent).equals(0))).select(
            total.like(0), total.like(1) / total
        )
        with self._rows(outputs.length, self.sums) as (row,):
            row.store(is_zero.select(0, row.load(self.vector) * scale))
        result = apply("addf", self.sums.load(self._place(outputs.variable)), *plan.weighing.initial)
        emit_loops(
            self.evaluator, [queries, outputs], plan.stage.substituted({plan.weighing.results[0]: result}).stores, point
        )
