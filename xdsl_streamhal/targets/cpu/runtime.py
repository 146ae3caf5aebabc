"""The runtime with the bridge as machine code, and the handles through which Python calls it."""

from __future__ import annotations

import os
from ctypes import PYFUNCTYPE, c_int32, c_int64, c_void_p, py_object
from functools import cache, partial
from typing import Any

from xdsl_streamhal.codegen.artifact import Code
from xdsl_streamhal.codegen.cpu import Process
from xdsl_streamhal.codegen.cpu.llvm import engine
from xdsl_streamhal.codegen.cpu.llvm.builder import Module
from xdsl_streamhal.codegen.cpu.llvm.processor import this_processor
from xdsl_streamhal.codegen.cpu.runtime.library import runtime_module
from xdsl_streamhal.forks import fork_waits
from xdsl_streamhal.targets.cpu import bridge, linker
from xdsl_streamhal.targets.cpu.linker import Library


class Runtime:
    """One for the process. Its functions are called with the interpreter lock held, and may raise."""

    def __init__(self) -> None:
        self.processor = this_processor()
        module = runtime_module(self.processor)
        bridge.Bridge(module)
        code = engine.object_code(module, self.processor, optimize=not Process.is_short_lived)
        self._symbols: dict[str, int] = {}
        self._library = self.link(code)
        self._library.keep_forever()
        self._symbols |= {name: self._library.address(name) for name in module.exports}

        reset = partial(self._function("reset", c_void_p, c_int64), self.processor.threads)
        self.state: int = reset()
        os.register_at_fork(after_in_child=reset)

        self.invoke = self._function("invoke", c_int32, c_void_p, c_void_p, c_void_p)
        self.hold = partial(self._function("hold", c_void_p, c_void_p, py_object), self.state)
        self.release = self._function("release", None, c_void_p)
        self.trim = partial(self._function("trim", None, c_void_p), self.state)
        self.drop_kept = self._function("drop_kept", None, c_void_p)
        self.new_array = self._function(
            "new_array", py_object, c_void_p, c_void_p, py_object, c_int64, c_void_p, c_int64
        )

    def link(self, code: Code, **replacements: int) -> Library:
        """For code that may call the runtime, Python and numpy."""
        return linker.link(code, self._symbols | bridge.imported_symbols(code) | replacements)

    def load(self, module: Module) -> Library:
        return self.link(engine.object_code(module, this_processor()))

    def _function(self, name: str, result: Any, *parameters: Any) -> Any:
        return PYFUNCTYPE(result, *parameters)(self._symbols[f"streamhal_{name}"])


def the_runtime() -> Runtime:
    with fork_waits:
        return _the_runtime()


_the_runtime = cache(Runtime)
