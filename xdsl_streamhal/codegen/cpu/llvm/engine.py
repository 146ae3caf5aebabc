"""Compiles modules with LLVM, for any CPU that it knows."""

from __future__ import annotations

import hashlib
from functools import cache

import llvmlite
import llvmlite.binding as llvm

from xdsl_streamhal.codegen.artifact import Code
from xdsl_streamhal.codegen.cpu.llvm import cache as disk
from xdsl_streamhal.codegen.cpu.llvm.builder import Module
from xdsl_streamhal.codegen.cpu.llvm.processor import Processor
from xdsl_streamhal.forks import fork_waits


def object_code(module: Module, processor: Processor, optimize: bool = True) -> Code:
    text = str(module)
    identity = (llvmlite.__version__, processor.triple, processor.name, processor.features, str(optimize))
    key = hashlib.sha256("\n".join((*identity, text)).encode()).hexdigest()
    with fork_waits:
        data = disk.read(key)
        if data is None:
            parsed = optimized(text, processor) if optimize else _parsed(text, processor)
            data = target_machine(processor, 2 if optimize else 0).emit_object(parsed)
            disk.write(key, data)
    return Code(data, tuple(module.exports), tuple(module.imports))


def _parsed(text: str, processor: Processor) -> llvm.ModuleRef:
    module = llvm.parse_assembly(text, llvm.create_context())
    module.triple, module.data_layout = processor.triple, str(target_machine(processor).target_data)
    module.verify()
    return module


def optimized(text: str, processor: Processor) -> llvm.ModuleRef:
    """Our loops are vectorised and unrolled already, so LLVM's lightest pipeline does."""
    machine, module = target_machine(processor), _parsed(text, processor)
    options = llvm.create_pipeline_tuning_options(speed_level=1)
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return module


def assembly(module: Module, processor: Processor) -> str:
    return target_machine(processor).emit_assembly(optimized(str(module), processor))


@cache
def target_machine(processor: Processor, level: int = 2) -> llvm.TargetMachine:
    if processor.triple == llvm.get_process_triple():
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
    else:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(processor.triple)
    return target.create_target_machine(processor.name, processor.features, opt=level, reloc="pic", codemodel="small")
