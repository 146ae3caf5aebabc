"""Whether an op with a tied result may write over its operand, in the phases where resources are values."""

from __future__ import annotations

from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue

from xdsl_streamhal.analysis.resources.boundary import OUTPUT_ATTRIBUTE, attributes_of
from xdsl_streamhal.analysis.resources.calls import Dispatch
from xdsl_streamhal.analysis.resources.liveness import block_of
from xdsl_streamhal.analysis.resources.uses import viewed_by
from xdsl_streamhal.dialects import stream
from xdsl_streamhal.dialects.common.effects import WritesParameters
from xdsl_streamhal.dialects.common.traits import CapturesOperands, SharesConstant, Views, values_in


def is_sole_owner(user: Operation, value: SSAValue) -> bool:
    """Whether nothing but `user` can see the memory of `value`, so that writing in place is like writing a copy."""
    while _is_only_user(user, value):
        if isinstance(value, BlockArgument):
            parent = value.block.parent_op()
            if parent is None or (captures := parent.get_trait(CapturesOperands)) is None:
                return False
            user, value = parent, values_in(parent, captures.field)[value.index]
            continue
        assert isinstance(value, OpResult)
        user = value.op
        if isinstance(user, stream.TensorImportOp):
            return _is_given_away(user)
        if (views := user.get_trait(Views)) and views.offset is None and not user.has_trait(WritesParameters):
            (value,) = viewed_by(value)
        elif user.has_trait(CapturesOperands) and (terminator := user.regions[0].block.last_op):
            user, value = terminator, terminator.operands[value.index]
        else:
            return not user.has_trait(SharesConstant) and user.has_trait(stream.ProducesOrUpdates)
    return False


def _is_only_user(user: Operation, value: SSAValue) -> bool:
    is_bound_repeatedly = isinstance(user, Dispatch) and all(use.operation is user for use in value.uses)
    return (value.has_one_use() or is_bound_repeatedly) and block_of(value) is user.parent


def _is_given_away(op: stream.TensorImportOp) -> bool:
    """Whether the caller hands the memory over: consumed, or as storage for a result."""
    return bool(op.consume) or (isinstance(op.source, BlockArgument) and OUTPUT_ATTRIBUTE in attributes_of(op.source))
