"""The whole runtime as one module. It needs the C library, POSIX threads and the `hooks`."""

from __future__ import annotations

from xdsl_streamhal.codegen.cpu.llvm.builder import Module
from xdsl_streamhal.codegen.cpu.llvm.processor import Processor
from xdsl_streamhal.codegen.cpu.llvm.types import I64, PTR
from xdsl_streamhal.codegen.cpu.runtime.memory import define_blocks, define_kept_lists
from xdsl_streamhal.codegen.cpu.runtime.pool import BufferPool, SystemMemory
from xdsl_streamhal.codegen.cpu.runtime.threads import ThreadPool
from xdsl_streamhal.codegen.cpu.runtime.transfers import define_transfers


def runtime_module(processor: Processor) -> Module:
    """`streamhal_reset(threads)` gives the runtime's state. It must be called first, and again in a forked child."""
    module = Module()
    threads = ThreadPool(module, processor, first_word=0)
    buffers = BufferPool(module, SystemMemory(processor), first_word=ThreadPool.WORDS)
    define_blocks(module, buffers.obtain, buffers.recycle)
    define_kept_lists(module, buffers.locked)
    define_transfers(module)
    reset = module.function("streamhal_reset", PTR, I64, exported=True)
    runtime = reset.address_of(module.zeroed_words(ThreadPool.WORDS + BufferPool.WORDS))
    buffers.reset_after_fork(runtime)
    threads.reset(runtime, reset.parameters[0])
    reset.return_(runtime)
    return module
