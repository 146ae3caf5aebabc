"""The buffer pool: counted, aligned blocks, whose memory is reused so that a call touches no new pages."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from xdsl_streamhal.codegen.cpu.llvm.builder import Function, Module, Operand, Value
from xdsl_streamhal.codegen.cpu.llvm.processor import Processor
from xdsl_streamhal.codegen.cpu.llvm.types import I1, I32, I64, PTR, VOID
from xdsl_streamhal.codegen.cpu.runtime import hooks

HEADER_BYTES = 64
"""A block's data follows its header, and is aligned to this."""

# The words of a header. KEEPER is a foreign object that the block keeps alive; NEXT and KEY link it into a list.
REFERENCES, KEEPER, _SIZE_CLASS, _CAPACITY, _START, _NEXT, _KEY = range(7)

# The words of the pool, which end with one free list for each size class.
_LOCK, _IDLE_BYTES, _FREE_LISTS = range(3)
_CLASSES_PER_DOUBLING = 4
_LARGEST_POWER = 46
_SIZE_CLASSES = _CLASSES_PER_DOUBLING * (_LARGEST_POWER + 1)

_MAX_IDLE_BYTES = 1 << 30
_MAX_KEPT_PER_LIST = 256
_HUGE_PAGE_BYTES = 2 << 20
_MADV_HUGEPAGE = 14
# Large numpy arrays begin at a page's start. A store just ahead of a load, modulo the page size, would stall the load.
_LARGE_BLOCK_LEAD = 2048


def allocate(function: Function, size: Operand) -> Value:
    """A block with one reference, or null."""
    return function.call("streamhal_allocate", PTR, size)


def data_of(block: Value) -> Value:
    return block.offset(HEADER_BYTES)


def retain(block: Value) -> None:
    block.function.call("streamhal_retain", VOID, block)


def release(block: Value) -> None:
    block.function.call("streamhal_release", VOID, block)


def find_kept(head: Value, key: Value) -> Value:
    """The block that the list holds under this key, or null."""
    return head.function.call("streamhal_find_kept", PTR, head, key)


def has_room(head: Value) -> Value:
    return head.word(1).load_atomic() < _MAX_KEPT_PER_LIST


def keep(head: Value, key: Value, block: Value) -> None:
    """Hands the block over to a list, whose head is two words: the first block and the count."""
    head.function.call("streamhal_keep", VOID, head, key, block)


class BufferPool:
    """Writes the pool's functions into the runtime's module."""

    def __init__(self, module: Module, processor: Processor) -> None:
        self._module, self._processor = module, processor
        self._state = module.zeroed_words(_FREE_LISTS + _SIZE_CLASSES)
        self._define_allocate()
        self._define_fresh_block()
        self._define_retain()
        self._define_release()
        self._define_trim()
        self._define_kept_lists()

    def reset_after_fork(self, function: Function) -> None:
        """A thread that the child does not have may have been changing the lists."""
        state = function.address_of(self._state)
        with function.when(state.word(_LOCK).load().differs(0)):
            function.set_bytes(state, 0, 8 * (_FREE_LISTS + _SIZE_CLASSES))

    @contextmanager
    def _locked(self, function: Function) -> Iterator[Value]:
        state = function.address_of(self._state)
        with function.repeat() as acquired:
            function.jump_if(state.word(_LOCK).update_atomic("xchg", 1).equals(0), acquired)
            function.call("sched_yield", I32)
        yield state
        state.word(_LOCK).store_atomic(0, "release")

    def _define_allocate(self) -> None:
        function = self._module.function("streamhal_allocate", PTR, I64, exported=True)
        (size,) = function.parameters
        function.return_if(size.compare("ugt", 1 << _LARGEST_POWER), 0)
        last_byte = (size - 1).max(HEADER_BYTES)
        power = 63 - function.call("llvm.ctlz.i64", I64, last_byte, function.constant(0, I1))
        quarters = last_byte >> (power - 2)
        size_class, capacity = power * _CLASSES_PER_DOUBLING + (quarters - 4), (quarters + 1) << (power - 2)
        with self._locked(function) as state:
            head = state.word(size_class + _FREE_LISTS)
            block = head.load(PTR)
            with function.when(block.differs(0)):
                head.store(block.word(_NEXT).load(PTR))
                state.word(_IDLE_BYTES).store(state.word(_IDLE_BYTES).load() - capacity)
        with function.when(block.equals(0)):
            function.return_(function.call("fresh_block", PTR, size_class, capacity))
        block.word(REFERENCES).store(1)
        function.return_(block)

    def _define_fresh_block(self) -> None:
        function = self._module.function("fresh_block", PTR, I64, I64)
        size_class, capacity = function.parameters
        large = capacity >= _HUGE_PAGE_BYTES
        lead = large.select(_LARGE_BLOCK_LEAD, HEADER_BYTES)
        found = function.stack(PTR)
        error = function.call("posix_memalign", I32, found, large.select(_HUGE_PAGE_BYTES, 64), capacity + lead)
        function.return_if(error.differs(0), 0)
        start = found.load(PTR)
        if self._processor.is_linux:
            with function.when(large):
                function.call("madvise", I32, start, capacity, function.constant(_MADV_HUGEPAGE, I32))
        block = start.offset(lead - HEADER_BYTES)
        header = {REFERENCES: 1, KEEPER: 0, _SIZE_CLASS: size_class, _CAPACITY: capacity, _START: start}
        for word, value in header.items():
            block.word(word).store(value)
        function.return_(block)

    def _define_retain(self) -> None:
        function = self._module.function("streamhal_retain", VOID, PTR, exported=True)
        (block,) = function.parameters
        with function.when(block.differs(0)):
            block.word(REFERENCES).update_atomic("add", 1)

    def _define_release(self) -> None:
        function = self._module.function("streamhal_release", VOID, PTR, exported=True)
        (block,) = function.parameters
        function.return_if(block.equals(0))
        function.return_if(block.word(REFERENCES).update_atomic("sub", 1).differs(1))
        keeper = block.word(KEEPER).load(PTR)
        with function.when(keeper.differs(0)):
            block.word(KEEPER).store(0)
            hooks.drop(keeper)
        with self._locked(function) as state:
            head = state.word(block.word(_SIZE_CLASS).load() + _FREE_LISTS)
            block.word(_NEXT).store(head.load(PTR))
            head.store(block)
            idle = state.word(_IDLE_BYTES).load() + block.word(_CAPACITY).load()
            state.word(_IDLE_BYTES).store(idle)
        with function.when(idle > _MAX_IDLE_BYTES):
            function.call("streamhal_trim", VOID)

    def _define_trim(self) -> None:
        """Gives all idle blocks back to the system."""
        function = self._module.function("streamhal_trim", VOID, exported=True)
        with self._locked(function) as state:
            with function.loop(_FREE_LISTS, _FREE_LISTS + _SIZE_CLASSES) as index, function.repeat() as emptied:
                block = state.word(index).load(PTR)
                function.jump_if(block.equals(0), emptied)
                state.word(index).store(block.word(_NEXT).load(PTR))
                function.call("free", VOID, block.word(_START).load(PTR))
            state.word(_IDLE_BYTES).store(0)

    def _define_kept_lists(self) -> None:
        function = self._module.function("streamhal_find_kept", PTR, PTR, PTR, exported=True)
        head, key = function.parameters
        cursor = function.variable(head.load_atomic(PTR))
        with function.repeat():
            block = cursor.get()
            function.return_if(block.equals(0), 0)
            function.return_if(block.word(_KEY).load(PTR).equals(key), block)
            cursor.set(block.word(_NEXT).load(PTR))

        function = self._module.function("streamhal_keep", VOID, PTR, PTR, PTR, exported=True)
        head, key, block = function.parameters
        block.word(_KEY).store(key)
        with self._locked(function):
            block.word(_NEXT).store(head.load(PTR))
            head.store_atomic(block)
            head.word(1).update_atomic("add", 1)

        function = self._module.function("streamhal_drop_kept", VOID, PTR, exported=True)
        (head,) = function.parameters
        with function.repeat() as emptied:
            block = head.load(PTR)
            function.jump_if(block.equals(0), emptied)
            head.store(block.word(_NEXT).load(PTR))
            release(block)
