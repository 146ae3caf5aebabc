"""Limits on what a little text may stand for. Without them, one line can take all memory or never finish."""

import re
from functools import cached_property
from typing import Any

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, IntegerType, LocationAttr
from xdsl.ir import TypeAttribute
from xdsl.parser import Parser

from xdsl_streamhal.upstream.dense_syntax import parse_dense

DEEPEST_NESTING = 64
"""Parsing, printing and passes recurse over nested regions and attributes, within Python's default stack limit."""

LARGEST_CONSTANT = 4 << 30
"""In bytes. xDSL stores every element, also of a splat."""

WIDEST_INTEGER = (1 << 24) - 1
"""As in MLIR."""

LARGEST_ALIAS_GROWTH = 16 << 20
"""The characters that other aliases may add to one. Aliases that each use the one before twice grow exponentially."""

_ALIAS = re.compile(r"[#!][\w$.-]+")


class Limits(Parser):
    @cached_property
    def _alias_extents(self) -> dict[str, tuple[int, int]]:
        """The expanded length and the depth of each alias."""
        return {}

    def _parse_alias_def(self) -> None:
        name, extents = self._current_token, self._alias_extents
        super()._parse_alias_def()
        # Real locations do share their parts like that, and nothing spells them out.
        if isinstance(self.attribute_aliases[name.text], LocationAttr):
            return
        words = _ALIAS.findall(self.lexer.input.content, name.span.end, self.pos)
        used = [extents[word] for word in words if word in extents]
        growth, depth = sum(size for size, _ in used), 1 + max((depth for _, depth in used), default=0)
        if growth > LARGEST_ALIAS_GROWTH:
            self.raise_error(
                f"the aliases in this one expand to more than {LARGEST_ALIAS_GROWTH} characters", name.span
            )
        if depth > DEEPEST_NESTING:
            self.raise_error(f"aliases are nested more than {DEEPEST_NESTING} deep", name.span)
        extents[name.text] = self.pos - name.span.end + growth, depth

    def _parse_optional_integer_or_float_type(self) -> TypeAttribute | None:
        token, type_ = self._current_token, super()._parse_optional_integer_or_float_type()
        if isinstance(type_, IntegerType) and type_.bitwidth > WIDEST_INTEGER:
            self.raise_error(f"integer bitwidth is limited to {WIDEST_INTEGER} bits", token.span)
        return type_

    def parse_dense_int_or_fp_elements_attr(self, type: Any) -> DenseIntOrFPElementsAttr:
        return parse_dense(self, type, LARGEST_CONSTANT)
