"""Gathers, scatters, and the masks of loads and stores."""

from collections.abc import Sequence

from xdsl.dialects import vector
from xdsl.dialects.builtin import IndexType, IntegerAttr, IntegerType, MemRefType, TensorType, VectorType, i1
from xdsl.ir import SSAValue
from xdsl.irdl import (
    IRDLOperation,
    ParsePropInAttrDict,
    operand_def,
    opt_prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect
from xdsl.utils.exceptions import VerifyException

from xdsl_streamhal.upstream.definitions import op_definition
from xdsl_streamhal.upstream.patching import stricter_check
from xdsl_streamhal.upstream.syntax import check_index_count, check_types, element_type_of, shape_of
from xdsl_streamhal.upstream.vector.shapes import check_shape


def _check_indexed_access(op: "GatherOp | ScatterOp", values: SSAValue) -> None:
    check_index_count(op.offsets, op.base.type)
    if not isinstance(element_type_of(op.indices.type), IndexType | IntegerType):
        raise VerifyException("the indices must be integers")
    check_shape("a mask", op.mask, shape_of(op.indices.type), i1)
    check_shape("values", values, shape_of(op.indices.type), element_type_of(op.base.type))


@op_definition
class GatherOp(IRDLOperation):
    """The elements that lie `indices` after `base[offsets]`, and `pass_thru` where the mask is off."""

    name = "vector.gather"
    base = operand_def(MemRefType | TensorType)
    offsets = var_operand_def(IndexType)
    indices = operand_def(VectorType)
    mask = operand_def(VectorType)
    pass_thru = operand_def(VectorType)
    alignment = opt_prop_def(IntegerAttr)
    result = result_def(VectorType)
    traits = traits_def(MemoryReadEffect())
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = (
        "$base `[` $offsets `]` ` ` `[` $indices `]` `,` $mask `,` $pass_thru attr-dict `:` type($base) `,` "
        "type($indices) `,` type($mask) `,` type($pass_thru) `into` type($result)"
    )

    def __init__(
        self, base: SSAValue, offsets: Sequence[SSAValue], indices: SSAValue, mask: SSAValue, pass_thru: SSAValue
    ) -> None:
        super().__init__(operands=[base, offsets, indices, mask, pass_thru], result_types=[pass_thru.type])

    def verify_(self) -> None:
        _check_indexed_access(self, self.pass_thru)
        check_types("a result", self.result_types, [self.pass_thru.type])


@op_definition
class ScatterOp(IRDLOperation):
    """Stores each value `indices` after `base[offsets]`, where the mask is on."""

    name = "vector.scatter"
    base = operand_def(MemRefType)
    offsets = var_operand_def(IndexType)
    indices = operand_def(VectorType)
    mask = operand_def(VectorType)
    values = operand_def(VectorType)
    alignment = opt_prop_def(IntegerAttr)
    traits = traits_def(MemoryWriteEffect())
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = (
        "$base `[` $offsets `]` ` ` `[` $indices `]` `,` $mask `,` $values attr-dict `:` type($base) `,` "
        "type($indices) `,` type($mask) `,` type($values)"
    )

    def __init__(
        self, base: SSAValue, offsets: Sequence[SSAValue], indices: SSAValue, mask: SSAValue, values: SSAValue
    ) -> None:
        super().__init__(operands=[base, offsets, indices, mask, values])

    def verify_(self) -> None:
        _check_indexed_access(self, self.values)


@stricter_check(vector.MaskedLoadOp, vector.MaskedStoreOp)
def _check_mask(op: vector.MaskedLoadOp | vector.MaskedStoreOp) -> None:
    values = op.result if isinstance(op, vector.MaskedLoadOp) else op.value_to_store
    if shape_of(op.mask.type) != shape_of(values.type):
        raise VerifyException(f"has the mask {op.mask.type} for {values.type}")
