"""References, comparisons and arithmetic on sizes."""

from collections.abc import Sequence

from xdsl.dialects.builtin import IndexType, StringAttr, i1
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    SameVariadicOperandSize,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import Commutative, Pure

from xdsl_streamhal.dialects.common.constraints import ANY_TYPE, I1, I32, INDEX, INTEGER, PRIMITIVE, STRING, same
from xdsl_streamhal.dialects.common.directives import ATTRIBUTES, Rows
from xdsl_streamhal.dialects.common.operation import op_definition
from xdsl_streamhal.dialects.common.traits import TiedTo, Views
from xdsl_streamhal.dialects.util.base import UtilOp

_SAME_TYPE = same(ANY_TYPE)
_SAME_INTEGER = same(INTEGER)
_SAME_PRIMITIVE = same(PRIMITIVE)


@op_definition
class NullOp(UtilOp):
    """The null reference of a type."""

    name = "util.null"

    result = result_def()

    traits = traits_def(Pure())
    assembly_format = "attr-dict `:` type($result)"

    def __init__(self, type: Attribute) -> None:
        super().__init__(result_types=[type])


@op_definition
class CastOp(UtilOp):
    """The same object under another reference type, or null if it is not one."""

    name = "util.cast"

    operand = operand_def()
    result = result_def()

    traits = traits_def(Pure(), TiedTo("operand"), Views("operand"))
    assembly_format = "$operand attr-dict `:` type($operand) `to` type($result)"

    def __init__(self, operand: SSAValue, type: Attribute) -> None:
        super().__init__(operands=[operand], result_types=[type])


class _Comparison(UtilOp):
    lhs = operand_def(_SAME_TYPE)
    rhs = operand_def(_SAME_TYPE)
    result = result_def(I1)

    traits = traits_def(Pure(), Commutative())
    assembly_format = "$lhs `,` $rhs attr-dict `:` type($lhs)"

    def __init__(self, lhs: SSAValue, rhs: SSAValue) -> None:
        super().__init__(operands=[lhs, rhs], result_types=[i1])


@op_definition
class CmpEQOp(_Comparison):
    """Whether two references are the same object."""

    name = "util.cmp.eq"


@op_definition
class CmpNEOp(_Comparison):
    """Whether two references are different objects."""

    name = "util.cmp.ne"


class _RangeReduction(UtilOp):
    operands_ = var_operand_def(_SAME_INTEGER)
    result = result_def(_SAME_INTEGER)

    traits = traits_def(Pure())
    assembly_format = "$operands_ attr-dict `:` type($result)"

    def __init__(self, first: SSAValue, *others: SSAValue) -> None:
        super().__init__(operands=[[first, *others]], result_types=[first.type])

    def verify_(self) -> None:
        self.require(self.operands, "needs at least one operand")


@op_definition
class RangeMinOp(_RangeReduction):
    """The least operand."""

    name = "util.range.min"


@op_definition
class RangeMaxOp(_RangeReduction):
    """The greatest operand."""

    name = "util.range.max"


class Ranges(Rows):
    ROW = "[% for %]"
    BRACKETS = ""
    ON_ONE_LINE = True


@op_definition
class RangeExtentsOp(UtilOp):
    """The first and the last position that any of the ranges covers."""

    name = "util.range.extents"

    offsets = var_operand_def(_SAME_INTEGER)
    lengths = var_operand_def(_SAME_INTEGER)
    min = result_def(_SAME_INTEGER)
    max = result_def(_SAME_INTEGER)

    irdl_options = (SameVariadicOperandSize(),)
    traits = traits_def(Pure())
    custom_directives = (Ranges,)
    assembly_format = "custom<Ranges>($offsets, $lengths) attr-dict `:` type($min)"

    def __init__(self, offsets: Sequence[SSAValue], lengths: Sequence[SSAValue]) -> None:
        super().__init__(operands=[offsets, lengths], result_types=[offsets[0].type, offsets[0].type])

    def verify_(self) -> None:
        self.require(self.operands, "needs at least one range")


@op_definition
class AlignOp(UtilOp):
    """Rounds up to a multiple of a power of two."""

    name = "util.align"

    value = operand_def(_SAME_INTEGER)
    alignment = operand_def(_SAME_INTEGER)
    result = result_def(_SAME_INTEGER)

    traits = traits_def(Pure())
    assembly_format = "$value `,` $alignment attr-dict `:` type($result)"

    def __init__(self, value: SSAValue, alignment: SSAValue) -> None:
        super().__init__(operands=[value, alignment], result_types=[value.type])


@op_definition
class SizeOfOp(UtilOp):
    """The bytes that a scalar of a type takes."""

    name = "util.sizeof"

    sized_type = prop_def(ANY_TYPE, prop_name="sizedType")
    size = result_def(INDEX)

    traits = traits_def(Pure())
    assembly_format = f"$sizedType {ATTRIBUTES}"

    def __init__(self, type: Attribute) -> None:
        super().__init__(result_types=[IndexType()], properties={"sizedType": type})


@op_definition
class SwitchOp(UtilOp):
    """The value at an index of a list, or the default outside it."""

    name = "util.switch"

    index = operand_def(INDEX)
    default_value = operand_def(_SAME_PRIMITIVE)
    values = var_operand_def(_SAME_PRIMITIVE)
    result = result_def(_SAME_PRIMITIVE)

    traits = traits_def(Pure())
    assembly_format = """type($default_value) `from` ` ` `[` $values `]` `at` $index `else` $default_value
        attr-dict `:` type($result)"""

    def __init__(self, index: SSAValue, values: Sequence[SSAValue], default: SSAValue) -> None:
        super().__init__(operands=[index, default, values], result_types=[default.type])


@op_definition
class StatusCheckOkOp(UtilOp):
    """Stops the program unless a status is zero."""

    name = "util.status.check_ok"

    status = operand_def(I32)
    message = opt_prop_def(STRING)

    assembly_format = "$status (`,` $message^)? attr-dict"

    def __init__(self, status: SSAValue, message: str | None = None) -> None:
        super().__init__(operands=[status], properties={"message": None if message is None else StringAttr(message)})
