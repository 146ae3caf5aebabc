"""Base classes of attributes that several dialects share."""

from collections.abc import Sequence

from xdsl.dialects.builtin import DictionaryAttr, NoneAttr, StringAttr
from xdsl.ir import Attribute, ParametrizedAttribute, TypeAttribute
from xdsl.parser import AttrParser
from xdsl.printer import Printer


def type_of(value: Attribute) -> Attribute | None:
    """The type of the value that an attribute stands for, if it says."""
    get_type = getattr(value, "get_type", None)
    type = getattr(value, "type", None) if get_type is None else get_type()
    return type if isinstance(type, TypeAttribute) else None


def parse_trailing_type(parser: AttrParser) -> Attribute:
    parser.parse_punctuation(":", " and the attribute's type")
    return parser.parse_type()


def print_trailing_type(printer: Printer, type: Attribute) -> None:
    printer.print_string(" : ")
    printer.print_attribute(type)


class IreeType(ParametrizedAttribute, TypeAttribute):
    """A type of one of IREE's dialects."""

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        start, parameters = parser.pos, super().parse_parameters(parser)
        if len(parameters) != (count := len(cls.get_irdl_definition().parameters)):
            parser.raise_error(f"!{cls.name} has {len(parameters)} parameters, but needs {count}", start)
        return parameters


class NamedParameter(ParametrizedAttribute):
    """`<"scope"::"key", {config}> : type`: a value that a parameter archive supplies at run time."""

    def __init__(
        self, type: Attribute, key: str, scope: str | None = None, config: DictionaryAttr | None = None
    ) -> None:
        super().__init__(
            type, NoneAttr() if scope is None else StringAttr(scope), StringAttr(key), config or NoneAttr()
        )

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        scope: Attribute = NoneAttr()
        config: Attribute = NoneAttr()
        with parser.in_angle_brackets():
            key = StringAttr(parser.parse_str_literal())
            if parser.parse_optional_punctuation(":"):
                parser.parse_punctuation(":")
                scope, key = key, StringAttr(parser.parse_str_literal())
            if parser.parse_optional_punctuation(","):
                config = parser.parse_attribute()
        return parse_trailing_type(parser), scope, key, config

    def print_parameters(self, printer: Printer) -> None:
        type, scope, key, config = self.parameters
        with printer.in_angle_brackets():
            if isinstance(scope, StringAttr):
                printer.print_attribute(scope)
                printer.print_string("::")
            printer.print_attribute(key)
            if isinstance(config, DictionaryAttr):
                printer.print_string(", ")
                printer.print_attribute(config)
        print_trailing_type(printer, type)
