"""A region as stages. Members whose prologues differ only in numbers share one, and with it their code."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from xdsl_streamhal.analysis.fusion.prologues import MAX_TAPS, affordable_parts, pattern_of, taps_of
from xdsl_streamhal.codegen.cpu import Unsupported
from xdsl_streamhal.codegen.cpu.frontend.prologues import Operand, Reading
from xdsl_streamhal.codegen.cpu.frontend.tables import Tables
from xdsl_streamhal.codegen.cpu.frontend.taps import Axis, column, tree_of
from xdsl_streamhal.codegen.cpu.kernel.expressions import Expr, Loop, apply, index
from xdsl_streamhal.codegen.cpu.kernel.program import LoopStage, Store
from xdsl_streamhal.codegen.cpu.llvm.processor import Processor
from xdsl_streamhal.dialects.fusion.steps import Form, Read, Resize, Shape, with_sources

Body: TypeAlias = Callable[[Sequence[Expr]], Sequence[Expr]]

_MAX_STAGES = 32
_MAX_PIECES = 1024
_MAX_UNROLLED = 8


@dataclass(frozen=True)
class RegionSource:
    operand: Operand
    form: Form
    read: Read

    @property
    def layers(self) -> list[tuple[object, Form]]:
        return list(with_sources(self.read.steps, self.form))

    @property
    def pattern(self) -> Hashable:
        steps = list(with_sources(self.read.steps, self.form))
        taps = math.prod(taps_of(*each) for each in steps)
        if taps > MAX_TAPS or len(affordable_parts(self.read.steps, self.form)) > 1:
            raise Unsupported("a prologue that does too much for each point")
        resized = tuple(step.changed(form.shape) for step, form in steps if isinstance(step, Resize))
        return self.form.element, len(self.form.shape), pattern_of(self.read), resized


@dataclass(frozen=True)
class Piece:
    """Rows of one member."""

    shape: Shape
    sources: tuple[RegionSource, ...]
    row: int = 0
    """Where they go in the results."""
    first: int = 0
    """Where they begin in the member."""


def stages_of(
    members: Sequence[Piece], body: Body, results: Sequence[Operand], processor: Processor
) -> list[LoopStage]:
    tables, alike = Tables(), dict[Hashable, list[Piece]]()
    for member in members:
        alike.setdefault(tuple(source.pattern for source in member.sources), []).append(member)
    groups = [group for members in alike.values() for group in _of_one_length(members)]
    if len(groups) > _MAX_STAGES:
        raise Unsupported("a batch with too many kinds of members")
    return [_RegionNest(group, tables, processor).stage(body, results) for group in groups]


def _of_one_length(members: Sequence[Piece]) -> list[list[Piece]]:
    """Members of different lengths are cut into equal pieces, unless those would be too many."""
    lengths = [member.shape[:1] for member in members]
    if len(set(lengths)) == 1:
        return [list(members)]
    rows = math.gcd(*(length for (length,) in lengths))
    if len(members[0].shape) == 1 or sum(length for (length,) in lengths) > rows * max(_MAX_PIECES, 8 * len(members)):
        return [[each for each in members if each.shape[:1] == length] for length in dict.fromkeys(lengths)]
    pieces = [
        replace(member, shape=(rows, *member.shape[1:]), row=member.row + first, first=first)
        for member in members
        for first in range(0, member.shape[0], rows)
    ]
    return [pieces]


class _RegionNest:
    def __init__(self, pieces: Sequence[Piece], tables: Tables, processor: Processor) -> None:
        self.shape, self.pieces = pieces[0].shape, Loop.over(len(pieces))
        member = self.pieces.variable if len(pieces) > 1 else index(0)
        zeros, firsts = column([0] * len(pieces)), column([each.first for each in pieces])
        axes = [Axis(loop, size, zeros if loop else firsts, zeros + 1) for loop, size in enumerate(self.shape)]
        self.readings: list[Reading] = []
        for sources in zip(*(each.sources for each in pieces), strict=True):
            layers = list(zip(*(each.layers for each in sources), strict=True))
            strides = np.array([each.operand.strides for each in sources], np.int64)
            tree = tree_of(layers, [axes[each] for each in sources[0].read.loops(len(axes))], strides)
            self.readings.append(Reading(tree, [each.operand for each in sources], member, tables, processor))
        rows = column([each.row for each in pieces])
        is_in_order = bool((rows[:, 0] == np.arange(len(pieces)) * math.prod(self.shape[:1])).all())
        self.row = member * math.prod(self.shape[:1]) if is_in_order else tables.at(rows, member)

    def stage(self, body: Body, results: Sequence[Operand]) -> LoopStage:
        extents = self._merged_extents()
        unrolled = self._unrolled(extents)
        loops = {d: Loop.over(extent) for d, extent in extents.items() if d != unrolled}
        vector_loop = max(loops, default=None)
        arrays = [each.array for each in results]
        stores: list[Store] = []
        for channel in range(1 if unrolled is None else extents[unrolled]):
            at = [loops[d].variable if d in loops else index(channel * (d == unrolled)) for d in range(len(self.shape))]
            values = body([each.element(at, vector_loop, unrolled) for each in self.readings])
            for array, result, value in zip(arrays, results, values, strict=True):
                terms = [point * stride for point, stride in zip(at, result.strides, strict=True)]
                position = sum(terms, self.row * (result.strides[0] if at else 0))
                stores.append(Store(array, position, apply("extui", value, type="i8") if value.type == "i1" else value))
        stores.sort(key=lambda store: arrays.index(store.array))
        # The last loop becomes the vector, which must not be that over the pieces: a table may say where they go.
        inner = list(loops.values()) or [Loop.over(1)]
        return LoopStage((*([self.pieces] if self.pieces.extent.known != 1 else []), *inner), tuple(stores))

    def _merged_extents(self) -> dict[int, int]:
        """The loops by dimension. One takes in those before it as long as all inputs go on where its rows end."""
        extents: dict[int, int] = {}
        for d in reversed([d for d, size in enumerate(self.shape) if size > 1]):
            inner = min(extents, default=None)
            if inner is not None and all(_goes_on(each, d, inner, extents[inner]) for each in self.readings):
                extents[inner] *= self.shape[d]
            else:
                extents[d] = self.shape[d]
        return dict(sorted(extents.items()))

    def _unrolled(self, extents: dict[int, int]) -> int | None:
        """The loop over the channels of pixels, in the results or in a source. Vectors then run along the pixels."""
        if len(extents) < 2:
            return None
        *outer, last = extents
        if extents[last] == self.shape[last] <= _MAX_UNROLLED and extents[last] < extents[outer[-1]]:
            return last
        short = (d for d in reversed(outer) if extents[d] == self.shape[d] <= _MAX_UNROLLED)
        return next((d for d in short if any(each.has_channels_along(d, last) for each in self.readings)), None)


def _goes_on(reading: Reading, outer: int, inner: int, extent: int) -> bool:
    far, near = reading.step_along(outer), reading.step_along(inner)
    return far is not None and near is not None and bool((far == near * extent).all())
