"""`--expected_output`, with the thresholds of `iree-run-module` and its flags for them."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import Any

import numpy as np

from xdsl_streamhal.cli.flags import tolerance
from xdsl_streamhal.data.comparison import Tolerance, difference
from xdsl_streamhal.data.elements import Array, element_of_dtype
from xdsl_streamhal.diagnostics import Diagnostic, error_at
from xdsl_streamhal.interpreter.calling import typed_like
from xdsl_streamhal.interpreter.signatures import FunctionSignature

_THRESHOLDS = {"f16": 1e-3, "bf16": 1e-2, "f32": 1e-4, "f64": 1e-4}
_RTOL = 1e-5


def add_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "expected outputs", "Floats agree if |actual - expected| <= threshold + rtol * |expected|, or both are NaN."
    )
    group.add_argument(
        "--expected_output",
        "--expected-output",
        action="append",
        default=[],
        metavar="VALUE",
        help="one per output, written like an input, or (ignored)",
    )
    for name, default in _THRESHOLDS.items():
        group.add_argument(f"--expected_{name}_threshold", type=tolerance, metavar="X", help=f"default: {default}")
    group.add_argument("--atol", type=tolerance, metavar="X", help="the threshold of all types that are given none")
    group.add_argument("--expected_rtol", "--rtol", dest="rtol", type=tolerance, metavar="X", help=f"default: {_RTOL}")
    group.add_argument(
        "--equality_mode", choices=("approximate", "exact"), default="approximate", help="exact compares the bits"
    )


def _tolerance_of(args: argparse.Namespace, array: Array) -> Tolerance:
    element = element_of_dtype(np.finfo(array.dtype).dtype if array.dtype.kind == "c" else array.dtype)
    name = element.name if element else ""
    thresholds = (getattr(args, f"expected_{name}_threshold", None), args.atol, _THRESHOLDS.get(name, 0.0))
    return Tolerance(_RTOL if args.rtol is None else args.rtol, next(each for each in thresholds if each is not None))


def _problem(args: argparse.Namespace, output: Array, wanted: Any) -> object:
    wanted = typed_like(wanted, output)
    if args.equality_mode == "approximate":
        return difference(output, wanted, _tolerance_of(args, output))
    found = difference(output, wanted, Tolerance(0.0, 0.0))
    return found or (output.tobytes() != wanted.tobytes() and "the bits of a zero or a NaN differ")


def differences(
    args: argparse.Namespace, signature: FunctionSignature, outputs: Sequence[Any], expected: Sequence[Any]
) -> list[Diagnostic]:
    return [
        error_at(signature.function, f"result[{index}] is not as expected: {problem}")
        for index, (output, wanted) in enumerate(zip(outputs, expected, strict=False))
        if wanted is not None and (problem := _problem(args, np.asarray(output), wanted))
    ]
