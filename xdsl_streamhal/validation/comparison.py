"""Judges stages, one after another, against the first that runs."""

from __future__ import annotations

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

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
from xdsl_streamhal.interpreter.calling import typed_like
from xdsl_streamhal.program import Program, program_of
from xdsl_streamhal.targets import target_named
from xdsl_streamhal.targets.base import Target
from xdsl_streamhal.validation.explanation import Explanation, Replay, explain
from xdsl_streamhal.validation.observations import Call, Meter, Observation, TooSlowError, has_state, listening, observe
from xdsl_streamhal.validation.planning import Plan, plan_calls
from xdsl_streamhal.validation.report import StageResult, Status
from xdsl_streamhal.validation.rounding import ROUNDINGS, Rounding, slack_for, tolerance_for, typical_size
from xdsl_streamhal.validation.stages import Stage, checking_target, quickest_target

_OPS_PER_WORK = 100
_LEAST_OPS = 200_000
"""A stage may take this many ops, and the above for each op and element of the reference, before it is endless."""
_SCALAR_OPS_PER_OP = 50_000
"""How many steps of a structured op take the time of an op of their own."""
_NOTABLE_SHARE = 0.25
"""Where rounding excuses a change of this share of the values, the verdict says so."""
_UNWRITTEN_RESULT = "uninitialized read: the caller"
UNDEFINED = 3
"""What new memory holds. Zeros would hide a lost fill."""


@dataclass(frozen=True)
class Run:
    stage: Stage
    module: ModuleOp
    target: str


class Finding(Exception):
    def __init__(self, status: Status, *diagnostics: Diagnostic, dispatch: str = "", summary: str = "") -> None:
        self.target = ""
        """Where the stage ran, if not where it was meant to."""
        self.status, self.diagnostics, self.dispatch, self.summary = status, diagnostics, dispatch, summary


@dataclass
class Comparison:
    function: str | None = None
    inputs: Sequence[Any] = ()
    seed: int = 0
    rtol: float | None = None
    atol: float | None = None
    options: dict[str, Any] = field(default_factory=dict)
    truth: Sequence[Any] = ()
    """The outputs that the given inputs are known to have. None stands for one that is not known."""
    explains: bool = field(default=True, init=False)
    """Whether a difference is traced to its first value, which takes further runs."""
    patience: float = field(default=np.inf, init=False)
    """The ops after which a call is given up."""
    effort: int = field(default=0, init=False)
    """The time spent on calls so far, in ops."""
    reference: Run | None = field(default=None, init=False)
    last_equal: Run | None = field(default=None, init=False)
    plan: Plan = field(default_factory=Plan, init=False)
    meets_truth: bool = field(default=False, init=False)
    latest_call: int | None = field(default=None, init=False)
    """After a failure, the number of the call that showed it."""
    _telling_call: int = field(default=0, init=False)
    _expected: list[Observation] = field(default_factory=list, init=False)
    _has_state: bool = field(default=False, init=False)
    _reruns: dict[tuple[Rounding, int], Observation | None] = field(default_factory=dict, init=False)
    _undefined: dict[tuple[ModuleOp, int], dict[str, Array]] = field(default_factory=dict, init=False)

    def judge(self, stage: Stage, targets: Sequence[str | None] = (None,)) -> Iterator[StageResult]:
        """Raises `CallError` if the first stage that could run does not take the call that was asked for."""
        self.latest_call = None
        result = StageResult(stage.label, Status.UNCHANGED, dispatch=stage.strand.dispatch, stage=stage)
        if stage.build is None:
            yield result
            return
        try:
            module = stage.build()
        except UnsupportedError as error:
            yield replace(result, status=Status.SKIPPED, diagnostics=error.diagnostics)
        except IRError as error:
            yield replace(result, status=Status.INVALID, diagnostics=error.diagnostics)
        except PassError as error:
            yield replace(result, status=Status.FAILED, diagnostics=error.diagnostics)
        else:
            for target in (each or self.checking_target(module) for each in targets):
                found = self.outcome(Run(stage, module, target))
                target = found.target or target
                dispatch = result.dispatch or found.dispatch
                yield StageResult(stage.label, found.status, target, found.diagnostics, dispatch, found.summary, stage)

    def outcome(self, run: Run) -> Finding:
        self._has_state = any(self.is_stateful(each.module) for each in (run, self.reference) if each)
        try:
            status = self._compare(run) if self.reference else self._adopt(run)
        except Finding as finding:
            return finding
        except TooSlowError as error:
            return Finding(Status.UNTRIED, *error.diagnostics)
        except UnsupportedError as error:
            return Finding(Status.SKIPPED, *error.diagnostics)
        except ExecutionError as error:
            if run.target == "sim" and self._gives_undefined(error):
                (found := self.outcome(replace(run, target="reference"))).target = "reference"
                return found
            self._telling_call = self.latest_call or 0
            return Finding(Status.HAZARD if isinstance(error, HazardError) else Status.FAULT, *error.diagnostics)
        self.last_equal = run
        return Finding(status)

    def _gives_undefined(self, error: ExecutionError) -> bool:
        """Whether the complaint is of results that were never written, which the reference gives too."""
        if (
            self.reference is None
            or self.latest_call is None
            or not error.diagnostics[0].message.startswith(_UNWRITTEN_RESULT)
        ):
            return False
        module, number = self.reference.module, self.latest_call
        return any(self._undefined_in(module, number, name).any() for name in self._expected[number].values)

    # What differs for a kernel that runs alone

    def checking_target(self, module: ModuleOp) -> str:
        return checking_target(module)

    def target_type(self, name: str) -> type[Target]:
        return target_named(name)

    def quickest_target(self, module: ModuleOp) -> type[Target]:
        return target_named(quickest_target(module))

    def is_stateful(self, module: ModuleOp) -> bool:
        return has_state(module)

    def make_plan(self, run: Run) -> Plan:
        return plan_calls(lambda: self.load_quietly(run.module), self.function, self.inputs, self.seed)

    def prepare(self, program: Program, call: Call) -> Operation:
        """The function, ready to be called."""
        if call.function not in program.functions and call.function != (self.function or "").removeprefix("@"):
            raise CallError(error_at(program.module, f"there is no public function @{call.function} any more"))
        program.target.prepare(signature := program.signature(call.function))
        return signature.function

    def threads_of(self, function: Operation) -> int:
        """How many may each run all of it."""
        return 1

    def perform(self, program: Program, call: Call) -> Observation:
        return observe(program, call)

    # Running

    def _load(self, module: ModuleOp, target: type[Target], **options: Any) -> Program:
        program = program_of(module, target, **self.options | options)
        program.target.machine.undefined_element = UNDEFINED
        return program

    def load_quietly(self, module: ModuleOp, rounding: Rounding | None = None) -> Program:
        target = self.quickest_target(module)
        return self._load(module, rounding.target(target) if rounding else target, trace_output=io.StringIO())

    def _undefined_in(self, module: ModuleOp, number: int, name: str) -> Array:
        """Which elements of an output depend on memory that was never written."""
        if (module, number) not in self._undefined:
            zeroed = self.load_quietly(module)
            zeroed.target.machine.undefined_element = 0
            one, other = (self._replay(each, number) for each in (zeroed, self.load_quietly(module)))
            self._undefined[module, number] = {
                key: distance(each, other[key]) > 0
                for key, each in one.items()
                if key in other and each.shape == other[key].shape
            }
        return self._undefined[module, number].get(name, np.asarray(False))

    def _replay(self, program: Program, number: int) -> dict[str, Array]:
        """What a call shows on a program that has just been loaded. Nothing, if it faults."""
        try:
            *_, seen = (self._observe(program, self.plan.calls[each]) for each in self.history(program.module, number))
        except ExecutionError:
            return {}
        return seen.shown

    def _note_gap(self, number: int, name: str, where: str) -> None:
        gap = f"{name} of @{self.plan.calls[number].function} {where}"
        self.plan.unchecked += [gap] * (gap not in self.plan.unchecked)

    def _adopt(self, run: Run) -> Status:
        self.plan = Plan()
        self.plan = self.make_plan(run)
        program, self._expected = self._load(run.module, self.target_type(run.target)), []
        for number, call in enumerate(self.plan.calls):
            self.latest_call = number
            self._expected.append(self.perform(program, call))
        if not self.plan.shows_anything:
            raise Finding(Status.SKIPPED, error_at(run.module, f"there is only {'; '.join(self.plan.unchecked)}"))
        self.reference = run
        if len(self.truth):
            self._hold_to_truth(program, run)
        return Status.REFERENCE

    def _hold_to_truth(self, program: Program, run: Run) -> None:
        signature = program.signature(self.function)
        number = next(index for index, call in enumerate(self.plan.calls) if call.function == signature.name)
        names = [f"output {index}" for index in range(self._expected[number].result_count)]
        if len(self.inputs) < len(signature.inputs):
            raise CallError(error_at(signature.function, f"expected outputs need all inputs of @{signature.name}"))
        if len(self.truth) != len(names):
            counts = f"{len(names)} output{'s' * (len(names) != 1)}, but {len(self.truth)} are expected"
            raise CallError(error_at(signature.function, f"@{signature.name} has {counts}"))
        self.latest_call, errors = number, list[Diagnostic]()
        for name, truth in zip(names, self.truth, strict=True):
            if truth is None:
                continue
            if (ours := self._expected[number].values.get(name)) is None:
                message = f"{name} of @{signature.name} is a list, which cannot be held to an expected output"
                raise CallError(error_at(signature.function, message))
            wanted = typed_like(truth, ours)
            is_alike = element_of_dtype(wanted.dtype) == element_of_dtype(ours.dtype)
            if not is_alike or self.beyond_rounding(number, name, wanted, ours):
                found = difference(ours, wanted, tolerance_for(ours, self.rtol, self.atol))
                errors.append(error_at(signature.function, f"{name} of @{signature.name}: {found}"))
        if errors:
            summary = f"the results differ from the expected outputs already at {run.stage.label}"
            raise Finding(Status.DIFFERS, *errors, summary=summary)
        self.meets_truth = any(each is not None for each in self.truth)

    def _compare(self, run: Run) -> Status:
        program, obstacle = self._load(run.module, self.target_type(run.target)), None
        # A search meets the same fault again and again, so the call that showed it goes first.
        for number in sorted(
            range(len(self.plan.calls)), key=lambda each: self._has_state or each != self._telling_call
        ):
            call, self.latest_call = self.plan.calls[number], number
            try:
                seen = self._observe(program, call)
            except UnsupportedError as error:
                # The other functions can still show a difference, unless they depend on this call.
                if self._has_state or isinstance(error, TooSlowError):
                    raise
                obstacle = error
                continue
            except CallError as error:
                raise Finding(Status.SIGNATURE, *error.diagnostics) from None
            if found := list(self._differences(program, number, seen)):
                self._telling_call, traced = number, self._explanation(run, number)
                raise Finding(Status.DIFFERS, *found, *traced.notes, dispatch=traced.dispatch)
        if obstacle:
            raise obstacle
        return Status.EQUAL

    def _observe(self, program: Program, call: Call) -> Observation:
        function, machine = self.prepare(program, call), program.target.machine
        most_ops = (_LEAST_OPS + _OPS_PER_WORK * self.plan.work[call.function]) * self.threads_of(function)
        meter = Meter(most_ops, patience=self.patience)
        earlier = machine.operation_count
        try:
            with listening(program, meter):
                return self.perform(program, call)
        finally:
            self.effort += meter.effort + (machine.operation_count - earlier) // _SCALAR_OPS_PER_OP

    def expected(self, number: int) -> Observation:
        return self._expected[number]

    def _differences(self, program: Program, number: int, seen: Observation) -> Iterator[Diagnostic]:
        call, expected = self.plan.calls[number], self._expected[number]
        function = self.prepare(program, call)
        if seen.result_count != expected.result_count:
            message = f"@{call.function} has {seen.result_count} results instead of {expected.result_count}"
            raise Finding(Status.SIGNATURE, error_at(function, message))
        # Bufferization shows more than the reference does: the final contents of arguments that have become memrefs.
        for name, wanted in expected.owed_by(seen).items():
            if (actual := seen.shown.get(name)) is None:
                yield error_at(function, f"@{call.function} no longer has {name}")
            elif (element := element_of_dtype(actual.dtype)) != element_of_dtype(wanted.dtype):
                types = describe(actual.shape, element), describe(wanted.shape, element_of_dtype(wanted.dtype))
                message = f"{name} of @{call.function} is {' instead of '.join(types)}"
                raise Finding(Status.SIGNATURE, error_at(function, message))
            elif found := self.beyond_rounding(number, name, actual, wanted):
                yield error_at(function, f"{name} of @{call.function}: {found}", *self._where(number))
                if self.explains and self._undefined_in(program.module, number, name).any():
                    yield note_at(None, f"it depends on memory that was never written: {UNDEFINED} here, 0 in `run`")

    def _where(self, number: int) -> Iterator[Diagnostic]:
        if self.needs_earlier_calls:
            earlier = ", ".join(dict.fromkeys(f"@{each.function}" for each in self.plan.calls[:number]))
            yield note_at(None, f"this is call {number + 1}; the calls of {earlier} before it may have left state")

    def beyond_rounding(self, number: int, name: str, actual: Array, expected: Array) -> Difference | None:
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

    def history(self, module: ModuleOp, number: int) -> range:
        """The calls that it takes to make call `number` again."""
        return range(0 if self.is_stateful(module) else number, number + 1)

    def _rerun(self, rounding: Rounding, number: int) -> Observation | None:
        """What the reference gives if it rounds differently, unless it then faults."""
        assert self.reference is not None
        if (rounding, number) not in self._reruns:
            program = self.load_quietly(self.reference.module, rounding)
            try:
                for each in self.history(self.reference.module, number):
                    self._reruns[rounding, each] = self._observe(program, self.plan.calls[each])
            except ExecutionError:
                self._reruns[rounding, number] = None
        return self._reruns[rounding, number]

    def _explanation(self, run: Run, number: int) -> Explanation:
        if not self.explains or self.last_equal is None or self.reference is None:
            return Explanation()

        def replay(module: ModuleOp) -> Replay:
            program, calls = self.load_quietly(module), [self.plan.calls[each] for each in self.history(module, number)]
            for call in calls[:-1]:
                self._observe(program, call)
            return Replay(program, lambda: self._observe(program, calls[-1]))

        modules = self.reference.module, self.last_equal.module, run.module
        return explain(replay, *modules, lambda expected: tolerance_for(expected, self.rtol, self.atol))

    @property
    def needs_earlier_calls(self) -> bool:
        """Whether the call that failed may depend on the state that those before it left."""
        return bool(self.latest_call) and self._has_state

    def failing_call(self) -> Call:
        """As far as it is known: the reference may fail before there is a plan."""
        if self.latest_call is None:
            return Call(self.function or "", self.inputs, Draw(self.seed), len(self.inputs))
        return self.plan.calls[self.latest_call]
