"""Which globals a program never changes, so that such weights can be packed once, and what a dispatch passes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from xdsl.dialects.builtin import SymbolRefAttr
from xdsl.ir import Operation, SSAValue

from xdsl_streamhal.analysis import kernels
from xdsl_streamhal.analysis.resources.memory_flow import host_ops
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.interpreter.launching import kernel_of
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.state import buffers_in, is_constant_global


def launch_arguments(machine: Machine, dispatch: Any) -> tuple[Operation, list[SSAValue | int | None]]:
    """The function that a dispatch runs. Each argument is a scalar, a binding by its number, or None for a zero.

    A negative number -1 - n stands for the length of binding n.
    """
    bindings = range(len(dispatch.resources))
    if isinstance(target := dispatch.attributes.get(kernels.TARGET_ATTRIBUTE), SymbolRefAttr):
        lengths = [-1 - number for number in bindings]
        arguments = [*dispatch.workload, *dispatch.uniform_operands, *bindings, *[None] * len(bindings), *lengths]
        return machine.lookup(dispatch, target), arguments
    kernel = kernel_of(machine, dispatch)
    if (sum(kernel.takes_binding), len(kernel.takes_binding)) != (
        len(bindings),
        len(bindings) + len(dispatch.uniform_operands),
    ):
        raise Fault("the kernel takes other operands")
    sources = iter(dispatch.uniform_operands), iter(bindings)
    return kernel.function, [next(sources[is_binding]) for is_binding in kernel.takes_binding]


class Globals:
    """What stays the same once the initializers have run."""

    def __init__(self, machine: Machine) -> None:
        loads: dict[str, list[SSAValue]] = {}
        self._changing: set[str] = set()
        writes_parameters = False
        for op in _ops_after_startup(machine.module):
            if op.name == "util.global.load":
                loads.setdefault(op.global_.string_value(), []).append(op.results[0])
            elif op.name == "util.global.store":
                self._changing.add(op.global_.string_value())
            elif "parameter" in op.name:
                writes_parameters |= op.name.endswith(("write", "scatter"))
        self._changing.update(_addressed(machine.module))

        written = {
            name
            for name, values in loads.items()
            if not is_constant_global(machine, name) and any(map(machine.memory_flow.may_be_written, values))
        }
        values = map(machine.globals.get, written | self._changing)
        variable = [each.data for value in values for each in buffers_in(value) if each.data.flags.writeable]
        # A parameter's key is a value, so a write may reach any global that maps one.
        self._constant = {
            name
            for name in loads.keys() - self._changing
            if not writes_parameters
            and not any(
                np.may_share_memory(each.data, data) for each in buffers_in(machine.globals[name]) for data in variable
            )
        }

    def keeps_value(self, name: str) -> bool:
        return name not in self._changing

    def keeps_contents(self, name: str) -> bool:
        return name in self._constant


def _ops_after_startup(module: Operation) -> Iterator[Any]:
    for top in module.regions[0].ops:
        if top.name not in ("util.initializer", "stream.executable"):
            yield from top.walk()


def _addressed(module: Operation) -> Iterator[str]:
    return (op.global_.string_value() for op in host_ops(module) if op.name == "util.global.address")
