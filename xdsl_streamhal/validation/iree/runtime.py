"""Calling a compiled module with `iree-run-module`."""

from __future__ import annotations

import math
import re
import signal
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from xdsl_streamhal.data.elements import Array, Element, as_signless, describe, element_of_dtype
from xdsl_streamhal.diagnostics import Diagnostic, UnsupportedError
from xdsl_streamhal.frontends.tools import cause_of_crash, tidy
from xdsl_streamhal.interpreter.signatures import Kind, Port
from xdsl_streamhal.validation.iree.processes import Ending, find_tool, run_tool
from xdsl_streamhal.validation.report import Status

_IN_NPY_FILES = re.compile(r"i(?:8|16|32|64)|f(?:16|32|64)|complex<f(?:32|64)>")
_NOT_FOR_THIS_MACHINE = re.compile(
    r"HAL device `[^`]*` not found or unavailable|required module '[^']*' not registered"
)
_STATUS = re.compile(r"^.*?: ([A-Z_]{4,}(?:;.*)?)$", re.MULTILINE)


class RunFailedError(Exception):
    def __init__(self, status: Status, message: str) -> None:
        self.status, self.diagnostic = status, Diagnostic(message)


@dataclass(frozen=True)
class IreeRuntime:
    module: Path
    parameters: Sequence[str]
    """Flags."""
    seconds: float
    is_for_other_cpu: bool

    def call(
        self, function: str, inputs: Sequence[tuple[Port, Any]], outputs: Sequence[tuple[Port, Array]]
    ) -> list[Array]:
        """`outputs` are the arrays that are expected. Raises `UnsupportedError` if the call cannot be made here."""
        folder = self.module.parent
        elements = [_element(port, like) for port, like in outputs]
        files = [
            folder / f"output{index}.{'npy' if _IN_NPY_FILES.fullmatch(each.name) else 'bin'}"
            for index, each in enumerate(elements)
        ]
        words = [
            *(find_tool("iree-run-module"), f"--module={self.module}", f"--function={function}", *self.parameters),
            "--device=local-task",
            *(f"--input={_input(*each, folder / f'input{index}.bin')}" for index, each in enumerate(inputs)),
            *(f"--output=@{each}" for each in files),
        ]
        self._check(run_tool(words, folder / "run.log", self.seconds))
        return list(map(_output, files, elements, (like for _, like in outputs)))

    def _check(self, ending: Ending) -> None:
        if ending.status is None:
            raise RunFailedError(Status.HANG, f"iree-run-module did not end within {self.seconds:g} s")
        if ending.signal == signal.SIGILL and self.is_for_other_cpu:
            raise UnsupportedError("it is compiled for another processor")
        if ending.signal:
            cause = f"({signal.strsignal(ending.signal)}){cause_of_crash(ending.tail)}"
            raise RunFailedError(Status.CRASH, f"iree-run-module crashed {cause}")
        if ending.status and _NOT_FOR_THIS_MACHINE.search(ending.tail):
            raise UnsupportedError("it is not compiled for this machine")
        if ending.status:
            found = _STATUS.search(ending.tail)
            raise RunFailedError(
                Status.FAULT, f"iree-run-module fails: {tidy(found[1] if found else ending.tail.strip())}"
            )


def _element(port: Port, array: Array) -> Element:
    element = port.element if port.element and port.element.is_packed else element_of_dtype(array.dtype)
    if element is None or port.kind not in (Kind.SCALAR, Kind.TENSOR, Kind.VIEW, Kind.BYTES):
        raise UnsupportedError(f"iree-run-module cannot pass {port.name}")
    return element


def _input(port: Port, value: Any, file: Path) -> str:
    if value is None:
        return "(null)"
    array = np.asarray(value)
    element = _element(port, array)
    if port.kind is Kind.SCALAR:
        return repr(int(as_signless(array, element)) if element.kind == "integer" else float(array))
    file.write_bytes(element.encode(as_signless(array, element)).data)
    return "&" * (port.kind is Kind.BYTES) + describe(array.shape, element) + f"=@{file}" * bool(array.size)


def _output(file: Path, element: Element, like: Array) -> Array:
    if file.suffix == ".npy":
        return np.load(file)
    data, count = np.fromfile(file, np.uint8), math.prod(like.shape)
    if data.size != element.byte_length(count):
        return element.decode(data, data.size * 8 // element.storage_bits)
    return element.decode(data, count).reshape(like.shape)
