"""Locations as MLIR prints them: aliases that are defined after their use, ranges, and fused ones with metadata."""

import re

from xdsl.dialects.builtin import FileLineColLoc, FusedLoc, IntAttr, LocationAttr, NameLoc, NoneAttr, StringAttr
from xdsl.parser import AttrParser
from xdsl.utils.mlir_lexer import MLIRTokenKind

from xdsl_streamhal.upstream.patching import method_of, side_table

_ALIAS_DEFINITION = re.compile(r"(#[\w$-]+)\s*=\s*(?=loc\()")

_stock_parse_location = AttrParser._parse_location


@method_of(AttrParser)
def _parse_location(self: AttrParser) -> LocationAttr:
    token = self._current_token
    if token.kind is MLIRTokenKind.HASH_IDENT and token.text not in self.attribute_aliases:
        return _parse_alias_ahead(self)
    if token.kind in (MLIRTokenKind.STRING_LIT, MLIRTokenKind.BYTES_LIT):
        return _parse_named_or_file_location(self)
    if self.parse_optional_keyword("fused"):
        metadata = NoneAttr()
        if self.parse_optional_punctuation("<"):
            metadata = self.parse_attribute()
            self.parse_punctuation(">")
        return FusedLoc(tuple(self.parse_comma_separated_list(self.Delimiter.SQUARE, self._parse_location)), metadata)
    return _stock_parse_location(self)


def _parse_named_or_file_location(parser: AttrParser) -> LocationAttr:
    raw_name = parser.parse_optional_bytes_literal()
    name = StringAttr(parser.parse_str_literal() if raw_name is None else raw_name.decode(errors="replace"))
    if parser.parse_optional_punctuation("("):
        inner = parser._parse_location()
        parser.parse_punctuation(")")
        return NameLoc(name, inner)
    if not parser.parse_optional_punctuation(":"):
        return NameLoc(name, NoneAttr())
    line = parser.parse_integer(False, False)
    column = parser.parse_integer(False, False) if parser.parse_optional_punctuation(":") else 0
    # xDSL has no ranges, so a range becomes its start.
    if parser.parse_optional_keyword("to"):
        parser.parse_optional_integer(False, False)
        parser.parse_punctuation(":")
        parser.parse_integer(False, False)
    return FileLineColLoc(name, IntAttr(line), IntAttr(column))


def _parse_alias_ahead(parser: AttrParser) -> LocationAttr:
    """Reads an alias's definition from further down the text, then returns to its use."""
    use = parser._consume_token()
    known = side_table(parser, "_locations_ahead")
    if use.text not in known:
        offsets = side_table(parser, "_location_offsets")
        if not offsets:
            offsets.update((found[1], found.end()) for found in _ALIAS_DEFINITION.finditer(parser.lexer.input.content))
        offset = offsets.get(use.text)
        if offset is None:
            parser.raise_error(f"undefined symbol alias '{use.text}'", use.span)
        known[use.text] = None
        resume = parser.pos
        parser._resume_from(offset)
        known[use.text] = parser.parse_optional_location()
        parser._resume_from(resume)
    return known[use.text] or parser.raise_error(f"the alias '{use.text}' refers to itself", use.span)
