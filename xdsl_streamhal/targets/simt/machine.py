"""A workgroup with its checked memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp, TensorType, VectorType
from xdsl.interpreter import OpImplResult, PythonValues
from xdsl.ir import Attribute, Operation, Region

from xdsl_streamhal.analysis.gpu.workgroups import checked_grid
from xdsl_streamhal.analysis.interfaces import kernel_arguments
from xdsl_streamhal.interpreter.buffers import Window
from xdsl_streamhal.interpreter.machine import Workgroup
from xdsl_streamhal.targets.simt.branches import run_blocks
from xdsl_streamhal.targets.simt.lockstep import LockstepMachine, value_name
from xdsl_streamhal.targets.simt.memory import CheckedAllocation, CheckedMemory
from xdsl_streamhal.upstream.gpu import is_workgroup_memory

_DIALECTS = (
    "affine",
    "amdgpu",
    "arith",
    "cf",
    "complex",
    "func",
    "gpu",
    "iree_codegen",
    "iree_vector_ext",
    "math",
    "memref",
    "scf",
    "ub",
    "vector",
)
_OTHER_OPS = (
    "hal.interface.binding.subspan",
    "hal.interface.constant.load",
    "hal.interface.workgroup.count",
    "hal.interface.workgroup.id",
    "iree_linalg_ext.yield",
    "iree_tensor_ext.dispatch.workload.ordinal",
    "linalg.index",
    "linalg.yield",
    "util.assume.int",
    "util.call",
    "util.optimization_barrier",
    "util.return",
)


class SimtMachine(LockstepMachine):
    def __init__(self, module: ModuleOp, **arguments: Any) -> None:
        super().__init__(module, **arguments)
        self.memory = CheckedMemory(self)
        self.workgroup_memory: dict[Operation, CheckedAllocation] = {}
        """As on a GPU, an op gives the same memory each time that it runs."""
        self._is_grid_open = False
        self._vector_ranks: dict[Operation, list[int]] = {}

    def can_run(self, op: Operation) -> bool:
        """Ops of other dialects would pass the checks by, unless the user gave their meaning."""
        if op.name.partition(".")[0] not in _DIALECTS:
            return op.name in self._implementations or (op.name in _OTHER_OPS and super().can_run(op))
        return not any(isinstance(each, TensorType) for each in op.result_types) and super().can_run(op)

    def call_entry(self, function: Operation, args: PythonValues) -> PythonValues:
        ports, grid = kernel_arguments(function), self.grid
        self._is_grid_open = max(grid) == 1
        try:
            for port, value in zip(ports, args, strict=True):
                if isinstance(value, Window):
                    name = value_name(port.values[0], port.name) if port.values else port.name
                    space = "workgroup" if is_workgroup_memory(port.type) else "global"
                    self.memory.track(CheckedAllocation(name, value, space), port.is_only_read)
            shared = [value[None] if _rank(port.type) else value for port, value in zip(ports, args, strict=True)]
            results = super().call_entry(function, tuple(shared))
        finally:
            self.memory.forget()
            self.grid = grid
        return tuple(self.shared_value(each, f"result {index}") for index, each in enumerate(results))

    def fit_grid(self, sizes: Sequence[int]) -> None:
        """Unless the caller gave a grid, the first loop over workgroups gets one workgroup for each iteration."""
        if self._is_grid_open and all(sizes):
            self.grid, self._is_grid_open = checked_grid(sizes), False
            self.workgroup = Workgroup(self.workgroup.id, self.grid)

    def start_workgroup(self) -> None:
        self.workgroup_memory.clear()
        allocations = self.memory.allocations
        self.memory.allocations = {owner: each for owner, each in allocations.items() if each.origin is None}
        self.memory.clock.start_workgroup(self.workgroup.id)

    def run_ssacfg_region(self, region: Region, args: Sequence[Any], name: str = "") -> PythonValues:
        if region.first_block is region.last_block:
            return super().run_ssacfg_region(region, args, name)
        return run_blocks(self, region, self._values, args)

    def evaluate(self, op: Operation, args: PythonValues) -> OpImplResult:
        result = super().evaluate(op, args)
        if (ranks := self._vector_ranks.get(op)) is None:
            ranks = self._vector_ranks[op] = (
                list(map(_rank, op.result_types)) if any(map(_rank, op.result_types)) else []
            )
        if not ranks:
            return result
        pairs = zip(result.values, ranks, strict=True)
        return OpImplResult(tuple(each[None] if rank and each.ndim == rank else each for each, rank in pairs), None)


def _rank(type_: Attribute) -> int:
    return len(type_.shape) if isinstance(type_, VectorType) else 0
