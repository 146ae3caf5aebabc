"""Layouts across a change of shape."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from xdsl_streamhal.dialects.vector_ext import Layout, Split, Spread

_ELEMENTS_PER_ACCESS = 4


class _Digit(NamedTuple):
    """One digit of an element's row-major number."""

    level: Literal["subgroup", "thread", "register"]
    size: int
    stride: int = 0


def _digits(layout: Layout) -> list[_Digit]:
    """Outermost first. Neighbours that count like one digit are one."""
    digits: list[_Digit] = []
    for split in layout:
        for digit in (
            _Digit("subgroup", *split.subgroups),
            _Digit("register", split.batch * split.outer),
            _Digit("thread", *split.threads),
            _Digit("register", split.element),
        ):
            if digits and digits[-1].level == digit.level and digits[-1].stride == digit.size * digit.stride:
                digits[-1] = digit._replace(size=digits[-1].size * digit.size)
            elif digit.size > 1:
                digits.append(digit)
    return digits


def regrouped(layout: Layout, shape: Sequence[int]) -> Layout | None:
    """The layout of the same elements in another shape with which each stays in its thread, if there is one."""
    digits, splits = _digits(layout), []
    is_inside_threads = True
    for size in reversed(shape):
        taken: list[_Digit] = []
        while size > 1:
            digit = digits.pop()
            part = min(size, digit.size)
            if size % part or digit.size % part:
                return None
            if part < digit.size:
                digits.append(_Digit(digit.level, digit.size // part, digit.stride * part))
            taken.append(digit._replace(size=part))
            size //= part
        if (split := _split_of(taken, is_inside_threads)) is None:
            return None
        is_inside_threads = is_inside_threads and all(each.level == "register" for each in taken)
        splits.append(split)
    return Layout(tuple(reversed(splits)))


def _split_of(innermost_first: list[_Digit], is_inside_threads: bool) -> Split | None:
    def take(level: str) -> Spread:
        if innermost_first and innermost_first[0].level == level:
            return Spread(*innermost_first.pop(0)[1:])
        return Spread()

    element, threads, batch, subgroups = map(take, ("register", "thread", "register", "subgroup"))
    if threads.tile == 1 and not is_inside_threads:
        element, batch = batch, element
    return None if innermost_first else Split(subgroups, batch.tile, 1, threads, element.tile)


def spread_like(layout: Layout, shape: Sequence[int]) -> Layout:
    """A row-major layout of the shape on no more subgroups and lanes than `layout` uses."""
    subgroups, lanes = layout.span()
    subgroup_stride = lane_stride = 1
    splits: list[Split] = []
    for size in reversed(shape):
        element = 1 if splits else math.gcd(size, _ELEMENTS_PER_ACCESS)
        across_lanes = math.gcd(size // element, lanes // lane_stride)
        across_subgroups = math.gcd(size // element // across_lanes, subgroups // subgroup_stride)
        splits.append(
            Split(
                Spread(across_subgroups, subgroup_stride * (across_subgroups > 1)),
                size // element // across_lanes // across_subgroups,
                threads=Spread(across_lanes, lane_stride * (across_lanes > 1)),
                element=element,
            )
        )
        subgroup_stride, lane_stride = subgroup_stride * across_subgroups, lane_stride * across_lanes
    return Layout(tuple(reversed(splits)))


def within_subgroups(layout: Layout, lanes: int, threads: int) -> Layout:
    """IREE's copies have thread tiles that count through the whole workgroup. This gives subgroup tiles instead.

    The subgroups then hold other rows, but each touches memory in the same pattern.
    """
    if layout.subgroup_spreads or layout.clash() or not lanes < layout.span()[1] <= threads:
        return layout
    splits = []
    for split in layout:
        tile, stride = split.threads
        inside = min(tile, max(lanes // (stride or 1), 1))
        if tile > inside and (tile % inside or stride * inside % lanes):
            every_thread = Split(Spread(threads // lanes, 1), threads=Spread(lanes, 1))
            return spread_like(Layout((every_thread,)), layout.shape)
        subgroups = Spread(tile // inside, stride * inside // lanes * (tile > inside))
        splits.append(split._replace(subgroups=subgroups, threads=Spread(inside, stride * (inside > 1))))
    return Layout(tuple(splits))
