"""The `math` ops that xDSL lacks."""

from typing import ClassVar, Self

from xdsl.dialects import math
from xdsl.dialects.arith import FastMathFlagsAttr, boolLike, floatingPointLike
from xdsl.ir import SSAValue
from xdsl.irdl import IRDLOperation, VarConstraint, operand_def, prop_def, result_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from xdsl_streamhal.upstream.arith import (
    FAST_MATH_SYNTAX,
    NO_FAST_MATH,
    ROUNDING_MODE,
    ROUNDING_SYNTAX,
    RoundingMode,
    parse_fast_math,
    print_fast_math,
)
from xdsl_streamhal.upstream.definitions import op_definition
from xdsl_streamhal.upstream.patching import amend, extend, optional_property
from xdsl_streamhal.upstream.syntax import booleans_like, check_types, split_attributes


class _FloatOperation(IRDLOperation):
    T: ClassVar = VarConstraint("T", floatingPointLike)
    fastmath = prop_def(FastMathFlagsAttr, default_value=NO_FAST_MATH)
    traits = traits_def(Pure())


@op_definition
class ErfcOp(math.FloatingPointLikeUnaryMathOperation):
    """One minus the error function."""

    name = "math.erfc"
    traits = traits_def(Pure())


@op_definition
class SincosOp(_FloatOperation):
    """The sine and the cosine."""

    name = "math.sincos"
    operand = operand_def(_FloatOperation.T)
    sin = result_def(_FloatOperation.T)
    cos = result_def(_FloatOperation.T)
    assembly_format = f"$operand {FAST_MATH_SYNTAX} attr-dict `:` type($operand)"

    def __init__(self, operand: SSAValue) -> None:
        super().__init__(operands=[operand], result_types=[operand.type, operand.type])


@op_definition
class ClampFOp(_FloatOperation):
    """The nearest number to `value` from `min` to `max`."""

    name = "math.clampf"
    value = operand_def(_FloatOperation.T)
    min = operand_def(_FloatOperation.T)
    max = operand_def(_FloatOperation.T)
    result = result_def(_FloatOperation.T)
    assembly_format = f"$value `to` ` ` `[` $min `,` $max `]` {FAST_MATH_SYNTAX} attr-dict `:` type($result)"

    def __init__(self, value: SSAValue, min: SSAValue, max: SSAValue) -> None:
        super().__init__(operands=[value, min, max], result_types=[value.type])


class _ClassifyOperation(_FloatOperation):
    """Tells for each element whether it is a certain kind of float."""

    operand = operand_def(floatingPointLike)
    result = result_def(boolLike)

    def __init__(self, operand: SSAValue) -> None:
        super().__init__(operands=[operand], result_types=[booleans_like(operand.type)])

    def verify_(self) -> None:
        check_types("results", self.result_types, [booleans_like(self.operand.type)])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        unresolved = parser.parse_unresolved_operand()
        entries = parse_fast_math(parser) | parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        operand = parser.resolve_operand(unresolved, parser.parse_type())
        result_types = [booleans_like(operand.type)]
        return cls.create(operands=[operand], result_types=result_types, **split_attributes(cls, entries))

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.operand)
        print_fast_math(printer, self.fastmath)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_attribute(self.operand.type)


@op_definition
class IsFiniteOp(_ClassifyOperation):
    """Whether a float is neither infinite nor NaN."""

    name = "math.isfinite"


@op_definition
class IsInfOp(_ClassifyOperation):
    """Whether a float is infinite."""

    name = "math.isinf"


@op_definition
class IsNaNOp(_ClassifyOperation):
    """Whether a float is NaN."""

    name = "math.isnan"


@op_definition
class IsNormalOp(_ClassifyOperation):
    """Whether a float is finite, and neither zero nor subnormal."""

    name = "math.isnormal"


extend(math.Math, ErfcOp, SincosOp, ClampFOp, IsFiniteOp, IsInfOp, IsNaNOp, IsNormalOp)
amend(
    math.FmaOp,
    properties={"roundingmode": optional_property(ROUNDING_MODE)},
    syntax=f"$a `,` $b `,` $c {ROUNDING_SYNTAX} attr-dict `:` type($result)",
    directives=[RoundingMode],
)
