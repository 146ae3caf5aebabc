"""The stages that the explorer shows: each with its lines, the stage that it came from, and how it fared."""

from __future__ import annotations

import io
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from xdsl_streamhal.diagnostics import CallError, StreamHalError, offset_of
from xdsl_streamhal.upstream import IreePrinter
from xdsl_streamhal.validation.comparison import Comparison
from xdsl_streamhal.validation.report import Report, StageResult, Status
from xdsl_streamhal.validation.stages import Stage, Strand

_OP_NAME = re.compile(r'\s*(?:%[^=]*=\s*)?"?([a-z_]\w*\.[\w.]+)')
_LONG_CONSTANT = re.compile(r'("0x\w{64})\w{64,}|(dense<\[[^>]{200})[^>]{200,}')


@dataclass(frozen=True, eq=False)
class Snapshot:
    """One stage. It has no lines if its pass failed, and a module only if a pipeline made it."""

    result: StageResult
    module: ModuleOp | None = None
    lines: Sequence[str] = ()
    origins: Sequence[int | None] = ()
    """For each line, identifies the op of the input that it comes from."""
    op_counts: Counter[str] = field(default_factory=Counter)
    before: Snapshot | None = field(default=None, repr=False)
    """The previous form of the same program, or of the same kernel."""

    @property
    def changes_nothing(self) -> bool:
        is_same = self.before is not None and self.lines == self.before.lines
        return is_same and not self.result.status.is_failure


class _TracingPrinter(IreePrinter):
    """Notes where each op's text starts, and where that of the op around it goes on."""

    def __init__(self, stream: io.StringIO) -> None:
        super().__init__(stream=stream)
        self.output = stream
        self.marks: list[tuple[int, Operation | None]] = []

    def print_op(self, op: Operation) -> None:
        self.marks.append((self.output.tell(), op))
        super().print_op(op)
        self.marks.append((self.output.tell(), op.parent_op()))


def _kept(line: str) -> str:
    """Most lines are in many stages, so they are held once."""
    return sys.intern(_LONG_CONSTANT.sub(r"\1\2…", line) if len(line) > 128 else line)


def _of_module(result: StageResult, module: ModuleOp) -> Snapshot:
    printer = _TracingPrinter(io.StringIO())
    printer.print_op(module)
    lines, origins = printer.output.getvalue().split("\n"), list[int | None]()
    marks, owner, start = printer.marks[::-1], None, 0
    for text in lines:
        while marks and marks[-1][0] <= start + len(text) - len(text.lstrip()):
            owner = marks.pop()[1]
        origins.append(offset_of(owner))
        start += len(text) + 1
    return Snapshot(result, module, [*map(_kept, lines)], origins, Counter(op.name for op in module.walk()))


def _of_lines(result: StageResult, lines: Sequence[str]) -> Snapshot:
    counts = Counter(each[1] for each in map(_OP_NAME.match, lines) if each)
    return Snapshot(result, None, [*map(_kept, lines)], (), counts)


def _executable_in(host: Snapshot, name: str) -> Snapshot | None:
    """What a kernel was before its first pass."""
    opening = re.compile(rf"( *)hal\.executable (?:\w+ )?@{re.escape(name)} ")
    for start, line in enumerate(host.lines):
        if found := opening.match(line):
            rest = [each.removeprefix(found[1]) for each in host.lines[start:]]
            end = next((index for index, each in enumerate(rest) if each.startswith("}")), len(rest))
            return _of_lines(host.result, rest[: end + 1])
    return None


def _of_dump(result: StageResult, before: Snapshot | None) -> Snapshot:
    stage = result.stage
    if before and stage and before.result.stage and stage.digest and stage.digest == before.result.stage.digest:
        return replace(before, result=result)
    if stage and stage.text:
        return _of_lines(result, stage.text().split("\n"))
    with suppress(StreamHalError):
        if stage and stage.build:
            return replace(_of_module(result, stage.build()), module=None, origins=())
    return Snapshot(result)


def snapshots_of_report(report: Report, stages: Sequence[Stage] = ()) -> Iterator[Snapshot]:
    """A report ends at its culprit. Those of `stages` that come later follow it."""
    # Of a stage's results on several targets, the last is the one that counts.
    results = [*{id(each.stage or each): each for each in report.stages}.values()]
    reported = {(each.label, each.strand) for each in results}
    results += [
        StageResult(each.label, Status.UNTRIED, dispatch=each.strand.dispatch, stage=each)
        for each in stages
        if (each.label, each.strand) not in reported
    ]
    latest = dict[Strand | None, Snapshot]()
    for result in results:
        before = latest.get(result.strand)
        if before is None and (strand := result.strand) and (host := latest.get(Strand(strand.program))):
            before = _executable_in(host, strand.executable)
        snapshot = replace(_of_dump(result, before), before=before)
        if snapshot.lines:
            latest[result.strand] = snapshot
        yield snapshot


def _after_pass(stage: Stage, comparison: Comparison, targets: Sequence[str | None]) -> Snapshot:
    built: list[ModuleOp] = []

    def build() -> ModuleOp:
        assert stage.build is not None
        built.append(stage.build())
        return built[0]

    try:
        results = [*comparison.judge(replace(stage, build=build), targets)]
        result = next((each for each in results if each.status.is_failure), results[0])
    except CallError as error:
        # IR that cannot be called is still worth looking at, unless the caller asked for a particular call.
        if len(comparison.inputs) or comparison.function:
            raise
        notes = tuple(replace(each, severity="note") for each in error.diagnostics)
        result = StageResult(stage.label, Status.SKIPPED, "", notes)
    return _of_module(result, built[0]) if built else Snapshot(result)


def snapshots_of_passes(
    stages: Sequence[Stage], comparison: Comparison, targets: Sequence[str | None]
) -> Iterator[Snapshot]:
    """Unlike `validate`, this goes on after a wrong result."""
    before = None
    for stage in stages:
        yield (before := replace(_after_pass(stage, comparison, targets), before=before))
        if before.module is None:
            return
