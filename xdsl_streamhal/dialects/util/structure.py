"""Functions, initializers, calls and terminators."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import FlatSymbolRefAttrConstr, FunctionType, StringAttr, SymbolRefAttr
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.irdl import opt_prop_def, prop_def, region_def, traits_def, var_operand_def, var_result_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    CallableOpInterface,
    HasParent,
    IsolatedFromAbove,
    IsTerminator,
    RecursiveMemoryEffect,
)

from xdsl_streamhal.dialects.common.arguments import string_attr
from xdsl_streamhal.dialects.common.constraints import DICTIONARIES, INTEGERS, STRING, VISIBILITY
from xdsl_streamhal.dialects.common.directives import OptionalString
from xdsl_streamhal.dialects.common.functions import FunctionOp, parse_keyword_attributes
from xdsl_streamhal.dialects.common.operation import op_definition
from xdsl_streamhal.dialects.common.phrases import read, write
from xdsl_streamhal.dialects.common.terminators import Return
from xdsl_streamhal.dialects.common.ties import TiedFunctionType
from xdsl_streamhal.dialects.common.traits import CallsFunction, TiedTo
from xdsl_streamhal.dialects.util.base import UtilOp
from xdsl_streamhal.upstream.core.symbols import find_symbol


@op_definition
class FuncOp(FunctionOp, UtilOp):
    """A function whose results may be tied to its arguments."""

    name = "util.func"

    tied_operands = opt_prop_def(INTEGERS)
    inlining_policy = opt_prop_def()


@op_definition
class InitializerOp(UtilOp):
    """Runs once when the module is loaded, in order with the globals around it."""

    name = "util.initializer"

    function_type = prop_def(FunctionType, default_value=FunctionType.from_lists([], []))
    sym_name = opt_prop_def(STRING)
    sym_visibility = opt_prop_def(VISIBILITY)
    arg_attrs = opt_prop_def(DICTIONARIES)
    res_attrs = opt_prop_def(DICTIONARIES)
    body = region_def()

    traits = traits_def(IsolatedFromAbove())

    def __init__(self, body: Region) -> None:
        super().__init__(regions=[body])

    def verify_(self) -> None:
        entry = self.body.first_block
        self.require(entry is not None and not entry.args, "needs a body without arguments")
        self.require(not self.function_type.inputs and not self.function_type.outputs, "must have the type () -> ()")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties, attributes = parse_keyword_attributes(parser, cls)
        return cls.create(properties=properties, attributes=attributes, regions=[parser.parse_region()])

    def print(self, printer: Printer) -> None:
        printer.print_op_attributes(
            self.properties | self.attributes, reserved_attr_names=["function_type"], print_keyword=True
        )
        printer.print_string(" ")
        printer.print_region(self.body, False, False)


@op_definition
class CallOp(UtilOp):
    """Calls a function of the module."""

    name = "util.call"

    callee = prop_def(FlatSymbolRefAttrConstr)
    operands_ = var_operand_def()
    tied_operands = opt_prop_def(INTEGERS)
    arg_attrs = opt_prop_def(DICTIONARIES)
    res_attrs = opt_prop_def(DICTIONARIES)
    results_ = var_result_def()

    traits = traits_def(TiedTo("operands_"), CallsFunction())
    custom_directives = (TiedFunctionType,)
    assembly_format = """$callee `(` $operands_ `)` attr-dict `:`
        custom<TiedFunctionType>(ref($operands_), type($operands_), type($results_), $tied_operands)"""

    def __init__(
        self, callee: str | SymbolRefAttr, operands: Sequence[SSAValue], result_types: Sequence[Attribute] = ()
    ) -> None:
        properties = {"callee": SymbolRefAttr(callee) if isinstance(callee, str) else callee}
        super().__init__(operands=[operands], result_types=[result_types], properties=properties)

    def verify_(self) -> None:
        self.require_valid_ties(len(self.operands), len(self.results))
        callee = find_symbol(self, self.callee)
        signature = None if callee is None else callee.get_trait(CallableOpInterface)
        self.require(signature, f"'{self.callee.root_reference.data}' does not reference a valid function")
        assert callee is not None and signature is not None
        self.require_types("operands", self.operand_types, signature.get_argument_types(callee))
        self.require_types("results", self.result_types, signature.get_result_types(callee))


@op_definition
class HoistableConversionOp(UtilOp):
    """A conversion that cancels against one whose tag is its inverse."""

    name = "util.hoistable_conversion"

    tag = prop_def(STRING)
    inverse_tag = prop_def(STRING, prop_name="inverseTag")
    inputs = var_operand_def()
    results_ = var_result_def()
    body = region_def("single_block")

    traits = traits_def(RecursiveMemoryEffect())

    def __init__(
        self, tag: str, inverse_tag: str, inputs: Sequence[SSAValue], result_types: Sequence[Attribute]
    ) -> None:
        super().__init__(
            operands=[inputs],
            result_types=[result_types],
            properties={"tag": StringAttr(tag), "inverseTag": StringAttr(inverse_tag)},
            regions=[Region(Block(arg_types=[each.type for each in inputs]))],
        )

    def verify_(self) -> None:
        self.require_types("block arguments", self.body.block.arg_types, self.operand_types)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        tag, inverse = read(parser, "A inverts(A)")
        pairs = parser.parse_comma_separated_list(parser.Delimiter.PAREN, lambda: read(parser, "% = %"))
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        signature = parser.parse_function_type()
        operands = parser.resolve_operands([value for _, value in pairs], signature.inputs.data, parser.pos)
        arguments = [Parser.Argument(name.span, value.type) for (name, _), value in zip(pairs, operands, strict=True)]
        return cls.create(
            operands=operands,
            result_types=signature.outputs.data,
            properties={"tag": tag, "inverseTag": inverse},
            attributes=attributes,
            regions=[parser.parse_region(arguments)],
        )

    def print(self, printer: Printer) -> None:
        write(printer, " A inverts(A) ", self.tag, self.inverse_tag)
        with printer.in_parens():
            pairs = zip(self.body.block.args, self.inputs, strict=True)
            printer.print_list(pairs, lambda pair: write(printer, "% = %", *pair))
        printer.print_op_attributes(self.attributes)
        write(printer, " : T ", FunctionType.from_lists(self.operand_types, self.result_types))
        printer.print_region(self.body, False, False)


@op_definition
class ReturnOp(Return, UtilOp):
    """Leaves a function, an initializer or a conversion."""

    name = "util.return"

    traits = traits_def(HasParent(FuncOp, InitializerOp, HoistableConversionOp))

    def verify_(self) -> None:
        if (parent := self.parent_op()) is not None:
            signature = parent.properties.get("function_type")
            expected = signature.outputs if isinstance(signature, FunctionType) else parent.result_types
            self.require_types("operands", self.operand_types, expected)


class _Unreachable(UtilOp):
    message = opt_prop_def(STRING)

    custom_directives = (OptionalString,)
    assembly_format = "custom<OptionalString>($message) attr-dict"

    def __init__(self, message: str | None = None) -> None:
        super().__init__(properties={"message": string_attr(message)})


@op_definition
class UnreachableOp(_Unreachable):
    """Ends a block that must never run."""

    name = "util.unreachable"

    traits = traits_def(IsTerminator())


@op_definition
class SCFUnreachableOp(_Unreachable):
    """Marks a place inside an `scf` region that must never be reached."""

    name = "util.scf.unreachable"
