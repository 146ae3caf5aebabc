"""Works a prologue backwards, from the points of a region to the elements of its source.

Each step moves each dimension on its own, so a tap's place is a sum of a term per dimension. All members of a batch
are worked out at once: every array here has a row for each.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import Operation

from xdsl_streamhal.analysis.fusion.resampling import Indices, linear_taps, nearest_tap
from xdsl_streamhal.codegen.cpu.frontend.scalars import element_type
from xdsl_streamhal.dialects.fusion.steps import NEAREST, Cast, Crop, Form, Resize, Step, Transpose


def column(values: Sequence[int]) -> Indices:
    return np.array(values, np.int64).reshape(-1, 1)


@dataclass(frozen=True, eq=False)
class Axis:
    """An index for each point of one loop: `start + step * point`, or after a resize `start + step * table[point]`."""

    loop: int | None
    extent: int
    start: Indices
    step: Indices
    table: Indices | None = None
    bounds: tuple[Indices, Indices] | None = None
    """What the tables of this and all other taps lie between. Both rise along the loop."""

    def indices(self, table: Indices | None = None) -> Indices:
        table = self.table if table is None else table
        return self.start + self.step * (np.arange(self.extent) if table is None else table)

    def scaled(self, step: Indices, offset: Indices | int = 0) -> Axis:
        return replace(self, start=offset + self.start * step, step=self.step * step)

    def resampled(self, table: Indices, lowest: Indices, highest: Indices) -> Axis:
        start, step = np.zeros_like(self.start), np.ones_like(self.step)
        return Axis(self.loop, self.extent, start, step, table, (lowest, highest))

    @property
    def ends(self) -> tuple[Indices, Indices]:
        """The least and the greatest index that any tap has at each point."""
        lowest, highest = self.bounds or (None, None)
        return self.indices(lowest), self.indices(highest)

    @property
    def last(self) -> Indices:
        return self.start + self.step * (self.extent - 1 if self.bounds is None else self.bounds[1][:, -1:])


@dataclass(frozen=True, eq=False)
class Tap:
    """An element of the source. The indices of its axes count elements of memory."""

    axes: tuple[Axis, ...]


@dataclass(frozen=True, eq=False)
class Between:
    low: Tree
    high: Tree
    loop: int | None
    weights: NDArray[Any]


@dataclass(frozen=True, eq=False)
class Converted:
    value: Tree
    by: Operation | str
    """A cast, or the type of float to round to."""


Tree: TypeAlias = Tap | Between | Converted
Layer: TypeAlias = Sequence[tuple[Any, Form]]
"""One step of each member, and what it reads."""


def taps_in(tree: Tree) -> Iterator[Tap]:
    if isinstance(tree, Tap):
        yield tree
    else:
        for branch in (tree.low, tree.high) if isinstance(tree, Between) else (tree.value,):
            yield from taps_in(branch)


def tree_of(layers: Sequence[Layer], axes: Sequence[Axis], strides: Indices) -> Tree:
    """The element at the axes of what the layers make of a source with these strides."""
    if not layers:
        return Tap(tuple(axis.scaled(strides[:, [dimension]]) for dimension, axis in enumerate(axes)))
    *earlier, layer = layers
    step: Step = layer[0][0]
    match step:
        case Cast():
            return Converted(tree_of(earlier, axes, strides), step.example(layer[0][1].element))
        case Transpose(permutation):
            return tree_of(earlier, [axes[permutation.index(each)] for each in range(len(axes))], strides)
        case Crop():
            zeros, kept = column([0] * len(layer)), dict(zip(step.kept, axes, strict=True))
            inner = [
                kept.get(d, Axis(None, 1, zeros, zeros)).scaled(
                    column([crop.strides[d] for crop, _ in layer]), column([crop.offsets[d] for crop, _ in layer])
                )
                for d in range(len(step.sizes))
            ]
            return tree_of(earlier, inner, strides)
        case Resize():
            return _resized(earlier, layer, axes, strides)


def _resized(earlier: Sequence[Layer], layer: Layer, axes: Sequence[Axis], strides: Indices) -> Tree:
    step, source = layer[0]
    sizes = {
        d: (column([form.shape[d] for _, form in layer]), column([resize.shape[d] for resize, _ in layer]))
        for d in step.changed(source.shape)
    }
    if step.mode == NEAREST:
        inner = list(axes)
        for d, (old, new) in sizes.items():
            inner[d] = axes[d].resampled(*(nearest_tap(each, old, new) for each in (axes[d].indices(), *axes[d].ends)))
        return tree_of(earlier, inner, strides)

    type = element_type(source.element)
    wide, dtype = ("f64", np.float64) if type == "f64" else ("f32", np.float32)

    def interpolated(dimensions: Sequence[int], axes: Sequence[Axis]) -> Tree:
        if not dimensions:
            return Converted(tree_of(earlier, axes, strides), wide)
        *first, d = dimensions
        own, least, greatest = (linear_taps(each, *sizes[d], dtype) for each in (axes[d].indices(), *axes[d].ends))
        low, high = (
            interpolated(first, [*axes[:d], axes[d].resampled(table, least[0], greatest[1]), *axes[d + 1 :]])
            for table in own[:2]
        )
        return Between(low, high, axes[d].loop, own[2])

    return Converted(interpolated(list(sizes), axes), type)
