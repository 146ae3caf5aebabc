"""Laying out slices in one slab, so that those which are alive together do not overlap."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, IndexType, IntegerAttr, ModuleOp
from xdsl.ir import Operation

from xdsl_streamhal.analysis.symbols import symbol_name

_ATTRIBUTE = "stream.slabs"
"""On a function: for each slab of a fixed size, that size and its lower bound."""

_GOOD_ENOUGH = 1.01
_RETRIES = 24


def record_slab(function: Operation, size: int, bound: int) -> None:
    earlier = function.attributes.get(_ATTRIBUTE)
    slab = DictionaryAttr({"bytes": IntegerAttr(size, IndexType()), "lower_bound": IntegerAttr(bound, IndexType())})
    function.attributes[_ATTRIBUTE] = ArrayAttr([*(earlier if isinstance(earlier, ArrayAttr) else ()), slab])


def recorded_slabs(module: ModuleOp) -> dict[str, dict[str, int]]:
    """By their number and their function."""
    found: dict[str, dict[str, int]] = {}
    for op in module.ops:
        slabs = op.attributes.get(_ATTRIBUTE)
        for slab in slabs if isinstance(slabs, ArrayAttr) else ():
            entries = slab.data.items() if isinstance(slab, DictionaryAttr) else ()
            numbers = {
                name.replace("_", " "): each.value.data for name, each in entries if isinstance(each, IntegerAttr)
            }
            found[f"{len(found)}: @{symbol_name(op)}" if symbol_name(op) else f"{len(found)}: initializer"] = numbers
    return found


class Tenant(NamedTuple):
    """A slice, with the first and the last step at which it is alive."""

    first: int
    last: int
    size: int


def bytes_alive(tenants: Sequence[Tenant]) -> dict[int, int]:
    """At each step where that changes."""
    changes: dict[int, int] = {}
    for first, last, size in tenants:
        changes[first] = changes.get(first, 0) + size
        changes[last + 1] = changes.get(last + 1, 0) - size
    steps = sorted(changes)
    return dict(zip(steps, accumulate(changes[step] for step in steps), strict=True))


def lower_bound(tenants: Sequence[Tenant]) -> int:
    """The most bytes that are alive at once. No slab is smaller."""
    return max(bytes_alive(tenants).values(), default=0)


def contemporaries(tenants: Sequence[Tenant]) -> list[list[int]]:
    """For each tenant, those that are alive at some step at which it is."""
    found: list[list[int]] = [[] for _ in tenants]
    alive: list[int] = []
    for new in sorted(range(len(tenants)), key=lambda each: tenants[each].first):
        alive = [each for each in alive if tenants[each].last >= tenants[new].first]
        for other in alive:
            found[new].append(other)
            found[other].append(new)
        alive.append(new)
    return found


def _lowest_fit(tenants: Sequence[Tenant], others: Sequence[Sequence[int]], order: Sequence[int]) -> list[int]:
    offsets = [-1] * len(tenants)
    for new in order:
        offset, size = 0, tenants[new].size
        for start, length in sorted((offsets[each], tenants[each].size) for each in others[new] if offsets[each] >= 0):
            if start >= offset + size:
                break
            offset = max(offset, start + length)
        offsets[new] = offset
    return offsets


def lay_out(tenants: Sequence[Tenant]) -> list[int]:
    """An offset for each tenant. The best layout is NP-hard to find, so a few orders of placing them are tried.

    After each try, the tenants that ended above the lower bound move to the front.
    """
    others, bound = contemporaries(tenants), lower_bound(tenants)
    keys: list[Callable[[Tenant], tuple[int, int]]] = [
        lambda each: (-each.size, each.first),
        lambda each: (each.size * (each.first - each.last - 1), each.first),
        lambda each: (each.first - each.last, -each.size),
    ]
    best: tuple[int, list[int]] | None = None
    for key in keys:
        order = sorted(range(len(tenants)), key=lambda each, key=key: key(tenants[each]))
        for _ in range(_RETRIES):
            offsets = _lowest_fit(tenants, others, order)
            ends = [offset + each.size for offset, each in zip(offsets, tenants, strict=True)]
            if best is None or max(ends, default=0) < best[0]:
                best = max(ends, default=0), offsets
            if best[0] <= bound * _GOOD_ENOUGH:
                return best[1]
            order.sort(key=lambda each, ends=ends: ends[each] <= bound)
    return best[1] if best else []
