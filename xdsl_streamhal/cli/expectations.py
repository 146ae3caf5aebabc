"""`--verify-diagnostics`: matching diagnostics against `// expected-error @+1 {{…}}` comments, as `mlir-opt` does."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from xdsl_streamhal.diagnostics import Diagnostic, IRError, Place
from xdsl_streamhal.sources import Source

_EXPECTATION = re.compile(
    r"expected-(?P<severity>error|note|warning|remark)(?P<regex>-re)?\s*"
    r"(?:@(?P<where>[+-]\d+|above|below|unknown))?\s*\{\{(?P<text>.*)\}\}\s*$"
)


@dataclass(frozen=True)
class _Expectation:
    severity: str
    text: str
    pattern: re.Pattern[str]
    line: int | None
    written_at: Place

    def is_met_by(self, diagnostic: Diagnostic) -> bool:
        line = diagnostic.place.line if diagnostic.place else None
        return (self.severity, self.line) == (diagnostic.severity, line) and bool(
            self.pattern.search(diagnostic.message)
        )


def _pattern(text: str, has_regex: bool, place: Place) -> re.Pattern[str]:
    parts = re.split(r"\{\{(.*?)\}\}", text) if has_regex else [text]
    try:
        return re.compile("".join(f"(?:{part})" if i % 2 else re.escape(part) for i, part in enumerate(parts)))
    except re.error as error:
        raise IRError(Diagnostic(f"invalid regular expression: {error}", place)) from None


def _expectations(source: Source) -> Iterator[_Expectation]:
    lines = source.text.split("\n")
    matches = {index: match for index, line in enumerate(lines) if (match := _EXPECTATION.search(line))}
    for index, match in matches.items():
        where, target = match["where"], index
        if where in ("above", "below"):
            while target in matches:
                target += 1 if where == "below" else -1
        elif where and where != "unknown":
            target += int(where)
        place = Place(source.name, source.line_offset + index + 1, match.start() + 1, lines[index], match.start())
        line = None if where == "unknown" else source.line_offset + target + 1
        pattern = _pattern(match["text"], bool(match["regex"]), place)
        yield _Expectation(match["severity"], match["text"], pattern, line, place)


def mismatches(source: Source, diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """An error for each diagnostic that was not expected, and each expectation that was not met.

    Notes need not be expected, but one that is must come.
    """
    expected = list(_expectations(source))
    unmet = list(expected)
    errors: list[Diagnostic] = []
    for diagnostic in (each for top in diagnostics for each in top.with_notes()):
        if met := next((each for each in unmet if each.is_met_by(diagnostic)), None):
            unmet.remove(met)
        elif diagnostic.severity == "error" and not any(each.is_met_by(diagnostic) for each in expected):
            errors.append(Diagnostic(f"unexpected error: {diagnostic.message}", diagnostic.place))
    missing = (
        Diagnostic(f'expected {each.severity} "{each.text}" was not produced', each.written_at) for each in unmet
    )
    return [*errors, *missing]
