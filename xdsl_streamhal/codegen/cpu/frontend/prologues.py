"""One input of a region, for all members that share a loop nest, as an expression of the loops' indices."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from xdsl_streamhal.analysis.fusion.resampling import Indices
from xdsl_streamhal.codegen.cpu.frontend.scalars import converted, scalar_op
from xdsl_streamhal.codegen.cpu.frontend.tables import Tables
from xdsl_streamhal.codegen.cpu.frontend.taps import Axis, Between, Converted, Tap, Tree, column, taps_in
from xdsl_streamhal.codegen.cpu.kernel.expressions import (
    Expr,
    apply,
    bytes_of,
    compare,
    constant,
    index,
    minimum,
    select,
)
from xdsl_streamhal.codegen.cpu.kernel.lookups import (
    PERMUTE_LANES,
    REGISTER_BYTES,
    WORD_BYTES,
    LookupPlace,
    Reach,
    lookup,
)
from xdsl_streamhal.codegen.cpu.kernel.program import Array
from xdsl_streamhal.codegen.cpu.llvm.processor import Processor

_MAX_PIXEL_BYTES = 32
_MAX_OFFSET = 2**31 - 2**10


@dataclass(frozen=True)
class Operand:
    """A tensor in memory. Its strides count elements, and are not negative."""

    array: Array
    type: str
    shape: Sequence[int]
    strides: Sequence[int]

    @property
    def span(self) -> int:
        """The number of elements from the first to the last."""
        return 1 + sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))


def _address_of(sources: Sequence[Operand], member: Expr, tables: Tables) -> Expr:
    numbers = {array: number for number, array in enumerate(dict.fromkeys(each.array for each in sources))}
    chosen = tables.at(column([numbers[each.array] for each in sources]), member)
    choices = [(number, array.start) for array, number in numbers.items()]
    while len(choices) > 1:
        pairs = zip(choices[::2], choices[1::2], strict=False)
        merged = [(low, select(compare("slt", chosen, high), one, other)) for (low, one), (high, other) in pairs]
        choices = merged + choices[2 * len(merged) :]
    return choices[0][1]


class Reading:
    def __init__(
        self, tree: Tree, sources: Sequence[Operand], member: Expr, tables: Tables, processor: Processor
    ) -> None:
        self._tree, self._member, self._tables, self._processor = tree, member, tables, processor
        self._type, self._stored = sources[0].type, sources[0].array.type
        self._size = bytes_of(self._stored)
        self._spans = column([each.span for each in sources])
        self._array, self._address = sources[0].array, _address_of(sources, member, tables)
        self._axes = {axis.loop: axis for axis in next(taps_in(tree)).axes}

    def step_along(self, loop: int) -> Indices | None:
        """How far each member moves in its source with each point of the loop; None if a table says."""
        axis = self._axes.get(loop)
        return np.zeros_like(self._spans) if axis is None else axis.step if axis.table is None else None

    def has_channels_along(self, loop: int, vector_loop: int) -> bool:
        """Whether the loop stays within the pixels from one to the next of which the vector loop goes."""
        pixels, reach = self._axes.get(vector_loop), self._pixel_bytes(loop)
        return pixels is not None and reach > 0 and bool((reach < pixels.step * self._size).all())

    def _pixel_bytes(self, loop: int | None) -> int:
        """How far the loop's last element lies from its first, if that is near and the same for all members; else 0."""
        axis = self._axes.get(loop)
        if axis is None or axis.table is not None or (axis.step != axis.step[0]).any():
            return 0
        reach = int(axis.step[0, 0]) * (axis.extent - 1) * self._size
        return reach if reach < _MAX_PIXEL_BYTES else 0

    def element(self, at: Sequence[Expr], vector_loop: int | None, unrolled: int | None) -> Expr:
        def value(tree: Tree) -> Expr:
            match tree:
                case Tap():
                    stored = self._tap(tree, at, vector_loop, unrolled)
                    return apply("trunci", stored, type="i1") if self._type == "i1" else stored
                case Converted(inner, by):
                    return converted(value(inner), by) if isinstance(by, str) else scalar_op(by, [value(inner)])
                case Between(low, high, loop, weights):
                    first, weight = value(low), self._tables.at(weights, self._member, 0 if loop is None else at[loop])
                    return apply("addf", first, apply("mulf_unfused", apply("subf", value(high), first), weight))

        return value(self._tree)

    def _position(self, tap: Tap, at: Sequence[Expr], without: Sequence[Axis] = ()) -> Expr:
        position = self._tables.at(sum((axis.start for axis in tap.axes), np.zeros_like(self._spans)), self._member)
        for axis in tap.axes:
            point = index(0) if axis.loop is None else at[axis.loop]
            if axis in without:
                continue
            if axis.table is not None:
                position += self._tables.at(axis.table * axis.step, self._member, point)
            elif point.known != 0:
                position += self._tables.at(axis.step, self._member) * point
        return position

    def _tap(self, tap: Tap, at: Sequence[Expr], vector_loop: int | None, unrolled: int | None) -> Expr:
        axes = {axis.loop: axis for axis in tap.axes if axis.loop is not None}
        lanes = None if vector_loop is None else axes.get(vector_loop)
        if lanes is not None and lanes.bounds is not None:
            fits = (lanes.bounds[1] * lanes.step * self._size).max() < _MAX_OFFSET
            if fits and self._spans.min() * self._size >= WORD_BYTES:
                is_pixel = unrolled is not None and self._pixel_bytes(unrolled) > 0
                return self._looked_up(tap, at, lanes, axes[unrolled or 0] if is_pixel else None)
        # Members with sources of their own reach them from the first one's.
        distance = self._address - self._array.start
        elements = distance if distance.known == 0 else apply("shrsi", distance, index(self._size.bit_length() - 1))
        return self._array.load(elements + self._position(tap, at))

    def _looked_up(self, tap: Tap, at: Sequence[Expr], lanes: Axis, channels: Axis | None) -> Expr:
        """The channels of a pixel share their loads."""
        assert lanes.loop is not None and lanes.table is not None and lanes.bounds is not None
        size, delta, pixel_bytes = self._size, 0, self._size
        if channels is not None and channels.loop is not None:
            delta = (at[channels.loop].known or 0) * int(channels.step[0, 0]) * size
            pixel_bytes += self._pixel_bytes(channels.loop)
        apart = [lanes, channels] if channels else [lanes]
        base, next_base = (
            self._address + self._position(tap, each, apart) * size for each in (at, _next_row(tap, at, lanes.loop))
        )
        end = self._address + self._tables.at(self._spans, self._member) * size
        own, lowest, highest = (each * lanes.step * size for each in (lanes.table, *lanes.bounds))
        room = (self._spans - sum(axis.last for axis in tap.axes)) * size
        reach = self._reach(lowest, highest + pixel_bytes, -(-pixel_bytes // WORD_BYTES), int(room.min()))
        offsets, anchors = (
            self._tables.at(each.astype(np.int32), self._member, at[lanes.loop]) for each in (own, lowest)
        )
        place = LookupPlace(base, next_base, end, offsets, anchors)
        if size >= WORD_BYTES:
            return lookup(self._stored, place, delta, reach)
        word = lookup("i32", place, delta - delta % WORD_BYTES, reach)
        bits = apply("trunci", apply("shrui", word, constant(delta % WORD_BYTES * 8, "i32")), type=f"i{8 * size}")
        return bits if bits.type == self._stored else apply("bitcast", bits, type=self._stored)

    def _reach(self, lowest: Indices, ends: Indices, words: int, room: int) -> Reach:
        """The widest groups of lanes that find all their values in two registers."""
        is_aligned = self._size >= WORD_BYTES
        feature = "+avx512f" if is_aligned else "+avx512vbmi"
        lanes = PERMUTE_LANES if feature in self._processor.features.split(",") and self._size <= WORD_BYTES else 0
        while lanes > 1:
            last = np.minimum(np.arange(ends.shape[1]) + lanes - 1, ends.shape[1] - 1)
            registers = -(-int((ends[:, last] - lowest).max()) // REGISTER_BYTES)
            if registers <= 2:
                return Reach(lanes, registers, words, is_aligned, room < registers * REGISTER_BYTES)
            lanes //= 2
        return Reach(0, 0, words, is_aligned, room < WORD_BYTES)


def _next_row(tap: Tap, at: Sequence[Expr], vector_loop: int) -> list[Expr]:
    """Rows of a crop are short and far apart, so the processor does not foresee them."""
    loops = (axis.loop for axis in tap.axes if axis.loop is not None)
    rows = max((loop for loop in loops if loop != vector_loop and at[loop].free), default=None)
    return [minimum(each + 1, each.bounds[1]) if loop == rows else each for loop, each in enumerate(at)]
