"""Finds where a strand of a log goes wrong: by its ends, by bisection, and by the stages there is time for."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from xdsl_streamhal.diagnostics import CallError
from xdsl_streamhal.validation.comparison import Comparison, Run
from xdsl_streamhal.validation.report import StageResult, Status
from xdsl_streamhal.validation.stages import Stage

_CHARACTERS_PER_OP = 12
"""How much text is parsed and verified in the time that the interpreter spends on an op."""
_PATIENCE_FOR_CULPRITS = 4
_AGREEING = (Status.REFERENCE, Status.EQUAL)


@dataclass
class Bisection:
    comparison: Comparison
    stages: Sequence[Stage]
    """In order. Of those that have the same text only the first is run."""
    targets: Sequence[str | None]
    announce: Callable[[Stage], None]
    may_give_up: bool = False
    """Whether a single run may be too slow."""
    culprit: Stage | None = field(default=None, init=False)
    refusal: CallError | None = field(default=None, init=False)
    """Why the first stage that could have been the reference did not take the call that was asked for."""
    _results: dict[object, list[StageResult]] = field(default_factory=dict, init=False)
    _parsing: int = field(default=0, init=False)

    def __post_init__(self) -> None:
        distinct = {self._key(each): each for each in reversed(self.stages) if each.build and each.may_run}
        self._distinct = [each for each in self.stages if distinct.get(self._key(each)) is each]
        self.comparison.explains = False

    @staticmethod
    def _key(stage: Stage) -> object:
        return stage.digest or id(stage)

    @property
    def effort(self) -> int:
        """The time spent so far, in ops."""
        return self.comparison.effort + self._parsing

    @property
    def pending(self) -> list[Stage]:
        return [each for each in self._distinct if self._key(each) not in self._results]

    def results_of(self, stage: Stage) -> list[StageResult]:
        """Without running it."""
        if stage.build is None or not stage.may_run:
            return list(self.comparison.judge(stage))
        untried = StageResult(stage.label, Status.UNTRIED, dispatch=stage.strand.dispatch, stage=stage)
        return [
            each
            if each.stage is stage
            else replace(
                each, label=stage.label, stage=stage, status=Status.EQUAL if each.status in _AGREEING else each.status
            )
            for each in self._results.get(self._key(stage), [untried])
        ]

    def _judge(self, stage: Stage) -> Status:
        self.announce(stage)
        self._parsing += stage.size // _CHARACTERS_PER_OP
        results = self._results[self._key(stage)] = []
        try:
            for result in self.comparison.judge(stage, self.targets):
                results.append(result)
                if result.status.is_failure:
                    break
        except CallError as error:
            # The front end's dumps in a log may not have the function or the types that the caller knows.
            if not stage.is_from_compiler:
                raise
            self.refusal = self.refusal or error
            results.append(StageResult(stage.label, Status.SKIPPED, "", error.diagnostics, stage=stage))
        return results[-1].status

    def _status(self, stage: Stage) -> Status:
        return results[-1].status if (results := self._results.get(self._key(stage))) else Status.UNTRIED

    def _allow(self, effort: float) -> None:
        self.comparison.patience = effort if self.may_give_up else math.inf

    def take_results_of(self, other: Bisection) -> None:
        self._results |= other._results

    def start(self) -> None:
        """Finds the reference."""
        for stage in self.pending:
            if self.comparison.reference or self.culprit:
                return
            if self._judge(stage).is_failure:
                self.culprit = stage

    def try_last(self, allowance: float) -> None:
        """Runs the latest stage that can run. After one that is too slow it goes half way back, with half the time."""
        self.start()
        left, limit = [] if self.culprit else self.pending, self.effort + allowance
        self._allow(allowance / 2)
        while left and (self.effort < limit or not self.may_give_up):
            if (status := self._judge(stage := left.pop())).is_failure:
                return self._narrow(stage)
            if status in _AGREEING:
                break
            if status is Status.UNTRIED:
                left = left[: len(left) // 2]
                self._allow(self.comparison.patience / 2)
        return None

    def try_others(self, allowance: float) -> None:
        """A later pass may undo a fault, so the stages in between run too: all, or some that are evenly spread."""
        left, limit = self.pending, self.effort + allowance
        self._allow(allowance / 2)
        while left and self.effort < limit:
            typical = self.effort / max(1, len(self._results))
            step = max(1, math.floor(len(left) * typical / (limit - self.effort)))
            stage, left = left[min(step, len(left)) - 1], left[step:]
            if self._judge(stage).is_failure:
                return self._narrow(stage)
        return None

    def _narrow(self, bad: Stage) -> None:
        self._allow(self.comparison.patience * _PATIENCE_FOR_CULPRITS)
        earlier = self._distinct[: next(index for index, each in enumerate(self._distinct) if each is bad)]
        agreeing = [index for index, each in enumerate(earlier) if self._status(each) in _AGREEING]
        good, rest = (earlier[agreeing[-1]], earlier[agreeing[-1] + 1 :]) if agreeing else (None, earlier)
        left = [each for each in rest if self._status(each) is Status.UNTRIED]
        while left:
            middle = len(left) // 2
            if (status := self._judge(stage := left[middle])).is_failure:
                bad, left = stage, left[:middle]
            elif status in _AGREEING:
                good, left = stage, left[middle + 1 :]
            else:
                del left[middle : None if status is Status.UNTRIED else middle + 1]
        self.culprit = bad
        self._explain(good, bad)

    def _explain(self, good: Stage | None, bad: Stage) -> None:
        comparison = self.comparison
        if good is None or good.build is None:
            comparison.last_equal = comparison.reference
        elif comparison.last_equal is None or comparison.last_equal.stage is not good:
            comparison.last_equal = Run(good, good.build(), self._results[self._key(good)][-1].target)
        comparison.explains = True
        self._judge(bad)
