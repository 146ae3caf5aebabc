"""Launching the kernel of a dispatch, in any stream phase."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.dialects.builtin import SymbolRefAttr
from xdsl.ir import Operation

from xdsl_streamhal.analysis import kernels
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.dialects import stream
from xdsl_streamhal.interpreter.buffers import Buffer
from xdsl_streamhal.interpreter.machine import Machine, Workgroup

Dispatch = stream.CmdDispatchOp | stream.AsyncDispatchOp | stream.TensorDispatchOp


@dataclass(frozen=True)
class DispatchedKernel:
    export: stream.ExecutableExportOp
    function: Operation
    takes_binding: tuple[bool, ...]
    reads_grid: bool
    runs_per_workgroup: bool


def kernel_of(machine: Machine, dispatch: Dispatch) -> DispatchedKernel:
    export = machine.lookup(dispatch, dispatch.entry_points.data[0])
    if export not in machine.constants:
        function = export.function() if isinstance(export, stream.ExecutableExportOp) else None
        if not isinstance(export, stream.ExecutableExportOp) or function is None or not function.regions[0].blocks:
            raise Fault(f"the module has no code for {dispatch.entry_points.data[0]}")
        arguments = function.regions[0].blocks[0].args
        machine.constants[export] = DispatchedKernel(
            export,
            function,
            tuple(isinstance(argument.type, stream.BindingType) for argument in arguments),
            kernels.reads_grid(function),
            kernels.reads_workgroup_id(function),
        )
    return machine.constants[export]


def launch(machine: Machine, dispatch: Dispatch, uniforms: Sequence[Any], bindings: Sequence[Buffer]) -> None:
    workload = machine.values_of(dispatch.workload)
    if isinstance(target := dispatch.attributes.get(kernels.TARGET_ATTRIBUTE), SymbolRefAttr):
        offsets, lengths = [np.int64(0)] * len(bindings), [np.int64(len(binding)) for binding in bindings]
        machine.call_from(
            dispatch, machine.lookup(dispatch, target), (*workload, *uniforms, *bindings, *offsets, *lengths)
        )
        return
    kernel = kernel_of(machine, dispatch)
    wanted = sum(kernel.takes_binding)
    if (len(bindings), len(uniforms)) != (wanted, len(kernel.takes_binding) - wanted):
        raise Fault(
            f"the kernel takes {wanted} bindings and {len(kernel.takes_binding) - wanted} other operands, "
            f"but gets {len(bindings)} and {len(uniforms)}"
        )
    sources = iter(uniforms), iter(bindings)
    arguments = tuple(next(sources[is_binding]) for is_binding in kernel.takes_binding)
    if not kernel.reads_grid:
        machine.call_from(dispatch, kernel.function, arguments)
        return
    region = kernel.export.workgroup_count
    counts = machine.run_isolated(region, workload) if region.blocks else workload
    x, y, z = count = (*map(int, counts), 1, 1, 1)[:3]
    grid = itertools.product(range(z), range(y), range(x)) if kernel.runs_per_workgroup else [(0, 0, 0)]
    for position in grid:
        machine.workgroup = Workgroup(position[::-1], count)
        machine.call_from(dispatch, kernel.function, arguments)
