"""The `simt` target: the threads of a GPU workgroup as one numpy axis, with every access checked."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from xdsl_streamhal.analysis.gpu.pressure import peak_registers
from xdsl_streamhal.analysis.gpu.workgroups import WorkgroupShape, uses_threads
from xdsl_streamhal.analysis.other_phases import THREAD_OPS
from xdsl_streamhal.analysis.structured import structured_form
from xdsl_streamhal.diagnostics import lines_of
from xdsl_streamhal.dialects.vector_ext import ToLayoutOp
from xdsl_streamhal.interpreter.ops.vector_memory import VectorMemory
from xdsl_streamhal.interpreter.signatures import FunctionSignature
from xdsl_streamhal.targets.base import Options, Target
from xdsl_streamhal.targets.kernels import launch_shape
from xdsl_streamhal.targets.simt.foralls import MappedForall
from xdsl_streamhal.targets.simt.loop_nests import ThreadCopies, run_loop_nest
from xdsl_streamhal.targets.simt.machine import SimtMachine
from xdsl_streamhal.targets.simt.matrices import LaneMatrices
from xdsl_streamhal.targets.simt.memory import COUNTERS
from xdsl_streamhal.targets.simt.ops import ThreadMemory, ThreadOps
from xdsl_streamhal.targets.simt.vendors import VendorOps
from xdsl_streamhal.upstream.interpretation import Implementation


class SimtInterpreter(SimtMachine):
    """With the meanings that ops have for threads."""

    def __init__(self, module: ModuleOp, **arguments: Any) -> None:
        super().__init__(module, **arguments)
        for functions in (
            VectorMemory(self.memory),
            ThreadMemory(),
            ThreadCopies(),
            ThreadOps(),
            MappedForall(),
            LaneMatrices(),
            VendorOps(),
        ):
            self.register_implementations(functions, override=True)

    def implementation_of(self, op: Operation) -> Implementation | None:
        if op.name not in self._implementations and _is_loop_nest_on_memrefs(op):
            return run_loop_nest
        return super().implementation_of(op)

    def can_run(self, op: Operation) -> bool:
        return _is_loop_nest_on_memrefs(op) or super().can_run(op)


def _is_loop_nest_on_memrefs(op: Operation) -> bool:
    has_tensors = any(each.name == "tensor" for each in op.operand_types)
    return op.name.startswith("linalg.") and not has_tensors and structured_form(op) is not None


class SimtTarget(Target):
    machine_type = SimtInterpreter

    def __init__(self, module: ModuleOp, options: Options) -> None:
        super().__init__(module, options)
        self._shapes: dict[Operation, WorkgroupShape] = {}

    @property
    def simulator(self) -> SimtMachine:
        assert isinstance(self.machine, SimtMachine)
        return self.machine

    def run(self, signature: FunctionSignature, inputs: Sequence[Any]) -> list[Any]:
        with self.lock:
            self.simulator.use_threads(self._threads_for(signature.function))
            return super().run(signature, inputs)

    def _threads_for(self, function: Operation) -> WorkgroupShape:
        """A kernel that is still on whole vectors runs as the one wide thread that it is written for."""
        if function not in self._shapes:
            names = {op.name for op in function.walk()}
            is_whole = ToLayoutOp.name in names and not names & THREAD_OPS and not uses_threads(function)
            self._shapes[function] = WorkgroupShape((1, 1, 1)) if is_whole else launch_shape(function, self.options)
        return self._shapes[function]

    def keeps_state(self) -> bool:
        """The memory remembers who touched it."""
        return True

    def statistics(self) -> dict[str, Any]:
        memory = self.simulator.memory
        if not self.options.stats:
            return dict(memory.counters)
        by_line: defaultdict[int, Counter[str]] = defaultdict(Counter)
        for op, line in lines_of(memory.counters_by_op).items():
            by_line[line].update(memory.counters_by_op[op])
        table = {f"line {line or '?'}": {name: by_line[line][name] for name in COUNTERS} for line in sorted(by_line)}
        registers = max(map(peak_registers, self._shapes), default=0)
        return {**memory.counters, "registers_per_thread": registers, "source lines": table}
