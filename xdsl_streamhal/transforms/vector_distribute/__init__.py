"""From kernels on whole vectors to the code of one GPU thread."""

from xdsl_streamhal.transforms.vector_distribute.driver import distributed
from xdsl_streamhal.transforms.vector_distribute.passes import AnnotateLayoutsPass, VectorDistributePass
from xdsl_streamhal.transforms.vector_distribute.patterns import default_patterns
from xdsl_streamhal.transforms.vector_distribute.rewriter import (
    CannotDistribute,
    DistributionOptions,
    DistributionPattern,
    DistributionRewriter,
    Signature,
)

__all__ = [
    "AnnotateLayoutsPass",
    "CannotDistribute",
    "DistributionOptions",
    "DistributionPattern",
    "DistributionRewriter",
    "Signature",
    "VectorDistributePass",
    "default_patterns",
    "distributed",
]
