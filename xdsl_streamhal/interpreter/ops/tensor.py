"""`tensor`, and `ub`. A tensor is a numpy array that nothing writes to."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.dialects import tensor, ub
from xdsl.dialects.builtin import DYNAMIC_INDEX, TensorType
from xdsl.interpreter import InterpreterFunctions, ReturnedValues
from xdsl.ir import Operation, Region, SSAValue

from xdsl_streamhal.data.elements import Array, element_of
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.interpreter.faults import index_out_of_bounds
from xdsl_streamhal.interpreter.loop_nest import broadcasts
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.interpreter.shapes import (
    array_slice,
    check_fits,
    checked_indices,
    dimension_size,
    reshaped,
    runtime_shape,
)
from xdsl_streamhal.upstream import tensor as more_tensor
from xdsl_streamhal.upstream.interpretation import implementations
from xdsl_streamhal.upstream.syntax import shape_of


def _generate(machine: Machine, body: Region, shape: Sequence[int], dtype: np.dtype, needed: Array) -> Array:
    """What a body that takes indices yields, at the points where it is needed."""
    result = np.zeros(shape, dtype)
    if not broadcasts(body.block):
        for point in np.argwhere(np.broadcast_to(needed, shape)):
            result[tuple(point)] = machine.run_ssacfg_region(body, list(point))[0]
    elif result.size:
        with machine.only_where(needed):
            result[...] = machine.run_ssacfg_region(body, np.indices(shape, sparse=True))[0]
    return result


def _as_declared(op: Operation, result: Array) -> Results:
    """A result type may state sizes that only the operands' values decide."""
    if isinstance(type_ := op.results[0].type, TensorType):
        check_fits(result.shape, type_.get_shape())
    return (result,)


def _slices_at(machine: Machine, whole: Array, indices: SSAValue, dimensions: Sequence[int]) -> tuple[Array, Any]:
    """A view with the indexed dimensions first, and the index of its slices."""
    given = element_of(indices.type).signed(machine.value_of(indices)).astype(np.int64)
    coordinates = dict(zip(dimensions, np.moveaxis(given, -1, 0), strict=True))
    for dimension, index in coordinates.items():
        if (outside := (index < 0) | (index >= whole.shape[dimension])).any():
            raise index_out_of_bounds(int(index[outside][0]), dimension, whole.shape[dimension])
    return np.moveaxis(whole, dimensions, range(len(dimensions))), (*coordinates.values(), ...)


@meanings
class Tensors(InterpreterFunctions):
    def empty(self, machine: Machine, op: tensor.EmptyOp | ub.PoisonOp) -> Results:
        type_ = op.results[0].type
        return (machine.undefined(element_of(type_), runtime_shape(machine, type_, op.operands))[()],)

    def splat(self, machine: Machine, op: tensor.SplatOp) -> Results:
        return (np.broadcast_to(machine.value_of(op.input), runtime_shape(machine, op.result.type, op.dynamicSizes)),)

    def from_elements(self, machine: Machine, op: tensor.FromElementsOp) -> Results:
        elements = np.array(machine.values_of(op.elements), element_of(op.result.type).dtype)
        return (elements.reshape(shape_of(op.result.type)),)

    def generate(self, machine: Machine, op: more_tensor.GenerateOp) -> Results:
        type_ = op.results[0].type
        shape = runtime_shape(machine, type_, op.operands)
        return (_generate(machine, op.regions[0], shape, element_of(type_).dtype, np.array(True)),)

    def leave(self, machine: Machine, op: tensor.YieldOp) -> ReturnedValues:
        return ReturnedValues(machine.values_of(op.operands))

    def dimension(self, machine: Machine, op: tensor.DimOp) -> Results:
        return (dimension_size(machine.value_of(op.source).shape, machine.integer(op.index)),)

    def rank(self, machine: Machine, op: more_tensor.RankOp) -> Results:
        return (np.int64(machine.value_of(op.operands[0]).ndim),)

    def cast(self, machine: Machine, op: tensor.CastOp) -> Results:
        return _as_declared(op, machine.value_of(op.source))

    def bitcast(self, machine: Machine, op: more_tensor.BitcastOp) -> Results:
        source = op.operands[0]
        return (element_of(op.results[0].type).from_bits(element_of(source.type).unsigned(machine.value_of(source))),)

    def collapse(self, machine: Machine, op: tensor.CollapseShapeOp) -> Results:
        source = machine.value_of(op.src)
        shape = [math.prod(source.shape[each.value.data] for each in group) for group in op.reassociation]
        return (reshaped(source, shape),)

    def expand(self, machine: Machine, op: tensor.ExpandShapeOp) -> Results:
        shape = machine.mixed(op.static_output_shape.get_values(), op.dynamic_output_shape)
        return (reshaped(machine.value_of(op.src), shape),)

    def reshape(self, machine: Machine, op: tensor.ReshapeOp) -> Results:
        return _as_declared(op, reshaped(machine.value_of(op.source), machine.value_of(op.shape).tolist()))

    def extract(self, machine: Machine, op: tensor.ExtractOp) -> Results:
        source = machine.value_of(op.tensor)
        return (source[checked_indices(machine, machine.values_of(op.indices), source.shape)],)

    def insert(self, machine: Machine, op: tensor.InsertOp) -> Results:
        result = np.array(machine.value_of(op.dest))
        result[checked_indices(machine, machine.values_of(op.indices), result.shape)] = machine.value_of(op.scalar)
        return (result,)

    def extract_slice(self, machine: Machine, op: tensor.ExtractSliceOp) -> Results:
        return (array_slice(machine, op, np.asarray(machine.value_of(op.source)), op.result.type),)

    def insert_slice(self, machine: Machine, op: tensor.InsertSliceOp) -> Results:
        result, source = np.array(machine.value_of(op.dest)), machine.value_of(op.source)
        part = array_slice(machine, op, result, op.source.type)
        check_fits(source.shape, part.shape)
        part[...] = source
        return (result,)

    def gather(self, machine: Machine, op: more_tensor.GatherOp) -> Results:
        source, dimensions = machine.value_of(op.source), op.gather_dims.get_values()
        view, index = _slices_at(machine, source, op.indices, dimensions)
        slices = np.array(view[index])
        if slices.ndim == len(shape_of(op.result.type)):
            return (slices,)
        return (np.expand_dims(slices, [each - source.ndim for each in dimensions]),)

    def scatter(self, machine: Machine, op: more_tensor.ScatterOp) -> Results:
        result, dimensions = np.array(machine.value_of(op.dest)), op.scatter_dims.get_values()
        view, index = _slices_at(machine, result, op.indices, dimensions)
        slices, shape = machine.value_of(op.source), view[index].shape
        if slices.ndim > len(shape):
            slices = slices.squeeze(tuple(each - result.ndim for each in dimensions))
        check_fits(slices.shape, shape)
        view[index] = slices
        return (result,)

    def concatenate(self, machine: Machine, op: tensor.ConcatOp) -> Results:
        parts, axis = machine.values_of(op.inputs), op.dim.value.data
        for part in parts:
            check_fits(part.shape, (*parts[0].shape[:axis], DYNAMIC_INDEX, *parts[0].shape[axis + 1 :]))
        return _as_declared(op, np.concatenate(parts, axis))

    def pad(self, machine: Machine, op: tensor.PadOp) -> Results:
        source = machine.value_of(op.source)
        low, high = (
            machine.mixed(op.static_low.get_values(), op.low),
            machine.mixed(op.static_high.get_values(), op.high),
        )
        if min(low + high, default=0) < 0:
            raise Fault(f"negative padding: low {low}, high {high}")
        inside = tuple(slice(start, start + size) for start, size in zip(low, source.shape, strict=True))
        is_padding = np.ones([part.stop + after for part, after in zip(inside, high, strict=True)], np.bool_)
        is_padding[inside] = False
        result = _generate(machine, op.region, is_padding.shape, source.dtype, is_padding)
        result[inside] = source
        return _as_declared(op, result)


IMPLEMENTATIONS = implementations(Tensors())
