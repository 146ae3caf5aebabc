"""Runs the stages in order, and stops at the first that disagrees with the earliest."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from xdsl_streamhal.diagnostics import CallError
from xdsl_streamhal.pipelines import ModuleSource, Pipeline, passes_of, to_source
from xdsl_streamhal.sources import Source
from xdsl_streamhal.validation.comparison import Comparison
from xdsl_streamhal.validation.dumps import folder_stages, is_log, log_stages
from xdsl_streamhal.validation.report import Report, StageResult, Status
from xdsl_streamhal.validation.stages import Stage, file_stages, pass_stages


def stages_of(
    source: ModuleSource | Sequence[ModuleSource], pipeline: Pipeline = "", are_parts: bool = False
) -> list[Stage]:
    given = [source] if isinstance(source, str) or not isinstance(source, Sequence) else source
    passes = passes_of(pipeline)
    folder = given[0] if len(given) == 1 and isinstance(given[0], str | os.PathLike) else None
    if folder and not passes and os.path.isdir(folder):
        return list(folder_stages(folder))
    sources = [each if isinstance(each, ModuleOp) else to_source(each) for each in given]
    if len(sources) == 1 and not passes and isinstance(sources[0], Source) and is_log(sources[0]):
        return list(log_stages(sources[0]))
    if len(sources) == 1:
        return pass_stages(sources[0], passes, are_parts)
    if passes:
        raise CallError("a pipeline applies to one program, not to several dumps")
    return file_stages(sources, are_parts)


def _command(stage: Stage, target: str, flags: Sequence[str]) -> Iterator[str]:
    if stage.file is None or stage.file.startswith("<"):
        return
    pipeline = ["-p", ",".join(str(each.pipeline_pass_spec()) for each in stage.passes)] if stage.passes else []
    words = ["-" if stage.lines else stage.file, *pipeline]
    command = "streamhal " + shlex.join(["run", *words, f"--target={target}", *flags] if target else ["opt", *words])
    yield f"sed -n {stage.lines[0]},{stage.lines[1]}p {shlex.quote(stage.file)} | {command}" if stage.lines else command


def _reproduction(
    comparison: Comparison, stage: Stage, result: StageResult, input_flags: Sequence[str]
) -> Iterator[str]:
    if comparison.needs_earlier_calls:
        return
    call = comparison.failing_call()
    flags = [
        *[f"--function={call.function}"] * bool(call.function),
        *(each for each in input_flags if call.given or not each.startswith("--input=")),
        f"--random-inputs={call.draw}",
    ]
    if result.status is Status.DIFFERS and (good := comparison.last_equal):
        yield from _command(good.stage, good.target, flags)
    yield from _command(stage, result.target, flags)


def validate(
    source: ModuleSource | Sequence[ModuleSource],
    pipeline: Pipeline = "",
    *,
    function: str | None = None,
    inputs: Sequence[Any] = (),
    seed: int = 0,
    rtol: float | None = None,
    atol: float | None = None,
    target: str | Sequence[str] | None = None,
    progress: Callable[[int, int, str], None] | None = None,
    input_flags: Sequence[str] = (),
    are_parts: bool = False,
    **options: Any,
) -> Report:
    """Finds the first pass, or dump, after which a program gives other results, has a hazard or stops verifying.

    `source` is one program with a `pipeline`, a list of dumps in order, a log of `--mlir-print-ir-after-all` or a
    folder of dumps. All public functions are compared unless `function` names one. Inputs that are not given are
    made up, and tolerances that are not given follow the values. With several targets, each stage runs on each.
    `progress` is told the number of stages done, their total and the next one's label. The commands that reproduce
    a failure get `input_flags`, and with `are_parts` they cut the sources out of their files.
    Further options are those of `load`. In a test, `assert validate(...)` prints the report when it fails.
    """
    stages = stages_of(source, pipeline, are_parts)
    comparison = Comparison(function, inputs, seed, rtol, atol, options)
    targets = [target] if target is None or isinstance(target, str) else target
    results: list[StageResult] = []
    refusal = None
    for done, stage in enumerate(stages):
        if progress:
            progress(done, len(stages), stage.label)
        try:
            for result in comparison.judge(stage, targets):
                results.append(result)
                if result.status.is_failure:
                    return Report(tuple(results), tuple(_reproduction(comparison, stage, result, input_flags)))
        except CallError as error:
            # The front end's dumps in a log may not have the function or the types that the caller knows.
            if not stage.is_from_compiler:
                raise
            refusal = refusal or error
            results.append(StageResult(stage.label, Status.SKIPPED, "", error.diagnostics))
    if refusal and comparison.reference is None:
        raise refusal
    return Report(tuple(results), (), tuple(comparison.plan.unchecked) if comparison.reference else ())
