"""What the parameter ops of all phases share, and those of the tensor phase."""

from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import operand_def, opt_operand_def, prop_def, result_def, traits_def, var_operand_def

from xdsl_streamhal.dialects.common.constraints import ANY_TYPE, I64, INDEX
from xdsl_streamhal.dialects.common.directives import ATTRIBUTES, ON, ParameterReference
from xdsl_streamhal.dialects.common.effects import Reads, WritesParameters
from xdsl_streamhal.dialects.common.operation import SEGMENTS, op_definition
from xdsl_streamhal.dialects.common.traits import SharesConstant, SizedBy, TiedTo, Views
from xdsl_streamhal.dialects.stream.arguments import EncodedTensor, NewTensor
from xdsl_streamhal.dialects.stream.base import PlacedOp, ProducesOrUpdates
from xdsl_streamhal.dialects.stream.tensors import Encoded, encoded
from xdsl_streamhal.dialects.stream.traits import Streamable, TensorPhase
from xdsl_streamhal.dialects.stream.types import DEVICE_RESOURCE, SAME_DEVICE_RESOURCE, ResourceType
from xdsl_streamhal.dialects.util.types import BUFFER

FROM_PARAMETER = "custom<ParameterReference>($source_scope, $source_key) `[` $source_offset `]`"
TO_PARAMETER = "custom<ParameterReference>($target_scope, $target_key) `[` $target_offset `]`"


class ParameterOp(PlacedOp):
    """An op on the bytes of named parameters. Scopes and keys are strings in buffers."""

    irdl_options = SEGMENTS
    custom_directives = (ParameterReference,)


@op_definition
class TensorParameterLoadOp(Encoded, ParameterOp):
    """A tensor from a parameter. Only the values that it uses order it."""

    name = "stream.tensor.parameter.load"

    source_scope = opt_operand_def(BUFFER)
    source_key = operand_def(BUFFER)
    source_offset = operand_def(I64)
    result_encoding = prop_def(ANY_TYPE)
    result_encoding_dims = var_operand_def(INDEX)
    result_size = operand_def(INDEX)
    result = result_def(DEVICE_RESOURCE)

    traits = traits_def(
        TensorPhase(),
        Streamable(),
        ProducesOrUpdates(),
        SizedBy("result_size"),
        SharesConstant(),
        Reads("source_scope", "source_key"),
    )
    assembly_format = f"""{ON} {FROM_PARAMETER} `:` {encoded("result")} {ATTRIBUTES}"""

    def __init__(
        self,
        key: SSAValue,
        offset: SSAValue,
        result: NewTensor,
        *,
        scope: SSAValue | None = None,
        affinity: Attribute | None = None,
    ) -> None:
        super().__init__(
            operands=[scope, key, offset, result.dims, result.size],
            result_types=[ResourceType(result.lifetime)],
            properties={"result_encoding": result.type, "affinity": affinity},
        )


@op_definition
class TensorParameterWriteOp(Encoded, ParameterOp):
    """Its tensor, after writing it to a parameter. Users of the result come after the write."""

    name = "stream.tensor.parameter.write"

    source = operand_def(SAME_DEVICE_RESOURCE)
    source_encoding = prop_def(ANY_TYPE)
    source_encoding_dims = var_operand_def(INDEX)
    source_size = operand_def(INDEX)
    target_scope = opt_operand_def(BUFFER)
    target_key = operand_def(BUFFER)
    target_offset = operand_def(I64)
    result = result_def(SAME_DEVICE_RESOURCE)

    traits = traits_def(
        TensorPhase(),
        TiedTo("source"),
        SizedBy("source_size"),
        Views("source"),
        Reads("source", "target_scope", "target_key"),
        WritesParameters(),
    )
    assembly_format = f"""{ON} $source `->` {TO_PARAMETER} `:` {encoded("source")} {ATTRIBUTES}"""

    def __init__(
        self,
        source: EncodedTensor,
        key: SSAValue,
        offset: SSAValue,
        *,
        scope: SSAValue | None = None,
        affinity: Attribute | None = None,
    ) -> None:
        super().__init__(
            operands=[*source.operands(), scope, key, offset],
            result_types=[source.resource_type],
            properties={"source_encoding": source.type, "affinity": affinity},
        )
