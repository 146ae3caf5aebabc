"""The `cpu` target: the interpreter, with native code for whatever is worth compiling."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.interpreter import PythonValues
from xdsl.ir import Operation

from xdsl_streamhal.analysis.interfaces import kernel_arguments
from xdsl_streamhal.analysis.symbols import symbol_name
from xdsl_streamhal.codegen.cpu import Unsupported, logger
from xdsl_streamhal.diagnostics import Fault, StreamHalError
from xdsl_streamhal.forks import fork_waits
from xdsl_streamhal.interpreter.signatures import FunctionSignature, Kind, functions_in
from xdsl_streamhal.pipelines import as_commands
from xdsl_streamhal.targets.base import Options, Target
from xdsl_streamhal.targets.cpu.machine import CpuMachine
from xdsl_streamhal.targets.cpu.tiering import Mode, Tiers

if TYPE_CHECKING:
    from xdsl_streamhal.targets.cpu.jit import Jit
    from xdsl_streamhal.targets.cpu.loading import NativeFunction


def _lowered(module: ModuleOp, options: Options, mode: Mode) -> ModuleOp:
    """A program that cannot be lowered is interpreted as it is. So is one for whose ops the user gives meanings."""
    try:
        return module if options.implementations else as_commands(module)
    except (StreamHalError, Fault) as reason:
        logger.info("the ops on tensors are interpreted: %s", reason)
    except Exception as error:
        if mode is Mode.ALWAYS:
            raise
        logger.warning("the ops on tensors are interpreted, because lowering them failed: %r", error)
    return module


class CpuTarget(Target):
    machine_type = CpuMachine
    native_counters: Iterable[int] = (0, 0)

    def __init__(self, module: ModuleOp, options: Options) -> None:
        mode = Mode.from_environment()
        super().__init__(_lowered(module, options, mode), options)
        assert isinstance(self.machine, CpuMachine)
        self.given_module = module
        self.tiers = self.machine.tiers = Tiers(mode)
        self.machine.native_function = self._native_function
        self._cpu = self.machine

    @cached_property
    def jit(self) -> Jit:
        with fork_waits:
            from xdsl_streamhal.targets.cpu.jit import Jit

        jit = Jit(self._cpu, self._cpu.overridden, self._interpret, is_strict=self.tiers.mode is Mode.ALWAYS)
        self._cpu.cells, self.native_counters = jit.instance.cells, jit.instance.counters
        return jit

    def host(self, function: Operation) -> NativeFunction | None:
        return self.jit.host(function, is_startup=not self._is_initialized)

    def describe(self, function: Operation) -> FunctionSignature:
        signature, given = super().describe(function), self.machine.symbols_in(self.given_module)[symbol_name(function)]
        types = zip(signature.arguments, (each.type for each in kernel_arguments(given)), strict=True)
        ports = (
            replace(port, origin=given, was_tensor=True) if (port.kind, type_.name) == (Kind.VIEW, "tensor") else port
            for port, type_ in types
        )
        return replace(signature, arguments=tuple(ports))

    def functions(self, public_only: bool = True) -> list[str]:
        return [*map(symbol_name, functions_in(self.given_module, public_only))]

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
        counted, (launches, moved) = super().statistics(), self.native_counters
        return counted | {"launches": counted["launches"] + launches, "bytes moved": self._cpu.bytes_moved + moved}

    def _native_function(self, function: Operation, args: PythonValues) -> NativeFunction | None:
        if not self.tiers.wants_native(function, args):
            return None
        if kernel := self.jit.kernel(function):
            # Packing weights pays only from the second call on.
            if self._is_initialized and self.tiers.is_hot:
                self.jit.find_constants()
            return kernel
        host = self.host(function)
        # Only the interpreter times launches.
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
