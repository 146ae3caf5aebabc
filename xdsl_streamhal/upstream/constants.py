"""The bits of constants: of floats, and of the elements of `dense` and `dense_resource` attributes."""

import math
from dataclasses import dataclass
from functools import cache
from itertools import islice

from xdsl.dialect_interfaces.op_asm import OpAsmDialectInterface
from xdsl.dialects.builtin import (
    AnyFloat,
    Builtin,
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    FloatAttr,
    FloatData,
    IntegerAttr,
    IntegerType,
    StringAttr,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.bitwise_casts import convert_f64_to_u64, convert_u64_to_f64

_RESOURCE = "_streamhal_resource"

_PAYLOAD_BITS = {"f64": 52, "f32": 23, "tf32": 10, "f16": 10, "bf16": 7, "f8E3M4": 4, "f8E4M3": 3, "f8E5M2": 2}
"""The types that have more than one NaN of a sign. A Python float holds the payload at the top of its own."""

ALIGNMENT_BYTES = 4
"""In text, a blob starts with its alignment."""


@dataclass(eq=False)
class Resource:
    """A named blob of one parsed file. Its data comes at the end of the file, if at all."""

    name: str
    blob: bytes | None = None

    def handle(self) -> StringAttr:
        """The name as an attribute that carries this resource wherever it is copied."""
        handle = StringAttr(self.name)
        vars(handle)[_RESOURCE] = self
        return handle


def carried_resource(attr: DenseResourceAttr) -> Resource | None:
    return vars(attr.resource_handle).get(_RESOURCE)


def resource_of(attr: DenseResourceAttr) -> Resource:
    if resource := carried_resource(attr):
        return resource
    # An attribute that was built by hand, or read by xDSL's own parser, has its blob in xDSL's table.
    name, table = attr.resource_handle.data, Builtin.get_interface(OpAsmDialectInterface)
    text = table and table.lookup(name)
    return Resource(name, bytes.fromhex(text[2:]) if text else None)


def dense_bytes(attr: DenseIntOrFPElementsAttr | DenseResourceAttr) -> bytes | memoryview | None:
    """All elements in row-major order, little-endian, or None for a resource without data such as `__elided__`.

    A splat comes expanded. In a `dense`, an element of under 8 bits (`i1` too) takes a byte whose high bits are zero.
    A resource's blob comes as it was written, whatever its length.
    """
    if isinstance(attr, DenseResourceAttr):
        blob = resource_of(attr).blob
        return None if blob is None else memoryview(blob)[ALIGNMENT_BYTES:]
    return without_sign_extension(attr.data.data, attr.get_element_type())


def splat_bytes(attr: DenseIntOrFPElementsAttr) -> bytes | None:
    """The one element that fills the attribute, laid out as in `dense_bytes`, or None if there is no such."""
    data, size = attr.data.data, attr.get_element_type().compile_time_size
    # Data that equals itself shifted by one element is a splat.
    if not data or not data.startswith(memoryview(data)[size:]):
        return None
    return without_sign_extension(data[:size], attr.get_element_type())


def without_sign_extension(data: bytes, element_type: Attribute) -> bytes:
    """xDSL extends a narrow integer's sign through its byte. MLIR leaves those bits zero."""
    if isinstance(element_type, IntegerType) and element_type.bitwidth < 8:
        return data.translate(_low_bits_table(element_type.bitwidth))
    return data


@cache
def _low_bits_table(width: int) -> bytes:
    return bytes(byte % (1 << width) for byte in range(256))


def nan_attribute(bits: int, type: AnyFloat) -> FloatAttr:
    """The NaN that has these bits."""
    width = _PAYLOAD_BITS.get(type.name)
    payload = bits % (1 << width) << 52 - width if width else 1 << 51
    return FloatAttr.new((FloatData(convert_u64_to_f64(bits >> type.bitwidth - 1 << 63 | 0x7FF << 52 | payload)), type))


def float_bits(value: float, type: AnyFloat) -> int:
    """The bits of the value of a `FloatAttr`."""
    if not math.isnan(value) or not (width := _PAYLOAD_BITS.get(type.name)):
        return int.from_bytes(type.pack((value,)), "little")
    sign, rest = divmod(convert_f64_to_u64(value), 1 << 63)
    payload = rest % (1 << 52) >> 52 - width or 1 << width - 1
    return sign << type.bitwidth - 1 | (1 << type.bitwidth - 1) - (1 << width) | payload


def constant_integer(value: SSAValue) -> int | None:
    """The number, if the value is an integer constant."""
    owner = value.owner
    attribute = (
        owner.properties.get("value") if isinstance(owner, Operation) and owner.name == "arith.constant" else None
    )
    return attribute.value.data if isinstance(attribute, IntegerAttr) else None


def scalar_at(attr: DenseIntOrFPElementsAttr, number: int) -> IntegerAttr | FloatAttr | None:
    """An element as an attribute, unless it is complex, or a NaN, which could lose its payload."""
    element = next(islice(attr.iter_attrs(), number, None), None) if attr.get_element_type().name != "complex" else None
    return (
        element if isinstance(element, IntegerAttr | FloatAttr) and element.value.data == element.value.data else None
    )
