"""The buffer pool, which reuses blocks so that a call touches no new pages."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from xdsl_streamhal.codegen.cpu.llvm.builder import Module, Value
from xdsl_streamhal.codegen.cpu.llvm.processor import Processor
from xdsl_streamhal.codegen.cpu.llvm.types import I1, I32, I64, PTR, VOID
from xdsl_streamhal.codegen.cpu.runtime.memory import CAPACITY, HEADER_BYTES, NEXT, RUNTIME, SIZE_CLASS, START

# The words of the pool, which end with one free list for each size class.
_LOCK, _IDLE_BYTES, _FREE_LISTS = range(3)
_CLASSES_PER_DOUBLING = 4
_LARGEST_POWER = 46
_SIZE_CLASSES = _CLASSES_PER_DOUBLING * (_LARGEST_POWER + 1)

_MAX_IDLE_BYTES = 1 << 30
_HUGE_PAGE_BYTES = 2 << 20
_MADV_HUGEPAGE = 14
# Large numpy arrays begin at a page's start. A store just ahead of a load, modulo the page size, would stall the load.
_LARGE_BLOCK_LEAD = 2048


class SystemMemory:
    """Where blocks come from, and go back to."""

    def __init__(self, processor: Processor) -> None:
        self._processor = processor

    def obtain(self, runtime: Value, capacity: Value) -> Value:
        """A block, or null."""
        function, large = runtime.function, capacity >= _HUGE_PAGE_BYTES
        lead = large.select(_LARGE_BLOCK_LEAD, HEADER_BYTES)
        found, block = function.stack(PTR), function.variable(runtime.like(0))
        error = function.call("posix_memalign", I32, found, large.select(_HUGE_PAGE_BYTES, 64), capacity + lead)
        with function.when(error.equals(0)):
            start = found.load(PTR)
            if self._processor.is_linux:
                with function.when(large):
                    function.call("madvise", I32, start, capacity, function.constant(_MADV_HUGEPAGE, I32))
            block.set(start.offset(lead - HEADER_BYTES))
            block.get().word(START).store(start)
        return block.get()

    def give_back(self, runtime: Value, block: Value) -> None:
        runtime.function.call("free", VOID, block.word(START).load(PTR))


class BufferPool:
    """Writes the pool's functions into the runtime's module. Its state is the runtime's words from `first_word` on."""

    WORDS = _FREE_LISTS + _SIZE_CLASSES

    def __init__(self, module: Module, system: SystemMemory, first_word: int) -> None:
        self._module, self._system, self._first_word = module, system, first_word
        self._define_obtain()
        self._define_trim()

    def reset_after_fork(self, runtime: Value) -> None:
        """A thread that the child does not have may have been changing the lists."""
        function, state = runtime.function, runtime.word(self._first_word)
        with function.when(state.word(_LOCK).load().differs(0)):
            function.set_bytes(state, 0, 8 * self.WORDS)

    @contextmanager
    def locked(self, runtime: Value) -> Iterator[Value]:
        function, state = runtime.function, runtime.word(self._first_word)
        with function.repeat() as acquired:
            function.jump_if(state.word(_LOCK).update_atomic("xchg", 1).equals(0), acquired)
            function.call("sched_yield", I32)
        yield state
        state.word(_LOCK).store_atomic(0, "release")

    def obtain(self, runtime: Value, size: Value) -> Value:
        return runtime.function.call("pooled_block", PTR, runtime, size)

    def trim(self, runtime: Value) -> None:
        """Gives all idle blocks back to the system."""
        runtime.function.call("streamhal_trim", VOID, runtime)

    def recycle(self, block: Value) -> None:
        runtime = block.word(RUNTIME).load(PTR)
        with self.locked(runtime) as state:
            head = state.word(block.word(SIZE_CLASS).load() + _FREE_LISTS)
            block.word(NEXT).store(head.load(PTR))
            head.store(block)
            idle = state.word(_IDLE_BYTES).load() + block.word(CAPACITY).load()
            state.word(_IDLE_BYTES).store(idle)
        with block.function.when(idle > _MAX_IDLE_BYTES):
            self.trim(runtime)

    def _define_obtain(self) -> None:
        function = self._module.function("pooled_block", PTR, PTR, I64)
        runtime, size = function.parameters
        function.return_if(size.compare("ugt", 1 << _LARGEST_POWER), 0)
        last_byte = (size - 1).max(HEADER_BYTES)
        power = 63 - function.call("llvm.ctlz.i64", I64, last_byte, function.constant(0, I1))
        quarters = last_byte >> (power - 2)
        size_class, capacity = power * _CLASSES_PER_DOUBLING + (quarters - 4), (quarters + 1) << (power - 2)
        with self.locked(runtime) as state:
            head = state.word(size_class + _FREE_LISTS)
            block = head.load(PTR)
            with function.when(block.differs(0)):
                head.store(block.word(NEXT).load(PTR))
                state.word(_IDLE_BYTES).store(state.word(_IDLE_BYTES).load() - capacity)
        function.return_if(block.differs(0), block)
        # The idle blocks may be what the system lacks.
        with function.loop(0, 2):
            block = self._system.obtain(runtime, capacity)
            with function.when(block.differs(0)):
                block.word(SIZE_CLASS).store(size_class)
                block.word(CAPACITY).store(capacity)
                function.return_(block)
            self.trim(runtime)
        function.return_(0)

    def _define_trim(self) -> None:
        function = self._module.function("streamhal_trim", VOID, PTR, exported=True)
        (runtime,) = function.parameters
        with self.locked(runtime) as state:
            with function.loop(_FREE_LISTS, self.WORDS) as index, function.repeat() as emptied:
                block = state.word(index).load(PTR)
                function.jump_if(block.equals(0), emptied)
                state.word(index).store(block.word(NEXT).load(PTR))
                self._system.give_back(runtime, block)
            state.word(_IDLE_BYTES).store(0)
