"""Regions of fused tensor ops, which make one pass over memory."""

from xdsl.ir import Dialect

from xdsl_streamhal.dialects.fusion.ops import (
    BatchMember,
    BatchOp,
    ElementwiseOp,
    Input,
    RegionOp,
    ResizeOp,
    TransformOp,
    YieldOp,
)
from xdsl_streamhal.dialects.fusion.syntax import ReadAttr

__all__ = [
    "BatchMember",
    "BatchOp",
    "ElementwiseOp",
    "Fusion",
    "Input",
    "RegionOp",
    "ResizeOp",
    "TransformOp",
    "YieldOp",
]

Fusion = Dialect("fusion", [BatchOp, ElementwiseOp, ResizeOp, TransformOp, YieldOp], [ReadAttr])
