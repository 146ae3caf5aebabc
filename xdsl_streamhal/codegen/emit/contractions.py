"""The task of a contraction.

The columns are cut into panels as wide as a tile of registers, and the panels are grouped into blocks that fit the L2
cache. An item of work is a few rows times one block:

1. Unless the thread has it from its last item, pack the block, so that each panel is one run of memory.
2. For each panel, add up a tile in registers over the whole depth.
3. Run the epilogue on these rows of sums, and store the results.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from xdsl_streamhal.codegen.emit.arithmetic import llvm_type
from xdsl_streamhal.codegen.emit.evaluator import NOWHERE, Point
from xdsl_streamhal.codegen.emit.nests import Span, emit_loops, emit_transpose
from xdsl_streamhal.codegen.emit.tasks import FRAME_PACK_ONLY, FRAME_PACKED, Job, Packing, Task, digits
from xdsl_streamhal.codegen.emit.tiles import DepthLoop, Lookahead, Tile, fetches, multiply_tile
from xdsl_streamhal.codegen.kernel.expressions import (
    Expr,
    Loop,
    apply,
    bytes_of,
    ceiling,
    index,
    is_float,
    maximum,
    minimum,
    product,
    stride,
    symbol,
    walk,
)
from xdsl_streamhal.codegen.kernel.program import Array, Store, loads_in, row_major
from xdsl_streamhal.codegen.llvm.processor import CACHE_LINE_BYTES
from xdsl_streamhal.codegen.llvm.values import PTR, Value
from xdsl_streamhal.codegen.schedule import costs
from xdsl_streamhal.codegen.schedule.contractions import Contraction, block_bytes, is_contiguous, is_unit, merged_loops

_MAX_BLOCK_COLUMNS = 512
_ROWS_AHEAD = 6
_COLUMNS_AHEAD = 16
_MULTIPLY_ADD_VECTORS_PER_NANOSECOND = 5


def emit_contraction(task: Task, plan: Contraction) -> Job:
    return _ContractionTask(task, plan).emit()


class _ContractionTask:
    def __init__(self, task: Task, plan: Contraction) -> None:
        self.task, self.plan = task, plan
        self.function, self.evaluator = task.function, task.evaluator
        self.element = llvm_type(plan.type)
        self.row_in_tile, self.first_column = symbol(), symbol()

        self.depth = plan.fold.length
        self.panel_length = self.depth * plan.tile_columns
        self.panels = ceiling(plan.column.extent, plan.tile_columns)
        self.row_tiles = ceiling(plan.row_count, plan.tile_rows)
        self.batch = product(loop.extent for loop in plan.batch)
        self.block_panels = self._panels_per_block()
        self.blocks = ceiling(self.panels, self.block_panels)
        self.block_columns = self.block_panels * plan.tile_columns

        self.block = Array(plan.type, self.panel_length * self.block_panels)
        self.sums = Array(plan.type, self.block_columns * plan.tile_rows)
        self.staged = Array(plan.type, self.panel_length if plan.stages_right else index(0))
        self.left_rows = Array(plan.type, self.depth * (plan.tile_rows if plan.packs_left else 0))

    def _panels_per_block(self) -> Expr:
        plan, processor = self.plan, self.evaluator.processor
        fitting = index(block_bytes(processor)) // (self.panel_length * bytes_of(plan.type))
        blocks = ceiling(self.panels, maximum(minimum(fitting, _MAX_BLOCK_COLUMNS // plan.tile_columns), 1))
        if self.batch.known == 1 and costs.guess(plan.row_count) < 4 * costs.guess(plan.column.extent):
            # Threads that have blocks of their own do not pack the same ones.
            blocks = ceiling(blocks, processor.threads) * processor.threads
        return maximum(ceiling(self.panels, blocks), 1)

    def emit(self) -> Job:
        plan, task, function, value = self.plan, self.task, self.function, self.evaluator.value
        for array in (self.sums, self.left_rows, self.staged):
            task.reserve(array)
        own_block = task.reserve(self.block)
        packing = self._packing()
        ready = task.frame.word(FRAME_PACKED).load(PTR) if packing else function.constant(0, PTR)
        packs_only = (task.frame.word(FRAME_PACK_ONLY).load() if packing else value(index(0))).differs(0)
        row_tiles = packs_only.select(1, value(self.row_tiles))
        radices = [*(value(loop.extent) for loop in plan.batch), value(self.blocks)]
        self.evaluator.hoist([self.block.length, self.panels, plan.row_count, *plan.stage.values], NOWHERE)

        with task.items() as item:
            block_number, row_tile = digits(item, [row_tiles, row_tiles])
            *batch, block_in_batch = digits(block_number, radices)
            point = NOWHERE.bind([loop.variable for loop in plan.batch], batch)
            columns = self._columns(block_in_batch)
            is_own = ready.equals(0)
            block = is_own.select(own_block, ready.offset(block_number * value(self.block.length), self.element))
            self.evaluator.pointers[self.block] = block
            with (
                function.when((is_own | packs_only) & task.scratch.load().differs(block_number + 1)),
                self.evaluator.scope(),
            ):
                task.scratch.store(block_number + 1)
                self._pack_right(point, columns)
            with function.when(~packs_only), self.evaluator.scope():
                first_row = row_tile * plan.tile_rows
                self._multiply(point, first_row, columns, ~is_own)
                self._finish(point, first_row, columns)

        vectors = self.batch * plan.row_count * self.panels * plan.tile_vectors
        work = (
            vectors * (self.depth + 20) // _MULTIPLY_ADD_VECTORS_PER_NANOSECOND
            + self.batch * self.panels * self.panel_length // 8
        )
        return Job(task, self.batch * self.blocks * self.row_tiles, work, packing)

    def _packing(self) -> Packing | None:
        """The right operand may be packed once if its address says all about it."""
        nodes = list(walk(self.plan.right))
        arrays = {expr.detail for expr in nodes if expr.op == "load"}
        byte_length = self.batch * self.blocks * self.block.byte_length
        if len(arrays) != 1 or byte_length.known is None or any(expr.op in ("argument", "checked") for expr in nodes):
            return None
        source = arrays.pop()
        # A convolution's windows overlap, so packing its image multiplies it.
        is_compact = (
            source.length.known is not None and byte_length.known <= 8 * bytes_of(self.plan.type) * source.length.known
        )
        is_bound = source.flags is not None and self.plan.column.extent.known is not None
        return Packing(source, byte_length, self.batch * self.blocks) if is_bound and is_compact else None

    def _columns(self, block: Value) -> Span:
        variable, extent = self.plan.column
        total, width = self.evaluator.value(extent), self.evaluator.value(self.block_columns)
        if self.blocks.known == 1:
            return Span(variable, total.like(0), total)
        divides = (extent % self.block_columns).known == 0
        return Span(variable, block * width, width if divides else width.min(total - block * width))

    def _row(self, point: Point, row: Value) -> Point:
        loops = self.plan.rows
        return point.bind(
            [loop.variable for loop in loops], digits(row, [self.evaluator.value(loop.extent) for loop in loops])
        )

    def _nested(self, loops: Sequence[Loop], point: Point) -> Iterator[Point]:
        if not loops:
            yield point
            return
        with self.evaluator.loop(point, loops[0].variable, 0, self.evaluator.value(loops[0].extent)) as inner:
            yield from self._nested(loops[1:], inner)

    # Packing

    def _pack_right(self, point: Point, columns: Span) -> None:
        plan, function, value = self.plan, self.function, self.evaluator.value
        width, panel_length = plan.tile_columns, value(self.panel_length)
        whole_panels, rest = columns.length // width, columns.length % width
        if (plan.column.extent % width).known == 0:
            rest = rest.like(0)
        with function.when(rest > 0):
            # What the spare lanes compute is dropped, but stray subnormal numbers would slow it down.
            last = self.evaluator.pointer(self.block).offset(whole_panels * panel_length, self.element)
            function.set_bytes(last, 0, panel_length * bytes_of(plan.type))

        run = len(plan.fold.loops) if plan.stages_right else plan.transposed_depth
        outer, inner = plan.fold.loops[: len(plan.fold.loops) - run], plan.fold.loops[len(plan.fold.loops) - run :]
        origin = symbol()
        target = Store(self.block, origin + row_major(plan.fold.loops) * width + columns.variable, plan.right)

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
            packed, rows = (
                self.evaluator.address(self.block, target.position, at),
                value(product(loop.extent for loop in inner)),
            )
            emit_transpose(
                self.evaluator,
                source,
                step,
                packed,
                first.like(width),
                rows,
                length,
                plan.type,
                step * (0 if plan.stages_right else _COLUMNS_AHEAD),
            )

        for at in self._nested(outer, point):
            with function.loop(0, whole_panels) as panel, self.evaluator.scope():
                pack(at, panel, panel.like(width))
            if rest.known != 0:
                with function.when(rest > 0), self.evaluator.scope():
                    pack(at, whole_panels, rest)

    def _stage_right(self, point: Point, columns: Span) -> Expr:
        """Computes a panel's columns one by one, with vectors along the depth. Returns how to read them."""
        plan, zero = self.plan, self.function.constant(0)
        position = (columns.variable - self.first_column) * self.depth + row_major(plan.fold.loops)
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

    def _pack_left(self, rows: Sequence[Point]) -> Expr:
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

    def _convert_left(self, point: Point, first_row: Value) -> Expr:
        """The same for rows that are contiguous, with vectors."""
        plan, value = self.plan, self.evaluator.value
        position = self.row_in_tile * self.depth + row_major(plan.fold.loops)
        spans = [Span(loop.variable, first_row.like(0), value(loop.extent)) for loop in plan.fold.loops]
        with self.evaluator.loop(point, self.row_in_tile, 0, plan.tile_rows) as at:
            row = self._row(at, (first_row + at.values[self.row_in_tile]).min(value(plan.row_count) - 1))
            emit_loops(self.evaluator, spans, [Store(self.left_rows, position, plan.left)], row)
        return self.left_rows.load(position)

    # Multiplying

    def _multiply(self, point: Point, first_row: Value, columns: Span, is_ready: Value) -> None:
        plan, function, value = self.plan, self.function, self.evaluator.value
        # The last tile repeats the last row, so that there is one kind of tile only.
        numbers = [first_row + row for row in range(plan.tile_rows)]
        if (plan.row_count % plan.tile_rows).known != 0:
            numbers = [number.min(value(plan.row_count) - 1) for number in numbers]
        rows = [
            self._row(point, number).bind([self.row_in_tile], [number.like(row)]) for row, number in enumerate(numbers)
        ]
        left = plan.left
        if plan.packs_left:
            left = self._convert_left(point, first_row) if plan.left_is_contiguous else self._pack_left(rows)

        position, zero = left.operands[0], function.constant(0)
        variables = [loop.variable for loop in plan.fold.loops]
        starts = [
            self.evaluator.address(left.detail, position, row.bind(variables, [zero] * len(variables))) for row in rows
        ]
        depth = [DepthLoop(value(loop.extent), value(step)) for loop, step in merged_loops(position, plan.fold.loops)]
        panels = (columns.length + (plan.tile_columns - 1)) // plan.tile_columns
        block, sums = self.evaluator.pointer(self.block), self.evaluator.pointer(self.sums)
        lookaheads = [self._next_block(first_row, is_ready)] if is_ready.known != 0 else []
        lookaheads += self._next_rows(point, first_row)
        tile = Tile(starts, depth, block, panels, sums, value(self.block_columns), lookaheads)
        if plan.last_vectors == plan.tile_vectors:
            multiply_tile(plan, tile, plan.tile_vectors)
            return
        whole = columns.length // plan.tile_columns
        if whole.known != 0:
            multiply_tile(plan, tile._replace(panels=whole), plan.tile_vectors)
        block = block.offset(whole * value(self.panel_length), self.element)
        sums = sums.offset(whole * plan.tile_columns, self.element)
        multiply_tile(plan, tile._replace(block=block, panels=panels - whole, sums=sums), plan.last_vectors)

    def _next_block(self, first_row: Value, is_ready: Value) -> Lookahead:
        """While it works on one block of constants, a thread fetches the next: a part of it with each tile."""
        value, block = self.evaluator.value, self.evaluator.pointer(self.block)
        steps = fetches(self.depth, self.block_panels)
        step = minimum(ceiling(self.block.byte_length, steps * self.row_tiles), CACHE_LINE_BYTES)
        offset = value(self.block.byte_length) + first_row // self.plan.tile_rows * value(steps * step)
        return Lookahead(is_ready.select(block.offset(offset), block), value(step))

    def _next_rows(self, point: Point, first_row: Value) -> list[Lookahead]:
        """The rows of the next tile, if they follow each other in memory."""
        plan, loads = self.plan, loads_in(self.plan.left)
        if len(loads) != 1:
            return []
        array, (position,) = loads[0].detail, loads[0].operands
        *others, step = (stride(position, loop.variable) for loop in plan.rows)
        if None in others or step is None or step.free or not 0 < costs.guess(step) <= costs.guess(self.depth):
            return []
        variables = [loop.variable for loop in plan.fold.loops]
        at = self._row(point, first_row + plan.tile_rows).bind(variables, [first_row.like(0)] * len(variables))
        length = step * (plan.tile_rows * bytes_of(array.type))
        distance = minimum(ceiling(length, fetches(self.depth, self.block_panels)), CACHE_LINE_BYTES)
        return [Lookahead(self.evaluator.address(array, position, at), self.evaluator.value(distance))]

    def _finish(self, point: Point, first_row: Value, columns: Span) -> None:
        plan, value, origin = self.plan, self.evaluator.value, symbol()
        total = apply(
            "addf" if is_float(plan.type) else "addi", self.sums.load(origin + columns.variable), *plan.fold.initial
        )
        stores = plan.stage.substituted({plan.fold.results[0]: total}).stores
        with (
            self.function.loop(0, (value(plan.row_count) - first_row).min(plan.tile_rows)) as row,
            self.evaluator.scope(),
        ):
            at = self._row(point, first_row + row).bind([origin], [row * value(self.block_columns) - columns.start])
            emit_loops(self.evaluator, [columns], stores, at)
