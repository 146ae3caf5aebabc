"""`streamhal check`: run a module's own tests, as `iree-check-module` does."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from xdsl_streamhal.cli import flags
from xdsl_streamhal.diagnostics import error_at


def main(words: Sequence[str]) -> int:
    parser = flags.new_parser("check", "Run every public function without arguments and report its check ops.")
    parser.add_argument("file", metavar="FILE", help="the IR or an ONNX model, or - for standard input")
    program = flags.load_program(parser.parse_args(words))
    report = program.run_checks()
    errors = report.failures or ([] if report.passed else [error_at(program.module, "no check op ran")])
    for error in errors:
        print(error, file=sys.stderr)
    print(report)
    return 1 if errors else 0
