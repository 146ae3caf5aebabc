"""What `validate`, `explore` and `reduce` share: their flags and their sources."""

from __future__ import annotations

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from xdsl_streamhal.cli import flags
from xdsl_streamhal.cli.arrays import read_values
from xdsl_streamhal.diagnostics import CallError
from xdsl_streamhal.frontends.reading import read_program
from xdsl_streamhal.pipelines import ModuleSource
from xdsl_streamhal.sources import SPLIT_MARKER, Source
from xdsl_streamhal.validation.logs.dumps import is_log_file


def new_parser(command: str, description: str) -> argparse.ArgumentParser:
    parser = flags.new_parser(command, description, many_targets=True)
    parser.add_argument(
        "--iree",
        metavar='"FLAGS"',
        help="compile the program with iree-compile and these flags, or with none for the CPU",
    )
    parser.add_argument(
        "--timeout", type=seconds, metavar="SECONDS", help="after which IREE hangs (default: by the program's size)"
    )
    flags.add_input_flags(parser)
    parser.add_argument("--rtol", type=flags.tolerance, help="relative tolerance (default: by the element type)")
    parser.add_argument("--atol", type=flags.tolerance, help="absolute tolerance (default: what rounding can explain)")
    parser.add_argument(
        "--seed", "--random-inputs", type=flags.seed, default=0, help="for the inputs that are not given"
    )
    return parser


def add_stage_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="one program with -p or --iree, dumps in order, a log of --mlir-print-ir-after-all, or a folder of dumps",
    )
    parser.add_argument(
        "--split-input-file", action="store_true", help="take each part between `// -----` lines in turn"
    )
    parser.add_argument("--all-stages", action="store_true", help="run every stage of a log, however long that takes")
    parser.add_argument(
        "--expected_output",
        "--expected-output",
        action="append",
        default=[],
        metavar="VALUE",
        help="what the first stage must give: one per output, written like an input, or (ignored)",
    )


def seconds(text: str) -> float:
    if not 0 < (number := float(text)) < 1e9:
        raise ValueError(text)
    return number


def parse(parser: argparse.ArgumentParser, words: Sequence[str]) -> argparse.Namespace:
    # Without `=`, argparse would take the flags after `--iree` for ours.
    joined = list[str]()
    for word in words:
        is_irees = word.lstrip().startswith("-") and word.partition("=")[0] not in parser._option_string_actions
        if joined[-1:] == ["--iree"] and (not word.strip() or (is_irees and word != "-")):
            joined[-1] = f"--iree={word}"
        else:
            joined.append(word)
    joined = ["--iree=" if word == "--iree" else word for word in joined]
    return parser.parse_intermixed_args(flags.with_default_seed(joined))


def options(args: argparse.Namespace) -> dict[str, Any]:
    """The keywords for the flags of `new_parser`."""
    plain = {name: getattr(args, name) for name in ("function", "seed", "rtol", "atol", "iree", "timeout", "target")}
    return {"inputs": read_values("--input", args.input), **plain, **flags.target_options(args)}


def stage_options(args: argparse.Namespace) -> dict[str, Any]:
    """Those and the ones for `add_stage_flags`."""
    expected = read_values("--expected_output", args.expected_output, may_ignore=True)
    return {"expected_outputs": expected, "all_stages": args.all_stages, **options(args)}


def sources(args: argparse.Namespace) -> list[ModuleSource]:
    """A log may be too large to be read at once."""
    return [Path(each) if os.path.isdir(each) or is_log_file(each) else read_program(each) for each in args.files]


def split_sources(args: argparse.Namespace) -> list[tuple[Source, ...]]:
    """The first part of each file, the second of each, and so on."""
    files = [read_program(file).split(SPLIT_MARKER) for file in args.files]
    if len({len(parts) for parts in files}) > 1:
        raise CallError(f"the files have different numbers of parts: {', '.join(str(len(each)) for each in files)}")
    return list(zip(*files, strict=True))
