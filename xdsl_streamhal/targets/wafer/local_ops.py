"""What a processing element does with its own tensors and memrefs."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.dialects import arith, linalg, memref, tensor
from xdsl.dialects.builtin import MemRefType, ShapedType
from xdsl.interpreter import InterpreterFunctions, OpImplResult, PythonValues
from xdsl.ir import Attribute, Operation

from xdsl_streamhal.analysis.slices import SlicingOp, kept_dimensions
from xdsl_streamhal.analysis.structured import structured_form
from xdsl_streamhal.data.constants import value_of_attribute
from xdsl_streamhal.data.elements import element_of
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.interpreter import elementwise
from xdsl_streamhal.interpreter.buffers import check_slice
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.interpreter.registry import find_implementation
from xdsl_streamhal.interpreter.shapes import check_fits, dimension_size, runtime_shape, slice_of
from xdsl_streamhal.targets.wafer.arithmetic import arrays_of, flops_of, run_structured, spread
from xdsl_streamhal.targets.wafer.machine import WaferMachine
from xdsl_streamhal.targets.wafer.memory import GRID_AXES, Local
from xdsl_streamhal.upstream.interpretation import Implementation, implementations
from xdsl_streamhal.upstream.syntax import shape_of


def _slice(machine: WaferMachine, op: SlicingOp, whole: Local, reduced_type: Attribute) -> Local:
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
        type_, grid = op.results[0].type, (1, 1) if isinstance(op, tensor.EmptyOp) else machine.pe_grid
        return (Local.unwritten(op, grid, runtime_shape(machine, type_, op.operands), element_of(type_).dtype),)

    def deallocate(self, machine: WaferMachine, op: memref.DeallocOp) -> None:
        if (written := machine.value_of(op.memref).storage.written) is not None:
            written[:] = False

    def splat(self, machine: WaferMachine, op: tensor.SplatOp) -> Results:
        shape = runtime_shape(machine, op.result.type, op.dynamicSizes)
        value = spread(machine.value_of(op.input), len(shape))
        return (Local.of(op, np.broadcast_to(value, value.shape[:GRID_AXES] + shape)),)

    def cast(self, machine: WaferMachine, op: tensor.CastOp | memref.CastOp) -> Results:
        check_fits(machine.value_of(op.source).shape, shape_of(op.dest.type))
        return (machine.value_of(op.source),)

    def dimension(self, machine: WaferMachine, op: tensor.DimOp | memref.DimOp) -> Results:
        return (dimension_size(machine.value_of(op.source).shape, machine.integer(op.index)),)

    def view(self, machine: WaferMachine, op: tensor.ExtractSliceOp | memref.SubviewOp) -> Results:
        return (_slice(machine, op, machine.value_of(op.source), op.result.type),)

    def insert(self, machine: WaferMachine, op: tensor.InsertSliceOp) -> Results:
        source, result = machine.values_of((op.source, op.dest))
        is_own = isinstance(op.dest.owner, tensor.InsertSliceOp) and op.dest.owner.parent is op.parent
        if not (op.dest.has_one_use() and (is_own or _is_accumulator(op))):
            result = result.duplicate(op, machine.pe_grid)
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
        arrays = np.broadcast_arrays(*arrays_of(op, args, len(shapes[0])))
        with machine.frame(dict(zip(op.operands, arrays, strict=True))):
            results = scalar_rule(machine, op, tuple(arrays)).values
        machine.counters.flops += flops_of(op) * math.prod(shapes[0]) * machine.element_count
        return OpImplResult(tuple(Local.of(op, each) for each in results), None)

    return run


_IMPLEMENTATIONS = implementations(LocalData())


def implementation_of(op: Operation) -> Implementation | None:
    if op.name in elementwise.RULES or op.name in ("varith.add", "varith.mul"):
        scalar_rule = find_implementation(op)
        return scalar_rule and _on_each_element(scalar_rule)
    if op.name.startswith("linalg.") and structured_form(op):
        return run_structured
    return _IMPLEMENTATIONS.get(op.name)
