"""From text to verified IR, and through a pipeline of passes, ours or anyone's."""

from __future__ import annotations

import difflib
import io
import os
import sys
import traceback
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import TypeAlias

from xdsl.context import Context
from xdsl.dialects.builtin import Builtin, ModuleOp
from xdsl.passes import ModulePass
from xdsl.universe import XDSL_UNIVERSE, Universe
from xdsl.utils.arg_spec import parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError, DiagnosticException

from xdsl_streamhal import upstream
from xdsl_streamhal.analysis.host_code import has_tensors, host_functions
from xdsl_streamhal.analysis.other_phases import advice_on_phase
from xdsl_streamhal.diagnostics import CallError, Diagnostic, IRError, PassError, StreamHalError, error_at, note_at
from xdsl_streamhal.forks import fork_waits
from xdsl_streamhal.frontends.formats import MissingExtraError
from xdsl_streamhal.frontends.reading import imported_module, read_program
from xdsl_streamhal.sources import Source, clean_text, without_compiler_messages
from xdsl_streamhal.universe import UNIVERSE

ModuleSource: TypeAlias = str | os.PathLike[str] | Source | ModuleOp
"""The path of IR or of a model, IR text or a module."""

Pipeline: TypeAlias = str | ModulePass | Sequence[str | ModulePass]
"""Passes as `xdsl-opt -p` takes them, as objects, or a mix of both."""

_NOT_THE_USERS = {"xdsl", "xdsl_streamhal", "numpy", "immutabledict", "ordered_set", "typing_extensions", ""}


@cache
def _installed() -> Universe:
    upstream.install()
    return Universe.get_multiverse()


def new_context() -> Context:
    """A context that knows every installed dialect."""
    context = Context()
    for name, factory in _installed().all_dialects.items():
        context.register_dialect(name, factory)
    return context


def _bundled_context() -> Context:
    """xDSL's dialects and ours. Most files need no others, and looking for plugins is a twentieth of a short run."""
    upstream.install()
    context = Context()
    for name, factory in (XDSL_UNIVERSE.all_dialects | UNIVERSE.all_dialects).items():
        context.register_dialect(name, factory)
    return context


def to_source(source: str | os.PathLike[str] | Source) -> Source:
    if isinstance(source, Source):
        return source
    is_text = isinstance(source, str) and ("\n" in source or ("{" in source and not os.path.exists(source)))
    return Source(clean_text(str(source))) if is_text else read_program(source)


def read_module(source: Source, context: Context, implicit_module: bool = True, may_import: bool = True) -> ModuleOp:
    """The module in the text, not yet verified. The dialects of other front ends are imported as linalg on tensors."""
    if (text := without_compiler_messages(source.text)) != source.text:
        source = replace(source, text=text)
    try:
        if module := imported_module(source, context, may_import and not context.allow_unregistered):
            return module
    except MissingExtraError:
        # xDSL reads some of these dialects, for its own passes.
        with suppress(IRError):
            return read_module(source, context, implicit_module, may_import=False)
        raise
    try:
        return upstream.parse_module(context, source.text, source.name, source.line_offset, implicit_module)
    except IRError as error:
        first = error.diagnostics[0]
        if "not registered" in first.message and (advice := advice_on_phase(source.text)):
            raise IRError(replace(first, message=f"{first.message}: {advice}")) from None
        raise


def parse(source: ModuleSource, context: Context | None = None) -> ModuleOp:
    """The verified module of a path or of IR text. A module is copied, so that passes leave the caller's alone."""
    context = context or new_context()
    module = source.clone() if isinstance(source, ModuleOp) else read_module(to_source(source), context)
    upstream.verify(module)
    return module


def printed(module: ModuleOp) -> str:
    """The module as `xdsl-opt` prints it, with the blobs of its resources."""
    printer = upstream.IreePrinter(output := io.StringIO())
    printer.print_op(module)
    printer.print_metadata([Builtin])
    return f"{output.getvalue()}\n\n"


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, list(choices), n=1)
    return f"; did you mean '{close[0]}'?" if close else ""


def passes_of(pipeline: Pipeline) -> list[ModulePass]:
    if isinstance(pipeline, ModulePass):
        return [pipeline]
    if not isinstance(pipeline, str):
        return [each for part in pipeline for each in passes_of(part)]
    available = _installed().all_passes
    try:
        specs = list(parse_pipeline(pipeline))
        for spec in specs:
            if spec.name not in available:
                raise CallError(f"unknown pass '{spec.name}'{did_you_mean(spec.name, available)}")
        return [available[spec.name]().from_pass_spec(spec) for spec in specs]
    except (ArgSpecParseError, ValueError) as error:
        raise CallError(f"bad pipeline '{pipeline}': {str(error).strip()}") from None


def _traceback(error: Exception) -> list[Diagnostic]:
    """The way to an exception, if it leads through code that is the user's own to mend."""
    frames = list(traceback.walk_tb(error.__traceback__))[1:]
    packages = {frame.f_globals.get("__name__", "").partition(".")[0] for frame, _ in frames}
    if isinstance(error, DiagnosticException) or not packages - _NOT_THE_USERS - sys.stdlib_module_names:
        return []
    lines = traceback.StackSummary.extract(iter(frames)).format()
    return [note_at(None, "".join(["Traceback (most recent call last):\n", *lines]).rstrip())]


def apply_pass(module_pass: ModulePass, context: Context, module: ModuleOp, verify: bool = True) -> None:
    """Runs one pass in place. Whatever goes wrong in it comes out as a diagnostic."""
    try:
        module_pass.apply(context, module)
    except StreamHalError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {str(error).strip()}".removesuffix(": ")
        matched = upstream.failing_op(error)
        culprit = matched if matched and module.is_ancestor(matched) else module
        raise PassError(error_at(culprit, f"pass '{module_pass.name}' failed: {cause}", *_traceback(error))) from error
    if verify:
        try:
            upstream.verify(module)
        except StreamHalError as error:
            note = note_at(None, f"the IR stopped verifying after pass '{module_pass.name}'")
            raise PassError(*error.diagnostics, note) from None


def transform(source: ModuleSource, pipeline: Pipeline = "", context: Context | None = None) -> ModuleOp:
    """The module after the pipeline. The IR is verified before and after each pass."""
    if not pipeline and not context and not isinstance(source, ModuleOp):
        source = to_source(source)
        try:
            return parse(source, _bundled_context())
        except IRError as error:
            if "not registered" not in error.diagnostics[0].message:
                raise
    context = context or new_context()
    passes = passes_of(pipeline)
    module = parse(source, context)
    for module_pass in passes:
        apply_pass(module_pass, context, module)
    return module


def as_commands(module: ModuleOp) -> ModuleOp:
    """The module itself, or if its host code works on tensors, a copy in the command phase."""
    if not any(map(has_tensors, host_functions(module))):
        return module
    with fork_waits:
        from xdsl_streamhal.transforms.whole_route import TensorToCommandsPass

    return TensorToCommandsPass().applied_to_copy(_bundled_context(), module)
