"""What IREE's kernels use of MLIR's `rocdl` dialect before they are in LLVM's."""

from xdsl.dialects.builtin import i32
from xdsl.ir import Data, Dialect, SSAValue
from xdsl.irdl import irdl_attr_definition, operand_def, result_def
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from xdsl_streamhal.dialects.common.operation import IreeOp, op_definition
from xdsl_streamhal.upstream.keyword_attributes import KeywordAttr


@irdl_attr_definition
class MfmaPermutationAttr(KeywordAttr):
    """How a matrix instruction moves its right operand between lanes. We have only the form that does not."""

    name = "rocdl.mfma_perm_b"
    KEYWORDS = ("none",)


@irdl_attr_definition
class SchedGroupMaskAttr(Data[str]):
    """Kinds of instructions, such as `valu|mfma_wmma`."""

    name = "rocdl.sched_group_mask"

    @staticmethod
    def parse_kinds(parser: AttrParser) -> str:
        return "|".join(parser.parse_list(parser.Delimiter.NONE, parser.parse_identifier, "|"))

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        with parser.in_angle_brackets():
            return cls.parse_kinds(parser)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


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


Rocdl = Dialect("rocdl", [ReadLaneOp], [MfmaPermutationAttr, SchedGroupMaskAttr])
