"""`--stats`: a target's counters as text."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any


def _number(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def statistics_lines(statistics: Mapping[str, Any]) -> Iterator[str]:
    """A `name: value` line per counter, then each table in columns."""
    tables = {name: value for name, value in statistics.items() if isinstance(value, Mapping)}
    yield from (f"{name}: {_number(value)}" for name, value in statistics.items() if name not in tables)
    for title, table in tables.items():
        if table:
            rows = [[title, *next(iter(table.values()))]]
            rows += [[f"  {name}", *map(_number, row.values())] for name, row in table.items()]
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            for first, *rest in rows:
                yield "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])])
