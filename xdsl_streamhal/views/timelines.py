"""A simulated run as pictures: the commands on their queues, and the lifetimes of buffers."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from xdsl_streamhal.diagnostics import lines_of
from xdsl_streamhal.targets.sim.timeline import Event, Timeline
from xdsl_streamhal.views.markup import Svg, escape

MAX_BARS = 400
"""A picture shows the last ones; `chrome_trace` has them all."""

_WIDTH, _LABELS, _MARGIN = 900, 170, 16
_ROW, _BAR, _AXIS = 30, 20, 28
_CHARACTER_WIDTH = 6.8
_MOST_TICKS = 8


@dataclass(frozen=True)
class _Axis:
    start: float
    end: float

    def x(self, time: float) -> float:
        return _LABELS + (time - self.start) / ((self.end - self.start) or 1) * (_WIDTH - _LABELS - 2 * _MARGIN)

    def ticks(self, height: float) -> Iterator[str]:
        least = (self.end - self.start) / _MOST_TICKS or 1
        step = next(each for digit in (1, 2, 5, 10) if (each := digit * 10 ** math.floor(math.log10(least))) >= least)
        for time in (step * each for each in range(math.ceil(self.start / step), math.floor(self.end / step) + 1)):
            x = self.x(time)
            yield f'<line class="rule" x1="{x:.1f}" x2="{x:.1f}" y1="{_AXIS - 6}" y2="{height}"/>'
            yield f'<text class="faint" x="{x:.1f}" y="{_AXIS - 11}" text-anchor="middle">{time * 1e6:g} µs</text>'

    def bar(self, start: float, end: float, y: float, label: str, tooltip: str, kind: str = "") -> str:
        x, width = self.x(start), max(self.x(end) - self.x(start) - 2, 2)
        return (
            f'<g><title>{escape(tooltip)}</title><rect class="bar {kind}" x="{x:.1f}" y="{y}" width="{width:.1f}" '
            f'height="{_BAR}" rx="3"/><text x="{x + 4:.1f}" y="{y + 14}">{escape(_fitted(label, width - 6))}</text></g>'
        )


def _fitted(text: str, width: float) -> str:
    """What stands in parentheses goes first."""
    room = int(width / _CHARACTER_WIDTH)
    text = text if len(text) <= room else text.partition(" (")[0]
    return text if len(text) <= room else text[: room - 1] + "…" if room > 3 else ""


def _short_name(event: Event) -> str:
    """`main_dispatch_2_matmul_4x4x8` is `2 matmul`. The tooltip has the rest."""
    return re.sub(r".*_dispatch_(\d+)_([a-z]+).*", r"\1 \2", event.name).removeprefix("resource.")


def _row_label(text: str, y: float) -> str:
    return f'<text x="8" y="{y + 14}">{escape(_fitted(text, _LABELS - 14))}</text>'


def _picture(axis: _Axis, parts: list[str], rows: int, title: str, left_out: int) -> Svg:
    height = _AXIS + max(rows, 1) * _ROW
    caption = title + (f"; {left_out} earlier ones are not shown" if left_out > 0 else "")
    footer = f'<text class="faint" x="8" y="{height + 16}">{escape(caption)}</text>'
    return Svg("".join([*axis.ticks(height), *parts, footer]), _WIDTH, height + 26, title)


def timeline_view(timeline: Timeline) -> Svg:
    """A row per queue and lane, lines for dependencies, and the two commands of a hazard in red."""
    events = [each for each in timeline.events[:-MAX_BARS] if each.id in timeline.hazard] + timeline.events[-MAX_BARS:]
    axis = _Axis(min((each.start for each in events), default=0), max((each.end for each in events), default=0))
    lines, parts, rows = lines_of(each.op for each in events), list[str](), 0
    placed: dict[int, tuple[Event, float]] = {}
    for queue, lanes in Timeline(events).lanes().items():
        parts.append(_row_label(queue, _AXIS + rows * _ROW))
        for lane in lanes:
            placed |= {event.id: (event, _AXIS + rows * _ROW) for event in lane}
            rows += 1
    for event, y in placed.values():
        for earlier, earlier_y in (placed[each] for each in event.after if each in placed):
            x0, y0, x1, y1 = axis.x(earlier.end) - 2, earlier_y + _BAR / 2, axis.x(event.start), y + _BAR / 2
            x1 = axis.x(event.end) - 2 if event.name == "wait" else x1
            parts.append(
                f'<path class="arrow" d="M{x0:.1f} {y0} C{x0 + 14:.1f} {y0} {x1 - 14:.1f} {y1} {x1:.1f} {y1}"/>'
            )
    for event, y in placed.values():
        kind = "hazard" if event.id in timeline.hazard else "wait" if event.name == "wait" else ""
        tooltip = f"{event.name}, line {lines[event.op]}: reads {event.bytes_read} bytes, writes {event.bytes_written}"
        label = f"{_short_name(event)} (line {lines[event.op]})"
        parts.append(axis.bar(event.start, event.end, y, label, tooltip, kind))
    title = "Commands by queue, each as early as its dependencies allow" + "; red ones have a hazard" * bool(
        timeline.hazard
    )
    return _picture(axis, parts, rows, title, len(timeline.events) - len(events))


def lifetimes_view(timeline: Timeline) -> Svg:
    """A row per allocation, from when it is made until it is deallocated or last used."""
    lifetimes = timeline.lifetimes[-MAX_BARS:]
    axis = _Axis(min((each.start for each in lifetimes), default=0), max((each.end for each in lifetimes), default=0))
    lines, parts = lines_of(each.op for each in lifetimes if each.op), list[str]()
    for row, each in enumerate(lifetimes):
        y, origin = _AXIS + row * _ROW, f"line {lines[each.op]}" if each.op else "input"
        label = f"{each.size:,} bytes"
        parts += [
            _row_label(f"{origin} on {each.device}", y),
            axis.bar(each.start, each.end, y, label, f"{label}, {origin}"),
        ]
    return _picture(axis, parts, len(lifetimes), "Lifetimes of buffers", len(timeline.lifetimes) - len(lifetimes))
