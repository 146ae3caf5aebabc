"""Whether an op with a tied result may write over its operand, in the phases where resources are values."""

from __future__ import annotations

from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue

from xdsl_streamhal.dialects import stream

_FORWARDING = (stream.AsyncBarrierOp, stream.AsyncCastOp, stream.AsyncTransferOp, stream.TimepointBarrierOp)
_OWNING = (
    stream.AsyncAllocaOp,
    stream.AsyncCloneOp,
    stream.AsyncCollectiveOp,
    stream.AsyncCopyOp,
    stream.AsyncDispatchOp,
    stream.AsyncFillOp,
    stream.AsyncSliceOp,
    stream.AsyncSplatOp,
    stream.AsyncStoreOp,
    stream.AsyncUpdateOp,
    stream.TensorCloneOp,
    stream.TensorDispatchOp,
    stream.TensorEmptyOp,
    stream.TensorFillOp,
    stream.TensorSliceOp,
    stream.TensorSplatOp,
    stream.TensorStoreOp,
    stream.TensorUpdateOp,
)
_DISPATCHES = (stream.AsyncDispatchOp, stream.TensorDispatchOp)
_REGIONS = (stream.AsyncExecuteOp, stream.AsyncConcurrentOp)


def is_sole_owner(user: Operation, value: SSAValue) -> bool:
    """Whether nothing but `user` can see the memory of `value`, so that writing in place is like writing a copy."""
    while _is_only_user(user, value):
        if isinstance(value, BlockArgument):
            region_op = value.block.parent_op()
            if not isinstance(region_op, _REGIONS):
                return False
            user, value = region_op, region_op.resource_operands[value.index]
            continue
        assert isinstance(value, OpResult)
        user = value.op
        if isinstance(user, _FORWARDING):
            value = user.operands[0]
        elif isinstance(user, stream.TimepointAwaitOp):
            value = user.resource_operands[value.index]
        elif isinstance(user, _REGIONS) and (terminator := user.body.block.last_op):
            user, value = terminator, terminator.operands[value.index]
        else:
            return isinstance(user, _OWNING) or _is_given_away(user)
    return False


def _is_only_user(user: Operation, value: SSAValue) -> bool:
    block = value.owner.parent if isinstance(value.owner, Operation) else value.owner
    is_bound_repeatedly = isinstance(user, _DISPATCHES) and all(use.operation is user for use in value.uses)
    return (value.has_one_use() or is_bound_repeatedly) and block is user.parent


def _is_given_away(op: Operation) -> bool:
    """Whether this imports memory that the caller hands over: consumed, or storage for a result."""
    if not isinstance(op, stream.TensorImportOp):
        return False
    source = op.source
    if op.consume or not isinstance(source, BlockArgument) or not (function := source.block.parent_op()):
        return bool(op.consume)
    attributes = getattr(function.properties.get("arg_attrs"), "data", ())
    return source.index < len(attributes) and "iree.abi.output" in attributes[source.index].data
