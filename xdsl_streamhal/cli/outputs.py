"""`--output`: printing results, and saving them as `.npy` or raw files."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from xdsl_streamhal.data.elements import Element, as_signless, element_named
from xdsl_streamhal.data.notation import array_writer, format_array
from xdsl_streamhal.diagnostics import CallError, error_at
from xdsl_streamhal.interpreter.signatures import FunctionSignature, Kind, Port

Writer = Callable[[IO[bytes]], object]
_TO_FILE = ("@", "+")


def check_destinations(destinations: Sequence[str], signature: FunctionSignature) -> None:
    seen: set[Path] = set()
    for port, destination in zip(signature.outputs, destinations, strict=False):
        if destination in ("", "-"):
            continue
        if not destination.startswith(_TO_FILE) or destination in _TO_FILE:
            raise CallError(f"bad value for --output: '{destination}'; a file is given as @FILE, or +FILE to append")
        if port.kind is Kind.LIST:
            raise CallError(error_at(signature.function, f"{port.name} is a list, which can only be printed"))
        path = Path(destination[1:])
        if destination.startswith("@") and path.resolve() in seen and path.parent != Path("/dev"):
            raise CallError(f"--output={destination} is given more than once; --output=+{path} appends")
        seen.add(path.resolve())


def file_writers(destinations: Sequence[str], outputs: Sequence[Any], ports: Sequence[Port]) -> dict[Path, Writer]:
    paths: dict[Path, Path] = {}
    parts: dict[Path, list[Writer]] = {}
    for destination, output, port in zip(destinations, outputs, ports, strict=True):
        if destination.startswith(_TO_FILE):
            path = paths.setdefault(Path(destination[1:]).resolve(), Path(destination[1:]))
            if path not in parts:
                parts[path] = [partial(_copy, path)] if destination.startswith("+") and path.is_file() else []
            is_npy = destination.endswith(".npy")
            parts[path].append(array_writer(output) if is_npy else partial(_write_raw, output, port.element))
    return {path: partial(_write_all, writers) for path, writers in parts.items()}


def _write_all(writers: Sequence[Writer], file: IO[bytes]) -> None:
    for write in writers:
        write(file)


def _copy(path: Path, file: IO[bytes]) -> None:
    with open(path, "rb") as old:
        shutil.copyfileobj(old, file)


def _write_raw(output: Any, element: Element | None, file: IO[bytes]) -> None:
    array = np.asarray(output)
    file.write((element.encode(as_signless(array, element)) if element else array.ravel().view(np.uint8)).data)


def printed(output: Any, port: Port, limit: int) -> str:
    if isinstance(output, list):
        items = (printed(item, Port(port.name, Kind.VIEW if item.ndim else Kind.SCALAR), limit) for item in output)
        return "\n".join(["vm.list", *items])
    element = element_named("i64") if port.element and port.element.name == "index" else port.element
    if element is None and output.dtype.kind == "u":
        element = element_named(f"ui{output.itemsize * 8}")
    text = format_array(np.asarray(output), element, limit)
    if port.kind is Kind.SCALAR:
        return text
    return f"{'hal.buffer' if port.kind is Kind.BYTES else 'hal.buffer_view'}\n{text}"
