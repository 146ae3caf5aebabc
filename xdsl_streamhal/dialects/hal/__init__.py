"""The part of IREE's `hal` dialect that stream dumps contain: the calling convention's buffers and fences."""

from xdsl.ir import Dialect

from xdsl_streamhal.dialects.common.element_codes import DENSE_ROW_MAJOR
from xdsl_streamhal.dialects.common.operation import ops_of
from xdsl_streamhal.dialects.hal.affinities import DeviceAffinityAttr, DeviceOptimalAttr, DevicePromiseAttr
from xdsl_streamhal.dialects.hal.buffers import (
    BufferAssertOp,
    BufferLengthOp,
    BufferLoadOp,
    BufferStoreOp,
    BufferSubspanOp,
    BufferUsageOp,
    BufferViewAssertOp,
    BufferViewBufferOp,
    BufferViewCreateOp,
    BufferViewDimOp,
    BufferViewElementTypeOp,
    BufferViewEncodingTypeOp,
    BufferViewRankOp,
    BufferViewTraceOp,
    ElementTypeOp,
    EncodingTypeOp,
    MemoryTypeOp,
)
from xdsl_streamhal.dialects.hal.devices import (
    AllocatorAllocateOp,
    DeviceAllocatorOp,
    DeviceQueryOp,
    DeviceResolveOp,
    DevicesCountOp,
    DevicesGetOp,
    FenceAwaitOp,
    FenceCreateOp,
    FenceFailOp,
    FenceJoinOp,
    FenceQueryOp,
    FenceSignalOp,
)
from xdsl_streamhal.dialects.hal.interface import (
    InterfaceBindingSubspanOp,
    InterfaceConstantLoadOp,
    InterfaceWorkgroupCountOp,
    InterfaceWorkgroupIDOp,
    InterfaceWorkgroupSizeOp,
    PipelineBindingAttr,
    PipelineLayoutAttr,
)
from xdsl_streamhal.dialects.hal.tensors import (
    TensorAliasOp,
    TensorBarrierOp,
    TensorExportOp,
    TensorImportOp,
    TensorTransientsOp,
)
from xdsl_streamhal.dialects.hal.types import (
    AllocatorType,
    BufferType,
    BufferViewType,
    DeviceType,
    FenceType,
    element_type_code,
)

__all__ = [
    "DENSE_ROW_MAJOR",
    "AllocatorAllocateOp",
    "AllocatorType",
    "BufferAssertOp",
    "BufferLengthOp",
    "BufferLoadOp",
    "BufferStoreOp",
    "BufferSubspanOp",
    "BufferType",
    "BufferUsageOp",
    "BufferViewAssertOp",
    "BufferViewBufferOp",
    "BufferViewCreateOp",
    "BufferViewDimOp",
    "BufferViewElementTypeOp",
    "BufferViewEncodingTypeOp",
    "BufferViewRankOp",
    "BufferViewTraceOp",
    "BufferViewType",
    "DeviceAffinityAttr",
    "DeviceAllocatorOp",
    "DeviceOptimalAttr",
    "DevicePromiseAttr",
    "DeviceQueryOp",
    "DeviceResolveOp",
    "DeviceType",
    "DevicesCountOp",
    "DevicesGetOp",
    "ElementTypeOp",
    "EncodingTypeOp",
    "FenceAwaitOp",
    "FenceCreateOp",
    "FenceFailOp",
    "FenceJoinOp",
    "FenceQueryOp",
    "FenceSignalOp",
    "FenceType",
    "Hal",
    "InterfaceBindingSubspanOp",
    "InterfaceConstantLoadOp",
    "InterfaceWorkgroupCountOp",
    "InterfaceWorkgroupIDOp",
    "InterfaceWorkgroupSizeOp",
    "MemoryTypeOp",
    "PipelineBindingAttr",
    "PipelineLayoutAttr",
    "TensorAliasOp",
    "TensorBarrierOp",
    "TensorExportOp",
    "TensorImportOp",
    "TensorTransientsOp",
    "element_type_code",
]

_TYPES = (BufferType, BufferViewType, FenceType, DeviceType, AllocatorType)
_ATTRIBUTES = (DeviceAffinityAttr, DeviceOptimalAttr, DevicePromiseAttr, PipelineBindingAttr, PipelineLayoutAttr)

Hal = Dialect("hal", ops_of(globals()), [*_TYPES, *_ATTRIBUTES])
