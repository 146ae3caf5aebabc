"""`affine.max`, and attributes on the ops that evaluate a map."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects import affine
from xdsl.dialects.builtin import AffineMapAttr, IndexType
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.irdl import IRDLOperation, prop_def, result_def, traits_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from xdsl_streamhal.upstream.affine_indices import DelinearizeIndexOp, LinearizeIndexOp
from xdsl_streamhal.upstream.definitions import op_definition
from xdsl_streamhal.upstream.patching import (
    classmethod_of,
    extend,
    generic_when,
    has_attributes,
    method_of,
    stricter_check,
)


@op_definition
class MaxOp(IRDLOperation):
    """The largest result of `map`."""

    name = "affine.max"
    arguments = var_operand_def(IndexType)
    map = prop_def(AffineMapAttr)
    result = result_def(IndexType)
    traits = traits_def(Pure())

    def __init__(self, map: AffineMap, arguments: Sequence[SSAValue]) -> None:
        super().__init__(operands=[arguments], result_types=[IndexType()], properties={"map": AffineMapAttr(map)})

    def verify_(self) -> None:
        _check_map(self)


@stricter_check(affine.MinOp)
def _check_map(op: MaxOp | affine.MinOp) -> None:
    if len(op.arguments) != op.map.data.num_dims + op.map.data.num_symbols:
        raise VerifyException("operand count and affine map dimension and symbol count must match")
    if not op.map.data.results:
        raise VerifyException("affine map expect at least one result")


@classmethod_of(affine.ApplyOp, affine.MinOp, MaxOp)
def parse(cls: type[Operation], parser: Parser) -> Operation:
    properties = {"map": parser.parse_attribute()}
    operands = [
        operand
        for delimiter in (parser.Delimiter.PAREN, parser.Delimiter.SQUARE)
        for operand in parser.parse_optional_comma_separated_list(delimiter, lambda: parser.parse_operand(IndexType()))
        or ()
    ]
    attributes = parser.parse_optional_attr_dict()
    return cls.create(operands=operands, result_types=[IndexType()], properties=properties, attributes=attributes)


@method_of(affine.ApplyOp, affine.MinOp, MaxOp)
def print(self: Any, printer: Printer) -> None:
    printer.print_string(" ")
    printer.print_attribute(self.map)
    dimension_count = self.map.data.num_dims
    with printer.delimited(" (", ")"):
        printer.print_list(self.operands[:dimension_count], printer.print_operand)
    if symbols := self.operands[dimension_count:]:
        with printer.in_square_brackets():
            printer.print_list(symbols, printer.print_operand)
    printer.print_op_attributes(self.attributes)


extend(affine.Affine, DelinearizeIndexOp, LinearizeIndexOp, MaxOp)
affine.MinOp.traits.add_trait(Pure())
generic_when(has_attributes, affine.ApplyOp, affine.MinOp)
