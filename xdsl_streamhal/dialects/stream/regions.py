"""What the ops with execution regions share: captures, and the terminator."""

from collections.abc import Sequence
from typing import Any

from xdsl.ir import Region, SSAValue
from xdsl.irdl import IRDLOperation, SameVariadicOperandSize, lazy_traits_def, region_def, traits_def, var_operand_def
from xdsl.irdl.declarative_assembly_format import (
    AttributeVariable,
    ParsingState,
    RegionVariable,
    TypeDirective,
    VariadicOperandVariable,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, Pure, RecursiveMemoryEffect, SingleBlockImplicitTerminator
from xdsl.utils.exceptions import VerifyException

from xdsl_streamhal.dialects.common.arguments import MaybeSized, columns
from xdsl_streamhal.dialects.common.constraints import INDEX
from xdsl_streamhal.dialects.common.directives import Directive, Rows, parse_body, print_body
from xdsl_streamhal.dialects.common.operation import index_array, op_definition
from xdsl_streamhal.dialects.common.phrases import read, write
from xdsl_streamhal.dialects.common.ties import parse_sized_results, parsed_operands, print_sized_results
from xdsl_streamhal.dialects.stream.base import StreamOp, resources_among
from xdsl_streamhal.dialects.stream.types import RESOURCE


class SizedTypes(Rows):
    ROW = "T{%}"
    BRACKETS = ""
    ON_ONE_LINE = True


class ExecutionRegionOp(StreamOp):
    """An op whose one block ends in `stream.yield`."""

    body = region_def("single_block")

    traits = lazy_traits_def(lambda: (SingleBlockImplicitTerminator(YieldOp), RecursiveMemoryEffect()))

    def require_captures(self, resources: Sequence[SSAValue], sizes: Sequence[SSAValue]) -> None:
        self.require_count("operand sizes", sizes, len(resources))
        self.require_types("block arguments", self.body.block.arg_types, (value.type for value in resources))
        for op in self.body.walk():
            for resource in resources_among(op.operands):
                if not self.body.is_ancestor(resource.owner):
                    raise VerifyException(f"'{self.name}' op does not capture a resource that '{op.name}' uses")


@op_definition
class YieldOp(StreamOp):
    """Ends an execution region with the resources that are its results."""

    name = "stream.yield"

    resource_operands = var_operand_def(RESOURCE)
    resource_operand_sizes = var_operand_def(INDEX)

    irdl_options = (SameVariadicOperandSize(),)
    traits = traits_def(IsTerminator(), Pure())
    custom_directives = (SizedTypes,)
    assembly_format = """attr-dict
        ($resource_operands^ `:` custom<SizedTypes>(type($resource_operands), $resource_operand_sizes))?"""

    def __init__(self, *resources: MaybeSized) -> None:
        super().__init__(operands=[*columns(resources)])

    def verify_(self) -> None:
        if (parent := self.parent_op()) is not None:
            self.require(isinstance(parent, ExecutionRegionOp), "must end an execution region")
            self.require_types(
                "operands", self.resource_operands.types, (r.type for r in resources_among(parent.results))
            )


class Captures(Directive):
    """`(%outer as %inner: type{%size}) { … }`"""

    resources: VariadicOperandVariable
    types: TypeDirective
    sizes: VariadicOperandVariable
    body: RegionVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        def parse_capture() -> list[Any]:
            return [*read(parser, "% as %: T{%}"), parser.parse_optional_location()]

        captures = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_capture)
        self.resources.set(state, [outer for outer, *_ in captures])
        self.types.set(state, [type for _, _, type, _, _ in captures])
        self.sizes.set(state, [size for _, _, _, size, _ in captures])
        self.parse_results(parser, state)
        arguments = [Parser.Argument(inner.span, type, location) for _, inner, type, _, location in captures]
        self.body.set(state, parse_body(parser, state, arguments))

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        body = self.body.get(op)
        captures = zip(self.resources.get(op), body.block.args, self.types.get(op), self.sizes.get(op), strict=True)
        with printer.in_parens():
            printer.print_list(captures, lambda capture: write(printer, "% as %: T{%}", *capture))
        self.write_results(printer, op)
        printer.print_string(" ")
        self.write_body(printer, body)

    def write_body(self, printer: Printer, body: Region) -> None:
        print_body(printer, body)

    def parse_results(self, parser: Parser, state: ParsingState) -> None:
        """Reads what stands between the captures and the body."""

    def write_results(self, printer: Printer, op: IRDLOperation) -> None:
        """Prints what stands between the captures and the body."""


class CapturesAndResults(Captures):
    """`(%outer as %inner: type{%size}) -> (%outer{%size}, type{%size}) { … }`"""

    result_types: TypeDirective
    result_sizes: VariadicOperandVariable
    ties: AttributeVariable

    def parse_results(self, parser: Parser, state: ParsingState) -> None:
        types, sizes, ties = [], [], []
        if parser.parse_optional_punctuation("->"):
            operand_types = state.operand_types[self.resources.index] or ()
            types, sizes, ties = parse_sized_results(parser, parsed_operands(state, self.resources), operand_types)
        self.result_types.set(state, types)
        self.result_sizes.set(state, sizes)
        if ties:
            self.ties.set(state, index_array(ties))

    def write_body(self, printer: Printer, body: Region) -> None:
        # IREE needs the terminator of these regions even when it yields nothing.
        printer.print_region(body, print_entry_block_args=False)

    def write_results(self, printer: Printer, op: IRDLOperation) -> None:
        if types := self.result_types.get(op):
            printer.print_string(" -> ")
            assert isinstance(op, ExecutionRegionOp)
            print_sized_results(printer, op, types, self.result_sizes.get(op))
