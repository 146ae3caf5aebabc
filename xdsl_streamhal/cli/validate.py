"""`streamhal validate`: find the pass that changes a program's results."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from xdsl_streamhal.cli import flags
from xdsl_streamhal.sources import read_source
from xdsl_streamhal.validation import validate

_STAGES_PER_PROGRESS_LINE = 200


@contextmanager
def _progress() -> Iterator[Callable[[int, int, str], None]]:
    """A bar on a terminal, and an occasional line elsewhere."""
    if not sys.stderr.isatty():

        def print_line(done: int, total: int, label: str) -> None:
            if done and not done % _STAGES_PER_PROGRESS_LINE:
                print(f"streamhal: {done} of {total} stages done", file=sys.stderr)

        yield print_line
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

    columns = BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("")
        yield lambda done, total, label: bar.update(task, completed=done, total=total, description=label)


def main(words: Sequence[str]) -> int:
    description = "Find the first pass after which the results differ, a hazard appears or the IR stops verifying."
    parser = flags.new_parser("validate", description, many_targets=True)
    parser.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="one program with -p, dumps in order, or a log of --mlir-print-ir-after-all",
    )
    flags.add_call_flags(parser)
    flags.add_seed_flag(parser)
    args = parser.parse_intermixed_args(flags.with_default_seed(words))
    given = [f"--input={each}" for each in args.input] + [f"--parameters={each}" for each in args.parameters]
    with _progress() as progress:
        report = validate(
            [read_source(file) for file in args.files],
            flags.pipeline(args),
            target=args.target,
            progress=progress,
            input_flags=given + flags.kernel_flags(args),
            **flags.comparison_options(args),
        )
    print(report.table(), report.verdict, sep="\n", flush=True)
    report.raise_if_failed()
    return 0
