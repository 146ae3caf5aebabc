"""`streamhal validate`: find the pass that changes a program's results."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from xdsl_streamhal.cli import flags
from xdsl_streamhal.cli.arrays import read_values
from xdsl_streamhal.diagnostics import CallError, Diagnostic, IRError
from xdsl_streamhal.frontends.reading import read_program
from xdsl_streamhal.pipelines import ModuleSource, passes_of
from xdsl_streamhal.sources import SPLIT_MARKER
from xdsl_streamhal.validation import Report, ValidationError, validate
from xdsl_streamhal.validation.logs.dumps import is_log_file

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
        yield lambda done, total, label: bar.update(task, completed=done, total=total or None, description=label)


def _parse(words: Sequence[str]) -> argparse.Namespace:
    description = "Find the first pass after which the results differ, a hazard appears or the IR stops verifying."
    parser = flags.new_parser("validate", description, many_targets=True)
    parser.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="one program with -p or --iree, dumps in order, a log of --mlir-print-ir-after-all, or a folder of dumps",
    )
    parser.add_argument("--split-input-file", action="store_true", help="validate each part between `// -----` lines")
    parser.add_argument("--all-stages", action="store_true", help="run every stage of a log, however long that takes")
    flags.add_iree_flags(parser)
    flags.add_call_flags(parser)
    parser.add_argument(
        "--expected_output",
        "--expected-output",
        action="append",
        default=[],
        metavar="VALUE",
        help="what the first stage must give: one per output, written like an input, or (ignored)",
    )
    flags.add_seed_flag(parser)
    return parser.parse_intermixed_args(flags.with_iree_joined(flags.with_default_seed(words)))


def _report(args: argparse.Namespace, sources: Sequence[ModuleSource]) -> Report:
    given = [f"--input={each}" for each in args.input] + [f"--parameters={each}" for each in args.parameters]
    with _progress() as progress:
        report = validate(
            sources,
            flags.pipeline(args),
            target=args.target,
            progress=progress,
            input_flags=given + flags.kernel_flags(args),
            expected_outputs=read_values("--expected_output", args.expected_output, may_ignore=True),
            iree=args.iree,
            timeout=args.timeout,
            all_stages=args.all_stages,
            are_parts=args.split_input_file,
            **flags.comparison_options(args),
        )
    print(report.table(), report.verdict, sep="\n", flush=True)
    return report


def _validate_parts(args: argparse.Namespace) -> None:
    """A test file's parts need not all be programs, so one that cannot be called is counted and passed over."""
    files = [read_program(file).split(SPLIT_MARKER) for file in args.files]
    if len({len(parts) for parts in files}) > 1:
        raise CallError(f"the files have different numbers of parts: {', '.join(str(len(each)) for each in files)}")
    passes_of(flags.pipeline(args))
    agreed, unchecked, failed, errors = 0, list[str](), list[str](), list[Diagnostic]()
    for parts in zip(*files, strict=True):
        line = str(parts[0].line_offset + 1)
        print(f"// ----- {parts[0].name}:{line}")
        try:
            if "expected-error" in parts[0].text:
                raise CallError("the part expects an error")
            report = _report(args, parts)
            if report.culprit:
                report.raise_if_failed()
        except (CallError, IRError, ValidationError) as error:
            message = error.diagnostics[0].message
            is_unchecked = isinstance(error, CallError) or "not registered" in message
            (unchecked if is_unchecked else failed).append(line)
            errors += () if is_unchecked else error.diagnostics
            print(
                f"{'nothing was compared: ' * is_unchecked}{message}\n" * (not isinstance(error, ValidationError)),
                end="",
            )
            continue
        agreed += bool(report)
        unchecked += [line] * (not report)
    verdict = (
        f"the parts at line {', '.join(failed)} fail"
        if failed
        else f"no difference in {agreed} of {len(files[0])} parts"
        if agreed
        else "nothing was compared"
    )
    print(verdict + f"; not checked: the parts at line {', '.join(unchecked)}" * bool(unchecked), flush=True)
    if failed or not agreed:
        raise ValidationError(*errors or [verdict])


def main(words: Sequence[str]) -> int:
    args = _parse(words)
    if args.split_input_file:
        _validate_parts(args)
    else:
        _report(
            args,
            [Path(each) if os.path.isdir(each) or is_log_file(each) else read_program(each) for each in args.files],
        ).raise_if_failed()
    return 0
