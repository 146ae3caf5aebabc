"""The two kinds of op that end the regions of several dialects."""

from xdsl.ir import Operation, SSAValue
from xdsl.irdl import traits_def, var_operand_def
from xdsl.traits import IsTerminator, Pure, ReturnLike

from xdsl_streamhal.dialects.common.operation import IreeOp


class End(IreeOp):
    """A terminator that says nothing, and that the custom form of its parent leaves out."""

    traits = traits_def(IsTerminator())
    assembly_format = "attr-dict"

    def __init__(self) -> None:
        super().__init__()


class Return(IreeOp):
    """A terminator that hands its operands to the op around it."""

    operands_ = var_operand_def()

    traits = traits_def(IsTerminator(), ReturnLike(), Pure())
    assembly_format = "attr-dict ($operands_^ `:` type($operands_))?"

    def __init__(self, *values: SSAValue | Operation) -> None:
        super().__init__(operands=[values])
