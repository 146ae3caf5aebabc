"""IREE's `check` dialect: the assertions of its end-to-end tests."""

from xdsl.dialects.builtin import FloatAttr, IntegerType, TensorType, f32
from xdsl.ir import Attribute, Dialect, SSAValue
from xdsl.irdl import IRDLOperation, operand_def, opt_operand_def, prop_def, traits_def
from xdsl.irdl.declarative_assembly_format import AttributeVariable, ParsingState
from xdsl.parser import Parser
from xdsl.printer import Printer

from xdsl_streamhal.dialects.common.attributes import type_of
from xdsl_streamhal.dialects.common.constraints import TENSOR, instance_of, same
from xdsl_streamhal.dialects.common.directives import Directive
from xdsl_streamhal.dialects.common.effects import HasOutsideEffect, Reads
from xdsl_streamhal.dialects.common.operation import IreeOp, op_definition, ops_of
from xdsl_streamhal.dialects.hal.types import DEVICE, BufferViewType

_VALUES = same(instance_of("a buffer view or a tensor", BufferViewType | TensorType))
_ON_DEVICE = "(`<` $device^ `>`)? ``"


class _ExpectScalar(IreeOp):
    operand = operand_def(IntegerType)

    assembly_format = "`(` $operand `)` attr-dict `:` type($operand)"

    def __init__(self, operand: SSAValue) -> None:
        super().__init__(operands=[operand])


@op_definition
class ExpectTrueOp(_ExpectScalar):
    """An integer is not zero."""

    name = "check.expect_true"


@op_definition
class ExpectFalseOp(_ExpectScalar):
    """An integer is zero."""

    name = "check.expect_false"


@op_definition
class ExpectAllTrueOp(IreeOp):
    """No element is zero."""

    name = "check.expect_all_true"

    device = opt_operand_def(DEVICE)
    operand = operand_def(_VALUES)

    traits = traits_def(Reads("operand"), HasOutsideEffect())
    assembly_format = f"{_ON_DEVICE} `(` $operand `)` attr-dict `:` type($operand)"

    def __init__(self, operand: SSAValue, device: SSAValue | None = None) -> None:
        super().__init__(operands=[device, operand])


@op_definition
class ExpectEqOp(IreeOp):
    """Two tensors are equal."""

    name = "check.expect_eq"

    device = opt_operand_def(DEVICE)
    lhs = operand_def(_VALUES)
    rhs = operand_def(_VALUES)

    traits = traits_def(Reads("lhs", "rhs"), HasOutsideEffect())
    assembly_format = f"{_ON_DEVICE} `(` $lhs `,` $rhs `)` attr-dict `:` type($lhs)"

    def __init__(self, lhs: SSAValue, rhs: SSAValue, device: SSAValue | None = None) -> None:
        super().__init__(operands=[device, lhs, rhs])


class _AgainstConstant(IreeOp):
    device = opt_operand_def(DEVICE)
    lhs = operand_def(TENSOR)
    value = prop_def()

    def verify_(self) -> None:
        self.require(type_of(self.value) == self.lhs.type, f"needs a constant of type {self.lhs.type}")


@op_definition
class ExpectEqConstOp(_AgainstConstant):
    """A tensor equals a constant."""

    name = "check.expect_eq_const"

    assembly_format = f"{_ON_DEVICE} `(` $lhs `,` $value `)` attr-dict `:` type($lhs)"

    def __init__(self, lhs: SSAValue, value: Attribute, device: SSAValue | None = None) -> None:
        super().__init__(operands=[device, lhs], properties={"value": value})


class Tolerances(Directive):
    """`, atol 1.0e-03, rtol 1.0e-02`, without the defaults at its end: IREE reads no `rtol` without an `atol`."""

    atol: AttributeVariable
    rtol: AttributeVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        while parser.parse_optional_punctuation(","):
            tolerance = self.atol if parser.parse_optional_keyword("atol") else self.rtol
            if tolerance is self.rtol:
                parser.parse_keyword("rtol")
            tolerance.set(state, FloatAttr(parser.parse_number(), f32))

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        for tolerance in (self.atol, self.rtol):
            if tolerance.is_present(op) or self.rtol.is_present(op):
                printer.print_string(f", {tolerance.name} ")
                getattr(op, tolerance.name).print_without_type(printer)


class _Approximate(IreeOp):
    atol = prop_def(FloatAttr, default_value=FloatAttr(1e-4, f32))
    rtol = prop_def(FloatAttr, default_value=FloatAttr(0.0, f32))

    custom_directives = (Tolerances,)


@op_definition
class ExpectAlmostEqOp(_Approximate):
    """Each element is within `atol + rtol * |rhs|` of the other's."""

    name = "check.expect_almost_eq"

    device = opt_operand_def(DEVICE)
    lhs = operand_def(_VALUES)
    rhs = operand_def(_VALUES)

    traits = traits_def(Reads("lhs", "rhs"), HasOutsideEffect())
    assembly_format = f"{_ON_DEVICE} `(` $lhs `,` $rhs `` custom<Tolerances>($atol, $rtol) `)` attr-dict `:` type($lhs)"

    def __init__(
        self, lhs: SSAValue, rhs: SSAValue, device: SSAValue | None = None, *, atol: float = 1e-4, rtol: float = 0.0
    ) -> None:
        super().__init__(
            operands=[device, lhs, rhs], properties={"atol": FloatAttr(atol, f32), "rtol": FloatAttr(rtol, f32)}
        )


@op_definition
class ExpectAlmostEqConstOp(_Approximate, _AgainstConstant):
    """Each element is within `atol + rtol * |value|` of a constant's."""

    name = "check.expect_almost_eq_const"

    assembly_format = f"""{_ON_DEVICE} `(` $lhs `,` $value `` custom<Tolerances>($atol, $rtol) `)`
        attr-dict `:` type($lhs)"""

    def __init__(
        self, lhs: SSAValue, value: Attribute, device: SSAValue | None = None, *, atol: float = 1e-4, rtol: float = 0.0
    ) -> None:
        super().__init__(
            operands=[device, lhs],
            properties={"value": value, "atol": FloatAttr(atol, f32), "rtol": FloatAttr(rtol, f32)},
        )


Check = Dialect("check", ops_of(globals()))
