"""The ops that cannot run before a load has its value."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from xdsl.dialects import memref, scf
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Block, BlockArgument, Operation, OpResult, SSAValue, Use

from xdsl_streamhal.analysis.resources.uses import successors_of
from xdsl_streamhal.dialects import amdgpu, iree_codegen, nvgpu
from xdsl_streamhal.upstream.gpu import is_workgroup_memory

_MATRIX_OPS = (amdgpu.MfmaOp.name, nvgpu.MmaSyncOp.name, iree_codegen.InnerTiledOp.name)


def _private_memory_of(op: Operation) -> Iterator[SSAValue]:
    for value in op.operands:
        while isinstance(value, OpResult) and isinstance(value.type, MemRefType):
            if isinstance(value.op, memref.AllocaOp) and not is_workgroup_memory(value.type):
                yield value
            if not value.op.operands:
                break
            value = value.op.operands[0]


def _loop_closed_by(op: Operation) -> Sequence[Block]:
    if isinstance(op, scf.YieldOp) and isinstance(loop := op.parent_op(), scf.ForOp | scf.WhileOp):
        return [block for region in loop.regions for block in region.blocks]
    if op.successors and op.parent and (region := op.parent_region()):
        first, last = min(map(region.get_block_index, op.successors)), region.get_block_index(op.parent)
        return list(region.blocks)[first : last + 1]
    return ()


def _is_within(op: Operation, blocks: Sequence[Block]) -> bool:
    return any(block.is_ancestor(op) for block in blocks)


def _uses_after(use: Use, load: Operation) -> list[Use]:
    op, values = use.operation, successors_of(use)
    values = [*op.results, *_private_memory_of(op)] if values is None else values
    # An iteration that takes what the one before it loaded may leave its own load in flight.
    too_early = loop if _is_within(load, loop := _loop_closed_by(op)) else ()
    return [each for value in values for each in value.uses if not _is_within(each.operation, too_early)]


def _accumulates(use: Use) -> bool:
    return isinstance(use.operation.operands[use.index], BlockArgument) and successors_of(use) is None


def shared_uses_of(load: Operation) -> list[Operation]:
    """The accesses to workgroup memory and the matrix instructions that take what the op loads, however indirectly.

    Those of a loop that computes with it count too: an accumulator is there from the first iteration on.
    """
    reached = set(pending := [use for value in (*load.results, *_private_memory_of(load)) for use in value.uses])
    while pending:
        uses = set(_uses_after(pending.pop(), load)) - reached
        reached |= uses
        pending += uses
    bodies = {block for use in reached if _accumulates(use) and (block := use.operation.parent)}
    ops = {load, *(use.operation for use in reached), *(op for block in bodies for op in block.ops)}
    return [op for op in ops if op.name in _MATRIX_OPS or any(map(is_workgroup_memory, op.operand_types))]
