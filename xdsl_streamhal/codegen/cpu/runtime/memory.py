"""Blocks of memory: aligned, and counted so that the last user frees them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from xdsl_streamhal.codegen.cpu.llvm.builder import Module, Operand, Value
from xdsl_streamhal.codegen.cpu.llvm.types import I64, PTR, VOID
from xdsl_streamhal.codegen.cpu.runtime import hooks

HEADER_BYTES = 64
"""A block's data follows its header, and is aligned to this."""

# The words of a header. KEEPER is a foreign object that the block keeps alive; NEXT and _KEY link it into a list.
REFERENCES, KEEPER, SIZE_CLASS, CAPACITY, START, NEXT, _KEY, RUNTIME = range(8)

_MAX_KEPT_PER_LIST = 256
_MIXER = 0x9E3779B97F4A7C15


def allocate(runtime: Value, size: Operand) -> Value:
    """A block with one reference, or null."""
    return runtime.function.call("streamhal_allocate", PTR, runtime, size)


def data_of(block: Value) -> Value:
    return block.offset(HEADER_BYTES)


def retain(block: Value) -> None:
    block.function.call("streamhal_retain", VOID, block)


def release(block: Value) -> None:
    block.function.call("streamhal_release", VOID, block)


def key_of(addresses: Sequence[Value]) -> Value:
    """For what is made of the constants at these addresses."""
    mixed = addresses[0]
    for address in addresses[1:]:
        mixed = (mixed ^ mixed.binary("lshr", 29)) * _MIXER + address
    return mixed.cast("inttoptr", PTR)


def find_kept(head: Value, key: Value) -> Value:
    """The block that the list holds under this key, or null."""
    return head.function.call("streamhal_find_kept", PTR, head, key)


def has_room(head: Value) -> Value:
    return head.word(1).load_atomic() < _MAX_KEPT_PER_LIST


def close_list(head: Value) -> None:
    """Leaves it no room."""
    head.word(1).store(_MAX_KEPT_PER_LIST)


def keep(head: Value, key: Value, block: Value) -> None:
    """Hands the block over to a list, whose head is two words: the first block and the count."""
    head.function.call("streamhal_keep", VOID, head, key, block)


def define_blocks(module: Module, obtain: Callable[[Value, Value], Value], recycle: Callable[[Value], None]) -> None:
    """`obtain(runtime, size)` gives a block or null, and `recycle` takes one that is no longer in use."""
    function = module.function("streamhal_allocate", PTR, PTR, I64, exported=True)
    runtime, size = function.parameters
    block = obtain(runtime, size)
    with function.when(block.differs(0)):
        for word, value in ((REFERENCES, 1), (KEEPER, 0), (RUNTIME, runtime)):
            block.word(word).store(value)
    function.return_(block)

    function = module.function("streamhal_retain", VOID, PTR, exported=True)
    (block,) = function.parameters
    with function.when(block.differs(0)):
        block.word(REFERENCES).update_atomic("add", 1)

    function = module.function("streamhal_release", VOID, PTR, exported=True)
    (block,) = function.parameters
    function.return_if(block.equals(0))
    function.return_if(block.word(REFERENCES).update_atomic("sub", 1).differs(1))
    keeper = block.word(KEEPER).load(PTR)
    with function.when(keeper.differs(0)):
        hooks.drop(keeper)
    recycle(block)


def define_kept_lists(module: Module, locked: Callable[[Value], AbstractContextManager[object]]) -> None:
    function = module.function("streamhal_find_kept", PTR, PTR, PTR, exported=True)
    head, key = function.parameters
    cursor = function.variable(head.load_atomic(PTR))
    with function.repeat():
        block = cursor.get()
        function.return_if(block.equals(0), 0)
        function.return_if(block.word(_KEY).load(PTR).equals(key), block)
        cursor.set(block.word(NEXT).load(PTR))

    function = module.function("streamhal_keep", VOID, PTR, PTR, PTR, exported=True)
    head, key, block = function.parameters
    block.word(_KEY).store(key)
    with locked(block.word(RUNTIME).load(PTR)):
        block.word(NEXT).store(head.load(PTR))
        head.store_atomic(block)
        head.word(1).update_atomic("add", 1)

    function = module.function("streamhal_drop_kept", VOID, PTR, exported=True)
    (head,) = function.parameters
    with function.repeat() as emptied:
        block = head.load(PTR)
        function.jump_if(block.equals(0), emptied)
        head.store(block.word(NEXT).load(PTR))
        release(block)
