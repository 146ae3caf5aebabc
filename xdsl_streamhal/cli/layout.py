"""`streamhal layout`: a picture of which thread holds each element of a vector."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path

from xdsl_streamhal.frontends.reading import read_program
from xdsl_streamhal.sources import write_files
from xdsl_streamhal.views.layouts import is_drawable_text, show_layouts


def main(words: Sequence[str]) -> int:
    description = "Draw, as SVG, which subgroup, lane and register holds each element of a kernel's vectors."
    parser = argparse.ArgumentParser(prog="streamhal layout", description=description, allow_abbrev=False)
    parser.add_argument(
        "file", metavar="FILE", help="the IR, - for standard input, a nested_layout attribute, or an intrinsic"
    )
    parser.add_argument("--line", type=int, help="draw the results of the op on this line (default: the anchors)")
    parser.add_argument("-o", "--output-file", default="-", metavar="OUT", help="default: standard output")
    args = parser.parse_args(words)
    picture = show_layouts(args.file if is_drawable_text(args.file) else read_program(args.file), args.line)
    if args.output_file == "-":
        print(picture)
    else:
        write_files({Path(args.output_file): lambda file: file.write(f"{picture}\n".encode())})
    return 0
