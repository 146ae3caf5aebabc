"""Stores that together fill a range of memory, as those of the channels of pixels do."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from xdsl_streamhal.codegen.cpu.emit.lookups import joined
from xdsl_streamhal.codegen.cpu.kernel.expressions import stride
from xdsl_streamhal.codegen.cpu.kernel.program import Store
from xdsl_streamhal.codegen.cpu.llvm.values import Value

if TYPE_CHECKING:
    from xdsl_streamhal.codegen.cpu.emit.evaluator import Evaluator, Point


def store_whole(evaluator: Evaluator, stores: Sequence[Store], values: Sequence[Value], point: Point) -> bool:
    """Interleaves the values and stores whole vectors, if each run of stores fills a range. Returns whether it did."""
    if point.vector is None or point.lanes == 1 or len(stores) == 1:
        return False
    step = stride(stores[0].position, point.vector)
    count = (step and step.known) or 0
    if count < 2 or len(stores) % count:
        return False
    for place, (array, position, _) in enumerate(stores):
        first = stores[place - place % count]
        follows = array is first.array and (position - first.position).known == place % count
        if not follows or array.type == "i1" or stride(position, point.vector) is not step:
            return False
    picks = [channel * point.lanes + lane for lane in range(point.lanes) for channel in range(count)]
    for place in range(0, len(stores), count):
        planes = joined([each.broadcast(point.lanes) for each in values[place : place + count]])
        evaluator.address(stores[place].array, stores[place].position, point).store(planes.shuffle(picks))
    return True
