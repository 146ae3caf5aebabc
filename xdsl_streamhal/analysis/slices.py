"""What a slice with offsets, sizes and strides does to a shape."""

from __future__ import annotations

from typing import Any

from xdsl.dialects.builtin import ShapedType
from xdsl.ir import Attribute


def static_shape(type_: Attribute) -> tuple[int, ...]:
    return type_.get_shape() if isinstance(type_, ShapedType) else ()


def kept_dimensions(op: Any, reduced_type: Attribute) -> list[int]:
    """The dimensions of a slice that a value of lower rank has. Those it lacks have the static size 1."""
    sizes, wanted = op.static_sizes.get_values(), static_shape(reduced_type)
    kept: list[int] = []
    for dimension, size in enumerate(sizes):
        can_drop = size == 1 and dimension - len(kept) < len(sizes) - len(wanted)
        if not can_drop or wanted[len(kept) : len(kept) + 1] == (1,):
            kept.append(dimension)
    return kept
