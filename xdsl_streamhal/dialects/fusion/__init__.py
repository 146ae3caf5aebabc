"""Regions of fused tensor ops, which make one pass over memory."""

from xdsl.ir import Dialect

from xdsl_streamhal.dialects.fusion.ops import (
    BatchOp,
    ElementwiseOp,
    Input,
    Member,
    RegionOp,
    ResizeOp,
    TransformOp,
    YieldOp,
)
from xdsl_streamhal.dialects.fusion.syntax import ReadAttr

__all__ = ["BatchOp", "ElementwiseOp", "Fusion", "Input", "Member", "RegionOp", "ResizeOp", "TransformOp", "YieldOp"]

Fusion = Dialect("fusion", [BatchOp, ElementwiseOp, ResizeOp, TransformOp, YieldOp], [ReadAttr])
