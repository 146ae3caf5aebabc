"""Runs all threads of a workgroup in step.

A scalar is a number that all threads share, or an array with an entry per thread. A vector always has a first axis
for the threads, of size 1 if they share it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp, TensorType, VectorType
from xdsl.interpreter import OpImplResult, PythonValues
from xdsl.ir import Operation, SSAValue

from xdsl_streamhal.analysis.gpu.workgroups import WorkgroupShape
from xdsl_streamhal.analysis.resources.memory_roots import is_only_read
from xdsl_streamhal.data.elements import Array
from xdsl_streamhal.diagnostics import Diagnostic, Fault, HazardError, error_at
from xdsl_streamhal.interpreter.buffers import Window
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.ops.vector_memory import VectorMemory
from xdsl_streamhal.interpreter.vectors import as_vector, rank_of
from xdsl_streamhal.targets.simt.memory import Allocation, CheckedMemory
from xdsl_streamhal.targets.simt.ops import ThreadMemory, ThreadOps
from xdsl_streamhal.targets.simt.threads import Threads, of_workgroup
from xdsl_streamhal.upstream.gpu import is_workgroup_memory

_DIALECTS = (
    "affine",
    "arith",
    "cf",
    "complex",
    "func",
    "gpu",
    "iree_vector_ext",
    "math",
    "memref",
    "scf",
    "ub",
    "vector",
)
_UTIL_OPS = ("util.call", "util.return", "util.optimization_barrier")


def value_name(value: SSAValue, otherwise: str) -> str:
    return f"%{value.name_hint}" if value.name_hint else otherwise


class SimtMachine(Machine):
    def __init__(self, module: ModuleOp, **arguments: Any) -> None:
        super().__init__(module, **arguments)
        self.threads = Threads(WorkgroupShape((1, 1, 1)))
        self.memory = CheckedMemory(self)
        self.workgroup_memory: dict[Operation, Allocation] = {}
        """As on a GPU, an op gives the same memory each time that it runs."""
        self._vector_ranks: dict[Operation, list[int]] = {}
        for functions in (VectorMemory(self.memory), ThreadMemory(), ThreadOps()):
            self.register_implementations(functions, override=True)

    def use_threads(self, shape: WorkgroupShape) -> None:
        if shape != self.threads.shape:
            self.threads = Threads(shape)

    def can_run(self, op: Operation) -> bool:
        """Ops of other dialects would pass the checks by, unless the user gave their meaning."""
        if op.name.partition(".")[0] not in _DIALECTS:
            return op.name in self._implementations or (op.name in _UTIL_OPS and super().can_run(op))
        return not any(isinstance(each, TensorType) for each in op.result_types) and super().can_run(op)

    def call_entry(self, function: Operation, args: PythonValues) -> PythonValues:
        ports = function.regions[0].blocks[0].args
        try:
            for port, value in zip(ports, args, strict=True):
                if isinstance(value, Window):
                    name = value_name(port, f"argument {port.index}")
                    space = "workgroup" if is_workgroup_memory(port.type) else "global"
                    self.memory.track(Allocation(name, value, space), is_only_read(port))
            shared = [value[None] if _rank(port) else value for port, value in zip(ports, args, strict=True)]
            results = super().call_entry(function, tuple(shared))
        finally:
            self.memory.forget()
        return tuple(self.shared_value(each, f"result {index}") for index, each in enumerate(results))

    def start_workgroup(self) -> None:
        self.workgroup_memory.clear()
        allocations = self.memory.allocations
        self.memory.allocations = {owner: each for owner, each in allocations.items() if each.origin is None}
        self.memory.clock.start_workgroup(self.workgroup.id)

    def evaluate(self, op: Operation, args: PythonValues) -> OpImplResult:
        result = super().evaluate(op, args)
        if (ranks := self._vector_ranks.get(op)) is None:
            ranks = self._vector_ranks[op] = list(map(_rank, op.results)) if any(map(_rank, op.results)) else []
        if not ranks:
            return result
        pairs = zip(result.values, ranks, strict=True)
        return OpImplResult(tuple(each[None] if rank and each.ndim == rank else each for each, rank in pairs), None)

    def shared_value(self, value: Any, what: str) -> Any:
        """The one value that all running threads have."""
        if not isinstance(value, np.ndarray) or not value.ndim:
            return value
        running = value if self.active is None or len(value) == 1 else value[self.active]
        if running.tobytes() != running[:1].tobytes() * len(running):
            raise Fault(f"{what} differs between threads")
        return running[0]

    def integer(self, value: SSAValue) -> int:
        return int(self.shared_value(self.value_of(value), value_name(value, "a size or an offset")))

    def integers(self, values: Sequence[SSAValue]) -> list[int]:
        return [self.integer(value) for value in values]

    def any_active(self, condition: Any) -> bool:
        if self.active is None:
            return bool(condition.any())
        return bool((condition & as_vector(self.active, max(condition.ndim - 1, 0))).any())

    def merge(self, mask: Array, where_set: Any, elsewhere: Any) -> Any:
        if where_set is elsewhere:
            return where_set
        if isinstance(where_set, Window):
            raise Fault("cannot choose a memref by a condition that differs between threads")
        return np.where(as_vector(mask, max(where_set.ndim - 1, 0)), where_set, elsewhere)

    def thread_name(self, thread: Any, workgroup: Sequence[int] | None = None) -> str:
        return self.threads.name(thread) + of_workgroup(workgroup or self.workgroup.id, self.grid)

    def hazard(self, op: Operation, message: str, *notes: Diagnostic) -> HazardError:
        return HazardError(error_at(op, message, *notes, *self.call_notes()))


def _rank(value: SSAValue) -> int:
    return rank_of(value) if isinstance(value.type, VectorType) else 0
