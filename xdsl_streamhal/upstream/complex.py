"""The `complex` op that xDSL lacks."""

from typing import ClassVar

from xdsl.dialects.arith import FastMathFlagsAttr
from xdsl.dialects.builtin import ComplexType, IntegerType
from xdsl.dialects.complex import Complex
from xdsl.ir import SSAValue
from xdsl.irdl import (
    IRDLOperation,
    VarConstraint,
    base,
    operand_def,
    opt_prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure

from xdsl_streamhal.upstream.arith import FAST_MATH_SYNTAX
from xdsl_streamhal.upstream.definitions import op_definition
from xdsl_streamhal.upstream.patching import extend


@op_definition
class PowiOp(IRDLOperation):
    """A complex number to the power of an integer."""

    name = "complex.powi"
    T: ClassVar = VarConstraint("T", base(ComplexType))
    lhs = operand_def(T)
    rhs = operand_def(IntegerType)
    fastmath = opt_prop_def(FastMathFlagsAttr)
    result = result_def(T)
    traits = traits_def(Pure())
    assembly_format = f"$lhs `,` $rhs {FAST_MATH_SYNTAX} attr-dict `:` type($result) `,` type($rhs)"

    def __init__(self, lhs: SSAValue, rhs: SSAValue) -> None:
        super().__init__(operands=[lhs, rhs], result_types=[lhs.type])


extend(Complex, PowiOp)
