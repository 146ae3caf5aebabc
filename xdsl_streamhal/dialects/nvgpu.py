"""What IREE's kernels use of MLIR's `nvgpu` dialect."""

from collections.abc import Sequence

from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, VectorType, i64
from xdsl.ir import Dialect, SSAValue
from xdsl.irdl import operand_def, prop_def, result_def, traits_def
from xdsl.traits import Pure

from xdsl_streamhal.dialects.common.operation import IreeOp, op_definition


@op_definition
class MmaSyncOp(IreeOp):
    """One lane's share of a warp's matrix instruction."""

    name = "nvgpu.mma.sync"

    matrixA = operand_def(VectorType)
    matrixB = operand_def(VectorType)
    matrixC = operand_def(VectorType)
    mmaShape = prop_def(ArrayAttr[IntegerAttr])
    res = result_def(VectorType)

    traits = traits_def(Pure())
    assembly_format = """`(` $matrixA `,` $matrixB `,` $matrixC `)` `mmaShape` `=` $mmaShape attr-dict
        `:` `(` type($matrixA) `,` type($matrixB) `,` type($matrixC) `)` `->` type($res)"""

    def __init__(self, lhs: SSAValue, rhs: SSAValue, total: SSAValue, shape: Sequence[int]) -> None:
        sizes = ArrayAttr(IntegerAttr(each, i64) for each in shape)
        super().__init__(operands=[lhs, rhs, total], result_types=[total.type], properties={"mmaShape": sizes})

    def verify_(self) -> None:
        self.require_count("sizes", self.mmaShape, 3)
        self.require_types("a result", self.result_types, [self.matrixC.type])


NvGpu = Dialect("nvgpu", [MmaSyncOp])
