"""IREE's `iree_linalg_ext` dialect: kernel ops that `linalg.generic` cannot express."""

from xdsl.ir import Dialect

from xdsl_streamhal.dialects.common.operation import ops_of
from xdsl_streamhal.dialects.iree_linalg_ext.attention import AttentionOp, OnlineAttentionOp
from xdsl_streamhal.dialects.iree_linalg_ext.base import IndexOp, YieldOp
from xdsl_streamhal.dialects.iree_linalg_ext.generics import CustomOp, ExpReductionOp, IteratorTypeAttr, LoopKind
from xdsl_streamhal.dialects.iree_linalg_ext.im2col import Im2colOp, Margins, Windows
from xdsl_streamhal.dialects.iree_linalg_ext.indexing import GatherOp, MapLoadOp, MapStoreOp, ScatterOp
from xdsl_streamhal.dialects.iree_linalg_ext.ordering import ArgCompareOp, FftOp, ScanOp, SortOp, TopkOp, TopkV2Op
from xdsl_streamhal.dialects.iree_linalg_ext.quantization import DequantizeAffineOp, QuantizeAffineOp
from xdsl_streamhal.dialects.iree_linalg_ext.winograd import (
    WinogradFilterTransformOp,
    WinogradInputTransformOp,
    WinogradOutputTransformOp,
    WinogradTransform,
)

__all__ = [
    "ArgCompareOp",
    "AttentionOp",
    "CustomOp",
    "DequantizeAffineOp",
    "ExpReductionOp",
    "FftOp",
    "GatherOp",
    "Im2colOp",
    "IndexOp",
    "IteratorTypeAttr",
    "LinalgExt",
    "LoopKind",
    "MapLoadOp",
    "MapStoreOp",
    "Margins",
    "OnlineAttentionOp",
    "QuantizeAffineOp",
    "ScanOp",
    "ScatterOp",
    "SortOp",
    "TopkOp",
    "TopkV2Op",
    "Windows",
    "WinogradFilterTransformOp",
    "WinogradInputTransformOp",
    "WinogradOutputTransformOp",
    "WinogradTransform",
    "YieldOp",
]

LinalgExt = Dialect("iree_linalg_ext", ops_of(globals()), [IteratorTypeAttr])
