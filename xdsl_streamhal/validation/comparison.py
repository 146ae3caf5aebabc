"""Judges stages, one after another, against the first that runs."""

from __future__ import annotations

import copy
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from xdsl_streamhal.data.comparison import Difference, difference, distance
from xdsl_streamhal.data.draws import Draw
from xdsl_streamhal.data.elements import Array, describe, element_of_dtype
from xdsl_streamhal.diagnostics import (
    CallError,
    Diagnostic,
    ExecutionError,
    HazardError,
    IRError,
    PassError,
    UnsupportedError,
    error_at,
    note_at,
)
from xdsl_streamhal.program import Program, program_of
from xdsl_streamhal.targets import target_named
from xdsl_streamhal.targets.base import Target
from xdsl_streamhal.validation.observations import Call, Meter, Observation, has_state, listening, observe
from xdsl_streamhal.validation.planning import Plan, plan_calls
from xdsl_streamhal.validation.recording import Launch, record_launches
from xdsl_streamhal.validation.report import StageResult, Status
from xdsl_streamhal.validation.rounding import ROUNDINGS, Rounding, slack_for, tolerance_for, typical_size
from xdsl_streamhal.validation.stages import Stage, checking_target

_OPS_PER_WORK = 100
_LEAST_OPS = 200_000
"""A stage may take this many ops, and the above for each op and element of the reference, before it is endless."""
_NOTABLE_SHARE = 0.25
"""Where rounding excuses a change of this share of the values, the verdict says so."""
_UNDEFINED = 3
"""What new memory holds. Zeros would hide a lost fill."""


@dataclass(frozen=True)
class Run:
    stage: Stage
    module: ModuleOp
    target: str


class _Finding(Exception):
    def __init__(self, status: Status, *diagnostics: Diagnostic) -> None:
        self.status, self.diagnostics = status, diagnostics


def _interpreter_for(module: ModuleOp) -> str:
    """The quickest target that runs this IR op by op."""
    return "reference" if (target := checking_target(module)) == "sim" else target


@dataclass
class Comparison:
    function: str | None = None
    inputs: Sequence[Any] = ()
    seed: int = 0
    rtol: float | None = None
    atol: float | None = None
    options: dict[str, Any] = field(default_factory=dict)
    reference: Run | None = field(default=None, init=False)
    last_equal: Run | None = field(default=None, init=False)
    plan: Plan = field(default_factory=Plan, init=False)
    latest_call: int | None = field(default=None, init=False)
    """After a failure, the number of the call that showed it."""
    _expected: list[Observation] = field(default_factory=list, init=False)
    _has_state: bool = field(default=False, init=False)
    _reruns: dict[tuple[Rounding, int], Observation | None] = field(default_factory=dict, init=False)
    _undefined: dict[tuple[ModuleOp, int], dict[str, Array]] = field(default_factory=dict, init=False)

    def judge(self, stage: Stage, targets: Sequence[str | None] = (None,)) -> Iterator[StageResult]:
        """Raises `CallError` if the first stage that could run does not take the call that was asked for."""
        self.latest_call = None
        if stage.build is None:
            yield StageResult(stage.label, Status.UNCHANGED)
            return
        try:
            module = stage.build()
        except UnsupportedError as error:
            yield StageResult(stage.label, Status.SKIPPED, "", error.diagnostics)
        except IRError as error:
            yield StageResult(stage.label, Status.INVALID, "", error.diagnostics)
        except PassError as error:
            yield StageResult(stage.label, Status.FAILED, "", error.diagnostics)
        else:
            for target in (each or checking_target(module) for each in targets):
                status, diagnostics = self._outcome(Run(stage, module, target))
                yield StageResult(stage.label, status, target, tuple(diagnostics))

    def _outcome(self, run: Run) -> tuple[Status, Sequence[Diagnostic]]:
        self._has_state = has_state(run.module) or (self.reference is not None and has_state(self.reference.module))
        try:
            status = self._compare(run) if self.reference else self._adopt(run)
        except _Finding as finding:
            return finding.status, finding.diagnostics
        except UnsupportedError as error:
            return Status.SKIPPED, error.diagnostics
        except ExecutionError as error:
            return Status.HAZARD if isinstance(error, HazardError) else Status.FAULT, error.diagnostics
        self.last_equal = run
        return status, ()

    def _load(self, module: ModuleOp, target: str | type[Target], **options: Any) -> Program:
        program = program_of(module, target, **self.options | options)
        program.target.machine.undefined_element = _UNDEFINED
        return program

    def _load_quietly(self, module: ModuleOp, rounding: Rounding | None = None) -> Program:
        target = target_named(_interpreter_for(module))
        return self._load(module, rounding.target(target) if rounding else target, trace_output=io.StringIO())

    def _undefined_in(self, module: ModuleOp, number: int, name: str) -> Array:
        """Which elements of an output depend on memory that was never written."""
        if (module, number) not in self._undefined:
            zeroed = self._load_quietly(module)
            zeroed.target.machine.undefined_element = 0
            one, other = (self._replay(each, number) for each in (zeroed, self._load_quietly(module)))
            self._undefined[module, number] = {
                key: distance(each, other[key]) > 0
                for key, each in one.items()
                if key in other and each.shape == other[key].shape
            }
        return self._undefined[module, number].get(name, np.asarray(False))

    def _replay(self, program: Program, number: int) -> dict[str, Array]:
        """What a call shows on a program that has just been loaded. Nothing, if it faults."""
        try:
            *_, seen = (self._observe(program, self.plan.calls[each]) for each in self._history(program.module, number))
        except ExecutionError:
            return {}
        return seen.shown

    def _note_gap(self, number: int, name: str, where: str) -> None:
        gap = f"{name} of @{self.plan.calls[number].function} {where}"
        self.plan.unchecked += [gap] * (gap not in self.plan.unchecked)

    def _adopt(self, run: Run) -> Status:
        self.plan = Plan()
        self.plan = plan_calls(lambda: self._load_quietly(run.module), self.function, self.inputs, self.seed)
        program, self._expected = self._load(run.module, run.target), []
        for number, call in enumerate(self.plan.calls):
            self.latest_call = number
            self._expected.append(observe(program, call))
        if not self.plan.shows_anything:
            raise _Finding(Status.SKIPPED, error_at(run.module, f"there is only {'; '.join(self.plan.unchecked)}"))
        self.reference = run
        return Status.REFERENCE

    def _compare(self, run: Run) -> Status:
        program, obstacle = self._load(run.module, run.target), None
        for number, call in enumerate(self.plan.calls):
            self.latest_call = number
            try:
                seen = self._observe(program, call)
            except UnsupportedError as error:
                # The other functions can still show a difference, unless they depend on this call.
                if self._has_state:
                    raise
                obstacle = error
                continue
            except CallError as error:
                raise _Finding(Status.SIGNATURE, *error.diagnostics) from None
            if found := list(self._differences(program, number, seen)):
                raise _Finding(Status.DIFFERS, *found, *self._first_different_dispatch(run, number))
        if obstacle:
            raise obstacle
        return Status.EQUAL

    def _observe(self, program: Program, call: Call) -> Observation:
        if call.function not in program.functions and call.function != (self.function or "").removeprefix("@"):
            raise CallError(error_at(program.module, f"there is no public function @{call.function} any more"))
        program.target.prepare(program.signature(call.function))
        with listening(program, Meter(_LEAST_OPS + _OPS_PER_WORK * self.plan.work[call.function])):
            return observe(program, call)

    def _differences(self, program: Program, number: int, seen: Observation) -> Iterator[Diagnostic]:
        call, expected = self.plan.calls[number], self._expected[number]
        function = program.signature(call.function).function
        if seen.result_count != expected.result_count:
            message = f"@{call.function} has {seen.result_count} results instead of {expected.result_count}"
            raise _Finding(Status.SIGNATURE, error_at(function, message))
        # Bufferization shows more than the reference does: the final contents of arguments that have become memrefs.
        for name, wanted in expected.owed_by(seen).items():
            if (actual := seen.shown.get(name)) is None:
                yield error_at(function, f"@{call.function} no longer has {name}")
            elif (element := element_of_dtype(actual.dtype)) != element_of_dtype(wanted.dtype):
                types = describe(actual.shape, element), describe(wanted.shape, element_of_dtype(wanted.dtype))
                message = f"{name} of @{call.function} is {' instead of '.join(types)}"
                raise _Finding(Status.SIGNATURE, error_at(function, message))
            elif found := self._beyond_rounding(number, name, actual, wanted):
                yield error_at(function, f"{name} of @{call.function}: {found}", *self._where(number))
                if self._undefined_in(program.module, number, name).any():
                    yield note_at(None, f"it depends on memory that was never written: {_UNDEFINED} here, 0 in `run`")

    def _where(self, number: int) -> Iterator[Diagnostic]:
        if self.needs_earlier_calls:
            earlier = ", ".join(dict.fromkeys(f"@{each.function}" for each in self.plan.calls[:number]))
            yield note_at(None, f"this is call {number + 1}; the calls of {earlier} before it may have left state")

    def _beyond_rounding(self, number: int, name: str, actual: Array, expected: Array) -> Difference | None:
        if actual.shape == expected.shape and actual.tobytes() == expected.tobytes():
            return None
        tolerance, reruns = tolerance_for(expected, self.rtol, self.atol), []
        found = difference(actual, expected, tolerance)
        if found is None or actual.shape != expected.shape:
            return found
        assert self.reference is not None
        if (undefined := self._undefined_in(self.reference.module, number, name)).any():
            self._note_gap(number, name, "where it depends on memory that was never written")
            actual = np.where(undefined, expected, actual)
            found = difference(actual, expected, tolerance)
        if found is None or self.atol is not None:
            return found
        for rounding in ROUNDINGS:
            if (rerun := self._rerun(rounding, number)) and name in rerun.shown:
                reruns.append(rerun.shown[name])
                if (found := difference(actual, expected, tolerance, slack_for(expected, reruns))) is None:
                    if np.median(distance(actual, expected)) > _NOTABLE_SHARE * typical_size(expected):
                        self._note_gap(number, name, "for some inputs, where rounding alone changes it widely")
                    break
        return found

    def _history(self, module: ModuleOp, number: int) -> range:
        """The calls that it takes to make call `number` again."""
        return range(0 if has_state(module) else number, number + 1)

    def _rerun(self, rounding: Rounding, number: int) -> Observation | None:
        """What the reference gives if it rounds differently, unless it then faults."""
        assert self.reference is not None
        if (rounding, number) not in self._reruns:
            program = self._load_quietly(self.reference.module, rounding)
            try:
                for each in self._history(self.reference.module, number):
                    self._reruns[rounding, each] = self._observe(program, self.plan.calls[each])
            except ExecutionError:
                self._reruns[rounding, number] = None
        return self._reruns[rounding, number]

    def _first_different_dispatch(self, run: Run, number: int) -> list[Diagnostic]:
        assert self.last_equal is not None
        before, after = (self._launches(each.module, number) for each in (self.last_equal, run))
        if [each.name for each in before] != [each.name for each in after]:
            return []
        for position, (old, new) in enumerate(zip(before, after, strict=True)):
            for expected, store in zip((each.values for each in old.stores), new.stores, strict=False):
                if found := difference(store.values, expected, tolerance_for(expected, self.rtol, self.atol)):
                    message = f"the first dispatch that differs is number {position}, @{new.name}"
                    return [note_at(new.dispatch, message), note_at(store.op, f"in what it stores here, {found}")]
        return []

    def _launches(self, module: ModuleOp, number: int) -> list[Launch]:
        launches: list[Launch] = []
        if checking_target(module) == "sim":
            program = self._load_quietly(module)
            for call in (self.plan.calls[each] for each in self._history(module, number)):
                launches.clear()
                inputs = copy.deepcopy(call.inputs)
                record_launches(
                    program,
                    call.function,
                    inputs,
                    lambda each: launches.append(replace(each, loads=[], overwritten=[])),
                )
        return launches

    @property
    def needs_earlier_calls(self) -> bool:
        """Whether the call that failed may depend on the state that those before it left."""
        return bool(self.latest_call) and self._has_state

    def failing_call(self) -> Call:
        """As far as it is known: the reference may fail before there is a plan."""
        if self.latest_call is None:
            return Call(self.function or "", self.inputs, Draw(self.seed), len(self.inputs))
        return self.plan.calls[self.latest_call]
