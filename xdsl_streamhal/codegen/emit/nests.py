"""The task of a loop nest. An item of work is one block of the loops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xdsl_streamhal.codegen.emit.arithmetic import llvm_type
from xdsl_streamhal.codegen.emit.evaluator import NOWHERE, Evaluator, Point
from xdsl_streamhal.codegen.emit.tasks import Job, Task, digits
from xdsl_streamhal.codegen.emit.vectors import transpose_block, vector_steps
from xdsl_streamhal.codegen.kernel.expressions import Expr, bits_of, ceiling, index, product, stride, symbol
from xdsl_streamhal.codegen.kernel.folds import folds_in
from xdsl_streamhal.codegen.kernel.program import Store, loads_in
from xdsl_streamhal.codegen.llvm.values import Value
from xdsl_streamhal.codegen.schedule import costs
from xdsl_streamhal.codegen.schedule.nests import Nest

_MAX_SQUARE = 8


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
    radices = [evaluator.value(count) for count in counts]
    evaluator.hoist([*nest.blocks, *stage.values], NOWHERE)
    with task.items() as item:
        spans: list[Span] = []
        for loop, block, count, digit in zip(stage.loops, nest.blocks, counts, digits(item, radices), strict=True):
            size, extent = evaluator.value(block), evaluator.value(loop.extent)
            if count.known == 1 or block is loop.extent:
                spans.append(Span(loop.variable, size.like(0), extent))
            else:
                divides = (loop.extent % block).known == 0
                spans.append(Span(loop.variable, digit * size, size if divides else size.min(extent - digit * size)))
        stores, point = _through_tiles(evaluator, nest, spans) if nest.transposed else (stage.stores, NOWHERE)
        emit_loops(evaluator, spans, stores, point, nest.is_vector)
    return Job(task, product(counts), costs.work(stage))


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
    return 4 if any(variable in fold.free for fold in folds_in(*values)) else 2


def _through_tiles(evaluator: Evaluator, nest: Nest, spans: Sequence[Span]) -> tuple[Sequence[Store], Point]:
    """Transposes this block of each operand that needs it. Returns the stores that read the tiles instead."""
    rows, columns = spans[-2:]
    corner = NOWHERE.bind([span.variable for span in spans], [span.start for span in spans])
    width, origin = evaluator.value(nest.blocks[-1]), symbol()
    for load, tile in nest.transposed.items():
        step = evaluator.value(stride(load.operands[0], columns.variable) or index(0))
        source = evaluator.address(load.detail, load.operands[0], corner)
        emit_transpose(evaluator, source, step, evaluator.pointer(tile), width, rows.length, columns.length, load.type)
    position = rows.variable * nest.blocks[-1] + columns.variable - origin
    stage = nest.stage.substituted({load: tile.load(position) for load, tile in nest.transposed.items()})
    return stage.stores, NOWHERE.bind([origin], [rows.start * width + columns.start])


def emit_transpose(
    evaluator: Evaluator,
    source: Value,
    step: Value,
    target: Value,
    width: Value,
    rows: Value,
    columns: Value,
    type: str,
) -> None:
    lanes = min(evaluator.processor.lanes(bits_of(type)), _MAX_SQUARE)
    transpose_block(source, step, target, width, rows, columns, llvm_type(type), lanes)
