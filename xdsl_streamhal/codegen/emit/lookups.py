"""Lookups as permutes of a few wide loads where the CPU can, else lane by lane. Also interleaved stores."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from xdsl_streamhal.codegen.emit.arithmetic import llvm_type
from xdsl_streamhal.codegen.kernel.expressions import Expr, stride
from xdsl_streamhal.codegen.kernel.lookups import PERMUTE_LANES, REGISTER_BYTES, WORD_BYTES, Reach, windows_of
from xdsl_streamhal.codegen.kernel.program import Store
from xdsl_streamhal.codegen.llvm.builder import Variable
from xdsl_streamhal.codegen.llvm.values import I1, I8, I32, I64, PTR, Type, Value

if TYPE_CHECKING:
    from xdsl_streamhal.codegen.emit.evaluator import Evaluator, Point

_BYTES, _WORDS = I8.times(REGISTER_BYTES), I32.times(PERMUTE_LANES)
_MIN_PERMUTED_LANES = 4


def emit(evaluator: Evaluator, expr: Expr, point: Point) -> Any:
    if expr.op == "windows":
        return _windows(evaluator, expr, point)
    if expr.detail[1].lanes and point.lanes_of(expr) >= _MIN_PERMUTED_LANES:
        return _permuted(evaluator, expr, point).cast("bitcast", llvm_type(expr.type))
    return _lane_by_lane(evaluator, expr, point)


def _entries(evaluator: Evaluator, entry: Expr, point: Point, lanes: Sequence[int]) -> list[Value]:
    """Some lanes of an entry. Loading them again is cheaper than taking them out of its vector."""
    first = evaluator.address(entry.detail, entry.operands[0], point)
    return [first.offset(lane, I32).load(I32).resize(I64) for lane in lanes]


def _lane_by_lane(evaluator: Evaluator, expr: Expr, point: Point) -> Value:
    (base, end, offsets, _), (delta, reach), type = expr.operands, expr.detail, llvm_type(expr.type)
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
    function, (base, end, lowest) = evaluator.function, expr.operands
    reach: Reach = expr.detail
    firsts = _entries(evaluator, lowest, point, range(0, point.lanes_of(expr), reach.lanes))
    steps = range(0, reach.registers * REGISTER_BYTES, REGISTER_BYTES)
    starts = [evaluator.value(base, point) + first + step for first in firsts for step in steps]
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
    (_, _, offsets, lowest), (delta, reach), lanes = expr.operands, expr.detail, point.lanes_of(expr)
    windows: Any = evaluator.value(windows_of(expr), point)
    parts: list[Value] = []
    for first in range(0, lanes, PERMUTE_LANES):
        # Spare lanes repeat the last one.
        picks = [min(first + lane, lanes - 1) for lane in range(PERMUTE_LANES)]
        anchors = evaluator.value(lowest, point).shuffle([each - each % reach.lanes for each in picks])
        places = evaluator.value(offsets, point).shuffle(picks) - anchors + delta
        indices = places >> 2 if reach.is_aligned else _reinterpreted(places * 0x01010101 + 0x03020100, _BYTES)
        groups = [each // reach.lanes for each in picks]
        part = _permute(windows[groups[0]], indices)
        for group in range(groups[0] + 1, groups[-1] + 1):
            is_own = evaluator.function.vector([int(each == group) for each in groups], I1)
            part = is_own.select(_permute(windows[group], indices), part)
        parts.append(part)
    return _joined(parts).shuffle(range(lanes))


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


def _joined(parts: Sequence[Value]) -> Value:
    """Vectors of one type end to end, perhaps with spare lanes after them."""
    while len(parts) > 1:
        pairs = (parts[first : first + 2] for first in range(0, len(parts), 2))
        parts = [pair[0].shuffle(range(2 * pair[0].lanes), pair[-1]) for pair in pairs]
    return parts[0]


def store_interleaved(evaluator: Evaluator, stores: Sequence[Store], values: Sequence[Value], point: Point) -> bool:
    """Stores whole vectors, if each run of stores to one array fills a range of it together: the channels of pixels."""
    step = stride(stores[0].position, point.vector) if point.vector and point.lanes > 1 else None
    count = (step and step.known) or 0
    if count < 2 or len(stores) % count:
        return False
    for place, (array, position, _) in enumerate(stores):
        first = stores[place - place % count]
        if array is not first.array or array.type == "i1" or (position - first.position).known != place % count:
            return False
        if point.vector is None or stride(position, point.vector) is not step:
            return False
    for place in range(0, len(stores), count):
        planes = _joined([each.broadcast(point.lanes) for each in values[place : place + count]])
        picks = [channel * point.lanes + lane for lane in range(point.lanes) for channel in range(count)]
        evaluator.address(stores[place].array, stores[place].position, point).store(planes.shuffle(picks))
    return True
