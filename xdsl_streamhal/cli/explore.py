"""`streamhal explore`: a pipeline or a log, pass by pass, as one HTML file."""

from __future__ import annotations

import argparse
import os
from collections.abc import Sequence
from pathlib import Path

from xdsl_streamhal.cli import flags
from xdsl_streamhal.cli.arrays import read_values
from xdsl_streamhal.cli.validate import _progress as stage_progress
from xdsl_streamhal.diagnostics import CallError, StreamHalError
from xdsl_streamhal.frontends.reading import read_program
from xdsl_streamhal.pipelines import ModuleSource
from xdsl_streamhal.sources import SPLIT_MARKER
from xdsl_streamhal.validation import Status
from xdsl_streamhal.validation.logs.dumps import is_log_file
from xdsl_streamhal.views.explorer import Exploration, explore


def _parse(words: Sequence[str]) -> argparse.Namespace:
    description = "Write one self-contained HTML page with the IR after each pass, its diff, and whether results agree."
    parser = flags.new_parser("explore", description, many_targets=True)
    parser.add_argument("files", nargs="+", metavar="FILE", help="what `validate` takes: a program, dumps or a log")
    parser.add_argument("-o", "--output-file", metavar="OUT", help="the page, or - (default: FILE's name with .html)")
    parser.add_argument("--split-input-file", action="store_true", help="show the parts between `// -----` in turn")
    parser.add_argument("--all-stages", action="store_true", help="run every stage of a log")
    parser.add_argument(
        "--expected_output", "--expected-output", action="append", default=[], metavar="VALUE", help="as for `validate`"
    )
    flags.add_iree_flags(parser)
    flags.add_call_flags(parser)
    flags.add_seed_flag(parser)
    return parser.parse_intermixed_args(flags.with_iree_joined(flags.with_default_seed(words)))


def _explored(args: argparse.Namespace, sources: Sequence[ModuleSource]) -> Exploration:
    expected = read_values("--expected_output", args.expected_output, may_ignore=True)
    search = {name: getattr(args, name) for name in ("iree", "timeout", "all_stages", "target")}
    with stage_progress() as progress:
        keywords = {"expected_outputs": expected, "progress": progress, **search, **flags.comparison_options(args)}
        return explore(sources, flags.pipeline(args), **keywords)


def _explored_in_parts(args: argparse.Namespace) -> Exploration:
    files = [read_program(file).split(SPLIT_MARKER) for file in args.files]
    if len({*map(len, files)}) > 1:
        raise CallError("the files have different numbers of parts")
    wanted = [parts for parts in zip(*files, strict=True) if "expected-error" not in parts[0].text]
    if not wanted:
        raise CallError("every part expects an error")
    return Exploration(args.files[0], [stage for parts in wanted for stage in _explored(args, parts).stages])


def main(words: Sequence[str]) -> int:
    args = _parse(words)
    if args.split_input_file:
        exploration = _explored_in_parts(args)
    else:
        are_dumps = [os.path.isdir(each) or is_log_file(each) for each in args.files]
        pairs = zip(args.files, are_dumps, strict=True)
        exploration = _explored(args, [Path(each) if is_dumps else read_program(each) for each, is_dumps in pairs])
    name = os.path.basename(os.path.abspath(args.files[0])).partition(".mlir")[0]
    path = args.output_file or ("-" if name == "-" else name.removesuffix(".onnx").removesuffix(".log") + ".html")
    if path == "-":
        print(exploration.html())
    else:
        exploration.save(path)
        print(f"{exploration!r}\nwrote {path}")
    for stage in exploration.stages:
        if not stage.lines and stage.result.status in (Status.FAILED, Status.INVALID):
            raise StreamHalError(*stage.result.diagnostics)
    return 0
