"""`streamhal explore`: a pipeline or a log, pass by pass, as one HTML file."""

from __future__ import annotations

import argparse
import os
from collections.abc import Sequence

from xdsl_streamhal.cli import comparing, flags
from xdsl_streamhal.cli.progress import progress_display
from xdsl_streamhal.diagnostics import CallError, StreamHalError
from xdsl_streamhal.pipelines import ModuleSource
from xdsl_streamhal.validation import Status
from xdsl_streamhal.views.explorer import Exploration, explore


def _parse(words: Sequence[str]) -> argparse.Namespace:
    description = "Write one self-contained HTML page with the IR after each pass, its diff, and whether results agree."
    parser = comparing.new_parser("explore", description)
    comparing.add_stage_flags(parser)
    parser.add_argument("-o", "--output-file", metavar="OUT", help="the page, or - (default: FILE's name with .html)")
    return comparing.parse(parser, words)


def _explored(args: argparse.Namespace, sources: Sequence[ModuleSource]) -> Exploration:
    with progress_display() as progress:
        return explore(sources, flags.pipeline(args), progress=progress, **comparing.stage_options(args))


def _explored_in_parts(args: argparse.Namespace) -> Exploration:
    wanted = [parts for parts in comparing.split_sources(args) if "expected-error" not in parts[0].text]
    if not wanted:
        raise CallError("every part expects an error")
    return Exploration(args.files[0], [stage for parts in wanted for stage in _explored(args, parts).stages])


def main(words: Sequence[str]) -> int:
    args = _parse(words)
    exploration = _explored_in_parts(args) if args.split_input_file else _explored(args, comparing.sources(args))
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
