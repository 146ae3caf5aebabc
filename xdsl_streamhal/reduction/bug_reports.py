"""The commands that show a failure with IREE's tools alone, for its maintainers."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from typing import Any

import numpy as np

from xdsl_streamhal.data.elements import Element, as_signless, describe, element_of_dtype
from xdsl_streamhal.data.notation import format_array
from xdsl_streamhal.interpreter.signatures import Kind, Port
from xdsl_streamhal.reduction.folders import IREE_SCRIPT, PROGRAM, parameter_flags, script
from xdsl_streamhal.reduction.specimens import Specimen
from xdsl_streamhal.validation.dispatches.cases import carrier
from xdsl_streamhal.validation.rounding import tolerance_for

_WITH_THRESHOLDS = ("f16", "bf16", "f32", "f64")
_IN_NPY_FILES = ("i1", "f16", "f32", "f64", "complex<f32>", "complex<f64>")


def _raw(value: Any, element: Element) -> bytes:
    return element.encode(as_signless(np.asarray(value), element)).tobytes()


def _word(port: Port, value: Any, name: str, files: dict[str, bytes]) -> str:
    """`iree-run-module` takes the integers of an `.npy` file as signed, which no signless result equals."""
    array = np.asarray(value)
    if (element := port.element or element_of_dtype(array.dtype)) is None:
        return "(null)"
    if port.kind is Kind.SCALAR:
        return repr(int(as_signless(array, element)) if element.kind == "integer" else float(array))
    if element.name in _IN_NPY_FILES:
        return f"@{name}.npy"
    files[f"{name}.bin"] = _raw(array, element)
    return f"{describe(array.shape, element)}=@{name}.bin"


def _can_compare(port: Port) -> bool:
    return port.kind in (Kind.TENSOR, Kind.VIEW) and (port.element is None or carrier(port.element) == port.element)


def _threshold_flags(outputs: Sequence[Any]) -> list[str]:
    """IREE's own are absolute, and would hide a wrong result that is small."""
    thresholds: dict[str, float] = {}
    for array in map(np.asarray, outputs):
        if (element := element_of_dtype(array.dtype)) and element.name in _WITH_THRESHOLDS:
            thresholds[element.name] = min(tolerance_for(array, None, None).atol, thresholds.get(element.name, np.inf))
    return [f"--expected_{name}_threshold={each:.3g}" for name, each in thresholds.items()]


def files_for_iree(specimen: Specimen, flags: Sequence[str]) -> dict[str, bytes]:
    """The script, and the arrays that it needs in another form."""
    signature, files = specimen.program.signature(specimen.function), dict[str, bytes]()
    inputs = enumerate(zip(signature.inputs, specimen.inputs, strict=True))
    outputs = list(enumerate(zip(signature.outputs, specimen.trace.outputs, strict=False)))
    run = ["iree-run-module", "--module=main.vmfb", f"--function={signature.name}", *parameter_flags(specimen)]
    run += [f"--input={_word(*each, f'in{index}', files)}" for index, each in inputs]
    commands = [["iree-compile", PROGRAM, *flags, "-o", "main.vmfb"], run]
    if all(map(_can_compare, signature.outputs)):
        run += [f"--expected_output={_word(*each, f'out{index}', files)}" for index, each in outputs]
        run += _threshold_flags(specimen.trace.outputs)
    else:
        for index, (port, value) in outputs:
            if port.kind is not Kind.SCALAR and port.element and port.element.is_packed:
                # It cannot print these either.
                files[f"out{index}.bin"] = _raw(value, port.element)
                run.append(f"--output=@result{index}.bin")
                commands.append(["cmp", f"result{index}.bin", f"out{index}.bin"])
            else:
                run.append("--output=-")
                commands.append(["echo", f"result[{index}] should be {format_array(np.asarray(value), port.element)}"])
    return {IREE_SCRIPT: script(" &&\n".join(map(shlex.join, commands))), **files}
