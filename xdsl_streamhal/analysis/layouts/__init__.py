"""Which layout each vector of a kernel takes, starting from its anchors."""

from xdsl_streamhal.analysis.layouts.inference import InferredLayouts, default_layout, infer_layouts
from xdsl_streamhal.analysis.layouts.regrouping import regrouped
from xdsl_streamhal.analysis.layouts.ties import Member, Tie, is_elementwise, is_vector, ties_of

__all__ = [
    "InferredLayouts",
    "Member",
    "Tie",
    "default_layout",
    "infer_layouts",
    "is_elementwise",
    "is_vector",
    "regrouped",
    "ties_of",
]
