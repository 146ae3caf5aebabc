"""How a contraction is cut up: its columns into panels and blocks, and its rows into tiles."""

from __future__ import annotations

from xdsl_streamhal.codegen.cpu.emit.evaluator import NOWHERE, Evaluator, Point
from xdsl_streamhal.codegen.cpu.emit.nests import Span
from xdsl_streamhal.codegen.cpu.emit.tasks import digits
from xdsl_streamhal.codegen.cpu.kernel.expressions import (
    Expr,
    bytes_of,
    ceiling,
    index,
    maximum,
    minimum,
    product,
)
from xdsl_streamhal.codegen.cpu.kernel.program import Array
from xdsl_streamhal.codegen.cpu.llvm.builder import Value
from xdsl_streamhal.codegen.cpu.schedule import costs
from xdsl_streamhal.codegen.cpu.schedule.contractions import Contraction, block_bytes

_MAX_BLOCK_COLUMNS = 512


class Blocking:
    def __init__(self, evaluator: Evaluator, plan: Contraction) -> None:
        self.evaluator, self.plan = evaluator, plan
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

    def _panels_per_block(self) -> Expr:
        plan, processor = self.plan, self.evaluator.processor
        fitting = index(block_bytes(processor)) // (self.panel_length * bytes_of(plan.type))
        blocks = ceiling(self.panels, maximum(minimum(fitting, _MAX_BLOCK_COLUMNS // plan.tile_columns), 1))
        if self.batch.known == 1 and costs.guess(plan.row_count) < 4 * costs.guess(plan.column.extent):
            # Threads that have blocks of their own do not pack the same ones.
            blocks = ceiling(blocks, processor.threads) * processor.threads
        return maximum(ceiling(self.panels, blocks), 1)

    def numbered(self, number: Value) -> tuple[Point, Span]:
        """The batch and the columns that a block belongs to."""
        extents = [*(loop.extent for loop in self.plan.batch), self.blocks]
        *batch, in_batch = digits(number, [self.evaluator.value(extent) for extent in extents])
        return NOWHERE.bind([loop.variable for loop in self.plan.batch], batch), self._columns(in_batch)

    def _columns(self, block: Value) -> Span:
        variable, extent = self.plan.column
        total, width = self.evaluator.value(extent), self.evaluator.value(self.block_columns)
        if self.blocks.known == 1:
            return Span(variable, total.like(0), total)
        divides = (extent % self.block_columns).known == 0
        return Span(variable, block * width, width if divides else width.min(total - block * width))

    def row(self, point: Point, row: Value) -> Point:
        loops = self.plan.rows
        return point.bind(
            [loop.variable for loop in loops], digits(row, [self.evaluator.value(loop.extent) for loop in loops])
        )
