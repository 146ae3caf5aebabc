"""`streamhal run`: call a function, as `iree-run-module` does."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from xdsl_streamhal.cli import expected_outputs, flags
from xdsl_streamhal.cli.arrays import IGNORED, read_values
from xdsl_streamhal.cli.outputs import check_destinations, file_writers, printed
from xdsl_streamhal.cli.statistics import statistics_lines
from xdsl_streamhal.codegen.cpu import STEPS
from xdsl_streamhal.data.draws import Draw
from xdsl_streamhal.data.notation import MAX_PRINTED_ELEMENTS
from xdsl_streamhal.diagnostics import CallError, ExecutionError, error_at
from xdsl_streamhal.interpreter.random_inputs import with_random_inputs
from xdsl_streamhal.interpreter.signatures import FunctionSignature, Port
from xdsl_streamhal.program import Program
from xdsl_streamhal.sources import write_files


def _parse(words: Sequence[str]) -> argparse.Namespace:
    parser = flags.new_parser("run", "Run a function, at whatever level the IR is.")
    parser.add_argument("file", metavar="FILE", help="the IR or an ONNX model, or - for standard input")
    flags.add_input_flags(parser)
    parser.add_argument(
        "--random-inputs", nargs="?", type=Draw.parse, metavar="SEED", help="make up the inputs that are not given"
    )
    parser.add_argument(
        "--output",
        action="append",
        default=[],
        metavar="@FILE",
        help="one per output: @r.npy or @r.bin saves it, +FILE appends it, - prints it, and nothing drops it "
        "(default: print all)",
    )
    parser.add_argument(
        "--output_max_element_count",
        type=int,
        default=MAX_PRINTED_ELEMENTS,
        metavar="COUNT",
        help="how many elements of an output are printed (default: %(default)s)",
    )
    expected_outputs.add_flags(parser)
    parser.add_argument(
        "--stop-at", choices=("nan", "nonfinite"), help="stop at the first op that makes a NaN, or also an infinity"
    )
    parser.add_argument("--stats", action="store_true", help="print the target's counters and the time per dispatch")
    parser.add_argument("--trace", type=Path, metavar="FILE", help="on sim, write the timeline for Perfetto")
    parser.add_argument(
        "--dump-dispatches", type=Path, metavar="DIR", help="write each distinct dispatch as a program with its arrays"
    )
    parser.add_argument(
        "--emit", choices=STEPS, help="print the module after this step of the CPU compiler, instead of running it"
    )
    args = parser.parse_args(flags.with_default_seed(words))
    if args.trace and args.target != "sim":
        parser.error("--trace needs --target=sim")
    if args.emit and args.target != "cpu":
        parser.error("--emit needs --target=cpu")
    if args.dump_dispatches and args.target == "cpu":
        args.target = "reference"  # Native kernels do not show their loads and stores.
    return args


def _outputs(args: argparse.Namespace, program: Program, name: str, inputs: list[Any]) -> list[Any]:
    if not args.dump_dispatches:
        return program.outputs(name, *inputs)
    from xdsl_streamhal.validation.dispatches import dump_dispatches

    dumps = dump_dispatches(program, name, inputs, args.dump_dispatches)
    print(
        *dumps.left_out,
        f"streamhal: wrote {len(dumps.folders)} dispatches to {args.dump_dispatches}",
        sep="\n",
        file=sys.stderr,
    )
    return dumps.outputs


def _check_counts(signature: FunctionSignature, given: dict[str, Sequence[Any]]) -> None:
    count = len(signature.outputs)
    for flag, values in given.items():
        if values and len(values) != count:
            outputs, times = f"{count} output{'s' * (count != 1)}", f"{len(values)} time{'s' * (len(values) != 1)}"
            advice = f"; {flag}={'' if flag == '--output' else IGNORED[0]} skips one" * (len(values) < count)
            message = f"@{signature.name} has {outputs}, but {flag} is given {times}{advice}"
            raise CallError(error_at(signature.function, message))


def _typed_ports(program: Program, signature: FunctionSignature) -> list[Port]:
    """The outputs, with the packed element types that only the call has shown."""
    elements = dict(enumerate(program.target.machine.output_elements))
    return [
        replace(port, element=element) if (element := elements.get(index)) and element.is_packed else port
        for index, port in enumerate(signature.outputs)
    ]


def main(words: Sequence[str]) -> int:
    args = _parse(words)
    if args.emit:
        print(flags.load_program(args).emit(args.emit))
        return 0
    inputs = read_values("--input", args.input)
    expected = read_values("--expected_output", args.expected_output, may_ignore=True)
    if args.expected_output and not expected:
        raise CallError("the files of --expected_output hold no array")
    program = flags.load_program(args, stats=args.stats, stop_at=args.stop_at)
    signature = program.signature(args.function)
    _check_counts(signature, {"--output": args.output, "--expected_output": expected})
    check_destinations(args.output, signature)
    if args.random_inputs is not None:
        inputs = with_random_inputs(signature, inputs, args.random_inputs)

    outputs = _outputs(args, program, signature.name, inputs)

    if args.stats:
        print(*statistics_lines(program.statistics()), sep="\n", file=sys.stderr)
    failed_checks = [each for each in program.target.machine.check_results if each]
    if errors := failed_checks + expected_outputs.differences(args, signature, outputs, expected):
        raise ExecutionError(*errors)
    destinations = args.output or ["" if expected else "-"] * len(outputs)
    ports = _typed_ports(program, signature)
    files = file_writers(destinations, outputs, ports)
    if args.trace:
        files[args.trace] = lambda file: file.write(program.timeline().chrome_trace().encode())
    write_files(files)
    if "-" in destinations:
        print(f"EXEC @{signature.name}")
    for index, (destination, output, port) in enumerate(zip(destinations, outputs, ports, strict=True)):
        if destination == "-":
            print(f"result[{index}]: {printed(output, port, args.output_max_element_count)}")
    if expected:
        print("[SUCCESS] all function outputs matched their expected values.")
    return 0
