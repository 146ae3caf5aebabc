"""The whole runtime as one module. It needs the C library, POSIX threads and the `hooks`."""

from __future__ import annotations

from xdsl_streamhal.codegen.cpu.llvm.builder import Module
from xdsl_streamhal.codegen.cpu.llvm.processor import Processor
from xdsl_streamhal.codegen.cpu.llvm.types import I64, VOID
from xdsl_streamhal.codegen.cpu.runtime.memory import BufferPool
from xdsl_streamhal.codegen.cpu.runtime.threads import ThreadPool
from xdsl_streamhal.codegen.cpu.runtime.transfers import define_transfers


def runtime_module(processor: Processor) -> Module:
    """`streamhal_reset(threads)` must be called first, and again in a forked child."""
    module = Module()
    buffers, threads = BufferPool(module, processor), ThreadPool(module, processor)
    define_transfers(module)
    reset = module.function("streamhal_reset", VOID, I64, exported=True)
    buffers.reset_after_fork(reset)
    threads.reset(reset, reset.parameters[0])
    return module
