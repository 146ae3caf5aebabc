"""Runs the stages in order, and stops at the first that disagrees with the earliest."""

from __future__ import annotations

import copy
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from xdsl.dialects.builtin import ModuleOp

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
from xdsl_streamhal.interpreter.comparison import Tolerance, difference
from xdsl_streamhal.interpreter.random_inputs import with_random_inputs
from xdsl_streamhal.pipelines import ModuleSource, Pipeline, passes_of, to_source
from xdsl_streamhal.program import Program, program_of
from xdsl_streamhal.validation.recording import Launch, record_launches
from xdsl_streamhal.validation.report import Report, StageResult, Status
from xdsl_streamhal.validation.stages import Stage, checking_target, file_stages, is_log, log_stages, pass_stages


@dataclass(frozen=True)
class _Run:
    stage: Stage
    module: ModuleOp
    target: str
    outputs: list[Any]


@dataclass
class Comparison:
    """Judges stages one after another."""

    function: str | None = None
    inputs: Sequence[Any] = ()
    seed: int = 0
    tolerance: Tolerance = field(default_factory=Tolerance)
    options: dict[str, Any] = field(default_factory=dict)
    reference: _Run | None = field(default=None, init=False)
    last_equal: _Run | None = field(default=None, init=False)

    def judge(self, stage: Stage, targets: Sequence[str | None] = (None,)) -> Iterator[StageResult]:
        if stage.build is None:
            yield StageResult(stage.label, Status.UNCHANGED)
            return
        try:
            module = stage.build()
        except UnsupportedError as error:
            yield StageResult(stage.label, Status.SKIPPED, "", error.diagnostics)
        except (IRError, PassError) as error:
            is_too_early = stage.is_part_of_log and self.reference is None
            yield StageResult(stage.label, Status.SKIPPED if is_too_early else Status.INVALID, "", error.diagnostics)
        else:
            for target in (each or checking_target(module) for each in targets):
                status, diagnostics = self._run(stage, module, target)
                yield StageResult(stage.label, status, target, tuple(diagnostics))

    def _run(self, stage: Stage, module: ModuleOp, target: str) -> tuple[Status, Sequence[Diagnostic]]:
        try:
            program = program_of(module, target, **self.options)
            signature = program.signature(self.function)
            inputs = self.inputs if self.reference else with_random_inputs(signature, self.inputs, self.seed)
            run = _Run(stage, module, target, program.outputs(signature.name, *copy.deepcopy(inputs)))
        except UnsupportedError as error:
            return Status.SKIPPED, error.diagnostics
        except CallError as error:
            if stage.is_part_of_log:
                return Status.SKIPPED, error.diagnostics
            if self.reference is None:
                raise
            return Status.FAULT, error.diagnostics
        except ExecutionError as error:
            return Status.HAZARD if isinstance(error, HazardError) else Status.FAULT, error.diagnostics
        if self.reference is None:
            self.reference = self.last_equal = run
            self.function, self.inputs = signature.name, inputs
            return Status.REFERENCE, ()
        if differences := [error_at(signature.function, each) for each in self._differences(self.reference, run)]:
            return Status.DIFFERS, [*differences, *self._first_different_dispatch(run)]
        self.last_equal = run
        return Status.EQUAL, ()

    def _differences(self, reference: _Run, run: _Run) -> Iterator[str]:
        if len(run.outputs) < len(reference.outputs):
            yield f"there are {len(run.outputs)} outputs instead of {len(reference.outputs)}"
        # Bufferization adds outputs: the final contents of arguments that have become memrefs.
        for index, (actual, expected) in enumerate(zip(run.outputs, reference.outputs, strict=False)):
            pairs = zip(actual, expected, strict=False) if isinstance(actual, list) else [(actual, expected)]
            if isinstance(actual, list) and len(actual) != len(expected):
                yield f"output {index}: has {len(actual)} items, expected {len(expected)}"
            yield from (f"output {index}: {found}" for pair in pairs if (found := difference(*pair, self.tolerance)))

    def _first_different_dispatch(self, run: _Run) -> list[Diagnostic]:
        assert self.last_equal is not None
        before, after = self._launches(self.last_equal), self._launches(run)
        if [each.name for each in before] != [each.name for each in after]:
            return []
        for number, (old, new) in enumerate(zip(before, after, strict=True)):
            for (_, expected), (store, actual) in zip(old.stores, new.stores, strict=False):
                if found := difference(actual, expected, self.tolerance):
                    message = f"the first dispatch that differs is number {number}, @{new.name}"
                    return [note_at(new.dispatch, message), note_at(store, f"in what it stores here, {found}")]
        return []

    def _launches(self, run: _Run) -> list[Launch]:
        launches: list[Launch] = []
        if run.target in ("sim", "cpu", "reference"):
            program: Program = program_of(run.module, "reference", **self.options)
            inputs = copy.deepcopy(self.inputs)
            record_launches(program, self.function or "", inputs, lambda each: launches.append(replace(each, loads=[])))
        return launches


def _command(stage: Stage, target: str, flags: Sequence[str]) -> Iterator[str]:
    if (file := stage.file) is None or file.name.startswith("<"):
        return
    pipeline = ["-p", ",".join(str(each.pipeline_pass_spec()) for each in stage.passes)] if stage.passes else []
    words = ["run", "-" if stage.is_part_of_log else file.name, *pipeline, f"--target={target}", *flags]
    command = "streamhal " + shlex.join(words if target else ["opt", *words[1 : 2 + len(pipeline)]])
    first, last = file.line_offset + 1, file.line_offset + 1 + file.text.count("\n")
    yield f"sed -n {first},{last}p {shlex.quote(file.name)} | {command}" if stage.is_part_of_log else command


def stages_of(source: ModuleSource | Sequence[ModuleSource], pipeline: Pipeline = "") -> list[Stage]:
    given = [source] if isinstance(source, str) or not isinstance(source, Sequence) else source
    sources, passes = [each if isinstance(each, ModuleOp) else to_source(each) for each in given], passes_of(pipeline)
    if len(sources) == 1 and (passes or isinstance(sources[0], ModuleOp) or not is_log(sources[0])):
        return pass_stages(sources[0], passes)
    if passes:
        raise CallError("a pipeline applies to one program, not to several dumps")
    return (
        list(log_stages(sources[0]))
        if len(sources) == 1 and not isinstance(sources[0], ModuleOp)
        else file_stages(sources)
    )


def validate(
    source: ModuleSource | Sequence[ModuleSource],
    pipeline: Pipeline = "",
    *,
    function: str | None = None,
    inputs: Sequence[Any] = (),
    seed: int = 0,
    rtol: float = Tolerance.rtol,
    atol: float = Tolerance.atol,
    target: str | Sequence[str] | None = None,
    progress: Callable[[int, int, str], None] | None = None,
    input_flags: Sequence[str] = (),
    **options: Any,
) -> Report:
    """Finds the first pass, or dump, after which a program gives other results, has a hazard or stops verifying.

    `source` is one program with a `pipeline`, a list of dumps in order, or a log of `--mlir-print-ir-after-all`.
    Inputs that are not given are random. With several targets, each stage runs on each. `progress` is told the number
    of stages done, their total and the next one's label. `input_flags` go into the commands that reproduce a failure.
    Further options are those of `load`. In a test, `assert validate(...)` prints the report when it fails.
    """
    stages = stages_of(source, pipeline)
    comparison = Comparison(function, inputs, seed, Tolerance(rtol, atol), options)
    targets = [target] if target is None or isinstance(target, str) else target
    results: list[StageResult] = []
    for done, stage in enumerate(stages):
        if progress:
            progress(done, len(stages), stage.label)
        for result in comparison.judge(stage, targets):
            results.append(result)
            if result.status.is_failure:
                flags = [
                    *([f"--function={comparison.function}"] * bool(comparison.function)),
                    *input_flags,
                    f"--random-inputs={seed}",
                ]
                good = comparison.last_equal if result.status is Status.DIFFERS else None
                commands = [
                    *(_command(good.stage, good.target, flags) if good else ()),
                    *_command(stage, result.target, flags),
                ]
                return Report(tuple(results), tuple(commands))
    return Report(tuple(results))
