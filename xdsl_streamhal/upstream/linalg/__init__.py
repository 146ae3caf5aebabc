"""The `linalg` dialect as MLIR has it. Named ops are rows of `table.py`; xDSL's own classes stay in use."""

from typing import Any

from xdsl.dialects.linalg import Linalg
from xdsl.dialects.linalg.abstract_ops import LinalgStructuredOperation
from xdsl.dialects.linalg.ops import BroadcastOp, ReduceOp

from xdsl_streamhal.upstream.linalg import generic
from xdsl_streamhal.upstream.linalg.attributes import ElementwiseKindAttr, TypeFnAttr
from xdsl_streamhal.upstream.linalg.elementwise import ElementwiseOp
from xdsl_streamhal.upstream.linalg.named import named_op_type
from xdsl_streamhal.upstream.linalg.primitives import MapOp
from xdsl_streamhal.upstream.linalg.unstructured import PackOp, SoftmaxOp, UnPackOp
from xdsl_streamhal.upstream.patching import extend

__all__ = ["STRUCTURED_OPS", "ElementwiseOp", "MapOp", "PackOp", "SoftmaxOp", "UnPackOp", "generic", "named_op_type"]

STRUCTURED_OPS: tuple[type[Any], ...] = (LinalgStructuredOperation, BroadcastOp, MapOp, ReduceOp)
"""Each has `inputs`, `outputs`, `body`, `get_indexing_maps()` and `get_iterator_types()`."""

extend(Linalg, ElementwiseOp, MapOp, PackOp, SoftmaxOp, UnPackOp, ElementwiseKindAttr, TypeFnAttr)
