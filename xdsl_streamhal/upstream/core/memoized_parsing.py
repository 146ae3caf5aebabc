"""A module spells the same few types and attributes over and over. Each spelling is parsed once and then shared."""

import re
from collections.abc import Callable
from typing import Any

from xdsl.ir import Attribute
from xdsl.parser import AttrParser

from xdsl_streamhal.upstream.core.lexer import BLANKS
from xdsl_streamhal.upstream.patching import method_of, side_table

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

_stock_parse_type = AttrParser.parse_optional_type
_stock_parse_attribute = AttrParser.parse_optional_attribute


@method_of(AttrParser)
def parse_optional_type(self: AttrParser) -> Attribute | None:
    return _parse_once(self, _match_type, _stock_parse_type)


@method_of(AttrParser)
def parse_optional_attribute(self: AttrParser) -> Attribute | None:
    return _parse_once(self, _match_attribute, _stock_parse_attribute)


def _parse_once(
    parser: AttrParser,
    guess_spelling: Callable[[str, int, int], re.Match[str] | None],
    parse: Callable[[AttrParser], Attribute | None],
) -> Attribute | None:
    state = parser._parser_state
    content, start = state.lexer.input.content, state.current_token.span.start
    guess = guess_spelling(content, start, start + _LONGEST_SPELLING)
    if guess is None:
        return parse(parser)
    known = side_table(parser, "_known_spellings")
    if (attribute := known.get(guess[0])) is not None:
        state.lexer.pos = guess.end()
        state.current_token = state.lexer.lex()
        return attribute
    attribute = parse(parser)
    if attribute is not None and parser.pos == _skip_blanks(content, guess.end()).end():
        known[guess[0]] = attribute
    return attribute
