"""`streamhal reduce`: shrink a program while it fails in the same way."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from xdsl_streamhal.cli import INTERRUPTED, comparing, flags
from xdsl_streamhal.cli.progress import progress_display
from xdsl_streamhal.frontends.reading import read_program
from xdsl_streamhal.reduction import reduce


def main(words: Sequence[str]) -> int:
    description = "Shrink a program while it fails in the same way. One of -p, --iree and --test says what fails."
    parser = comparing.new_parser("reduce", description)
    parser.add_argument("file", metavar="FILE", help="the IR or an ONNX model, or - for standard input")
    parser.add_argument("-o", "--output-dir", required=True, metavar="DIR", help="always holds the best so far")
    parser.add_argument(
        "--test", metavar="COMMAND", help="gets the program's path as its last word, and fails by its exit status"
    )
    args = comparing.parse(parser, words)
    with progress_display() as progress:

        def say(news: str) -> None:
            print(f"streamhal: {news}", file=sys.stderr)
            progress(0, 0, "testing")

        reduction = reduce(
            read_program(args.file),
            flags.pipeline(args),
            test=args.test,
            folder=args.output_dir,
            progress=say,
            **comparing.options(args),
        )
    if reduction.is_interrupted:
        print(f"streamhal: interrupted; {args.output_dir} holds the best so far", file=sys.stderr)
    print(reduction.summary, f"wrote {args.output_dir}, where this fails:", f"  {reduction.command}", sep="\n")
    print(reduction.verdict)
    return INTERRUPTED * reduction.is_interrupted
