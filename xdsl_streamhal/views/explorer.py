"""A pipeline pass by pass: the IR, what changed, what each op became, and whether the results still agree."""

from __future__ import annotations

import base64
import difflib
import hashlib
import io
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from xdsl_streamhal.diagnostics import CallError, offset_of
from xdsl_streamhal.pipelines import ModuleSource, Pipeline, passes_of, to_source
from xdsl_streamhal.sources import write_files
from xdsl_streamhal.upstream import IreePrinter
from xdsl_streamhal.validation.comparison import Comparison
from xdsl_streamhal.validation.report import StageResult, Status
from xdsl_streamhal.validation.stages import Stage, pass_stages
from xdsl_streamhal.views.listings import diagnostics_view, status_class
from xdsl_streamhal.views.markup import asset, escape, highlighted

_NUMBERING = re.compile(r"(?<=[%^])(?:bb)?\d+|(%\w+?)_\d+\b")
_STATUS_TEXT = {
    Status.REFERENCE: "the reference for results",
    Status.EQUAL: "results agree",
    Status.SKIPPED: "not run",
    Status.UNTRIED: "not run",
    Status.DIFFERS: "results differ",
    Status.HAZARD: "has a hazard",
    Status.FAULT: "fails to run",
    Status.SIGNATURE: "has another signature",
    Status.INVALID: "does not verify",
    Status.FAILED: "the pass failed",
}


@dataclass(frozen=True)
class Line:
    text: str
    origin: int | None
    """Identifies the op of the input that this line comes from."""


@dataclass(frozen=True)
class Snapshot:
    """One stage. `module` is None if its pass failed."""

    result: StageResult
    module: ModuleOp | None
    lines: Sequence[Line]
    op_counts: Counter[str]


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


def _lines(module: ModuleOp) -> Iterator[Line]:
    printer = _TracingPrinter(io.StringIO())
    printer.print_op(module)
    marks, owner, start = printer.marks[::-1], None, 0
    for text in printer.output.getvalue().split("\n"):
        while marks and marks[-1][0] <= start + len(text) - len(text.lstrip()):
            owner = marks.pop()[1]
        yield Line(text, offset_of(owner))
        start += len(text) + 1


def _changed_lines(before: Sequence[Line], after: Sequence[Line]) -> tuple[set[int], set[int]]:
    """Indentation and the numbers in names shift with every change nearby, so they do not count."""
    old, new = ([_NUMBERING.sub(r"\1", line.text.strip()) for line in lines] for lines in (before, after))
    removed, added = set(range(len(old))), set(range(len(new)))
    for old_start, new_start, size in difflib.SequenceMatcher(None, old, new).get_matching_blocks():
        removed -= set(range(old_start, old_start + size))
        added -= set(range(new_start, new_start + size))
    return removed, added


def _pane(title: str, lines: Sequence[Line], changed: set[int], change: str) -> str:
    def row(index: int, line: Line) -> str:
        origin = "" if line.origin is None else f' data-origin="{line.origin}"'
        return f'<div class="line {change * (index in changed)}"{origin}>{highlighted(line.text)}</div>'

    heading = f'<h2>{escape(title)}<span class="faint"></span></h2>'
    rows = "".join(row(*each) for each in enumerate(lines))
    return f'<div class="pane">{heading}<div class="code" tabindex="0">{rows}</div></div>'


def _counts(now: Counter[str], before: Counter[str]) -> str:
    changes = {name: now[name] - before[name] for name in now | before}
    rows = "".join(
        f"<tr><td>{escape(name)}<td>{now[name]}<td>{f'{changes[name]:+}' if changes[name] else ''}</tr>"
        for name in sorted(changes, key=lambda name: (-abs(changes[name]), -now[name], name))
    )
    return f"<details><summary>Op counts</summary><table><tr><th>Op<th>Count<th>Change</tr>{rows}</table></details>"


def _section(stage: Snapshot, previous: Snapshot | None) -> str:
    label = stage.result.label
    if previous is None:
        panes = _pane(label, stage.lines, set(), "")
    elif stage.module is None:
        panes = _pane(f"before {label}", previous.lines, set(), "")
    else:
        removed, added = _changed_lines(previous.lines, stage.lines)
        panes = _pane(f"before {label}", previous.lines, removed, "removed") + _pane(
            "after", stage.lines, added, "added"
        )
    counts = _counts(stage.op_counts, (previous or stage).op_counts) if stage.module else ""
    facts = diagnostics_view(stage.result.diagnostics).body + counts
    return f'<section hidden><div class="facts">{facts}</div><div class="panes">{panes}</div></section>'


def _summary(stage: Snapshot) -> str:
    return _STATUS_TEXT[stage.result.status] + (f", {stage.op_counts.total()} ops" if stage.module else "")


@dataclass(frozen=True, repr=False)
class Exploration:
    """Shows itself in a notebook; `save` writes the same page as one file."""

    title: str
    stages: Sequence[Snapshot]

    def html(self) -> str:
        buttons = "".join(
            f"<button>{escape(each.result.label)}"
            f'<small class="{status_class(each.result.status)}">{_summary(each)}</small></button>'
            for each in self.stages
        )
        sections = "".join(map(_section, self.stages, [None, *self.stages]))
        failures = (index for index, each in enumerate(self.stages) if each.result.status.is_failure)
        script = asset("explorer.js")
        digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
        policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
        return (
            '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="color-scheme" content="light dark">'
            f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
            f"<title>{escape(self.title)}</title><style>{asset('theme.css')}{asset('explorer.css')}</style>"
            f'<body class="streamhal" data-first-stage="{next(failures, min(1, len(self.stages) - 1))}">'
            f"<header><b>{escape(self.title)}</b> "
            '<span class="faint">Select an op to see what it was lowered to.</span></header>'
            f"<nav>{buttons}</nav><main>{sections}</main><script>{script}</script></body></html>"
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        write_files({Path(path): lambda file: file.write(self.html().encode())})

    def _repr_html_(self) -> str:
        style = "width:100%;height:640px;border:1px solid #8886;resize:vertical"
        frame = f'<iframe sandbox="allow-scripts" title="Passes" style="{style}" srcdoc="{escape(self.html())}">'
        return f"<div>{frame}</iframe></div>"

    def __repr__(self) -> str:
        return "\n".join(f"{each.result.label}: {_summary(each)}" for each in self.stages)


def _snapshot(stage: Stage, comparison: Comparison, target: str | None) -> Snapshot:
    built: list[ModuleOp] = []

    def build() -> ModuleOp:
        assert stage.build is not None
        built.append(stage.build())
        return built[0]

    try:
        (result,) = comparison.judge(replace(stage, build=build), [target])
    except CallError as error:
        # IR that cannot be called is still worth looking at, unless the caller asked for a particular call.
        if comparison.inputs or comparison.function:
            raise
        result = StageResult(
            stage.label, Status.SKIPPED, "", tuple(replace(each, severity="note") for each in error.diagnostics)
        )
    if not built:
        return Snapshot(result, None, (), Counter())
    return Snapshot(result, built[0], list(_lines(built[0])), Counter(op.name for op in built[0].walk()))


def explore(
    source: ModuleSource,
    pipeline: Pipeline = "",
    *,
    function: str | None = None,
    inputs: Sequence[Any] = (),
    seed: int = 0,
    rtol: float | None = None,
    atol: float | None = None,
    target: str | None = None,
    **options: Any,
) -> Exploration:
    """Applies the passes one by one and runs the program after each. The keywords are those of `validate`."""
    source = source if isinstance(source, ModuleOp) else to_source(source)
    comparison = Comparison(function, inputs, seed, rtol, atol, options)
    snapshots: list[Snapshot] = []
    for stage in pass_stages(source, passes_of(pipeline)):
        snapshots.append(_snapshot(stage, comparison, target))
        if snapshots[-1].module is None:
            break
    return Exploration("module" if isinstance(source, ModuleOp) else source.name, snapshots)
