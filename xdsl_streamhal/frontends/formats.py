"""Telling the programs that take an importer, and what one gives. Every run imports this, so it stays light."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from xdsl_streamhal.diagnostics import IRError
from xdsl_streamhal.sources import Source

if TYPE_CHECKING:
    from xdsl_streamhal.data.elements import Array
    from xdsl_streamhal.frontends.places import Origin

_DIALECTS = ("torch", "torch_c", "tm_tensor", "tosa", "stablehlo", "vhlo", "chlo", "ml_program")
_NAMES = "|".join(_DIALECTS)
# It starts with the dot, which makes the search through large constants fast.
_MENTION = re.compile(r"\.(?:" + "|".join(rf"(?<={each}\.)" for each in _DIALECTS) + ")")
# Comments and strings are matched to be passed over. An attribute's or a resource's name is told by what follows it.
_FOREIGN = re.compile(
    rf"""//.*
    | "({_NAMES})\.[\w.]+"\s*\(\s*[%)]
    | "[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"
    | !(torch)\.
    | (?<![\w.$@%\#!^<-])({_NAMES})\.[\w.]++(?![ \t]*[=,:}}])""",
    re.VERBOSE,
)


def foreign_dialect(text: str) -> str | None:
    """The first dialect in the text that takes an importer."""
    if not _MENTION.search(text):
        return None
    return next((found[found.lastindex] for found in _FOREIGN.finditer(text) if found.lastindex), None)


class MissingExtraError(IRError):
    """The input is in a format that only the extra `iree` reads."""


@dataclass(frozen=True, kw_only=True)
class ImportedSource(Source):
    """Linalg on tensors, with the locations that lead back to `origin`."""

    origin: Origin
    weights: Mapping[str, Array] = field(default_factory=dict, repr=False, compare=False)
    unsigned_results: Sequence[int] = ()
    """Those of a model's function, which the importer makes signless."""

    def split(self, separator: re.Pattern[str]) -> list[Source]:
        return [self]
