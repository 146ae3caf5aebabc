"""Declarative formats that are compiled on first use, and MLIR's `prop-dict`, which xDSL lacks."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any

from xdsl.dialects.builtin import DenseArrayBase, IndexType, IntegerAttr, UnitAttr, i32, i64
from xdsl.ir import Attribute
from xdsl.irdl import AttrSizedOperandSegments, IRDLOperation, ParsePropInAttrDict
from xdsl.irdl.declarative_assembly_format import (
    AttrDictDirective,
    FormatDirective,
    FormatProgram,
    ParsingState,
    PrintingState,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from xdsl_streamhal.upstream.syntax import parse_properties

OPERAND_SEGMENTS = AttrSizedOperandSegments(as_property=True)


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
        printer.print_string(name)
        if isinstance(value, UnitAttr):
            return
        printer.print_string(" = ")
        if isinstance(value, IntegerAttr) and value.type in (IndexType(), i64):
            printer.print_int(value.value.data)
        else:
            printer.print_attribute(value)


@lru_cache(maxsize=4096)
def _segment_sizes(*sizes: int) -> Attribute:
    return DenseArrayBase.from_list(i32, sizes)


class DeferredFormat:
    """An assembly format that is compiled when an op first needs it.

    With `has_prop_dict`, its `attr-dict` stands for MLIR's `prop-dict attr-dict`.
    """

    def __init__(self, syntax: str, op_type: type[IRDLOperation], has_prop_dict: bool = False) -> None:
        self.syntax = syntax
        self.op_type = op_type
        self.has_prop_dict = has_prop_dict

    @cached_property
    def program(self) -> FormatProgram:
        program = FormatProgram.from_str(self.syntax, self.op_type.get_irdl_definition())
        if not self.has_prop_dict:
            return program
        steps = (
            _PropertiesAndAttributes(each) if isinstance(each, AttrDictDirective) else each for each in program.stmts
        )
        return FormatProgram(tuple(steps))

    @cached_property
    def _has_segments(self) -> bool:
        return OPERAND_SEGMENTS in self.op_type.get_irdl_definition().options

    @cached_property
    def _has_plain_options(self) -> bool:
        options = self.op_type.get_irdl_definition().options
        return all(each == OPERAND_SEGMENTS or isinstance(each, ParsePropInAttrDict) for each in options)

    def methods(self) -> dict[str, Any]:
        """The `parse` and `print` of an op that has this format."""

        def parse(cls: type[IRDLOperation], parser: Parser) -> IRDLOperation:
            return self.parse(parser, cls)

        def print(op: IRDLOperation, printer: Printer) -> None:
            self.program.print(printer, op)

        return {"parse": classmethod(parse), "print": print}

    def parse(self, parser: Parser, op_type: type[IRDLOperation]) -> IRDLOperation:
        program, definition, state = self.program, op_type.get_irdl_definition(), ParsingState(op_type)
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
        if state.regions or state.successors or not self._has_plain_options:
            parts: dict[str, Any] = {"regions": state.regions, "successors": state.successors}
            return op_type.build(operands=operands, result_types=result_types, **parts, **entries)
        # The format has fixed the shape of each group, which `build` would check again at some cost.
        if self._has_segments:
            state.properties["operandSegmentSizes"] = _segment_sizes(*map(len, operands))
        return op_type.create(operands=[*chain(*operands)], result_types=[*chain(*result_types)], **entries)
