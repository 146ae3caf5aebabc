"""The one evaluator of affine maps. What it computes with, such as arrays or generated code, is an `Algebra`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypeVar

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

_Number = TypeVar("_Number")


@dataclass(frozen=True)
class Algebra(Generic[_Number]):
    constant: Callable[[int], _Number]
    divide: Callable[[AffineBinaryOpKind, _Number, _Number], _Number]
    """For `mod`, `floordiv` and `ceildiv`."""
    add: Callable[[Any, Any], Any] = operator.add
    multiply: Callable[[Any, Any], Any] = operator.mul

    def evaluate(
        self, expression: AffineExpr, dimensions: Sequence[_Number], symbols: Sequence[_Number] = ()
    ) -> _Number:
        if isinstance(expression, AffineConstantExpr):
            return self.constant(expression.value)
        if isinstance(expression, AffineDimExpr):
            return dimensions[expression.position]
        if isinstance(expression, AffineSymExpr):
            return symbols[expression.position]
        assert isinstance(expression, AffineBinaryOpExpr)
        left, right = (self.evaluate(side, dimensions, symbols) for side in (expression.lhs, expression.rhs))
        if expression.kind is AffineBinaryOpKind.Add:
            return self.add(left, right)
        is_product = expression.kind is AffineBinaryOpKind.Mul
        return self.multiply(left, right) if is_product else self.divide(expression.kind, left, right)

    def apply(self, affine_map: AffineMap, operands: Sequence[_Number]) -> list[_Number]:
        """The results for the dimensions and then the symbols in `operands`."""
        dimensions, symbols = operands[: affine_map.num_dims], operands[affine_map.num_dims :]
        return [self.evaluate(expression, dimensions, symbols) for expression in affine_map.results]


def _divide_integers(kind: AffineBinaryOpKind, left: Any, right: Any) -> Any:
    if np.any(right == 0):
        raise Fault("integer division by zero")
    if kind is AffineBinaryOpKind.Mod:
        return left % right
    return left // right if kind is AffineBinaryOpKind.FloorDiv else -(-left // right)


INTEGERS = Algebra[Any](np.int64, _divide_integers)
"""numpy's integers, and arrays of them."""

LinearForm: TypeAlias = tuple[dict[int, int], int]
"""The coefficient of each dimension, and the constant term."""


def _add_forms(left: LinearForm | None, right: LinearForm | None) -> LinearForm | None:
    if left is None or right is None:
        return None
    terms = {loop: left[0].get(loop, 0) + right[0].get(loop, 0) for loop in left[0] | right[0]}
    return {loop: coefficient for loop, coefficient in terms.items() if coefficient}, left[1] + right[1]


def _multiply_forms(left: LinearForm | None, right: LinearForm | None) -> LinearForm | None:
    if left is None or right is None or (left[0] and right[0]):
        return None
    (scaled, offset), (_, factor) = (left, right) if left[0] else (right, left)
    return {loop: coefficient * factor for loop, coefficient in scaled.items() if factor}, offset * factor


_FORMS = Algebra[LinearForm | None](lambda number: ({}, number), lambda *_: None, _add_forms, _multiply_forms)


def linear_form(expression: AffineExpr) -> LinearForm | None:
    """None if the expression divides. It has no symbols."""
    count = max(expression.used_dims(), default=-1) + 1
    return _FORMS.evaluate(expression, [({position: 1}, 0) for position in range(count)])
