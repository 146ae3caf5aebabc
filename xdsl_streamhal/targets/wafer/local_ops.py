"""What a processing element does with its own tensors and memrefs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from xdsl.dialects import arith, linalg, memref, tensor
from xdsl.dialects.builtin import MemRefType, ShapedType
from xdsl.interpreter import InterpreterFunctions, OpImplResult, PythonValues
from xdsl.ir import Attribute, Operation
from xdsl.ir.affine import AffineDimExpr, AffineMap

from xdsl_streamhal.analysis.liveness import values_used_by
from xdsl_streamhal.analysis.slices import kept_dimensions, static_shape
from xdsl_streamhal.analysis.structured import Structured, structured_form
from xdsl_streamhal.analysis.updates import may_update_in_place, needs_initial_value
from xdsl_streamhal.interpreter import elementwise, loop_nest
from xdsl_streamhal.interpreter.buffers import check_slice
from xdsl_streamhal.interpreter.constants import value_of_attribute
from xdsl_streamhal.interpreter.elements import Array, element_of
from xdsl_streamhal.interpreter.faults import Fault
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.interpreter.registry import find_implementation
from xdsl_streamhal.interpreter.shapes import check_fits, dimension_size, shape_of, slice_of
from xdsl_streamhal.targets.wafer.machine import WaferMachine
from xdsl_streamhal.targets.wafer.memory import GRID_AXES, Local
from xdsl_streamhal.upstream.interpretation import Implementation, implementations

_UFUNCS = {"arith.addf": np.add, "arith.subf": np.subtract, "arith.mulf": np.multiply, "arith.divf": np.divide}
"""Rules of the elementwise table that numpy can apply straight into a buffer."""


def _flops(op: Operation) -> int:
    if not op.operands or not op.results or not op.name.startswith(("arith.", "math.", "varith.")):
        return 0
    is_float = all(element_of(type_).kind == "float" for type_ in (op.operands[0].type, op.results[0].type))
    return is_float * max(1, len(op.operands) - 1)


def _spread(value: Any, rank: int) -> Array:
    """A scalar, the same on all PEs or not, as an array that broadcasts with local data of that rank."""
    return np.reshape(value, (np.shape(value) or (1,) * GRID_AXES) + (1,) * rank)


def _arrays(op: Operation, values: Sequence[Any], rank: int) -> list[Array]:
    return [each.read(op) if isinstance(each, Local) else _spread(each, rank) for each in values]


def _slice(machine: WaferMachine, op: Any, whole: Local, reduced_type: Attribute) -> Local:
    offsets, sizes, steps = slice_of(machine, op)
    check_slice(whole.shape, offsets, sizes, steps)
    kept = kept_dimensions(op, reduced_type)
    starts = whole[tuple(slice(offset, None, step or 1) for offset, step in zip(offsets, steps, strict=True))]
    return starts[tuple(slice(size) if dimension in kept else 0 for dimension, size in enumerate(sizes))]


def _element_at(machine: WaferMachine, whole: Local, indices: Sequence[Any]) -> Local:
    if any(np.ndim(index) for index in machine.values_of(indices)):
        raise Fault("an index that differs between elements or PEs is not supported")
    position, ones = machine.integers(indices), [1] * len(indices)
    check_slice(whole.shape, position, ones, ones)
    return whole[tuple(position)]


def copy(machine: WaferMachine, op: Operation, source: Local, target: Local) -> None:
    machine.require_lockstep()
    check_fits(source.shape, target.shape)
    target.check_apart(op, source)
    target.copy_from(op, source)
    machine.counters.bytes_copied += target.data.nbytes


@meanings
class LocalData(InterpreterFunctions):
    def constant(self, machine: WaferMachine, op: arith.ConstantOp) -> Results:
        if op not in machine.constants:
            value = value_of_attribute(op.value)
            is_shaped = isinstance(op.result.type, ShapedType)
            machine.constants[op] = Local.of(op, value[None, None], is_read_only=True) if is_shaped else value
        return (machine.constants[op],)

    def allocate(self, machine: WaferMachine, op: tensor.EmptyOp | memref.AllocOp | memref.AllocaOp) -> Results:
        type_, grid = op.results[0].type, (1, 1) if isinstance(op, tensor.EmptyOp) else machine.grid
        return (Local.unwritten(op, grid, shape_of(machine, type_, op.operands), element_of(type_).dtype),)

    def deallocate(self, machine: WaferMachine, op: memref.DeallocOp) -> None:
        if (written := machine.value_of(op.memref).storage.written) is not None:
            written[:] = False

    def splat(self, machine: WaferMachine, op: tensor.SplatOp) -> Results:
        shape = shape_of(machine, op.result.type, op.dynamicSizes)
        value = _spread(machine.value_of(op.input), len(shape))
        return (Local.of(op, np.broadcast_to(value, value.shape[:GRID_AXES] + shape)),)

    def cast(self, machine: WaferMachine, op: tensor.CastOp | memref.CastOp) -> Results:
        check_fits(machine.value_of(op.source).shape, static_shape(op.dest.type))
        return (machine.value_of(op.source),)

    def dimension(self, machine: WaferMachine, op: tensor.DimOp | memref.DimOp) -> Results:
        return (dimension_size(machine.value_of(op.source).shape, machine.integer(op.index)),)

    def view(self, machine: WaferMachine, op: tensor.ExtractSliceOp | memref.SubviewOp) -> Results:
        return (_slice(machine, op, machine.value_of(op.source), op.result.type),)

    def insert(self, machine: WaferMachine, op: tensor.InsertSliceOp) -> Results:
        source, result = machine.values_of((op.source, op.dest))
        is_own = isinstance(op.dest.owner, tensor.InsertSliceOp) and op.dest.owner.parent is op.parent
        if not (op.dest.has_one_use() and (is_own or _is_accumulator(op))):
            result = result.duplicate(op, machine.grid)
        copy(machine, op, source, _slice(machine, op, result, op.source.type))
        return (result,)

    def copy(self, machine: WaferMachine, op: memref.CopyOp) -> None:
        copy(machine, op, *machine.values_of(op.operands))

    def load(self, machine: WaferMachine, op: tensor.ExtractOp | memref.LoadOp) -> Results:
        values = _element_at(machine, machine.value_of(op.operands[0]), op.indices).read(op)
        return (values[0, 0] if values.size == 1 else values.copy(),)

    def store(self, machine: WaferMachine, op: memref.StoreOp) -> None:
        machine.require_lockstep()
        _element_at(machine, machine.value_of(op.memref), op.indices).for_writing()[...] = machine.value_of(op.value)

    def index(self, machine: WaferMachine, op: linalg.ops.IndexOp) -> Results:
        return (machine.loop_indices[GRID_AXES + op.dim.value.data],)


def _is_accumulator(op: tensor.InsertSliceOp) -> bool:
    """The apply gives its first region an accumulator that nothing else sees."""
    apply, block = op.parent_op(), op.parent
    is_first_region = apply and apply.name == "csl_stencil.apply" and block is apply.regions[0].block
    return bool(is_first_region and block and op.dest is block.args[2])


def _on_each_element(scalar_rule: Implementation) -> Implementation:
    def run(machine: WaferMachine, op: Operation, args: PythonValues) -> OpImplResult:
        shapes = [each.shape for each in args if isinstance(each, Local)]
        if not shapes or isinstance(op.results[0].type, MemRefType):
            return scalar_rule(machine, op, args)
        for shape in shapes:
            check_fits(shape, shapes[0])
        arrays = np.broadcast_arrays(*_arrays(op, args, len(shapes[0])))
        with machine.frame(dict(zip(op.operands, arrays, strict=True))):
            results = scalar_rule(machine, op, tuple(arrays)).values
        machine.counters.flops += _flops(op) * math.prod(shapes[0]) * machine.element_count
        return OpImplResult(tuple(Local.of(op, each) for each in results), None)

    return run


@dataclass(frozen=True)
class _Kernel:
    """What is worked out once about a structured op."""

    form: Structured
    on_grid: Structured
    """With two more loops in front, for x and y."""
    needs_initial_value: tuple[bool, ...]
    flops: int
    ufunc: np.ufunc | None

    @staticmethod
    def of(form: Structured) -> "_Kernel":
        maps, body = form.indexing_maps, form.body
        loops = [AffineDimExpr(index) for index in range(GRID_AXES + maps[0].num_dims)]
        shifted = (each.replace_dims_and_symbols(loops[GRID_AXES:], [], len(loops), 0) for each in maps)
        on_grid = tuple(AffineMap(len(loops), 0, (*loops[:GRID_AXES], *each.results)) for each in shifted)
        first, *rest = body.ops
        is_one_op = len(rest) == 1 and rest[0].operands == first.results and first.operands == body.args[:-1]
        is_plain = is_one_op and all(each == AffineMap.identity(each.num_dims) for each in maps)
        return _Kernel(
            form,
            replace(form, indexing_maps=on_grid, is_reduction=(False,) * GRID_AXES + form.is_reduction),
            tuple(needs_initial_value(form, index) for index in range(len(form.outputs))),
            sum(map(_flops, body.walk())),
            _UFUNCS.get(first.name) if is_plain and element_of(body.args[0].type).dtype.kind == "f" else None,
        )


def _check_overlaps(op: Operation, form: Structured, operands: Sequence[Any]) -> None:
    for index in range(len(form.outputs)):
        position = len(form.inputs) + index
        for other, operand in enumerate(operands[:position]):
            if isinstance(operand, Local) and isinstance(form.outputs[index].type, MemRefType):
                may_coincide = other < len(form.inputs) and may_update_in_place(form, other, index)
                operands[position].check_apart(op, operand, may_coincide)


def _run_structured(machine: WaferMachine, op: Operation, args: PythonValues) -> OpImplResult:
    if op not in machine.constants:
        machine.constants[op] = _Kernel.of(structured_form(op))  # pyright: ignore[reportArgumentType]
    kernel: _Kernel = machine.constants[op]
    form, outputs = kernel.form, machine.values_of(kernel.form.outputs)
    machine.require_lockstep()
    _check_overlaps(op, form, args)
    inputs = _arrays(op, machine.values_of(form.inputs), 0)
    initial = [
        each.read(op) if is_needed else each.data
        for each, is_needed in zip(outputs, kernel.needs_initial_value, strict=True)
    ]
    extents = loop_nest.loop_extents(form.indexing_maps, [each[0, 0, ...] for each in (*inputs, *initial)])
    machine.counters.flops += kernel.flops * math.prod(extents) * machine.element_count
    if kernel.ufunc:
        results = [kernel.ufunc(*inputs, out=None if op.results else outputs[0].for_writing())]
    else:
        captured = list(values_used_by(op))[len(op.operands) :]
        if any(isinstance(each, Local | np.ndarray) for each in machine.values_of(captured)):
            raise Fault("the body uses a value that differs between PEs; pass it as an input")
        grid = np.broadcast_shapes(*(each.shape[:GRID_AXES] for each in (*inputs, *initial)))
        inputs, initial = (
            [np.broadcast_to(each, grid + each.shape[GRID_AXES:]) for each in group] for group in (inputs, initial)
        )
        results = loop_nest.evaluate(machine, kernel.on_grid, inputs, initial)
        for output, result in zip(outputs, results, strict=True) if not op.results else ():
            output.for_writing()[...] = result
    return OpImplResult(tuple(Local.of(op, each) for each in results) if op.results else (), None)


_IMPLEMENTATIONS = implementations(LocalData())


def implementation_of(op: Operation) -> Implementation | None:
    if op.name in elementwise.RULES or op.name in ("varith.add", "varith.mul"):
        scalar_rule = find_implementation(op)
        return scalar_rule and _on_each_element(scalar_rule)
    if op.name.startswith("linalg.") and structured_form(op):
        return _run_structured
    return _IMPLEMENTATIONS.get(op.name)
