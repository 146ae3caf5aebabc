"""The runtime as machine code, and the handles through which Python calls it."""

from __future__ import annotations

import os
from ctypes import PYFUNCTYPE, c_int32, c_int64, c_void_p, py_object
from functools import cache, partial
from typing import Any

from xdsl_streamhal.codegen.cpu import Process
from xdsl_streamhal.codegen.cpu.llvm import engine
from xdsl_streamhal.codegen.cpu.llvm.builder import Module
from xdsl_streamhal.codegen.cpu.llvm.processor import Processor, this_processor
from xdsl_streamhal.codegen.cpu.llvm.types import I64, PTR, VOID
from xdsl_streamhal.codegen.cpu.runtime import python
from xdsl_streamhal.codegen.cpu.runtime.memory import BufferPool
from xdsl_streamhal.codegen.cpu.runtime.threads import ThreadPool
from xdsl_streamhal.codegen.cpu.runtime.transfers import define_transfers
from xdsl_streamhal.forks import fork_waits


def runtime_module(processor: Processor) -> Module:
    module = Module()
    buffers, threads, bridge = BufferPool(module), ThreadPool(module, processor), python.Bridge(module)
    define_transfers(module)
    reset = module.function("streamhal_reset", VOID, I64, PTR, exported=True)
    thread_count, array_type = reset.parameters
    buffers.reset_after_fork(reset)
    threads.reset(reset, thread_count)
    bridge.reset(reset, array_type)
    return module


class Runtime:
    """One for the process. Its functions are called with the interpreter lock held, and may raise."""

    def __init__(self) -> None:
        self.processor = this_processor()
        module = runtime_module(self.processor)
        self._symbols = python.imported_symbols(module)
        self._library = engine.load(module, self._symbols, optimize=not Process.is_short_lived)
        self._library.keep_forever()
        self._symbols |= {name: self._library.address(name) for name in module.exports}

        self.invoke = self._function("invoke", c_int32, c_void_p, c_void_p, c_void_p)
        self.allocate = self._function("allocate", c_void_p, c_int64)
        self.hold = self._function("hold", c_void_p, py_object)
        self.release = self._function("release", None, c_void_p)
        self.trim = self._function("trim", None)
        self.drop_kept = self._function("drop_kept", None, c_void_p)
        self.new_array = self._function(
            "new_array", py_object, c_void_p, c_void_p, py_object, c_int64, c_void_p, c_int64
        )

        reset = partial(
            self._function("reset", None, c_int64, c_void_p), self.processor.threads, python.ARRAY_TYPE_ADDRESS
        )
        reset()
        os.register_at_fork(after_in_child=reset)

    def load(self, module: Module) -> engine.Library:
        """Compiles a module that may call the runtime."""
        return engine.load(module, self._symbols | python.imported_symbols(module))

    def _function(self, name: str, result: Any, *parameters: Any) -> Any:
        return PYFUNCTYPE(result, *parameters)(self._symbols[f"streamhal_{name}"])


def the_runtime() -> Runtime:
    with fork_waits:
        return _the_runtime()


_the_runtime = cache(Runtime)
