"""Errors and notes at source lines."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from xdsl.dialects.builtin import FileLineColLoc, LocationAttr
from xdsl.ir import Operation
from xdsl.utils.exceptions import DiagnosticException
from xdsl.utils.lexer import Input

_POSITION = "_streamhal_position"
_EXCERPT_WIDTH = 160

_LocationT = TypeVar("_LocationT", bound=LocationAttr)


@dataclass(frozen=True)
class Place:
    """A file, and where known a line and column in it, with the text around them."""

    file: str
    line: int = 0
    column: int = 0
    excerpt: str = ""
    caret: int = 0
    """The index in `excerpt` that `column` points at."""

    @staticmethod
    def at_offset(source: Input[Any], offset: int, line_offset: int = 0) -> Place:
        start, end = source.get_start_of_line(offset), source.get_end_of_line(offset)
        line = source.content.count(source.newline, 0, start) + 1 + line_offset
        # A line can hold megabytes of constants: show only the part around the column.
        first = start if offset - start < _EXCERPT_WIDTH * 3 // 4 else offset - _EXCERPT_WIDTH // 2
        last = min(end, first + _EXCERPT_WIDTH)
        before = ("..." if first > start else "") + _printable(source.content[first:offset])
        after = _printable(source.content[offset:last]) + ("..." if last < end else "")
        return Place(source.name, line, offset - start + 1, (before + after).rstrip(), len(before))

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}" if self.line else self.file


def _printable(text: str | bytes) -> str:
    """The text without control characters, which a terminal would obey."""
    decoded = text if isinstance(text, str) else text.decode(errors="replace")
    return "".join(character if character.isprintable() else " " for character in decoded)


def with_position(location: _LocationT, source: Input[Any], offset: int, line_offset: int = 0) -> _LocationT:
    """A copy of `location` that also knows where its op stands in the parsed text.

    The copy compares and prints like the original. Whoever hands `op.location` on hands the position on too.
    """
    positioned = object.__new__(type(location))
    vars(positioned).update(vars(location))
    vars(positioned)[_POSITION] = (source, offset, line_offset)
    return positioned


def has_position(location: LocationAttr) -> bool:
    return _POSITION in vars(location)


def place_of(op: Operation | None) -> Place | None:
    """Where the op, or else the nearest op around it, stands in the user's file."""
    while op is not None:
        location = op.location
        if position := vars(location).get(_POSITION):
            return Place.at_offset(*position)
        if isinstance(location, FileLineColLoc):
            return Place(location.filename.data, location.line.data, location.column.data)
        op = op.parent_op()
    return None


def offset_of(op: Operation | None) -> int | None:
    """Where in the parsed text the op, or the one that it replaced, starts."""
    position = vars(op.location).get(_POSITION) if op else None
    return position[1] if position else None


def lines_of(ops: Iterable[Operation]) -> dict[Operation, int]:
    """The line of each op, or 0. For many ops this is much quicker than `place_of`, since it reads each text once."""
    lines = dict.fromkeys(ops, 0)
    positions = [(position, op) for op in lines if (position := vars(op.location).get(_POSITION))]
    counted: dict[int, tuple[int, int]] = {}
    for (source, offset, line_offset), op in sorted(positions, key=lambda each: each[0][1]):
        start, line = counted.get(id(source), (0, 1))
        line += source.content.count(source.newline, start, offset)
        counted[id(source)], lines[op] = (offset, line), line + line_offset
    return lines


def places_of(ops: Iterable[Operation]) -> dict[Operation, Place | None]:
    """Like `lines_of`, with the file and the column but without the text."""
    places: dict[Operation, Place | None] = {}
    for op, line in lines_of(ops).items():
        if position := vars(op.location).get(_POSITION):
            source, offset, _ = position
            places[op] = Place(source.name, line, offset - source.get_start_of_line(offset) + 1)
        else:
            places[op] = place_of(op)
    return places


@dataclass(frozen=True)
class Diagnostic:
    """One message, with the notes that explain it."""

    message: str
    place: Place | None = None
    severity: Literal["error", "note"] = "error"
    notes: tuple[Diagnostic, ...] = ()

    def with_notes(self) -> Iterator[Diagnostic]:
        yield self
        for note in self.notes:
            yield from note.with_notes()

    def __str__(self) -> str:
        lines = [f"{self.place or 'streamhal'}: {self.severity}: {self.message}"]
        if self.place and self.place.excerpt:
            lines += [self.place.excerpt, " " * self.place.caret + "^"]
        return "\n".join([*lines, *map(str, self.notes)])


def error_at(op: Operation | None, message: str, *notes: Diagnostic) -> Diagnostic:
    return Diagnostic(message, place_of(op), "error", notes)


def note_at(op: Operation | None, message: str) -> Diagnostic:
    return Diagnostic(message, place_of(op), "note")


class StreamHalError(DiagnosticException):
    """The base of every error that this package raises. It carries one diagnostic or more."""

    exit_status = 1

    def __init__(self, *diagnostics: Diagnostic | str) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = tuple(Diagnostic(each) if isinstance(each, str) else each for each in diagnostics)

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a traceback through our code."""
        return [f"{type(self).__name__}: {self}"]


class IRError(StreamHalError):
    """The input cannot be read, or does not verify."""


class PassError(StreamHalError):
    """A pass refuses the IR."""


class ExecutionError(StreamHalError):
    """A program cannot run, or failed while it ran."""


class HazardError(ExecutionError):
    """A checking target found a race, or another fault that may go unnoticed on hardware."""


class UnsupportedError(ExecutionError):
    """The program holds something that the target cannot run. Nothing has run."""


class CallError(StreamHalError):
    """The call is wrong: an unknown function, pass or target, or inputs that do not fit."""

    exit_status = 2


class Fault(Exception):
    """An error that has no place yet. Whoever is at work on an op reports it at that op's line."""

    def __init__(self, message: str, *notes: Diagnostic) -> None:
        super().__init__(message)
        self.message = message
        self.notes = notes
