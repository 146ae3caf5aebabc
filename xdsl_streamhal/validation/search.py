"""`validate`: tells what it was given, and finds the first stage that disagrees with the earliest."""

from __future__ import annotations

import math
import os
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from xdsl_streamhal.diagnostics import CallError
from xdsl_streamhal.pipelines import ModuleSource, Pipeline, passes_of, to_source
from xdsl_streamhal.sources import Source, text_blocks
from xdsl_streamhal.validation.comparison import Comparison
from xdsl_streamhal.validation.iree.subject import IreeSettings, validate_iree
from xdsl_streamhal.validation.log_search import EFFORT, LogSearch
from xdsl_streamhal.validation.logs.dumps import folder_dumps, is_cut_off_dump, is_log, is_log_file, log_dumps
from xdsl_streamhal.validation.logs.history import Log, read_log
from xdsl_streamhal.validation.report import Report, StageResult, Status
from xdsl_streamhal.validation.stages import Progress, Stage, Strand, file_stages, pass_stages


def listed(source: ModuleSource | Sequence[ModuleSource]) -> Sequence[ModuleSource]:
    return [source] if isinstance(source, str) or not isinstance(source, Sequence) else source


def _read(
    source: ModuleSource | Sequence[ModuleSource], pipeline: Pipeline, are_parts: bool, progress: Progress = None
) -> Log | list[Stage]:
    given, passes = listed(source), passes_of(pipeline)
    path = given[0] if len(given) == 1 and not passes and isinstance(given[0], str | os.PathLike) else None
    if path and os.path.isdir(path):
        return read_log(folder_dumps(path), progress)
    if path and is_log_file(path):
        return read_log(log_dumps(text_blocks(path), os.fspath(path)), progress)
    sources = [each if isinstance(each, ModuleOp) else to_source(each) for each in given]
    if (
        len(sources) == 1
        and not passes
        and isinstance(log := sources[0], Source)
        and (is_log(log) or is_cut_off_dump(log))
    ):
        return read_log(log_dumps([log.text], log.name, log.line_offset), progress)
    if len(sources) == 1:
        return pass_stages(sources[0], passes, are_parts)
    if passes:
        raise CallError("a pipeline applies to one program, not to several dumps")
    return file_stages(sources, are_parts)


def stages_of(source: ModuleSource | Sequence[ModuleSource], pipeline: Pipeline = "") -> list[Stage]:
    """None is run. Those of a log or a folder can be built in any order, and keep their text on disk."""
    found = _read(source, pipeline, are_parts=False)
    return found.stages if isinstance(found, Log) else found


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
    if result.status is Status.DIFFERS and (good := comparison.last_equal) and stage.file:
        yield from _command(good.stage, good.target, flags)
    yield from _command(stage, result.target, flags)


def _in_order(
    stages: Sequence[Stage],
    comparison: Comparison,
    targets: Sequence[str | None],
    progress: Progress,
) -> Iterator[StageResult]:
    for done, stage in enumerate(stages):
        if progress:
            progress(done, len(stages), stage.label)
        for result in comparison.judge(stage, targets):
            yield result
            if result.status.is_failure:
                return


def _searched(search: LogSearch) -> Report:
    search.check_program()
    if not search.guilty:
        search.prepare_kernels()
        search.check_kernels()
        search.check_others()
    failure = [search.log.failure] if search.log.failure and not search.guilty else []
    return Report((*search.results(), *failure), unchecked=tuple(search.unchecked), cut=search.log.cut)


def _program_for_iree(source: ModuleSource | Sequence[ModuleSource], pipeline: Pipeline) -> Source | ModuleOp:
    given = listed(source)
    if passes_of(pipeline):
        raise CallError("IREE applies its own passes, so its flags do not go with a pipeline")
    if len(given) == 1 and not (isinstance(given[0], str | os.PathLike) and os.path.isdir(given[0])):
        program = given[0] if isinstance(given[0], ModuleOp) else to_source(given[0])
        if isinstance(program, ModuleOp) or not is_log(program):
            return program
    raise CallError("IREE's flags go with one program, not with dumps")


def validate(
    source: ModuleSource | Sequence[ModuleSource],
    pipeline: Pipeline = "",
    *,
    function: str | None = None,
    inputs: Sequence[Any] = (),
    expected_outputs: Sequence[Any] = (),
    iree: str | Sequence[str] | None = None,
    dumps: bool = True,
    timeout: float | None = None,
    all_stages: bool = False,
    seed: int = 0,
    rtol: float | None = None,
    atol: float | None = None,
    target: str | Sequence[str] | None = None,
    progress: Progress = None,
    input_flags: Sequence[str] = (),
    are_parts: bool = False,
    **options: Any,
) -> Report:
    """Finds the first pass, or dump, after which a program gives other results, has a hazard or stops verifying.

    `source` is one program with a `pipeline`, a list of dumps in order, a log of `--mlir-print-ir-after-all` or a
    folder of dumps. All public functions are compared unless `function` names one. Inputs that are not given are
    made up, and tolerances that are not given follow the values. With several targets, each stage runs on each.

    With `iree`, the flags of `iree-compile` or "" for the CPU, the stages are that compiler's dumps of one program, and
    then the module that it compiles. `dumps=False` keeps only the latter. After `timeout` seconds one of IREE's
    processes counts as hanging. `expected_outputs` are what the first stage must give. Of a long log only some stages
    run, unless `all_stages` is set.

    `progress` is told the number of stages done, their total or 0, and what comes next. The commands that reproduce
    a failure get `input_flags`, and with `are_parts` they cut the sources out of their files.
    Further options are those of `load`. In a test, `assert validate(...)` prints the report when it fails.
    """
    comparison = Comparison(function, inputs, seed, rtol, atol, options, expected_outputs)
    targets = [target] if target is None or isinstance(target, str) else target
    effort = math.inf if all_stages else EFFORT
    if iree is not None:
        settings = IreeSettings(iree, dumps, timeout, effort, targets, progress)
        return validate_iree(_program_for_iree(source, pipeline), comparison, settings)
    if isinstance(found := _read(source, pipeline, are_parts, progress), Log):
        report = _searched(LogSearch(found, comparison, targets, progress, effort))
    else:
        report = Report(tuple(_in_order(found, comparison, targets, progress)))
    if (culprit := report.culprit) is None:
        return replace(
            report,
            meets_truth=comparison.meets_truth,
            unchecked=(*(comparison.plan.unchecked if comparison.reference else ()), *report.unchecked),
        )
    is_of_program = culprit.stage and culprit.strand == Strand()
    commands = _reproduction(comparison, culprit.stage, culprit, input_flags) if culprit.stage and is_of_program else ()
    return Report(report.stages, tuple(commands))
