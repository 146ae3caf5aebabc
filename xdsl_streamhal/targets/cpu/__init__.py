"""The `cpu` target: the interpreter, with native code for whatever is worth compiling."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.interpreter import PythonValues
from xdsl.ir import Operation

from xdsl_streamhal.codegen.cpu import Unsupported
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.forks import fork_waits
from xdsl_streamhal.interpreter.machine import is_kernel
from xdsl_streamhal.interpreter.signatures import FunctionSignature, function_type
from xdsl_streamhal.targets.base import Options, Target
from xdsl_streamhal.targets.cpu.machine import CpuMachine
from xdsl_streamhal.targets.cpu.tiering import Mode, Tiers

if TYPE_CHECKING:
    from xdsl_streamhal.targets.cpu.jit import Jit
    from xdsl_streamhal.targets.cpu.loading import NativeFunction


def _computes_on_tensors(module: ModuleOp) -> bool:
    types = (function_type(op) for op in module.ops if not is_kernel(op))
    return any(each.name == "tensor" for type in types if type for each in (*type.inputs, *type.outputs))


class CpuTarget(Target):
    machine_type = CpuMachine

    def __init__(self, module: ModuleOp, options: Options) -> None:
        if _computes_on_tensors(module) and self.machine_type is CpuMachine:
            from xdsl_streamhal.targets.cpu.tensor_ops import TensorMachine

            self.machine_type = TensorMachine
        super().__init__(module, options)
        assert isinstance(self.machine, CpuMachine)
        self.tiers = self.machine.tiers = Tiers(Mode.from_environment())
        self.machine.native_function = self._native_function
        self._cpu = self.machine

    @cached_property
    def jit(self) -> Jit:
        with fork_waits:
            from xdsl_streamhal.targets.cpu.jit import Jit

        jit = Jit(self._cpu, self._cpu.overridden, self._interpret, is_strict=self.tiers.mode is Mode.ALWAYS)
        self._cpu.cells = jit.instance.cells
        return jit

    def host(self, function: Operation) -> NativeFunction | None:
        return self.jit.host(function, is_startup=not self._is_initialized)

    def keeps_argument(self, function: Operation, place: int) -> bool:
        """Whether a global may refer to the argument's memory after a call."""
        return self.machine.memory_flow.fate(function.regions[0].blocks[0].args[place]).is_kept

    def function(self, name: str) -> Callable[..., Any]:
        signature, general = self.signature(name), super().function(name)
        short_cut: Callable[[tuple[Any, ...]], Any] | None = None
        is_settled = False

        def call(*inputs: Any) -> Any:
            nonlocal short_cut, is_settled
            if short_cut is not None and (outputs := short_cut(inputs)) is not NotImplemented:
                return outputs
            outputs = general(*inputs)
            if not is_settled and self.tiers.is_called_often(signature.function):
                short_cut, is_settled = self._short_cut(signature), True
            return outputs

        return call

    def run(self, signature: FunctionSignature, inputs: Sequence[Any]) -> list[Any]:
        self.tiers.note_call(signature.function)
        return super().run(signature, inputs)

    def statistics(self) -> dict[str, Any]:
        moved = self._cpu.bytes_moved
        return super().statistics() | ({} if moved is None else {"bytes moved": moved})

    def _native_function(self, function: Operation, args: PythonValues) -> NativeFunction | None:
        if not self.tiers.wants_native(function, args):
            return None
        if kernel := self.jit.kernel(function):
            return kernel
        host = self.host(function)
        # Only the interpreter counts and times launches.
        return None if host is None or (self.options.stats and host.launches) else host

    def _short_cut(self, signature: FunctionSignature) -> Callable[[tuple[Any, ...]], Any] | None:
        with self.lock, self.machine.running():
            host = self.host(signature.function)
            if host is None or self.options.stats or self.options.grid or self.machine.listeners:
                return None
            with fork_waits:
                from xdsl_streamhal.targets.cpu.short_cut import short_cut_to

                short_cut = short_cut_to(host, signature, self.machine, self.keeps_argument)
        if short_cut is None or not host.has_state:
            return short_cut and short_cut.call

        cells = host.cells

        def one_at_a_time(inputs: tuple[Any, ...]) -> Any:
            with self.lock:
                self.refuse_if_torn()
                try:
                    cells.to_native()
                except Unsupported:
                    return NotImplemented
                return short_cut.call(inputs)

        return one_at_a_time

    def _interpret(
        self, op: Operation, callers: Sequence[Operation], operands: PythonValues, must_raise: bool
    ) -> PythonValues:
        machine = self.machine
        with self.lock, machine.running(), machine.new_frame():
            depth = len(machine.call_stack)
            machine.call_stack += callers
            try:
                results = machine.run_op(op, operands)
                if must_raise:
                    raise machine.located(op, Fault(f"'{op.name}' failed in native code"))
                return results
            finally:
                del machine.call_stack[depth:]
