"""The types and attributes of `flow`."""

from xdsl.dialects.builtin import DictionaryAttr, NoneAttr, StringAttr
from xdsl.ir import Attribute
from xdsl.irdl import BaseAttr, irdl_attr_definition

from xdsl_streamhal.dialects.common.attributes import IreeType, NamedParameter


@irdl_attr_definition
class NamedParameterAttr(NamedParameter):
    """A tensor that a parameter archive supplies."""

    name = "flow.parameter.named"

    type: Attribute
    scope: StringAttr | NoneAttr
    key: StringAttr
    config: DictionaryAttr | NoneAttr


@irdl_attr_definition
class ChannelType(IreeType):
    """A group of participants in collectives."""

    name = "flow.channel"


CHANNEL = BaseAttr(ChannelType)
