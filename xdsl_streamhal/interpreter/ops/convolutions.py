"""`iree_linalg_ext`: im2col and the Winograd transforms, which turn a convolution into matrix products."""

from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import polynomial
from xdsl.interpreter import InterpreterFunctions

from xdsl_streamhal.data.elements import Array, element_of
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.dialects import iree_linalg_ext as ext
from xdsl_streamhal.interpreter.destinations import contents, deliver
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.interpreter.shapes import check_fits, checked_indices, shape_text
from xdsl_streamhal.upstream.interpretation import implementations

_POINTS = np.array([0, 1, -1, 2, -2, 1 / 2, -1 / 2])
_OUTPUT_TILE, _KERNEL = 6, 3


def _coordinates(machine: Machine, op: ext.Im2colOp, shape: tuple[int, ...]) -> list[Any]:
    """For all points of the output at once: the coordinates of the batch, of the window, and within the window."""
    positions, order = np.indices(shape, sparse=True), op.output_perm.get_values()
    offsets, coordinates = machine.mixed(op.static_offsets.get_values(), op.offsets), []
    for dimension, (offset, group) in enumerate(zip(offsets, op.size_groups, strict=True)):
        rest, inner = positions[order.index(dimension)] + offset, []
        for size in reversed(machine.mixed(*group)[1:]):
            if size < 1:
                raise Fault(f"output_sizes has the size {size}")
            rest, remainder = divmod(rest, size)
            inner.insert(0, remainder)
        coordinates += [rest, *inner]
    return coordinates


def _source_indices(machine: Machine, op: ext.Im2colOp, shape: tuple[int, ...]) -> list[Any]:
    """Where each point of the output lies in the padded input."""
    batch, m, k = (each.get_values() for each in (op.batch_pos, op.m_pos, op.k_pos))
    coordinates = iter(_coordinates(machine, op, shape))
    indices = {dimension: next(coordinates) for dimension in batch}
    windows = [next(coordinates) for _ in m]
    unbatched = sorted((*m, *k))
    within = {unbatched[place]: next(coordinates) for place in op.input_k_perm.get_values()}
    indices |= zip(k, (within[each] for each in sorted(k)), strict=True)
    steps = zip(m, windows, sorted(m), op.strides.get_values(), op.dilations.get_values(), strict=True)
    indices |= {
        dimension: window * stride + within[place] * dilation for dimension, window, place, stride, dilation in steps
    }
    return [indices[dimension] for dimension in sorted(indices)]


class _Transforms(NamedTuple):
    input: Array
    filter: Array
    output: Array


@cache
def _transforms() -> _Transforms:
    """Toom-Cook: the product of two polynomials, from their values at seven points and at infinity."""
    others = [np.delete(_POINTS, at) for at in range(len(_POINTS))]
    # Scaled as IREE does, so that the transformed tiles are the same numbers.
    signs = np.where(_POINTS == 0, -1, 1)[:, None]
    weights = np.array([np.prod(point - rest) for point, rest in zip(_POINTS, others, strict=True)])[:, None]
    bases = np.pad([polynomial.polyfromroots(rest) for rest in others], ((0, 0), (0, 1)))
    return _Transforms(
        np.vstack([signs * bases, polynomial.polyfromroots(_POINTS)]),
        np.vstack([signs * np.vander(_POINTS, _KERNEL, increasing=True) / weights, np.eye(_KERNEL)[-1]]),
        np.vstack([np.vander(_POINTS, _OUTPUT_TILE, increasing=True), np.eye(_OUTPUT_TILE)[-1]]).T,
    )


def _input_of(machine: Machine, op: ext.WinogradTransform) -> Array:
    if (op.output_tile_size.value.data, op.kernel_size.value.data) != (_OUTPUT_TILE, _KERNEL):
        raise Fault(f"as in IREE, only output tiles of {_OUTPUT_TILE} and kernels of {_KERNEL} are defined")
    if element_of(op.input.type).kind != "float":
        raise Fault("a Winograd transform needs floats")
    source = np.asarray(contents(machine, op.input))
    if (shape := op.output_shape(source.shape)) is None:
        raise Fault(f"an input of shape {shape_text(source.shape)} does not fit the tile and kernel sizes")
    check_fits(machine.value_of(op.output).shape, shape)
    return source


def _transformed(matrix: Array, tiles: Array) -> Array:
    """`matrix @ tile @ matrix.T`, for tiles along the first two axes."""
    return np.einsum("ai,ij...,bj->ab...", matrix, tiles.astype(np.float64), matrix, optimize=True).astype(tiles.dtype)


@meanings
class Convolutions(InterpreterFunctions):
    def im2col(self, machine: Machine, op: ext.Im2colOp) -> Results:
        source, shape = contents(machine, op.input), machine.value_of(op.output).shape
        indices, conditions = _source_indices(machine, op, shape), []
        if low := machine.mixed(op.static_input_pad_low.get_values(), op.input_pad_low):
            indices = [index - padding for index, padding in zip(indices, low, strict=True)]
        if op.pad_value:
            conditions += ((index >= 0) & (index < size) for index, size in zip(indices, source.shape, strict=True))
        low = machine.mixed(op.static_output_pad_low.get_values(), op.output_pad_low)
        high = machine.mixed(op.static_output_pad_high.get_values(), op.output_pad_high)
        margins = zip(np.indices(shape, sparse=True), shape, low, high, strict=False)
        conditions += ((at >= before) & (at < size - after) for at, size, before, after in margins)
        inside = reduce(np.logical_and, conditions, np.ones(shape, np.bool_))
        result = np.full(shape, machine.value_of(op.pad_value) if op.pad_value else 0, source.dtype)
        if inside.any():
            with machine.only_where(inside):
                np.copyto(result, source[checked_indices(machine, indices, source.shape)], where=inside)
        return deliver(machine, [op.output], [result])

    def winograd_input(self, machine: Machine, op: ext.WinogradInputTransformOp) -> Results:
        source, shape, tile = _input_of(machine, op), machine.value_of(op.output).shape, op.input_tile_size
        if source.ndim == 2:
            tiles = np.pad(source, [(0, tile - size) for size in source.shape])
        else:
            image = source if op.is_channels_last else source.transpose(0, 2, 3, 1)
            image = np.pad(image, [(0, 0), (0, tile), (0, tile), (0, 0)])
            row, column, batch, tile_row, tile_column, channel = np.indices(shape, sparse=True)
            tiles = image[batch, tile_row * _OUTPUT_TILE + row, tile_column * _OUTPUT_TILE + column, channel]
        return deliver(machine, [op.output], [_transformed(_transforms().input, tiles)])

    def winograd_filter(self, machine: Machine, op: ext.WinogradFilterTransformOp) -> Results:
        source = _input_of(machine, op)
        kernels = source if source.ndim == 2 or op.is_channels_last else source.transpose(2, 3, 1, 0)
        return deliver(machine, [op.output], [_transformed(_transforms().filter, kernels)])

    def winograd_output(self, machine: Machine, op: ext.WinogradOutputTransformOp) -> Results:
        tiles = _transformed(_transforms().output, _input_of(machine, op))
        if tiles.ndim > 2:
            tiles = tiles.transpose((2, 3, 0, 4, 1, 5) if op.is_channels_last else (2, 5, 3, 0, 4, 1))
        return deliver(machine, [op.output], [tiles.reshape(machine.value_of(op.output).shape)])


IMPLEMENTATIONS = implementations(Convolutions())
