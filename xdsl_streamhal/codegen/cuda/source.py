"""C++ text: safe names, nested statements, and the helpers that they use."""

from __future__ import annotations

import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from xdsl_streamhal.codegen.keywords import KEYWORDS

WORD = re.compile(r"\b[A-Za-z_]\w*")
_INNERMOST_BRACKETS = re.compile(r"\([^][(){}]*\)|\[[^][(){}]*]|{[^][(){}]*}|<\w+>")
_NAME_OR_LITERAL = re.compile(r"-?(?:[\w.]*|[\d.]+e[-+]\d+f?)")
_MAX_NAME_LENGTH = 48
_LINE_WIDTH = 116

_TAKEN = (*KEYWORDS, "assert", "errno", "i386", "math_errhandling", "stderr", "stdin", "stdout", "uint2", "uint4")


class Refusal(Exception):
    """The op that is being written has no form in CUDA."""


def operand(expression: str) -> str:
    """The expression in a form that no binary operator beside it can take apart."""
    outside, count = expression, 1
    while count:
        outside, count = _INNERMOST_BRACKETS.subn("", outside)
    return expression if _NAME_OR_LITERAL.fullmatch(outside) else f"({expression})"


@cache
def _helpers() -> list[tuple[set[str], str]]:
    """The names that each defines, and its text. A helper uses only earlier ones."""
    paragraphs = (files(__package__ or "") / "helpers.cuh").read_text("utf-8").strip().split("\n\n")[1:]
    return [(set(WORD.findall(names)), text) for names, text in (each.split("\n", 1) for each in paragraphs)]


def helpers_for(code: str) -> str:
    used, chosen = set(WORD.findall(code)), []
    for names, text in reversed(_helpers()):
        if names & used:
            chosen.append(text + "\n" * (1 + ("\n" in text)))
            used.update(WORD.findall(re.sub("//.*", "", text)))
    return re.sub(r"(?m)^((?:using|constexpr) .*\n)(?!using|constexpr)", r"\1\n", "".join(reversed(chosen)))


class Names:
    """Hands out identifiers. They are in lower case, which keeps them apart from nearly all macros and from CUDA's."""

    def __init__(self, *reserved: str) -> None:
        helpers = (name for names, _ in _helpers() for name in names)
        self._next_suffix = dict.fromkeys([*_TAKEN, *helpers, *reserved], 0)

    def claim(self, wanted: str | None, suffix: str = "") -> str:
        stem = "_".join(re.findall("[a-z0-9]+", (wanted or "").lower()[:_MAX_NAME_LENGTH]))
        name = stem = (stem if stem[:1].isalpha() else f"v{stem}") + suffix
        while name in self._next_suffix or name == "v":
            number = self._next_suffix[stem] = self._next_suffix.get(stem, 0) + 1
            name = f"{stem}{'_' * (stem != 'v')}{number}"
        self._next_suffix[name] = 0
        return name


class _Statement(NamedTuple):
    text: str
    depth: int
    defines: str | None


class Statements:
    """The statements of a function."""

    def __init__(self) -> None:
        self._statements: list[_Statement] = []
        self._depth = 1

    def add(self, text: str, defines: str | None = None) -> None:
        """A statement whose only effect is on the variable `defines` is dropped if nothing needs that."""
        self._statements.append(_Statement(text, self._depth, defines))

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        if head.startswith("else"):
            self._statements.pop()
            head = "} " + head
        self.add(head + " {")
        self._depth += 1
        yield
        self._depth -= 1
        self.add("}")

    def __str__(self) -> str:
        needs: defaultdict[str | None, set[str]] = defaultdict(set)
        for each in self._statements:
            needs[each.defines].update(WORD.findall(each.text))
        needed: set[str | None] = set()
        pending: list[str | None] = [None]
        while pending:
            if (name := pending.pop()) not in needed:
                needed.add(name)
                pending += needs.get(name, ())
        kept = (each for each in self._statements if each.defines in needed)
        return "".join(_laid_out(line, each.depth) for each in kept for line in each.text.split("\n"))


def _laid_out(line: str, depth: int) -> str:
    indent = "  " * depth
    if len(indent + line) <= _LINE_WIDTH:
        return f"{indent}{line}\n"
    options = {"initial_indent": indent, "subsequent_indent": indent + "    "}
    return textwrap.fill(line, _LINE_WIDTH, break_long_words=False, break_on_hyphens=False, **options) + "\n"  # pyright: ignore
