"""Rich displays and the `%%streamhal` cell magic."""

from __future__ import annotations

import argparse
import shlex
from typing import Any, NoReturn

from xdsl.dialects.builtin import ModuleOp

from xdsl_streamhal.diagnostics import CallError, Diagnostic, StreamHalError
from xdsl_streamhal.dialects.vector_ext import Layout, NestedLayoutAttr
from xdsl_streamhal.pipelines import transform
from xdsl_streamhal.program import Program, load
from xdsl_streamhal.sources import Source, clean_text
from xdsl_streamhal.targets import TARGETS
from xdsl_streamhal.targets.sim.timeline import Timeline
from xdsl_streamhal.validation import Report
from xdsl_streamhal.views.explorer import explore
from xdsl_streamhal.views.layouts import layout_view
from xdsl_streamhal.views.listings import diagnostics_view, module_view, report_view
from xdsl_streamhal.views.markup import Html, Svg
from xdsl_streamhal.views.timelines import lifetimes_view, timeline_view


def show(
    thing: ModuleOp | Program | Diagnostic | StreamHalError | Report | Timeline | Layout | NestedLayoutAttr,
) -> Html | Svg:
    """The rich form of a module, a diagnostic, an error, a validation report, a timeline or a vector layout."""
    if isinstance(thing, ModuleOp | Program):
        return module_view(thing.module if isinstance(thing, Program) else thing)
    if isinstance(thing, Diagnostic | StreamHalError):
        return diagnostics_view([thing] if isinstance(thing, Diagnostic) else thing.diagnostics)
    if isinstance(thing, Report):
        return report_view(thing)
    if isinstance(thing, Timeline):
        return timeline_view(thing)
    if isinstance(thing, Layout | NestedLayoutAttr):
        return layout_view(thing)
    raise CallError(f"cannot show a {type(thing).__name__}")


def show_lifetimes(timeline: Timeline) -> Svg:
    """When each buffer of a simulated run is alive."""
    return lifetimes_view(timeline)


class _CellParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise CallError(f"{message}\n{self.format_usage().strip()}")


def run_cell(line: str, cell: str, namespace: dict[str, Any]) -> object:
    """`%%streamhal [NAME] [-p PIPELINE] [--target=TARGET] [--explore]`, above a cell of IR.

    Shows the IR after the passes, or with `--explore` after each. With NAME, binds the loaded program to it instead.
    """
    parser = _CellParser(prog="%%streamhal", add_help=False)
    parser.add_argument("name", nargs="?")
    parser.add_argument("-p", "--passes", default="")
    parser.add_argument("--target", choices=TARGETS)
    parser.add_argument("--explore", action="store_true")
    args = parser.parse_args(shlex.split(line))
    source = Source(clean_text(cell), "<cell>", line_offset=1)
    if args.name:
        if not args.name.isidentifier():
            parser.error(f"'{args.name}' cannot name a variable")
        namespace[args.name] = load(source, args.passes, args.target or "cpu")
    if args.explore:
        return explore(source, args.passes, target=args.target)
    return None if args.name else transform(source, args.passes)
