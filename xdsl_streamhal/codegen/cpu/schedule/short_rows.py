"""Rows too short for a vector, such as a pixel's colours, taken many at a time as one long row."""

from __future__ import annotations

from xdsl_streamhal.codegen.cpu.kernel.expressions import Expr, Loop, index, stride, substitute, symbol, walk
from xdsl_streamhal.codegen.cpu.kernel.program import Array, LoopStage, Store, loads_in
from xdsl_streamhal.codegen.cpu.llvm.processor import Processor
from xdsl_streamhal.codegen.cpu.schedule.costs import native_lanes

_ROWS_AT_A_TIME = range(128, 15, -1)
_MIN_ROWS = 1024


def as_long_rows(stage: LoopStage, processor: Processor) -> list[LoopStage] | None:
    """The stages that repeat each operand that all rows share, and then the given one."""
    if len(stage.loops) < 2 or any(each.op in ("fold", "keep") for each in walk(*stage.values)):
        return None
    *outer, rows, columns = stage.loops
    count, width = rows.extent.known or 0, columns.extent.known or 0
    joined = next((each for each in _ROWS_AT_A_TIME if count % each == 0), None)
    if joined is None or count < _MIN_ROWS or not 0 < 2 * width < native_lanes(processor, stage.values):
        return None
    own = {rows.variable, columns.variable}

    def is_dense(position: Expr) -> bool:
        return stride(position, columns.variable) is index(1) and stride(position, rows.variable) is index(width)

    loads = [load for load in loads_in(*stage.values) if load.free & own]
    repeated = [load for load in loads if load.free == {columns.variable}]
    positions = [
        *(load.operands[0] for load in loads if load not in repeated),
        *(each.position for each in stage.stores),
    ]
    without_loads = {load: symbol(load.type) for load in loads}
    if not all(map(is_dense, positions)) or any(substitute(value, without_loads).free & own for value in stage.values):
        return None

    # A dense position may run on past the end of its row.
    group, along, row = Loop.over(count // joined), Loop.over(joined * width), Loop.over(joined)
    copies = {load: Array(load.type, along.extent) for load in repeated}
    stages = [
        LoopStage((row, columns), (Store(copy, row.variable * width + columns.variable, load),))
        for load, copy in copies.items()
    ]
    replacements = {load: copy.load(along.variable) for load, copy in copies.items()}
    replacements |= {rows.variable: group.variable * joined, columns.variable: along.variable}
    return [*stages, stage.substituted(replacements, (*outer, group, along))]
