"""Loops in vector steps, and moving vectors from and to memory at any stride."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from xdsl_streamhal.codegen.cpu.emit.interrupts import Watch
from xdsl_streamhal.codegen.cpu.llvm.builder import Value
from xdsl_streamhal.codegen.cpu.llvm.types import I8, Type
from xdsl_streamhal.codegen.cpu.schedule.costs import NEAR_STRIDE

_SHORT_VECTOR = 4


def step_widths(count: Value, wide: int, native: int) -> list[int]:
    """The widths of the loops that together cover `count` elements. No lane is ever masked or out of bounds."""
    if count.known is None:
        return sorted({wide, native, _SHORT_VECTOR if native > 2 * _SHORT_VECTOR else 1, 1}, reverse=True)
    widths = (wide if count.known >= wide else 0, native if count.known % wide >= native else 0, count.known % native)
    return [width for width in widths if width]


def vector_steps(
    start: Value, count: Value, wide: int, native: int, watch: Watch | None = None
) -> Iterator[tuple[Value, int]]:
    """Emits the loops over a range. Within each, yields the first index of a vector and its lanes."""
    done = count.like(0)
    for lanes in step_widths(count, wide, native):
        covered = done + (count - done) // lanes * lanes
        looper = watch if watch and lanes == wide else start.function
        with looper.loop(done, covered, lanes) as offset:
            yield start + offset, lanes
        done = covered


def load_strided(first: Value, step: Value, type: Type) -> Value:
    lanes, scalar = type.lanes, type.times(1)
    if lanes == 1 or step.known == 0:
        return first.load(scalar)
    if step.known == 1:
        return first.load(type)
    if step.known is not None and abs(step.known) <= NEAR_STRIDE:
        return _load_near(first, step.known, type)
    return first.function.gather_lanes([first.offset(step * lane, scalar).load(scalar) for lane in range(lanes)])


def _load_near(first: Value, step: int, type: Type) -> Value:
    """Loads all that lies between the lanes, as two halves that overlap so as not to read beyond the last."""
    span = (type.lanes - 1) * abs(step) + 1
    lowest = first.offset(0 if step > 0 else 1 - span, type)
    places = [lane * step + (0 if step > 0 else span - 1) for lane in range(type.lanes)]
    half = type.lanes * abs(step) // 2
    if abs(step) == 1 or 2 * half < span:
        return lowest.load(type.times(span)).shuffle(places)
    low, high = lowest.load(type.times(half)), lowest.offset(span - half, type).load(type.times(half))
    if half == 1:
        return first.function.gather_lanes([low, high][:: 1 if step > 0 else -1])
    return low.shuffle([place if place < half else place + 2 * half - span for place in places], high)


def gather(base: Value, positions: Value, element: Type) -> Value:
    function, addresses = base.function, base.offset(positions, element)
    if positions.lanes == 1:
        return addresses.load(element)
    return function.gather_lanes([addresses.lane(lane).load(element) for lane in range(positions.lanes)])


def load_packed(base: Value, first: Value, type: Type) -> Value:
    """Adjacent elements that share bytes. Those at one place in their bytes are loaded together, and shifted down."""
    per_byte = 8 // type.bits
    count = type.lanes // per_byte
    planes = [
        _unpacked(base.offset((first + place) // per_byte).load(I8.times(count)), first + place, type)
        for place in range(per_byte)
    ]
    return (
        joined(planes).shuffle([lane % per_byte * count + lane // per_byte for lane in range(type.lanes)]).resize(type)
    )


def gather_packed(base: Value, positions: Value, element: Type) -> Value:
    return _unpacked(gather(base, positions // (8 // element.bits), I8), positions, element).resize(element)


def _unpacked(bytes: Value, positions: Value, element: Type) -> Value:
    return bytes.binary("lshr", positions.resize(I8) * element.bits & 7)


def store_strided(first: Value, step: Value, value: Value) -> None:
    if value.lanes == 1 or step.known == 1:
        first.store(value)
        return
    for lane in range(value.lanes):
        first.offset(step * lane, value.type).store(value.lane(lane))


def in_memory(type: Type) -> Type:
    """An integer takes a number of bytes that is a power of two."""
    bits = max(1 << (type.bits - 1).bit_length(), 8)
    return type if bits == type.bits else Type(f"i{bits}", type.lanes)


def joined(parts: Sequence[Value]) -> Value:
    """Vectors of one type end to end, perhaps with spare lanes after them."""
    while len(parts) > 1:
        pairs = (parts[first : first + 2] for first in range(0, len(parts), 2))
        parts = [pair[0].shuffle(range(2 * pair[0].lanes), pair[-1]) for pair in pairs]
    return parts[0]
