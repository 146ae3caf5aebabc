"""The flags that the subcommands which run programs share."""

from __future__ import annotations

import argparse
import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from xdsl_streamhal.cli.progress import progress_display
from xdsl_streamhal.frontends.reading import read_program
from xdsl_streamhal.pipelines import Pipeline, passes_of
from xdsl_streamhal.program import Program, load
from xdsl_streamhal.targets import TARGETS
from xdsl_streamhal.targets.base import Options

_BYTE_UNITS = {"KiB": 1 << 10, "K": 1 << 10, "MiB": 1 << 20, "M": 1 << 20}


def new_parser(command: str, description: str, many_targets: bool = False) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"streamhal {command}", description=description, allow_abbrev=False)
    add_program_flags(parser)
    if many_targets:
        where = "where to run (default: the checking target that fits the IR); repeat it to compare targets"
        parser.add_argument("--target", choices=TARGETS, action="append", help=where)
    else:
        parser.add_argument("--target", choices=TARGETS, default="cpu", help="where to run (default: cpu)")
    parser.add_argument(
        "--pe-memory",
        type=byte_count,
        default=Options.pe_memory,
        metavar="BYTES",
        help="on wafer, the memory of a processing element, such as 49152 or 48KiB (default: 48KiB)",
    )
    kernels = parser.add_argument_group("GPU kernels")
    kernels.add_argument("--grid", type=sizes, default=(), metavar="X[,Y[,Z]]", help="how many workgroups to run")
    kernels.add_argument("--workgroup-size", type=sizes, metavar="X[,Y[,Z]]", help="without a translation_info")
    kernels.add_argument("--subgroup-size", type=int, metavar="LANES", help="without a translation_info (default: 32)")
    return parser


def add_program_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-p", "--passes", default="", metavar="PIPELINE", help="passes to apply, as for xdsl-opt")
    parser.add_argument("--flagfile", metavar="FILE", help="further flags, one on each line")
    parser.add_argument(
        "--parameters",
        action="append",
        default=[],
        metavar="[SCOPE=]FILE",
        help="weights from an .irpa, .safetensors, .gguf or .onnx file; may be repeated",
    )


def sizes(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.replace("x", ",").split(",")))


def kernel_flags(args: argparse.Namespace) -> list[str]:
    """The flags for GPU kernels, as they would be given again."""
    given = {"grid": args.grid, "workgroup-size": args.workgroup_size}
    words = [f"--{name}={','.join(map(str, value))}" for name, value in given.items() if value]
    return words + [f"--subgroup-size={args.subgroup_size}"] * (args.subgroup_size is not None)


def pipeline(args: argparse.Namespace) -> Pipeline:
    """The passes. One that takes the sizes of a workgroup, and was given none, gets those of the flags."""
    given = {name: getattr(args, name) for name in ("workgroup_size", "subgroup_size")}
    if not args.passes or set(given.values()) == {None}:
        return args.passes
    return [
        replace(each, **{name: value for name, value in given.items() if getattr(each, name, True) is None})
        for each in passes_of(args.passes)
    ]


def add_input_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--function", metavar="NAME", help="optional if there is one public function, or one named main"
    )
    parser.add_argument(
        "--input",
        action="append",
        default=[],
        metavar="VALUE",
        help='one per argument: @a.npy, "2x3xf32=1 2 3 4 5 6", 2x3xf32=1, 7, 2x3xf32=@a.bin or &2x3xf32; '
        "+FILE goes on in a file, and *FILE takes all its arrays",
    )


def tolerance(text: str) -> float:
    if not (number := float(text)) >= 0:
        raise ValueError(text)
    return number


def seed(text: str) -> int:
    if (number := int(text)) < 0:
        raise ValueError(text)
    return number


def byte_count(text: str) -> int:
    unit = next((each for each in _BYTE_UNITS if text.endswith(each)), "")
    if (number := int(text.removesuffix(unit))) <= 0:
        raise ValueError(text)
    return number * _BYTE_UNITS.get(unit, 1)


def with_default_seed(words: Sequence[str]) -> list[str]:
    """Without `=`, argparse would take the word after `--random-inputs` for the seed."""
    return ["--random-inputs=0" if word == "--random-inputs" else word for word in words]


def archives(args: argparse.Namespace) -> list[tuple[str, str]]:
    pairs = (("", each) if "=" not in each or os.path.exists(each) else each.split("=", 1) for each in args.parameters)
    return [(scope, path) for scope, path in pairs]


def target_options(args: argparse.Namespace) -> dict[str, Any]:
    launch = {name: getattr(args, name) for name in ("grid", "workgroup_size", "subgroup_size")}
    return {"parameters": archives(args), "pe_memory": args.pe_memory, **launch}


def load_program(args: argparse.Namespace, **options: Any) -> Program:
    # Only a model takes long enough to be worth the import of the display.
    with progress_display() if args.file.lower().endswith(".onnx") else nullcontext():
        return load(read_program(args.file), pipeline(args), args.target, **target_options(args), **options)
