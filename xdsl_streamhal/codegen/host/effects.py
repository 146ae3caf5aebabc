"""Which memory a program never writes. Such weights can be packed once, and such inputs may be read-only."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from xdsl.dialects.builtin import SymbolRefAttr
from xdsl.ir import Operation, SSAValue, Use

from xdsl_streamhal.analysis import kernels
from xdsl_streamhal.codegen.host.kinds import find_kind
from xdsl_streamhal.interpreter.faults import Fault
from xdsl_streamhal.interpreter.launching import kernel_of
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.state import buffers_in

_READERS = {
    *("iree_tensor_ext.dispatch.tensor.load", "bufferization.to_tensor", "memref.dim"),
    *("util.buffer.load", "util.buffer.size", "stream.resource.load", "stream.resource.size"),
    *(
        f"{hal}.{name}"
        for hal in ("hal", "hal_inline")
        for name in ("buffer.length", "buffer_view.assert", "buffer_view.dim")
    ),
}
_COPIES = {"util.buffer.copy", "stream.cmd.copy"}
_ALIASES = {
    *("util.buffer.subspan", "util.buffer.storage", "memref.view", "memref.subview", "arith.select"),
    *("stream.resource.subview", "stream.binding.subspan", "stream.tensor.import", "stream.timepoint.await"),
    *(
        "hal.buffer_view.buffer",
        "hal_inline.buffer_view.buffer",
        "hal_inline.buffer.storage",
        "hal_inline.buffer.subspan",
    ),
}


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


def may_be_written(machine: Machine, value: SSAValue) -> bool:
    """False only if every use of the memory, through all its aliases, is known to read it."""
    seen, pending = {value}, [value] if _has_memory(value) else []
    while pending:
        for use in pending.pop().uses:
            try:
                aliases = _aliases(machine, use)
            except Fault:
                return True
            if aliases is None:
                return True
            pending += [alias for alias in aliases if alias not in seen and _has_memory(alias)]
            seen.update(aliases)
    return False


def _has_memory(value: SSAValue) -> bool:
    kind = find_kind(value.type)
    return kind is None or kind.is_counted


def _aliases(machine: Machine, use: Use) -> list[SSAValue] | None:
    op: Any = use.operation
    if op.name in _READERS or (op.name in _COPIES and use.index == 0):
        return []
    if op.name in _ALIASES:
        return list(op.results)
    if op.name == "stream.cmd.execute":
        return [op.body.block.args[use.index]]
    if op.name in ("util.call", "func.call"):
        entry = machine.lookup(op, op.callee).regions[0].first_block
        return [entry.args[use.index]] if entry else None
    if op.name == "stream.cmd.dispatch":
        function, arguments = launch_arguments(machine, op)
        numbers = [number for number, resource in enumerate(op.resources) if resource is op.operands[use.index]]
        parameters = function.regions[0].blocks[0].args
        return [
            each
            for each, source in zip(parameters, arguments, strict=False)
            if isinstance(source, int) and source in numbers
        ]
    return None


class Globals:
    """What stays the same once the initializers have run."""

    def __init__(self, machine: Machine) -> None:
        loads: dict[str, list[SSAValue]] = {}
        self._changing: set[str] = set()
        written_constants: list[Any] = []
        writes_parameters = False
        for op in _ops_after_startup(machine.module):
            if op.name == "util.global.load":
                loads.setdefault(op.global_.string_value(), []).append(op.results[0])
            elif op.name == "util.global.store":
                self._changing.add(op.global_.string_value())
            elif op.name == "util.buffer.constant" and op in machine.constants and may_be_written(machine, op.result):
                written_constants.append(machine.constants[op])
            elif "parameter" in op.name:
                is_written = op.name.endswith("load") and any(may_be_written(machine, each) for each in op.results)
                writes_parameters |= is_written or op.name.endswith(("write", "scatter"))
        self._changing.update(_addressed(machine.module))

        written = {name for name, values in loads.items() if any(may_be_written(machine, value) for value in values)}
        values = [*written_constants, *map(machine.globals.get, written | self._changing)]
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
    ops: list[Any] = [op for top in module.regions[0].ops if top.name != "stream.executable" for op in top.walk()]
    return (op.global_.string_value() for op in ops if op.name == "util.global.address")
