"""A program with its arrays, in the forms that `iree-run-module` takes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from xdsl_streamhal.data.elements import Array, Element, describe, element_named, element_of_dtype
from xdsl_streamhal.data.notation import array_writer
from xdsl_streamhal.diagnostics import StreamHalError
from xdsl_streamhal.sources import write_files

_IN_NPY_FILES = ("i1", "i8", "i16", "i32", "i64", "f16", "f32", "f64", "complex<f32>", "complex<f64>")
_IN_RAW_FILES = ("bf16", "f8E5M2", "f8E4M3FN", "f8E5M2FNUZ", "f8E4M3FNUZ", "f8E8M0FNU")


class NotSelfContained(Exception):
    """Why a dispatch cannot be a program of its own."""


def carrier(element: Element) -> Element:
    """The element itself, or a wider one for those that `iree-run-module` cannot name or cannot compare."""
    if element.name in (*_IN_NPY_FILES, *_IN_RAW_FILES):
        return element
    wider = element_named("f32" if element.kind == "float" else f"i{element.dtype.itemsize * 8}")
    assert wider is not None
    return wider


def carried(values: Array, element: Element) -> Array:
    return values.astype(carrier(element).dtype)


@dataclass(frozen=True)
class Case:
    text: str
    inputs: Sequence[Array]
    outputs: Sequence[Array]

    def write(self, folder: Path) -> None:
        flags = ["--function=main"]
        files: dict[Path, Callable[[IO[bytes]], object]] = {
            folder / "main.mlir": lambda file: file.write(self.text.encode())
        }
        for role, flag, arrays in (("input", "input", self.inputs), ("output", "expected_output", self.outputs)):
            for index, array in enumerate(arrays):
                element = element_of_dtype(array.dtype)
                # The integers of an `.npy` file have a sign, so they never match a result's signless ones.
                is_integer_result = role == "output" and array.dtype.kind == "i"
                is_raw = is_integer_result or (element is not None and element.name in _IN_RAW_FILES)
                name = f"{role}{index}.{'bin' if is_raw else 'npy'}"
                flags.append(f"--{flag}={f'{describe(array.shape, element)}=' * is_raw}@{name}")
                files[folder / name] = (
                    (lambda file, raw=array: file.write(raw.tobytes())) if is_raw else array_writer(array)
                )
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise StreamHalError(f"cannot make the folder {folder}: {error.strerror}") from None
        write_files(files | {folder / "run.flags": lambda file: file.write("\n".join([*flags, ""]).encode())})
