"""Stores that together fill a range of memory, as those of the channels of pixels do."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl_streamhal.codegen.cpu.emit.vectors import joined
from xdsl_streamhal.codegen.cpu.kernel.expressions import Expr, bits_of, bytes_of, stride
from xdsl_streamhal.codegen.cpu.kernel.program import Store
from xdsl_streamhal.codegen.cpu.llvm.builder import Value


def interleaved(
    stores: Sequence[Store], values: Sequence[Value], vector: Expr, lanes: int
) -> list[tuple[Store, Value]]:
    """If each run of stores fills a range, the first store of each and the whole range as a vector."""
    if lanes == 1 or len(stores) == 1:
        return []
    step = stride(stores[0].position, vector)
    count = (step and step.known) or 0
    if count < 2 or len(stores) % count:
        return []
    for place, (array, position, _) in enumerate(stores):
        first = stores[place - place % count]
        follows = array is first.array and (position - first.position).known == place % count
        if not follows or bits_of(array.type) != 8 * bytes_of(array.type) or stride(position, vector) is not step:
            return []
    picks = [channel * lanes + lane for lane in range(lanes) for channel in range(count)]
    planes = [each.broadcast(lanes) for each in values]
    runs = range(0, len(stores), count)
    return [(stores[first], joined(planes[first : first + count]).shuffle(picks)) for first in runs]
