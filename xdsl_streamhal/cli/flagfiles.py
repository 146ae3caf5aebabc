"""`--flagfile=FILE`: flags from a file, one on each line, as IREE's tools read them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator

from xdsl_streamhal.diagnostics import CallError, Diagnostic, Place
from xdsl_streamhal.sources import read_source

FLAG = "--flagfile"


def expanded(words: Iterable[str], open_files: tuple[str, ...] = ()) -> Iterator[str]:
    """The words, with each file's flags in its place."""
    remaining = iter(words)
    for word in remaining:
        name, has_value, path = word.partition("=")
        if name != FLAG:
            yield word
        elif not (path := path if has_value else next(remaining, "")):
            raise CallError(f"{FLAG} needs a file")
        elif os.path.realpath(path) in open_files:
            raise CallError(Diagnostic("the flag file includes itself", Place(path)))
        else:
            yield from expanded(_flags_in(path), (*open_files, os.path.realpath(path)))


def _flags_in(path: str) -> Iterator[str]:
    source = read_source(path)
    for number, line in enumerate(map(str.strip, source.text.split("\n")), 1):
        if not line or line.startswith(("#", "//")):
            continue
        name, equals, value = line.partition("=")
        if not name.startswith("--") or len(name.split()) > 1:
            raise CallError(Diagnostic("expected one --flag=value on each line", Place(source.name, number, 1)))
        is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "\"'"
        yield name + equals + (value[1:-1] if is_quoted else value)
