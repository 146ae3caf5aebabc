"""Declarative formats that are compiled on first use, and MLIR's `prop-dict`, which xDSL lacks."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, TypeVar

from xdsl.dialects.builtin import DenseArrayBase, IndexType, IntegerAttr, UnitAttr, i32
from xdsl.ir import Attribute
from xdsl.irdl import AttrSizedOperandSegments, IRDLOperation, OpDef, ParsePropInAttrDict, irdl_op_definition
from xdsl.irdl.declarative_assembly_format import (
    AttrDictDirective,
    FormatDirective,
    FormatProgram,
    ParsingState,
    PrintingState,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from xdsl_streamhal.upstream.patching import classmethod_of
from xdsl_streamhal.upstream.syntax import parse_properties

_Op = TypeVar("_Op", bound=IRDLOperation)
_OPERAND_SEGMENTS = AttrSizedOperandSegments(as_property=True)

_stock_compile_format = FormatProgram.from_str


@dataclass(frozen=True)
class _PropertiesAndAttributes(FormatDirective):
    """`<alignment = 64> {note}`: the properties that the format does not name, then the attributes.

    Older printers put those properties among the attributes, so that is read too.
    """

    stock: AttrDictDirective

    def parse(self, parser: Parser, state: ParsingState) -> None:
        state.properties.update(parse_properties(parser))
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


class _PropDict(ParsePropInAttrDict):
    """Marks the definitions whose `attr-dict` stands for `prop-dict attr-dict`."""


def op_definition(op_type: type[_Op]) -> type[_Op]:
    """Like `irdl_op_definition`, but the properties that the format does not name print as in MLIR."""
    irdl_op_definition(op_type)
    if op_type.assembly_format is not None:
        op_type.get_irdl_definition().options.append(_PropDict())
    return op_type


class _DeferredFormat:
    """An assembly format that is compiled when an op first needs it. A program uses few of the ops it imports."""

    def __init__(self, syntax: str, definition: OpDef) -> None:
        self.syntax = syntax
        self.definition = definition
        self.has_segments = _OPERAND_SEGMENTS in definition.options
        self.has_plain_options = all(
            each == _OPERAND_SEGMENTS or isinstance(each, ParsePropInAttrDict) for each in definition.options
        )

    @cached_property
    def program(self) -> FormatProgram:
        program = _stock_compile_format(self.syntax, self.definition)
        if not any(isinstance(each, _PropDict) for each in self.definition.options):
            return program
        steps = (
            _PropertiesAndAttributes(each) if isinstance(each, AttrDictDirective) else each for each in program.stmts
        )
        return FormatProgram(tuple(steps))

    def parse(self, parser: Parser, op_type: type[IRDLOperation]) -> IRDLOperation:
        program, definition, state = self.program, self.definition, ParsingState(op_type)
        for statement in program.stmts:
            statement.parse(parser, state)
        program.resolve_constraint_variables(state, definition)
        unresolved: Any = state.operands
        operand_types = program.resolve_operand_types(state, definition)
        result_types = program.resolve_result_types(state, definition)
        operands = [
            parser.resolve_operands(group, types, parser.pos)
            for group, types in zip(unresolved, operand_types, strict=True)
        ]
        entries: dict[str, Any] = {"attributes": state.attributes, "properties": state.properties}
        if state.regions or state.successors or not self.has_plain_options:
            parts: dict[str, Any] = {"regions": state.regions, "successors": state.successors}
            return op_type.build(operands=operands, result_types=result_types, **parts, **entries)
        # The format has fixed the shape of each group, which `build` would check again at some cost.
        if self.has_segments:
            state.properties["operandSegmentSizes"] = DenseArrayBase.from_list(i32, tuple(map(len, operands)))
        return op_type.create(operands=[*chain(*operands)], result_types=[*chain(*result_types)], **entries)

    def print(self, printer: Printer, op: IRDLOperation) -> None:
        self.program.print(printer, op)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.program, name)


@classmethod_of(FormatProgram)
def from_str(cls: type, input: str, op_def: OpDef) -> _DeferredFormat:
    return _DeferredFormat(input, op_def)
