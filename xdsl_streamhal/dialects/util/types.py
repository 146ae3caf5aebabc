"""The types and attributes of `util`."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import ArrayAttr, IntAttr
from xdsl.ir import Attribute, Data, ParametrizedAttribute
from xdsl.irdl import BaseAttr, irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from xdsl_streamhal.dialects.common.attributes import IreeType, parse_trailing_type, print_trailing_type
from xdsl_streamhal.dialects.common.operation import SizeAwareType


@irdl_attr_definition
class BufferType(IreeType, SizeAwareType):
    """Bytes in host memory."""

    name = "util.buffer"


BUFFER = BaseAttr(BufferType)


@irdl_attr_definition
class ObjectType(IreeType):
    """A reference to any object."""

    name = "util.object"


@irdl_attr_definition
class UnusedType(IreeType):
    """A placeholder in a list of types."""

    name = "util.unused"


@irdl_attr_definition
class VariantType(IreeType):
    """Any value: the `?` of a list."""

    name = "util.variant"


@irdl_attr_definition
class ListType(IreeType):
    """A resizable list."""

    name = "util.list"

    element_type: Attribute

    def __init__(self, element_type: Attribute) -> None:
        super().__init__(element_type)

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            return [VariantType() if parser.parse_optional_punctuation("?") else parser.parse_type()]

    def print_parameters(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            if isinstance(self.element_type, VariantType):
                printer.print_string("?")
            else:
                printer.print_attribute(self.element_type)


@irdl_attr_definition
class PtrType(IreeType):
    """The address of a global."""

    name = "util.ptr"

    target_type: Attribute

    def __init__(self, target_type: Attribute) -> None:
        super().__init__(target_type)


class _OnlyTyped(ParametrizedAttribute):
    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        return [parse_trailing_type(parser)]

    def print_parameters(self, printer: Printer) -> None:
        print_trailing_type(printer, self.parameters[0])


@irdl_attr_definition
class UninitializedAttr(_OnlyTyped):
    """A value whose contents are undefined."""

    name = "util.uninitialized"

    type: Attribute

    def __init__(self, type: Attribute) -> None:
        super().__init__(type)


@irdl_attr_definition
class NullAttr(_OnlyTyped):
    """The null reference of a type."""

    name = "util.null"

    type: Attribute

    def __init__(self, type: Attribute) -> None:
        super().__init__(type)


@irdl_attr_definition
class BytePatternAttr(ParametrizedAttribute):
    """A value whose bytes are all `pattern`."""

    name = "util.byte_pattern"

    type: Attribute
    pattern: IntAttr

    def __init__(self, type: Attribute, pattern: int | IntAttr) -> None:
        super().__init__(type, IntAttr.get(pattern))

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            pattern = IntAttr(parser.parse_integer())
        return parse_trailing_type(parser), pattern

    def print_parameters(self, printer: Printer) -> None:
        printer.print_string(f"<{self.pattern.data}>")
        print_trailing_type(printer, self.type)


@irdl_attr_definition
class CompositeAttr(ParametrizedAttribute):
    """The bytes of several constants, end to end."""

    name = "util.composite"

    total_length: IntAttr
    values: ArrayAttr[Attribute]

    def __init__(self, total_length: int | IntAttr, values: Iterable[Attribute]) -> None:
        super().__init__(IntAttr.get(total_length), ArrayAttr(values))

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        values: list[Attribute] = []
        with parser.in_angle_brackets():
            start = parser.pos
            shape, _ = parser.parse_ranked_shape()
            if len(shape) != 1 or shape[0] < 0:
                parser.raise_error("expected the length in bytes, as in 64xi8", start)
            parser.parse_punctuation(",")
            parser.parse_punctuation("[")
            while parser.parse_optional_punctuation("]") is None:
                values.append(parser.parse_attribute())
                if parser.parse_optional_punctuation(",") is None:
                    parser.parse_punctuation("]")
                    break
        return IntAttr(shape[0]), ArrayAttr(values)

    def print_parameters(self, printer: Printer) -> None:
        printer.print_string(f"<{self.total_length.data}xi8, [")
        with printer.indented():
            for value in self.values:
                printer.print_string("\n")
                printer.print_attribute(value)
                printer.print_string(",")
        printer.print_string("\n]>")


class IntAssumption(NamedTuple):
    """Unsigned bounds and a divisor. What is not known is None."""

    umin: int | None = None
    umax: int | None = None
    udiv: int | None = None


@irdl_attr_definition
class IntAssumptionAttr(Data[IntAssumption]):
    """What may be assumed of an integer."""

    name = "util.int.assumption"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> IntAssumption:
        def parse_fact() -> tuple[str, int]:
            start = parser.pos
            if (key := parser.parse_identifier()) not in IntAssumption._fields:
                parser.raise_error("expected umin, umax or udiv", start)
            parser.parse_punctuation("=")
            return key, parser.parse_integer(allow_boolean=False)

        return IntAssumption(**dict(parser.parse_comma_separated_list(parser.Delimiter.ANGLE, parse_fact)))

    def print_parameter(self, printer: Printer) -> None:
        facts = (f"{key} = {value}" for key, value in self.data._asdict().items() if value is not None)
        printer.print_string(f"<{', '.join(facts)}>")
