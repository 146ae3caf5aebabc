"""Tensors in parameters whose scope and key are known only at run time."""

from xdsl.ir import SSAValue
from xdsl.irdl import operand_def, opt_operand_def, result_def, traits_def, var_operand_def

from xdsl_streamhal.dialects.common.constraints import (
    I64,
    INDEX,
    TENSOR,
    same,
)
from xdsl_streamhal.dialects.common.directives import ATTRIBUTES, ParameterReference, shaped
from xdsl_streamhal.dialects.common.effects import AllocatesResults, WritesParameters
from xdsl_streamhal.dialects.common.operation import SEGMENTS, op_definition
from xdsl_streamhal.dialects.common.shapes import MaybeShaped, MaybeShapedResult, result_with_dims, with_dims
from xdsl_streamhal.dialects.common.traits import TiedTo
from xdsl_streamhal.dialects.flow.tensors import ShapeAware
from xdsl_streamhal.dialects.util.types import BufferType


@op_definition
class ParameterLoadOp(ShapeAware):
    """A tensor from a byte offset of a parameter on."""

    name = "flow.parameter.load"

    source_scope = opt_operand_def(BufferType)
    source_key = operand_def(BufferType)
    source_offset = operand_def(I64)
    result_dims = var_operand_def(INDEX)
    result = result_def(TENSOR)

    irdl_options = SEGMENTS
    traits = traits_def(AllocatesResults())
    custom_directives = (ParameterReference,)
    assembly_format = f"""custom<ParameterReference>($source_scope, $source_key) `` `[` $source_offset `]`
        `:` {shaped("result")} {ATTRIBUTES}"""

    def __init__(
        self, key: SSAValue, offset: SSAValue, result: MaybeShapedResult, *, scope: SSAValue | None = None
    ) -> None:
        type, result_dims = result_with_dims(result)
        super().__init__(operands=[scope, key, offset, result_dims], result_types=[type])


@op_definition
class ParameterWriteOp(ShapeAware):
    """Writes a tensor to a parameter from a byte offset on, and gives the tensor."""

    name = "flow.parameter.write"

    source = operand_def(same(TENSOR))
    source_dims = var_operand_def(INDEX)
    target_scope = opt_operand_def(BufferType)
    target_key = operand_def(BufferType)
    target_offset = operand_def(I64)
    result = result_def(same(TENSOR))

    irdl_options = SEGMENTS
    traits = traits_def(WritesParameters(), TiedTo("source"))
    custom_directives = (ParameterReference,)
    assembly_format = f"""$source `->` custom<ParameterReference>($target_scope, $target_key) `` `[` $target_offset `]`
        `:` {shaped("source")} {ATTRIBUTES}"""

    def __init__(self, source: MaybeShaped, key: SSAValue, offset: SSAValue, *, scope: SSAValue | None = None) -> None:
        source = with_dims(source)
        super().__init__(operands=[*source, scope, key, offset], result_types=[source.value.type])
