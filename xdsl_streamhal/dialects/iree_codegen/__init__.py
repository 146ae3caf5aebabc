"""The part of IREE's `iree_codegen` dialect that we look into. Its other attributes are carried as text."""

from xdsl.ir import Dialect

from xdsl_streamhal.dialects.iree_codegen.attributes import TranslationInfoAttr, WorkgroupMappingAttr
from xdsl_streamhal.dialects.iree_codegen.hints import IndexHintOp
from xdsl_streamhal.dialects.iree_codegen.inner_tiled import InnerTiledOp

__all__ = ["IndexHintOp", "InnerTiledOp", "IreeCodegen", "TranslationInfoAttr", "WorkgroupMappingAttr"]

IreeCodegen = Dialect("iree_codegen", [IndexHintOp, InnerTiledOp], [TranslationInfoAttr, WorkgroupMappingAttr])
