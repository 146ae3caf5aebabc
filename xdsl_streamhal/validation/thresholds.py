"""The numbers at which a program changes its behaviour. Random inputs would hardly ever meet them."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, FloatAttr, IndexType, IntegerAttr, ModuleOp
from xdsl.utils.type import get_element_type_or_self

from xdsl_streamhal.data.constants import value_of_attribute

_COMPARISONS = ("arith.cmp", "arith.min", "arith.max", "math.clampf")
_MOST_THRESHOLDS = 8
_ORDINARY_FLOATS = (1e-6, 1e5)
"""A magnitude outside stands for nothing or for infinity, and as an input it would only underflow or overflow."""


def _compared_constants(module: ModuleOp) -> Iterator[int | float]:
    for op in module.walk():
        if (
            isinstance(op, arith.ConstantOp)
            and isinstance(op.value, IntegerAttr | FloatAttr | DenseIntOrFPElementsAttr)
            and not isinstance(get_element_type_or_self(op.result.type), IndexType)
            and any(use.operation.name.startswith(_COMPARISONS) for use in op.result.uses)
        ):
            for each in np.ravel(value_of_attribute(op.value))[:_MOST_THRESHOLDS]:
                yield int(each) if each.dtype.kind in "iub" else float(each)


def thresholds_of(module: ModuleOp) -> tuple[int | float, ...]:
    """Without the small whole numbers, which the usual ranges meet."""
    low, high = _ORDINARY_FLOATS
    found = {
        (each, type(each)): each
        for each in _compared_constants(module)
        if each not in range(-2, 3) and (isinstance(each, int) or low <= abs(each) <= high)
    }
    return tuple(found.values())[:_MOST_THRESHOLDS]
