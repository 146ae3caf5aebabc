"""Launching the kernel of a dispatch, at the flow level or in any stream phase."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from xdsl.dialects.builtin import SymbolRefAttr
from xdsl.ir import Operation, Region

from xdsl_streamhal.analysis import kernels
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.dialects import hal
from xdsl_streamhal.dialects.common.executables import CallsExport, Export
from xdsl_streamhal.dialects.common.traits import values_in
from xdsl_streamhal.interpreter.buffers import Buffer, Device
from xdsl_streamhal.interpreter.machine import Machine, Workgroup

if TYPE_CHECKING:  # That dialect is slow to import, and most programs have none of it.
    from xdsl_streamhal.dialects.iree_codegen import WorkgroupCountHintOp


@dataclass(frozen=True)
class DispatchedKernel:
    function: Operation
    workgroup_count: Region
    takes_binding: tuple[bool, ...]
    reads_grid: bool
    runs_per_workgroup: bool
    count_hints: tuple[WorkgroupCountHintOp, ...]

    @staticmethod
    def of(function: Operation, workgroup_count: Region) -> DispatchedKernel:
        return DispatchedKernel(
            function,
            workgroup_count,
            tuple(type.name in kernels.BINDING_TYPES for type in kernels.argument_types(function)),
            kernels.reads_grid(function),
            kernels.reads_workgroup_id(function),
            tuple(
                cast("WorkgroupCountHintOp", op)
                for op in function.walk()
                if op.name == "iree_codegen.workgroup_count_hint"
            ),
        )


def kernel_of(machine: Machine, dispatch: CallsExport, workload: Sequence[Any] | None = None) -> DispatchedKernel:
    """With a workload, an export whose condition fails gives way to its fallback."""
    symbol = dispatch.entry_points.data[0]
    if kernel := exported_kernel(machine, machine.lookup(dispatch, symbol), workload):
        return kernel
    raise Fault(f"the module has no code for {symbol}")


def exported_kernel(machine: Machine, export: Operation, workload: Sequence[Any] | None) -> DispatchedKernel | None:
    while workload is not None and isinstance(export, hal.ExecutableExportOp) and (fallback := export.fallback()):
        if _run_on_workload(machine, export.condition, workload)[0]:
            break
        export = fallback
    if export not in machine.constants:
        function = export.function() if isinstance(export, Export) else None
        if not isinstance(export, Export) or function is None or not function.regions[0].blocks:
            return None
        machine.constants[export] = DispatchedKernel.of(function, _configured_count(function) or export.workgroup_count)
    return machine.constants[export]


def _configured_count(function: Operation) -> Region | None:
    if function.parent is None or all(op.name != "iree_codegen.dispatch_config" for op in function.parent.ops):
        return None
    from xdsl_streamhal.dialects.iree_codegen import DispatchConfigOp

    config = DispatchConfigOp.of(function)
    return config.body if config else None


def launch(machine: Machine, dispatch: CallsExport, uniforms: Sequence[Any], bindings: Sequence[Buffer]) -> None:
    workload = machine.values_of(values_in(dispatch, "workload"))
    if isinstance(target := dispatch.attributes.get(kernels.TARGET_ATTRIBUTE), SymbolRefAttr):
        offsets, lengths = [np.int64(0)] * len(bindings), [np.int64(len(binding)) for binding in bindings]
        machine.call_from(
            dispatch, machine.lookup(dispatch, target), (*workload, *uniforms, *bindings, *offsets, *lengths)
        )
    else:
        run_grid(machine, dispatch, kernel_of(machine, dispatch, workload), workload, uniforms, bindings)


def run_grid(
    machine: Machine,
    dispatch: Operation,
    kernel: DispatchedKernel,
    workload: Sequence[Any],
    uniforms: Sequence[Any],
    bindings: Sequence[Buffer],
    only_ends: bool = False,
) -> None:
    """`only_ends` leaves out all workgroups but the first and the last."""
    wanted = sum(kernel.takes_binding)
    if (len(bindings), len(uniforms)) != (wanted, len(kernel.takes_binding) - wanted):
        raise Fault(
            f"the kernel takes {wanted} bindings and {len(kernel.takes_binding) - wanted} other operands, "
            f"but gets {len(bindings)} and {len(uniforms)}"
        )
    if not kernel.function.regions[0].blocks[0].args:
        uniforms = [*map(_as_word, uniforms)]
    sources = iter(uniforms), iter(bindings)
    arguments = tuple(next(sources[is_binding]) for is_binding in kernel.takes_binding)
    if not kernel.reads_grid:
        machine.call_from(dispatch, kernel.function, arguments)
        return
    hinted = [_hinted_count(machine, each, arguments) for each in kernel.count_hints]
    counts = hinted or [_run_on_workload(machine, kernel.workgroup_count, workload)]
    x, y, z = count = tuple(
        max(sizes) for sizes in zip(*((*map(int, each), 1, 1, 1)[:3] for each in counts), strict=True)
    )
    total = x * y * z if kernel.runs_per_workgroup else 1
    for number in range(0, total, max(1, total - 1) if only_ends else 1):
        machine.workgroup = Workgroup((number % x, number // x % y, number // x // y) if number else (0, 0, 0), count)
        machine.start_workgroup()
        machine.call_from(dispatch, kernel.function, arguments)


def _hinted_count(machine: Machine, hint: WorkgroupCountHintOp, arguments: Sequence[Any]) -> Sequence[int]:
    """Runs only the ops that the hint depends on."""
    needed: dict[Operation, None] = {}

    def visit(op: Operation) -> None:
        for producer in (each.owner for each in op.operands):
            if not isinstance(producer, Operation) or producer.regions:
                raise Fault("cannot work out the workgroup count before the kernel runs")
            if producer not in needed:
                visit(producer)
                needed[producer] = None

    visit(hint)
    machine.interface = arguments
    with machine.new_frame():
        machine.run_ops(needed)
        return machine.mixed(hint.static_sizes.get_values(), hint.sizes)


def _as_word(constant: Any) -> np.int32:
    if constant.dtype.itemsize != 4:
        raise Fault(f"a kernel with a pipeline layout takes constants of 32 bits, but gets one of {constant.dtype}")
    return constant.view(np.int32)


def _run_on_workload(machine: Machine, region: Region, workload: Sequence[Any]) -> Sequence[Any]:
    if (entry := region.first_block) is None:
        return workload
    devices = [Device() for type in entry.arg_types if isinstance(type, hal.DeviceType)]
    if len(workload) < (needed := len(entry.args) - len(devices)):
        raise Fault(f"the export takes a workload of {needed} values, but gets {len(workload)}")
    return machine.run_isolated(region, (*devices, *workload))
