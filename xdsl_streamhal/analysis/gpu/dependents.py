"""The ops that cannot run before a load has its value."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.dialects import memref
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.traits import IsTerminator

from xdsl_streamhal.upstream.gpu import is_workgroup_memory


def _private_memory_of(op: Operation) -> Iterator[SSAValue]:
    for value in op.operands:
        while isinstance(value, OpResult) and isinstance(value.type, MemRefType):
            if isinstance(value.op, memref.AllocaOp) and not is_workgroup_memory(value.type):
                yield value
            if not value.op.operands:
                break
            value = value.op.operands[0]


def _reached_by(op: Operation) -> list[SSAValue]:
    holder = op.parent_op() if op.has_trait(IsTerminator) else op
    assert holder is not None
    arguments = [each for region in holder.regions for block in region.blocks for each in block.args]
    return [*holder.results, *arguments, *_private_memory_of(op)]


def dependent_shared_accesses(load: Operation) -> set[Operation]:
    """The accesses to workgroup memory that take what the op loads, by way of values, loops and private memory."""
    reached, pending = {load}, [load]
    while pending:
        users = {use.operation for value in _reached_by(pending.pop()) for use in value.uses} - reached
        reached |= users
        pending += users
    return {op for op in reached if any(map(is_workgroup_memory, op.operand_types))}
