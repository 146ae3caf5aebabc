"""The search of a whole log: the program's own stages, then those of each kernel."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from xdsl_streamhal.diagnostics import Diagnostic, StreamHalError
from xdsl_streamhal.validation.bisection import Bisection
from xdsl_streamhal.validation.comparison import Comparison
from xdsl_streamhal.validation.kernels.comparison import KernelComparison, record_inputs
from xdsl_streamhal.validation.kernels.inputs import KernelInputs
from xdsl_streamhal.validation.logs.history import Log
from xdsl_streamhal.validation.report import StageResult, Status
from xdsl_streamhal.validation.stages import Progress, Stage, Strand

EFFORT = 1_500_000
"""The time, in interpreted ops, for the kernels' last stages, and again for all stages in between."""
_LAUNCHES = 3
_LAUNCHES_OF_WRONG_CALL = 8


class LogSearch:
    def __init__(
        self,
        log: Log,
        comparison: Comparison,
        targets: Sequence[str | None],
        progress: Progress,
        effort: float = EFFORT,
    ) -> None:
        self.log, self.comparison, self.effort = log, comparison, effort
        self._progress, self._done = progress, itertools.count()
        self._total = len({(each.strand, each.digest) for each in log.stages if each.may_run})
        self._strands = defaultdict[Strand, list[Stage]](list, {Strand(): []})
        for stage in log.stages:
            self._strands[stage.strand].append(stage)
        aside = partial(Comparison, None, (), comparison.seed, comparison.rtol, comparison.atol, comparison.options)
        self.hosts = {
            strand.program: Bisection(aside() if strand.program else comparison, stages, targets, self._announce)
            for strand, stages in self._strands.items()
            if not strand.executable
        }
        self.kernels: list[tuple[Strand, Bisection]] = []
        """In the order of their first launches."""
        self._excuses: dict[Strand, tuple[Diagnostic, ...]] = {}
        self._layout_changes: list[str] = []

    def _announce(self, stage: Stage) -> None:
        if self._progress:
            self._progress(min(next(self._done), self._total), self._total, stage.label)

    @property
    def _searches(self) -> list[Bisection]:
        return [*self.hosts.values(), *(each for _, each in self.kernels)]

    @property
    def guilty(self) -> Bisection | None:
        return next((each for each in self._searches if each.culprit), None)

    @property
    def unchecked(self) -> list[str]:
        large = sum(_is_large(each) for _, each in self.kernels)
        sampled = f"all but two workgroups in the dumps of {large} large kernel{'s' * (large != 1)}"
        return [*self._layout_changes, *[sampled] * bool(large)]

    def check_program(self) -> None:
        main = self.hosts[0]
        main.try_last(self.effort)
        if main.refusal and self.comparison.reference is None:
            raise main.refusal
        for each in list(self.hosts.values())[1:] if not main.culprit else ():
            each.try_last(self.effort)

    def before_kernels(self, program: int) -> Stage | None:
        """The last form of the whole program before code generation."""
        stages = (each for each in self.log.stages if each.strand.program == program)
        hosts = itertools.takewhile(lambda each: not each.strand.executable, stages)
        return next((each for each in reversed(list(hosts)) if each.build and each.may_run), None)

    def prepare_kernels(self, wrong_call: int | None = None) -> None:
        """Records their inputs, during all calls or during the one that is known to go wrong."""
        for number, host in self.hosts.items():
            if strands := [each for each in self._strands if each.program == number and each.executable]:
                launches, excuse = self._launches(number, host, None if number else wrong_call)
                self._excuses |= {each: excuse for each in strands if each.executable not in launches}
                for executable, inputs in launches.items():
                    for strand in (each for each in strands if each.executable == executable):
                        self.kernels += [(strand, each) for each in self._kernel_searches(strand, inputs)]

    def _launches(
        self, program: int, host: Bisection, wrong_call: int | None
    ) -> tuple[dict[str, list[KernelInputs]], tuple[Diagnostic, ...]]:
        stage, comparison = self.before_kernels(program), host.comparison
        if stage is None or stage.build is None or comparison.reference is None:
            return {}, (Diagnostic("no stage of the program runs, so the inputs of its kernels are unknown"),)
        calls = range(len(comparison.plan.calls)) if wrong_call is None else [wrong_call]
        try:
            most = _LAUNCHES if wrong_call is None else _LAUNCHES_OF_WRONG_CALL
            launches = record_inputs(comparison, stage.build(), calls, most)
        except StreamHalError as error:
            return {}, error.diagnostics
        return launches, (Diagnostic("no call launches this kernel"),)

    def _kernel_searches(self, strand: Strand, launches: Sequence[KernelInputs]) -> Iterator[Bisection]:
        """Once its encodings are materialized, a kernel means something else by the same bytes."""
        origin, given = self.log.origins[strand], self.comparison
        parts = [list(part) for _, part in itertools.groupby([origin, *self._strands[strand]], _has_encodings(origin))]
        for part in parts:
            comparison = KernelComparison(rtol=given.rtol, atol=given.atol, options=given.options, launches=launches)
            comparison.minds_races = not part[-1].may_run
            comparison.may_sample = self.effort < math.inf
            yield Bisection(comparison, part, [None], self._announce, may_give_up=True)
        self._layout_changes += [f"the change of layout in @{strand.dispatch}"] * (len(parts) > 1)

    def leave_out_large_kernels(self) -> None:
        """For when something else has shown them right."""
        self.kernels = [(strand, search) for strand, search in self.kernels if not _is_large(search)]

    def check_kernels(self, suspect: Strand | None = None) -> None:
        for strand, search in self.kernels:
            if strand == suspect and not self.guilty:
                search.try_last(self.effort * 2)
        self._share([each for strand, each in self.kernels if strand != suspect], Bisection.try_last)

    def check_others(self) -> None:
        self._share([each for each in self._searches if each.pending], Bisection.try_others)

    def _share(self, searches: Sequence[Bisection], step: Callable[[Bisection, float], None]) -> None:
        left = self.effort
        for done, search in enumerate(searches):
            if self.guilty:
                return
            earlier = search.effort
            step(search, max(left, 0) / (len(searches) - done))
            left -= search.effort - earlier

    def results(self) -> list[StageResult]:
        """In the order of the log, up to the culprit."""
        owners = {id(stage): search for search in self._searches for stage in search.stages}
        culprit, results = self.guilty and self.guilty.culprit, list[StageResult]()
        for stage in self.log.stages:
            if search := owners.get(id(stage)):
                found = search.results_of(stage)
                # A stage that is wrong because its strand already is has nothing to add.
                is_echo = found[-1].status.is_failure and stage is not culprit
                results += [replace(found[-1], status=Status.UNTRIED, diagnostics=())] if is_echo else found
            else:
                results.append(self._unsearched(stage))
            if stage is culprit:
                return results
        if self.guilty and culprit:
            results += self.guilty.results_of(culprit)
        return results

    def _unsearched(self, stage: Stage) -> StageResult:
        if stage.build is None or not stage.may_run:
            return next(Comparison().judge(stage))
        excuse = self._excuses.get(stage.strand, ())
        status = Status.SKIPPED if excuse else Status.UNTRIED
        return StageResult(stage.label, status, "", excuse, stage.strand.dispatch, stage=stage)


def _is_large(search: Bisection) -> bool:
    return isinstance(search.comparison, KernelComparison) and search.comparison.is_sampled


def _has_encodings(origin: Stage) -> Callable[[Stage], bool]:
    return lambda stage: origin.has_encodings and stage.has_encodings
