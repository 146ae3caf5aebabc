"""IREE's `flow` dialect: a program as dispatches of kernels on whole tensors, before any memory is planned."""

from xdsl.ir import Dialect

from xdsl_streamhal.dialects.common.arguments import Tied
from xdsl_streamhal.dialects.common.operation import ops_of
from xdsl_streamhal.dialects.common.shapes import MaybeShaped, MaybeShapedResult, ShapedResult, ShapedValue
from xdsl_streamhal.dialects.flow.calls import CallOp, FuncOp
from xdsl_streamhal.dialects.flow.collectives import (
    ChannelCountOp,
    ChannelDefaultOp,
    ChannelRankOp,
    ChannelSplitOp,
    CollectiveAllGatherOp,
    CollectiveAllReduceOp,
    CollectiveAllToAllOp,
    CollectiveReduceScatterOp,
    CollectiveSendRecvOp,
    TensorCollective,
)
from xdsl_streamhal.dialects.flow.dispatches import (
    DispatchOp,
    DispatchRegionOp,
    DispatchWorkgroupsOp,
    kernel_argument_types,
)
from xdsl_streamhal.dialects.flow.executables import (
    DispatchTieShapeOp,
    DispatchWorkgroupCountOp,
    DispatchWorkgroupIDOp,
    DispatchWorkgroupSizeOp,
    ExecutableEndOp,
    ExecutableExportOp,
    ExecutableOp,
    ReturnOp,
)
from xdsl_streamhal.dialects.flow.parameters import ParameterLoadOp, ParameterWriteOp
from xdsl_streamhal.dialects.flow.tensors import (
    TensorAllocaOp,
    TensorBarrierOp,
    TensorBitCastOp,
    TensorCloneOp,
    TensorConstantOp,
    TensorDynamicConstantOp,
    TensorEmptyOp,
    TensorEncodeOp,
    TensorLoadOp,
    TensorReshapeOp,
    TensorSliceOp,
    TensorSplatOp,
    TensorStoreOp,
    TensorTieShapeOp,
    TensorTraceOp,
    TensorTransferOp,
    TensorUpdateOp,
)
from xdsl_streamhal.dialects.flow.types import ChannelType, NamedParameterAttr

__all__ = [
    "CallOp",
    "ChannelCountOp",
    "ChannelDefaultOp",
    "ChannelRankOp",
    "ChannelSplitOp",
    "ChannelType",
    "CollectiveAllGatherOp",
    "CollectiveAllReduceOp",
    "CollectiveAllToAllOp",
    "CollectiveReduceScatterOp",
    "CollectiveSendRecvOp",
    "DispatchOp",
    "DispatchRegionOp",
    "DispatchTieShapeOp",
    "DispatchWorkgroupCountOp",
    "DispatchWorkgroupIDOp",
    "DispatchWorkgroupSizeOp",
    "DispatchWorkgroupsOp",
    "ExecutableEndOp",
    "ExecutableExportOp",
    "ExecutableOp",
    "Flow",
    "FuncOp",
    "MaybeShaped",
    "MaybeShapedResult",
    "NamedParameterAttr",
    "ParameterLoadOp",
    "ParameterWriteOp",
    "ReturnOp",
    "ShapedResult",
    "ShapedValue",
    "TensorAllocaOp",
    "TensorBarrierOp",
    "TensorBitCastOp",
    "TensorCloneOp",
    "TensorCollective",
    "TensorConstantOp",
    "TensorDynamicConstantOp",
    "TensorEmptyOp",
    "TensorEncodeOp",
    "TensorLoadOp",
    "TensorReshapeOp",
    "TensorSliceOp",
    "TensorSplatOp",
    "TensorStoreOp",
    "TensorTieShapeOp",
    "TensorTraceOp",
    "TensorTransferOp",
    "TensorUpdateOp",
    "Tied",
    "kernel_argument_types",
]

Flow = Dialect("flow", ops_of(globals()), [NamedParameterAttr, ChannelType])
