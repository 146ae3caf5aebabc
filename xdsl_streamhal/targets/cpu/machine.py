"""The interpreter, which offers each call to native code first."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from xdsl.interpreter import InterpreterFunctions, PythonValues
from xdsl.ir import Operation

from xdsl_streamhal.analysis.kernels import is_kernel
from xdsl_streamhal.interpreter.buffers import Buffer
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.targets.cpu.tiering import Tiers
from xdsl_streamhal.upstream.interpretation import implementations

if TYPE_CHECKING:
    from xdsl_streamhal.targets.cpu.cells import Cells
    from xdsl_streamhal.targets.cpu.loading import NativeFunction


class CpuMachine(Machine):
    native_function: Callable[[Operation, PythonValues], NativeFunction | None]
    tiers: Tiers
    cells: Cells | None = None
    bytes_moved = 0
    """The sizes of the bindings of all launches."""

    @property
    def globals(self) -> dict[str, Any]:
        """Native code keeps those that change to itself until somebody looks."""
        if self.cells is not None:
            self.cells.to_interpreter()
        return self._globals

    @globals.setter
    def globals(self, table: dict[str, Any]) -> None:  # pyright: ignore[reportIncompatibleVariableOverride]
        self._globals = table

    @cached_property
    def overridden(self) -> set[str]:
        """The ops whose meaning the user gave, which native code leaves to the interpreter."""
        return set()

    def register_implementations(self, impls: InterpreterFunctions, /, override: bool = False) -> None:
        super().register_implementations(impls, override=override)
        self.overridden.update(implementations(impls))

    def call_from(self, caller: Operation, function: Operation, args: PythonValues) -> PythonValues:
        if is_kernel(function):
            self.bytes_moved += sum(len(each) for each in args if isinstance(each, Buffer))
        return super().call_from(caller, function, args)

    def call_function(self, function: Operation, args: PythonValues) -> PythonValues:
        native = None if self.listeners else self.native_function(function, args)
        if native is not None and (results := native(args)) is not None:
            return results
        start = time.perf_counter()
        results = super().call_function(function, args)
        self.tiers.note_interpreted(function, time.perf_counter() - start)
        return results
