"""Attributes and types carried as text. xDSL offers that only for all dialects at once, and without aliases."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import UnregisteredAttr
from xdsl.ir import Attribute, BuiltinAttribute, Data, TypeAttribute
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.mlir_lexer import MLIRTokenKind

from xdsl_streamhal.upstream.registry import install

_STRING_OR_ALIAS = re.compile(r'"(?:[^"\\]|\\.)*"|([#!][A-Za-z_][\w$]*+)(?![.<])')


class Spelling(NamedTuple):
    """An attribute as it was written, with aliases expanded, and the type that followed it."""

    text: str
    type: Attribute | None = None


class OpaqueAttr(Data[Spelling], BuiltinAttribute):
    """An attribute or type whose parameters we do not look into."""

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Spelling:
        sigil = "!" if issubclass(cls, TypeAttribute) else "#"
        source = parser.lexer.input.content
        bracketed_name = cls.name.replace(".", "<", 1)
        if source[max(parser.pos - 200, 0) : parser.pos].rstrip().endswith(bracketed_name):
            # `#dialect<name body>`: the caller reads the closing bracket.
            start = parser.pos
            end = parser._raw_scan_balanced(start)
            parser._resume_from(end)
            body = _expand_aliases(source[start:end], parser)
            return Spelling(f"{sigil}{bracketed_name}{' ' if body[:1] not in '<' else ''}{body}>")
        text = sigil + cls.name
        if parser._current_token.kind == MLIRTokenKind.LESS:
            text += f"<{_expand_aliases(parser._parse_dialect_symbol_body(), parser)}>"
        is_typed = sigil == "#" and parser.parse_optional_punctuation(":")
        return Spelling(text, parser.parse_type() if is_typed else None)

    def print_parameter(self, printer: Printer) -> None:
        self.print_builtin(printer)

    def print_builtin(self, printer: Printer) -> None:
        printer.print_string(self.data.text, indent=0)
        if self.data.type is not None:
            printer.print_string(" : ")
            printer.print_attribute(self.data.type)

    def get_type(self) -> Attribute | None:
        return self.data.type


def _expand_aliases(body: str, parser: AttrParser) -> str:
    def expand(match: re.Match[str]) -> str:
        if (alias := match[1]) is None:
            return match[0]
        if alias not in parser.attribute_aliases:
            parser.raise_error(f"undefined symbol alias '{alias}'")
        return str(parser.attribute_aliases[alias])

    return _STRING_OR_ALIAS.sub(expand, body) if "#" in body or "!" in body else body


@cache
def _opaque_class(name: str, is_type: bool) -> type[OpaqueAttr]:
    return type(name, (OpaqueAttr, TypeAttribute) if is_type else (OpaqueAttr,), {"name": name})


def _with_fallback(lookup: Callable[[Context, str], Any], prefixes: tuple[str, ...], is_type: bool) -> Any:
    def lookup_or_carry(context: Context, name: str) -> Any:
        found = lookup(context, name)
        if name.startswith(prefixes) and (found is None or issubclass(found, UnregisteredAttr)):
            return _opaque_class(name, is_type)
        return found

    return lookup_or_carry


def carry_as_text(attributes: tuple[str, ...], types: tuple[str, ...]) -> None:
    """Makes every context accept the attributes and types with these name prefixes that no dialect defines."""
    install()  # Later, it would replace the lookups that are wrapped here.
    Context.get_optional_attr = _with_fallback(Context.get_optional_attr, attributes, is_type=False)
    Context.get_optional_type = _with_fallback(Context.get_optional_type, types, is_type=True)
