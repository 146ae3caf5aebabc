"""Which allocation or argument a memref is a view of."""

from __future__ import annotations

from xdsl.ir import Operation, SSAValue

from xdsl_streamhal.upstream.gpu import is_workgroup_memory

_VIEWS = frozenset(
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


def root_of(memref: SSAValue) -> SSAValue:
    while isinstance(memref.owner, Operation) and memref.owner.name in _VIEWS:
        memref = memref.owner.operands[0]
    return memref


def is_only_read(memref: SSAValue) -> bool:
    """Whether nothing can write through the memref or a view of it."""
    return all(
        user.name in READS
        or user.name == "memref.dim"
        or (user.name in _VIEWS and all(map(is_only_read, user.results)))
        for user in (use.operation for use in memref.uses)
    )


def is_private(memref: SSAValue) -> bool:
    """Whether each thread that runs the kernel has its own copy of the memory."""
    root = root_of(memref)
    is_allocated = isinstance(root.owner, Operation) and root.owner.name in ("memref.alloc", "memref.alloca")
    return is_allocated and not is_workgroup_memory(root.type)
