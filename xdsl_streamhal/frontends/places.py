"""From the locations in imported IR back to the lines of what the user gave."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property

from xdsl.dialects.builtin import ArrayAttr, FileLineColLoc, IntAttr, LocationAttr, ModuleOp, StringAttr, UnknownLoc
from xdsl.ir import Attribute, ParametrizedAttribute
from xdsl.utils.lexer import Input

from xdsl_streamhal.diagnostics import Place, with_position
from xdsl_streamhal.sources import Source

_GIVEN = "<stdin>"
"""What IREE calls the program that we hand it."""
_LOCATION = re.compile(r'(#loc\d*)|"([^"\n]*)":(\d+):(\d+)')


class Origin:
    """The text that a user can look at: the source itself, or the list of a model's nodes."""

    def __init__(self, source: Source) -> None:
        self.name, self._line_offset = source.name, source.line_offset
        self._input = Input(source.text, source.name)

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(each.end() for each in re.finditer("\n", self._input.content))]

    def _offset(self, file: str, line: int, column: int) -> int | None:
        if file != _GIVEN or not 0 < line <= len(self._line_starts):
            return None
        return min(self._line_starts[line - 1] + max(column, 1) - 1, len(self._input.content))

    def place(self, file: str, line: int, column: int) -> Place:
        """A source that has locations of its own makes IREE name those."""
        if (offset := self._offset(file, line, column)) is not None:
            return Place.at_offset(self._input, offset, self._line_offset)
        return Place(file, line, column) if line and file != _GIVEN else Place(self.name)

    def place_of_line(self, imported: str, line: int) -> Place:
        """Where a line of the imported text came from, for text that does not parse."""
        found = _LOCATION.search(imported.split("\n", max(line, 1) - 1)[-1])
        while found and found[1]:
            definition = re.search(rf"^{found[1]} = (.*)", imported, re.MULTILINE)
            found = definition and _LOCATION.search(definition[1])
        return self.place(found[2], int(found[3]), int(found[4])) if found else Place(self.name)

    def adopt(self, module: ModuleOp) -> None:
        """Makes the ops report their lines here, and not those of the imported text, which nobody sees."""
        for op in module.walk():
            op.location = self._location(op.location)
        # Without an excerpt: the first line, such as a model's first node, has no part in an error about the whole.
        module.location = FileLineColLoc(StringAttr(self.name), IntAttr(1 + self._line_offset), IntAttr(1))

    def _location(self, location: LocationAttr) -> LocationAttr:
        found = next(_file_locations(location), None)
        if found is None:
            return UnknownLoc()
        offset = self._offset(found.filename.data, found.line.data, found.column.data)
        if offset is None:
            return FileLineColLoc(found.filename, found.line, found.column)
        own = FileLineColLoc(StringAttr(self.name), IntAttr(found.line.data + self._line_offset), found.column)
        return with_position(own, self._input, offset, self._line_offset)


def _file_locations(location: Attribute) -> Iterator[FileLineColLoc]:
    if isinstance(location, FileLineColLoc):
        yield location
    elif isinstance(location, ParametrizedAttribute | ArrayAttr):
        for part in location.data if isinstance(location, ArrayAttr) else location.parameters:
            yield from _file_locations(part)
