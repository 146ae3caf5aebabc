"""A module spells the same few types and attributes over and over. Each spelling is parsed once and then shared."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

from xdsl.ir import Attribute, TypeAttribute
from xdsl.parser import Parser

from xdsl_streamhal.upstream.parser.lexer import BLANKS

_Parsed = TypeVar("_Parsed", bound=Attribute)

_LONGEST_SPELLING = 2000


def _bracketed(opening: str, closing: str, depth: int) -> str:
    nested = f"|{_bracketed(opening, closing, depth - 1)}" if depth else ""
    return rf'{opening}(?:[^{opening}{closing}"\n-]++|->?+|"[^"\\\n]*+"{nested})*+{closing}'


# These only guess where a spelling ends. A guess is remembered if xDSL's parser stops at the same place.
_ANGLED, _LISTED = _bracketed("<", ">", 3), _bracketed(r"\[", r"\]", 2)
_TYPE = rf"!?[a-z][\w.]*+(?:{_ANGLED}|(?![$-]|\s*<))"
_match_type = re.compile(_TYPE).match
_match_attribute = re.compile(
    rf"(?:-?[0-9][\w.+-]*+|dense{_ANGLED}) : {_TYPE}|(?:(?:affine_map|array|\#[\w.]++){_ANGLED}|{_LISTED})(?!\s*:)"
).match
_skip_blanks: Callable[[str, int], Any] = re.compile(BLANKS).match


class SharedSpellings(Parser):
    @cached_property
    def _known_spellings(self) -> dict[str, Any]:
        return {}

    def parse_optional_type(self) -> TypeAttribute | None:
        return self._parse_once(_match_type, Parser.parse_optional_type)

    def parse_optional_attribute(self) -> Attribute | None:
        return self._parse_once(_match_attribute, Parser.parse_optional_attribute)

    def _parse_once(
        self,
        guess_spelling: Callable[[str, int, int], re.Match[str] | None],
        parse: Callable[[Parser], _Parsed | None],
    ) -> _Parsed | None:
        state = self._parser_state
        content, start = state.lexer.input.content, self.pos
        guess = guess_spelling(content, start, start + _LONGEST_SPELLING)
        if guess is None:
            return parse(self)
        known = self._known_spellings
        if (attribute := known.get(guess[0])) is not None:
            state.lexer.pos = guess.end()
            state.current_token = state.lexer.lex()
            return attribute
        attribute = parse(self)
        if attribute is not None and self.pos == _skip_blanks(content, guess.end()).end():
            known[guess[0]] = attribute
        return attribute
