"""Compiles modules with LLVM, for any CPU that it knows, on several threads at once."""

from __future__ import annotations

import ctypes
import hashlib
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import llvmlite
import llvmlite.binding as llvm
from llvmlite.binding import ffi

from xdsl_streamhal.codegen import cache
from xdsl_streamhal.codegen.artifact import Code
from xdsl_streamhal.codegen.cpu.llvm.builder import Module
from xdsl_streamhal.codegen.cpu.llvm.processor import Processor
from xdsl_streamhal.forks import fork_waits

_of_thread = threading.local()


def object_code(module: Module, processor: Processor, optimize: bool = True) -> Code:
    with fork_waits:
        return Compilation(module, processor, optimize).result()


class Compilation:
    """One module on its way to object code. It is parsed at once, so that its errors come where it was written."""

    def __init__(self, module: Module, processor: Processor, optimize: bool = True) -> None:
        text, self._processor = str(module), processor
        self._optimize = optimize and not all(each.is_too_long_to_optimize for each in module.functions.values())
        self._names = tuple(module.exports), tuple(module.imports)
        identity = (llvmlite.__version__, processor.triple, processor.name, processor.features, str(self._optimize))
        self._key = hashlib.sha256("\n".join((*identity, text)).encode()).hexdigest()
        self._data = cache.read(self._key)
        self._parsed = parsed(text, processor) if self._data is None else None
        self._future: Future[None] | None = None

    def start(self, workers: ThreadPoolExecutor) -> None:
        if self._data is None:
            self._future = workers.submit(self._run)

    def result(self) -> Code:
        """The caller holds `fork_waits`."""
        if self._future is not None and not self._future.cancel():
            self._future.result()
        elif self._data is None:
            self._run()
        assert self._data is not None
        return Code(self._data, *self._names)

    def _run(self) -> None:
        assert self._parsed is not None
        machine = target_machine(self._processor, 2 if self._optimize else 0)
        if self._optimize:
            optimize(self._parsed, machine)
        self._data, self._parsed = emit_object(self._parsed, machine), None
        cache.write(self._key, self._data)


@contextmanager
def workers(threads: int) -> Iterator[ThreadPoolExecutor]:
    """Threads for compilations. They have ended before a fork can happen."""
    with fork_waits:
        pool = ThreadPoolExecutor(threads)
        try:
            yield pool
            pool.shutdown()
        finally:
            pool.shutdown(cancel_futures=True)


def parsed(text: str, processor: Processor, context: Any = None) -> llvm.ModuleRef:
    module = llvm.parse_assembly(text, context or llvm.create_context())
    module.triple, module.data_layout = processor.triple, str(target_machine(processor).target_data)
    module.verify()
    return module


def _without_lock(name: str) -> Any:
    """llvmlite lets one thread at a time into LLVM. That is needless where each has its own context and machine."""
    return getattr(ffi.lib, name)._cfn


def optimize(module: llvm.ModuleRef, machine: llvm.TargetMachine, has_threads: bool = True) -> None:
    """Our loops are vectorised and unrolled already, so LLVM's lightest pipeline does."""
    options = llvm.create_pipeline_tuning_options(speed_level=1)
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
    if not has_threads:
        lowering = llvm.create_new_module_pass_manager()
        lowering.add_lower_atomic_pass()
        lowering.run(module, llvm.create_pass_builder(machine, options))
    passes = llvm.create_pass_builder(machine, options)
    _without_lock("LLVMPY_RunNewModulePassManager")(passes.getModulePassManager(), module, passes)


def emit_object(module: llvm.ModuleRef, machine: llvm.TargetMachine) -> bytes:
    with ffi.OutputString() as error:
        buffer = _without_lock("LLVMPY_TargetMachineEmitToMemory")(machine, module, 1, error)
        if not buffer:
            raise RuntimeError(str(error))
    try:
        start, size = ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer)
        return bytes((ctypes.c_char * size).from_address(start))
    finally:
        ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)


def optimized(text: str, processor: Processor) -> llvm.ModuleRef:
    optimize(module := parsed(text, processor), target_machine(processor))
    return module


def assembly(module: Module, processor: Processor) -> str:
    return target_machine(processor).emit_assembly(optimized(str(module), processor))


def target_machine(processor: Processor, level: int = 2) -> llvm.TargetMachine:
    """Each thread has its own."""
    machines = vars(_of_thread)
    if (key := f"{processor.triple} {processor.name} {processor.features} {level}") not in machines:
        if processor.triple == llvm.get_process_triple():
            llvm.initialize_native_target()
            llvm.initialize_native_asmprinter()
        else:
            llvm.initialize_all_targets()
            llvm.initialize_all_asmprinters()
        machines[key] = llvm.Target.from_triple(processor.triple).create_target_machine(
            processor.name,
            processor.features,
            opt=level,
            reloc="pic" if processor.has_system else "static",
            codemodel="small",
            abiname="lp64d" if processor.triple.startswith("riscv64") else "",
        )
    return machines[key]
