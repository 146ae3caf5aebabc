"""What IREE's kernels use of MLIR's `rocdl` dialect before they are in LLVM's."""

from xdsl.dialects.builtin import i32
from xdsl.ir import Dialect, SSAValue
from xdsl.irdl import irdl_attr_definition, operand_def, result_def

from xdsl_streamhal.dialects.common.operation import IreeOp, op_definition
from xdsl_streamhal.upstream.keyword_attributes import KeywordAttr


@irdl_attr_definition
class MfmaPermutationAttr(KeywordAttr):
    """How a matrix instruction moves its right operand between lanes. We have only the form that does not."""

    name = "rocdl.mfma_perm_b"
    KEYWORDS = ("none",)


@op_definition
class ReadLaneOp(IreeOp):
    """The value that one lane of the subgroup has."""

    name = "rocdl.readlane"

    source = operand_def()
    lane = operand_def(i32)
    res = result_def()

    assembly_format = "$source `,` $lane attr-dict `:` `(` type($source) `,` type($lane) `)` `->` type($res)"

    def __init__(self, source: SSAValue, lane: SSAValue) -> None:
        super().__init__(operands=[source, lane], result_types=[source.type])

    def verify_(self) -> None:
        self.require_types("a result", self.result_types, [self.source.type])


Rocdl = Dialect("rocdl", [ReadLaneOp], [MfmaPermutationAttr])
