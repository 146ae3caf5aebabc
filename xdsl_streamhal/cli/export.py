"""`streamhal export`: write a header and an object file for C."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path

from xdsl_streamhal.cli import flags
from xdsl_streamhal.cli.progress import progress_display
from xdsl_streamhal.frontends.reading import read_program
from xdsl_streamhal.program import export


def main(words: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="streamhal export", description="Write a header and an object file for C.", allow_abbrev=False
    )
    parser.add_argument("file", metavar="FILE", help="the IR or an ONNX model, or - for standard input")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="DIR", help="the folder for the files")
    parser.add_argument("--name", default="net", help="of the files, and the prefix of all names in C (default: net)")
    parser.add_argument("--triple", help="such as aarch64-linux-gnu or thumbv7em-none-eabihf (default: this machine's)")
    parser.add_argument("--cpu", help="one of LLVM's names, or host (default: a portable one, which is slower)")
    parser.add_argument("--weights-file", action="store_true", help="put the weights into NAME.weights, not NAME.o")
    flags.add_program_flags(parser)
    args = parser.parse_args(words)
    options = {name: getattr(args, name) for name in ("name", "triple", "cpu", "weights_file")}
    with progress_display() as progress:
        source = read_program(args.file)
        progress(0, 0, "compiling")
        export(source, args.output, args.passes, parameters=flags.archives(args), **options)
    return 0
