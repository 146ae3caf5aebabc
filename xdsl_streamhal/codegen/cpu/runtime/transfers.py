"""Large copies and fills, shared out among the threads."""

from __future__ import annotations

from xdsl_streamhal.codegen.abi import ExitStatus
from xdsl_streamhal.codegen.cpu.llvm.builder import Module, Value
from xdsl_streamhal.codegen.cpu.llvm.types import I8, I32, I64, PTR
from xdsl_streamhal.codegen.cpu.runtime.threads import run_job

SMALL_BYTES = 1 << 16
"""Up to this size the caller's own `memmove` or `memset` does."""

_BYTES_PER_NANOSECOND = 32
_PATTERN_WORDS = 8


def copy(runtime: Value, target: Value, source: Value, length: Value) -> Value:
    """The ranges may overlap. Returns a status."""
    return target.function.call("streamhal_copy", I32, runtime, target, source, length)


def fill(runtime: Value, target: Value, pattern: Value, length: Value) -> Value:
    """Repeats a 64-bit pattern. Returns a status."""
    return target.function.call("streamhal_fill", I32, runtime, target, pattern, length)


def define_transfers(module: Module) -> None:
    for name, second in (("copy", PTR), ("fill", I64)):
        task = module.function(f"{name}_part", I32, PTR, I64, I64, PTR)
        frame, begin, end, _ = task.parameters
        start, stop = begin * SMALL_BYTES, (end * SMALL_BYTES).min(frame.word(2).load())
        target, source = frame.load(PTR).offset(start), frame.word(1).load(second)
        if name == "copy":
            task.copy_bytes(target, source.offset(start), stop - start)
        else:
            _fill_part(target, source, stop - start)
        task.return_(ExitStatus.DONE)

        function = module.function(f"streamhal_{name}", I32, PTR, PTR, second, I64, exported=True)
        runtime, target, source, length = function.parameters
        if name == "copy":
            with function.when((target < source.offset(length)) & (source < target.offset(length))):
                function.copy_bytes(target, source, length)
                function.return_(ExitStatus.DONE)
        frame = function.stack(I64, 3)
        for word, value in enumerate((target, source, length)):
            frame.word(word).store(value)
        parts = (length + (SMALL_BYTES - 1)) // SMALL_BYTES
        function.return_(run_job(runtime, task, frame, parts, length // _BYTES_PER_NANOSECOND, 0))


def _fill_part(target: Value, pattern: Value, length: Value) -> None:
    function, step = target.function, 8 * _PATTERN_WORDS
    whole, words = length // step * step, pattern.broadcast(_PATTERN_WORDS)
    with function.loop(0, whole, step) as offset:
        target.offset(offset).store(words)
    with function.loop(whole, length) as offset:
        target.offset(offset).store((pattern >> (offset % 8 * 8)).resize(I8))
