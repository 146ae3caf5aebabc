"""What it costs to read through a prologue, and which prologues can share their code."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from xdsl_streamhal.dialects.fusion.steps import LINEAR, Crop, Form, Read, Resize, Step, with_sources

MAX_TAPS = 64
"""The most elements of its source that one point reads. Each linear resize multiplies them."""
_MAX_STEPS = 48


def taps_of(step: Step, source: Form) -> int:
    return 2 ** len(step.changed(source.shape)) if isinstance(step, Resize) and step.mode == LINEAR else 1


def affordable_parts(steps: Sequence[Step], source: Form) -> list[tuple[Step, ...]]:
    """The steps as one chain or, where that would do too much for each point, as several with stored values between."""
    parts, taps = [list[Step]()], 1
    for step, form in with_sources(steps, source):
        own = taps_of(step, form)
        if (own > 1 and taps > 1 and taps * own > MAX_TAPS) or len(parts[-1]) == _MAX_STEPS:
            parts.append([])
            taps = 1
        parts[-1].append(step)
        taps *= own
    return [tuple(part) for part in parts]


def pattern_of(read: Read) -> Hashable:
    """All of a read but its offsets, sizes and strides."""
    kinds = (
        (len(step.sizes), step.dropped) if isinstance(step, Crop) else step.mode if isinstance(step, Resize) else step
        for step in read.steps
    )
    return tuple(kinds), read.broadcast
