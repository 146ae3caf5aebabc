"""`streamhal validate`: find the pass that changes a program's results."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

from xdsl_streamhal.cli import comparing, flags
from xdsl_streamhal.cli.progress import progress_display
from xdsl_streamhal.diagnostics import CallError, Diagnostic, IRError
from xdsl_streamhal.pipelines import ModuleSource, passes_of
from xdsl_streamhal.validation import Report, ValidationError, validate


def _parse(words: Sequence[str]) -> argparse.Namespace:
    description = "Find the first pass after which the results differ, a hazard appears or the IR stops verifying."
    parser = comparing.new_parser("validate", description)
    comparing.add_stage_flags(parser)
    return comparing.parse(parser, words)


def _report(args: argparse.Namespace, sources: Sequence[ModuleSource]) -> Report:
    given = [f"--input={each}" for each in args.input] + [f"--parameters={each}" for each in args.parameters]
    with progress_display() as progress:
        report = validate(
            sources,
            flags.pipeline(args),
            progress=progress,
            input_flags=given + flags.kernel_flags(args),
            are_parts=args.split_input_file,
            **comparing.stage_options(args),
        )
    print(report.table(), flush=True)
    return report


def _validate_parts(args: argparse.Namespace) -> None:
    """A test file's parts need not all be programs, so one that cannot be called is counted and passed over."""
    all_parts = comparing.split_sources(args)
    passes_of(flags.pipeline(args))
    agreed, unchecked, failed, errors = 0, list[str](), list[str](), list[Diagnostic]()
    for parts in all_parts:
        line = str(parts[0].line_offset + 1)
        print(f"// ----- {parts[0].name}:{line}")
        try:
            if "expected-error" in parts[0].text:
                raise CallError("the part expects an error")
            print((report := _report(args, parts)).verdict, flush=True)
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
        else f"no difference in {agreed} of {len(all_parts)} parts"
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
        return 0
    if not (report := _report(args, comparing.sources(args))):
        print(*report.failure(), sep="\n", file=sys.stderr, flush=True)
    print(report.verdict)
    return int(not report)
