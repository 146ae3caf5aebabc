"""Layouts of vectors over a GPU workgroup. IREE's spelling `iree_vector_ext` is printed; `vector_ext` is read too."""

from xdsl.ir import Dialect

from xdsl_streamhal.dialects.vector_ext.attributes import NestedLayoutAttr
from xdsl_streamhal.dialects.vector_ext.layout import Layout, Split, Spread
from xdsl_streamhal.dialects.vector_ext.ops import ArgCompareOp, ToLayoutOp, ToSimdOp, ToSimtOp, YieldOp
from xdsl_streamhal.dialects.vector_ext.transfers import TransferGatherOp, TransferScatterOp

__all__ = [
    "ArgCompareOp",
    "Layout",
    "NestedLayoutAttr",
    "ShortVectorExt",
    "Split",
    "Spread",
    "ToLayoutOp",
    "ToSimdOp",
    "ToSimtOp",
    "TransferGatherOp",
    "TransferScatterOp",
    "VectorExt",
    "YieldOp",
]

VectorExt = Dialect(
    "iree_vector_ext",
    [ArgCompareOp, ToLayoutOp, ToSimdOp, ToSimtOp, TransferGatherOp, TransferScatterOp, YieldOp],
    [NestedLayoutAttr],
)
ShortVectorExt = Dialect("vector_ext")
"""Only a prefix. `upstream/older_spellings.py` has its names."""
