"""Attributes that only IREE's own back ends read. We carry them from input to output as text."""

from xdsl.ir import Attribute, Dialect
from xdsl.parser import Parser

from xdsl_streamhal.upstream.opaque_attributes import OpaqueAttr, carry_as_text

__all__ = ["OpaqueAttr", "opaque_dialect", "parse_bare_or_named"]

_BACK_ENDS = ("hal.", "iree_codegen.", "iree_cpu.", "iree_encoding.", "iree_gpu.")

carry_as_text(
    attributes=(*_BACK_ENDS, "flow.", "iree_linalg_ext.", "iree_tensor_ext.", "stream.", "util.", "tosa.target_env"),
    types=_BACK_ENDS,
)


def parse_bare_or_named(parser: Parser, name: str) -> Attribute:
    """`#name<…>`, or only `<…>` where the op's syntax implies the name."""
    if (attribute := parser.parse_optional_attribute()) is not None:
        return attribute
    kind = parser.ctx.get_attr(name)
    assert issubclass(kind, OpaqueAttr)
    start, spelling = parser.pos, kind.parse_parameter(parser)
    if parser.pos == start:
        parser.raise_error(f"expected a #{name}")
    return kind.new(spelling)


def opaque_dialect(name: str) -> Dialect:
    """A dialect with no definitions. Loading it is what makes a context carry its attributes."""
    return Dialect(name)
