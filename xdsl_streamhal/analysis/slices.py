"""What a slice with offsets, sizes and strides does to a shape."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseArrayBase
from xdsl.ir import Attribute, SSAValue

from xdsl_streamhal.upstream.syntax import shape_of


class SlicingOp(Protocol):
    """Any op with offsets, sizes and strides, as MLIR names them."""

    @property
    def offsets(self) -> Sequence[SSAValue]: ...
    @property
    def sizes(self) -> Sequence[SSAValue]: ...
    @property
    def strides(self) -> Sequence[SSAValue]: ...
    @property
    def static_offsets(self) -> DenseArrayBase[Any]: ...
    @property
    def static_sizes(self) -> DenseArrayBase[Any]: ...
    @property
    def static_strides(self) -> DenseArrayBase[Any]: ...


def kept_dimensions(op: SlicingOp, reduced_type: Attribute) -> list[int]:
    """The dimensions of a slice that a value of lower rank has. Those it lacks have the static size 1."""
    sizes, wanted = op.static_sizes.get_values(), shape_of(reduced_type)
    kept: list[int] = []
    for dimension, size in enumerate(sizes):
        can_drop = size == 1 and dimension - len(kept) < len(sizes) - len(wanted)
        if not can_drop or wanted[len(kept) : len(kept) + 1] == (1,):
            kept.append(dimension)
    return kept


def is_one_run(op: SlicingOp, whole_type: Attribute) -> bool:
    """Whether the slice's elements follow one another in memory, as far as the types tell."""
    sizes, shape = op.static_sizes.get_values(), shape_of(whole_type)
    first = next((dimension for dimension, size in enumerate(sizes) if size != 1), len(sizes))
    are_whole = all(
        size == own != DYNAMIC_INDEX for size, own in zip(sizes[first + 1 :], shape[first + 1 :], strict=True)
    )
    return are_whole and all(stride == 1 for stride in op.static_strides.get_values())
