"""Finding and calling the programs of the extra `iree`, with their failures as errors at the user's lines."""

from __future__ import annotations

import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib import metadata
from pathlib import Path

from xdsl_streamhal.diagnostics import Diagnostic, IRError, Place
from xdsl_streamhal.frontends.formats import MissingExtraError
from xdsl_streamhal.frontends.places import Origin

COMPILER = "iree-base-compiler"

_TO_LINALG = (
    "--compile-to=input",
    "--iree-input-demote-f64-to-f32=false",
    "--iree-input-demote-i64-to-i32=false",
)
_PRINTING = ("--mlir-print-debuginfo", "--mlir-print-op-on-diagnostic=false", "--mlir-disable-threading")
_MESSAGE = re.compile(r"^(?:(.*?):(\d+)(?::(\d+))?: )?(error|note): (.*)", re.MULTILINE)
_CAUSE_OF_CRASH = re.compile(r"^.*(?:Assertion|LLVM ERROR|UNREACHABLE|terminate called|what\(\)).*", re.MULTILINE)
_NOT_LEGALIZED = re.compile(r"failed to legalize operation '([^']*)'")
_OPERATOR = re.compile(r'"torch\.operator"\([^)]*\) <\{name = "([^"]*)"')
_MOST_MESSAGES = 5
_LONGEST_MESSAGE = 400


def _missing_extra(what: str, name: str) -> MissingExtraError:
    message = f"reading {what} needs the extra 'iree': pip install 'xdsl-streamhal[iree]'"
    return MissingExtraError(Diagnostic(message, Place(name, 1, 1)))


def versions(what: str, name: str, *packages: str) -> list[str]:
    """Those of the packages that reading the file `name` needs."""
    try:
        return [metadata.version(each) for each in packages]
    except metadata.PackageNotFoundError:
        raise _missing_extra(what, name) from None


def to_linalg(program: bytes, origin: Origin, *flags: str) -> str:
    """IREE's input phase, with the location of each op."""
    return _run([_tool("iree-compile", origin), "-", *_TO_LINALG, *_PRINTING, *flags], program, origin).decode()


def to_text(bytecode: bytes, origin: Origin) -> str:
    return _run([_tool("iree-opt", origin), "-", "--mlir-print-op-on-diagnostic=false"], bytecode, origin).decode()


def run_script(script: str, data: bytes, origin: Origin, *words: str | Path) -> bytes:
    # With -P, no file of the current folder stands in for a package.
    return _run([sys.executable, "-P", "-m", f"{__package__}.{script}", *words], data, origin)


def _tool(name: str, origin: Origin) -> str:
    """The package's own program. Importing the package to ask for it would load a second LLVM into this process."""
    folder = metadata.distribution(COMPILER).locate_file("iree/compiler/_mlir_libs")
    if path := shutil.which(name, path=str(folder)):
        return path
    raise _missing_extra("this format", origin.name)


def _run(words: list[str | Path], data: bytes, origin: Origin) -> bytes:
    settings = {"LLVM_DISABLE_SYMBOLIZATION": "1", "PYTHONIOENCODING": "utf-8", "PYTHONPATH": os.pathsep.join(sys.path)}
    try:
        done = subprocess.run(words, input=data, capture_output=True, env=os.environ | settings, check=False)
    except OSError as error:
        raise IRError(Diagnostic(f"cannot start IREE's importer: {error.strerror}", Place(origin.name))) from None
    if done.returncode:
        raise IRError(*_failure(done.stderr.decode(errors="replace"), done.returncode, origin))
    return done.stdout


def messages_in(output: str, origin: Origin, reworded: Callable[[str], str] = str) -> Iterator[Diagnostic]:
    for file, line, column, severity, text in _MESSAGE.findall(output)[:_MOST_MESSAGES]:
        yield Diagnostic(tidy(reworded(text)), origin.place(file, int(line or 0), int(column or 1)), severity)


def cause_of_crash(output: str) -> str:
    """With a colon before it, if the output shows one."""
    return "".join(f": {tidy(each)}" for each in _CAUSE_OF_CRASH.findall(output)[-1:])


def _failure(output: str, status: int, origin: Origin) -> Iterator[Diagnostic]:
    messages = list(messages_in(output, origin, _reworded))
    for each in messages:
        yield replace(each, message="cannot import this: " * (each.severity == "error") + each.message)
    if status < 0:
        cause = cause_of_crash(output)
        yield Diagnostic(f"IREE's importer crashed ({signal.strsignal(-status)}){cause}", Place(origin.name))
    elif not messages:
        cause = tidy(output.strip().rpartition("\n")[2]) or f"exit status {status}"
        yield Diagnostic(f"IREE's importer failed: {cause}", Place(origin.name))


def _reworded(message: str) -> str:
    if not (found := _NOT_LEGALIZED.match(message)):
        return message
    operator = _OPERATOR.search(message)
    return f"IREE's importer does not cover this use of '{operator[1] if operator else found[1]}'"


def tidy(message: str) -> str:
    """A message may quote a whole op, or names with control characters."""
    shown = "".join(each if each.isprintable() else " " for each in message[:_LONGEST_MESSAGE]).strip()
    return shown + "..." * (len(message) > _LONGEST_MESSAGE)
