"""What `util.func`, `stream.async.func` and `stream.cmd.func` share."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FunctionType, StringAttr
from xdsl.ir import Attribute, Block, Operation, Region
from xdsl.irdl import opt_prop_def, prop_def, region_def, traits_def
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import CallableOpInterface, IsolatedFromAbove, SymbolOpInterface

from xdsl_streamhal.dialects.common.arguments import string_attr
from xdsl_streamhal.dialects.common.constraints import DICTIONARIES, SYMBOL_NAME, VISIBILITY
from xdsl_streamhal.dialects.common.directives import parse_optional_visibility
from xdsl_streamhal.dialects.common.operation import UNTIED, IreeOp, index_array
from xdsl_streamhal.dialects.common.ties import parse_tied_type

_IN_SIGNATURE = ("sym_name", "sym_visibility", "function_type", "tied_operands", "arg_attrs", "res_attrs")


class Parameter(NamedTuple):
    """An argument as a signature spells it. A declaration may leave out the name."""

    type: Attribute
    attributes: dict[str, Attribute]
    argument: Parser.Argument | None


class _Callable(CallableOpInterface):
    @classmethod
    def get_callable_region(cls, op: Operation) -> Region:
        return op.regions[0]

    @classmethod
    def get_argument_types(cls, op: Operation) -> tuple[Attribute, ...]:
        assert isinstance(op, FunctionOp)
        return op.function_type.inputs.data

    @classmethod
    def get_result_types(cls, op: Operation) -> tuple[Attribute, ...]:
        assert isinstance(op, FunctionOp)
        return op.function_type.outputs.data


def _dictionaries(entries: Sequence[dict[str, Attribute]]) -> ArrayAttr[DictionaryAttr] | None:
    return ArrayAttr([DictionaryAttr(entry) for entry in entries]) if any(entries) else None


def _entry(dictionaries: ArrayAttr[DictionaryAttr] | None, position: int) -> dict[str, Attribute]:
    return {} if dictionaries is None else dict(dictionaries.data[position].data)


def parse_keyword_attributes(
    parser: Parser, op_type: type[IreeOp]
) -> tuple[dict[str, Attribute], dict[str, Attribute]]:
    """Reads `attributes {…}`, and gives the properties among them and the rest."""
    attributes = parser.parse_optional_attr_dict() if parser.parse_optional_keyword("attributes") else {}
    names = op_type.get_irdl_definition().properties
    return {name: attributes.pop(name) for name in names if name in attributes}, attributes


def print_keyword_attributes(printer: Printer, op: IreeOp) -> None:
    extra = {name: value for name, value in op.properties.items() if name not in _IN_SIGNATURE}
    printer.print_op_attributes(extra | op.attributes, print_keyword=True)


class FunctionOp(IreeOp):
    """A named function, or without a body the declaration of one."""

    sym_name = prop_def(SYMBOL_NAME)
    function_type = prop_def(FunctionType)
    sym_visibility = opt_prop_def(VISIBILITY)
    arg_attrs = opt_prop_def(DICTIONARIES)
    res_attrs = opt_prop_def(DICTIONARIES)
    body = region_def()

    traits = traits_def(IsolatedFromAbove(), SymbolOpInterface(), _Callable())

    def __init__(
        self,
        name: str,
        function_type: FunctionType | tuple[Sequence[Attribute], Sequence[Attribute]],
        body: Region | None = None,
        visibility: str | None = None,
        *,
        tied_operands: Sequence[int] = (),
    ) -> None:
        """Without `body`, the function gets an empty entry block. An empty region makes it a declaration."""
        if isinstance(function_type, tuple):
            function_type = FunctionType.from_lists(*function_type)
        properties = {
            "sym_name": StringAttr(name),
            "function_type": function_type,
            "sym_visibility": string_attr(visibility),
            "tied_operands": index_array(tied_operands) if tied_operands else None,
        }
        body = Region(Block(arg_types=function_type.inputs.data)) if body is None else body
        super().__init__(properties=properties, regions=[body])

    @property
    def is_declaration(self) -> bool:
        return not self.body.blocks

    def verify_(self) -> None:
        inputs, outputs = self.function_type.inputs, self.function_type.outputs
        if self.arg_attrs is not None:
            self.require_count("argument attribute dictionaries", self.arg_attrs, len(inputs))
        if self.res_attrs is not None:
            self.require_count("result attribute dictionaries", self.res_attrs, len(outputs))
        self.require_valid_ties(len(inputs), len(outputs))
        if (entry := self.body.first_block) is not None:
            self.require_types("entry block arguments", entry.arg_types, inputs)

    @classmethod
    def parse_parameters(cls, parser: Parser) -> list[Parameter]:
        """Reads one entry of the argument list."""
        argument = parser.parse_optional_argument()
        type = parser.parse_type() if argument is None else argument.type
        attributes = parser.parse_optional_attr_dict()
        location = parser.parse_optional_location()
        if argument is not None:
            argument.location = location
        return [Parameter(type, attributes, argument)]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        visibility = parse_optional_visibility(parser)
        name = parser.parse_symbol_name()
        groups = parser.parse_comma_separated_list(parser.Delimiter.PAREN, lambda: cls.parse_parameters(parser))
        parameters = [parameter for group in groups for parameter in group]
        inputs = [parameter.type for parameter in parameters]
        names = [p.argument and UnresolvedOperand(p.argument.name, 0) for p in parameters]

        def parse_result() -> tuple[Attribute, int, dict[str, Attribute]]:
            return *parse_tied_type(parser, names, inputs), parser.parse_optional_attr_dict()

        results = []
        if parser.parse_optional_punctuation("->"):
            results = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, parse_result)
            if results is None:
                # Without parentheses, a brace starts the body.
                results = parser.parse_comma_separated_list(
                    parser.Delimiter.NONE, lambda: (*parse_tied_type(parser, names, inputs), {})
                )
        properties, attributes = parse_keyword_attributes(parser, cls)
        start = parser.pos
        arguments = [parameter.argument for parameter in parameters if parameter.argument is not None]
        body = parser.parse_optional_region(arguments or None)
        if body is not None and not body.blocks:
            parser.raise_error("expected a non-empty function body", start)
        ties = [tie for _, tie, _ in results]
        signature = {
            "sym_name": name,
            "sym_visibility": visibility,
            "function_type": FunctionType.from_lists(inputs, [type for type, _, _ in results]),
            "tied_operands": index_array(ties) if any(tie != UNTIED for tie in ties) else None,
            "arg_attrs": _dictionaries([parameter.attributes for parameter in parameters]),
            "res_attrs": _dictionaries([entry for _, _, entry in results]),
        }
        properties |= {key: value for key, value in signature.items() if value is not None}
        return cls.create(properties=properties, attributes=attributes, regions=[body or Region()])

    def print_argument_name(self, printer: Printer, position: int) -> None:
        if (entry := self.body.first_block) is None:
            printer.print_string(f"%arg{position}")
        else:
            printer.print_ssa_value(entry.args[position])

    def print_argument_type(self, printer: Printer, position: int) -> None:
        printer.print_string(": ")
        printer.print_attribute(self.function_type.inputs.data[position])
        printer.print_op_attributes(_entry(self.arg_attrs, position))
        if printer.print_debuginfo and (entry := self.body.first_block) is not None:
            printer.print_string(" ")
            printer.print_attribute(entry.args[position].location)

    def print_parameters(self, printer: Printer) -> None:
        def print_one(position: int) -> None:
            self.print_argument_name(printer, position)
            self.print_argument_type(printer, position)

        printer.print_list(range(len(self.function_type.inputs)), print_one)

    def _print_result(self, printer: Printer, position: int) -> None:
        type = self.function_type.outputs.data[position]
        tie = ties[position] if position < len(ties := self.tie_indices()) else UNTIED
        if tie == UNTIED:
            printer.print_attribute(type)
        else:
            self.print_argument_name(printer, tie)
            if type != self.function_type.inputs.data[tie]:
                printer.print_string(" as ")
                printer.print_attribute(type)
        printer.print_op_attributes(_entry(self.res_attrs, position))

    def print(self, printer: Printer) -> None:
        printer.print_string(" " if self.sym_visibility is None else f" {self.sym_visibility.data} ")
        printer.print_symbol_name(self.sym_name)
        with printer.in_parens():
            self.print_parameters(printer)
        if outputs := self.function_type.outputs.data:
            printer.print_string(" -> ")
            if len(outputs) == 1 and not isinstance(outputs[0], FunctionType) and not _entry(self.res_attrs, 0):
                self._print_result(printer, 0)
            else:
                with printer.in_parens():
                    printer.print_list(range(len(outputs)), lambda position: self._print_result(printer, position))
        print_keyword_attributes(printer, self)
        if self.body.blocks:
            printer.print_string(" ")
            printer.print_region(self.body, False, False)
