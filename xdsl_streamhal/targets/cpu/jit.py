"""Compiles and loads the functions of an interpreted program, one at a time. The interpreter serves their sites."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from xdsl.interpreter import PythonValues
from xdsl.ir import Operation

from xdsl_streamhal.analysis.symbols import symbol_name
from xdsl_streamhal.codegen.abi import SlotKind
from xdsl_streamhal.codegen.artifact import SiteKind
from xdsl_streamhal.codegen.cpu import Unsupported, logger
from xdsl_streamhal.codegen.cpu.compiler import Compiler
from xdsl_streamhal.codegen.cpu.host.kinds import kind_of
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.signatures import function_type
from xdsl_streamhal.targets.cpu.loading import Instance, NativeFunction


class Interpret(Protocol):
    def __call__(
        self, op: Operation, callers: Sequence[Operation], operands: PythonValues, must_raise: bool
    ) -> PythonValues:
        """Runs one op, as if the calls had led to it."""
        ...


class Jit:
    """None stands for a function that native code does not cover."""

    def __init__(self, machine: Machine, overridden: set[str], interpret: Interpret, is_strict: bool) -> None:
        self.instance, self._interpret = Instance(machine.globals, self._at_site), interpret
        processor = self.instance.runtime.processor
        self._compiler = Compiler(machine.module, processor, machine.memory_flow, overridden, is_strict)
        self._loaded: dict[str, NativeFunction | None] = {}
        self._hosts: dict[tuple[Operation, bool], NativeFunction | None] = {}

    def kernel(self, function: Operation) -> NativeFunction | None:
        return self._load(function, self._compiler.kernel(function))

    def find_constants(self) -> None:
        self.instance.find_constants(self._compiler.globals)

    def host(self, function: Operation, is_startup: bool) -> NativeFunction | None:
        if (function, is_startup) not in self._hosts:
            name = self._compiler.host(function, is_startup) if self._is_callable(function) else None
            self._hosts[function, is_startup] = self._load(function, name)
        return self._hosts[function, is_startup]

    def _is_callable(self, function: Operation) -> bool:
        type = function_type(function)
        if type is None or not self._compiler.covers(function):
            return False
        if all(SlotKind.FENCE in map(kind_of, side) for side in (type.inputs, type.outputs)):
            logger.info("@%s is interpreted: a fence that it returns may be one that it takes", symbol_name(function))
            return False
        return True

    def _load(self, function: Operation, name: str | None) -> NativeFunction | None:
        if name is None:
            return None
        if name not in self._loaded:
            try:
                self._loaded[name] = self.instance.function(self._compiler.artifact([name]), name)
            except Unsupported as reason:
                logger.info("@%s is interpreted: %s", symbol_name(function), reason)
                self._loaded[name] = None
        return self._loaded[name]

    def _at_site(self, function: str, number: int, operands: PythonValues) -> PythonValues:
        origin = self._compiler.origins[function][number]
        return self._interpret(origin.op, origin.callers, operands, origin.kind is SiteKind.FAULT)
