"""The `streamhal` command: a file per subcommand; arguments in, API calls out."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from xdsl_streamhal import __version__
from xdsl_streamhal.cli import process

SUBCOMMANDS = {
    "opt": "apply passes and print the IR, with errors at source lines",
    "run": "run a function, at whatever level the IR is",
    "export": "write a header and an object file, to call the program from C",
    "check": "run every public function without arguments and report its check ops",
    "validate": "find the pass that changes a program's results",
    "reduce": "shrink a program while it fails in the same way",
    "explore": "write an HTML page that shows a pipeline or a log pass by pass",
    "layout": "draw which GPU thread holds each element of a vector",
}

INTERRUPTED = 130
_BROKEN_PIPE = 141


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="streamhal",
        description="Read, lower, verify and run the IR that IREE prints.",
        epilog="`streamhal COMMAND --help` lists a command's flags. "
        "Exit status: 0 success, 1 the input or the program is at fault, 2 the call is wrong.",
    )
    parser.add_argument("--version", action="version", version=f"streamhal {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in SUBCOMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    if not words or words[0] not in SUBCOMMANDS:
        _parser().parse_args(words[:1])  # Prints the help, the version or the usage, and exits.
    if arguments is None:
        process.tune(words[0])
    try:
        return _run_subcommand(words[0], words[1:])
    except KeyboardInterrupt:
        print("streamhal: interrupted", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes standard output once more when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE


def _run_subcommand(name: str, words: list[str]) -> int:
    from xdsl_streamhal import upstream
    from xdsl_streamhal.cli.flagfiles import expanded
    from xdsl_streamhal.diagnostics import StreamHalError

    upstream.install()
    try:
        status = import_module(f"{__name__}.{name}").main(list(expanded(words)))
        sys.stdout.flush()
        return status
    except StreamHalError as error:
        print(error, file=sys.stderr)
        return error.exit_status
    except MemoryError:
        print("streamhal: error: out of memory", file=sys.stderr)
    except BrokenPipeError:
        raise
    except OSError as error:
        print(f"{error.filename or 'streamhal'}: error: {error.strerror or error}", file=sys.stderr)
    return 1
