"""The schedule of a scatter, a sort or a top-k."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl_streamhal.codegen.cpu.kernel.expressions import walk
from xdsl_streamhal.codegen.cpu.kernel.updates import Scatter, Update
from xdsl_streamhal.codegen.cpu.llvm.processor import Processor
from xdsl_streamhal.codegen.cpu.schedule.costs import native_lanes


@dataclass(frozen=True)
class InOrder:
    """Threads share the rows of a sort or a top-k. A scatter has one thread, since any two updates may collide."""

    stage: Update
    lanes: int


def schedule_update(stage: Update, processor: Processor) -> InOrder:
    # A vector also compares pairs that the op does not, and those must not fault.
    is_scalar = not isinstance(stage, Scatter) and any(each.op == "checked" for each in walk(*stage.values))
    return InOrder(stage, 1 if is_scalar else native_lanes(processor, [store.value for store in stage.stores]))
