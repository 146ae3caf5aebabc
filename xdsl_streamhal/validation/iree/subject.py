"""`validate --iree`: the source, then the dumps of the whole program, the compiled module, and the dumps of kernels."""

from __future__ import annotations

import os
import re
import shlex
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from xdsl_streamhal.data.archives import write_irpa
from xdsl_streamhal.data.model_weights import SCOPE, attached_weights
from xdsl_streamhal.diagnostics import Diagnostic, UnsupportedError, error_at, note_at
from xdsl_streamhal.frontends.formats import ImportedSource, foreign_dialect
from xdsl_streamhal.frontends.places import Origin
from xdsl_streamhal.interpreter.calling import checked_inputs
from xdsl_streamhal.interpreter.parameters import archives_of, entries_of
from xdsl_streamhal.interpreter.state import has_variables
from xdsl_streamhal.pipelines import new_context, parse, printed
from xdsl_streamhal.sources import Source, text_blocks
from xdsl_streamhal.validation.comparison import Comparison
from xdsl_streamhal.validation.iree.compiler import IreeCompiler, flag_words
from xdsl_streamhal.validation.iree.launches import first_wrong_dispatch
from xdsl_streamhal.validation.iree.processes import Ending, find_tool
from xdsl_streamhal.validation.iree.runtime import IreeRuntime, RunFailedError
from xdsl_streamhal.validation.log_search import LogSearch
from xdsl_streamhal.validation.logs.dumps import log_dumps
from xdsl_streamhal.validation.logs.history import Log, read_log
from xdsl_streamhal.validation.report import Report, StageResult, Status
from xdsl_streamhal.validation.stages import INPUT, Progress, Stage, Strand, read_dump

COMPILED = "the compiled module"

_LOG = "iree.log"
_OTHER_CPU = re.compile(r"-iree-llvmcpu-target-(?:cpu-features|cpu(?!=(?:host|generic)$))")
_LEAST_SECONDS = 60
_WORK_PER_SECOND = 1e6
_WHAT_HAPPENS = {
    Status.DIFFERS: "gives other results",
    Status.FAULT: "fails in IREE's runtime",
    Status.CRASH: "crashes in IREE's runtime",
    Status.HANG: "hangs in IREE's runtime",
}


@dataclass(frozen=True)
class IreeSettings:
    flags: str | Sequence[str]
    follows_dumps: bool
    seconds: float | None
    effort: float
    targets: Sequence[str | None]
    progress: Progress


def _parameter_files(sources: Any, weights: Mapping[str, Any], scratch: Path) -> Iterator[tuple[str, str]]:
    """Arrays and the weights of a model become archives, which both IREE and its dumps can read."""
    for number, (scope, archive) in enumerate([*archives_of(sources), *[(SCOPE, weights)] * bool(weights)]):
        if isinstance(archive, Mapping) or os.fspath(archive).lower().endswith(".onnx"):
            entries = weights.items() if archive is weights else ((key, each.data) for key, each in entries_of(archive))
            with open(archive := scratch / f"parameters{number}.irpa", "wb") as file:
                write_irpa(file, list(entries))
        yield scope, os.fspath(archive)


def _fate_of_module(result: StageResult) -> str:
    """For when a pass is to blame."""
    if result.status is Status.EQUAL:
        return f"{COMPILED} is right on these inputs, so a later pass or chance hides the fault"
    if result.status is Status.SKIPPED:
        return f"{COMPILED} was not run, since {result.diagnostics[0].message}"
    return result.summary or f"iree-compile gives no module: {result.diagnostics[0].message}"


class _Subject:
    def __init__(
        self, source: Source | ModuleOp, comparison: Comparison, settings: IreeSettings, scratch: Path
    ) -> None:
        self.comparison, self.settings, self.scratch = comparison, settings, scratch
        if isinstance(source, ModuleOp):
            weights, self.source = attached_weights(source), Source(printed(source), "<module>")
            self.first = Stage(INPUT, lambda: parse(source))
        else:
            weights, self.source = source.weights if isinstance(source, ImportedSource) else {}, source
            is_imported = isinstance(source, ImportedSource) or foreign_dialect(source.text)
            label = "the import" if is_imported else INPUT
            self.first = Stage(label, lambda: read_dump(source, new_context(), may_import=True), source.name)
        origin = source.origin if isinstance(source, ImportedSource) else Origin(self.source)
        self.compiler = IreeCompiler(flag_words(settings.flags), self.source.text, origin, scratch, settings.seconds)
        files = list(_parameter_files(comparison.options.get("parameters", ()), weights, scratch))
        comparison.options = comparison.options | {"parameters": files}
        self.parameters = [f"--parameters={f'{scope}=' * bool(scope)}{path}" for scope, path in files]
        self.wrong_call: int | None = None

    def _say(self, what: str) -> None:
        if self.settings.progress:
            self.settings.progress(0, 0, what)

    def _search(self, log: Log) -> LogSearch:
        log = replace(log, stages=[self.first, *log.stages])
        return LogSearch(log, self.comparison, self.settings.targets, self.settings.progress, self.settings.effort)

    def report(self) -> Report:
        search = self._search(Log())
        search.check_program()
        last: StageResult | None = None
        if not search.guilty and self.settings.follows_dumps:
            search, last = self._follow_dumps(search)
        elif not search.guilty:
            last = self._compiled()
        results = search.results() + ([last] if last and not search.guilty else [])
        unchecked = [*self.comparison.plan.unchecked, *search.unchecked] if self.comparison.reference else []
        if last and last.status is Status.SKIPPED and not search.guilty:
            results.pop()
            unchecked.insert(0, f"{COMPILED}, since {last.diagnostics[0].message}")
        elif last and last.status is Status.EQUAL and not search.guilty:
            # The module vouches for the dumps that no interpreter takes, such as those in LLVM's dialect.
            results = [each for each in results if each.stage is None or each.stage.may_run]
        if last and search.guilty:
            note = note_at(None, _fate_of_module(last))
            results[-1] = replace(results[-1], diagnostics=(*results[-1].diagnostics, note))
        report = Report(tuple(results), (), tuple(unchecked))
        return replace(report, reproduce=self._commands(report.culprit), unchecked=()) if report.culprit else report

    def _follow_dumps(self, source: LogSearch) -> tuple[LogSearch, StageResult | None]:
        self._say("iree-compile")
        ending = self.compiler.run(self.compiler.program, self.scratch / "logged.out", *self.compiler.logging)
        failure = self._compiler_failure(ending, *self.compiler.logging) if ending.status != 0 else None
        search = self._search(
            read_log(log_dumps(text_blocks(ending.errors), _LOG), self.settings.progress, is_verified=True)
        )
        ending.errors.unlink()
        search.hosts[0].take_results_of(source.hosts[0])
        search.check_program()
        if failure:
            return search, failure
        last, suspect = self._compiled(), None
        if search.guilty or (last.status.is_failure and self.wrong_call is None):
            return search, last
        search.prepare_kernels(self.wrong_call)
        if last.status.is_failure:
            last, suspect = self._with_dispatch(last, search)
        elif last.status is Status.EQUAL:
            search.leave_out_large_kernels()
        search.check_kernels(suspect)
        search.check_others()
        return search, last

    def _compiler_failure(self, ending: Ending, *flags: str) -> StageResult:
        failure = self.compiler.failure(ending, *flags)
        name, dispatch = self.compiler.unfinished_pass() if self.settings.follows_dumps else ("", "")
        summary = "iree-compile fails" if failure.status is Status.FAILED and not name else ""
        return replace(failure, label=name or failure.label, dispatch=dispatch, summary=summary)

    def _runtime(self) -> IreeRuntime:
        work = max(self.comparison.plan.work.values(), default=0)
        seconds = self.settings.seconds or round(_LEAST_SECONDS + work / _WORK_PER_SECOND)
        is_for_other_cpu = any(map(_OTHER_CPU.search, self.compiler.flags))
        return IreeRuntime(self.scratch / "module.vmfb", self.parameters, seconds, is_for_other_cpu)

    def _compiled(self) -> StageResult:
        runtime, reference = self._runtime(), self.comparison.reference
        self._say(COMPILED)
        if (ending := self.compiler.run(self.compiler.program, runtime.module)).status != 0:
            return self._compiler_failure(ending)
        try:
            if not self.compiler.gives_bytecode or reference is None:
                raise UnsupportedError("the flags ask for no bytecode" if reference else "no stage runs here")
            errors = self._wrong_outputs(runtime, reference.module)
        except UnsupportedError as error:
            self.wrong_call = None
            return StageResult(COMPILED, Status.SKIPPED, "", error.diagnostics)
        except RunFailedError as failure:
            status, errors = failure.status, [failure.diagnostic]
        else:
            status = Status.DIFFERS if errors else Status.EQUAL
        summary = f"{COMPILED} {_WHAT_HAPPENS[status]}" if errors else ""
        return StageResult(COMPILED, status, "IREE's runtime", tuple(errors), summary=summary)

    def _wrong_outputs(self, runtime: IreeRuntime, module: ModuleOp) -> list[Diagnostic]:
        """Each call is a process of its own, so of a program with state only the first can be compared."""
        comparison, seen = self.comparison, set[object]()
        program = comparison.load_quietly(module)
        for number, call in enumerate(comparison.plan.calls[: 1 if has_variables(module) else None]):
            signature, expected = program.signature(call.function), comparison.expected(number)
            if (key := (call.function, call.draw if call.given < len(call.inputs) else None)) in seen:
                continue
            seen.add(key)
            ports = {f"output {index}": port for index, port in enumerate(signature.outputs[: expected.result_count])}
            if not ports.keys() <= expected.values.keys():
                raise UnsupportedError(f"iree-run-module cannot give the results of @{call.function}")
            inputs = list(zip(signature.inputs, checked_inputs(signature, call.inputs), strict=True))
            self.wrong_call = number
            outputs = runtime.call(
                call.function, inputs, [(port, expected.values[name]) for name, port in ports.items()]
            )
            if errors := [
                error_at(signature.function, f"{name} of @{call.function}: {found}")
                for name, actual in zip(ports, outputs, strict=True)
                if (found := comparison.beyond_rounding(number, name, actual, expected.values[name]))
            ]:
                return errors
        self.wrong_call = None
        return []

    def _with_dispatch(self, result: StageResult, search: LogSearch) -> tuple[StageResult, Strand | None]:
        host = search.before_kernels(0)
        if host is None or host.build is None or not search.kernels:
            return result, None
        self._say("each dispatch alone")
        try:
            found = first_wrong_dispatch(self.compiler, self._runtime(), host.build(), search.kernels)
        except UnsupportedError as error:
            return replace(result, diagnostics=(*result.diagnostics, note_at(None, error.diagnostics[0].message))), None
        if found is None:
            return replace(
                result, summary=f"{result.summary}, although each dispatch is right when it runs alone"
            ), None
        strand, notes = found
        summary = f"{result.summary}; the first dispatch that IREE gets wrong is @{strand.dispatch}"
        return replace(
            result, diagnostics=(*result.diagnostics, *notes), dispatch=strand.dispatch, summary=summary
        ), strand

    def _commands(self, culprit: StageResult) -> tuple[str, ...]:
        name = self.source.name
        if name.startswith("<") or culprit.stage is self.first:
            return ()
        is_model = isinstance(self.source, ImportedSource)
        start = (
            f"streamhal opt {shlex.quote(name)} | iree-compile -" if is_model else f"iree-compile {shlex.quote(name)}"
        )
        if culprit.stage is None:
            return (f"{start} {shlex.join(self.compiler.flags)} -o module.vmfb",)
        return (f"{start} {shlex.join([*self.compiler.flags, *self.compiler.logging])} -o /dev/null 2> {_LOG}",)


def validate_iree(source: Source | ModuleOp, comparison: Comparison, settings: IreeSettings) -> Report:
    find_tool("iree-compile")
    with tempfile.TemporaryDirectory(prefix="streamhal-") as scratch:
        return _Subject(source, comparison, settings, Path(scratch)).report()
