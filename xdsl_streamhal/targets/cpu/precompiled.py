"""The `cpu` target for an artifact that comes without its IR. Every site is then an error."""

from __future__ import annotations

import os
from functools import cached_property

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.interpreter import PythonValues
from xdsl.ir import Operation

from xdsl_streamhal.analysis.resources.boundary import set_declaration
from xdsl_streamhal.analysis.symbols import symbol_name
from xdsl_streamhal.codegen.artifact import Artifact, Interface
from xdsl_streamhal.codegen.cpu import Unsupported
from xdsl_streamhal.codegen.cpu.llvm.processor import this_processor
from xdsl_streamhal.diagnostics import CallError, ExecutionError, Fault, UnsupportedError
from xdsl_streamhal.interpreter.signatures import FunctionSignature
from xdsl_streamhal.targets.base import Options
from xdsl_streamhal.targets.cpu import CpuTarget
from xdsl_streamhal.targets.cpu.loading import Instance, NativeFunction
from xdsl_streamhal.targets.cpu.tiering import Mode


class ArtifactTarget(CpuTarget):
    """Its module only declares the functions, so that they are called by the same convention as any other."""

    def __init__(self, artifact: Artifact) -> None:
        _check_processor(artifact)
        self.artifact = artifact
        super().__init__(ModuleOp([_declare(name, each) for name, each in artifact.interfaces.items()]), Options())
        self.tiers.mode = Mode.AUTO
        self.machine.externals = dict.fromkeys(artifact.interfaces, _refuse_call)

    @cached_property
    def _instance(self) -> Instance:
        instance = Instance(self.machine.globals, self._at_site)
        self._cpu.cells, self.native_counters = instance.cells, instance.counters
        return instance

    def functions(self, public_only: bool = True) -> list[str]:
        return list(self.artifact.interfaces)

    def describe(self, function: Operation) -> FunctionSignature:
        interface = self.artifact.interfaces[symbol_name(function)]
        return FunctionSignature(function, interface.arguments, interface.results)

    def keeps_state(self) -> bool:
        return any(use.is_replaced or use.is_written for use in self.artifact.globals.values())

    def listing(self, step: str) -> str:
        raise CallError("an artifact holds only machine code; `load` the IR to see the compiler's steps")

    def initialize(self) -> None:
        if self.artifact.initializer is not None:
            self._linked(self.artifact.initializer)(())

    def host(self, function: Operation) -> NativeFunction:
        return self._linked(self.artifact.interfaces[symbol_name(function)].function)

    def keeps_argument(self, function: Operation, place: int) -> bool:
        return self.host(function).compiled.stores_memory

    def _native_function(self, function: Operation, args: PythonValues) -> NativeFunction:
        return self.host(function)

    def _linked(self, name: str) -> NativeFunction:
        try:
            return self._instance.function(self.artifact, name)
        except Unsupported as error:
            raise UnsupportedError(str(error)) from None

    def _at_site(self, function: str, number: int, operands: PythonValues) -> PythonValues:
        raise ExecutionError(self.artifact.functions[function].sites[number].error)


def _declare(name: str, interface: Interface) -> Operation:
    function = func.FuncOp.external(name, [], [])
    set_declaration(function, interface.declaration)
    return function


def _refuse_call(function: Operation, arguments: PythonValues) -> PythonValues:
    raise Fault(f"Python cannot pass an array of so high a rank to the code of @{symbol_name(function)}")


def _check_processor(artifact: Artifact) -> None:
    processor = this_processor()
    if artifact.triple != processor.triple or os.name != "posix":
        raise UnsupportedError(f"an artifact for {artifact.triple} cannot run on {processor.triple}")
    present = processor.features.split(",")
    if missing := [each[1:] for each in artifact.features.split(",") if each.startswith("+") and each not in present]:
        raise UnsupportedError(f"this CPU lacks what the artifact was compiled for: {', '.join(missing)}")
