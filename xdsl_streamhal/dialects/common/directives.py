"""Format fragments and custom directives for syntax that several dialects share."""

import inspect
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from itertools import islice, repeat
from typing import Any, ClassVar, TypeVar

from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, StringAttr, i32
from xdsl.ir import Block, Region
from xdsl.irdl import IRDLOperation
from xdsl.irdl.declarative_assembly_format import (
    AttributeVariable,
    CustomDirective,
    FormatDirective,
    OperandVariable,
    OptionalOperandVariable,
    ParsingState,
    PrintingState,
    RegionVariable,
    TypeDirective,
    VariadicOperandVariable,
)
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, SingleBlockImplicitTerminator

from xdsl_streamhal.dialects.common.constraints import VISIBILITIES, Satisfies
from xdsl_streamhal.dialects.common.operation import dynamic_dim_count
from xdsl_streamhal.dialects.common.phrases import placeholders, read, write

_T = TypeVar("_T")

ATTRIBUTES = "attr-dict-with-keyword"
THEN = "`=` `` `>`"
ON = "(`on` `(` $affinity^ `)`)?"


def sized(value: str, size: str | None = None) -> str:
    """`!util.buffer{%size}`"""
    return f"type(${value}) `` `{{` ${size or value + '_size'} `}}`"


def dims(operands: str) -> str:
    """`{%rows, %columns}`, or nothing."""
    return f"(`` `{{` ${operands}^ `}}`)?"


def shaped(value: str, operands: str | None = None) -> str:
    """`tensor<?x?xf32>{%rows, %columns}`"""
    return f"type(${value}) {dims(operands or value + '_dims')}"


def receiver(value: str) -> str:
    """`<%buffer : !hal.buffer>`"""
    return f"`<` ${value} `:` type(${value}) `>`"


def same_operand(first: UnresolvedOperand, second: UnresolvedOperand) -> bool:
    return first.operand_name == second.operand_name and first.index == second.index


def print_lines(printer: Printer, entries: Iterable[_T], print_entry: Callable[[_T], None]) -> None:
    """Prints a comma-separated list with an indented line for each entry, then starts a new line."""
    with printer.indented():
        for position, entry in enumerate(entries):
            printer.print_string(",\n" if position else "\n")
            print_entry(entry)
    printer.print_string("\n")


class Directive(CustomDirective):
    """A custom directive whose annotated fields are its parameters. Unlike a dataclass, it is cheap to define."""

    parameters: ClassVar[dict[str, type[FormatDirective]]] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        fields = {name: kind for name, kind in inspect.get_annotations(cls).items() if not name.isupper()}
        cls.parameters = cls.parameters | fields

    def __init__(self, *arguments: FormatDirective) -> None:
        vars(self).update(zip(self.parameters, arguments, strict=True))

    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        if self.is_present(op):
            state.print_whitespace(printer)
            self.write(printer, op)

    @abstractmethod
    def write(self, printer: Printer, op: IRDLOperation) -> None:
        """Prints the directive, after the space before it."""


def parse_optional_visibility(parser: Parser) -> StringAttr | None:
    return next((StringAttr(word) for word in VISIBILITIES if parser.parse_optional_keyword(word)), None)


class Visibility(Directive):
    """`public`, `private`, `nested` or nothing."""

    visibility: AttributeVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        if (visibility := parse_optional_visibility(parser)) is not None:
            self.visibility.set(state, visibility)

    def is_present(self, op: IRDLOperation) -> bool:
        return self.visibility.is_present(op)

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        visibility = self.visibility.get(op)
        assert isinstance(visibility, StringAttr)
        printer.print_string(visibility.data)


class OptionalString(Directive):
    """A string or nothing. A plain optional attribute would also swallow the dictionary that follows it."""

    text: AttributeVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        if (text := parser.parse_optional_str_literal()) is not None:
            self.text.set(state, StringAttr(text))

    def is_present(self, op: IRDLOperation) -> bool:
        return self.text.is_present(op)

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        write(printer, "A", self.text.get(op))


class Keyword(Directive):
    """One of the words `NAMES`, which is held as its position among them."""

    NAMES: ClassVar[Sequence[str]]

    number: AttributeVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        start, word = parser.pos, parser.parse_optional_identifier() or parser.parse_optional_str_literal()
        if word is None or word not in self.NAMES:
            parser.raise_error(f"expected one of {', '.join(self.NAMES)}", start)
        self.number.set(state, IntegerAttr(self.NAMES.index(word), i32))

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        number = self.number.get(op)
        assert isinstance(number, IntegerAttr)
        printer.print_identifier_or_string_literal(self.NAMES[number.value.data])

    @classmethod
    def constraint(cls) -> Satisfies[IntegerAttr]:
        return Satisfies(
            f"an integer below {len(cls.NAMES)}",
            lambda attr: isinstance(attr, IntegerAttr) and attr.value.data in range(len(cls.NAMES)),
        )


def parse_body(parser: Parser, state: ParsingState, arguments: Sequence[Parser.Argument] | None = None) -> Region:
    """Parses a region whose terminator may be left out."""
    trait = state.op_type.get_trait(SingleBlockImplicitTerminator)
    assert trait is not None
    region = parser.parse_region(arguments)
    if not region.blocks:
        region.add_block(Block())
    block = region.blocks[-1]
    if block.last_op is None or not block.last_op.has_trait(IsTerminator, value_if_unregistered=False):
        block.add_op(trait.op_type.create())
    return region


def print_body(printer: Printer, region: Region) -> None:
    """Prints a region without its entry arguments, and without its terminator if that says nothing."""
    last = region.blocks[-1].last_op if region.blocks else None
    says_something = last is not None and bool(last.operands or last.attributes)
    printer.print_region(region, False, False, says_something)


class Body(Directive):
    """A region with an implicit terminator."""

    region: RegionVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        self.region.set(state, parse_body(parser, state))

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        print_body(printer, self.region.get(op))


class Rows(Directive):
    """A comma-separated list of the phrase `ROW`, with a parameter for each of the phrase's values.

    A variadic parameter or an array attribute takes a value from each row. Any other must be the same in all rows.
    """

    ROW: ClassVar[str]
    BRACKETS: ClassVar[str] = "{}"
    ON_ONE_LINE: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.parameters = {f"column_{i}": FormatDirective for i in range(len(placeholders(cls.ROW)))}

    def _columns(self) -> list[Any]:
        return [getattr(self, name) for name in self.parameters]

    @staticmethod
    def _is_shared(column: FormatDirective) -> bool:
        inner = column.inner if isinstance(column, TypeDirective) else column
        return isinstance(inner, OperandVariable | OptionalOperandVariable)

    def parse(self, parser: Parser, state: ParsingState) -> None:
        start = parser.pos
        delimiter = {"{}": parser.Delimiter.BRACES, "[]": parser.Delimiter.SQUARE, "": parser.Delimiter.NONE}
        rows = parser.parse_comma_separated_list(delimiter[self.BRACKETS], lambda: read(parser, self.ROW))
        for position, column in enumerate(self._columns()):
            values = [row[position] for row in rows]
            if self._is_shared(column):
                keys = {(v.operand_name, v.index) if isinstance(v, UnresolvedOperand) else v for v in values}
                if len(keys) != 1:
                    parser.raise_error("expected one or more entries, all with the same scope and resource", start)
                column.set(state, values[:1] if isinstance(column, TypeDirective) else values[0])
            elif isinstance(column, AttributeVariable):
                column.set(state, ArrayAttr(values))
            else:
                column.set(state, [v for value in values for v in (value if isinstance(value, list) else [value])])

    def set_empty(self, state: ParsingState) -> None:
        for column in self._columns():
            column.set_empty(state)

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        table: list[Any] = []
        for kind, column in zip(placeholders(self.ROW), self._columns(), strict=True):
            values = column.get(op)
            if self._is_shared(column):
                values = repeat(values[0] if isinstance(column, TypeDirective) else values)
            elif kind == "D":
                flat = iter(values)
                values = [list(islice(flat, dynamic_dim_count(type))) for type in table[-1]]
            table.append(values)
        rows = zip(*table, strict=False)
        printer.print_string(self.BRACKETS[:1])
        if self.ON_ONE_LINE:
            printer.print_list(rows, lambda row: write(printer, self.ROW, *row))
        else:
            print_lines(printer, rows, lambda row: write(printer, self.ROW, *row))
        printer.print_string(self.BRACKETS[1:])


class ParameterReference(Directive):
    """`%scope::%key`, or `%key`."""

    scope: OptionalOperandVariable
    key: OperandVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        scope, key = read(parser, "P")
        self.scope.set(state, scope)
        self.key.set(state, key)

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        write(printer, "P", self.scope.get(op), self.key.get(op))


class ParameterLoads(Rows):
    ROW = "P[%] : T{%}"


class OperandList(Directive):
    """`(%a, %b)`. Older releases leave the parentheses out."""

    values: VariadicOperandVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        values = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, parser.parse_unresolved_operand)
        if values is None:
            self.values.parse(parser, state)
        else:
            self.values.set(state, values)

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        with printer.in_parens():
            printer.print_list(self.values.get(op), printer.print_ssa_value)
