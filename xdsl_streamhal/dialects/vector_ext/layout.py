"""Nested layouts as plain values: which subgroup, lane and register holds each element of a vector."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple


class Spread(NamedTuple):
    """`tile` coordinates dealt out to ids: an id has the coordinate `(id / stride) mod tile`."""

    tile: int = 1
    stride: int = 0

    def coordinate(self, ids: Any) -> Any:
        return ids // (self.stride or 1) % self.tile


class Split(NamedTuple):
    """One dimension, whose index is `(((subgroup * B + batch) * O + outer) * T + thread) * E + element`."""

    subgroups: Spread = Spread()
    batch: int = 1
    outer: int = 1
    threads: Spread = Spread()
    element: int = 1

    @property
    def size(self) -> int:
        return self.subgroups.tile * self.subgroup_span

    @property
    def subgroup_span(self) -> int:
        """How many consecutive indices one subgroup holds."""
        return self.batch * self.outer * self.threads.tile * self.element

    @property
    def ownership(self) -> tuple[Spread, Spread, int]:
        """Equal for two splits of one size exactly if they give each thread the same indices."""
        return self.subgroups, self.threads, self.element if self.threads.tile > 1 else 0

    def resized(self, size: int) -> Split:
        """For a slice of the dimension, or for what it is a slice of. It keeps those tiles that fit."""
        if size == self.size:
            return self
        threads = Spread() if size % self.threads.tile else self.threads
        element = math.gcd(self.element, size // threads.tile)
        rest = size // threads.tile // element
        subgroups = Spread() if rest % self.subgroups.tile else self.subgroups
        return Split(subgroups, rest // subgroups.tile, 1, threads, element)

    def first_index(self, subgroup_ids: Any, lane_ids: Any) -> Any:
        """The lowest index that a thread holds."""
        subgroup, thread = self.subgroups.coordinate(subgroup_ids), self.threads.coordinate(lane_ids)
        return subgroup * self.subgroup_span + thread * self.element

    def tile_offset(self, batch: int, outer: int) -> int:
        """How far an element tile lies from the thread's lowest index."""
        return (batch * self.outer + outer) * self.threads.tile * self.element

    @property
    def offsets(self) -> list[int]:
        """How far each of a thread's indices lies from its lowest."""
        tiles = itertools.product(range(self.batch), range(self.outer))
        return [self.tile_offset(*tile) + element for tile in tiles for element in range(self.element)]


@dataclass(frozen=True)
class Layout:
    """A split for each dimension of a vector."""

    splits: tuple[Split, ...] = ()

    @staticmethod
    def of_tiles(
        subgroup_tile: Sequence[int],
        batch_tile: Sequence[int],
        outer_tile: Sequence[int],
        thread_tile: Sequence[int],
        element_tile: Sequence[int],
        subgroup_strides: Sequence[int],
        thread_strides: Sequence[int],
    ) -> Layout:
        def spreads(tiles: Sequence[int], strides: Sequence[int]) -> list[Spread]:
            return [Spread(tile, stride * (tile > 1)) for tile, stride in zip(tiles, strides, strict=True)]

        subgroups, threads = spreads(subgroup_tile, subgroup_strides), spreads(thread_tile, thread_strides)
        return Layout(tuple(map(Split, subgroups, batch_tile, outer_tile, threads, element_tile)))

    @staticmethod
    def replicated(shape: Sequence[int]) -> Layout:
        """Every thread holds the whole vector."""
        return Layout(tuple(Split(element=size) for size in shape))

    def tiles(self) -> dict[str, list[int]]:
        """The seven lists of the attribute."""
        return {
            "subgroup_tile": [each.subgroups.tile for each in self],
            "batch_tile": [each.batch for each in self],
            "outer_tile": [each.outer for each in self],
            "thread_tile": [each.threads.tile for each in self],
            "element_tile": [each.element for each in self],
            "subgroup_strides": [each.subgroups.stride for each in self],
            "thread_strides": [each.threads.stride for each in self],
        }

    def __iter__(self) -> Iterator[Split]:
        return iter(self.splits)

    def __str__(self) -> str:
        return "<" + ", ".join(f"{name} = {values}" for name, values in self.tiles().items()) + ">"

    @property
    def rank(self) -> int:
        return len(self.splits)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(each.size for each in self)

    @property
    def element_tile(self) -> tuple[int, ...]:
        return tuple(each.element for each in self)

    @cached_property
    def thread_shape(self) -> tuple[int, ...]:
        """The shape of a thread's vector: all batch tiles, all outer tiles, all element tiles."""
        return (*(each.batch for each in self), *(each.outer for each in self), *self.element_tile)

    @property
    def subgroup_spreads(self) -> list[Spread]:
        return _in_stride_order(each.subgroups for each in self)

    @property
    def thread_spreads(self) -> list[Spread]:
        return _in_stride_order(each.threads for each in self)

    @property
    def holders(self) -> int:
        """Into how many different parts the vector is cut."""
        return math.prod(each.subgroups.tile * each.threads.tile for each in self)

    def select(self, dimensions: Iterable[int | None]) -> Layout:
        """The layout of these dimensions, in this order. None stands for a dimension of size 1."""
        return Layout(tuple(Split() if each is None else self.splits[each] for each in dimensions))

    def element_tiles(self) -> Iterator[tuple[tuple[int, ...], tuple[int, ...]]]:
        """For each element tile, its position in the thread's vector and its offsets from the thread's first index."""
        for position in itertools.product(*map(range, self.thread_shape[: 2 * self.rank])):
            yield position, tuple(map(Split.tile_offset, self, position[: self.rank], position[self.rank :]))

    def clash(self) -> str | None:
        """Why some element would have no holder, whatever the size of the workgroup."""
        for level, spreads in (("subgroup", self.subgroup_spreads), ("thread", self.thread_spreads)):
            if spreads and not spreads[0].stride:
                return f"a {level} tile of {spreads[0].tile} has the stride 0, which spreads nothing"
            for inner, outer in itertools.pairwise(spreads):
                if outer.stride % (inner.tile * inner.stride):
                    return (
                        f"the {level} stride {outer.stride} is no multiple of the {inner.tile * inner.stride} ids that "
                        f"the tile of {inner.tile} with the stride {inner.stride} spans"
                    )
        return None

    def span(self) -> tuple[int, int]:
        """How many subgroups, and how many lanes in each, the layout needs."""
        levels = self.subgroup_spreads, self.thread_spreads
        subgroups, lanes = (max((each.tile * each.stride for each in level), default=1) for level in levels)
        return subgroups, lanes


def _in_stride_order(spreads: Iterable[Spread]) -> list[Spread]:
    return sorted((each for each in spreads if each.tile > 1), key=lambda each: each.stride)
