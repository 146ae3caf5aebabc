"""The part of an export that runs on this machine: the initializers, and the packing of weights."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from xdsl_streamhal.codegen.abi import BufferSlot, ExitStatus, SlotKind
from xdsl_streamhal.codegen.artifact import GlobalUse, Referent
from xdsl_streamhal.codegen.cpu import Unsupported, logger
from xdsl_streamhal.codegen.cpu.addresses import Address
from xdsl_streamhal.codegen.cpu.emit.emulation import EmulatedModule
from xdsl_streamhal.codegen.cpu.llvm import engine
from xdsl_streamhal.codegen.cpu.llvm.builder import Module
from xdsl_streamhal.codegen.cpu.llvm.processor import this_processor
from xdsl_streamhal.codegen.cpu.llvm.types import I64, PTR
from xdsl_streamhal.codegen.cpu.runtime import memory
from xdsl_streamhal.codegen.export.bundle import exported_files
from xdsl_streamhal.codegen.export.launches import KnownLaunch
from xdsl_streamhal.codegen.export.machines import Platform
from xdsl_streamhal.codegen.export.program import FirstValue, FrozenProgram, InitialGlobals
from xdsl_streamhal.data.allocation import aligned_bytes
from xdsl_streamhal.data.elements import Array
from xdsl_streamhal.diagnostics import Diagnostic, Place, StreamHalError, UnsupportedError, error_at
from xdsl_streamhal.forks import fork_waits
from xdsl_streamhal.interpreter import state
from xdsl_streamhal.interpreter.preflight import check_runnable
from xdsl_streamhal.sources import write_files
from xdsl_streamhal.targets.base import Options
from xdsl_streamhal.targets.cpu import CpuTarget, marshal
from xdsl_streamhal.targets.cpu.linker import Library
from xdsl_streamhal.targets.cpu.loading import unchanging_globals
from xdsl_streamhal.targets.cpu.runtime import the_runtime

_DYNAMIC_BYTES = 1 << 30
"""Stands in for a buffer of unknown size. The system provides only the pages that are touched."""


def export(
    module: ModuleOp, options: Options, platform: Platform, folder: Path, name: str, weights_file: bool
) -> list[Path]:
    """For a module in the command phase, or in the inline HAL."""
    program = FrozenProgram(module, platform.processor)
    program.translate(_snapshot(CpuTarget(module, options), program.globals))
    with fork_waits:
        writers = exported_files(program, platform, name, _Packer(program, platform).pack, weights_file)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StreamHalError(Diagnostic(f"cannot make the folder: {error.strerror}", Place(str(folder)))) from None
    write_files({folder / each: write for each, write in writers.items()})
    return [folder / each for each in writers]


def _snapshot(target: CpuTarget, uses: Mapping[str, GlobalUse]) -> InitialGlobals:
    machine, snapshot = target.machine, InitialGlobals()
    with machine.running():
        check_runnable(machine, state.startup_ops(target.module))
        target.initialize()
    unchanging = unchanging_globals(uses, machine.globals)
    for name, type in ((name, use.type) for name, use in uses.items() if use.type and use.type.kind.slots):
        try:
            slots = marshal.to_slots(machine.globals[name], type)
        except Unsupported as reason:
            variable = machine.symbols_in(target.module)[name]
            raise UnsupportedError(error_at(variable, f"cannot export @{name}: {reason}")) from None
        data = next((each.data for each in state.buffers_in(machine.globals[name])), None)
        if name in unchanging and type.kind is SlotKind.SCALAR:
            snapshot.known[name] = slots[0]
        elif name in unchanging and type.kind is SlotKind.BUFFER and data is not None:
            snapshot.known[name] = data
        else:
            if data is not None:
                slots[BufferSlot.DATA] = 0
            snapshot.variables[name] = FirstValue(slots, data)
    return snapshot


class _Packer:
    """Runs the other machine's kernels here, on zeros. LLVM splits or joins their vectors, so their layouts hold."""

    def __init__(self, program: FrozenProgram, platform: Platform) -> None:
        self._program, self._platform = program, platform
        self._libraries: dict[str, Library] = {}

    def pack(self, launch: KnownLaunch) -> dict[int, Array]:
        if not (module := self._runnable(launch.kernel.module)):
            logger.info("a kernel packs its weights at each call: this CPU lacks its instructions")
            return {}
        runtime, references, buffers = the_runtime(), launch.kernel.environment, list[Array]()
        words = [runtime.state if each.referent is Referent.RUNTIME else 0 for each in references]
        environment, arguments = (ctypes.c_int64 * len(words))(*words), [*self._slots(launch, buffers)]
        status = runtime.invoke(
            self._entry(launch.symbol, module), (ctypes.c_int64 * len(arguments))(*arguments), environment
        )
        found: dict[int, Array] = {}
        usual, *fallbacks = (footprint.kept for footprint in launch.kernel.footprints)
        for kept in chain(usual, *fallbacks):
            if kept in usual and (block := environment[kept.word]) and (size := launch.number(kept.size)) is not None:
                found[kept.word] = np.frombuffer(ctypes.string_at(block + memory.HEADER_BYTES, size), np.uint8)
            runtime.drop_kept(ctypes.byref(environment, kept.word * ctypes.sizeof(ctypes.c_int64)))
        if status != ExitStatus.DONE and not found:
            logger.info("a kernel packs its weights at each call: its sizes are not known")
        return found

    def _runnable(self, module: Module) -> Module | None:
        here, there = this_processor(), self._platform
        is_same_kind = here.triple.partition("-")[0] == there.baseline.triple.partition("-")[0]
        if is_same_kind and all(f"+{each}" in here.features.split(",") for each in there.optional):
            return module
        emulated = EmulatedModule(module)
        return None if emulated.cpu_intrinsics else emulated

    def _slots(self, launch: KnownLaunch, buffers: list[Array]) -> Iterator[int]:
        """A dynamic dimension is 0. `buffers` keeps the memory alive."""
        for value in launch.arguments:
            if len(value) == 1:
                yield value[0].known or 0
                continue
            data, size, _, flags = value
            if isinstance(data, Address) and data.provenance.constant and data.start is not None:
                whole = self._program.constants[data.provenance.constant]
                part = whole[data.start :][: size.known] if data.start >= 0 else whole[:0]
                buffers.append(np.ascontiguousarray(part))
                yield from (buffers[-1].ctypes.data, part.size, 0, flags.known or 0)
            else:
                buffers.append(aligned_bytes(_DYNAMIC_BYTES if size.known is None else max(size.known, 0)))
                yield from (buffers[-1].ctypes.data, buffers[-1].size, 0, 0)

    def _entry(self, symbol: str, module: Module) -> int:
        if symbol not in self._libraries:
            code, allocate = engine.object_code(module, this_processor()), self._zeroing.address("allocate_zeros")
            self._libraries[symbol] = the_runtime().link(code, streamhal_allocate=allocate)
        return self._libraries[symbol].address(symbol)

    @cached_property
    def _zeroing(self) -> Library:
        """The gaps in packed weights must not carry what this process once had in that memory."""
        module = Module()
        function = module.function("allocate_zeros", PTR, PTR, I64, exported=True)
        block = memory.allocate(*function.parameters)
        with function.when(block.differs(0)):
            function.set_bytes(memory.data_of(block), 0, function.parameters[1])
        function.return_(block)
        return the_runtime().load(module)
