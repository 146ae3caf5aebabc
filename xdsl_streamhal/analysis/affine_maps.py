"""Affine expressions, on integers or on arrays of them."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
    AffineSymExpr,
)

from xdsl_streamhal.diagnostics import Fault

_ARITHMETIC = {AffineBinaryOpKind.Add: operator.add, AffineBinaryOpKind.Mul: operator.mul}
_DIVISIONS = {
    AffineBinaryOpKind.Mod: operator.mod,
    AffineBinaryOpKind.FloorDiv: operator.floordiv,
    AffineBinaryOpKind.CeilDiv: lambda a, b: -(-a // b),
}


def evaluate_expression(expression: AffineExpr, dimensions: Sequence[Any], symbols: Sequence[Any] = ()) -> Any:
    if isinstance(expression, AffineConstantExpr):
        return np.int64(expression.value)
    if isinstance(expression, AffineDimExpr):
        return dimensions[expression.position]
    if isinstance(expression, AffineSymExpr):
        return symbols[expression.position]
    assert isinstance(expression, AffineBinaryOpExpr)
    left, right = (evaluate_expression(side, dimensions, symbols) for side in (expression.lhs, expression.rhs))
    if expression.kind in _DIVISIONS and np.any(right == 0):
        raise Fault("integer division by zero")
    return (_ARITHMETIC.get(expression.kind) or _DIVISIONS[expression.kind])(left, right)


def evaluate_map(affine_map: AffineMap, operands: Sequence[Any]) -> list[Any]:
    """The results for the dimensions and then the symbols in `operands`."""
    dimensions, symbols = operands[: affine_map.num_dims], operands[affine_map.num_dims :]
    return [evaluate_expression(expression, dimensions, symbols) for expression in affine_map.results]


def linear_form(expression: AffineExpr) -> tuple[dict[int, int], int] | None:
    """The coefficient of each dimension and the constant term, or None if the expression divides."""
    if isinstance(expression, AffineConstantExpr):
        return {}, expression.value
    if isinstance(expression, AffineDimExpr):
        return {expression.position: 1}, 0
    if not isinstance(expression, AffineBinaryOpExpr) or expression.kind not in _ARITHMETIC:
        return None
    left, right = linear_form(expression.lhs), linear_form(expression.rhs)
    if left is None or right is None:
        return None
    if expression.kind is AffineBinaryOpKind.Add:
        terms = {loop: left[0].get(loop, 0) + right[0].get(loop, 0) for loop in left[0] | right[0]}
        constant = left[1] + right[1]
    elif left[0] and right[0]:
        return None
    else:
        (scaled, offset), (_, factor) = (left, right) if left[0] else (right, left)
        terms, constant = {loop: coefficient * factor for loop, coefficient in scaled.items()}, offset * factor
    return {loop: coefficient for loop, coefficient in terms.items() if coefficient}, constant
