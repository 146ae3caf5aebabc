"""Fetching what a contraction needs next into the L2 cache, a little at a time, while its multipliers are busy."""

from __future__ import annotations

from typing import NamedTuple

from xdsl_streamhal.codegen.cpu.emit.blocks import Blocking
from xdsl_streamhal.codegen.cpu.emit.evaluator import Point
from xdsl_streamhal.codegen.cpu.kernel.expressions import (
    Expr,
    Index,
    bytes_of,
    ceiling,
    index,
    maximum,
    minimum,
    stride,
)
from xdsl_streamhal.codegen.cpu.kernel.program import loads_in
from xdsl_streamhal.codegen.cpu.llvm.builder import Function, Value
from xdsl_streamhal.codegen.cpu.llvm.processor import CACHE_LINE_BYTES
from xdsl_streamhal.codegen.cpu.schedule import costs
from xdsl_streamhal.codegen.cpu.schedule.contractions import merged_loops

UNROLL = 4
"""A tile takes so many steps of the depth for each step of a lookahead."""
_MAX_STEP = 3 * CACHE_LINE_BYTES


class Lookahead(NamedTuple):
    """A walk in steps along pieces of memory that lie `pitch` apart. All are in bytes, and no address need be valid."""

    start: Value
    step: Value
    width: Value
    pitch: Value


def _step_to_cover(pieces: Index, width: Expr, steps: Expr) -> Expr:
    """The step with which so many steps cover the pieces, if the memory can keep up with that."""
    return minimum(ceiling(width, maximum(steps // pieces, 1)), _MAX_STEP)


class Walk:
    def __init__(self, function: Function, lookahead: Lookahead) -> None:
        self._function, self._lookahead = function, lookahead
        self._piece, self._offset = function.variable(lookahead.start), function.variable(0)

    def advance(self) -> None:
        (_, step, width, pitch), piece, offset = self._lookahead, self._piece.get(), self._offset.get()
        for line in range(0, _MAX_STEP if step.known is None else step.known, CACHE_LINE_BYTES):
            self._function.prefetch(piece.offset(offset + line), keep_close=False)
        if (pitch.equals(width)).known:
            self._piece.set(piece.offset(step))
            return
        is_at_end = offset + step >= width
        self._offset.set(is_at_end.select(0, offset + step))
        self._piece.set(piece.offset(is_at_end.select(pitch, 0)))


def next_block(blocking: Blocking, number: Value, row_tile: Value, is_ready: Value) -> list[Lookahead]:
    """Each tile of one block fetches a part of the next: ready packed, or else from where it will be packed."""
    value, steps = blocking.evaluator.value, _steps_per_tile(blocking)
    source = _source_of_block(blocking, number + 1, row_tile, steps)
    if is_ready.known == 0:
        return [source] if source else []
    share = ceiling(blocking.block.byte_length, blocking.row_tiles)
    start = blocking.evaluator.pointer(blocking.block).offset(
        value(blocking.block.byte_length) + row_tile * value(share)
    )
    packed = Lookahead(start, value(_step_to_cover(1, share, steps)), value(share), value(share))
    return [Lookahead(*(is_ready.select(*pair) for pair in zip(packed, source or packed, strict=True)))]


def _source_of_block(blocking: Blocking, number: Value, row_tile: Value, steps: Expr) -> Lookahead | None:
    plan, value, loads = blocking.plan, blocking.evaluator.value, loads_in(blocking.plan.right)
    if len(loads) != 1 or (blocking.batch * blocking.blocks).known == 1:
        return None
    array, (position,) = loads[0].detail, loads[0].operands
    strides = [stride(position, loop.variable) for loop in (*plan.batch, *plan.fold.loops, plan.column)]
    if any(each is None or each.free for each in strides):
        return None
    (depth, down), *more = merged_loops(position, plan.fold.loops)
    across = strides[-1] or index(0)
    if more or index(1) not in (down, across):
        return None
    along_depth = (depth.extent, blocking.block_columns, down)
    count, length, pitch = along_depth if across is index(1) else (blocking.block_columns, depth.extent, across)
    # A piece seldom starts at a line's start, so it reaches into one more line.
    size, pieces = bytes_of(array.type), ceiling(count, blocking.row_tiles)
    width = length * size + CACHE_LINE_BYTES
    point, columns = blocking.numbered(number)
    variables = [loop.variable for loop in plan.fold.loops]
    corner = point.bind([columns.variable, *variables], [columns.start, *[number.like(0)] * len(variables)])
    start = blocking.evaluator.address(array, position, corner).offset(row_tile * value(pieces * pitch * size))
    return Lookahead(start, value(_step_to_cover(pieces, width, steps)), value(width), value(pitch * size))


def next_rows(blocking: Blocking, point: Point, first_row: Value) -> list[Lookahead]:
    """The rows of the next tile, if they follow each other in memory."""
    plan, loads = blocking.plan, loads_in(blocking.plan.left)
    if len(loads) != 1:
        return []
    array, (position,) = loads[0].detail, loads[0].operands
    *others, step = (stride(position, loop.variable) for loop in plan.rows)
    if None in others or step is None or step.free or not 0 < costs.guess(step) <= costs.guess(blocking.depth):
        return []
    variables = [loop.variable for loop in plan.fold.loops]
    at = blocking.row(point, first_row + plan.tile_rows).bind(variables, [first_row.like(0)] * len(variables))
    length = step * (plan.tile_rows * bytes_of(array.type))
    distance = minimum(_step_to_cover(1, length, _steps_per_tile(blocking)), CACHE_LINE_BYTES)
    zero = first_row.like(0)
    return [Lookahead(blocking.evaluator.address(array, position, at), blocking.evaluator.value(distance), zero, zero)]


def _steps_per_tile(blocking: Blocking) -> Expr:
    return blocking.depth // UNROLL * blocking.block_panels
