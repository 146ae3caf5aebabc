"""The answer of a validation."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from enum import StrEnum

from xdsl_streamhal.diagnostics import Diagnostic, StreamHalError


class ValidationError(StreamHalError, AssertionError):
    """Also an `AssertionError`, so that it fails a test like an `assert`."""


class Status(StrEnum):
    REFERENCE = "reference"
    """The first stage that ran. The others are compared with it."""
    EQUAL = "equal"
    UNCHANGED = "unchanged"
    """The same text as the stage before, so it was not run again."""
    SKIPPED = "skipped"
    DIFFERS = "differs"
    HAZARD = "hazard"
    FAULT = "fault"
    """The run ended in an error."""
    INVALID = "invalid"
    """The pass failed, or its IR does not verify."""

    @property
    def is_failure(self) -> bool:
        return self in _FAILURES


_FAILURES = {
    Status.DIFFERS: "the results differ",
    Status.HAZARD: "a hazard appears",
    Status.FAULT: "the program fails",
    Status.INVALID: "the IR stops verifying",
}


@dataclass(frozen=True)
class StageResult:
    label: str
    status: Status
    target: str = ""
    diagnostics: tuple[Diagnostic, ...] = ()
    """Why it was skipped, or what went wrong."""


@dataclass(frozen=True, repr=False)
class Report:
    """True if stages were compared and all agree. `print` it for the whole story."""

    stages: tuple[StageResult, ...]
    reproduce: tuple[str, ...] = ()
    """Commands that show the failure."""

    @property
    def culprit(self) -> StageResult | None:
        """The first stage at which something is wrong."""
        return next((stage for stage in self.stages if stage.status.is_failure), None)

    def _outcomes(self) -> list[Status]:
        """Each stage's status, where an unchanged one shares the fate of the one before."""
        outcomes: list[Status] = []
        for stage in self.stages:
            if stage.status is Status.UNCHANGED:
                outcomes.append(Status.SKIPPED if outcomes[-1] is Status.SKIPPED else Status.EQUAL)
            else:
                outcomes.append(stage.status)
        return outcomes

    @property
    def compared(self) -> int:
        """How many stages are known to agree with the reference."""
        return self._outcomes().count(Status.EQUAL)

    def __bool__(self) -> bool:
        return self.culprit is None and self.compared > 0

    @property
    def verdict(self) -> str:
        if culprit := self.culprit:
            is_first = not any(stage.status is Status.REFERENCE for stage in self.stages)
            where = "already at" if is_first and culprit.status is not Status.INVALID else "after"
            return f"{_FAILURES[culprit.status]} {where} {culprit.label}"
        skipped = self._outcomes().count(Status.SKIPPED)
        if not self.compared:
            return "nothing was compared: fewer than two stages could be run"
        return f"no difference: {self.compared + 1} stages agree" + (f", {skipped} skipped" if skipped else "")

    def failure(self) -> list[Diagnostic]:
        """The verdict as an error, then its details and how to reproduce it."""
        details = self.culprit.diagnostics if self.culprit else ()
        place = details[0].place if details and self.culprit and self.culprit.status is Status.DIFFERS else None
        steps = (
            [Diagnostic("to reproduce:\n  " + "\n  ".join(self.reproduce), severity="note")] if self.reproduce else []
        )
        return [Diagnostic(self.verdict, place), *details, *steps]

    def raise_if_failed(self) -> None:
        if not self:
            raise ValidationError(*self.failure())

    def table(self) -> str:
        """A line per stage. Unchanged stages, and those skipped for the same reason, share the line before them."""
        lines: list[tuple[StageResult, list[StageResult]]] = []
        for stage in self.stages:
            is_skipped_alike = lines and stage.status is Status.SKIPPED and _reason(stage) == _reason(lines[-1][0])
            if is_skipped_alike or (lines and stage.status is Status.UNCHANGED):
                lines[-1][1].append(stage)
            else:
                lines.append((stage, []))
        return "\n".join(itertools.starmap(_line, lines))

    def __repr__(self) -> str:
        return "\n".join([self.table(), self.verdict if self else "\n".join(map(str, self.failure()))])


def _reason(stage: StageResult) -> str:
    return f": {stage.diagnostics[0].message}" if stage.status is Status.SKIPPED and stage.diagnostics else ""


def _line(stage: StageResult, followers: list[StageResult]) -> str:
    more = f", and {len(followers)} more{'' if _reason(stage) else ' unchanged'}" if followers else ""
    return f"{stage.status:10}{stage.label}{f' on {stage.target}' if stage.target else ''}{more}{_reason(stage)}"
