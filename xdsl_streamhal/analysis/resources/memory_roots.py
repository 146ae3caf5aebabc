"""Which allocations, globals or arguments a memref may be a view of."""

from __future__ import annotations

from typing import NamedTuple

from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import MemRefType, SymbolRefAttr, UnrankedMemRefType
from xdsl.ir import Attribute, Block, Operation, SSAValue

from xdsl_streamhal.upstream.gpu import is_workgroup_memory

VIEWS = frozenset(
    f"memref.{name}"
    for name in (
        "assume_alignment",
        "cast",
        "collapse_shape",
        "expand_shape",
        "memory_space_cast",
        "reinterpret_cast",
        "subview",
        "view",
    )
)
READS = frozenset({"memref.load", "vector.gather", "vector.load", "vector.maskedload", "vector.transfer_read"})
WRITES = frozenset({"memref.store", "vector.maskedstore", "vector.scatter", "vector.store", "vector.transfer_write"})


class Root(NamedTuple):
    """Memory that shares no element with that of another root."""

    source: SSAValue | SymbolRefAttr | None
    """An allocation or an argument, the name of a global, or None for memory that may be any other root's."""
    space: str

    @staticmethod
    def of(source: SSAValue | SymbolRefAttr | None, type_: Attribute) -> Root:
        is_allocated = isinstance(source, SSAValue) and isinstance(source.owner, memref.AllocOp | memref.AllocaOp)
        return Root(source, "workgroup" if is_workgroup_memory(type_) else "private" if is_allocated else "global")


def is_memref(value: SSAValue) -> bool:
    return isinstance(value.type, MemRefType | UnrankedMemRefType)


def roots_of(memory: SSAValue) -> set[Root]:
    """Follows views, selects and control flow, up to the arguments of the function."""
    roots, seen, pending = set[Root](), {memory}, [memory]
    while pending:
        if isinstance(origin := _origin(pending.pop()), Root):
            roots.add(origin)
        else:
            pending += set(origin) - seen
            seen.update(origin)
    return roots


def _origin(value: SSAValue) -> Root | list[SSAValue]:
    """The root that the value is, or the values that it may stand for."""
    block = value.owner if isinstance(value.owner, Block) else None
    op = block.parent_op() if block else value.owner
    assert isinstance(op, Operation)
    is_function = op.get_attr_or_prop("function_type") is not None
    if isinstance(op, memref.AllocOp | memref.AllocaOp) or (is_function and block is op.regions[0].first_block):
        return Root.of(value, value.type)
    if isinstance(op, memref.GetGlobalOp):
        return Root.of(op.name_, value.type)
    if op.name in VIEWS:
        return [op.operands[0]]
    if is_function or isinstance(op, arith.SelectOp) or op.name.startswith("scf."):
        ends = [each.last_op for region in op.regions for each in region.blocks if each.last_op]
        if handed_on := [each for giver in (op, *ends) for each in giver.operands if each.type == value.type]:
            return handed_on
    return Root.of(None, value.type)


def is_only_read(memory: SSAValue) -> bool:
    """Whether nothing can write through the memref or a view of it."""
    return all(
        user.name in READS or user.name == "memref.dim" or (user.name in VIEWS and all(map(is_only_read, user.results)))
        for user in (use.operation for use in memory.uses)
    )


def may_be_private(memory: SSAValue) -> bool:
    """Whether each thread that runs the kernel may have its own copy of the memory."""
    return is_memref(memory) and any(root.space == "private" for root in roots_of(memory))
