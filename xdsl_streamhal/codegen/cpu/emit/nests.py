"""The task of a loop nest. An item of work is one block of the loops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xdsl_streamhal.codegen.cpu.emit.arithmetic import llvm_type
from xdsl_streamhal.codegen.cpu.emit.evaluator import NOWHERE, Evaluator, Point
from xdsl_streamhal.codegen.cpu.emit.tasks import Job, Task, digits
from xdsl_streamhal.codegen.cpu.emit.transposes import transpose_block
from xdsl_streamhal.codegen.cpu.emit.vectors import vector_steps
from xdsl_streamhal.codegen.cpu.kernel.expressions import (
    Expr,
    bits_of,
    bytes_of,
    ceiling,
    index,
    product,
    stride,
    symbol,
    walk,
)
from xdsl_streamhal.codegen.cpu.kernel.folds import Fold, folds_in
from xdsl_streamhal.codegen.cpu.kernel.program import LoopStage, Store, loads_in
from xdsl_streamhal.codegen.cpu.llvm.builder import Value
from xdsl_streamhal.codegen.cpu.llvm.processor import CACHE_LINE_BYTES
from xdsl_streamhal.codegen.cpu.llvm.types import I1, I64, VOID
from xdsl_streamhal.codegen.cpu.schedule import costs
from xdsl_streamhal.codegen.cpu.schedule.nests import TILE_PITCH, Nest

_UNCACHED_BYTES = 6 << 20


class Span(NamedTuple):
    """A part of a loop."""

    variable: Expr
    start: Value
    length: Value


def emit_nest(task: Task, nest: Nest) -> Job:
    evaluator, stage = task.evaluator, nest.stage
    for array in (*nest.rows, *nest.transposed.values()):
        task.reserve(array)
    counts = [ceiling(loop.extent, block) for loop, block in zip(stage.loops, nest.blocks, strict=True)]
    # One transposed block after another goes along the rows of the source.
    order = list(range(len(counts)))
    order[-2:] = order[:-3:-1] if nest.transposed else order[-2:]
    radices = [evaluator.value(counts[place]) for place in order]
    evaluator.hoist([*nest.blocks, *stage.values], NOWHERE)
    with task.items() as item:
        spans: list[Span] = []
        numbers = digits(item, radices)
        for loop, block, count, place in zip(stage.loops, nest.blocks, counts, order, strict=True):
            size, extent, digit = evaluator.value(block), evaluator.value(loop.extent), numbers[place]
            if count.known == 1 or block is loop.extent:
                spans.append(Span(loop.variable, size.like(0), extent))
            else:
                divides = (loop.extent % block).known == 0
                spans.append(Span(loop.variable, digit * size, size if divides else size.min(extent - digit * size)))
        stores, point = _through_tiles(evaluator, nest, spans) if nest.transposed else (stage.stores, NOWHERE)
        if nest.transposed and (is_large := _outgrows_caches(evaluator, nest.stage)).known != 0:
            _emit_past_caches(evaluator, spans, stores[0], point, is_large)
        else:
            emit_loops(evaluator, spans, stores, point, nest.is_vector)
    return Job(task, product(counts), costs.work(stage))


def _outgrows_caches(evaluator: Evaluator, stage: LoopStage) -> Value:
    """Whether the only result is so large that it is better written straight to main memory."""
    (array, position, value), *others = stage.stores
    step, processor = stride(position, stage.loops[-1].variable), evaluator.processor
    fills_vectors = (
        costs.native_lanes(processor, [value]) == processor.lanes(bits_of(array.type)) and array.type != "i1"
    )
    if others or not processor.is_x86 or step is None or step.known != 1 or not fills_vectors:
        return evaluator.function.constant(0, I1)
    return evaluator.value(stage.points * bytes_of(array.type)) >= _UNCACHED_BYTES


def _emit_past_caches(evaluator: Evaluator, spans: Sequence[Span], store: Store, point: Point, is_large: Value) -> None:
    """Pieces of rows that cover whole cache lines are stored without reading those lines first."""
    function, (*outer, rows, columns) = evaluator.function, spans
    point = point.bind([span.variable for span in outer], [span.start for span in outer])
    lanes = evaluator.processor.lanes(bits_of(store.array.type))
    with evaluator.loop(point, rows.variable, rows.start, rows.start + rows.length) as row:
        first = evaluator.address(store.array, store.position, row.bind([columns.variable], [columns.start]))
        ends = first.cast("ptrtoint", I64) | columns.length * bytes_of(store.array.type)
        covers_lines = is_large & (ends % CACHE_LINE_BYTES).equals(0)
        with function.when(covers_lines), function.loop(0, columns.length, lanes) as offset, evaluator.scope():
            value = evaluator.value(store.value, row.along(columns.variable, columns.start + offset, lanes))
            first.offset(offset, value.type).store_uncached(value.broadcast(lanes))
        with function.when(~covers_lines), evaluator.scope():
            emit_loops(evaluator, [columns], [store], row)
    function.call("llvm.x86.sse.sfence", VOID)


def emit_loops(
    evaluator: Evaluator, spans: Sequence[Span], stores: Sequence[Store], point: Point, is_vector: bool = True
) -> None:
    """Loops, of which the innermost runs as vectors, around the stores."""
    if not spans:
        evaluator.store(stores, point)
        return
    values = [store.value for store in stores]
    evaluator.hoist([*values, *(store.position for store in stores)], point)
    variable, start, length = spans[0]
    if len(spans) > 1 or not is_vector:
        with evaluator.loop(point, variable, 0, length) as inner:
            emit_loops(
                evaluator, spans[1:], stores, point.bind([variable], [start + inner.values[variable]]), is_vector
            )
        return
    native = costs.native_lanes(evaluator.processor, values)
    for first, lanes in vector_steps(start, length, native * _registers_per_step(stores, variable, native), native):
        with evaluator.scope():
            evaluator.store(stores, point.along(variable, first, lanes))


def _registers_per_step(stores: Sequence[Store], variable: Expr, native: int) -> int:
    """Several registers at a time hide the latency of a long chain of instructions."""
    values = [store.value for store in stores]
    positions = [*(load.operands[0] for load in loads_in(*values)), *(store.position for store in stores)]
    if any(costs.access_cost(position, variable, native) > native for position in positions):
        return 1
    if any(expr.op == "lookup" for expr in walk(*values)):
        return 1  # Its windows fill the registers.
    totals = sum(len(Fold.of(fold).updates) for fold in folds_in(*values) if variable in fold.free)
    return 4 if totals in (1, 2) else 2


def _through_tiles(evaluator: Evaluator, nest: Nest, spans: Sequence[Span]) -> tuple[Sequence[Store], Point]:
    """Transposes this block of each operand that needs it. Returns the stores that read the tiles instead."""
    rows, columns = spans[-2:]
    corner = NOWHERE.bind([span.variable for span in spans], [span.start for span in spans])
    width, origin = evaluator.function.constant(TILE_PITCH), symbol()
    for load, tile in nest.transposed.items():
        step = evaluator.value(stride(load.operands[0], columns.variable) or index(0))
        source = evaluator.address(load.detail, load.operands[0], corner)
        is_last = rows.start + rows.length >= evaluator.value(nest.stage.loops[-2].extent)
        ahead = is_last.select(step * columns.length - rows.start, rows.length)
        target, element = evaluator.pointer(tile), llvm_type(load.type)
        transpose_block(source, step, target, width, rows.length, columns.length, element, ahead, evaluator.processor)
    position = rows.variable * TILE_PITCH + columns.variable - origin
    stage = nest.stage.substituted({load: tile.load(position) for load, tile in nest.transposed.items()})
    return stage.stores, NOWHERE.bind([origin], [rows.start * width + columns.start])
