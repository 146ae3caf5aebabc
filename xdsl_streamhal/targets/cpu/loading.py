"""Loads an artifact into this process, and calls its functions with the interpreter's values."""

from __future__ import annotations

import ctypes
import weakref
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from xdsl.interpreter import PythonValues

from xdsl_streamhal.codegen.abi import CONSTANT, WORD_BYTES, BufferSlot, ExitStatus, SlotKind, SlotType
from xdsl_streamhal.codegen.artifact import Artifact, GlobalUse, Reference, Referent, SiteKind
from xdsl_streamhal.codegen.cpu import Unsupported
from xdsl_streamhal.data.elements import Array
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.forks import fork_waits
from xdsl_streamhal.interpreter.state import buffers_in
from xdsl_streamhal.targets.cpu import marshal
from xdsl_streamhal.targets.cpu.cells import Cells
from xdsl_streamhal.targets.cpu.runtime import Runtime, the_runtime

SiteHook: TypeAlias = Callable[[str, int, PythonValues], PythonValues]
"""`hook(function, number of the site, operands)` gives the op's results, or raises."""


class Instance:
    """One loaded program: its linked functions and its globals. Artifacts of one compiler may be added in parts."""

    def __init__(self, table: dict[str, Any], at_site: SiteHook) -> None:
        """The table has the globals' values, as Python sees them."""
        self.runtime, self.at_site, self._table = the_runtime(), at_site, table
        self.cells = Cells(self.runtime, table)
        self.counters = (ctypes.c_int64 * 2)()
        self._functions: dict[str, NativeFunction] = {}
        self._constants: dict[str, Array] = {}
        self._fixed: dict[str, tuple[Any, Any]] = {}
        """The slots of each global that keeps its value, and that value."""
        self._unchanging: set[str] | None = None
        self._constant_memory: list[tuple[int, int]] | None = None

    def function(self, artifact: Artifact, name: str) -> NativeFunction:
        """A function that is not for the initializers must be asked for only once they have run."""
        with fork_waits:
            if name not in self._functions:
                self._functions[name] = NativeFunction(self, artifact, name)
            return self._functions[name]

    def address_of(self, artifact: Artifact, reference: Reference, is_startup: bool) -> int:
        referent, name = reference
        match referent:
            case Referent.CONSTANT:
                return self._constants.setdefault(name, np.ascontiguousarray(artifact.constants[name])).ctypes.data
            case Referent.ENTRY:
                return self.function(artifact, name).entry
            case Referent.ENVIRONMENT:
                return self.function(artifact, name).environment_address
            case Referent.RUNTIME:
                return self.runtime.state
            case Referent.COUNTERS:
                return ctypes.addressof(self.counters)
            case Referent.GLOBAL:
                type, is_replaced, _ = artifact.globals[name]
                assert type is not None
                if is_replaced or is_startup:
                    return self.cells.address(name, type)
                return self._fixed_address(name, type, self.is_unchanging(artifact.globals, name))
            case _:
                return 0

    def is_unchanging(self, uses: Mapping[str, GlobalUse], name: str) -> bool:
        """Whether the global keeps its value and its contents, so that calls can share it and pack it once."""
        if self._unchanging is None:
            self.cells.to_interpreter()
            self._unchanging = unchanging_globals(uses, self._table)
        return name in self._unchanging

    def find_constants(self, uses: Mapping[str, GlobalUse]) -> None:
        """From now on, kernels that the interpreter launches are told of weights too. The initializers have run."""
        if self._constant_memory is None:
            values = [self._table.get(name) for name in uses if self.is_unchanging(uses, name)]
            arrays = [buffer.data for value in values for buffer in buffers_in(value)]
            self._constant_memory = sorted((each.ctypes.data, each.ctypes.data + each.size) for each in arrays)

    def is_constant(self, address: int, size: int) -> bool:
        ranges = self._constant_memory or []
        place = bisect_right(ranges, address, key=lambda each: each[0])
        return place > 0 and address + size <= ranges[place - 1][1]

    def _fixed_address(self, name: str, type: SlotType, is_constant: bool) -> int:
        if name not in self._fixed:
            value = self._table.get(name)
            slots = marshal.to_slots(value, type)
            if is_constant and type.kind.is_counted:
                slots[BufferSlot.FLAGS] |= CONSTANT
            self._fixed[name] = (ctypes.c_int64 * len(slots))(*slots), value
        return ctypes.addressof(self._fixed[name][0])


def unchanging_globals(uses: Mapping[str, GlobalUse], table: Mapping[str, Any]) -> set[str]:
    memory = {name: [each.data for each in buffers_in(table.get(name))] for name in uses}
    changing = {name for name, use in uses.items() if use.is_replaced or (use.is_written and memory[name])}
    # The initializers may have given two globals the same memory.
    at_risk = [data for name in changing for data in memory[name] if data.flags.writeable]
    return {
        name
        for name in uses.keys() - changing
        if not any(np.may_share_memory(data, other) for data in memory[name] for other in at_risk)
    }


class NativeFunction:
    """A kernel or a host function as machine code."""

    def __init__(self, instance: Instance, artifact: Artifact, name: str) -> None:
        self._instance, self._name, self.runtime, self.cells = instance, name, instance.runtime, instance.cells
        self.compiled = compiled = artifact.functions[name]
        self.launches = bool(compiled.names_of(Referent.ENTRY)) or compiled.has_site(SiteKind.KERNEL)
        self.has_state = any(
            compiled.is_startup or not instance.is_unchanging(artifact.globals, each)
            for each in compiled.names_of(Referent.GLOBAL)
        )
        """Whether calls may meet in memory that they write."""
        self._may_keep_arguments = bool(compiled.outputs or compiled.sites or compiled.stores_memory)
        self._library = self.runtime.link(artifact.code[compiled.symbol])
        self._callback = self._run_site
        words = [
            id(self._callback)
            if each.referent is Referent.CONTEXT
            else instance.address_of(artifact, each, compiled.is_startup)
            for each in compiled.environment
        ]
        self._environment = (ctypes.c_int64 * (len(words) + 1))(*words)
        self.entry, self.environment_address = (
            self._library.address(compiled.symbol),
            ctypes.addressof(self._environment),
        )
        self.result_slots = sum(type.kind.slots for type in compiled.outputs)
        self._slots = ctypes.c_int64 * max(sum(type.kind.slots for type in compiled.inputs), self.result_slots, 1)
        if lists := [word for word, each in enumerate(compiled.environment) if each.referent is Referent.PACKED]:
            weakref.finalize(self, _drop_packed, self.runtime, self._environment, lists).atexit = False

    def __call__(self, arguments: PythonValues) -> PythonValues | None:
        """The results, or None if the interpreter has to run the function."""
        slots, owned, fences = list[int](), list[int](), marshal.LentFences()
        try:
            for value, type in zip(arguments, self.compiled.inputs, strict=True):
                slots += fences.lend(value) if type.kind is SlotKind.FENCE else self._argument_slots(value, type, owned)
            self._hand_over_globals()
            memory = self._slots(*slots)
            if self.runtime.invoke(self.entry, memory, self._environment) == ExitStatus.DECLINED:
                return None
            results = memory[: self.result_slots]
            owned += marshal.owners_in(results, self.compiled.outputs)
            return self.results_from(results)
        except Unsupported:
            return None
        finally:
            fences.take_back()
            for block in owned:
                self.runtime.release(block)

    def results_from(self, slots: Sequence[int]) -> PythonValues:
        return self._values(slots, self.compiled.outputs)

    def _values(self, slots: Sequence[int], types: Sequence[SlotType]) -> PythonValues:
        return tuple(marshal.from_slots(self.runtime, *part) for part in marshal.split(slots, types))

    def _hand_over_globals(self) -> None:
        if self.has_state:
            self.cells.to_native()

    def _argument_slots(self, value: Any, type: SlotType, owned: list[int]) -> list[int]:
        if not self._may_keep_arguments:
            slots = marshal.to_slots(value, type)
            if type.kind is SlotKind.BUFFER and self._instance.is_constant(*slots[:2]):
                slots[BufferSlot.FLAGS] |= CONSTANT
            return slots
        slots = marshal.to_owned_slots(self.runtime, value, type)
        owned += marshal.owners_in(slots, [type])
        return slots

    def _run_site(self, number: int, address: int) -> None:
        site = self.compiled.sites[number]
        passed = iter(marshal.words_at(address, site.known_slots.count(None)))
        slots = [next(passed) if word is None else word for word in site.known_slots]
        results = self._instance.at_site(self._name, number, self._values(slots, site.operands))
        try:
            self._hand_over_globals()
            pairs = zip(results, site.results, strict=True)
            words = [word for pair in pairs for word in marshal.to_owned_slots(self.runtime, *pair)]
        except Unsupported as error:
            raise Fault(f"{error}; set STREAMHAL_NATIVE=never") from None
        marshal.words_at(address, len(words))[:] = words


def _drop_packed(runtime: Runtime, environment: Any, lists: Sequence[int]) -> None:
    for word in lists:
        runtime.drop_kept(ctypes.addressof(environment) + word * WORD_BYTES)
