"""Orders the ops of a region so that few tensors are live at once."""

from __future__ import annotations

from xdsl.dialects import tensor
from xdsl.ir import Block, Operation, OpResult
from xdsl.traits import is_side_effect_free

from xdsl_streamhal.analysis.resources.liveness import values_used_by
from xdsl_streamhal.analysis.structured import structured_form
from xdsl_streamhal.dialects import csl_stencil
from xdsl_streamhal.transforms.csl_stencil_bufferize.applies import is_tensor


def _is_free(op: Operation) -> bool:
    """Views, constants and index arithmetic touch no memory. They go first, so that a whole column dies early."""
    if isinstance(op, tensor.ExtractSliceOp | csl_stencil.AccessOp | tensor.EmptyOp):
        return True
    return bool(op.results) and not op.regions and not any(map(is_tensor, op.operands)) and is_side_effect_free(op)


def _must_stay_in_order(op: Operation) -> bool:
    works_on_tensors = bool(op.results) and structured_form(op) is not None
    return op.next_op is None or not (works_on_tensors or is_side_effect_free(op))


def schedule(block: Block) -> None:
    """Computes each value just before it is needed, and of two operands first the one that needs more buffers.

    This is the order of Sethi and Ullman. It changes no op, so results stay the same bit for bit.
    """
    ops = list(block.ops)
    producers: dict[Operation, list[Operation]] = {}
    consumers: dict[Operation, list[Operation]] = {op: [] for op in ops}
    weights: dict[Operation, tuple[int, int]] = {}
    free = {op for op in ops if _is_free(op)}
    for op in ops:
        used = (value.op for value in values_used_by(op) if isinstance(value, OpResult) and value.op.parent is block)
        producers[op] = sorted(dict.fromkeys(used), key=weights.__getitem__, reverse=True)
        buffers = [weights[each][0] + index for index, each in enumerate(producers[op]) if weights[each][0]]
        depth = max((weights[each][1] for each in producers[op]), default=0)
        weights[op] = (max(buffers, default=int(op not in free)), depth + (op not in free))
        for producer in producers[op]:
            consumers[producer].append(op)

    order: dict[Operation, None] = {}

    def emit(op: Operation) -> None:
        order[op] = None
        ready = [op]
        for each in ready:
            for consumer in consumers[each]:
                if consumer in free and consumer not in order and all(map(order.__contains__, producers[consumer])):
                    order[consumer] = None
                    ready.append(consumer)

    for op in ops:
        if op in free and all(map(order.__contains__, producers[op])):
            order[op] = None
    fixed = [op for op in ops[:-1] if _must_stay_in_order(op) or not consumers[op]]
    for root in (*fixed, ops[-1]):
        pending = [root]
        while pending:
            if missing := next((each for each in producers[pending[-1]] if each not in order), None):
                pending.append(missing)
            elif (op := pending.pop()) not in order:
                emit(op)
    for op in order:
        op.detach()
        block.add_op(op)
