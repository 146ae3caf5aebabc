"""One pattern both reads and writes a piece of syntax, so that the two cannot drift apart.

In a pattern, `%` is an operand, `T` a type, `A` an attribute and `I` an integer. `D` is the operands in braces that
give the dynamic dimensions of the type before it, and `S` likewise its size or dimensions. `M` is an access mode.
`P` is a parameter's `%scope::%key`, and stands for two values. All else is literal.
"""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

from xdsl.dialects.builtin import IntegerAttr, StringAttr, i32
from xdsl.ir import Attribute, SSAValue
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer

from xdsl_streamhal.dialects.common.operation import dynamic_dim_count, size_count
from xdsl_streamhal.upstream.implied_ops import imply_operand

ACCESS_MODES = {"ro": 1, "wo": 2, "rw": 3}
_MODES = {name: IntegerAttr(bits, i32) for name, bits in ACCESS_MODES.items()}
_MODE_NAMES = {bits: name for name, bits in ACCESS_MODES.items()}
_PLACEHOLDERS = frozenset("%TAIDSMP")


@cache
def _pieces(pattern: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[a-z_]+|->|.", pattern))


def placeholders(pattern: str) -> list[str]:
    """The placeholder of each value that the pattern reads."""
    return [piece for piece in _pieces(pattern.replace("P", "PP")) if piece in _PLACEHOLDERS]


def read_extents(parser: Parser, count: int) -> list[UnresolvedOperand]:
    if not count:
        return []
    start = parser.pos
    extents = parser.parse_comma_separated_list(parser.Delimiter.BRACES, parser.parse_unresolved_operand)
    if len(extents) != count:
        parser.raise_error(f"the type needs {count} sizes or dimensions, but has {len(extents)}", start)
    return extents


def write_extents(printer: Printer, extents: Sequence[SSAValue]) -> None:
    if extents:
        with printer.in_braces():
            printer.print_list(extents, printer.print_ssa_value)


def read_optional_access_mode(parser: Parser) -> IntegerAttr | None:
    return next((mode for name, mode in _MODES.items() if parser.parse_optional_keyword(name)), None)


def _read_name(parser: Parser) -> UnresolvedOperand:
    # Older releases name a parameter by string literals, which are buffers today.
    if (text := parser.parse_optional_str_literal()) is None:
        return parser.parse_unresolved_operand()
    buffer = parser.ctx.get_type("util.buffer")()
    constant = parser.ctx.get_op("util.buffer.constant").create(
        result_types=[buffer], properties={"value": StringAttr(text)}
    )
    return imply_operand(parser, constant, identity=text)


def _read_parameter(parser: Parser) -> tuple[UnresolvedOperand | None, UnresolvedOperand]:
    first = _read_name(parser)
    if parser.parse_optional_punctuation(":") is None:
        return None, first
    parser.parse_punctuation(":")
    return first, _read_name(parser)


def read(parser: Parser, pattern: str) -> list[Any]:
    values: list[Any] = []
    for piece in _pieces(pattern):
        match piece:
            case " ":
                pass
            case "%":
                values.append(parser.parse_unresolved_operand())
            case "T":
                values.append(parser.parse_type())
            case "A":
                values.append(parser.parse_attribute())
            case "I":
                values.append(parser.parse_integer())
            case "D":
                values.append(read_extents(parser, dynamic_dim_count(values[-1])))
            case "S":
                values.append(read_extents(parser, size_count(values[-1])))
            case "M":
                values.append(parser.expect(lambda: read_optional_access_mode(parser), "expected ro, wo or rw"))
            case "P":
                values.extend(_read_parameter(parser))
            case _:
                parser.parse_characters(piece)
    return values


def write(printer: Printer, pattern: str, *values: SSAValue | Attribute | Sequence[SSAValue] | int | None) -> None:
    remaining: Any = iter(values)
    for piece in _pieces(pattern):
        match piece:
            case "%":
                printer.print_ssa_value(next(remaining))
            case "T" | "A":
                printer.print_attribute(next(remaining))
            case "I":
                printer.print_int(next(remaining))
            case "D" | "S":
                write_extents(printer, next(remaining))
            case "M":
                printer.print_string(_MODE_NAMES[next(remaining).value.data])
            case "P":
                if (scope := next(remaining)) is not None:
                    write(printer, "%::", scope)
                printer.print_ssa_value(next(remaining))
            case _:
                printer.print_string(piece)
