"""The syntax of results that may be tied to operands: `type{%size}`, `%operand{%size}` or `%operand as type{%size}`."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

from xdsl.dialects.builtin import FunctionType
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.irdl.declarative_assembly_format import (
    AttributeVariable,
    OperandVariable,
    ParsingState,
    TypeDirective,
    VariadicOperandVariable,
)
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer

from xdsl_streamhal.dialects.common.directives import Directive, same_operand
from xdsl_streamhal.dialects.common.operation import UNTIED, IreeOp, index_array, size_count
from xdsl_streamhal.dialects.common.phrases import read, read_extents, write, write_extents

_T = TypeVar("_T")


def parse_result_list(parser: Parser, parse_entry: Callable[[], _T]) -> list[_T]:
    """A list whose parentheses may be left out."""
    entries = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, parse_entry)
    return parser.parse_comma_separated_list(parser.Delimiter.NONE, parse_entry) if entries is None else entries


def print_one_or_list(printer: Printer, types: Sequence[Attribute], print_entry: Callable[[int], None]) -> None:
    if len(types) == 1 and not isinstance(types[0], FunctionType):
        print_entry(0)
    else:
        with printer.in_parens():
            printer.print_list(range(len(types)), print_entry)


def parse_tied_type(
    parser: Parser, operands: Sequence[UnresolvedOperand | None], types: Sequence[Attribute]
) -> tuple[Attribute, int]:
    """Reads a result's type, and the position of the operand that it is tied to."""
    operand = parser.parse_optional_unresolved_operand()
    if operand is None:
        return parser.parse_type(), UNTIED
    tie = next((i for i, other in enumerate(operands) if other and same_operand(operand, other)), len(types))
    if tie >= len(types):
        parser.raise_error("a result can only be tied to one of the op's operands", operand.span)
    return (parser.parse_type() if parser.parse_optional_keyword("as") else types[tie]), tie


def print_tied_type(printer: Printer, type: Attribute, operand: SSAValue | None) -> None:
    if operand is None:
        printer.print_attribute(type)
    else:
        write(printer, "%" if operand.type == type else "% as T", operand, type)


def take_sizes(sizes: Iterator[SSAValue], type: Attribute) -> list[SSAValue]:
    return list(islice(sizes, size_count(type)))


def parse_sized_results(
    parser: Parser, operands: Sequence[UnresolvedOperand], operand_types: Sequence[Attribute]
) -> tuple[list[Attribute], list[UnresolvedOperand], list[int]]:
    """Reads a list of results, and gives their types, sizes and ties."""
    sizes: list[UnresolvedOperand] = []

    def parse_result() -> tuple[Attribute, int]:
        type, tie = parse_tied_type(parser, operands, operand_types)
        sizes.extend(read_extents(parser, size_count(type)))
        return type, tie

    results = parse_result_list(parser, parse_result)
    return [type for type, _ in results], sizes, [tie for _, tie in results]


def print_sized_results(printer: Printer, op: IreeOp, types: Sequence[Attribute], sizes: Sequence[SSAValue]) -> None:
    remaining = iter(sizes)

    def print_result(position: int) -> None:
        print_tied_type(printer, types[position], op.tied_operand(position))
        write_extents(printer, take_sizes(remaining, types[position]))

    print_one_or_list(printer, types, print_result)


def parsed_operands(state: ParsingState, variable: VariadicOperandVariable) -> Sequence[UnresolvedOperand]:
    return state.operands[variable.index] or ()


class TiedTarget(Directive):
    """`%target as type{%size}`: the result of an op that updates its target in place."""

    target: OperandVariable
    type: TypeDirective
    size: OperandVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        # The tie is implied, so IREE takes any name or none.
        if parser.parse_optional_unresolved_operand():
            parser.parse_keyword("as")
        type, size = read(parser, "T{%}")
        self.type.set(state, [type])
        self.size.set(state, size)

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        target = self.target.get(op)
        write(printer, "% as T{%}", target, target.type, self.size.get(op))


class SizedFunctionType(Directive):
    """`(type{%size}, index) -> (%operand{%size}, type{%size})`"""

    operands: VariadicOperandVariable
    operand_types: TypeDirective
    operand_sizes: VariadicOperandVariable
    result_types: TypeDirective
    result_sizes: VariadicOperandVariable
    ties: AttributeVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        inputs = parser.parse_comma_separated_list(parser.Delimiter.PAREN, lambda: read(parser, "TS"))
        input_types = [type for type, _ in inputs]
        self.operand_types.set(state, input_types)
        self.operand_sizes.set(state, [size for _, sizes in inputs for size in sizes])
        parser.parse_punctuation("->")
        types, sizes, ties = parse_sized_results(parser, parsed_operands(state, self.operands), input_types)
        self.result_types.set(state, types)
        self.result_sizes.set(state, sizes)
        if ties:
            self.ties.set(state, index_array(ties))

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        sizes = iter(self.operand_sizes.get(op))
        with printer.in_parens():
            printer.print_list(self.operand_types.get(op), lambda t: write(printer, "TS", t, take_sizes(sizes, t)))
        printer.print_string(" -> ")
        assert isinstance(op, IreeOp)
        print_sized_results(printer, op, self.result_types.get(op), self.result_sizes.get(op))


class TiedFunctionType(Directive):
    """`(type, type) -> (%operand, type)`"""

    operands: VariadicOperandVariable
    operand_types: TypeDirective
    result_types: TypeDirective
    ties: AttributeVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        types = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parser.parse_type)
        self.operand_types.set(state, types)
        parser.parse_punctuation("->")
        operands = parsed_operands(state, self.operands)
        results = parse_result_list(parser, lambda: parse_tied_type(parser, operands, types))
        self.result_types.set(state, [type for type, _ in results])
        if any(tie != UNTIED for _, tie in results):
            self.ties.set(state, index_array(tie for _, tie in results))

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        with printer.in_parens():
            printer.print_list(self.operand_types.get(op), printer.print_attribute)
        printer.print_string(" -> ")
        assert isinstance(op, IreeOp)
        types = self.result_types.get(op)
        print_one_or_list(printer, types, lambda i: print_tied_type(printer, types[i], op.tied_operand(i)))
