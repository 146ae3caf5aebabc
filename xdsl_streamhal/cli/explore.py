"""`streamhal explore`: a pipeline, pass by pass, as one HTML file."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from xdsl_streamhal.cli import flags
from xdsl_streamhal.diagnostics import StreamHalError
from xdsl_streamhal.frontends.reading import read_program
from xdsl_streamhal.views.explorer import explore


def main(words: Sequence[str]) -> int:
    description = "Write one self-contained HTML page with the IR after each pass, its diff, and whether results agree."
    parser = flags.new_parser("explore", description, many_targets=True)
    parser.add_argument("file", metavar="FILE", help="the IR or an ONNX model, or - for standard input")
    parser.add_argument("-o", "--output-file", metavar="OUT", help="the page, or - (default: FILE's name with .html)")
    flags.add_call_flags(parser)
    flags.add_seed_flag(parser)
    args = parser.parse_args(flags.with_default_seed(words))
    if args.target and len(args.target) > 1:
        parser.error("explore takes one --target")
    exploration = explore(
        read_program(args.file),
        flags.pipeline(args),
        target=args.target[0] if args.target else None,
        **flags.comparison_options(args),
    )
    path = args.output_file or (
        "-" if args.file == "-" else Path(args.file).name.partition(".mlir")[0].removesuffix(".onnx") + ".html"
    )
    if path == "-":
        print(exploration.html())
    else:
        exploration.save(path)
        print(f"{exploration!r}\nwrote {path}")
    if (last := exploration.stages[-1]).module is None:
        raise StreamHalError(*last.result.diagnostics)
    return 0
