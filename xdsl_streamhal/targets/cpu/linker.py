"""Links object code into this process."""

from __future__ import annotations

import ctypes
import hashlib
import itertools
from collections.abc import Mapping
from functools import cache
from typing import Any
from weakref import WeakValueDictionary

import llvmlite.binding as llvm

from xdsl_streamhal.codegen.artifact import Code
from xdsl_streamhal.codegen.cpu import Unsupported
from xdsl_streamhal.codegen.cpu.llvm.engine import target_machine
from xdsl_streamhal.codegen.cpu.llvm.processor import this_processor
from xdsl_streamhal.forks import fork_waits

_linked: WeakValueDictionary[bytes, Library] = WeakValueDictionary()
_library_numbers = itertools.count()


class Library:
    """Machine code, which stays in memory as long as this object lives."""

    def __init__(self, tracker: Any) -> None:
        self._tracker = tracker

    def address(self, name: str) -> int:
        return self._tracker[name]

    def keep_forever(self) -> None:
        self._tracker.detach()


def link(code: Code, symbols: Mapping[str, int]) -> Library:
    """What the code calls is looked up in `symbols`, then in the process."""
    key = hashlib.sha256(code.data + repr([*map(symbols.get, code.imports)]).encode()).digest()
    with fork_waits:
        library = _linked.get(key)
        if library is None:
            library = _linked[key] = _new_library(code, symbols)
        return library


@cache
def _linker() -> llvm.LLJIT:
    linker = llvm.create_lljit_compiler(target_machine(this_processor()), use_jit_link=True, suppress_errors=True)
    # Arrays and worker threads use the code until the process ends.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(linker))
    return linker


def _new_library(code: Code, symbols: Mapping[str, int]) -> Library:
    builder = llvm.JITLibraryBuilder().add_object_img(code.data).add_current_process()
    for name in code.imports:
        if name in symbols:
            builder.import_symbol(name, symbols[name])
    for name in code.exports:
        builder.export_symbol(name)
    try:
        return Library(builder.link(_linker(), f"library{next(_library_numbers)}"))
    except RuntimeError as error:
        raise Unsupported(f"this system cannot link the code: {error}") from error
