"""A pipeline or a log pass by pass: the IR, what changed, what each op became, and whether the results still agree."""

from __future__ import annotations

import base64
import difflib
import hashlib
import itertools
import json
import operator
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from xdsl_streamhal.pipelines import ModuleSource, Pipeline, passes_of, to_source
from xdsl_streamhal.sources import Source, write_files
from xdsl_streamhal.validation import Report, Status, stages_of, validate
from xdsl_streamhal.validation.comparison import Comparison
from xdsl_streamhal.validation.logs.dumps import is_log, is_log_file
from xdsl_streamhal.validation.search import listed
from xdsl_streamhal.validation.stages import Progress, pass_stages
from xdsl_streamhal.views.listings import diagnostics_view, status_class
from xdsl_streamhal.views.markup import TOKEN_KINDS, asset, escape
from xdsl_streamhal.views.snapshots import Snapshot, snapshots_of_passes, snapshots_of_report

_NUMBERING = re.compile(r"(?<=[%^])(?:bb)?\d+|(%\w+?)_\d+\b")
_STATUS_TEXT = {
    Status.REFERENCE: "the reference for results",
    Status.EQUAL: "results agree",
    Status.UNCHANGED: "no change",
    Status.SKIPPED: "skipped",
    Status.UNTRIED: "untried",
    Status.DIFFERS: "results differ",
    Status.HAZARD: "has a hazard",
    Status.FAULT: "fails to run",
    Status.SIGNATURE: "has another signature",
    Status.INVALID: "does not verify",
    Status.FAILED: "the pass failed",
    Status.CRASH: "IREE crashes",
    Status.HANG: "IREE hangs",
}


def _gist(line: str) -> str:
    """Indentation and the numbers in names shift with every change nearby, so they do not count."""
    return _NUMBERING.sub(r"\1", line.strip())


def _common_length(old: Sequence[str], new: Sequence[str]) -> int:
    return sum(itertools.takewhile(bool, map(operator.eq, old, new)))


def _matches(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int, int]]:
    """Runs of equal lines: where each starts on either side, and its length. Most passes leave both ends alone."""
    head = _common_length(old, new)
    tail = _common_length(old[head:][::-1], new[head:][::-1])
    blocks = difflib.SequenceMatcher(None, old[head : len(old) - tail], new[head : len(new) - tail])
    inner = [(head + left, head + right, size) for left, right, size in blocks.get_matching_blocks()]
    return [(0, 0, head), *inner, (len(old) - tail, len(new) - tail, tail)]


def _runs(numbers: Iterable[int]) -> Iterator[tuple[int, int]]:
    for _, run in itertools.groupby(enumerate(numbers), lambda each: each[1] - each[0]):
        (_, first), *others = run
        yield first, 1 + len(others)


def _counts(now: Counter[str], before: Counter[str]) -> str:
    changes = {name: now[name] - before[name] for name in now | before}
    rows = "".join(
        f"<tr><td>{escape(name)}<td>{now[name]}<td>{f'{changes[name]:+}' if changes[name] else ''}</tr>"
        for name in sorted(changes, key=lambda name: (-abs(changes[name]), -now[name], name))
    )
    return f"<details><summary>Op counts</summary><table><tr><th>Op<th>Count<th>Change</tr>{rows}</table></details>"


def _page_data(stages: Sequence[Snapshot]) -> str:
    """Each distinct line stands once, and the page draws only the stage that is open."""
    numbers, gist = dict[str, int](), cache(_gist)
    forms = dict.fromkeys(form for each in stages for form in (each.before, each) if form)
    index = {form: number for number, form in enumerate(forms)}

    def text(form: Snapshot) -> dict[str, Any]:
        lines = [numbers.setdefault(each, len(numbers)) for each in form.lines]
        return {"runs": [*_runs(lines)], "origins": form.origins}

    def stage(each: Snapshot) -> dict[str, Any]:
        counts = _counts(each.op_counts, (each.before or each).op_counts) if each.lines else ""
        return {
            "label": each.result.label,
            "facts": diagnostics_view(each.result.diagnostics).body + counts,
            "before": each.before and index[each.before],
            "after": index[each] if each.lines else None,
            "matches": _matches(*([*map(gist, form.lines)] for form in (each.before or each, each))),
        }

    data = {"texts": [*map(text, forms)], "stages": [*map(stage, stages)], "lines": [*numbers], "tokens": TOKEN_KINDS}
    return json.dumps(data, separators=(",", ":")).replace("<!", "\\u003c!").replace("</", "<\\/")


def _summary(stage: Snapshot) -> str:
    return _STATUS_TEXT[stage.result.status] + (f", {stage.op_counts.total()} ops" if stage.lines else "")


def _button(stage: Snapshot) -> str:
    kernel = f'<small class="faint">@{escape(stage.result.dispatch)}</small>' * bool(stage.result.dispatch)
    summary = f'<small class="{status_class(stage.result.status)}">{_summary(stage)}</small>'
    return f"<button>{escape(stage.result.label)}{kernel}{summary}</button>"


def _navigation(stages: Sequence[Snapshot]) -> Iterator[str]:
    for is_idle, group in itertools.groupby(stages, lambda each: each.changes_nothing):
        buttons = [*map(_button, group)]
        title = f"{len(buttons)} unchanged"
        yield f"<details><summary>{title}</summary>{''.join(buttons)}</details>" if is_idle else "".join(buttons)


@dataclass(frozen=True, repr=False)
class Exploration:
    """Shows itself in a notebook; `save` writes the same page as one file."""

    title: str
    stages: Sequence[Snapshot]
    verdict: str = ""

    def _first_shown(self) -> int:
        """The guilty stage, or else the first that changes something."""
        numbered = [*enumerate(self.stages)]
        guilty = (index for index, each in numbered if each.result.status.is_failure)
        changing = (index for index, each in numbered if each.before and not each.changes_nothing)
        return next(itertools.chain(guilty, changing), 0)

    def html(self) -> str:
        script = asset("explorer.js")
        digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
        policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
        is_bad = any(each.result.status.is_failure for each in self.stages)
        hint = "Select an op to see what it was lowered to." * any(each.origins for each in self.stages)
        return (
            '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="color-scheme" content="light dark">'
            f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
            f"<title>{escape(self.title)}</title><style>{asset('theme.css')}{asset('explorer.css')}</style>"
            f'<script type="application/json" id="data">{_page_data(self.stages)}</script>'
            f'<body class="streamhal" data-first-stage="{self._first_shown()}">'
            f'<header><b>{escape(self.title)}</b> <span class="{"error" * is_bad}">{escape(self.verdict)}</span> '
            f'<span class="faint">{hint}</span></header><nav>{"".join(_navigation(self.stages))}</nav>'
            '<main><section><div class="facts"></div><div class="titles"></div><div class="code" tabindex="0"></div>'
            f"</section></main><script>{script}</script></body></html>"
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        write_files({Path(path): lambda file: file.write(self.html().encode())})

    def _repr_html_(self) -> str:
        style = "width:100%;height:640px;border:1px solid #8886;resize:vertical"
        frame = f'<iframe sandbox="allow-scripts" title="Passes" style="{style}" srcdoc="{escape(self.html())}">'
        return f"<div>{frame}</iframe></div>"

    def __repr__(self) -> str:
        return self.verdict or "\n".join(f"{each.result.label}: {_summary(each)}" for each in self.stages)


def _program_in(given: Sequence[ModuleSource]) -> Source | ModuleOp | None:
    """None for dumps."""
    (first, *others) = given
    if others or (isinstance(first, str | os.PathLike) and (os.path.isdir(first) or is_log_file(first))):
        return None
    program = first if isinstance(first, ModuleOp) else to_source(first)
    return None if isinstance(program, Source) and is_log(program) else program


def _name(source: ModuleSource) -> str:
    is_text = isinstance(source, ModuleOp) or (isinstance(source, str) and not os.path.exists(source))
    return "module" if is_text else source.name if isinstance(source, Source) else str(source)


def explore(
    source: ModuleSource | Sequence[ModuleSource] | Report,
    pipeline: Pipeline = "",
    *,
    function: str | None = None,
    inputs: Sequence[Any] = (),
    expected_outputs: Sequence[Any] = (),
    iree: str | Sequence[str] | None = None,
    timeout: float | None = None,
    all_stages: bool = False,
    seed: int = 0,
    rtol: float | None = None,
    atol: float | None = None,
    target: str | Sequence[str] | None = None,
    progress: Progress = None,
    **options: Any,
) -> Exploration:
    """Shows each stage beside the one before. It takes what `validate` takes, or its report on dumps."""
    if isinstance(source, Report):
        return Exploration("report", [*snapshots_of_report(source)], source.verdict)
    given = listed(source)
    if iree is None and (program := _program_in(given)) is not None:
        comparison = Comparison(function, inputs, seed, rtol, atol, options, expected_outputs)
        targets = [target] if target is None or isinstance(target, str) else target
        stages = snapshots_of_passes(pass_stages(program, passes_of(pipeline)), comparison, targets)
        return Exploration(_name(program), [*stages])
    call = {"function": function, "inputs": inputs, "expected_outputs": expected_outputs, "seed": seed}
    search = {"iree": iree, "timeout": timeout, "all_stages": all_stages, "target": target, "progress": progress}
    keywords: dict[str, Any] = call | search | options
    report = validate(given, pipeline, rtol=rtol, atol=atol, **keywords)
    every = stages_of(given) if iree is None and report.culprit else ()
    return Exploration(_name(given[0]), [*snapshots_of_report(report, every)], report.verdict)
