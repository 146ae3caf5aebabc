"""Slices and shapes, as tensors and memrefs both have them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Attribute, SSAValue

from xdsl_streamhal.analysis.slices import SlicingOp, kept_dimensions
from xdsl_streamhal.data.elements import Array, describe, strided_view
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.interpreter.buffers import Window, check_slice
from xdsl_streamhal.interpreter.faults import index_out_of_bounds
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.upstream.syntax import shape_of


def runtime_shape(machine: Machine, type_: Attribute, dynamic_sizes: Sequence[SSAValue]) -> tuple[int, ...]:
    shape = tuple(machine.mixed(shape_of(type_), dynamic_sizes))
    if any(size < 0 for size in shape):
        raise Fault(f"negative size in shape {list(shape)}")
    return shape


def shape_text(shape: Sequence[int]) -> str:
    return describe(tuple(None if size == DYNAMIC_INDEX else size for size in shape), None).removesuffix("x?")


def check_fits(shape: Sequence[int], expected: Sequence[int]) -> None:
    """`expected` may have dynamic sizes."""
    if len(shape) != len(expected) or any(e not in (s, DYNAMIC_INDEX) for s, e in zip(shape, expected, strict=True)):
        raise Fault(f"shape {shape_text(shape)} does not match {shape_text(expected)}")


def tensor_of(machine: Machine, value: SSAValue, dims: Sequence[SSAValue]) -> Array:
    """A tensor whose dynamic dimensions an op states. Later phases trust those, so they must be its own."""
    tensor = np.asarray(machine.value_of(value))
    if dims:
        check_fits(tensor.shape, runtime_shape(machine, value.type, dims))
    return tensor


def slice_of(machine: Machine, op: SlicingOp) -> tuple[list[int], list[int], list[int]]:
    return (
        machine.mixed(op.static_offsets.get_values(), op.offsets),
        machine.mixed(op.static_sizes.get_values(), op.sizes),
        machine.mixed(op.static_strides.get_values(), op.strides),
    )


def window_slice(machine: Machine, op: SlicingOp, window: Window, reduced_type: Attribute) -> Window:
    return window.slice(*slice_of(machine, op)).keeping(kept_dimensions(op, reduced_type))


def array_slice(machine: Machine, op: SlicingOp, array: Array, reduced_type: Attribute) -> Array:
    """A view of the part of `array` that the op names."""
    offsets, sizes, steps = slice_of(machine, op)
    check_slice(array.shape, offsets, sizes, steps)
    kept = kept_dimensions(op, reduced_type)
    if 0 in sizes:
        return array.reshape(-1)[:0].reshape([sizes[dimension] for dimension in kept])
    corner = array[(*(slice(offset, None) for offset in offsets), ...)]
    strides = [steps[dimension] * array.strides[dimension] * (sizes[dimension] > 1) for dimension in kept]
    return strided_view(corner, [sizes[dimension] for dimension in kept], strides)


def checked_indices(machine: Machine, indices: Sequence[Any], shape: Sequence[int]) -> tuple[Any, ...]:
    """Indices, which may be arrays, made safe at the points that control flow has not reached."""
    safe = []
    for dimension, (index, size) in enumerate(zip(indices, shape, strict=True)):
        outside = (index < 0) | (index >= size)
        if machine.any_active(outside):
            index, outside = np.broadcast_arrays(index, outside if machine.active is None else outside & machine.active)
            raise index_out_of_bounds(int(index[outside].flat[0]), dimension, size)
        safe.append(index if machine.active is None else np.where(outside, 0, index))
    return tuple(safe)


def dimension_size(shape: Sequence[int], dimension: int) -> np.int64:
    if not 0 <= dimension < len(shape):
        raise Fault(f"out of bounds: dimension {dimension} of a shape of rank {len(shape)}")
    return np.int64(shape[dimension])


def check_same_count(shape: Sequence[int], new_shape: Sequence[int]) -> None:
    if min(new_shape, default=0) < 0 or math.prod(new_shape) != math.prod(shape):
        raise Fault(f"cannot reshape {list(shape)} to {list(new_shape)}")


def reshaped(array: Array, shape: Sequence[int]) -> Array:
    check_same_count(array.shape, shape)
    return array.reshape(shape)


def split_dynamic_sizes(types: Sequence[Attribute], sizes: Sequence[SSAValue]) -> list[list[SSAValue]]:
    """The dynamic sizes of several types, which an op holds in one list, per type."""
    remaining = iter(sizes)
    return [[next(remaining) for size in shape_of(type_) if size == DYNAMIC_INDEX] for type_ in types]
