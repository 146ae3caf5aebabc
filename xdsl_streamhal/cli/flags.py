"""The flags that the subcommands which run programs share."""

from __future__ import annotations

import argparse
import os
from collections.abc import Sequence
from typing import Any

from xdsl_streamhal.interpreter.comparison import Tolerance
from xdsl_streamhal.program import Program, load
from xdsl_streamhal.sources import read_source
from xdsl_streamhal.targets import TARGETS


def new_parser(command: str, description: str, many_targets: bool = False) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"streamhal {command}", description=description, allow_abbrev=False)
    parser.add_argument("-p", "--passes", default="", metavar="PIPELINE", help="passes to apply, as for xdsl-opt")
    if many_targets:
        where = "where to run (default: the checking target that fits the IR); repeat it to compare targets"
        parser.add_argument("--target", choices=TARGETS, action="append", help=where)
    else:
        parser.add_argument("--target", choices=TARGETS, default="cpu", help="where to run (default: cpu)")
    parser.add_argument(
        "--parameters",
        action="append",
        default=[],
        metavar="[SCOPE=]FILE",
        help="weights from an .irpa or .safetensors file; may be repeated",
    )
    return parser


def add_call_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--function", metavar="NAME", help="optional if there is one public function, or one named main"
    )
    parser.add_argument(
        "--input",
        action="append",
        default=[],
        metavar="VALUE",
        help='one per argument: @a.npy, "2x3xf32=1 2 3 4 5 6", 2x3xf32=1 or 7',
    )
    parser.add_argument("--rtol", type=float, default=Tolerance.rtol, help="relative tolerance (default: %(default)s)")
    parser.add_argument("--atol", type=float, default=Tolerance.atol, help="absolute tolerance (default: %(default)s)")


def seed(text: str) -> int:
    if (number := int(text)) < 0:
        raise ValueError(text)
    return number


def add_seed_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", "--random-inputs", type=seed, default=0, help="for the inputs that are not given")


def with_default_seed(words: Sequence[str]) -> list[str]:
    """Without `=`, argparse would take the word after `--random-inputs` for the seed."""
    return ["--random-inputs=0" if word == "--random-inputs" else word for word in words]


def target_options(args: argparse.Namespace) -> dict[str, Any]:
    archives = [
        ("", each) if "=" not in each or os.path.exists(each) else each.split("=", 1) for each in args.parameters
    ]
    return {"parameters": [(scope, path) for scope, path in archives]}


def load_program(args: argparse.Namespace, **options: Any) -> Program:
    return load(read_source(args.file), args.passes, args.target, **target_options(args), **options)
