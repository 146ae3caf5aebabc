"""The innermost part of a contraction: a few rows times packed panels, added up in registers.

It is a function of its own, so that nothing else competes for the registers.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from xdsl_streamhal.codegen.cpu.emit.arithmetic import llvm_type, multiply_add
from xdsl_streamhal.codegen.cpu.emit.lookahead import UNROLL, Lookahead, Walk
from xdsl_streamhal.codegen.cpu.llvm.builder import Function, Value, Variable
from xdsl_streamhal.codegen.cpu.llvm.types import VOID


class TileShape(NamedTuple):
    type: str
    lanes: int
    tile_vectors: int
    multiplication: str
    is_swapped: bool = False
    """Whether the operand along the columns is the multiplication's first."""

    @property
    def tile_columns(self) -> int:
        return self.tile_vectors * self.lanes


class DepthLoop(NamedTuple):
    extent: Value
    step: Value
    """How far it moves along a row, in elements."""


class Tile(NamedTuple):
    rows: Sequence[Value]
    """Where each row of the left operand starts."""
    depth: Sequence[DepthLoop]
    block: Value
    panels: Value
    sums: Value
    sums_stride: Value
    lookaheads: Sequence[Lookahead]


def multiply_tile(plan: TileShape, tile: Tile, vectors: int) -> None:
    """Only the first `vectors` of each panel are multiplied."""
    caller = tile.block.function
    passed: list[Value] = []
    _mapped(tile, lambda value: passed.append(value) or value)
    passed = [value for value in passed if value.known is None]
    function = caller.module.function(
        f"{caller.name}_tile{len(caller.module.functions)}", VOID, *(value.type for value in passed)
    )
    caller.call(function.name, VOID, *passed)
    parameters = iter(function.parameters)
    inside = _mapped(tile, lambda value: next(parameters) if value.known is None else function.constant(value.known))
    _TileFunction(function, plan, vectors, inside).emit()


def _mapped(tile: Tile, change: Callable[[Value], Value]) -> Tile:
    return Tile(
        [change(row) for row in tile.rows],
        [DepthLoop(*map(change, loop)) for loop in tile.depth],
        change(tile.block),
        change(tile.panels),
        change(tile.sums),
        change(tile.sums_stride),
        [Lookahead(*map(change, each)) for each in tile.lookaheads],
    )


class _TileFunction:
    def __init__(self, function: Function, plan: TileShape, vectors: int, tile: Tile) -> None:
        self.function, self.plan, self.vectors, self.tile = function, plan, vectors, tile
        self.vector = llvm_type(plan.type).times(plan.lanes)
        self.packed = function.variable(tile.block)
        self.walks = [Walk(function, lookahead) for lookahead in tile.lookaheads]
        self.totals: list[list[Variable]] = []

    def emit(self) -> None:
        function, plan, tile = self.function, self.plan, self.tile
        zero = function.constant(-0.0 if self.vector.is_float else 0, self.vector)
        with function.loop(0, tile.panels) as panel:
            self.totals = [[function.variable(zero) for _ in range(self.vectors)] for _ in tile.rows]
            self._add_up(tile.rows, tile.depth, function.constant(0))
            for row, totals in enumerate(self.totals):
                first = tile.sums.offset(tile.sums_stride * row + panel * plan.tile_columns, self.vector)
                for place, total in enumerate(totals):
                    first.offset(place * plan.lanes, self.vector).store(total.get())

    def _add_up(self, rows: Sequence[Value], depth: Sequence[DepthLoop], offset: Value) -> None:
        function, (count, step) = self.function, depth[0]
        if len(depth) > 1:
            with function.loop(0, count) as position:
                self._add_up(rows, depth[1:], offset + position * step)
            return
        unroll = count.known if count.known and count.known < 2 * UNROLL else UNROLL
        whole = count // unroll * unroll
        for begin, end, copies in ((0, whole, unroll), (whole, count, 1)):
            with function.loop(begin, end, copies) as position:
                for walk in self.walks if copies > 1 else ():
                    walk.advance()
                for copy in range(copies):
                    self._step([row.offset(offset + (position + copy) * step, self.vector) for row in rows])

    def _step(self, lefts: Sequence[Value]) -> None:
        plan, vector, packed = self.plan, self.vector, self.packed.get()
        rights = [packed.offset(place * plan.lanes, vector).load(vector) for place in range(self.vectors)]
        for address, totals in zip(lefts, self.totals, strict=True):
            left = address.load(vector.times(1)).broadcast(plan.lanes)
            for total, right in zip(totals, rights, strict=True):
                factors = [right, left] if plan.is_swapped else [left, right]
                total.set(multiply_add(plan.multiplication, factors, total.get(), plan.type))
        self.packed.set(packed.offset(plan.tile_columns, vector))
