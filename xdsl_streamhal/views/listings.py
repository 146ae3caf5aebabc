"""Modules, diagnostics and validation reports as HTML."""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.dialects.builtin import ModuleOp

from xdsl_streamhal.diagnostics import Diagnostic
from xdsl_streamhal.validation.report import Report, Status
from xdsl_streamhal.views.markup import Html, escape, highlighted

MAX_LINES = 2000


def module_view(module: ModuleOp) -> Html:
    text = str(module)
    lines = text.splitlines()
    more = [f"// … {len(lines) - MAX_LINES} more lines"] * (len(lines) > MAX_LINES)
    return Html('<pre class="listing">' + "\n".join(map(highlighted, lines[:MAX_LINES] + more)) + "</pre>", text)


def diagnostics_view(diagnostics: Iterable[Diagnostic]) -> Html:
    diagnostics, parts = list(diagnostics), []
    for each in (part for diagnostic in diagnostics for part in diagnostic.with_notes()):
        place = f'<span class="faint">{escape(each.place)}:</span> ' if each.place else ""
        parts.append(
            f'<div class="message">{place}<b class="{each.severity}">{each.severity}:</b> {escape(each.message)}</div>'
        )
        if each.place and each.place.excerpt:
            caret = f'{" " * each.place.caret}<b class="{each.severity}">^</b>'
            parts.append(f"<pre>{highlighted(each.place.excerpt)}\n{caret}</pre>")
    return Html("".join(parts), "\n".join(map(str, diagnostics)))


def status_class(status: Status) -> str:
    return "error" if status.is_failure else "good" if status is Status.EQUAL else "faint"


def report_view(report: Report) -> Html:
    rows = "".join(
        f'<tr><td class="{status_class(each.status)}">{each.status}</td><td>{escape(each.label)}</td>'
        f'<td class="faint">{escape(each.target)}</td></tr>'
        for each in report.stages
        if each.status is not Status.UNCHANGED
    )
    ending = (
        f'<div class="message good">{escape(report.verdict)}</div>'
        if report
        else diagnostics_view(report.failure()).body
    )
    return Html(f'<div class="listing" style="overflow:auto"><table>{rows}</table></div>{ending}', repr(report))
