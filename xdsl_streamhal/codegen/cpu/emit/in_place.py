"""When a kernel's result may overwrite one of its inputs, so that the input needs no copy."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl_streamhal.codegen.cpu.emit.footprints import arrays_in
from xdsl_streamhal.codegen.cpu.kernel.expressions import Expr, bits_of, walk
from xdsl_streamhal.codegen.cpu.kernel.folds import Fold, folds_in
from xdsl_streamhal.codegen.cpu.kernel.program import Array, LoopStage, loads_in
from xdsl_streamhal.codegen.cpu.kernel.updates import Scatter
from xdsl_streamhal.codegen.cpu.schedule.attention import BlockedAttention
from xdsl_streamhal.codegen.cpu.schedule.nests import Nest
from xdsl_streamhal.codegen.cpu.schedule.stages import Step
from xdsl_streamhal.codegen.cpu.schedule.updates import InOrder


def works_in_place(steps: Sequence[Step], array: Array, output: Array) -> bool:
    """Whether each element is read only by the point that then overwrites it, and the kernel cannot fail."""
    step, stages = steps[-1], [each.stage for each in steps]
    if isinstance(step, InOrder):
        return _scatters_in_place(stages, array, output)
    if isinstance(step, BlockedAttention) or (isinstance(step, Nest) and step.repeats_points):
        return False
    *earlier, last = stages
    if any(store.array is output for stage in earlier for store in stage.stores):
        return False
    positions = [store.position for store in last.stores if store.array is output]
    if _can_fail(*stages) or not positions or not last.loops or bits_of(array.type) != bits_of(output.type):
        return False
    return _reads_only_at(last, array, positions)


def _can_fail(*stages: LoopStage) -> bool:
    return any(each.op == "checked" for each in walk(*(expr for stage in stages for expr in stage.expressions)))


def _scatters_in_place(stages: Sequence[LoopStage], array: Array, output: Array) -> bool:
    """Whether the kernel ends by copying the array and scattering into the copy, which cannot fail."""
    copy, update = stages[-2:]
    is_copy = copy.copied is array and copy.stores[0].array is output is update.stores[0].array
    return (
        isinstance(update, Scatter)
        and is_copy
        and sum(store.array is output for stage in stages for store in stage.stores) == 2
        and array not in arrays_in(*update.values)
        and not _can_fail(update)
    )


def _reads_only_at(stage: LoopStage, array: Array, positions: Sequence[Expr]) -> bool:
    inside_folds = [update for fold in folds_in(*stage.values) for update in Fold.of(fold).updates]
    if any(load.detail is array for load in loads_in(*inside_folds)) or array.start in walk(*stage.values):
        return False
    return all(load.operands[0] in positions for load in loads_in(*stage.values) if load.detail is array)
