"""Copies and `linalg` on memrefs. Each thread runs all of such an op, on views whose sizes may be its own."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
from xdsl.dialects import memref
from xdsl.interpreter import InterpreterFunctions, OpImplResult
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr

from xdsl_streamhal.analysis.affine_maps import INTEGERS
from xdsl_streamhal.analysis.resources.aliases import is_memref
from xdsl_streamhal.analysis.structured import Structured, structured_form
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.interpreter.meanings import meanings
from xdsl_streamhal.interpreter.ops.vector_memory import VectorAccess
from xdsl_streamhal.interpreter.vectors import along, as_vector
from xdsl_streamhal.targets.simt.machine import SimtMachine
from xdsl_streamhal.upstream.syntax import element_type_of


def _largest(machine: SimtMachine, extent: Any) -> int:
    return int(np.max(np.where(True if machine.active is None else machine.active, extent, 0)))


def _copy(machine: SimtMachine, op: Operation, source: Any, destination: Any) -> None:
    if any(machine.any_active(np.not_equal(*sizes)) for sizes in zip(source.shape, destination.shape, strict=True)):
        raise Fault("the source and the destination of the copy differ in shape")
    # Bufferization leaves copies of a view onto itself.
    is_in_place = source.buffer is destination.buffer and source.strides == destination.strides
    if is_in_place and not machine.any_active(np.not_equal(source.offset, destination.offset)):
        return
    shape = tuple(_largest(machine, each) for each in source.shape)
    if 0 not in shape:
        indices, mask = [along(dimension, len(shape), size) for dimension, size in enumerate(shape)], None
        for index, extent in zip(indices, source.shape, strict=True):
            if np.ndim(extent):
                mask = (index < as_vector(extent, len(shape))) & (True if mask is None else mask)
        values = machine.memory.load(VectorAccess(op, source, shape, indices, mask))
        machine.memory.store(VectorAccess(op, destination, shape, indices, mask), values)


@meanings
class ThreadCopies(InterpreterFunctions):
    def copy(self, machine: SimtMachine, op: memref.CopyOp) -> None:
        _copy(machine, op, *machine.values_of(op.operands))


def _run_point(machine: SimtMachine, op: Operation, form: Structured, point: Sequence[Any]) -> None:
    def access(at: int) -> VectorAccess:
        return VectorAccess(op, machine.value_of(operands[at]), (), INTEGERS.apply(form.indexing_maps[at], point))

    def argument(at: int, operand: SSAValue) -> Any:
        if not is_memref(operand):
            return machine.value_of(operand)
        return None if form.body.args[at].first_use is None else machine.memory.load(access(at))

    operands, machine.loop_indices = (*form.inputs, *form.outputs), point
    results = machine.run_ssacfg_region(op.regions[0], [argument(*each) for each in enumerate(operands)])
    for at, value in enumerate(results, len(form.inputs)):
        machine.memory.store(access(at), value)


def run_loop_nest(machine: Any, op: Operation, args: Any) -> OpImplResult:
    form = structured_form(op)
    assert form is not None
    if op.name == "linalg.copy" and len({element_type_of(each) for each in op.operand_types}) == 1:
        _copy(machine, op, *args)
        return OpImplResult((), None)
    extents: dict[int, Any] = {}
    for value, indexing in zip(args, form.indexing_maps, strict=True):
        for at, place in enumerate(indexing.results):
            if isinstance(place, AffineDimExpr):
                extents.setdefault(place.position, value.shape[at])
    sizes = [extents[loop] for loop in range(len(form.is_reduction))]
    for point in np.ndindex(*(_largest(machine, each) for each in sizes)):
        is_inside = np.all(np.broadcast_arrays(True, *map(np.less, point, sizes)), axis=0)
        with nullcontext() if is_inside.all() else machine.only_where(is_inside):
            _run_point(machine, op, form, list(map(np.int64, point)))
    return OpImplResult((), None)
