"""MLIR's rules for the casts and reshapes that `tensor` and `memref` both have."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from xdsl.dialects.builtin import DYNAMIC_INDEX, ShapedType
from xdsl.dialects.utils import verify_dynamic_index_list
from xdsl.ir import Operation
from xdsl.utils.exceptions import VerifyException

from xdsl_streamhal.upstream.syntax import check_types, element_type_of, shape_of, shapes_may_match

if TYPE_CHECKING:  # Each of the two is loaded only if a program uses it.
    from xdsl.dialects import memref, tensor


def check_same_elements(op: Operation) -> None:
    check_types("elements", [element_type_of(op.results[0].type)], [element_type_of(op.operands[0].type)])


def check_cast(op: Operation) -> None:
    check_same_elements(op)
    source, result = op.operands[0].type, op.results[0].type
    is_ranked = isinstance(source, ShapedType) and isinstance(result, ShapedType)
    if is_ranked and not shapes_may_match(shape_of(source), shape_of(result)):
        raise VerifyException(f"operand type '{source}' and result type '{result}' are cast incompatible")


def check_collapse_shape(op: tensor.CollapseShapeOp | memref.CollapseShapeOp) -> None:
    check_same_elements(op)
    _check_groups(op.reassociation, shape_of(op.result.type), shape_of(op.src.type))


def check_expand_shape(op: tensor.ExpandShapeOp | memref.ExpandShapeOp) -> None:
    sizes = op.static_output_shape.get_values()
    verify_dynamic_index_list(sizes, op.operands[1:], DYNAMIC_INDEX)
    if not shapes_may_match(sizes, shape_of(op.result.type)):
        raise VerifyException(f"output_shape does not match the result type {op.result.type}")
    check_same_elements(op)
    _check_groups(op.reassociation, shape_of(op.src.type), shape_of(op.result.type))


def _check_groups(reassociation: Any, collapsed: Sequence[int], expanded: Sequence[int]) -> None:
    groups = [
        [expanded[index.value.data] for index in group if 0 <= index.value.data < len(expanded)]
        for group in reassociation
    ]
    # With no group at all, dimensions of size 1 come or go.
    covered = sum(map(len, reassociation)) if groups else expanded.count(1)
    products = [DYNAMIC_INDEX if DYNAMIC_INDEX in group else math.prod(group) for group in groups]
    if covered != len(expanded) or not shapes_may_match(products, collapsed):
        raise VerifyException("the reassociation does not turn the source's shape into the result's")
