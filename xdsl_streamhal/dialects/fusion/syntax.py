"""How a read is spelled: `crop [0, 5] [4, 4] -> uitofp f32 -> resize linear [8, 8] -> broadcast [0]`."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Data, SSAValue
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer

from xdsl_streamhal.dialects.fusion.steps import (
    AS_IT_IS,
    CASTS,
    MODES,
    Cast,
    Crop,
    Read,
    Resize,
    Shape,
    Step,
    Transpose,
)
from xdsl_streamhal.upstream.syntax import parse_typed_operand

_LARGEST = 2**62


@irdl_attr_definition
class ReadAttr(Data[Read]):
    """The prologue and the broadcast of one input of a region."""

    name = "fusion.read"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Read:
        parser.parse_punctuation("<")
        if parser.parse_optional_punctuation(">"):
            return AS_IT_IS
        read = _parse_read(parser)
        parser.parse_punctuation(">")
        return read

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{spelled(self.data)}>")


def _parse_numbers(parser: AttrParser) -> Shape:
    start = parser.pos
    numbers = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, lambda: parser.parse_integer(False))
    if any(abs(number) > _LARGEST for number in numbers):
        parser.raise_error("a number in this list is too large", start)
    return tuple(numbers)


def parse_mode(parser: AttrParser) -> str:
    return parser.parse_optional_keyword_in(MODES) or parser.raise_error("expected 'nearest' or 'linear'")


def _parse_step(parser: AttrParser) -> Step:
    if parser.parse_optional_keyword("crop"):
        offsets, sizes = _parse_numbers(parser), _parse_numbers(parser)
        strides = _parse_numbers(parser) if parser.parse_optional_keyword("by") else (1,) * len(sizes)
        return Crop(offsets, sizes, strides, _parse_numbers(parser) if parser.parse_optional_keyword("drop") else ())
    if parser.parse_optional_keyword("resize"):
        return Resize(parse_mode(parser), _parse_numbers(parser))
    if parser.parse_optional_keyword("transpose"):
        return Transpose(_parse_numbers(parser))
    if (name := parser.parse_optional_keyword_in(CASTS)) is None:
        parser.raise_error("expected 'crop', 'resize', 'transpose', 'broadcast' or a cast such as 'uitofp'")
    return Cast(name, parser.parse_type())


def _parse_read(parser: AttrParser) -> Read:
    steps: list[Step] = []
    while not parser.parse_optional_keyword("broadcast"):
        steps.append(_parse_step(parser))
        if not parser.parse_optional_punctuation("->"):
            return Read(tuple(steps))
    return Read(tuple(steps), _parse_numbers(parser))


def _spelled_step(step: Step) -> str:
    match step:
        case Crop(offsets, sizes, strides, dropped):
            by = f" by {list(strides)}" if strides != (1,) * len(sizes) else ""
            return f"crop {list(offsets)} {list(sizes)}{by}" + (f" drop {list(dropped)}" if dropped else "")
        case Cast(name, element):
            return f"{name} {element}"
        case Resize(mode, shape):
            return f"resize {mode} {list(shape)}"
        case Transpose(permutation):
            return f"transpose {list(permutation)}"


def spelled(read: Read) -> str:
    broadcast = [f"broadcast {list(read.broadcast)}"] if read.broadcast else []
    return " -> ".join([*map(_spelled_step, read.steps), *broadcast])


def parse_inputs(parser: Parser) -> list[tuple[SSAValue, Read]]:
    """`(%value : type -> read, …)`"""

    def parse_input() -> tuple[SSAValue, Read]:
        value = parse_typed_operand(parser)
        return value, _parse_read(parser) if parser.parse_optional_punctuation("->") else AS_IT_IS

    return parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_input)


def print_inputs(printer: Printer, inputs: Sequence[tuple[SSAValue, Read]]) -> None:
    """An input a line."""
    printer.print_string("(")
    with printer.indented():
        for place, (value, read) in enumerate(inputs):
            printer.print_string(",\n" if place else "\n")
            printer.print_operand(value)
            printer.print_string(" : ")
            printer.print_attribute(value.type)
            printer.print_string("" if read == AS_IT_IS else f" -> {spelled(read)}")
    printer.print_string("\n)" if inputs else ")")
