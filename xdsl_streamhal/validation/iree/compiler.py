"""The user's `iree-compile` with the user's flags, and what to say when it gives no module."""

from __future__ import annotations

import re
import shlex
import signal
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from xdsl_streamhal.diagnostics import CallError, Diagnostic, Place
from xdsl_streamhal.frontends.places import Origin
from xdsl_streamhal.frontends.tools import cause_of_crash, messages_in, tidy
from xdsl_streamhal.sources import text_blocks
from xdsl_streamhal.validation.iree.processes import Ending, find_tool, run_tool
from xdsl_streamhal.validation.logs.dumps import log_dumps, pass_name
from xdsl_streamhal.validation.logs.layout import kind_and_name
from xdsl_streamhal.validation.report import StageResult, Status

_FOR_THE_CPU = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=generic",
)
_LOGGING = ("--mlir-print-ir-after-all", "--mlir-print-ir-after-change", "--mlir-disable-threading")
_TRACING = (
    *("--mlir-print-ir-before-all", "--mlir-print-ir-after-all", "--mlir-disable-threading"),
    *("--mlir-print-skip-regions", "--mlir-print-local-scope", "--mlir-print-assume-verified"),
    "--mlir-elide-elementsattrs-if-larger=0",
)
_OURS_TO_SET = re.compile(r"--?mlir-(?:print-ir-|elide-|print-skip-regions|disable-threading)")
_NO_BYTECODE = re.compile(r"-output-format[= ](?!vm-bytecode|flatbuffer-binary)")
_TRIVIAL = """func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = arith.addf %x, %x : tensor<2xf32>
  return %y : tensor<2xf32>
}"""
_LEAST_SECONDS = 120
_SECONDS_PER_LINE = 0.5


def flag_words(flags: str | Sequence[str]) -> list[str]:
    try:
        words = shlex.split(flags) if isinstance(flags, str) else list(flags)
    except ValueError as error:
        raise CallError(f"cannot split IREE's flags into words: {str(error).lower()}") from None
    if any("\0" in each for each in words):
        raise CallError("IREE's flags hold a null character")
    words = words or [*_FOR_THE_CPU]
    # A word without a dash is the value of the flag before it.
    owners = (each if each.startswith("-") else before for before, each in pairwise(["", *words]))
    return [each for each, flag in zip(words, owners, strict=True) if not _OURS_TO_SET.match(flag)]


class IreeCompiler:
    def __init__(self, flags: Sequence[str], text: str, origin: Origin, scratch: Path, seconds: float | None) -> None:
        self.tool, self.flags, self.origin, self.scratch = find_tool("iree-compile"), flags, origin, scratch
        self.seconds = seconds or _LEAST_SECONDS + _SECONDS_PER_LINE * text.count("\n")
        self.program = self.saved("program", text)
        self.stops_early = any(each.lstrip("-").startswith("compile-to") for each in flags)
        self.gives_bytecode = not self.stops_early and not _NO_BYTECODE.search(" ".join(flags))
        self.logging = [*["--compile-to=executable-targets"] * (not self.stops_early), *_LOGGING]
        """The flags for a log. What comes after the kernels is long, and none of it runs here."""

    def saved(self, name: str, text: str) -> Path:
        (path := self.scratch / f"{name}.mlir").write_text(text, "utf-8", "replace")
        return path

    def run(self, program: Path, output: Path, *more: str) -> Ending:
        words = [self.tool, "-", *self.flags, "--mlir-print-op-on-diagnostic=false", *more, "-o", output]
        ending = run_tool(words, output.with_suffix(".log"), self.seconds, program)
        if ending.status == 0 and not output.exists():
            raise CallError("with these flags iree-compile compiles nothing")
        return ending

    def failure(self, ending: Ending, *more: str) -> StageResult:
        """Raises `CallError` if the flags are at fault, rather than the compiler."""
        tail, place = ending.tail, Place(self.origin.name)
        if ending.status is None:
            status, errors = Status.HANG, [Diagnostic(f"iree-compile did not end within {self.seconds:g} s", place)]
        elif ending.signal:
            message = f"iree-compile crashed ({signal.strsignal(ending.signal)}){cause_of_crash(tail)}"
            status, errors = Status.CRASH, [Diagnostic(message, place)]
        else:
            self._check_flags(*more)
            status, errors = Status.FAILED, list(messages_in(tail, self.origin))
            errors = errors or [Diagnostic(f"iree-compile failed: {_last_words(ending)}", place)]
        return StageResult("iree-compile", status, "", tuple(errors))

    def _check_flags(self, *more: str) -> None:
        """Another program fails too if they are."""
        quiet = [each for each in more if not _OURS_TO_SET.match(each)]
        ending = self.run(self.saved("trivial", _TRIVIAL), self.scratch / "trivial.out", *quiet)
        if ending.status:
            messages = [each.message for each in messages_in(ending.tail, self.origin) if each.severity == "error"]
            first_line = tidy(ending.tail.strip().partition("\n")[0].removeprefix("iree-compile: "))
            raise CallError(f"iree-compile refuses these flags: {messages[0] if messages else first_line}")

    def unfinished_pass(self) -> tuple[str, str]:
        """The innermost pass that starts and does not end well, and the kernel that it works on."""
        ending, running = self.run(self.program, self.scratch / "traced.out", *_TRACING), list[tuple[str, str]]()
        for dump in log_dumps(text_blocks(ending.errors), "") if ending.status != 0 else ():
            if dump.has_failed:
                break
            if dump.moment == "Before":
                running.append((pass_name(dump.title), kind_and_name(dump.source.text.partition("\n")[2])[1]))
            else:
                running = running[:-1]
        kernels = [symbol for _, symbol in running if "_dispatch_" in symbol]
        return running[-1][0] if running else "", kernels[-1] if kernels else ""


def _last_words(ending: Ending) -> str:
    return tidy(ending.tail.strip().rpartition("\n")[2]) or f"exit status {ending.status}"
