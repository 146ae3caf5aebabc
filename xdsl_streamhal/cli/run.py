"""`streamhal run`: call a function, as `iree-run-module` does."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from xdsl_streamhal.cli import flags
from xdsl_streamhal.cli.arrays import read_value
from xdsl_streamhal.cli.statistics import statistics_lines
from xdsl_streamhal.diagnostics import CallError, Diagnostic, ExecutionError, error_at
from xdsl_streamhal.interpreter.calling import checked_input
from xdsl_streamhal.interpreter.comparison import Tolerance, difference
from xdsl_streamhal.interpreter.elements import element_named, element_of_dtype
from xdsl_streamhal.interpreter.notation import array_writer, format_array
from xdsl_streamhal.interpreter.random_inputs import with_random_inputs
from xdsl_streamhal.interpreter.signatures import Kind, Port, Signature
from xdsl_streamhal.program import Program
from xdsl_streamhal.sources import write_files

_IGNORED = "(ignored)"


def _parse(words: Sequence[str]) -> argparse.Namespace:
    parser = flags.new_parser("run", "Run a function, at whatever level the IR is.")
    parser.add_argument("file", metavar="FILE", help="the IR, or - for standard input")
    flags.add_call_flags(parser)
    parser.add_argument(
        "--random-inputs", nargs="?", type=flags.seed, metavar="SEED", help="make up the inputs that are not given"
    )
    parser.add_argument(
        "--output",
        action="append",
        default=[],
        metavar="@FILE",
        help="one per output: @r.npy saves it, - prints it, and nothing drops it (default: print all)",
    )
    parser.add_argument(
        "--expected_output",
        "--expected-output",
        action="append",
        default=[],
        metavar="VALUE",
        help=f"one per output, written like an input, or {_IGNORED}",
    )
    parser.add_argument("--stats", action="store_true", help="print the target's counters and the time per dispatch")
    parser.add_argument("--trace", type=Path, metavar="FILE", help="on sim, write the timeline for Perfetto")
    parser.add_argument(
        "--dump-dispatches", type=Path, metavar="DIR", help="write each distinct dispatch as a program with its arrays"
    )
    args = parser.parse_args(flags.with_default_seed(words))
    if args.trace and args.target != "sim":
        parser.error("--trace needs --target=sim")
    if args.dump_dispatches and args.target == "cpu":
        args.target = "reference"  # Native kernels do not show their loads and stores.
    return args


def _outputs(args: argparse.Namespace, program: Program, name: str, inputs: list[Any]) -> list[Any]:
    if not args.dump_dispatches:
        return program.outputs(name, *inputs)
    from xdsl_streamhal.validation.dispatch_dumps import dump_dispatches

    dumps = dump_dispatches(program, name, inputs, args.dump_dispatches)
    print(
        *dumps.left_out,
        f"streamhal: wrote {len(dumps.folders)} dispatches to {args.dump_dispatches}",
        sep="\n",
        file=sys.stderr,
    )
    return dumps.outputs


def _check_counts(args: argparse.Namespace, signature: Signature) -> None:
    count = len(signature.outputs)
    for flag, values in (("--output", args.output), ("--expected_output", args.expected_output)):
        if values and len(values) != count:
            message = (
                f"@{signature.name} has {count} output{'s' * (count != 1)}, but {flag} is given {len(values)} times"
            )
            raise CallError(error_at(signature.function, message))
    for port, destination in zip(signature.outputs, args.output, strict=False):
        if destination not in ("", "-") and (not destination.startswith("@") or destination == "@"):
            raise CallError(f"bad value for --output: '{destination}'; a file is given as @FILE")
        if destination.startswith("@") and port.kind is Kind.LIST:
            raise CallError(error_at(signature.function, f"{port.name} is a list, which can only be printed"))
        if (
            destination.startswith("@")
            and args.output.count(destination) > 1
            and Path(destination[1:]).parent != Path("/dev")
        ):
            raise CallError(f"--output={destination} is given more than once")


def _printed(output: Any, port: Port) -> str:
    if isinstance(output, list):
        items = (_printed(item, Port(port.name, Kind.VIEW if item.ndim else Kind.SCALAR)) for item in output)
        return "\n".join(["vm.list", *items])
    element = element_named("i64") if port.element and port.element.name == "index" else port.element
    if element is None and output.dtype.kind == "u":
        element = element_named(f"ui{output.itemsize * 8}")
    text = format_array(np.asarray(output), element)
    return (
        text
        if port.kind is Kind.SCALAR
        else f"{'hal.buffer' if port.kind is Kind.BYTES else 'hal.buffer_view'}\n{text}"
    )


def _differences(
    signature: Signature, outputs: list[Any], expected: list[Any], tolerance: Tolerance
) -> list[Diagnostic]:
    errors = []
    for index, (output, wanted) in enumerate(zip(outputs, expected, strict=False)):
        if wanted is None:
            continue
        try:
            # Plain numbers, and bf16 from a file, take the output's type.
            wanted = checked_input(wanted, Port("", Kind.VIEW, element_of_dtype(np.asarray(output).dtype)))
        except ValueError:
            wanted = np.asarray(wanted)
        if found := difference(output, wanted, tolerance):
            errors.append(error_at(signature.function, f"result[{index}] is not as expected: {found}"))
    return errors


def main(words: Sequence[str]) -> int:
    args = _parse(words)
    inputs = [read_value("--input", text) for text in args.input]
    expected = [None if text == _IGNORED else read_value("--expected_output", text) for text in args.expected_output]
    program = flags.load_program(args, stats=args.stats)
    signature = program.signature(args.function)
    _check_counts(args, signature)
    if args.random_inputs is not None:
        inputs = with_random_inputs(signature, inputs, args.random_inputs)

    outputs = _outputs(args, program, signature.name, inputs)

    if args.stats:
        print(*statistics_lines(program.statistics()), sep="\n", file=sys.stderr)
    failed_checks = [each for each in program.target.machine.check_results if each]
    if errors := failed_checks + _differences(signature, outputs, expected, Tolerance(args.rtol, args.atol)):
        raise ExecutionError(*errors)
    destinations = args.output or ["" if expected else "-"] * len(outputs)
    files = {
        Path(to[1:]): array_writer(each) for to, each in zip(destinations, outputs, strict=True) if to.startswith("@")
    }
    if args.trace:
        files[args.trace] = lambda file: file.write(program.timeline().chrome_trace().encode())
    write_files(files)
    if "-" in destinations:
        print(f"EXEC @{signature.name}")
    for index, (destination, output, port) in enumerate(zip(destinations, outputs, signature.outputs, strict=True)):
        if destination == "-":
            print(f"result[{index}]: {_printed(output, port)}")
    if expected:
        print("[SUCCESS] all function outputs matched their expected values.")
    return 0
