"""Copying a contraction's operands into the order in which its tiles read them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from xdsl_streamhal.codegen.cpu.emit.arithmetic import llvm_type
from xdsl_streamhal.codegen.cpu.emit.blocks import Blocking
from xdsl_streamhal.codegen.cpu.emit.evaluator import NOWHERE, Point
from xdsl_streamhal.codegen.cpu.emit.nests import Span, emit_loops
from xdsl_streamhal.codegen.cpu.emit.transposes import transpose_block
from xdsl_streamhal.codegen.cpu.kernel.expressions import (
    Expr,
    Loop,
    bytes_of,
    index,
    product,
    stride,
    symbol,
)
from xdsl_streamhal.codegen.cpu.kernel.program import Array, Store, loads_in, row_major
from xdsl_streamhal.codegen.cpu.llvm.builder import Value
from xdsl_streamhal.codegen.cpu.llvm.processor import CACHE_LINE_BYTES
from xdsl_streamhal.codegen.cpu.schedule.contractions import is_contiguous, is_unit

_ROWS_AHEAD = 6
_COLUMNS_AHEAD = 16


class Packer:
    def __init__(self, blocking: Blocking) -> None:
        self.blocking, self.evaluator, self.plan = blocking, blocking.evaluator, blocking.plan
        self.function, self.element = self.evaluator.function, llvm_type(self.plan.type)
        self.row_in_tile, self.first_column = symbol(), symbol()
        self.staged = Array(self.plan.type, blocking.panel_length * int(self.plan.stages_right))
        self.left_rows = Array(self.plan.type, blocking.depth * (self.plan.tile_rows if self.plan.packs_left else 0))

    def pack_right(self, point: Point, columns: Span) -> None:
        blocking = self.blocking
        plan, function, value = self.plan, self.function, self.evaluator.value
        width, panel_length = plan.tile_columns, value(blocking.panel_length)
        whole_panels, rest = columns.length // width, columns.length % width
        if (plan.column.extent % width).known == 0:
            rest = rest.like(0)
        with function.when(rest > 0):
            # What the spare lanes compute is dropped, but stray subnormal numbers would slow it down.
            last = self.evaluator.pointer(blocking.block).offset(whole_panels * panel_length, self.element)
            function.set_bytes(last, 0, panel_length * bytes_of(plan.type))

        run = len(plan.fold.loops) if plan.stages_right else plan.transposed_depth
        outer, inner = plan.fold.loops[: len(plan.fold.loops) - run], plan.fold.loops[len(plan.fold.loops) - run :]
        origin = symbol()
        target = Store(blocking.block, origin + row_major(plan.fold.loops) * width + columns.variable, plan.right)

        def pack(at: Point, panel: Value, length: Value) -> None:
            first = columns.start + panel * width
            at = at.bind([origin], [panel * panel_length - first])
            if not run:
                self._fetch_later_row(at.bind([columns.variable], [first]))
                emit_loops(self.evaluator, [Span(columns.variable, first, length)], [target], at)
                return
            right = self._stage_right(at, Span(columns.variable, first, length)) if plan.stages_right else plan.right
            at = at.bind([columns.variable, *(loop.variable for loop in inner)], [first, *[first.like(0)] * run])
            at = at.bind([self.first_column], [first])
            source = self.evaluator.address(right.detail, right.operands[0], at)
            step = value(stride(right.operands[0], columns.variable) or index(0), at)
            packed = self.evaluator.address(blocking.block, target.position, at)
            rows, processor = value(product(loop.extent for loop in inner)), self.evaluator.processor
            ahead = step * (0 if plan.stages_right else _COLUMNS_AHEAD)
            transpose_block(source, step, packed, first.like(width), rows, length, self.element, ahead, processor)

        for at in self._nested(outer, point):
            with function.loop(0, whole_panels) as panel, self.evaluator.scope():
                pack(at, panel, panel.like(width))
            if rest.known != 0:
                with function.when(rest > 0), self.evaluator.scope():
                    pack(at, whole_panels, rest)

    def _stage_right(self, point: Point, columns: Span) -> Expr:
        """Computes a panel's columns one by one, with vectors along the depth. Returns how to read them."""
        plan, zero = self.plan, self.function.constant(0)
        position = (columns.variable - self.first_column) * self.blocking.depth + row_major(plan.fold.loops)
        spans = [columns, *(Span(loop.variable, zero, self.evaluator.value(loop.extent)) for loop in plan.fold.loops)]
        at = point.bind([self.first_column], [columns.start])
        emit_loops(self.evaluator, spans, [Store(self.staged, position, plan.right)], at)
        return self.staged.load(position)

    def _fetch_later_row(self, point: Point) -> None:
        """A block holds a short piece of each row, so the hardware's prefetcher would start anew all the time."""
        plan = self.plan
        for load in loads_in(plan.right):
            step = stride(load.operands[0], plan.fold.loops[-1].variable)
            if step is not None and not step.free and is_unit(load, plan.column):
                later = self.evaluator.address(load.detail, load.operands[0] + step * _ROWS_AHEAD, point)
                for offset in range(0, plan.tile_columns * bytes_of(load.type), CACHE_LINE_BYTES):
                    self.function.prefetch(later.offset(offset))

    def pack_left(self, rows: Sequence[Point]) -> Expr:
        """Copies the tile's rows. Returns how to read the copy, given `self.row_in_tile`."""
        plan, function, evaluator = self.plan, self.function, self.evaluator
        variables, (last, extent) = [loop.variable for loop in plan.fold.loops], plan.rows[-1]
        position, first = row_major(plan.fold.loops) * plan.tile_rows + self.row_in_tile, rows[0].values[last]
        is_one_vector = first + plan.tile_rows <= evaluator.value(extent)
        if not is_contiguous(plan.left, plan.rows[-1], plan.lanes):
            is_one_vector = is_one_vector.like(0)
        if is_one_vector.known != 0:
            with function.when(is_one_vector), evaluator.scope():
                for at in self._nested(plan.fold.loops, rows[0]):
                    vector = evaluator.value(plan.left, at.along(last, first, plan.tile_rows))
                    evaluator.address(self.left_rows, position, at).store(vector.broadcast(plan.tile_rows))
        with function.when(~is_one_vector), evaluator.scope():
            for at in self._nested(plan.fold.loops, NOWHERE):
                for row in rows:
                    point = row.bind(variables, map(at.values.__getitem__, variables))
                    evaluator.store([Store(self.left_rows, position, plan.left)], point)
        return self.left_rows.load(position)

    def convert_left(self, point: Point, first_row: Value) -> Expr:
        """The same for rows that are contiguous, with vectors."""
        blocking = self.blocking
        plan, value = self.plan, self.evaluator.value
        position = self.row_in_tile * blocking.depth + row_major(plan.fold.loops)
        spans = [Span(loop.variable, first_row.like(0), value(loop.extent)) for loop in plan.fold.loops]
        with self.evaluator.loop(point, self.row_in_tile, 0, plan.tile_rows) as at:
            row = blocking.row(at, (first_row + at.values[self.row_in_tile]).min(value(plan.row_count) - 1))
            emit_loops(self.evaluator, spans, [Store(self.left_rows, position, plan.left)], row)
        return self.left_rows.load(position)

    def _nested(self, loops: Sequence[Loop], point: Point) -> Iterator[Point]:
        if not loops:
            yield point
            return
        with self.evaluator.loop(point, loops[0].variable, 0, self.evaluator.value(loops[0].extent)) as inner:
            yield from self._nested(loops[1:], inner)
