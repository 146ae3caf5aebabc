"""The ops of MLIR's `vector` dialect that GPU kernels use and xDSL lacks."""

from xdsl.dialects import vector

from xdsl_streamhal.upstream.patching import extend
from xdsl_streamhal.upstream.syntax import vector_type
from xdsl_streamhal.upstream.vector.masking import ConstantMaskOp, MaskOp, YieldOp, mask_around
from xdsl_streamhal.upstream.vector.memory import GatherOp, ScatterOp
from xdsl_streamhal.upstream.vector.printing import PunctuationAttr
from xdsl_streamhal.upstream.vector.reductions import ContractOp, IteratorTypeAttr, MultiReductionOp
from xdsl_streamhal.upstream.vector.scan import ScanOp
from xdsl_streamhal.upstream.vector.shapes import (
    DeinterleaveOp,
    ExtractStridedSliceOp,
    FromElementsOp,
    InsertStridedSliceOp,
    InterleaveOp,
    ShapeCastOp,
    StepOp,
    ToElementsOp,
    TransposeOp,
)
from xdsl_streamhal.upstream.vector.transfers import (
    Transfer,
    declared_in_bounds,
    mask_dimensions,
    memory_dimensions,
    transferred,
)

__all__ = [
    "ConstantMaskOp",
    "ContractOp",
    "DeinterleaveOp",
    "ExtractStridedSliceOp",
    "FromElementsOp",
    "GatherOp",
    "InsertStridedSliceOp",
    "InterleaveOp",
    "MaskOp",
    "MultiReductionOp",
    "ScanOp",
    "ScatterOp",
    "ShapeCastOp",
    "StepOp",
    "ToElementsOp",
    "Transfer",
    "TransposeOp",
    "YieldOp",
    "declared_in_bounds",
    "mask_around",
    "mask_dimensions",
    "memory_dimensions",
    "transferred",
    "vector_type",
]

extend(
    vector.Vector,
    ConstantMaskOp,
    ContractOp,
    DeinterleaveOp,
    ExtractStridedSliceOp,
    FromElementsOp,
    GatherOp,
    InsertStridedSliceOp,
    InterleaveOp,
    IteratorTypeAttr,
    MaskOp,
    MultiReductionOp,
    PunctuationAttr,
    ScanOp,
    ScatterOp,
    ShapeCastOp,
    StepOp,
    ToElementsOp,
    TransposeOp,
    YieldOp,
)
