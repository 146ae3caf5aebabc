"""The answer of a validation."""

from __future__ import annotations

import itertools
from collections import Counter
from dataclasses import dataclass, field, replace
from enum import StrEnum

from xdsl_streamhal.diagnostics import Diagnostic, StreamHalError
from xdsl_streamhal.validation.stages import Stage, Strand


class ValidationError(StreamHalError, AssertionError):
    """Also an `AssertionError`, so that it fails a test like an `assert`."""


class Status(StrEnum):
    REFERENCE = "reference"
    """The first stage that ran. The others are compared with it."""
    EQUAL = "equal"
    UNCHANGED = "unchanged"
    """The same text as the stage before, so it was not run again."""
    SKIPPED = "skipped"
    UNTRIED = "untried"
    """The search of a long log had no need of it, or no time for it."""
    DIFFERS = "differs"
    HAZARD = "hazard"
    FAULT = "fault"
    """The run ended in an error."""
    SIGNATURE = "signature"
    """A function is gone, or takes or gives something else."""
    INVALID = "invalid"
    """The IR does not parse or verify."""
    FAILED = "failed"
    """The pass refused the IR, or raised an exception."""
    CRASH = "crash"
    HANG = "hang"
    """Like the above, of IREE's compiler or of its runtime."""

    @property
    def is_failure(self) -> bool:
        return self in _FAILURES


_FAILURES = {
    Status.DIFFERS: "the results differ",
    Status.HAZARD: "a hazard appears",
    Status.FAULT: "the program fails",
    Status.SIGNATURE: "the signature changes",
    Status.INVALID: "the IR stops verifying",
    Status.FAILED: "the pass fails",
    Status.CRASH: "IREE crashes",
    Status.HANG: "IREE hangs",
}
_UNKNOWN = (Status.SKIPPED, Status.UNTRIED)
_MOST_NAMED = 3
"""How many things the verdict lists as unchecked, so that it stays a line."""


@dataclass(frozen=True)
class StageResult:
    label: str
    status: Status
    target: str = ""
    diagnostics: tuple[Diagnostic, ...] = ()
    """Why it was skipped, or what went wrong."""
    dispatch: str = ""
    """The kernel that the stage is a form of, or that the failure lies in."""
    summary: str = ""
    """The verdict, for a failure that is not that of a pass."""
    stage: Stage | None = field(default=None, compare=False, repr=False)

    @property
    def strand(self) -> Strand | None:
        return self.stage.strand if self.stage else None


@dataclass(frozen=True, repr=False)
class Report:
    """True if stages were compared and all agree. `print` it for the whole story."""

    stages: tuple[StageResult, ...]
    reproduce: tuple[str, ...] = ()
    """Commands that show the failure."""
    unchecked: tuple[str, ...] = ()
    """The functions and outputs of which the comparison says nothing."""
    cut: Diagnostic | None = None
    """Where the log is cut off."""
    meets_truth: bool = False
    """Whether the reference was held to expected outputs, and gave them."""

    @property
    def culprit(self) -> StageResult | None:
        """The first stage at which something is seen to be wrong."""
        return next((stage for stage in self.stages if stage.status.is_failure), None)

    @property
    def suspects(self) -> tuple[StageResult, ...]:
        """The stages that may have caused it: the skipped ones right before the culprit, and the culprit."""
        if self.culprit is None:
            return ()
        earlier = zip(self.stages[: self.stages.index(self.culprit)], self._outcomes(), strict=False)
        alike = [(stage, outcome) for stage, outcome in earlier if stage.strand == self.culprit.strand]
        unknown = itertools.takewhile(lambda each: each[1] in _UNKNOWN, reversed(alike))
        return (*reversed([stage for stage, _ in unknown]), self.culprit)

    def _outcomes(self) -> list[Status]:
        """Each stage's status, where an unchanged one shares the fate of the one before."""
        outcomes: list[Status] = []
        for stage in self.stages:
            if stage.status is Status.UNCHANGED:
                outcomes.append(outcomes[-1] if outcomes[-1] in _UNKNOWN else Status.EQUAL)
            else:
                outcomes.append(stage.status)
        return outcomes

    @property
    def compared(self) -> int:
        """How many stages are known to agree with the reference."""
        return self._outcomes().count(Status.EQUAL)

    @property
    def _is_one_true_stage(self) -> bool:
        return self.meets_truth and len(self.stages) == 1

    def __bool__(self) -> bool:
        return self.culprit is None and self.cut is None and (self.compared > 0 or self._is_one_true_stage)

    @property
    def verdict(self) -> str:
        if culprit := self.culprit:
            where = f", in the dispatch @{culprit.dispatch}" * bool(culprit.dispatch)
            return culprit.summary or f"{_FAILURES[culprit.status]}{self._blame(culprit)}{where}"
        if self.cut:
            return self.cut.message + f"; {self.compared + 1} stages before it agree" * bool(self.compared)
        if not self:
            reasons = Counter(filter(None, map(_reason, self.stages))).most_common(1)
            return f"nothing was compared{reasons[0][0] if reasons else ': fewer than two stages could be run'}"
        gaps = [*self._skipped_stages(), *self.unchecked]
        named = [*gaps[:_MOST_NAMED], *[f"{len(gaps) - _MOST_NAMED} more"] * (len(gaps) > _MOST_NAMED)]
        agreement = f": {self.compared + 1} stages agree" if self.compared else " from the expected outputs"
        return f"no difference{agreement}" + "; not checked: " * bool(gaps) + "; ".join(named)

    def _blame(self, culprit: StageResult) -> str:
        first, skipped = self.suspects[0], len(self.suspects) - 1
        if culprit.status is Status.FAILED:
            return f": {culprit.label}"
        if culprit.status in (Status.CRASH, Status.HANG):
            return f" in {culprit.label}"
        if not any(stage.status is Status.REFERENCE for stage in self.stages):
            return f" already at {culprit.label}" + f", after {_stages(skipped)} that had to be skipped" * bool(skipped)
        if skipped:
            return f" somewhere from {first.label} to {culprit.label}: {_stages(skipped)} had to be skipped"
        return f" {'after ' * (not culprit.label.startswith('before '))}{culprit.label}"

    def _skipped_stages(self) -> list[str]:
        """Those between two that agree are vouched for, in a way. Those at either end are not."""
        outcomes = self._outcomes()
        leading = outcomes.index(Status.REFERENCE)
        last = self.stages[max(i + 1 for i, each in enumerate(outcomes) if each != Status.SKIPPED) :]
        between, untried = outcomes.count(Status.SKIPPED) - leading - len(last), outcomes.count(Status.UNTRIED)
        return [
            *[f"{_stages(untried)} left out to save time"] * bool(untried),
            *[f"{_stages(leading)} before {self.stages[leading].label}"] * bool(leading),
            *[f"{_stages(between)} skipped on the way"] * bool(between),
            *([f"{_stages(len(last))} from {last[0].label} on"] if last else []),
        ]

    def failure(self) -> list[Diagnostic]:
        """The verdict as an error, then its details and how to reproduce it."""
        details = self.culprit.diagnostics if self.culprit else ()
        place = details[0].place if details and self.culprit and self.culprit.status is Status.DIFFERS else None
        place = self.cut.place if self.cut and not self.culprit else place
        steps = (
            [Diagnostic("to reproduce:\n  " + "\n  ".join(self.reproduce), severity="note")] if self.reproduce else []
        )
        return [Diagnostic(self.verdict, place and replace(place, excerpt="")), *details, *steps]

    def raise_if_failed(self) -> None:
        if not self:
            raise ValidationError(*self.failure())

    def table(self) -> str:
        """A line per stage. Unchanged stages, and those skipped for the same reason, share the line before them."""
        lines: list[tuple[StageResult, list[StageResult]]] = []
        for stage in self.stages:
            is_skipped_alike = lines and stage.status in _UNKNOWN and _fate(stage) == _fate(lines[-1][0])
            if is_skipped_alike or (lines and stage.status is Status.UNCHANGED):
                lines[-1][1].append(stage)
            else:
                lines.append((stage, []))
        return "\n".join([*itertools.starmap(_line, lines), *(f"unchecked {each}" for each in self.unchecked)])

    def __repr__(self) -> str:
        return "\n".join([self.table(), self.verdict if self else "\n".join(map(str, self.failure()))])


def _stages(count: int) -> str:
    return f"{count} stage{'s' * (count != 1)}"


def _reason(stage: StageResult) -> str:
    return f": {stage.diagnostics[0].message}" if stage.status is Status.SKIPPED and stage.diagnostics else ""


def _fate(stage: StageResult) -> tuple[Status, str]:
    return stage.status, _reason(stage)


def _line(stage: StageResult, followers: list[StageResult]) -> str:
    more = f", and {len(followers)} more{'' if stage.status in _UNKNOWN else ' unchanged'}" if followers else ""
    where = f" of @{stage.dispatch}" * bool(stage.dispatch) + f" on {stage.target}" * bool(stage.target)
    return f"{stage.status:10}{stage.label}{where}{more}{_reason(stage)}"
