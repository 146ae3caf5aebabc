"""Declarative formats that are compiled on first use, and MLIR's `prop-dict`, which xDSL lacks."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

from xdsl.dialects.builtin import IndexType, IntegerAttr, UnitAttr
from xdsl.ir import Attribute
from xdsl.irdl import IRDLOperation, ParsePropInAttrDict, irdl_op_definition
from xdsl.irdl.declarative_assembly_format import (
    AttrDictDirective,
    FormatDirective,
    FormatProgram,
    ParsingState,
    PrintingState,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

_Op = TypeVar("_Op", bound=IRDLOperation)


@dataclass(frozen=True)
class _PropertiesAndAttributes(FormatDirective):
    """`<alignment = 64> {note}`: the properties that the format does not name, then the attributes.

    Older printers put those properties among the attributes, so that is read too.
    """

    stock: AttrDictDirective

    def parse(self, parser: Parser, state: ParsingState) -> None:
        if self.stock.expected_properties:
            parser.parse_optional_comma_separated_list(parser.Delimiter.ANGLE, lambda: self._parse_one(parser, state))
        if self.stock.with_keyword and parser.parse_optional_keyword("attributes") is None:
            return
        properties = state.op_type.get_irdl_definition().properties
        for name, value in parser.parse_optional_attr_dict().items():
            (state.properties if name in properties else state.attributes)[name] = value

    def _parse_one(self, parser: Parser, state: ParsingState) -> None:
        start = parser.pos
        name = parser.parse_identifier()
        if name not in self.stock.expected_properties:
            parser.raise_error(f"'{state.op_type.name}' takes no property '{name}' here", start)
        value: Attribute = parser.parse_attribute() if parser.parse_optional_punctuation("=") else UnitAttr()
        constraint = state.op_type.get_irdl_definition().properties[name].constr
        if isinstance(value, IntegerAttr) and not constraint.verifies(value):
            value = IntegerAttr(value.value.data, IndexType())
        state.properties[name] = value

    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        definitions = op.get_irdl_definition().properties
        properties = [
            (name, value)
            for name in sorted(self.stock.expected_properties)
            if (value := op.properties.get(name)) is not None and value != definitions[name].default_value
        ]
        if properties:
            printer.print_string(" ")
            with printer.in_angle_brackets():
                printer.print_list(properties, lambda entry: self._print_one(printer, *entry))
        if printer.print_op_attributes(op.attributes, print_keyword=self.stock.with_keyword) or properties:
            state.last_was_punctuation, state.should_emit_space = False, True

    @staticmethod
    def _print_one(printer: Printer, name: str, value: Attribute) -> None:
        printer.print_string(f"{name} = ")
        if isinstance(value, IntegerAttr) and isinstance(value.type, IndexType):
            printer.print_int(value.value.data)
        else:
            printer.print_attribute(value)


def _compiler(op_type: type[IRDLOperation], text: str) -> Callable[[], FormatProgram]:
    @cache
    def program() -> FormatProgram:
        definition = op_type.get_irdl_definition()
        definition.options.append(ParsePropInAttrDict())
        steps = FormatProgram.from_str(text, definition).stmts
        return FormatProgram(
            tuple(_PropertiesAndAttributes(step) if isinstance(step, AttrDictDirective) else step for step in steps)
        )

    return program


def op_definition(op_type: type[_Op]) -> type[_Op]:
    """Like `irdl_op_definition`, but the format is compiled when the op is first read or printed.

    A program uses few of a dialect's ops, and compiling every format would take most of the import time.
    """
    text = op_type.assembly_format
    op_type.assembly_format = None
    irdl_op_definition(op_type)
    if text is None:
        return op_type
    op_type.assembly_format = op_type.get_irdl_definition().assembly_format = text
    program = _compiler(op_type, text)

    def parse(cls: type[_Op], parser: Parser) -> _Op:
        start = parser.pos
        try:
            return program().parse(parser, cls)
        except VerifyException as error:
            parser.raise_error(f"'{cls.name}' op {error}", start)

    def print_op(op: _Op, printer: Printer) -> None:
        program().print(printer, op)

    for name, method in {"parse": classmethod(parse), "print": print_op}.items():
        setattr(op_type, name, method)
    return op_type
