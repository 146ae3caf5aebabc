"""`streamhal export`: write a header and an object file for C."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path

from xdsl_streamhal.cli import flags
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
    parser.add_argument("--cpu", help="one of LLVM's names, or host (default: one that is portable)")
    parser.add_argument("--weights-file", action="store_true", help="put the weights into NAME.weights, not NAME.o")
    flags.add_program_flags(parser)
    args = parser.parse_args(words)
    export(
        read_program(args.file),
        args.output,
        args.passes,
        name=args.name,
        triple=args.triple,
        cpu=args.cpu,
        parameters=flags.archives(args),
        weights_file=args.weights_file,
    )
    return 0
