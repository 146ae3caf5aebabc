"""The types of `hal`, and the numbers by which its runtime knows element types and flags."""

from xdsl.dialects.builtin import AnyFloat, ComplexType, IntegerType, Signedness
from xdsl.ir import Attribute, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import BaseAttr, irdl_attr_definition


@irdl_attr_definition
class BufferType(ParametrizedAttribute, TypeAttribute):
    """Memory that crosses the module's boundary."""

    name = "hal.buffer"


@irdl_attr_definition
class BufferViewType(ParametrizedAttribute, TypeAttribute):
    """A buffer with a shape, an element type and an encoding."""

    name = "hal.buffer_view"


@irdl_attr_definition
class FenceType(ParametrizedAttribute, TypeAttribute):
    """An event that callers wait for or signal."""

    name = "hal.fence"


@irdl_attr_definition
class DeviceType(ParametrizedAttribute, TypeAttribute):
    """A device."""

    name = "hal.device"


@irdl_attr_definition
class AllocatorType(ParametrizedAttribute, TypeAttribute):
    """What allocates a device's buffers."""

    name = "hal.allocator"


HAL_BUFFER = BaseAttr(BufferType)
BUFFER_VIEW = BaseAttr(BufferViewType)
FENCE = BaseAttr(FenceType)
DEVICE = BaseAttr(DeviceType)
ALLOCATOR = BaseAttr(AllocatorType)

DENSE_ROW_MAJOR = 1
"""The code of the encoding that tensors have unless they say otherwise."""

_INTEGER_KINDS = {Signedness.SIGNLESS: 0x10, Signedness.SIGNED: 0x11, Signedness.UNSIGNED: 0x12}
_BOOLEAN_KIND = 0x13
_COMPLEX_KIND = 0x23
_FLOAT_KINDS = {
    "f16": 0x21,
    "f32": 0x21,
    "f64": 0x21,
    "f128": 0x21,
    "bf16": 0x22,
    "f8E5M2": 0x24,
    "f8E4M3FN": 0x25,
    "f8E5M2FNUZ": 0x26,
    "f8E4M3FNUZ": 0x27,
    "f8E8M0FNU": 0x28,
}


def element_type_code(type: Attribute) -> int:
    """IREE's code of an element type: its kind in the top byte, its bits below. A ValueError if it has none."""
    if isinstance(type, IntegerType):
        if type.bitwidth == 1:
            return _BOOLEAN_KIND << 24 | 8
        return _INTEGER_KINDS[type.signedness.data] << 24 | type.bitwidth
    if isinstance(type, ComplexType):
        return _COMPLEX_KIND << 24 | 2 * type.element_type.bitwidth
    if isinstance(type, AnyFloat) and type.name in _FLOAT_KINDS:
        return _FLOAT_KINDS[type.name] << 24 | type.bitwidth
    raise ValueError(f"the HAL has no code for the element type {type}")
