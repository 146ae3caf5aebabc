"""IREE's `iree_linalg_ext` dialect: kernel ops that `linalg.generic` cannot express."""

from xdsl.ir import Dialect

from xdsl_streamhal.dialects.common.operation import ops_of
from xdsl_streamhal.dialects.iree_linalg_ext.attention import AttentionOp, OnlineAttentionOp
from xdsl_streamhal.dialects.iree_linalg_ext.base import IndexOp, YieldOp
from xdsl_streamhal.dialects.iree_linalg_ext.indexing import GatherOp, MapLoadOp, MapStoreOp, ScatterOp
from xdsl_streamhal.dialects.iree_linalg_ext.ordering import ArgCompareOp, FftOp, ScanOp, SortOp, TopkOp, TopkV2Op

__all__ = [
    "ArgCompareOp",
    "AttentionOp",
    "FftOp",
    "GatherOp",
    "IndexOp",
    "LinalgExt",
    "MapLoadOp",
    "MapStoreOp",
    "OnlineAttentionOp",
    "ScanOp",
    "ScatterOp",
    "SortOp",
    "TopkOp",
    "TopkV2Op",
    "YieldOp",
]

LinalgExt = Dialect("iree_linalg_ext", ops_of(globals()), [])
