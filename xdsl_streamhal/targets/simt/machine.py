"""A workgroup with its checked memory."""

from __future__ import annotations

from typing import Any

from xdsl.dialects.builtin import ModuleOp, TensorType, VectorType
from xdsl.interpreter import OpImplResult, PythonValues
from xdsl.ir import Operation, SSAValue

from xdsl_streamhal.analysis.resources.uses import is_only_read
from xdsl_streamhal.interpreter.buffers import Window
from xdsl_streamhal.interpreter.vectors import rank_of
from xdsl_streamhal.targets.simt.lockstep import LockstepMachine, value_name
from xdsl_streamhal.targets.simt.memory import CheckedAllocation, CheckedMemory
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


class SimtMachine(LockstepMachine):
    def __init__(self, module: ModuleOp, **arguments: Any) -> None:
        super().__init__(module, **arguments)
        self.memory = CheckedMemory(self)
        self.workgroup_memory: dict[Operation, CheckedAllocation] = {}
        """As on a GPU, an op gives the same memory each time that it runs."""
        self._vector_ranks: dict[Operation, list[int]] = {}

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
                    self.memory.track(CheckedAllocation(name, value, space), is_only_read(port))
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


def _rank(value: SSAValue) -> int:
    return rank_of(value) if isinstance(value.type, VectorType) else 0
