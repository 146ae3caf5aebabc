"""The task of a contraction.

The columns are cut into panels as wide as a tile of registers, and the panels are grouped into blocks that fit the L2
cache. An item of work is a few rows times one block:

1. Unless the thread has it from its last item, pack the block, so that each panel is one run of memory.
2. For each panel, add up a tile in registers over the whole depth.
3. Run the epilogue on these rows of sums, and store the results.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl_streamhal.codegen.cpu.emit.arithmetic import llvm_type
from xdsl_streamhal.codegen.cpu.emit.blocks import Blocking
from xdsl_streamhal.codegen.cpu.emit.evaluator import NOWHERE, Point
from xdsl_streamhal.codegen.cpu.emit.lookahead import Lookahead, next_block, next_rows
from xdsl_streamhal.codegen.cpu.emit.nests import Span, emit_loops
from xdsl_streamhal.codegen.cpu.emit.packing import Packer
from xdsl_streamhal.codegen.cpu.emit.tasks import FRAME_PACK_ONLY, FRAME_PACKED, Job, Packing, Task, digits
from xdsl_streamhal.codegen.cpu.emit.tiles import DepthLoop, Tile, TileShape, multiply_tile
from xdsl_streamhal.codegen.cpu.kernel.expressions import (
    apply,
    bytes_of,
    index,
    is_float,
    symbol,
)
from xdsl_streamhal.codegen.cpu.kernel.program import bindings_behind
from xdsl_streamhal.codegen.cpu.llvm.builder import Value
from xdsl_streamhal.codegen.cpu.llvm.types import PTR
from xdsl_streamhal.codegen.cpu.schedule.contractions import Contraction, merged_loops

_MULTIPLY_ADD_VECTORS_PER_NANOSECOND = 5


def emit_contraction(task: Task, plan: Contraction, keeps: bool) -> Job:
    return _ContractionTask(task, plan).emit(keeps)


class _ContractionTask:
    def __init__(self, task: Task, plan: Contraction) -> None:
        self.task, self.plan, self.function, self.evaluator = task, plan, task.function, task.evaluator
        self.element, self.blocking = llvm_type(plan.type), Blocking(task.evaluator, plan)
        self.packer = Packer(self.blocking)

    def emit(self, keeps: bool) -> Job:
        blocking = self.blocking
        plan, task, function, value = self.plan, self.task, self.function, self.evaluator.value
        for array in (blocking.sums, self.packer.left_rows, self.packer.staged):
            task.reserve(array)
        own_block = task.reserve(blocking.block)
        packing = self._packing() if keeps else None
        ready = task.frame.word(FRAME_PACKED).load(PTR) if packing else function.constant(0, PTR)
        packs_only = (task.frame.word(FRAME_PACK_ONLY).load() if packing else value(index(0))).differs(0)
        row_tiles = packs_only.select(1, value(blocking.row_tiles))
        self.evaluator.hoist([blocking.block.length, blocking.panels, plan.row_count, *plan.stage.values], NOWHERE)

        with task.items() as item:
            block_number, row_tile = digits(item, [row_tiles, row_tiles])
            point, columns = blocking.numbered(block_number)
            is_own = ready.equals(0)
            block = is_own.select(own_block, ready.offset(block_number * value(blocking.block.length), self.element))
            self.evaluator.pointers[blocking.block] = block
            with (
                function.when((is_own | packs_only) & task.scratch.load().differs(block_number + 1)),
                self.evaluator.scope(),
            ):
                task.scratch.store(block_number + 1)
                self.packer.pack_right(point, columns)
            with function.when(~packs_only), self.evaluator.scope():
                first_row = row_tile * plan.tile_rows
                lookaheads = [
                    *next_block(blocking, block_number, row_tile, ~is_own),
                    *next_rows(blocking, point, first_row),
                ]
                self._multiply(point, first_row, columns, lookaheads)
                self._finish(point, first_row, columns)

        vectors = blocking.batch * plan.row_count * blocking.panels * plan.tile_vectors
        work = (
            vectors * (blocking.depth + 20) // _MULTIPLY_ADD_VECTORS_PER_NANOSECOND
            + blocking.batch * blocking.panels * blocking.panel_length // 8
        )
        return Job(task, blocking.batch * blocking.blocks * blocking.row_tiles, work, packing)

    def _packing(self) -> Packing | None:
        """The right operand may be packed once if the addresses that it reads say all about it."""
        blocking, sources = self.blocking, bindings_behind(self.plan.right)
        byte_length = blocking.batch * blocking.blocks * blocking.block.byte_length
        if not sources or byte_length.known is None or self.plan.column.extent.known is None:
            return None
        if any(each.is_packed for each in sources):
            return None  # Weights of 2 or 4 bits would take up to sixteen times their memory.
        # A convolution's windows overlap, so packing its image multiplies it.
        is_compact = byte_length.known <= 8 * bytes_of(self.plan.type) * sum(each.length.known or 0 for each in sources)
        return Packing(sources, byte_length, blocking.batch * blocking.blocks) if is_compact else None

    def _multiply(self, point: Point, first_row: Value, columns: Span, lookaheads: Sequence[Lookahead]) -> None:
        blocking = self.blocking
        plan, function, value = self.plan, self.function, self.evaluator.value
        # The last tile repeats the last row, so that there is one kind of tile only.
        numbers = [first_row + row for row in range(plan.tile_rows)]
        if (plan.row_count % plan.tile_rows).known != 0:
            numbers = [number.min(value(plan.row_count) - 1) for number in numbers]
        rows = [
            blocking.row(point, number).bind([self.packer.row_in_tile], [number.like(row)])
            for row, number in enumerate(numbers)
        ]
        left = plan.left
        if plan.packs_left:
            left = (
                self.packer.convert_left(point, first_row) if plan.left_is_contiguous else self.packer.pack_left(rows)
            )

        position, zero = left.operands[0], function.constant(0)
        variables = [loop.variable for loop in plan.fold.loops]
        starts = [
            self.evaluator.address(left.detail, position, row.bind(variables, [zero] * len(variables))) for row in rows
        ]
        depth = [DepthLoop(value(loop.extent), value(step)) for loop, step in merged_loops(position, plan.fold.loops)]
        panels = (columns.length + (plan.tile_columns - 1)) // plan.tile_columns
        block, sums = self.evaluator.pointer(blocking.block), self.evaluator.pointer(blocking.sums)
        tile = Tile(starts, depth, block, panels, sums, value(blocking.block_columns), lookaheads)
        is_swapped = plan.term.operands[0] is not plan.left
        shape = TileShape(plan.type, plan.lanes, plan.tile_vectors, plan.term.op, is_swapped)
        if plan.last_vectors == plan.tile_vectors:
            multiply_tile(shape, tile, plan.tile_vectors)
            return
        whole = columns.length // plan.tile_columns
        if whole.known != 0:
            multiply_tile(shape, tile._replace(panels=whole), plan.tile_vectors)
        block = block.offset(whole * value(blocking.panel_length), self.element)
        sums = sums.offset(whole * plan.tile_columns, self.element)
        multiply_tile(shape, tile._replace(block=block, panels=panels - whole, sums=sums), plan.last_vectors)

    def _finish(self, point: Point, first_row: Value, columns: Span) -> None:
        blocking = self.blocking
        plan, value, origin = self.plan, self.evaluator.value, symbol()
        total = apply(
            "addf" if is_float(plan.type) else "addi",
            blocking.sums.load(origin + columns.variable),
            *plan.fold.initial,
        )
        stores = plan.stage.substituted({plan.fold.results[0]: total}).stores
        with (
            self.function.loop(0, (value(plan.row_count) - first_row).min(plan.tile_rows)) as row,
            self.evaluator.scope(),
        ):
            at = blocking.row(point, first_row + row).bind(
                [origin], [row * value(blocking.block_columns) - columns.start]
            )
            emit_loops(self.evaluator, [columns], stores, at)
