"""What the channels and collectives of `flow` and `stream` share."""

from xdsl.dialects.builtin import IndexType
from xdsl.ir import SSAValue
from xdsl.irdl import result_def, traits_def
from xdsl.traits import Pure

from xdsl_streamhal.dialects.common.constraints import INDEX
from xdsl_streamhal.dialects.common.directives import ATTRIBUTES
from xdsl_streamhal.dialects.common.operation import IreeOp

# IREE numbers each by its position.
ELEMENT_TYPES = ("si8", "ui8", "si16", "ui16", "si32", "ui32", "si64", "ui64", "f16", "f32", "f64", "bf16")
REDUCTIONS = ("none", "sum", "product", "minimum", "maximum", "average")


class ChannelQuery(IreeOp):
    """A number that a channel knows. The op declares `channel`, of its dialect's type."""

    result = result_def(INDEX)

    traits = traits_def(Pure())
    assembly_format = f"$channel `:` type($result) {ATTRIBUTES}"

    def __init__(self, channel: SSAValue) -> None:
        super().__init__(operands=[channel], result_types=[IndexType()])
