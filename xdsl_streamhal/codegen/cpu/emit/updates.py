"""The tasks of scatter, sort and top-k."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from xdsl_streamhal.codegen.cpu.emit.evaluator import NOWHERE, Evaluator, Point
from xdsl_streamhal.codegen.cpu.emit.nests import Span, emit_loops
from xdsl_streamhal.codegen.cpu.emit.tasks import Job, Task, digits
from xdsl_streamhal.codegen.cpu.emit.vectors import vector_steps
from xdsl_streamhal.codegen.cpu.kernel.expressions import Expr, Loop, index, product
from xdsl_streamhal.codegen.cpu.kernel.updates import Scatter, Selection, Sort
from xdsl_streamhal.codegen.cpu.llvm.builder import Operand, Value, Variable
from xdsl_streamhal.codegen.cpu.llvm.types import I1, Type
from xdsl_streamhal.codegen.cpu.schedule.updates import InOrder

_NANOSECONDS_TO_SORT, _NANOSECONDS_TO_SELECT = 16, 1
"""Roughly, for each element."""


def emit_update(task: Task, step: InOrder) -> Job:
    evaluator, stage = task.evaluator, step.stage
    if isinstance(stage, Scatter):
        with task.items():
            _scatter(evaluator, stage, stage.loops[: stage.depth], NOWHERE)
        return Job(task, index(1), index(1))
    rows = stage.loops[:-1]
    with task.items() as item:
        numbers = digits(item, [evaluator.value(loop.extent) for loop in rows])
        row = NOWHERE.bind([loop.variable for loop in rows], numbers)
        if isinstance(stage, Sort):
            _sort(evaluator, stage, row, step.lanes)
        else:
            _select(evaluator, stage, row, step.lanes)
    cost = _NANOSECONDS_TO_SORT if isinstance(stage, Sort) else _NANOSECONDS_TO_SELECT
    return Job(task, product(loop.extent for loop in rows), stage.points * cost)


@contextmanager
def _long_loop(
    evaluator: Evaluator, start: Operand, stop: Operand, step: int = 1, inner_steps: int | None = 1
) -> Iterator[Value]:
    assert evaluator.watch is not None
    with evaluator.watch.loop(start, stop, step, inner_steps) as position, evaluator.scope():
        yield position


def _fresh(evaluator: Evaluator, expr: Expr, point: Point) -> Value:
    """The evaluator must not remember what it loads from memory that is about to change."""
    with evaluator.scope():
        return evaluator.value(expr, point)


def _scatter(evaluator: Evaluator, stage: Scatter, outer: Sequence[Loop], point: Point) -> None:
    function, value = evaluator.function, evaluator.value
    if outer:
        with _long_loop(evaluator, 0, value(outer[0].extent)) as position:
            _scatter(evaluator, stage, outer[1:], point.bind([outer[0].variable], [position]))
        return
    with function.when(value(stage.is_wanted, point)), evaluator.scope():
        spans = [Span(variable, function.constant(0), value(extent)) for variable, extent in stage.loops[stage.depth :]]
        emit_loops(evaluator, spans, stage.stores, point)


def _sort(evaluator: Evaluator, stage: Sort, row: Point, lanes: int) -> None:
    function, (low, extent) = evaluator.function, stage.loops[-1]
    size, top = evaluator.value(extent), function.variable(1)
    with function.repeat() as found:
        function.jump_if(top.get() * 2 >= size, found)
        top.set(top.get() * 2)
    bit, bound, distance, wanted = (function.variable(each) for each in (top.get(), top.get(), top.get(), 0))
    with function.repeat() as done, evaluator.scope():
        tested, match, apart = bit.get(), wanted.get(), distance.get()
        point, stop = row.bind([stage.bit, stage.wanted, stage.distance], [tested, match, apart]), size - apart
        # The two vectors of an exchange must not overlap.
        in_vectors = ((apart >= lanes) & (stop > 0)).select(stop // lanes * lanes, 0) if lanes > 1 else size.like(0)
        for width, first, last in [(lanes, 0, in_vectors)] * (lanes > 1) + [(1, in_vectors, stop)]:
            with (
                _long_loop(evaluator, first, last, width) as position,
                function.when((tested < width) | (position & tested).equals(match)),
            ):
                evaluator.store(stage.stores, point.along(low, position, width))
        is_merged = bound.get().equals(tested)
        function.jump_if(is_merged & tested.equals(1), done)
        bit.set(is_merged.select(tested >> 1, tested))
        distance.set(is_merged.select(tested >> 1, bound.get() - tested))
        wanted.set(is_merged.select(0, tested))
        bound.set(is_merged.select(top.get(), bound.get() >> 1))


def _select(evaluator: Evaluator, stage: Selection, row: Point, lanes: int) -> None:
    """Most candidates of a long row lose to the last of the best, which a vector of them finds out at once."""
    function, (along, extent) = evaluator.function, stage.loops[-1]
    size, places = evaluator.value(extent), evaluator.value(stage.place.extent)
    is_disordered = function.variable(function.constant(0, I1))

    def check_order() -> None:
        is_disordered.set(0)
        with evaluator.loop(row, stage.place.variable, 0, places) as place:
            is_disordered.set(is_disordered.get() | evaluator.value(stage.is_misplaced, place))

    def insert(candidate: Point) -> None:
        carried = [function.variable(evaluator.value(each, candidate)) for each in stage.candidate]
        for first, width in vector_steps(places.like(0), places, lanes, lanes, evaluator.watch):
            with evaluator.scope():
                _carry_past(evaluator, stage, row.along(stage.place.variable, first, width), carried)

    with function.when(places > 0), evaluator.scope():
        check_order()
        with _long_loop(evaluator, 0, size, lanes) as first:
            may_enter = function.variable(function.constant(1, I1))
            with function.when((first + lanes <= size) & ~is_disordered.get()):
                may_enter.set(_fresh(evaluator, stage.may_enter, row.along(along, first, lanes)).any())
            with (
                function.when(may_enter.get()),
                evaluator.loop(row, along, first, size.min(first + lanes)) as candidate,
                function.when(is_disordered.get() | _fresh(evaluator, stage.may_enter, candidate)),
            ):
                insert(candidate)
                with function.when(is_disordered.get() | _fresh(evaluator, stage.is_nan, candidate)):
                    check_order()


def _carry_past(evaluator: Evaluator, stage: Selection, places: Point, carried: Sequence[Variable]) -> None:
    """What arrives at a lane is what leaves the one before it. That is guessed, and corrected until it holds.

    Each round settles at least one more lane. Usually the candidate passes them all, or moves them all up by one.
    """
    function, lanes = evaluator.function, places.lanes
    entering = [each.get().broadcast(lanes) for each in carried]
    guesses = [function.variable(each) for each in entering]
    with function.repeat() as settled:
        arriving, is_wrong = [each.get() for each in guesses], function.constant(0, I1)
        point = places.bind(stage.carried, arriving)
        leaving = [evaluator.value(each, point).broadcast(lanes) for each in stage.carried_on]
        for guess, first, old, left in zip(guesses, entering, arriving, leaving, strict=True) if lanes > 1 else ():
            guess.set(new := left.shuffle([lanes, *range(lanes - 1)], first))
            is_wrong |= _bits(new).differs(_bits(old))
        function.jump_if(~is_wrong.any(), settled)
    evaluator.store(stage.stores, point)
    for variable, value in zip(carried, leaving, strict=True):
        variable.set(value.lane(lanes - 1))


def _bits(value: Value) -> Value:
    return value.cast("bitcast", Type(f"i{value.type.bits}"))
