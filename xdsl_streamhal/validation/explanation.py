"""Traces a difference between two stages to the first dispatch and the first value that differ."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from xdsl.dialects.builtin import FileLineColLoc, ModuleOp, TensorType, VectorType
from xdsl.interpreter import Interpreter, PythonValues
from xdsl.ir import Operation

from xdsl_streamhal.analysis.kernels import is_kernel
from xdsl_streamhal.analysis.symbols import symbol_name
from xdsl_streamhal.data.comparison import Difference, Mismatch, Tolerance, difference
from xdsl_streamhal.data.elements import Array
from xdsl_streamhal.diagnostics import Diagnostic, ExecutionError, Place, note_at, place_of
from xdsl_streamhal.interpreter.snapshots import LOADS
from xdsl_streamhal.program import Program
from xdsl_streamhal.validation.observations import listening
from xdsl_streamhal.validation.recording import Launch, LaunchRecorder

_SAMPLE = 1 << 14
"""The elements that are kept of a value."""
_MOST_VALUES = 4000
_MOST_RIVALS = 30
"""With how many values of the other run one is compared, if none has its very bits."""

ToleranceFor: TypeAlias = Callable[[Array], Tolerance]


@dataclass(frozen=True)
class Replay:
    """A program that is ready for the call that showed the difference."""

    program: Program
    call: Callable[[], object]


@dataclass(frozen=True)
class Explanation:
    notes: Sequence[Diagnostic] = ()
    dispatch: str = ""
    """The kernel in which the difference arises."""


@dataclass(frozen=True, eq=False)
class _Sampled:
    op: Operation
    shape: tuple[int, ...]
    step: int
    sample: Array

    @property
    def kind(self) -> tuple[Any, int]:
        """Passes reshape values freely."""
        return self.sample.dtype, math.prod(self.shape)

    def located(self, mismatch: Mismatch) -> Mismatch:
        return replace(mismatch, index=tuple(map(int, np.unravel_index(mismatch.index[0] * self.step, self.shape))))


@dataclass
class _Trace(Interpreter.Listener):
    values: list[_Sampled] = field(default_factory=list)
    launches: list[Launch] = field(default_factory=list)

    def did_interpret_op(self, op: Operation, results: PythonValues) -> None:
        for result, value in zip(op.results, results, strict=False):
            is_array = isinstance(result.type, TensorType | VectorType) and isinstance(value, np.ndarray)
            if is_array and value.size and len(self.values) < _MOST_VALUES:
                # An odd step visits all columns of the usual shapes.
                step = value.size // _SAMPLE | 1
                self.values.append(_Sampled(op, value.shape, step, np.array(value.flat[::step])))

    def note_launch(self, launch: Launch) -> None:
        self.launches.append(replace(launch, arguments=(), loads=[], overwritten=[]))


def _traced(replay: Replay) -> _Trace:
    program, trace = replay.program, _Trace()
    with listening(program, trace), listening(program, LaunchRecorder(program.target.machine, trace.note_launch)):
        replay.call()
    return trace


def _without_match(values: Sequence[_Sampled], others: Sequence[_Sampled], tolerance: ToleranceFor) -> list[_Sampled]:
    """Passes add, drop and move ops, so values are matched by their contents."""
    bits, own_bits = ({each.sample.tobytes() for each in side} for side in (others, values))
    rivals = defaultdict[Any, list[_Sampled]](list)
    for other in others:
        rivals[other.kind] += [other] * (other.sample.tobytes() not in own_bits)
    left = []
    for value in (each for each in values if each.sample.tobytes() not in bits):
        allowed, near = tolerance(value.sample), rivals[value.kind]
        if twin := next(
            (each for each in near[:_MOST_RIVALS] if not difference(each.sample, value.sample, allowed)), None
        ):
            own_bits.add(twin.sample.tobytes())
            near.append(near.pop(near.index(twin)))
        else:
            left.append(value)
    return left


def _unlikeness(new: _Sampled, old: _Sampled) -> tuple[bool, int]:
    return old.op.name != new.op.name, int(np.count_nonzero(old.sample != new.sample))


def _first_different_value(good: _Trace, bad: _Trace, tolerance: ToleranceFor) -> tuple[_Sampled, _Sampled] | None:
    lost = _without_match(good.values, bad.values, tolerance)
    for new in _without_match(bad.values, good.values, tolerance):
        if alike := [each for each in lost if each.kind == new.kind and each.shape == new.shape]:
            return min(alike[:_MOST_RIVALS], key=partial(_unlikeness, new)), new
    return None


def _how(old: _Sampled, new: _Sampled, tolerance: ToleranceFor) -> Difference | None:
    found = difference(new.sample, old.sample, tolerance(old.sample))
    if not (found and found.first and found.worst):
        return found
    summary = found.summary.replace("elements", "sampled elements") if new.step > 1 else found.summary
    return Difference(summary, new.located(found.first), new.located(found.worst))


def _source_line(old: _Sampled, source: _Trace | None, tolerance: ToleranceFor) -> Iterator[Diagnostic]:
    place, location = place_of(old.op), old.op.location
    if isinstance(location, FileLineColLoc) and place and location.filename.data != place.file:
        yield Diagnostic(
            "it comes from here", Place(location.filename.data, location.line.data, location.column.data), "note"
        )
    elif source:
        alike, allowed = (each for each in source.values if each.kind == old.kind), tolerance(old.sample)
        if twin := next((each for each in alike if not difference(each.sample, old.sample, allowed)), None):
            yield note_at(twin.op, "it should be the value that this line gives")


def _first_different_dispatch(good: _Trace, bad: _Trace, tolerance: ToleranceFor) -> list[Diagnostic]:
    if len(bad.launches) > 1 and [each.name for each in good.launches] == [each.name for each in bad.launches]:
        for position, (old, new) in enumerate(zip(good.launches, bad.launches, strict=True)):
            for expected, store in zip((each.values for each in old.stores), new.stores, strict=False):
                if found := difference(store.values, expected, tolerance(expected)):
                    message = f"the first dispatch that differs is number {position}, @{new.name}"
                    return [note_at(new.dispatch, message), note_at(store.op, f"in what it stores here, {found}")]
    return []


def _kernel_around(op: Operation) -> str:
    """A kernel is not to blame for what it loads."""
    function = None if op.name in LOADS else op
    while function is not None and not is_kernel(function):
        function = function.parent_op()
    return symbol_name(function) if function else ""


def explain(
    replay: Callable[[ModuleOp], Replay], first: ModuleOp, good: ModuleOp, bad: ModuleOp, tolerance: ToleranceFor
) -> Explanation:
    """`good` is the stage before `bad`, and `first` the earliest, whose lines the user knows."""
    with suppress(ExecutionError):
        before, after = _traced(replay(good)), _traced(replay(bad))
        notes = _first_different_dispatch(before, after, tolerance)
        if not (pair := _first_different_value(before, after, tolerance)):
            return Explanation(notes)
        old, new = pair
        message = f"the first value that differs is that of this '{new.op.name}': {_how(old, new, tolerance)}"
        source = before if first is good else _traced(replay(first))
        return Explanation(
            [*notes, note_at(new.op, message), *_source_line(old, source, tolerance)], _kernel_around(new.op)
        )
    return Explanation()
