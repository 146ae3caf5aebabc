"""A faster way through xDSL's lexer: one regular expression per token, and tokens that know their text."""

import re
import unicodedata
from typing import Any

from xdsl.parser import Parser, UnresolvedOperand
from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Input, Span, Token
from xdsl.utils.mlir_lexer import (
    KIND_BY_PUNCTUATION_SPELLING,
    MLIRLexer,
    MLIRToken,
    MLIRTokenKind,
    PunctuationSpelling,
    StringLiteral,
)

BLANKS = r"\s*+(?://[^\n]*+\s*+)*+"

_SUFFIX = r"(?:[0-9]+|[a-zA-Z$._-][\w$.-]*)"
_PATTERNS = {
    None: r"->|\{-\#|\#-\}|[-:,(){}\[\]<>=+/*?|]",
    MLIRTokenKind.BARE_IDENT: r"[a-zA-Z_][\w$.]*",
    MLIRTokenKind.PERCENT_IDENT: "%" + _SUFFIX,
    MLIRTokenKind.FLOAT_LIT: r"[0-9]+\.[0-9]*(?:[eE][+-]?[0-9]+)?",
    MLIRTokenKind.INTEGER_LIT: r"0x[0-9a-fA-F]+|[0-9]+",
    MLIRTokenKind.EXCLAMATION_IDENT: "!" + _SUFFIX,
    MLIRTokenKind.HASH_IDENT: r"\#" + _SUFFIX,
    MLIRTokenKind.AT_IDENT: r"@[a-zA-Z_][\w$.]*",
    MLIRTokenKind.CARET_IDENT: r"\^" + _SUFFIX,
    MLIRTokenKind.STRING_LIT: '"',
}
_KIND_OF_GROUP = (None, *_PATTERNS)
_match_token = re.compile(f"{BLANKS}(?:{'|'.join(f'({pattern})' for pattern in _PATTERNS.values())})", re.ASCII).match
_match_odd_character = re.compile(f"{BLANKS}([^ -~])", re.ASCII).match


class _ShortToken(Token[MLIRTokenKind, str]):
    """A token that stores its text, and makes its span only when asked."""

    text: str = ""  # pyright: ignore[reportIncompatibleMethodOverride]

    def __init__(self, kind: MLIRTokenKind, text: str, end: int, source: Input[str]) -> None:
        self.kind = kind
        self.text = text  # pyright: ignore[reportIncompatibleMethodOverride]
        self._end = end
        self._source = source

    @property
    def span(self) -> Span[str]:  # pyright: ignore[reportIncompatibleVariableOverride]
        return _span(Span, self._end - len(self.text), self._end, self._source)


def _span(kind: type[Span[str]], start: int, end: int, source: Input[str]) -> Span[str]:
    span = object.__new__(kind)
    fields = span.__dict__
    fields["start"], fields["end"], fields["input"] = start, end, source
    return span


class IreeLexer(MLIRLexer):
    # xDSL's expression backtracks exponentially on a string that is not closed.
    _unescaped_characters_regex = re.compile(r'"(?:[^"\\\n\v\f]++|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*+"')

    def lex(self) -> MLIRToken:
        found = _match_token(self.input.content, self.pos)
        if found is None:
            self._refuse_odd_character()
            return super().lex()
        group: Any = found.lastindex
        text = found[group]
        if text == '"':
            return self._lex_string(found.end() - 1)
        self.pos = end = found.end()
        return _ShortToken(_KIND_OF_GROUP[group] or KIND_BY_PUNCTUATION_SPELLING[text], text, end, self.input)

    def _refuse_odd_character(self) -> None:
        """xDSL would take a letter that MLIR refuses, and quote a character that cannot be seen."""
        if found := _match_odd_character(self.input.content, self.pos):
            name = unicodedata.name(found[1], "control character").lower()
            message = f"unexpected character U+{ord(found[1]):04X} ({name}); outside strings and comments, IR is ASCII"
            raise ParseError(Span(*found.span(1), self.input), message)

    def _lex_string(self, start: int) -> MLIRToken:
        """A string can be most of the file, so it is searched in place and never copied."""
        content = self.input.content
        end = content.find('"', start + 1) + 1
        if not end or any(content.find(character, start, end) >= 0 for character in "\\\n\v\f"):
            return super().lex()
        self.pos = end
        return Token(MLIRTokenKind.STRING_LIT, _span(StringLiteral, start, end, self.input))


class QuickTokens(Parser):
    """The steps that the parser takes most often, each in one call."""

    @property
    def pos(self) -> int:
        token = self._parser_state.current_token
        return token._end - len(token.text) if type(token) is _ShortToken else token.span.start

    def _parse_optional_token(self, expected_kind: MLIRTokenKind) -> MLIRToken | None:
        state = self._parser_state
        token = state.current_token
        if token.kind is not expected_kind:
            return None
        state.current_token = state.lexer.lex()
        return token

    def parse_optional_characters(self, text: str) -> str | None:
        state = self._parser_state
        if state.current_token.text != text:
            return None
        state.current_token = state.lexer.lex()
        return text

    def parse_characters(self, text: str, context_msg: str = "") -> str:
        return self.parse_optional_characters(text) or super().parse_characters(text, context_msg)

    def parse_unresolved_operand(self, msg: str = "operand expected") -> UnresolvedOperand:
        state = self._parser_state
        token, lexer = state.current_token, state.lexer
        is_whole = lexer.input.content.startswith((",", ")", "]", "}", "[", " :", " for ", " as "), lexer.pos)
        if token.kind is not MLIRTokenKind.PERCENT_IDENT or not is_whole:
            return super().parse_unresolved_operand(msg)
        state.current_token = lexer.lex()
        return UnresolvedOperand(token.span, 0)

    def parse_optional_keyword(self, keyword: str) -> str | None:
        state = self._parser_state
        token = state.current_token
        if token.kind is not MLIRTokenKind.BARE_IDENT or token.text != keyword:
            return None
        state.current_token = state.lexer.lex()
        return keyword

    def parse_optional_punctuation(self, punctuation: PunctuationSpelling) -> PunctuationSpelling | None:
        state = self._parser_state
        if state.current_token.kind is not KIND_BY_PUNCTUATION_SPELLING[punctuation]:
            return None
        state.current_token = state.lexer.lex()
        return punctuation

    def parse_punctuation(self, punctuation: PunctuationSpelling, context_msg: str = "") -> PunctuationSpelling:
        state = self._parser_state
        if state.current_token.kind is not KIND_BY_PUNCTUATION_SPELLING[punctuation]:
            self.raise_error(f"Expected '{punctuation}'{context_msg}")
        state.current_token = state.lexer.lex()
        return punctuation
