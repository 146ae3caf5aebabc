"""What the constructors of stream ops take: each class is one phrase of the printed IR."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, i32
from xdsl.ir import Attribute, Block, Region, SSAValue

from xdsl_streamhal.dialects.common.arguments import MaybeSized, Tied, columns, with_size
from xdsl_streamhal.dialects.stream.traits import Access
from xdsl_streamhal.dialects.stream.types import Lifetime, ResourceType


class NewResource(NamedTuple):
    """A result with storage of its own: `!stream.resource<lifetime>{%size}`."""

    size: SSAValue
    lifetime: Lifetime = Lifetime.UNKNOWN


class NewTensor(NamedTuple):
    """A result of the tensor phase: `type{%dims} in !stream.resource<lifetime>{%size}`."""

    type: Attribute
    size: SSAValue
    dims: Sequence[SSAValue] = ()
    lifetime: Lifetime = Lifetime.UNKNOWN


class EncodedTensor(NamedTuple):
    """An operand of the tensor phase: `%resource : type{%dims} in !stream.resource<*>{%size}`."""

    resource: MaybeSized
    type: Attribute
    dims: Sequence[SSAValue] = ()

    def operands(self) -> tuple[SSAValue, Sequence[SSAValue], SSAValue]:
        """The resource, the dimensions and the size, as the ops order them."""
        value, size = with_size(self.resource)
        return value, self.dims, size

    @property
    def resource_type(self) -> Attribute:
        return with_size(self.resource).value.type


class ResourceRange(NamedTuple):
    """An operand of the async phase: `%resource[%offset to %end for %length]`."""

    resource: MaybeSized
    offset: SSAValue
    end: SSAValue
    length: SSAValue

    def operands(self) -> tuple[SSAValue, ...]:
        return *with_size(self.resource), self.offset, self.end, self.length

    @property
    def resource_type(self) -> Attribute:
        return with_size(self.resource).value.type


class Binding(NamedTuple):
    """An operand of a command: `rw %resource[%offset for %length]`."""

    access: Access
    resource: MaybeSized
    offset: SSAValue
    length: SSAValue


def range_operands(operands: Sequence[ResourceRange | SSAValue]) -> list[list[SSAValue]]:
    """All operands, and then the sizes, offsets, ends and lengths of the resources among them."""
    ranges = [each.operands() for each in operands if isinstance(each, ResourceRange)]
    values = [each if isinstance(each, SSAValue) else with_size(each.resource).value for each in operands]
    return [values, *([row[column] for row in ranges] for column in range(1, 5))]


def binding_operands(operands: Sequence[Binding | SSAValue]) -> list[list[SSAValue]]:
    """All operands, and then the sizes, offsets and lengths of the bindings among them."""
    bindings = [each for each in operands if isinstance(each, Binding)]
    values = [each if isinstance(each, SSAValue) else with_size(each.resource).value for each in operands]
    _, sizes = columns(each.resource for each in bindings)
    return [values, sizes, [each.offset for each in bindings], [each.length for each in bindings]]


def access_array(operands: Sequence[Binding | SSAValue]) -> ArrayAttr[IntegerAttr]:
    return ArrayAttr([IntegerAttr(int(each.access), i32) for each in operands if isinstance(each, Binding)])


def sized_results(
    results: Iterable[NewResource | NewTensor | Tied], operands: Sequence[MaybeSized | ResourceRange | EncodedTensor]
) -> tuple[list[Attribute], list[SSAValue]]:
    """The type and the size of each result."""
    types, sizes = list[Attribute](), list[SSAValue]()
    for result in results:
        if isinstance(result, Tied):
            operand = operands[result.position]
            value, size = with_size(operand.resource if isinstance(operand, ResourceRange | EncodedTensor) else operand)
            types.append(value.type)
            sizes.append(size)
        else:
            types.append(ResourceType(result.lifetime))
            sizes.append(result.size)
    return types, sizes


def capturing_region(resources: Iterable[SSAValue]) -> Region:
    return Region(Block(arg_types=[each.type for each in resources]))
