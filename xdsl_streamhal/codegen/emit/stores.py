"""Stores that fill a range of memory: the channels of pixels together, and large results past the caches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from xdsl_streamhal.codegen.emit.lookups import joined
from xdsl_streamhal.codegen.kernel.expressions import stride
from xdsl_streamhal.codegen.kernel.lookups import StreamedArray
from xdsl_streamhal.codegen.kernel.program import Store
from xdsl_streamhal.codegen.llvm.processor import CACHE_LINE_BYTES
from xdsl_streamhal.codegen.llvm.values import I64, Value

if TYPE_CHECKING:
    from xdsl_streamhal.codegen.emit.evaluator import Evaluator, Point


def store_whole(evaluator: Evaluator, stores: Sequence[Store], values: Sequence[Value], point: Point) -> bool:
    """Stores whole vectors if each run of stores fills a range of one array. Returns whether it did."""
    if point.vector is None or point.lanes == 1:
        return False
    step = stride(stores[0].position, point.vector)
    count = (step and step.known) or 0
    if count < 1 or len(stores) % count or (count == 1 and not isinstance(stores[0].array, StreamedArray)):
        return False
    for place, (array, position, _) in enumerate(stores):
        first = stores[place - place % count]
        follows = array is first.array and (position - first.position).known == place % count
        if not follows or array.type == "i1" or stride(position, point.vector) is not step:
            return False
    for place in range(0, len(stores), count):
        array, position, _ = stores[place]
        planes = joined([each.broadcast(point.lanes) for each in values[place : place + count]])
        whole = planes.shuffle(
            [channel * point.lanes + lane for lane in range(point.lanes) for channel in range(count)]
        )
        address = evaluator.address(array, position, point)
        if isinstance(array, StreamedArray) and evaluator.processor.is_x86:
            _stream(address, whole)
        else:
            address.store(whole)
    return True


def _stream(address: Value, value: Value) -> None:
    """The thread pool's atomic instruction after each task makes such stores visible."""
    function, per_line = address.function, CACHE_LINE_BYTES * 8 // value.type.bits
    if value.lanes % per_line:
        address.store(value)
        return
    is_aligned = (address.cast("ptrtoint", I64) % CACHE_LINE_BYTES).equals(0)
    with function.when(is_aligned):
        for first in range(0, value.lanes, per_line):
            address.offset(first, value.type).store_uncached(value.shuffle(range(first, first + per_line)))
    with function.when(~is_aligned):
        address.store(value)
