"""A reproducer on disk: the program, its arrays, and the command that fails."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from xdsl_streamhal.data.archives import write_irpa
from xdsl_streamhal.data.host_arrays import Null
from xdsl_streamhal.data.model_weights import SCOPE, attached_weights
from xdsl_streamhal.data.notation import array_writer
from xdsl_streamhal.diagnostics import CallError, Diagnostic, Place
from xdsl_streamhal.interpreter.parameters import archives_of, entries_of
from xdsl_streamhal.reduction.specimens import Specimen
from xdsl_streamhal.sources import write_files
from xdsl_streamhal.targets.base import Options

PROGRAM, SCRIPT, IREE_SCRIPT = "main.mlir", "fails.sh", "iree.sh"

_OURS = re.compile(r"main\.mlir|(?:fails|iree)\.sh|weights\d*\.irpa|(?:in|out)\d+\.(?:npy|bin)")
_PREAMBLE = '#!/bin/sh\n# Written by streamhal reduce.\ncd "$(dirname "$0")" || exit\n'


def _ours(folder: Path) -> list[Path]:
    return sorted(each for each in folder.iterdir() if _OURS.fullmatch(each.name)) if folder.exists() else []


def check_free(folder: Path, inputs: Sequence[str | os.PathLike[str]]) -> None:
    """Only the files of an earlier reduction may be replaced, and not while they are inputs."""
    if folder.exists() and not folder.is_dir():
        raise CallError(Diagnostic("this is not a folder", Place(str(folder))))
    is_reduction = (folder / SCRIPT).is_file() and (folder / SCRIPT).read_bytes().startswith(_PREAMBLE.encode())
    for path in _ours(folder):
        if not is_reduction or any(path.resolve() == Path(each).resolve() for each in inputs):
            raise CallError(Diagnostic("this file would be overwritten; name another folder", Place(str(path))))


def _archives(specimen: Specimen) -> Iterator[tuple[str, str, list[tuple[str, Any]]]]:
    """The scope and the file of each that is still in use, and its entries if they are in memory only."""
    given = [*archives_of(specimen.options.get("parameters", ()))] * ("parameter" in specimen.text)
    for number, (scope, archive) in enumerate(given):
        if isinstance(archive, Mapping):
            yield scope, f"weights{number}.irpa", [(key, each.data) for key, each in entries_of(archive)]
        else:
            yield scope, os.path.abspath(archive), []
    # A key that is printed with an escape is not found in the text.
    weights = attached_weights(specimen.module).items()
    if named := [(key, data) for key, data in weights if f'"{key}"' in specimen.text or json.dumps(key) != f'"{key}"']:
        yield SCOPE, "weights.irpa", named


def _numbered(prefix: str, values: Sequence[Any]) -> dict[str, Any]:
    return {f"{prefix}{index}.npy": each for index, each in enumerate(values) if not _as_word(each)}


def _as_word(value: Any) -> str:
    """For values without an element type."""
    return "(null)" if value is None or value is Null.NULL else repr(value) if type(value) in (int, float) else ""


def parameter_flags(specimen: Specimen) -> list[str]:
    return [f"--parameters={f'{scope}=' * bool(scope)}{file}" for scope, file, _ in _archives(specimen)]


def call_flags(specimen: Specimen) -> Iterator[str]:
    if specimen.function:
        yield f"--function={specimen.function}"
    for index, each in enumerate(specimen.inputs):
        yield f"--input={_as_word(each) or f'@in{index}.npy'}"
    yield from parameter_flags(specimen)
    options = Options(**specimen.options)
    for name in ("grid", "workgroup_size", "subgroup_size", "pe_memory"):
        if (value := getattr(options, name)) != getattr(Options, name):
            yield f"--{name.replace('_', '-')}={','.join(map(str, np.atleast_1d(value)))}"


def script(commands: str) -> bytes:
    return os.fsencode(f"{_PREAMBLE}{commands}\n")


def write(folder: Path, specimen: Specimen, more_files: Mapping[str, bytes]) -> None:
    contents = {PROGRAM: os.fsencode(specimen.text), **more_files}
    files: dict[str, Callable[[IO[bytes]], object]] = {
        name: lambda file, data=data: file.write(data) for name, data in contents.items()
    }
    arrays = _numbered("in", specimen.inputs) | _numbered("out", specimen.trace.outputs)
    files |= {name: array_writer(each) for name, each in arrays.items()}
    for _, name, entries in _archives(specimen):
        if entries:
            files[name] = lambda file, entries=entries: write_irpa(file, entries)
    folder.mkdir(parents=True, exist_ok=True)
    write_files({folder / name: writer for name, writer in files.items()})
    for path in (folder / name for name in files if name.endswith(".sh")):
        path.chmod(path.stat().st_mode | 0o100)
    for stale in (each for each in _ours(folder) if each.name not in files):
        stale.unlink()
