"""The types and attributes of `stream`."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from xdsl.dialects.builtin import DictionaryAttr, NoneAttr, StringAttr
from xdsl.ir import Attribute, Data, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import BaseAttr, irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from xdsl_streamhal.dialects.common.attributes import IreeType, NamedParameter
from xdsl_streamhal.dialects.common.channels import ELEMENT_TYPES, REDUCTIONS
from xdsl_streamhal.dialects.common.constraints import PRIMITIVE, Satisfies, same
from xdsl_streamhal.dialects.common.operation import SizeAwareType


class Lifetime(StrEnum):
    """How long a resource lives, and who else may see it."""

    UNKNOWN = "*"
    EXTERNAL = "external"
    STAGING = "staging"
    TRANSIENT = "transient"
    VARIABLE = "variable"
    CONSTANT = "constant"


def parse_choice(parser: AttrParser, choices: Sequence[str]) -> str:
    start = parser.pos
    word = parser.parse_optional_punctuation("*") or parser.parse_optional_identifier()
    if word is None or word not in choices:
        parser.raise_error(f"expected one of {', '.join(choices)}", start)
    return word


@irdl_attr_definition
class ResourceType(Data[Lifetime], TypeAttribute, SizeAwareType):
    """Device memory."""

    name = "stream.resource"

    @property
    def lifetime(self) -> Lifetime:
        return self.data

    def accepts(self, other: Attribute) -> bool:
        return isinstance(other, ResourceType) and (self == other or Lifetime.UNKNOWN in (self.data, other.data))

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Lifetime:
        with parser.in_angle_brackets():
            return Lifetime(parse_choice(parser, list(Lifetime)))

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data.value}>")


@irdl_attr_definition
class TimepointType(IreeType):
    """A moment by which some work is done."""

    name = "stream.timepoint"


@irdl_attr_definition
class FileType(IreeType):
    """Bytes that can be read into resources, or written from them."""

    name = "stream.file"


@irdl_attr_definition
class BindingType(IreeType):
    """A range of a resource, as a kernel sees it."""

    name = "stream.binding"


@irdl_attr_definition
class ChannelType(IreeType):
    """A participant in a group of devices that run collectives."""

    name = "stream.channel"


def _is_staging(attr: Attribute) -> bool:
    return isinstance(attr, ResourceType) and attr.data is Lifetime.STAGING


RESOURCE = Satisfies[ResourceType]("a resource", lambda attr: isinstance(attr, ResourceType))
STAGING_RESOURCE = Satisfies[ResourceType]("a staging resource", _is_staging)
DEVICE_RESOURCE = Satisfies[ResourceType](
    "a resource that is not for staging", lambda attr: isinstance(attr, ResourceType) and not _is_staging(attr)
)
DISPATCH_OPERAND = Satisfies[Attribute](
    "a scalar, or a resource that is not for staging",
    lambda attr: DEVICE_RESOURCE.predicate(attr) or PRIMITIVE.predicate(attr),
)
SAME_RESOURCE = same(RESOURCE)
SAME_STAGING_RESOURCE = same(STAGING_RESOURCE)
SAME_DEVICE_RESOURCE = same(DEVICE_RESOURCE)
TIMEPOINT = BaseAttr(TimepointType)
FILE = BaseAttr(FileType)
CHANNEL = BaseAttr(ChannelType)


@irdl_attr_definition
class TimepointAttr(ParametrizedAttribute):
    """The timepoint that has always been reached."""

    name = "stream.timepoint"

    @property
    def type(self) -> TimepointType:
        return TimepointType()

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            parser.parse_keyword("immediate")
        start = parser.pos
        if parser.parse_optional_punctuation(":") and parser.parse_type() != TimepointType():
            parser.raise_error("expected !stream.timepoint", start)
        return ()

    def print_parameters(self, printer: Printer) -> None:
        printer.print_string("<immediate> : !stream.timepoint")


@irdl_attr_definition
class NamedParameterAttr(NamedParameter):
    """A tensor that a parameter archive supplies."""

    name = "stream.parameter.named"

    type: Attribute
    scope: StringAttr | NoneAttr
    key: StringAttr
    config: DictionaryAttr | NoneAttr


COLLECTIVE_PARAMETERS = {
    "all_gather": None,
    "all_reduce": None,
    "all_to_all": None,
    "broadcast": "source",
    "reduce": "target",
    "reduce_scatter": None,
    "send": "target",
    "recv": "source",
    "send_recv": "source_target_pair",
}
"""Each kind of collective, and what its extra operand is called."""


class Collective(NamedTuple):
    kind: str
    reduction: str | None
    element_type: str


@irdl_attr_definition
class CollectiveAttr(Data[Collective]):
    """`<all_reduce with sum : f32>`"""

    name = "stream.collective"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Collective:
        with parser.in_angle_brackets():
            kind = parse_choice(parser, list(COLLECTIVE_PARAMETERS))
            reduction = parse_choice(parser, REDUCTIONS) if parser.parse_optional_keyword("with") else None
            parser.parse_punctuation(":")
            return Collective(kind, reduction, parse_choice(parser, ELEMENT_TYPES))

    def print_parameter(self, printer: Printer) -> None:
        kind, reduction, element_type = self.data
        printer.print_string(f"<{kind}{f' with {reduction}' if reduction else ''} : {element_type}>")


def lifetime_of(resource: SSAValue) -> Lifetime:
    assert isinstance(resource.type, ResourceType)
    return resource.type.lifetime
