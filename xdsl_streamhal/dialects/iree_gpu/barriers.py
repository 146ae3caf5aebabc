"""How the threads of a workgroup share tensors before those have memory."""

from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects.builtin import IndexType, TensorType
from xdsl.ir import Attribute, Region, SSAValue
from xdsl.irdl import (
    AnyAttr,
    RangeOf,
    RangeVarConstraint,
    VarConstraint,
    base,
    operand_def,
    opt_operand_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import Pure

from xdsl_streamhal.dialects.common.executables import require_returns
from xdsl_streamhal.dialects.common.operation import IreeOp, op_definition
from xdsl_streamhal.dialects.common.terminators import Return


@op_definition
class BarrierRegionOp(IreeOp):
    """Each thread fills its part of shared tensors in the region, and all get the whole of them."""

    name = "iree_gpu.barrier_region"

    inputs = var_operand_def()
    region = region_def("single_block")
    results_ = var_result_def()

    assembly_format = "(`ins` `(` $inputs^ `:` type($inputs) `)`)? $region attr-dict `:` type($results_)"

    def __init__(self, inputs: Sequence[SSAValue], region: Region, result_types: Sequence[Attribute]) -> None:
        super().__init__(operands=[inputs], regions=[region], result_types=[result_types])

    def verify_(self) -> None:
        self.require_types("arguments", self.region.block.arg_types, self.operand_types)
        require_returns(self, self.region, "results", self.result_types)


@op_definition
class YieldOp(Return):
    """Ends a `barrier_region`."""

    name = "iree_gpu.yield"


@op_definition
class ValueBarrierOp(IreeOp):
    """The same values, once all threads have written or read them."""

    name = "iree_gpu.value_barrier"

    T: ClassVar = RangeVarConstraint("T", RangeOf(AnyAttr()))
    inputs = var_operand_def(T)
    results_ = var_result_def(T)

    assembly_format = "$inputs attr-dict `:` type($inputs)"

    def __init__(self, *inputs: SSAValue) -> None:
        super().__init__(operands=[inputs], result_types=[[each.type for each in inputs]])


@op_definition
class BufferResourceCastOp(IreeOp):
    """The same tensor, whose memory will lie behind a buffer descriptor."""

    name = "iree_gpu.buffer_resource_cast"

    T: ClassVar = VarConstraint("T", base(TensorType))
    input = operand_def(T)
    cache_swizzle_stride = opt_operand_def(IndexType)
    result = result_def(T)

    traits = traits_def(Pure())
    assembly_format = "$input (`cacheSwizzleStride` `(` $cache_swizzle_stride^ `)`)? attr-dict `:` type($result)"

    def __init__(self, input: SSAValue) -> None:
        super().__init__(operands=[input, None], result_types=[input.type])
