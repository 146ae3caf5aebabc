"""`affine.linearize_index` and `affine.delinearize_index`: a number and its digits in a mixed basis."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import DYNAMIC_INDEX, I64, BoolAttr, DenseArrayBase, IndexType, UnitAttr
from xdsl.dialects.utils import get_dynamic_index_list, print_dynamic_index_list, verify_dynamic_index_list
from xdsl.ir import SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from xdsl_streamhal.upstream.definitions import op_definition
from xdsl_streamhal.upstream.syntax import mixed_indices, parse_mixed_indices

_FALSE = BoolAttr.from_bool(False)


def inner_basis(op: "LinearizeIndexOp | DelinearizeIndexOp") -> list[SSAValue | int]:
    """The base of each digit but the first, whose bound is only a hint and may be left out."""
    basis = get_dynamic_index_list(op.static_basis.get_values(), op.dynamic_basis, DYNAMIC_INDEX)
    return basis[len(basis) - len(op.multi_index) + 1 :]


def _check_basis(op: "LinearizeIndexOp | DelinearizeIndexOp") -> None:
    basis = op.static_basis.get_values()
    verify_dynamic_index_list(basis, op.dynamic_basis, DYNAMIC_INDEX)
    if not op.multi_index or len(op.multi_index) - len(basis) not in (0, 1):
        raise VerifyException("should have an index for each basis element and up to one extra index")
    if any(size <= 0 and size != DYNAMIC_INDEX for size in basis):
        raise VerifyException("no basis element may be statically non-positive")


def _print_basis(op: "LinearizeIndexOp | DelinearizeIndexOp", printer: Printer) -> None:
    basis = op.static_basis.get_values()
    print_dynamic_index_list(printer, DYNAMIC_INDEX, op.dynamic_basis, basis, delimiter=Parser.Delimiter.PAREN)
    printer.print_op_attributes(op.attributes)
    printer.print_string(" : " + ", ".join(map(str, op.result_types)))


@op_definition
class LinearizeIndexOp(IRDLOperation):
    """The number that has these digits in a mixed basis, most significant first."""

    name = "affine.linearize_index"
    multi_index = var_operand_def(IndexType)
    dynamic_basis = var_operand_def(IndexType)
    static_basis = prop_def(DenseArrayBase[I64])
    disjoint = prop_def(BoolAttr | UnitAttr, default_value=_FALSE)
    linear_index = result_def(IndexType)
    traits = traits_def(Pure())
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def __init__(self, digits: Sequence[SSAValue], basis: Sequence[SSAValue | int], *, disjoint: bool = False) -> None:
        dynamic, static = mixed_indices(basis)
        super().__init__(
            operands=[digits, dynamic],
            result_types=[IndexType()],
            properties={"static_basis": static, "disjoint": BoolAttr.from_bool(disjoint)},
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        disjoint = BoolAttr.from_bool(bool(parser.parse_optional_keyword("disjoint")))
        digits = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, lambda: parser.parse_operand(IndexType()))
        parser.parse_keyword("by")
        dynamic, static = parse_mixed_indices(parser, Parser.Delimiter.PAREN)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        return cls.build(
            operands=[digits, dynamic],
            properties={"static_basis": static, "disjoint": disjoint},
            attributes=attributes,
            result_types=[parser.parse_type()],
        )

    def print(self, printer: Printer) -> None:
        with printer.delimited(" [" if self.disjoint == _FALSE else " disjoint [", "] by "):
            printer.print_list(self.multi_index, printer.print_operand)
        _print_basis(self, printer)

    def verify_(self) -> None:
        _check_basis(self)


@op_definition
class DelinearizeIndexOp(IRDLOperation):
    """The digits of a number in a mixed basis, most significant first. The bound of the first may be left out."""

    name = "affine.delinearize_index"
    linear_index = operand_def(IndexType)
    dynamic_basis = var_operand_def(IndexType)
    static_basis = prop_def(DenseArrayBase[I64])
    multi_index = var_result_def(IndexType)
    traits = traits_def(Pure())

    def __init__(self, number: SSAValue, basis: Sequence[SSAValue | int], *, has_outer_bound: bool = True) -> None:
        dynamic, static = mixed_indices(basis)
        super().__init__(
            operands=[number, dynamic],
            result_types=[[IndexType()] * (len(basis) + (not has_outer_bound))],
            properties={"static_basis": static},
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        number = parser.parse_operand(IndexType())
        parser.parse_keyword("into")
        dynamic, static = parse_mixed_indices(parser, Parser.Delimiter.PAREN)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        properties = {"static_basis": static}
        return cls.build(operands=[number, dynamic], properties=properties, attributes=attributes, result_types=[types])

    def print(self, printer: Printer) -> None:
        with printer.delimited(" ", " into "):
            printer.print_operand(self.linear_index)
        _print_basis(self, printer)

    def verify_(self) -> None:
        _check_basis(self)
