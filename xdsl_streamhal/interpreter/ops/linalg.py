"""`linalg`, on tensors and on memrefs."""

from collections.abc import Sequence

import numpy as np
from xdsl.dialects import linalg
from xdsl.interpreter import InterpreterFunctions, OpImplResult, PythonValues, ReturnedValues
from xdsl.ir import Operation

from xdsl_streamhal.analysis.structured import structured_form
from xdsl_streamhal.data.elements import Array
from xdsl_streamhal.data.rounding import widened
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.interpreter import loop_nest
from xdsl_streamhal.interpreter.destinations import contents, deliver
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.interpreter.shapes import check_fits
from xdsl_streamhal.upstream import linalg as more_linalg
from xdsl_streamhal.upstream.interpretation import implementations


def _run_structured(machine: Machine, op: Operation, args: PythonValues) -> OpImplResult:
    if op not in machine.constants:
        machine.constants[op] = structured_form(op)
    form = machine.constants[op]
    inputs = [contents(machine, operand) for operand in form.inputs]
    outputs = [contents(machine, operand) for operand in form.outputs]
    return OpImplResult(deliver(machine, form.outputs, loop_nest.evaluate(machine, form, inputs, outputs)), None)


def _tiling(
    machine: Machine, op: more_linalg.PackOp | more_linalg.UnPackOp, rank: int
) -> tuple[dict[int, int], list[int]]:
    """The tile size of each tiled dimension, and the order of the outer dimensions."""
    sizes = machine.mixed(op.static_inner_tiles.get_values(), op.inner_tiles)
    if min(sizes, default=1) < 1:
        raise Fault(f"tile sizes {sizes} are not all positive")
    order = list(op.outer_dims_perm.get_values()) if op.outer_dims_perm else []
    return dict(zip(op.inner_dims_pos.get_values(), sizes, strict=True)), order or list(range(rank))


def _split_axes(outer_order: Sequence[int], tiled: Sequence[int]) -> list[int]:
    """The axes of a packed array, numbered as when each dimension `d` is split into `2d` and `2d + 1`."""
    untiled = [dimension for dimension in outer_order if dimension not in tiled]
    return [2 * dimension for dimension in outer_order] + [2 * dimension + 1 for dimension in [*tiled, *untiled]]


def _corner(array: Array, shape: Sequence[int]) -> Array:
    if any(size > room for size, room in zip(shape, array.shape, strict=True)):
        raise Fault(f"tiles that cover {list(array.shape)} cannot hold {list(shape)}")
    return array[tuple(map(slice, shape))]


@meanings
class Linalg(InterpreterFunctions):
    def leave(self, machine: Machine, op: linalg.ops.YieldOp) -> ReturnedValues:
        return ReturnedValues(machine.values_of(op.operands))

    def index(self, machine: Machine, op: linalg.ops.IndexOp) -> Results:
        return (machine.loop_indices[op.dim.value.data],)

    def softmax(self, machine: Machine, op: more_linalg.SoftmaxOp) -> Results:
        source, axis = contents(machine, op.input), op.dimension.value.data
        check_fits(source.shape, machine.value_of(op.output).shape)
        wide = widened(source)
        weights = np.exp(wide - np.max(wide, axis, keepdims=True, initial=-np.inf))
        return deliver(machine, [op.output], [(weights / weights.sum(axis, keepdims=True)).astype(source.dtype)])

    def pack(self, machine: Machine, op: more_linalg.PackOp) -> Results:
        source, packed_shape = contents(machine, op.source), machine.value_of(op.dest).shape
        tiles, order = _tiling(machine, op, source.ndim)
        split = [(packed_shape[order.index(each)], tiles.get(each, 1)) for each in range(source.ndim)]
        padding = machine.value_of(op.padding_value) if op.padding_value else np.zeros((), source.dtype)
        padded = np.full([count * size for count, size in split], padding, source.dtype)
        _corner(padded, source.shape)[...] = source
        packed = padded.reshape([size for pair in split for size in pair]).transpose(_split_axes(order, list(tiles)))
        return deliver(machine, [op.dest], [packed.reshape(packed_shape)])

    def unpack(self, machine: Machine, op: more_linalg.UnPackOp) -> Results:
        source, shape = contents(machine, op.source), machine.value_of(op.dest).shape
        tiles, order = _tiling(machine, op, len(shape))
        split = source.reshape(source.shape + (1,) * (len(shape) - len(tiles)))
        split = split.transpose(np.argsort(_split_axes(order, list(tiles))))
        padded = split.reshape([count * size for count, size in zip(split.shape[::2], split.shape[1::2], strict=True)])
        return deliver(machine, [op.dest], [_corner(padded, shape)])


IMPLEMENTATIONS = {"linalg.generic": _run_structured, **implementations(Linalg())}
