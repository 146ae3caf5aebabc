"""The `wafer` target: a grid of processing elements, each with one column of every field."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from xdsl.dialects import func, stencil
from xdsl.dialects.builtin import MemRefType, ModuleOp
from xdsl.ir import Attribute, BlockArgument, Operation

from xdsl_streamhal import upstream
from xdsl_streamhal.analysis.stencil.domains import Box, topologies
from xdsl_streamhal.data.elements import Array
from xdsl_streamhal.diagnostics import CallError, UnsupportedError, error_at, note_at
from xdsl_streamhal.dialects import csl_stencil
from xdsl_streamhal.interpreter.points import Points
from xdsl_streamhal.interpreter.signatures import FunctionSignature, Kind, Port
from xdsl_streamhal.targets.base import Options, Target
from xdsl_streamhal.targets.wafer.footprint import MemoryPlan, footprint
from xdsl_streamhal.targets.wafer.interpreter import WaferInterpreter
from xdsl_streamhal.targets.wafer.machine import WaferMachine
from xdsl_streamhal.targets.wafer.memory import GRID_AXES, Local


@dataclass(frozen=True)
class _Layout:
    """How one function lies on the wafer."""

    functions: Sequence[Operation]
    """The function, and all that it calls."""
    grid: tuple[int, ...]
    reach: int
    """The distance to the farthest neighbour."""


def _stated_bounds(function: Operation, argument: BlockArgument) -> Box | None:
    attributes = function.arg_attrs if isinstance(function, func.FuncOp) else None
    stated = attributes.data[argument.index].data.get(csl_stencil.BOUNDS_ATTRIBUTE) if attributes else None
    return Box.of(argument.type) or Box.of(stated)


class WaferTarget(Target):
    machine_type = WaferInterpreter

    def __init__(self, module: ModuleOp, options: Options) -> None:
        super().__init__(module, options)
        assert isinstance(self.machine, WaferMachine)
        self._wafer = self.machine
        self._layouts: dict[Operation, _Layout] = {}
        self._footprints: dict[Operation, MemoryPlan] = {}
        self._latest: MemoryPlan | None = None
        if lowered := next((op for op in module.ops if op.name in ("csl_wrapper.module", "csl.module")), None):
            raise UnsupportedError(error_at(lowered, f"cannot run '{lowered.name}': it needs the vendor's libraries"))
        # Passes may have made ops of `csl_stencil` before its checks were loaded.
        upstream.verify(module)

    def describe(self, function: Operation) -> FunctionSignature:
        signature, layout = super().describe(function), self._layout(function)
        arguments = zip(signature.arguments, function.regions[0].blocks[0].args, strict=True)
        ports = tuple(
            self._on_grid(port, each.type, _stated_bounds(function, each), layout) for port, each in arguments
        )
        results = zip(signature.results, function.properties["function_type"].outputs, strict=True)  # pyright: ignore[reportAttributeAccessIssue]
        return FunctionSignature(
            function, ports, tuple(self._on_grid(port, each, None, layout) for port, each in results)
        )

    def _on_grid(self, port: Port, type_: Attribute, bounds: Box | None, layout: _Layout) -> Port:
        if port.kind is Kind.SCALAR or (isinstance(type_, stencil.FieldType) and Box.of(type_)):
            return port
        if port.shape is None or type_.name not in ("tensor", "memref"):
            raise UnsupportedError(error_at(port.origin, f"{port.name} is {type_}, which a wafer cannot hold"))
        if bounds:
            return replace(port, shape=bounds.shape + port.shape)
        example = tuple(size + 2 * layout.reach for size in layout.grid)
        return replace(port, shape=(None, None, *port.shape), example_shape=example + csl_stencil.local_shape(type_))

    def _layout(self, function: Operation) -> _Layout:
        if function not in self._layouts:
            functions = [function]
            for caller in functions:
                callees = (self.machine.lookup(op, op.callee) for op in caller.walk() if isinstance(op, func.CallOp))
                functions += [each for each in dict.fromkeys(callees) if each not in functions]
            grids = [found for each in functions for found in topologies(each)]
            for op, grid in grids:
                if grid != grids[0][1]:
                    note = note_at(grids[0][0], "the other grid is here")
                    raise UnsupportedError(error_at(op, "all exchanges of a program must have the same 'topo'", note))
                if isinstance(op, csl_stencil.ApplyOp) and (reason := csl_stencil.obstacle(op)):
                    raise UnsupportedError(error_at(op, f"cannot run '{op.name}': {reason}"))
            exchanges = [op for op, _ in grids if isinstance(op, csl_stencil.ApplyOp | csl_stencil.PrefetchOp)]
            reach = max((abs(step) for op in exchanges for to in csl_stencil.neighbours(op) for step in to), default=0)
            self._layouts[function] = _Layout(functions, grids[0][1][:GRID_AXES] if grids else (1, 1), reach)
        return self._layouts[function]

    def prepare(self, signature: FunctionSignature) -> None:
        super().prepare(signature)
        function = signature.function
        with self.lock, self.machine.blaming(function):
            if function not in self._footprints:
                self._footprints[function] = footprint(self._layout(function).functions)
            self._latest = self._footprints[function]
            self._latest.check_fits(self.options.pe_memory)

    def run(self, signature: FunctionSignature, inputs: Sequence[Any]) -> list[Any]:
        function, machine = signature.function, self._wafer
        with self.lock, machine.running(), machine.blaming(function):
            machine.pe_grid = self._layout(function).grid
            arrays = [np.array(each, order="C") for each in inputs]
            parameters = function.regions[0].blocks[0].args
            arguments = tuple(self._argument(function, *pair) for pair in zip(parameters, arrays, strict=True))
            results = [self._result(function, each) for each in machine.call_function(function, arguments)]
            fields = [
                array for port, array in zip(signature.arguments, arrays, strict=True) if port.kind is Kind.MEMORY
            ]
            outputs = zip(signature.outputs, [*results, *fields], strict=True)
            return [each.view(port.element.caller_dtype)[()] if port.element else each for port, each in outputs]

    def _argument(self, function: Operation, parameter: BlockArgument, array: Array) -> Any:
        bounds, elements = _stated_bounds(function, parameter), self._wafer.elements
        if isinstance(parameter.type, stencil.FieldType) and bounds:
            return Points(bounds, array)
        if csl_stencil.local_type(parameter.type) is None:
            return array[()]
        halos = [size - count for size, count in zip(array.shape, elements.shape, strict=False)]
        centred = Box((0, 0), array.shape[:GRID_AXES]).shifted([-(halo // 2) for halo in halos])
        if elements not in (bounds or centred) or (bounds is None and any(halo % 2 for halo in halos)):
            given, grid = ("x".join(map(str, shape[:GRID_AXES])) for shape in (array.shape, elements.shape))
            message = f"argument {parameter.index} has {given} columns, so the {grid} PEs do not lie in its middle"
            raise CallError(error_at(function, message))
        field, is_tensor = Points(bounds or centred, array), not isinstance(parameter.type, MemRefType)
        return Local.of(function, array[field.index(elements)], field=field, is_read_only=is_tensor)

    def _result(self, function: Operation, value: Any) -> Array:
        if not isinstance(value, Local):
            return np.array(value.data if isinstance(value, Points) else value)
        field = value.storage.field
        if field and value.shape == field.data.shape[GRID_AXES:]:
            return field.data.copy()
        return np.array(np.broadcast_to(value.read(function), self._wafer.pe_grid + value.shape))

    def statistics(self) -> dict[str, Any]:
        """The memory of the function that was called last, and the work of all calls on all PEs."""
        counters, latest = self._wafer.counters, self._latest or MemoryPlan((), 0, 0)
        return {
            "bytes per PE": latest.total,
            "bytes exchanged": counters.bytes_exchanged,
            "flops": counters.flops,
            "allocations": latest.allocations,
            "copies": latest.copies,
            "bytes copied": counters.bytes_copied,
            "memory of a PE": {kind: {"bytes": size} for kind, size in latest.by_kind().items()},
        }
