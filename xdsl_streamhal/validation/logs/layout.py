"""Finds the parts of a dump by the way MLIR lays them out, which is a hundred times quicker than parsing it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from xdsl_streamhal.diagnostics import Diagnostic, IRError, Place
from xdsl_streamhal.sources import COMPILER_MESSAGE, Source
from xdsl_streamhal.upstream.parser.limits import DEEPEST_NESTING, LARGEST_ALIAS_GROWTH

_START_OF_OP = re.compile(r'\n(?=["a-z])')
_MESSAGE = re.compile(f"\n{COMPILER_MESSAGE}")
_ALIAS = re.compile(r"\n([#!][\w$.-]+) = (.*(?:\n[ \]].*)*)")
_STRING_OR_ALIAS = re.compile(r'"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"|[#!][A-Za-z_][\w$-]*+(?![.<])')
_RESOURCE = re.compile(r'\n +("[^"\n]*"|[\w$.-]+): "0x')
_FIRST_LINE = re.compile(r' *"?(?:builtin\.)?([a-z_][\w.]*)"?(?: (?:public|private|nested))?(?: @("[^"]*"|[\w$.-]+))?')
_GENERIC_NAME = re.compile(r'\bsym_name = ("[^"]*")')
_LONGEST_LOCATION = 2000
_GROWTH_PER_CHARACTER = 200


class CutOffError(Exception):
    """The text ends in the middle of a dump."""


@dataclass(frozen=True)
class Contents:
    op: Source
    """With the aliases written out, each on the line of its use."""
    resources: dict[str, str]
    """The text of each blob, by its name as it is spelled."""


def contents_of(dump: Source) -> Contents:
    text = f"\n{dump.text}"
    if not (first := _START_OF_OP.search(text)):
        raise CutOffError
    start = first.end()
    stop = message.start() if (message := _MESSAGE.search(text, start)) else len(text)
    metadata = found if (found := text.find("\n{-#", start, stop)) >= 0 else stop
    end = _end_of_op(text, start, metadata)
    if metadata < stop and text.find("\n#-}", metadata) < 0:
        raise CutOffError
    definitions = [*_ALIAS.finditer(text, 0, start), *_ALIAS.finditer(text, end, metadata)]
    aliases, place = {each[1]: each[2] for each in definitions}, Place(dump.name, dump.line_offset + 1, 1)
    op = _expanded(text[start:end], aliases, place) if aliases else text[start:end]
    if "loc(#loc" in op:
        raise CutOffError
    blobs = {
        each[1]: text[each.end() - 3 : text.find('"', each.end()) + 1]
        for each in _RESOURCE.finditer(text, metadata, stop)
    }
    return Contents(Source(op, dump.name, dump.line_offset + text.count("\n", 0, start) - 1), blobs)


def _end_of_op(text: str, start: int, stop: int) -> int:
    end = found if (found := text.find("\n", start)) >= 0 else len(text)
    line = text[start:end].rstrip()
    if not line.endswith(("{", "[")) and (found >= 0 or line.endswith("}")):
        return end
    if (closing := text.rfind("\n}" if line.endswith("{") else "\n]", start, stop)) < 0:
        raise CutOffError
    return found if (found := text.find("\n", closing + 1)) >= 0 else len(text)


def _expanded(text: str, aliases: dict[str, str], place: Place) -> str:
    written_out: dict[str, str] = {}
    room = LARGEST_ALIAS_GROWTH + _GROWTH_PER_CHARACTER * (len(text) + sum(map(len, aliases.values())))

    def expand(match: re.Match[str], depth: int = 0) -> str:
        nonlocal room
        if (name := match[0])[0] == '"':
            return name
        if name in aliases:
            value = aliases.pop(name).replace("\n", " ").rstrip()
            is_location = value.startswith("loc(") and value.endswith(")")
            if depth < DEEPEST_NESTING:
                value = _STRING_OR_ALIAS.sub(lambda inner: expand(inner, depth + 1), value)
            elif not is_location:
                raise IRError(Diagnostic(f"aliases are nested more than {DEEPEST_NESTING} deep", place))
            # Real locations share their parts many times over.
            is_too_long = depth == DEEPEST_NESTING or len(value) > _LONGEST_LOCATION
            written_out[name] = value if not is_location else "unknown" if is_too_long else value[4:-1]
        if (room := room - len(value := written_out.get(name, name))) < 0:
            raise IRError(Diagnostic("the aliases of this dump expand to too much text", place))
        return value

    return _STRING_OR_ALIAS.sub(expand, text)


def kind_and_name(text: str) -> tuple[str, str]:
    """Of the op that starts the text: `util.func` and `main`, or `module` and nothing."""
    line = text[: found if (found := text.find("\n")) >= 0 else len(text)]
    if not (first := _FIRST_LINE.match(line)):
        return "", ""
    generic = _GENERIC_NAME.search(line) if line.lstrip().startswith('"') else None
    return first[1], (generic[1] if generic else first[2] or "").strip('"')


def split_body(op: Source) -> tuple[str, list[Source]] | None:
    """The first and the last line of an op, and the ops between them. None unless MLIR has indented them."""
    text = op.text
    first, last, indent = text.find("\n"), text.rfind("\n"), len(text) - len(text.lstrip(" "))
    if first < 0 or not text[:first].rstrip().endswith("{"):
        return None
    if re.compile(rf"\n {{0,{indent + 1}}}[^\s\]^]").search(text, first, last):
        return None
    starts = [each.start() + 1 for each in re.compile(rf"\n {{{indent + 2}}}[^\s}}^/]").finditer(text, first, last)]
    body = list(_parts(op, starts, last + 1))
    if text[first : starts[0] if starts else last].strip() not in ("", "^bb0:"):
        return None
    is_sound = all("." in (kind := kind_and_name(each.text)[0]) or kind == "module" for each in body)
    return (text[:first] + text[last:], body) if is_sound else None


def _parts(op: Source, starts: list[int], end: int) -> Iterator[Source]:
    lines, counted = 0, 0
    for start, stop in zip(starts, [*starts[1:], end], strict=False):
        lines, counted = lines + op.text.count("\n", counted, start), start
        yield op.part(start, stop - 1, lines)
