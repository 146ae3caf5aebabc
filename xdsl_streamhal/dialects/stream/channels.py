"""`stream.channel.*` and `stream.context.resolve`: the devices that a program runs on."""

from collections.abc import Sequence

from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import operand_def, opt_operand_def, opt_prop_def, result_def, traits_def, var_result_def
from xdsl.traits import Pure

from xdsl_streamhal.dialects.common.arguments import string_attr
from xdsl_streamhal.dialects.common.channels import ChannelQuery
from xdsl_streamhal.dialects.common.constraints import INDEX, STRING
from xdsl_streamhal.dialects.common.directives import ATTRIBUTES, ON
from xdsl_streamhal.dialects.common.operation import SEGMENTS, op_definition
from xdsl_streamhal.dialects.stream.base import PlacedOp, StreamOp
from xdsl_streamhal.dialects.stream.types import CHANNEL, ChannelType
from xdsl_streamhal.dialects.util.types import BUFFER


@op_definition
class ContextResolveOp(PlacedOp):
    """The device, allocator or queues behind an affinity."""

    name = "stream.context.resolve"

    results_ = var_result_def()

    traits = traits_def(Pure())
    assembly_format = f"{ON} attr-dict `:` type($results_)"

    def __init__(self, types: Sequence[Attribute], *, affinity: Attribute | None = None) -> None:
        super().__init__(result_types=[types], properties={"affinity": affinity})


@op_definition
class ChannelCreateOp(PlacedOp):
    """This device's place in a group."""

    name = "stream.channel.create"

    id = opt_operand_def(BUFFER)
    group = opt_prop_def(STRING)
    rank = opt_operand_def(INDEX)
    count = opt_operand_def(INDEX)
    result = result_def(CHANNEL)

    irdl_options = SEGMENTS
    traits = traits_def(Pure())
    assembly_format = f"""{ON} (`id` `(` $id^ `)`)? (`group` `(` $group^ `)`)? (`rank` `(` $rank^ `)`)?
        (`count` `(` $count^ `)`)? `:` type($result) {ATTRIBUTES}"""

    def __init__(
        self,
        *,
        id: SSAValue | None = None,
        group: str | None = None,
        rank: SSAValue | None = None,
        count: SSAValue | None = None,
        affinity: Attribute | None = None,
    ) -> None:
        super().__init__(
            operands=[id, rank, count],
            result_types=[ChannelType()],
            properties={"group": string_attr(group), "affinity": affinity},
        )


@op_definition
class ChannelSplitOp(StreamOp):
    """The subgroup of the participants with one colour, ordered by key."""

    name = "stream.channel.split"

    channel = operand_def(CHANNEL)
    color = operand_def(INDEX)
    key = operand_def(INDEX)
    result = result_def(CHANNEL)

    traits = traits_def(Pure())
    assembly_format = f"$channel `,` $color `,` $key `:` type($channel) `->` type($result) {ATTRIBUTES}"

    def __init__(self, channel: SSAValue, color: SSAValue, key: SSAValue) -> None:
        super().__init__(operands=[channel, color, key], result_types=[ChannelType()])


@op_definition
class ChannelRankOp(ChannelQuery, StreamOp):
    """This participant's position in its group."""

    name = "stream.channel.rank"

    channel = operand_def(CHANNEL)


@op_definition
class ChannelCountOp(ChannelQuery, StreamOp):
    """The number of participants."""

    name = "stream.channel.count"

    channel = operand_def(CHANNEL)
