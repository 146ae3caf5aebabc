"""The three ways to ask whether a program fails, and when two failures are the same."""

from __future__ import annotations

import os
import re
import shlex
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from xdsl_streamhal.diagnostics import CallError
from xdsl_streamhal.frontends.tools import tidy
from xdsl_streamhal.pipelines import Pipeline, passes_of
from xdsl_streamhal.reduction import folders
from xdsl_streamhal.reduction.bug_reports import files_for_iree
from xdsl_streamhal.reduction.specimens import Specimen
from xdsl_streamhal.validation import Status, validate
from xdsl_streamhal.validation.iree.compiler import flag_words
from xdsl_streamhal.validation.iree.processes import run_tool

_LINE_IN_LOG = re.compile(r" \(line \d+\)")
_PARTICULARS = re.compile(r"[%@][\w$.:#]+|<.*>|\[.*\]|0x[\da-fA-F]+|[-+]?\d[\d.]*(?:e[-+]?\d+)?")
_ERROR = re.compile(r"\berror: (.*)")
_SECONDS = 600
_SHOWING_NUMBERS = (Status.DIFFERS, Status.HANG)


def without_lines(text: str) -> str:
    """Each program has a log of its own."""
    return _LINE_IN_LOG.sub("", text)


@dataclass(frozen=True)
class Failure:
    """Equal to another if it has the same cause, whatever the names, sizes and numbers."""

    kind: str
    place: str
    message: str
    verdict: str = field(compare=False)


class NoFailureError(CallError):
    """The program does not fail."""


@dataclass(frozen=True)
class Validation:
    """Of a pipeline, or of IREE."""

    pipeline: Pipeline
    keywords: Mapping[str, Any]
    """Those of `validate`, but for the call and the options of `load`."""

    @property
    def quick(self) -> Validation | None:
        """A test that tells less: it only compiles and runs."""
        return None if self.keywords["iree"] is None else replace(self, keywords={**self.keywords, "dumps": False})

    def failure_of(self, specimen: Specimen) -> Failure:
        call = {"function": specimen.function, "inputs": specimen.inputs}
        report = validate(specimen.module, self.pipeline, **call, **self.keywords, **specimen.options)
        if (culprit := report.culprit) is None:
            raise NoFailureError(f"the program does not fail, so there is nothing to reduce: {report.verdict}")
        has_message = culprit.diagnostics and culprit.status not in _SHOWING_NUMBERS
        message = _PARTICULARS.sub("", culprit.diagnostics[0].message) if has_message else ""
        return Failure(culprit.status, without_lines(culprit.label), message, report.verdict)

    def command(self, specimen: Specimen) -> str:
        given, passes = self.keywords, passes_of(self.pipeline)
        flags = given["iree"] if isinstance(given["iree"], str | None) else shlex.join(given["iree"])
        targets = [given["target"]] if isinstance(given["target"], str) else given["target"] or ()
        words = [
            *["-p", ",".join(str(each.pipeline_pass_spec()) for each in passes)] * bool(passes),
            *[f"--iree={flags}" if flags else "--iree"] * (flags is not None),
            *(f"--{name}={given[name]}" for name in ("rtol", "atol", "timeout") if given[name] is not None),
            *[f"--seed={given['seed']}"] * bool(given["seed"]),
            *(f"--target={each}" for each in targets),
        ]
        return shlex.join(["streamhal", "validate", folders.PROGRAM, *words, *folders.call_flags(specimen)])

    def files(self, specimen: Specimen) -> dict[str, bytes]:
        files = {folders.SCRIPT: folders.script(self.command(specimen))}
        flags, outputs = self.keywords["iree"], specimen.trace.outputs
        if flags is None or not outputs or any(isinstance(each, list) for each in outputs):
            return files
        return files | files_for_iree(specimen, flag_words(flags))


@dataclass(frozen=True)
class CommandTest:
    """The user's command, with the path of the program as its last word."""

    words: Sequence[str]
    seconds: float | None
    quick = None

    @staticmethod
    def of(command: str | Sequence[str], seconds: float | None) -> CommandTest:
        try:
            words = shlex.split(command) if isinstance(command, str) else [*map(os.fspath, command)]
        except ValueError as error:
            raise CallError(f"cannot split the test into words: {str(error).lower()}") from None
        if not words or any("\0" in each for each in words):
            raise CallError("the test is no command")
        return CommandTest(words, seconds)

    def failure_of(self, specimen: Specimen) -> Failure:
        with tempfile.TemporaryDirectory(prefix="streamhal-") as scratch:
            folders.write(folder := Path(scratch), specimen, self.files(specimen))
            ending = run_tool([*self.words, folder / folders.PROGRAM], folder / "errors", self.seconds or _SECONDS)
            error = _ERROR.search(ending.tail.replace(scratch, ""))
        if ending.status == 0:
            raise NoFailureError("the program does not fail, so there is nothing to reduce: the test exits with 0")
        ended = "does not end" if ending.status is None else f"exits with {ending.status}"
        verdict = f"the test {ended}" + (f": {tidy(error[1])}" if error else "")
        return Failure(ended, "", _PARTICULARS.sub("", error[1]) if error else "", verdict)

    def command(self, specimen: Specimen) -> str:
        here = shlex.quote(os.getcwd())
        return f'(program="$PWD/{folders.PROGRAM}" && cd {here} && {shlex.join(self.words)} "$program")'

    def files(self, specimen: Specimen) -> dict[str, bytes]:
        return {folders.SCRIPT: folders.script(self.command(specimen))}
