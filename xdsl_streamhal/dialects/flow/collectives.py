"""Channels, and the collectives on tensors."""

from xdsl.dialects.builtin import IntegerAttr, i32
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import operand_def, opt_prop_def, prop_def, result_def, traits_def, var_operand_def
from xdsl.irdl.declarative_assembly_format import AttributeVariable, ParsingState
from xdsl.parser import Parser
from xdsl.traits import Pure

from xdsl_streamhal.dialects.common.arguments import string_attr
from xdsl_streamhal.dialects.common.channels import ELEMENT_TYPES, REDUCTIONS, ChannelQuery
from xdsl_streamhal.dialects.common.constraints import INDEX, INTEGERS, STRING, TENSOR, same
from xdsl_streamhal.dialects.common.directives import ATTRIBUTES, Keyword, OptionalString
from xdsl_streamhal.dialects.common.operation import (
    IreeOp,
    index_array,
    op_definition,
)
from xdsl_streamhal.dialects.common.shapes import MaybeShaped, with_dims
from xdsl_streamhal.dialects.common.traits import TiedTo
from xdsl_streamhal.dialects.flow.tensors import ShapeAware, TiedTensor
from xdsl_streamhal.dialects.flow.types import CHANNEL, ChannelType


@op_definition
class ChannelDefaultOp(IreeOp):
    """The channel that the runtime sets up for a group."""

    name = "flow.channel.default"

    group = opt_prop_def(STRING)
    result = result_def(CHANNEL)

    traits = traits_def(Pure())
    custom_directives = (OptionalString,)
    assembly_format = f"custom<OptionalString>($group) `:` type($result) {ATTRIBUTES}"

    def __init__(self, group: str | None = None) -> None:
        super().__init__(result_types=[ChannelType()], properties={"group": string_attr(group)})


@op_definition
class ChannelSplitOp(IreeOp):
    """The channel of the participants that give the same color, ranked by their keys."""

    name = "flow.channel.split"

    channel = operand_def(CHANNEL)
    color = operand_def(INDEX)
    key = operand_def(INDEX)
    result = result_def(CHANNEL)

    assembly_format = f"$channel `,` $color `,` $key `:` type($channel) `->` type($result) {ATTRIBUTES}"

    def __init__(self, channel: SSAValue, color: SSAValue, key: SSAValue) -> None:
        super().__init__(operands=[channel, color, key], result_types=[ChannelType()])


@op_definition
class ChannelRankOp(ChannelQuery):
    """The position of this participant."""

    name = "flow.channel.rank"

    channel = operand_def(CHANNEL)


@op_definition
class ChannelCountOp(ChannelQuery):
    """The number of participants."""

    name = "flow.channel.count"

    channel = operand_def(CHANNEL)


class CollectiveElement(Keyword):
    NAMES = ELEMENT_TYPES


class CollectiveReduction(Keyword):
    NAMES = REDUCTIONS


def _syntax(*operands: str) -> str:
    fields = ("target", "source", "channel", *operands)
    values, types = (" `,` ".join(form.format(each) for each in fields) for form in ("${}", "type(${})"))
    return f"""custom<CollectiveElement>($element_type) `,` {values} `:` `(` {types} `)`
        `->` custom<CollectiveResult>(ref($target), type($result), $target_dims, $tied_operands) {ATTRIBUTES}"""


class CollectiveResult(TiedTensor):
    """Its tie is also held as a property."""

    ties: AttributeVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        super().parse(parser, state)
        self.ties.set(state, index_array([0]))


class TensorCollective(ShapeAware):
    """All participants of the channel exchange their `source`, and the result is `target` with what arrives."""

    element_type = prop_def(CollectiveElement.constraint())
    target = operand_def(same(TENSOR))
    target_dims = var_operand_def(INDEX)
    source = operand_def(TENSOR)
    channel = operand_def(CHANNEL)
    tied_operands = opt_prop_def(INTEGERS)
    result = result_def(same(TENSOR))

    traits = traits_def(TiedTo("target"))
    custom_directives = (CollectiveElement, CollectiveReduction, CollectiveResult)

    def _build(self, element: str, target: MaybeShaped, *operands: SSAValue, **properties: Attribute) -> None:
        target = with_dims(target)
        properties |= {
            "element_type": IntegerAttr(CollectiveElement.NAMES.index(element), i32),
            "tied_operands": index_array([0]),
        }
        super().__init__(operands=[*target, *operands], result_types=[target.value.type], properties=properties)


class _Moving(TensorCollective):
    assembly_format = _syntax()

    def __init__(self, element: str, target: MaybeShaped, source: SSAValue, channel: SSAValue) -> None:
        self._build(element, target, source, channel)


class _Reducing(TensorCollective):
    reduction_op = prop_def(CollectiveReduction.constraint())

    assembly_format = f"custom<CollectiveReduction>($reduction_op) `,` {_syntax()}"

    def __init__(self, reduction: str, element: str, target: MaybeShaped, source: SSAValue, channel: SSAValue) -> None:
        self._build(
            element, target, source, channel, reduction_op=IntegerAttr(CollectiveReduction.NAMES.index(reduction), i32)
        )


@op_definition
class CollectiveAllGatherOp(_Moving):
    """The sources of all participants, one after another."""

    name = "flow.collective.all_gather"


@op_definition
class CollectiveAllToAllOp(_Moving):
    """This participant's part of each participant's source."""

    name = "flow.collective.all_to_all"


@op_definition
class CollectiveAllReduceOp(_Reducing):
    """The reduction of all participants' sources."""

    name = "flow.collective.all_reduce"


@op_definition
class CollectiveReduceScatterOp(_Reducing):
    """This participant's part of the reduction of all sources."""

    name = "flow.collective.reduce_scatter"


@op_definition
class CollectiveSendRecvOp(TensorCollective):
    """Sends the source to one participant, and gives what another sends."""

    name = "flow.collective.send_recv"

    # Declared again, since a class's own operands come before those that it inherits.
    target = operand_def(same(TENSOR))
    target_dims = var_operand_def(INDEX)
    source = operand_def(TENSOR)
    channel = operand_def(CHANNEL)
    send = operand_def(INDEX)
    recv = operand_def(INDEX)

    assembly_format = _syntax("send", "recv")

    def __init__(
        self, element: str, target: MaybeShaped, source: SSAValue, channel: SSAValue, send: SSAValue, recv: SSAValue
    ) -> None:
        self._build(element, target, source, channel, send, recv)
