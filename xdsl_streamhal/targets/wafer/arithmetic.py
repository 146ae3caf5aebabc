"""Structured ops on all processing elements at once."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from xdsl.interpreter import OpImplResult, PythonValues
from xdsl.ir import Operation
from xdsl.ir.affine import AffineDimExpr, AffineMap

from xdsl_streamhal.analysis.resources.liveness import values_used_by
from xdsl_streamhal.analysis.resources.updates import may_update_in_place, needs_initial_value
from xdsl_streamhal.analysis.structured import Structured, structured_form
from xdsl_streamhal.data.elements import Array, element_of
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.interpreter import loop_nest
from xdsl_streamhal.targets.wafer.machine import WaferMachine
from xdsl_streamhal.targets.wafer.memory import GRID_AXES, Local

_UFUNCS = {"arith.addf": np.add, "arith.subf": np.subtract, "arith.mulf": np.multiply, "arith.divf": np.divide}
"""Rules of the elementwise table that numpy can apply straight into a buffer."""

_SLAB_ELEMENTS = 1 << 17
"""How many elements a longer body runs on at once: its temporaries then stay in the cache."""


def flops_of(op: Operation) -> int:
    """Per element."""
    if not op.operands or not op.results or not op.name.startswith(("arith.", "math.", "varith.")):
        return 0
    is_float = all(element_of(type_).kind == "float" for type_ in (op.operands[0].type, op.results[0].type))
    return is_float * max(1, len(op.operands) - 1)


def spread(value: Any, rank: int) -> Array:
    """A scalar, the same on all PEs or not, as an array that broadcasts with local data of that rank."""
    return np.reshape(value, (np.shape(value) or (1,) * GRID_AXES) + (1,) * rank)


def arrays_of(op: Operation, values: Sequence[Any], rank: int) -> list[Array]:
    return [each.read(op) if isinstance(each, Local) else spread(each, rank) for each in values]


@dataclass(frozen=True)
class _Kernel:
    """What is worked out once about a structured op."""

    form: Structured
    on_grid: Structured
    """With two more loops in front, for x and y."""
    needs_initial_value: tuple[bool, ...]
    flops: int
    is_elementwise: bool
    ufunc: np.ufunc | None

    @staticmethod
    def of(op: Operation) -> _Kernel:
        form = structured_form(op)
        assert form is not None
        maps, body = form.indexing_maps, form.body
        loops = [AffineDimExpr(index) for index in range(GRID_AXES + maps[0].num_dims)]
        shifted = (each.replace_dims_and_symbols(loops[GRID_AXES:], [], len(loops), 0) for each in maps)
        on_grid = tuple(AffineMap(len(loops), 0, (*loops[:GRID_AXES], *each.results)) for each in shifted)
        is_elementwise = (
            len(form.outputs) == 1
            and all(each == AffineMap.identity(each.num_dims) for each in maps)
            and loop_nest.broadcasts(body)
            and not any(each.name == "linalg.index" for each in body.walk())
        )
        first, *rest = body.ops
        is_one_op = len(rest) == 1 and (*rest[0].operands, *first.operands) == (*first.results, *body.args[:-1])
        is_native = (
            is_one_op and element_of(body.args[0].type).dtype.kind == "f" and "roundingmode" not in first.properties
        )
        return _Kernel(
            form,
            replace(form, indexing_maps=on_grid, is_reduction=(False,) * GRID_AXES + form.is_reduction),
            tuple(needs_initial_value(form, index) for index in range(len(form.outputs))),
            sum(map(flops_of, body.walk())),
            is_elementwise,
            _UFUNCS.get(first.name) if is_elementwise and is_native else None,
        )

    def run_elementwise(self, machine: WaferMachine, operands: Sequence[Array], output: Array) -> None:
        if self.ufunc:
            self.ufunc(*operands[:-1], out=output)
            return
        assert self.form.body.parent is not None
        rows = max(1, _SLAB_ELEMENTS * len(output) // max(1, output.size))
        for slab in (slice(start, start + rows) for start in range(0, len(output), rows)):
            parts = [each[slab] if len(each) > 1 else each for each in operands]
            (output[slab],) = machine.run_ssacfg_region(self.form.body.parent, parts)


def _check_overlaps(op: Operation, form: Structured, operands: Sequence[Any]) -> None:
    for index, output in enumerate(operands[len(form.inputs) :]):
        for other, operand in enumerate(operands[: len(form.inputs) + index]):
            if isinstance(operand, Local):
                output.check_apart(op, operand, other < len(form.inputs) and may_update_in_place(form, other, index))


def run_structured(machine: WaferMachine, op: Operation, args: PythonValues) -> OpImplResult:
    if op not in machine.constants:
        machine.constants[op] = _Kernel.of(op)
    kernel: _Kernel = machine.constants[op]
    form, outputs = kernel.form, machine.values_of(kernel.form.outputs)
    machine.require_lockstep()
    if not op.results:
        _check_overlaps(op, form, args)
    captured = list(values_used_by(op))[len(op.operands) :]
    if any(isinstance(each, Local | np.ndarray) for each in machine.values_of(captured)):
        raise Fault("the body uses a value that differs between PEs; pass it as an input")
    inputs = arrays_of(op, machine.values_of(form.inputs), 0)
    wanted = zip(outputs, kernel.needs_initial_value, strict=True)
    operands = [*inputs, *(each.read(op) if is_needed else each.data for each, is_needed in wanted)]
    extents = loop_nest.loop_extents(form.indexing_maps, [each[0, 0, ...] for each in operands])
    machine.counters.flops += kernel.flops * math.prod(extents) * machine.element_count
    grid = np.broadcast_shapes(*(each.shape[:GRID_AXES] for each in operands))
    if kernel.is_elementwise:
        (output,) = outputs
        results = [np.empty(grid + output.shape, output.data.dtype) if op.results else output.for_writing()]
        kernel.run_elementwise(machine, operands, results[0])
    else:
        operands = [np.broadcast_to(each, grid + each.shape[GRID_AXES:]) for each in operands]
        results = loop_nest.evaluate(machine, kernel.on_grid, operands[: len(inputs)], operands[len(inputs) :])
        for output, result in zip(outputs, results, strict=True) if not op.results else ():
            output.for_writing()[...] = result
    return OpImplResult(tuple(Local.of(op, each) for each in results) if op.results else (), None)
