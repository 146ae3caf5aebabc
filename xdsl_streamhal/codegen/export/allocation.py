"""Where an instance's memory comes from: the caller's arena, the caller's allocator, or the C library."""

from __future__ import annotations

from enum import IntEnum, auto

from xdsl_streamhal.codegen.cpu.llvm.builder import Module, Value
from xdsl_streamhal.codegen.cpu.llvm.processor import Processor
from xdsl_streamhal.codegen.cpu.llvm.types import I1, I64, PTR, VOID
from xdsl_streamhal.codegen.cpu.runtime.memory import CAPACITY, HEADER_BYTES, REFERENCES, RUNTIME, START, define_blocks
from xdsl_streamhal.codegen.cpu.runtime.pool import BufferPool, SystemMemory
from xdsl_streamhal.data.allocation import ALIGNMENT


class Field(IntEnum):
    """The first words of an instance, which is also the state of its runtime."""

    FAILURE = 0
    """Zero. What a failed `create` gives is the text of its error instead."""
    ARENA = auto()
    ARENA_TOP = auto()
    ARENA_END = auto()
    ALLOCATE = auto()
    DEALLOCATE = auto()
    ALLOCATOR_CONTEXT = auto()
    OWN_MEMORY = auto()
    RAN_OUT = auto()
    """Whether an allocation has failed during this call."""


def block_bytes(size: int) -> int:
    """What an allocation takes of an arena."""
    return (size + HEADER_BYTES + ALIGNMENT - 1) & -ALIGNMENT


def aligned_up(pointer: Value) -> Value:
    return pointer.offset(-pointer.cast("ptrtoint", I64) & ALIGNMENT - 1)


class _AllocatorMemory(SystemMemory):
    def __init__(self, processor: Processor) -> None:
        super().__init__(processor)
        self._has_pages, self._size_type = processor.has_system, processor.size_type

    def obtain(self, runtime: Value, capacity: Value) -> Value:
        function, allocate = runtime.function, runtime.word(Field.ALLOCATE).load(PTR)
        block, done = function.variable(runtime.like(0)), function.label()
        if self._has_pages:
            with function.when(allocate.equals(function.address_of("@default_allocate"))):
                block.set(super().obtain(runtime, capacity))
                function.jump(done)
        size = (capacity + (HEADER_BYTES + ALIGNMENT - 1)).resize(self._size_type)
        start = function.call(allocate, PTR, runtime.word(Field.ALLOCATOR_CONTEXT).load(PTR), size)
        with function.when(start.differs(0)):
            block.set(aligned_up(start))
            block.get().word(START).store(start)
        function.place(done)
        return block.get()

    def give_back(self, runtime: Value, block: Value) -> None:
        deallocate(runtime, block.word(START).load(PTR))


def deallocate(runtime: Value, memory: Value) -> None:
    function, context = runtime.word(Field.DEALLOCATE).load(PTR), runtime.word(Field.ALLOCATOR_CONTEXT).load(PTR)
    runtime.function.call(function, VOID, context, memory)


class InstanceMemory:
    """Writes the runtime's functions for blocks. A microcontroller has no memory to spare for a pool."""

    def __init__(self, module: Module, processor: Processor, first_word: int) -> None:
        self._module, self._processor, self._allocator = module, processor, _AllocatorMemory(processor)
        self._pool = BufferPool(module, self._allocator, first_word) if processor.has_system else None
        self.words = BufferPool.WORDS if self._pool else 0
        function = module.function("default_allocate", PTR, PTR, processor.size_type)
        function.return_(function.call("malloc", PTR, function.parameters[1]))
        function = module.function("default_deallocate", VOID, PTR, PTR)
        function.call("free", VOID, function.parameters[1])
        self._define_arena_block()
        define_blocks(module, self._obtain, self._recycle)

    def trim(self, runtime: Value) -> None:
        if self._pool:
            self._pool.trim(runtime)

    def _obtain(self, runtime: Value, size: Value) -> Value:
        function, has_arena = runtime.function, runtime.word(Field.ARENA).load(PTR).differs(0)
        block = function.variable(runtime.like(0))
        with function.when(size.compare("ult", 1 << self._processor.size_type.bits - 2)):
            with function.when(has_arena):
                block.set(function.call("arena_block", PTR, runtime, size.resize(self._processor.size_type)))
            with function.when(~has_arena):
                block.set((self._pool or self._allocator).obtain(runtime, size))
        with function.when(block.get().equals(0)):
            runtime.word(Field.RAN_OUT).store(function.constant(1, I1))
        return block.get()

    def _recycle(self, block: Value) -> None:
        """In an arena, a block without references is free."""
        runtime = block.word(RUNTIME).load(PTR)
        with block.function.when(runtime.word(Field.ARENA).load(PTR).equals(0)):
            if self._pool:
                self._pool.recycle(block)
            else:
                self._allocator.give_back(runtime, block)

    def _define_arena_block(self) -> None:
        """The blocks lie end to end. It takes a free one of the very size, or else the top, or else any gap.

        So a new block is made only while all of its size are in use, which is what `budget` counts on.
        """
        size_type = self._processor.size_type
        function = self._module.function("arena_block", PTR, PTR, size_type)
        runtime, size = function.parameters
        needed = (size + (HEADER_BYTES + ALIGNMENT - 1)) & -ALIGNMENT
        start, top, end = (
            runtime.word(each).load(size_type) for each in (Field.ARENA, Field.ARENA_TOP, Field.ARENA_END)
        )
        cursor, free_from = function.variable(start), function.variable(start)
        exact, gap, gap_end = (function.variable(end) for _ in range(3))

        def header(address: Value) -> Value:
            return address.cast("inttoptr", PTR)

        def take(address: Value) -> None:
            header(address).word(CAPACITY).store(needed)
            function.return_(header(address))

        with function.repeat() as walked:
            block = cursor.get()
            function.jump_if(block.equals(top), walked)
            capacity = header(block).word(CAPACITY).load(size_type)
            cursor.set(block + capacity)
            is_free = header(block).word(REFERENCES).load().equals(0)
            free_from.set(is_free.select(free_from.get(), cursor.get()))
            exact.set((is_free & capacity.equals(needed) & exact.get().equals(end)).select(block, exact.get()))
            with function.when(gap.get().equals(end) & needed.compare("ule", cursor.get() - free_from.get())):
                gap.set(free_from.get())
                gap_end.set(cursor.get())
        top = free_from.get()
        runtime.word(Field.ARENA_TOP).store(top)
        function.return_if(exact.get().compare("ult", top), header(exact.get()))
        with function.when(needed.compare("ule", end - top)):
            runtime.word(Field.ARENA_TOP).store(top + needed)
            take(top)
        function.return_if(top.compare("ule", gap.get()), 0)
        rest = gap.get() + needed
        with function.when(rest.differs(gap_end.get())):
            header(rest).word(REFERENCES).store(0)
            header(rest).word(CAPACITY).store(gap_end.get() - rest)
        take(gap.get())
