"""The errors of an exported program. Each is a place and a cause, so that each text is stored once."""

from __future__ import annotations

from dataclasses import replace
from pathlib import PurePath

from xdsl_streamhal.codegen.cpu.llvm.builder import Function, Module, Value
from xdsl_streamhal.codegen.cpu.llvm.types import I8, I32, PTR, VOID
from xdsl_streamhal.diagnostics import Diagnostic, Place

_MAX_TEXT_BYTES = 400


def opening(place: Place | None, severity: str = "error") -> str:
    """A file goes by its name alone, so that the object says nothing of the machine that made it."""
    return f"{replace(place, file=PurePath(place.file).name)}: {severity}: " if place else f"{severity}: "


def parts_of(error: Diagnostic) -> tuple[str, str]:
    notes = (f"\n{opening(note.place, note.severity)}{note.message}" for note in error.notes)
    return opening(error.place), "".join((error.message, *notes))


class Messages:
    def __init__(self, module: Module) -> None:
        self._module, self._texts, self._offsets = module, bytearray(), dict[str, int]()
        self._longest = [0, 0]

    @property
    def buffer_bytes(self) -> int:
        """What the longest error needs."""
        return sum(self._longest) + 1

    def offset(self, text: str, is_cause: bool) -> int:
        data = text.replace("\0", " ").encode(errors="replace")[:_MAX_TEXT_BYTES]
        self._longest[is_cause] = max(self._longest[is_cause], len(data))
        if text not in self._offsets:
            self._offsets[text] = len(self._texts)
            self._texts += data + b"\0"
        return self._offsets[text]

    def at(self, offset: Value) -> Value:
        return offset.function.address_of("@texts").offset(offset)

    def place(self, function: Function, text: str) -> Value:
        return self.at(function.constant(self.offset(text, False), I32))

    def cause(self, function: Function, text: str) -> Value:
        return self.at(function.constant(self.offset(text, True), I32))

    def report(self, program: Value, place: Value, cause: Value) -> None:
        program.function.call("report", VOID, program, place, cause)

    def finish(self, buffer_word: int) -> None:
        """Writes the texts, and the function that puts two of them into an instance's buffer."""
        self._module.constant_bytes(bytes(self._texts), "texts")
        function = self._module.function("report", VOID, PTR, PTR, PTR)
        program, *texts = function.parameters
        end = function.variable(program.word(buffer_word))
        for text in texts:
            cursor = function.variable(text)
            with function.repeat() as copied:
                end.get().store(character := cursor.get().load(I8))
                function.jump_if(character.equals(0), copied)
                for each in (cursor, end):
                    each.set(each.get().offset(1))
