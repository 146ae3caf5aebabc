"""Each distinct dispatch of a run as a program of its own, with its inputs and outputs: unit tests for any back end."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from xdsl_streamhal.diagnostics import Diagnostic, note_at
from xdsl_streamhal.program import Program
from xdsl_streamhal.validation.dispatches.cases import NotSelfContained
from xdsl_streamhal.validation.dispatches.on_buffers import has_aliasing, on_buffers, placement
from xdsl_streamhal.validation.dispatches.on_tensors import on_tensors
from xdsl_streamhal.validation.recording import Launch, record_launches

_MAX_NAME_LENGTH = 120


@dataclass
class DispatchDumps:
    outputs: list[Any] = field(default_factory=list)
    """Of the function that ran."""
    folders: list[Path] = field(default_factory=list)
    left_out: list[Diagnostic] = field(default_factory=list)


def dump_dispatches(program: Program, name: str, inputs: Sequence[Any], folder: Path) -> DispatchDumps:
    """Runs a function on `sim` or `reference`, and writes a folder per distinct dispatch."""
    dumps, seen, texts = DispatchDumps(), set[object](), set[str]()

    def dump(launch: Launch) -> None:
        scalars = tuple(each.tobytes() for each in launch.arguments if isinstance(each, np.generic))
        is_aliased = has_aliasing(launch)
        if (key := (launch.kernel, scalars, is_aliased and placement(launch))) in seen:
            return
        seen.add(key)
        try:
            case = on_tensors(launch, program.target.machine.lookup)
            case = on_buffers(launch) if is_aliased else case
        except NotSelfContained as reason:
            note = note_at(launch.kernel, f"@{launch.name} is not written as a program of its own: {reason}")
            dumps.left_out += [note] * (note not in dumps.left_out)
            return
        if case.text not in texts:
            texts.add(case.text)
            safe_name = re.sub(r"[^A-Za-z0-9_-]", "_", launch.name)[:_MAX_NAME_LENGTH]
            dumps.folders.append(folder / f"{len(dumps.folders):03}_{safe_name}")
            case.write(dumps.folders[-1])

    dumps.outputs = record_launches(program, name, inputs, dump)
    return dumps
