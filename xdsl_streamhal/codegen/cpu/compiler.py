"""Compiles the functions of one loaded program, and calls them with the interpreter's values."""

from __future__ import annotations

import ctypes
import logging
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from xdsl.interpreter import PythonValues
from xdsl.ir import Attribute, Operation

from xdsl_streamhal.codegen.cpu import Unsupported
from xdsl_streamhal.codegen.cpu.emit.launch import emit_kernel
from xdsl_streamhal.codegen.cpu.frontend.kernels import read_kernel
from xdsl_streamhal.codegen.cpu.host import marshal
from xdsl_streamhal.codegen.cpu.host.cells import Cells
from xdsl_streamhal.codegen.cpu.host.effects import Globals
from xdsl_streamhal.codegen.cpu.host.entry import ShortCut, has_short_cut
from xdsl_streamhal.codegen.cpu.host.functions import is_covered, translate_function
from xdsl_streamhal.codegen.cpu.host.kinds import SlotKind, kind_of
from xdsl_streamhal.codegen.cpu.host.translator import CALLBACK_WORD, Site, Translation
from xdsl_streamhal.codegen.cpu.llvm.builder import Module
from xdsl_streamhal.codegen.cpu.runtime.abi import ENTRY, WORD_BYTES, ExitStatus
from xdsl_streamhal.codegen.cpu.runtime.library import Runtime, the_runtime
from xdsl_streamhal.diagnostics import Fault, StreamHalError
from xdsl_streamhal.forks import fork_waits
from xdsl_streamhal.interpreter import calling
from xdsl_streamhal.interpreter.machine import Machine, symbol_name
from xdsl_streamhal.interpreter.signatures import FunctionSignature, function_type

logger = logging.getLogger("xdsl_streamhal.codegen")


class Interpret(Protocol):
    def __call__(
        self, op: Operation, callers: Sequence[Operation], operands: PythonValues, must_raise: bool
    ) -> PythonValues:
        """Runs one op, as if the calls had led to it."""
        ...


class NativeFunction:
    """A kernel or a host function as machine code."""

    def __init__(self, runtime: Runtime, function: Operation, module: Module, environment: Sequence[int]) -> None:
        type = function_type(function)
        assert type is not None
        self.runtime, self.inputs, self.outputs = runtime, type.inputs.data, type.outputs.data
        self._library = runtime.load(module)
        self.environment = (ctypes.c_int64 * (len(environment) + 1))(*environment)
        self.entry, self.environment_address = self._library.address(ENTRY), ctypes.addressof(self.environment)
        self.result_slots = sum(kind_of(type).slots for type in self.outputs)
        self._slots = ctypes.c_int64 * max(sum(kind_of(type).slots for type in self.inputs), self.result_slots, 1)

    def __call__(self, arguments: PythonValues) -> PythonValues | None:
        """The results, or None if the interpreter has to run the function."""
        slots, owned = list[int](), list[int]()
        try:
            for value, type in zip(arguments, self.inputs, strict=True):
                slots += self._argument_slots(value, type, owned)
            self._before_call()
            memory = self._slots(*slots)
            if self.runtime.invoke(self.entry, memory, self.environment) == ExitStatus.DECLINED:
                return None
            results = memory[: self.result_slots]
            owned += marshal.owners_in(results, self.outputs)
            return self.results_from(results)
        except Unsupported:
            return None
        finally:
            for block in owned:
                self.runtime.release(block)

    def _before_call(self) -> None:
        pass

    def _argument_slots(self, value: Any, type: Attribute, owned: list[int]) -> list[int]:
        return marshal.to_slots(value, type)

    def results_from(self, slots: Sequence[int]) -> PythonValues:
        return tuple(marshal.from_slots(self.runtime, *part) for part in marshal.split(slots, self.outputs))


class NativeHostFunction(NativeFunction):
    def __init__(
        self, runtime: Runtime, function: Operation, translation: Translation, interpret: Interpret, cells: Cells
    ) -> None:
        super().__init__(runtime, function, translation.module, translation.environment)
        self.interprets, self.has_state, self.launches = (
            translation.interprets,
            translation.has_state,
            translation.launches,
        )
        self._sites, self._kept_alive, self._interpret = translation.sites, translation.kept_alive, interpret
        self.stores_memory, self._cells = translation.stores_memory, cells
        self._callback = self._run_site
        self.environment[CALLBACK_WORD] = id(self._callback)

    def _before_call(self) -> None:
        if self.has_state:
            self._cells.to_native()

    def _argument_slots(self, value: Any, type: Attribute, owned: list[int]) -> list[int]:
        """A host function may return an argument or store it, so native code has to be able to keep it alive."""
        slots = marshal.to_owned_slots(self.runtime, value, type)
        owned += marshal.owners_in(slots, [type])
        return slots

    def _run_site(self, number: int, address: int) -> None:
        site: Site = self._sites[number]
        op, passed = site.op, iter(marshal.words_at(address, site.constants.count(None)))
        slots = [next(passed) if word is None else word for word in site.constants]
        operands = tuple(marshal.from_slots(self.runtime, *part) for part in marshal.split(slots, op.operand_types))
        results = self._interpret(op, site.callers, operands, site.must_raise)
        try:
            self._before_call()
            words = [
                word
                for pair in zip(results, op.result_types, strict=True)
                for word in marshal.to_owned_slots(self.runtime, *pair)
            ]
        except Unsupported as error:
            raise Fault(f"{error}; set STREAMHAL_NATIVE=never") from None
        marshal.words_at(address, len(words))[:] = words


class Compiler:
    """Each function is compiled at most once. None stands for one that native code does not cover."""

    def __init__(self, machine: Machine, interpret: Interpret, overridden: set[str], is_strict: bool) -> None:
        """Unless it `is_strict`, a bug in the code generator costs speed, not the result."""
        self._is_strict = is_strict
        self.machine, self.overridden, self._interpret = machine, overridden, interpret
        self.runtime = the_runtime()
        self.processor = self.runtime.processor
        self.globals: Globals | None = None
        self.cells = Cells(self.runtime, machine.globals)
        self._kernels: dict[Operation, NativeFunction | None] = {}
        self._hosts: dict[Operation, NativeHostFunction | None] = {}
        self._covered: dict[Operation, bool] = {}

    def fix_globals(self) -> None:
        """To be called once the initializers have run. From then on, code builds in the globals that cannot change."""
        if self.globals is None:
            self.globals = Globals(self.machine)
            self._hosts.clear()

    def covers(self, function: Operation) -> bool:
        if function not in self._covered:
            self._covered[function] = is_covered(function)
        return self._covered[function]

    def kernel(self, function: Operation) -> NativeFunction | None:
        if function not in self._kernels:
            may_be_kernel = bool(function.regions[0].blocks) and not self.covers(function)
            self._kernels[function] = self._attempt(self._compile_kernel, function) if may_be_kernel else None
        return self._kernels[function]

    def host(self, function: Operation) -> NativeHostFunction | None:
        if function not in self._hosts:
            self._hosts[function] = self._attempt(self._compile_host, function) if self.covers(function) else None
        return self._hosts[function]

    def short_cut(self, signature: FunctionSignature) -> ShortCut | None:
        native = self.host(signature.function) if has_short_cut(signature) else None
        if native is None or native.interprets:
            return None

        def finish(_: int, address: int) -> Any:
            if native.has_state:
                self.cells.to_interpreter()
            with self.machine.blaming(signature.function):
                outputs = calling.owned_outputs(
                    signature, native.results_from(marshal.words_at(address, native.result_slots)[:])
                )
            return tuple(outputs) if len(outputs) > 1 else outputs[0]

        if native.stores_memory and any(port.is_storage for port in signature.arguments):
            return None  # A global may be left pointing into the caller's array.
        fates = map(self.machine.memory_flow.fate, signature.function.regions[0].blocks[0].args)
        copied = [any(fate) and not port.is_storage for port, fate in zip(signature.arguments, fates, strict=True)]
        with fork_waits:
            return ShortCut(self.runtime, signature, copied, (native.entry, native.environment_address), finish)

    def _attempt(self, compile: Callable[[Operation], Any], function: Operation) -> Any:
        try:
            with fork_waits:
                return compile(function)
        except (Unsupported, Fault, StreamHalError, RecursionError) as reason:
            logger.info("@%s is interpreted: %s", symbol_name(function), reason)
        except Exception as error:
            if self._is_strict:
                raise
            logger.warning("@%s is interpreted, because compiling it failed: %r", symbol_name(function), error)
        return None

    def _compile_kernel(self, function: Operation) -> NativeFunction:
        if any(op.name in self.overridden for op in function.walk()):
            raise Unsupported("it has an op whose meaning the user gave")
        emitted = emit_kernel(read_kernel(function), self.processor)
        native = NativeFunction(self.runtime, function, emitted.module, [0] * emitted.environment_words)
        weakref.finalize(native, _drop_packed, self.runtime, native.environment, emitted.packed_lists).atexit = False
        return native

    def _compile_host(self, function: Operation) -> NativeHostFunction:
        type = function_type(function)
        if type is None or any(kind_of(each) is SlotKind.FENCE for each in (*type.inputs, *type.outputs)):
            raise Unsupported("it shares a fence with the interpreter")
        return NativeHostFunction(
            self.runtime, function, translate_function(function, self), self._interpret, self.cells
        )


def _drop_packed(runtime: Runtime, environment: Any, lists: Sequence[int]) -> None:
    for word in lists:
        runtime.drop_kept(ctypes.addressof(environment) + word * WORD_BYTES)
