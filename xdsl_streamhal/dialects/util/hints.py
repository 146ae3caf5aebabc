"""Ops that return their operands or a constant, and only inform or restrain the compiler."""

from collections.abc import Sequence
from typing import Self, cast

from xdsl.dialects.builtin import ArrayAttr, IntegerAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    RangeOf,
    RangeVarConstraint,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.irdl.declarative_assembly_format import AttributeVariable, ParsingState, VariadicOperandVariable
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import Pure

from xdsl_streamhal.dialects.common.attributes import parse_trailing_type, type_of
from xdsl_streamhal.dialects.common.constraints import ANY_TYPE, INTEGER, array_of, same
from xdsl_streamhal.dialects.common.directives import Directive
from xdsl_streamhal.dialects.common.operation import op_definition
from xdsl_streamhal.dialects.common.phrases import write
from xdsl_streamhal.dialects.common.traits import Views
from xdsl_streamhal.dialects.util.base import UtilOp
from xdsl_streamhal.dialects.util.types import IntAssumption, IntAssumptionAttr

_SAME_TYPE = same(ANY_TYPE)
_SAME_TYPES = RangeVarConstraint("T", RangeOf(ANY_TYPE))
_SAME_INTEGERS = RangeVarConstraint("T", RangeOf(INTEGER))


class Assumptions(Directive):
    """`%a<umin = 1>, %b[<udiv = 2>, <udiv = 4>]`"""

    operands: VariadicOperandVariable
    assumptions: AttributeVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        def parse_one() -> IntAssumptionAttr:
            return IntAssumptionAttr(IntAssumptionAttr.parse_parameter(parser))

        def parse_row() -> tuple[UnresolvedOperand, ArrayAttr[IntAssumptionAttr]]:
            operand = parser.parse_unresolved_operand()
            row = parser.parse_optional_comma_separated_list(parser.Delimiter.SQUARE, parse_one)
            return operand, ArrayAttr([parse_one()] if row is None else row)

        rows = parser.parse_comma_separated_list(parser.Delimiter.NONE, parse_row)
        self.operands.set(state, [operand for operand, _ in rows])
        self.assumptions.set(state, ArrayAttr([row for _, row in rows]))

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        def print_row(entry: tuple[SSAValue, ArrayAttr[IntAssumptionAttr]]) -> None:
            operand, row = entry
            printer.print_ssa_value(operand)
            printer.print_string("" if len(row) == 1 else "[")
            printer.print_list(row, lambda assumption: assumption.print_parameter(printer))
            printer.print_string("" if len(row) == 1 else "]")

        assert isinstance(op, AssumeIntOp)
        rows = cast(ArrayAttr[ArrayAttr[IntAssumptionAttr]], op.assumptions)
        printer.print_list(zip(op.operands, rows, strict=True), print_row)


@op_definition
class AssumeIntOp(UtilOp):
    """Its operands, with promises about their values. One column of the promises holds at a time."""

    name = "util.assume.int"

    operands_ = var_operand_def(_SAME_INTEGERS)
    assumptions = prop_def(array_of("arrays of assumptions", ArrayAttr))
    results_ = var_result_def(_SAME_INTEGERS)

    traits = traits_def(Pure())
    custom_directives = (Assumptions,)
    assembly_format = "custom<Assumptions>($operands_, $assumptions) `:` type($operands_) attr-dict"

    def __init__(self, *assumed: tuple[SSAValue, Sequence[IntAssumption]]) -> None:
        values = [value for value, _ in assumed]
        rows = [ArrayAttr([IntAssumptionAttr(each) for each in row]) for _, row in assumed]
        super().__init__(
            operands=[values],
            result_types=[[value.type for value in values]],
            properties={"assumptions": ArrayAttr(rows)},
        )

    def verify_(self) -> None:
        self.require(self.operands, "needs at least one operand")
        self.require_count("rows of assumptions", self.assumptions, len(self.operands))
        entries = (entry for row in self.assumptions for entry in row)
        self.require(
            all(isinstance(entry, IntAssumptionAttr) for entry in entries), "needs #util.int.assumption entries"
        )
        lengths = {len(row) for row in self.assumptions} - {1}
        self.require(len(lengths) <= 1, "needs the same number of assumptions, or just one, for each operand")


@op_definition
class OptimizationBarrierOp(UtilOp):
    """Its operands, hidden from every optimisation."""

    name = "util.optimization_barrier"

    operands_ = var_operand_def(_SAME_TYPES)
    results_ = var_result_def(_SAME_TYPES)

    traits = traits_def(Views("operands_"))
    assembly_format = "attr-dict ($operands_^ `:` type($operands_))?"

    def __init__(self, *operands: SSAValue) -> None:
        super().__init__(operands=[operands], result_types=[[operand.type for operand in operands]])


@op_definition
class UnfoldableConstantOp(UtilOp):
    """A constant that is never folded into its uses."""

    name = "util.unfoldable_constant"

    value = prop_def()
    result = result_def()

    def __init__(self, value: Attribute, type: Attribute | None = None) -> None:
        super().__init__(result_types=[type or type_of(value)], properties={"value": value})

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes = parser.parse_optional_attr_dict()
        value = parser.parse_attribute()
        type = type_of(value) or parse_trailing_type(parser)
        return cls.create(result_types=[type], properties={"value": value}, attributes=attributes)

    def print(self, printer: Printer) -> None:
        printer.print_op_attributes(self.attributes)
        write(printer, " A" if type_of(self.value) else " A : T", self.value, self.result.type)

    def verify_(self) -> None:
        self.require_types("a result", self.result_types, [type_of(self.value) or self.result.type])


@op_definition
class NumericOptionalNarrowOp(UtilOp):
    """Its operand, whose values would also fit a narrower type."""

    name = "util.numeric.optional_narrow"

    operand = operand_def(_SAME_TYPE)
    semantic_type = prop_def(ANY_TYPE)
    min_value = opt_prop_def(IntegerAttr)
    max_value = opt_prop_def(IntegerAttr)
    result = result_def(_SAME_TYPE)

    traits = traits_def(Pure())
    assembly_format = "$operand `:` type($operand) `as` $semantic_type attr-dict"

    def __init__(
        self,
        operand: SSAValue,
        semantic_type: Attribute,
        min_value: IntegerAttr | None = None,
        max_value: IntegerAttr | None = None,
    ) -> None:
        super().__init__(
            operands=[operand],
            result_types=[operand.type],
            properties={"semantic_type": semantic_type, "min_value": min_value, "max_value": max_value},
        )
