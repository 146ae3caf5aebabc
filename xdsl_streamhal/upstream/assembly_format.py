"""Declarative formats that are compiled on first use, and MLIR's `prop-dict`, which xDSL lacks."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from xdsl.dialects.builtin import IndexType, IntegerAttr, UnitAttr, i64
from xdsl.ir import Attribute
from xdsl.irdl import IRDLOperation, OperandDef, ResultDef, VariadicDef, VerificationContext
from xdsl.irdl.declarative_assembly_format import (
    AttrDictDirective,
    FormatDirective,
    FormatProgram,
    ParsingState,
    PrintingState,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from xdsl_streamhal.upstream.construction import build
from xdsl_streamhal.upstream.syntax import parse_properties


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
    def _fixed_types(self) -> tuple[list[Attribute | None], list[Attribute | None]]:
        """For each operand and each result, the only type that it can have."""
        definition = self.op_type.get_irdl_definition()
        return [_only_type(each) for _, each in definition.operands], [
            None if isinstance(each, VariadicDef) else _only_type(each) for _, each in definition.results
        ]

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
        unresolved: Any = state.operands
        operand_types: Any = state.operand_types
        result_types: Any = state.result_types
        for index, fixed in enumerate(self._fixed_types[0]):
            if fixed is not None and operand_types[index] is None:
                operand_types[index] = (fixed,) * len(unresolved[index])
        for index, fixed in enumerate(self._fixed_types[1]):
            if fixed is not None and result_types[index] is None:
                result_types[index] = (fixed,)
        if None in operand_types or None in result_types:
            program.resolve_constraint_variables(state, definition)
            operand_types = program.resolve_operand_types(state, definition)
            result_types = program.resolve_result_types(state, definition)
        operands = [
            parser.resolve_operands(group, types, parser.pos) if group or types else ()
            for group, types in zip(unresolved, operand_types, strict=True)
        ]
        regions: Any = state.regions
        return build(
            op_type,
            operands=operands,
            result_types=result_types,
            properties=state.properties,
            attributes=state.attributes,
            successors=state.successors,
            regions=[each[0] if len(each) == 1 else each for each in regions],
        )


def _only_type(field: OperandDef | ResultDef) -> Attribute | None:
    is_fixed = field.constr.can_infer(set(), length_known=True)
    return field.constr.infer(VerificationContext(), length=1)[0] if is_fixed else None
