"""The types of `hal`."""

from xdsl.ir import Attribute
from xdsl.irdl import BaseAttr, irdl_attr_definition

from xdsl_streamhal.dialects.common.attributes import IreeType
from xdsl_streamhal.dialects.common.element_codes import code_of


@irdl_attr_definition
class BufferType(IreeType):
    """Memory that crosses the module's boundary."""

    name = "hal.buffer"


@irdl_attr_definition
class BufferViewType(IreeType):
    """A buffer with a shape, an element type and an encoding."""

    name = "hal.buffer_view"


@irdl_attr_definition
class FenceType(IreeType):
    """An event that callers wait for or signal."""

    name = "hal.fence"


@irdl_attr_definition
class DeviceType(IreeType):
    """A device."""

    name = "hal.device"


@irdl_attr_definition
class AllocatorType(IreeType):
    """What allocates a device's buffers."""

    name = "hal.allocator"


HAL_BUFFER = BaseAttr(BufferType)
BUFFER_VIEW = BaseAttr(BufferViewType)
FENCE = BaseAttr(FenceType)
DEVICE = BaseAttr(DeviceType)
ALLOCATOR = BaseAttr(AllocatorType)


def element_type_code(type: Attribute) -> int:
    """IREE's code of an element type. A ValueError if it has none."""
    return code_of(str(type))
