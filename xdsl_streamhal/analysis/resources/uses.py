"""What one op does with the memory of its operands, as its traits say. The other analyses build on this."""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Set

from xdsl.dialects.builtin import FixedBitwidthType, IndexType, TensorType, VectorType
from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue, Use
from xdsl.traits import EffectInstance, IsTerminator, MemoryEffectKind, get_effects

from xdsl_streamhal.analysis.resources.stock_ops import MISSING_TRAITS, receivers, trait_of
from xdsl_streamhal.dialects import stream
from xdsl_streamhal.dialects.common.effects import OUTSIDE, AllocatesResults, FieldEffect
from xdsl_streamhal.dialects.common.operation import IreeOp
from xdsl_streamhal.dialects.common.traits import CapturesOperands, SharesConstant, Views, values_in


def has_memory(value: SSAValue) -> bool:
    is_plain = isinstance(value.type, FixedBitwidthType | IndexType | TensorType | VectorType)
    return not is_plain and value.type.name not in ("complex", "stream.timepoint", "hal.fence", "hal.device")


def effects_of(op: Operation) -> Set[EffectInstance] | None:
    """None if they are not known. What a region does with its arguments does not show here."""
    if missing := [each for each in MISSING_TRAITS.get(op.name, ()) if isinstance(each, FieldEffect)]:
        return {effect for each in missing for effect in each.effects_on(op)}
    return None if op.regions else get_effects(op)


def _may_have(kind: MemoryEffectKind, op: Operation, operand: SSAValue) -> bool:
    effects = effects_of(op)
    return effects is None or any(
        each.kind is kind and each.resource is not OUTSIDE and each.value in (None, operand) for each in effects
    )


def may_read(op: Operation, operand: SSAValue) -> bool:
    return _may_have(MemoryEffectKind.READ, op, operand)


def may_write(op: Operation, operand: SSAValue) -> bool:
    """Where resources are values, an op writes to its tied result and not to the operand."""
    return _may_have(MemoryEffectKind.WRITE, op, operand)


def viewed_by(result: OpResult) -> Sequence[SSAValue]:
    """The operands whose memory the result may be, in whole or in part."""
    op = result.op
    if not has_memory(result):
        return ()
    if (views := trait_of(op, Views)) is not None:
        viewed = values_in(op, views.field)
        return viewed if len(viewed) == 1 else [viewed[result.index]]
    # An op without effects cannot make memory: it is a cast, a view or a choice.
    return [*filter(has_memory, op.operands)] if effects_of(op) == set() else ()


def views_of(use: Use) -> list[OpResult]:
    """The results that may be the memory of the operand."""
    operand = use.operation.operands[use.index]
    return [result for result in use.operation.results if operand in viewed_by(result)]


def successors_of(use: Use) -> list[SSAValue] | None:
    """The values that control flow makes of an operand, or None if the op is no control flow."""
    op = use.operation
    if (captures := op.get_trait(CapturesOperands)) is not None:
        return [*op.regions[0].block.args[: len(values_in(op, captures.field))][use.index : use.index + 1]]
    if isinstance(op, stream.YieldOp) and (parent := op.parent_op()) is not None:
        return [*parent.results[: len(op.resource_operands)][use.index : use.index + 1]]
    if (lists := receivers(op)) is None:
        return None
    from_end = len(op.operands) - use.index
    return [values[-from_end] for values in lists if from_end <= len(values)]


def _givers(value: SSAValue) -> Iterator[Operation]:
    """The ops whose operands control flow may turn into this value."""
    if isinstance(value, BlockArgument) and value.block.prev_block is not None:
        yield from (use.operation for use in value.block.uses)
    elif (owner := value.owner if isinstance(value.owner, Operation) else value.owner.parent_op()) and owner.regions:
        ends = (block.last_op for region in owner.regions for block in region.blocks)
        yield from (owner, *(end for end in ends if end is not None and end.has_trait(IsTerminator)))


def givers_of(value: SSAValue) -> list[Use]:
    """The operands that control flow may turn into this value."""
    uses = (Use(op, index) for op in _givers(value) for index in range(len(op.operands)))
    return [use for use in uses if value in (successors_of(use) or ())]


def sources_of(value: SSAValue) -> Sequence[SSAValue] | None:
    """The values in its function whose storage this one may have: none for new memory, and None if it is not known."""
    if given := [use.operation.operands[use.index] for use in givers_of(value)]:
        return given
    if not isinstance(value, OpResult) or value.op.has_trait(SharesConstant, value_if_unregistered=True):
        return None
    if viewed := viewed_by(value):
        return viewed
    if isinstance(value.op, IreeOp) and has_memory(value) and value.op.has_trait(stream.ProducesOrUpdates):
        return () if (tied := value.op.tied_operand(value.index)) is None else [tied]
    is_new = trait_of(value.op, AllocatesResults) or any(
        each.kind is MemoryEffectKind.ALLOC and each.value in (None, value) for each in effects_of(value.op) or ()
    )
    return () if is_new else None


def is_only_read(memory: SSAValue) -> bool:
    """Whether the memory and its views are only read, and are never handed on or mixed with other memory."""
    for use in memory.uses:
        op, views = use.operation, views_of(use)
        if may_write(op, memory) or op.has_trait(IsTerminator) or len(views) < sum(map(has_memory, op.results)):
            return False
        if not all(len(viewed_by(view)) == 1 and is_only_read(view) for view in views):
            return False
    return True
