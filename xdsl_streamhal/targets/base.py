"""The interface of all targets, and with it the plain interpreter that the others build on."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO, Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.interpreter import InterpreterFunctions
from xdsl.ir import Operation

from xdsl_streamhal.analysis.slabs import recorded_slabs
from xdsl_streamhal.analysis.symbols import symbol_name
from xdsl_streamhal.data.model_weights import attached_weights
from xdsl_streamhal.diagnostics import CallError, error_at
from xdsl_streamhal.forks import fork_waits, mend_in_children
from xdsl_streamhal.interpreter import calling, state
from xdsl_streamhal.interpreter.callers_memory import write_back
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.parameters import Parameters, ParameterSources
from xdsl_streamhal.interpreter.preflight import check_runnable
from xdsl_streamhal.interpreter.signatures import FunctionSignature, functions_in, signature_of


@dataclass(frozen=True)
class Options:
    """What `load` takes beside the program. A target ignores what does not concern it."""

    parameters: ParameterSources = ()
    externals: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    """Python functions for those that the module only declares."""
    implementations: Sequence[InterpreterFunctions] = ()
    """The meaning of further ops."""
    stats: bool = False
    """Whether to collect what `statistics` reports, even where that costs time."""
    trace_output: IO[str] | None = None
    """Where the program's trace ops print; standard error by default."""
    stop_at: str | None = None
    """With "nan" or "nonfinite", a call ends with an error at the first op that makes such a value."""
    pe_memory: int = 48 * 1024
    """The bytes that each processing element of `wafer` has."""
    grid: Sequence[int] = ()
    """How many workgroups run a GPU kernel, along x, y and z; one by default."""
    workgroup_size: Sequence[int] | None = None
    subgroup_size: int | None = None
    """This and `workgroup_size` are for kernels whose `translation_info` does not say."""


def as_returned(outputs: Sequence[Any]) -> Any:
    """None, the only output, or a tuple of several."""
    return tuple(outputs) if len(outputs) > 1 else outputs[0] if outputs else None


class Target:
    """One loaded module and its globals."""

    machine_type: type[Machine] = Machine

    def __init__(self, module: ModuleOp, options: Options) -> None:
        self.module = self.given_module = module
        """They differ where the target has lowered the module for itself."""
        self.options = options
        parameters = Parameters(options.parameters, attached_weights(module))
        self.machine = self.machine_type(module, parameters=parameters, file=options.trace_output)
        if options.grid != ():
            from xdsl_streamhal.analysis.gpu.workgroups import checked_grid

            self.machine.grid = checked_grid(options.grid)
        if options.stop_at:
            from xdsl_streamhal.interpreter.non_finite import NonFiniteWatch

            self.machine.listeners = (NonFiniteWatch(self.machine, options.stop_at),)
        for name, function in options.externals.items():
            self.machine.externals[name] = calling.external(self.machine, function)
        for functions in options.implementations:
            self.machine.register_implementations(functions, override=True)
        self.lock = threading.RLock()
        """Held while the machine runs: it has one frame stack and one set of globals."""
        self._signatures: dict[str, FunctionSignature] = {}
        self._checked: set[Operation] = set()
        self._is_initialized = False
        self._is_torn = False
        mend_in_children(self, Target._after_fork)

    def _after_fork(self) -> None:
        """Gives up a call that another thread of the parent was making."""
        if self.lock.acquire(blocking=False):
            self.lock.release()
            return
        self.lock = threading.RLock()
        self.machine.call_stack.clear()
        self.machine.active = None
        self._is_torn = self.keeps_state()

    def keeps_state(self) -> bool:
        """Whether a call that stops half way can leave something that later calls would see."""
        return state.has_variables(self.module)

    def refuse_if_torn(self) -> None:
        if self._is_torn:
            problem = "this process was forked during another thread's call, so the program's state may be half changed"
            raise CallError(f"{problem}; load the program again")

    def functions(self, public_only: bool = True) -> list[str]:
        """The names of the functions that have a body, in module order."""
        return [*map(symbol_name, functions_in(self.module, public_only))]

    def signature(self, name: str) -> FunctionSignature:
        if name not in self._signatures:
            if name not in self.functions(public_only=False):
                known = ", ".join(self.functions()) or "none"
                raise CallError(error_at(self.module, f"unknown function '{name}'; the public functions are: {known}"))
            function = self.machine.symbols_in(self.module)[name]
            with self.machine.blaming(function):
                self._signatures[name] = self.describe(function)
        return self._signatures[name]

    def describe(self, function: Operation) -> FunctionSignature:
        return signature_of(self.machine.memory_flow, function)

    def prepare(self, signature: FunctionSignature) -> None:
        """Refuses what cannot run, and runs the initializers if they have not run yet."""
        self.refuse_if_torn()
        with self.lock, self.machine.running():
            if signature.function not in self._checked:
                startup = () if self._is_initialized else state.startup_ops(self.module)
                check_runnable(self.machine, [*startup, signature.function])
                self._checked.add(signature.function)
            if not self._is_initialized:
                self.initialize()
                self._is_initialized = True

    def initialize(self) -> None:
        state.initialize(self.machine)

    def run(self, signature: FunctionSignature, inputs: Sequence[Any]) -> list[Any]:
        """The outputs for inputs that have been checked."""
        with self.lock, self.machine.running():
            return calling.invoke(self.machine, signature, inputs)

    def function(self, name: str) -> Callable[..., Any]:
        """The function as Python calls it."""
        signature = self.signature(name)

        def call(*inputs: Any) -> Any:
            checked = calling.checked_inputs(signature, inputs)
            self.prepare(signature)
            outputs = self.run(signature, checked)
            write_back(signature, inputs, checked)
            return as_returned(outputs)

        return call

    def listing(self, step: str) -> str:
        with fork_waits, self.machine.running():
            from xdsl_streamhal.codegen.cpu.listing import listing
            from xdsl_streamhal.codegen.cpu.llvm.processor import this_processor

            return listing(self.module, this_processor(), step)

    def timeline(self) -> Any:
        """The commands of the latest call, with their queues, times and dependencies."""
        raise CallError("only the target `sim` records a timeline")

    def statistics(self) -> dict[str, Any]:
        """Counters by name, over all calls so far. A value is a number, or a table: rows of numbers, by name."""
        times = self.machine.dispatch_times
        return {
            "launches": sum(each.launches for each in times.values()),
            "dispatches": {name: {"launches": each.launches, "seconds": each.seconds} for name, each in times.items()},
            "slabs": recorded_slabs(self.module),
        }
