"""The part of IREE's `iree_codegen` dialect that we look into. Its other attributes are carried as text."""

from xdsl.ir import Dialect

from xdsl_streamhal.dialects.common.operation import ops_of
from xdsl_streamhal.dialects.iree_codegen.attributes import TranslationInfoAttr, WorkgroupMappingAttr
from xdsl_streamhal.dialects.iree_codegen.buffers import ExtractStridedMetadataOp, LoadFromBufferOp, StoreToBufferOp
from xdsl_streamhal.dialects.iree_codegen.grids import DispatchConfigOp, WorkgroupCountHintOp, YieldOp
from xdsl_streamhal.dialects.iree_codegen.hints import FusionBarrierOp, IndexHintOp, SwizzleHintOp
from xdsl_streamhal.dialects.iree_codegen.inner_tiled import InnerTiledOp
from xdsl_streamhal.dialects.iree_codegen.microkernels import UKernelGenericOp

__all__ = [
    "DispatchConfigOp",
    "ExtractStridedMetadataOp",
    "FusionBarrierOp",
    "IndexHintOp",
    "InnerTiledOp",
    "IreeCodegen",
    "LoadFromBufferOp",
    "StoreToBufferOp",
    "SwizzleHintOp",
    "TranslationInfoAttr",
    "UKernelGenericOp",
    "WorkgroupCountHintOp",
    "WorkgroupMappingAttr",
    "YieldOp",
]

IreeCodegen = Dialect("iree_codegen", ops_of(globals()), [TranslationInfoAttr, WorkgroupMappingAttr])
