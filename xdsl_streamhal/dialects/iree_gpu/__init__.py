"""The part of IREE's `iree_gpu` dialect that we look into. Its other attributes are carried as text."""

from xdsl.ir import Dialect

from xdsl_streamhal.dialects.iree_gpu.attributes import (
    GpuPipelineAttr,
    IntrinsicAttr,
    LaneIdAttr,
    MmaLayoutAttr,
    MmaSemanticsAttr,
    VirtualMmaLayoutAttr,
)
from xdsl_streamhal.dialects.iree_gpu.barriers import BarrierRegionOp, BufferResourceCastOp, ValueBarrierOp, YieldOp
from xdsl_streamhal.dialects.iree_gpu.intrinsics import INTRINSICS, Fragment, Intrinsic, intrinsic_named

__all__ = [
    "INTRINSICS",
    "BarrierRegionOp",
    "BufferResourceCastOp",
    "Fragment",
    "GpuPipelineAttr",
    "Intrinsic",
    "IntrinsicAttr",
    "IreeGpu",
    "LaneIdAttr",
    "MmaLayoutAttr",
    "MmaSemanticsAttr",
    "ValueBarrierOp",
    "VirtualMmaLayoutAttr",
    "YieldOp",
    "intrinsic_named",
]

IreeGpu = Dialect(
    "iree_gpu",
    [BarrierRegionOp, BufferResourceCastOp, ValueBarrierOp, YieldOp],
    [GpuPipelineAttr, LaneIdAttr, MmaLayoutAttr, MmaSemanticsAttr, VirtualMmaLayoutAttr],
)
