"""Lookups as permutes of a few wide loads where the CPU can, else lane by lane."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl_streamhal.codegen.cpu.emit.arithmetic import llvm_type
from xdsl_streamhal.codegen.cpu.emit.evaluator import Evaluator, Point
from xdsl_streamhal.codegen.cpu.emit.vectors import joined
from xdsl_streamhal.codegen.cpu.kernel.expressions import Expr
from xdsl_streamhal.codegen.cpu.kernel.lookups import (
    PERMUTE_LANES,
    REGISTER_BYTES,
    WORD_BYTES,
    LookupPlace,
    Reach,
    pixels_of,
    windows_of,
)
from xdsl_streamhal.codegen.cpu.llvm.builder import Value, Variable
from xdsl_streamhal.codegen.cpu.llvm.types import I1, I8, I32, I64, PTR, Type

_BYTES, _WORDS = I8.times(REGISTER_BYTES), I32.times(PERMUTE_LANES)
_MIN_PERMUTED_LANES = 4


def emit(evaluator: Evaluator, expr: Expr, point: Point) -> Any:
    if expr.op == "windows":
        return _windows(evaluator, expr, point)
    if expr.op == "pixels":
        deltas = range(0, _pixel_words(expr.detail) * WORD_BYTES, WORD_BYTES)
        return _collected(evaluator, LookupPlace(*expr.operands), expr.detail, deltas, point)
    if expr.detail[1].lanes and point.lanes_of(expr) >= _MIN_PERMUTED_LANES:
        return _permuted(evaluator, expr, point).cast("bitcast", llvm_type(expr.type))
    return _lane_by_lane(evaluator, expr, point)


def _entries(evaluator: Evaluator, entry: Expr, point: Point, lanes: Sequence[int]) -> list[Value]:
    """Some lanes of an entry. Loading them again is cheaper than taking them out of its vector."""
    first = evaluator.address(entry.detail, entry.operands[0], point)
    return [first.offset(lane, I32).load(I32).resize(I64) for lane in lanes]


def _lane_by_lane(evaluator: Evaluator, expr: Expr, point: Point) -> Value:
    (base, _, end, offsets, _), (delta, reach), type = expr.operands, expr.detail, llvm_type(expr.type)
    start, lanes = evaluator.value(base, point) + delta, point.lanes_of(expr)
    places, memory = _entries(evaluator, offsets, point, range(lanes)), start.cast("inttoptr", PTR)
    if reach.is_aligned or not reach.nears_end:
        return evaluator.function.gather_lanes([memory.offset(place).load(type) for place in places])
    # A word that would pass the end is read earlier, and shifted.
    last = evaluator.value(end, point) - WORD_BYTES - start
    words = evaluator.function.gather_lanes([memory.offset(place.min(last)).load(type) for place in places])
    excess = (evaluator.value(offsets, point) - last.min(2**31 - 1).resize(I32)).max(0)
    return words.binary("lshr", excess * 8)


def _windows(evaluator: Evaluator, expr: Expr, point: Point) -> list[list[Value]]:
    """The registers of each group of lanes."""
    function, (base, next_base, end, _, lowest) = evaluator.function, expr.operands
    reach: Reach = expr.detail
    firsts = _entries(evaluator, lowest, point, range(0, point.lanes_of(expr), reach.lanes))
    steps = range(0, reach.registers * REGISTER_BYTES, REGISTER_BYTES)
    starts = [evaluator.value(base, point) + first + step for first in firsts for step in steps]
    if next_base is not base:
        ahead = evaluator.value(next_base, point).cast("inttoptr", PTR)
        for distance in (first + step for first in firsts for step in steps):
            function.prefetch(ahead.offset(distance))
    if reach.nears_end:
        limit, variables = evaluator.value(end, point), [Variable(function, _BYTES) for _ in starts]
        fits = starts[-1] + REGISTER_BYTES <= limit
        with function.when(fits):
            for variable, start in zip(variables, starts, strict=True):
                variable.set(start.cast("inttoptr", PTR).load(_BYTES))
        with function.when(~fits):
            for variable, start in zip(variables, starts, strict=True):
                variable.set(_load_up_to(start, limit))
        registers = [variable.get() for variable in variables]
    else:
        registers = [start.cast("inttoptr", PTR).load(_BYTES) for start in starts]
    return [registers[first : first + reach.registers] for first in range(0, len(registers), reach.registers)]


def _load_up_to(start: Value, limit: Value) -> Value:
    function = start.function
    mask = function.vector(range(REGISTER_BYTES), I8) < (limit - start).max(0).min(REGISTER_BYTES).resize(I8)
    pointer, alignment, zeros = start.cast("inttoptr", PTR), function.constant(1, I32), function.constant(0, _BYTES)
    return function.call(f"llvm.masked.load.{_BYTES.suffix}.p0", _BYTES, pointer, alignment, mask, zeros)


def _permuted(evaluator: Evaluator, expr: Expr, point: Point) -> Value:
    place, (delta, reach), lanes = LookupPlace(*expr.operands), expr.detail, point.lanes_of(expr)
    width, groups = _pixel_words(reach), PERMUTE_LANES // reach.lanes
    # With many windows, it takes fewer instructions to collect whole pixels from them and then to sort their words.
    if 2 * max(width, groups) - width + reach.words * (width - 1) < reach.words * (2 * groups - 1) and width <= 4:
        pixels = evaluator.value(pixels_of(place, reach), point)
        return pixels.shuffle([lane * width + delta // WORD_BYTES for lane in range(lanes)])
    return _collected(evaluator, place, reach, [delta], point).shuffle(range(lanes))


def _pixel_words(reach: Reach) -> int:
    return 1 << (reach.words - 1).bit_length()


def _collected(evaluator: Evaluator, place: LookupPlace, reach: Reach, deltas: Sequence[int], point: Point) -> Value:
    """Lane after lane, the word at each of the deltas. Spare lanes may follow."""
    function, lanes = evaluator.function, point.lanes_of(place.offsets)
    windows: Any = evaluator.value(windows_of(place, reach), point)
    anchors = evaluator.value(place.lowest, point).shuffle([lane - lane % reach.lanes for lane in range(lanes)])
    within = evaluator.value(place.offsets, point) - anchors
    # A permute of bytes wants the index of each byte.
    within = within >> 2 if reach.is_aligned else within * 0x01010101
    steps = [each // WORD_BYTES if reach.is_aligned else each * 0x01010101 + 0x03020100 for each in deltas]
    parts: list[Value] = []
    for first in range(0, lanes, PERMUTE_LANES // len(deltas)):
        picks = [min(first + slot // len(deltas), lanes - 1) for slot in range(PERMUTE_LANES)]
        indices = within.shuffle(picks) + function.vector(steps * (PERMUTE_LANES // len(deltas)), I32)
        indices = indices if reach.is_aligned else _reinterpreted(indices, _BYTES)
        groups = [each // reach.lanes for each in picks]
        part = _permute(windows[groups[0]], indices)
        for group in range(groups[0] + 1, groups[-1] + 1):
            is_own = function.vector([int(each == group) for each in groups], I1)
            part = is_own.select(_permute(windows[group], indices), part)
        parts.append(part)
    return joined(parts)


def _permute(window: Sequence[Value], indices: Value) -> Value:
    function, type = indices.function, indices.type
    first, *second = (_reinterpreted(each, type) for each in window)
    if second:
        name = f"llvm.x86.avx512.vpermi2var.{'qi' if type == _BYTES else 'd'}.512"
        return _reinterpreted(function.call(name, type, first, indices, *second), _WORDS)
    name = f"llvm.x86.avx512.permvar.{'qi' if type == _BYTES else 'si'}.512"
    return _reinterpreted(function.call(name, type, first, indices), _WORDS)


def _reinterpreted(value: Value, type: Type) -> Value:
    return value if value.type == type else value.function.instruction(type, f"bitcast {value} to {type}")
