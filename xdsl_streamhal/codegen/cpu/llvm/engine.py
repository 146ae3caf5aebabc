"""Compiles modules with LLVM and links them into this process."""

from __future__ import annotations

import ctypes
import hashlib
import itertools
from collections.abc import Mapping
from functools import cache
from typing import Any
from weakref import WeakValueDictionary

import llvmlite
import llvmlite.binding as llvm

from xdsl_streamhal.codegen.cpu import Unsupported
from xdsl_streamhal.codegen.cpu.llvm import cache as disk
from xdsl_streamhal.codegen.cpu.llvm.builder import Module
from xdsl_streamhal.codegen.cpu.llvm.processor import Processor, this_processor
from xdsl_streamhal.forks import fork_waits

_loaded: WeakValueDictionary[str, Library] = WeakValueDictionary()
_library_numbers = itertools.count()


class Library:
    """Machine code, which stays in memory as long as this object lives."""

    def __init__(self, tracker: Any) -> None:
        self._tracker = tracker

    def address(self, name: str) -> int:
        return self._tracker[name]

    def keep_forever(self) -> None:
        self._tracker.detach()


def load(module: Module, symbols: Mapping[str, int], optimize: bool = True) -> Library:
    """The module as machine code. What it calls is looked up in `symbols`, then in the process."""
    text, processor = str(module), this_processor()
    identity = (llvmlite.__version__, processor.triple, processor.name, processor.features)
    key = hashlib.sha256("\n".join((*identity, str(optimize), text)).encode()).hexdigest()
    with fork_waits:
        library = _loaded.get(key)
        if library is None:
            code = disk.read(key)
            if code is None:
                parsed = optimized(text, processor) if optimize else _parsed(text, processor)
                code = _target_machine(processor, 2 if optimize else 0).emit_object(parsed)
                disk.write(key, code)
            library = _loaded[key] = _link(code, module, symbols)
        return library


def _parsed(text: str, processor: Processor) -> llvm.ModuleRef:
    module = llvm.parse_assembly(text, llvm.create_context())
    module.triple, module.data_layout = processor.triple, str(_target_machine(processor).target_data)
    module.verify()
    return module


def optimized(text: str, processor: Processor) -> llvm.ModuleRef:
    """Our loops are vectorised and unrolled already, so LLVM's lightest pipeline does."""
    machine, module = _target_machine(processor), _parsed(text, processor)
    options = llvm.create_pipeline_tuning_options(speed_level=1)
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return module


def assembly(module: Module, processor: Processor) -> str:
    """The module's assembly for any CPU that LLVM knows."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return _target_machine(processor).emit_assembly(optimized(str(module), processor))


@cache
def _target_machine(processor: Processor, level: int = 2) -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(processor.triple)
    return target.create_target_machine(processor.name, processor.features, opt=level, reloc="pic", codemodel="small")


@cache
def _linker() -> llvm.LLJIT:
    linker = llvm.create_lljit_compiler(_target_machine(this_processor()), use_jit_link=True, suppress_errors=True)
    # Arrays and worker threads use the code until the process ends.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(linker))
    return linker


def _link(code: bytes, module: Module, symbols: Mapping[str, int]) -> Library:
    builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
    for name in module.imports:
        if name in symbols:
            builder.import_symbol(name, symbols[name])
    for name in module.exports:
        builder.export_symbol(name)
    try:
        return Library(builder.link(_linker(), f"library{next(_library_numbers)}"))
    except RuntimeError as error:
        raise Unsupported(f"this system cannot link the code: {error}") from error
