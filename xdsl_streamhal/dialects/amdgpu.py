"""What IREE's kernels use of MLIR's `amdgpu` dialect to reach their bindings."""

from xdsl.dialects.builtin import BoolAttr, IntegerType, MemRefType, UnitAttr, i64
from xdsl.ir import Dialect, SSAValue
from xdsl.irdl import (
    irdl_attr_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure

from xdsl_streamhal.dialects.common.operation import SEGMENTS, IreeOp, op_definition
from xdsl_streamhal.upstream.keyword_attributes import KeywordAttr
from xdsl_streamhal.upstream.syntax import element_type_of, shape_of


@irdl_attr_definition
class AddressSpaceAttr(KeywordAttr):
    """Global memory that is reached through a buffer descriptor."""

    name = "amdgpu.address_space"
    KEYWORDS = ("fat_raw_buffer", "buffer_rsrc", "fat_structured_buffer")


@op_definition
class FatRawBufferCastOp(IreeOp):
    """The same elements, behind a buffer descriptor."""

    name = "amdgpu.fat_raw_buffer_cast"

    source = operand_def(MemRefType)
    validBytes = opt_operand_def(i64)
    cacheSwizzleStride = opt_operand_def(IntegerType(14))
    boundsCheck = prop_def(BoolAttr, default_value=BoolAttr.from_bool(True))
    resetOffset = opt_prop_def(UnitAttr)
    result = result_def(MemRefType)

    irdl_options = SEGMENTS
    traits = traits_def(Pure())
    assembly_format = """$source (`validBytes` `(` $validBytes^ `)`)?
        (`cacheSwizzleStride` `(` $cacheSwizzleStride^ `)`)? (`boundsCheck` `(` $boundsCheck^ `)`)?
        (`resetOffset` $resetOffset^)? attr-dict `:` type($source) `to` type($result)"""

    def __init__(self, source: SSAValue) -> None:
        space = AddressSpaceAttr("fat_raw_buffer")
        assert isinstance(source.type, MemRefType)
        type_ = MemRefType(source.type.element_type, source.type.shape, source.type.layout, space)
        super().__init__(operands=[source, None, None], result_types=[type_])

    def verify_(self) -> None:
        before, after = ((shape_of(each.type), element_type_of(each.type)) for each in (self.source, self.result))
        self.require(before == after, "must keep the shape and the element type")


AmdGpu = Dialect("amdgpu", [FatRawBufferCastOp], [AddressSpaceAttr])
