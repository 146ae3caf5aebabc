"""Which resource values will be one piece of memory, in the phases where resources are values."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.ir import Operation, OpResult, SSAValue

from xdsl_streamhal.dialects import stream
from xdsl_streamhal.dialects.common.operation import IreeOp
from xdsl_streamhal.dialects.common.traits import Views, values_in


def is_resource(value: SSAValue) -> bool:
    return isinstance(value.type, stream.ResourceType)


def is_work(op: Operation) -> bool:
    """Whether the op makes new resource values from others, and keeps none of them."""
    return op.has_trait(stream.ProducesOrUpdates, value_if_unregistered=False)


def viewed_resource(value: SSAValue) -> SSAValue | None:
    """The resource of which the value is another name."""
    if not isinstance(value, OpResult) or is_work(value.op) or (views := value.op.get_trait(Views)) is None:
        return None
    viewed = values_in(value.op, views.field)
    source = viewed[min(value.index, len(viewed) - 1)]
    return source if is_resource(source) and is_resource(value) else None


def without_views(value: SSAValue) -> SSAValue:
    while (source := viewed_resource(value)) is not None:
        value = source
    return value


def with_views(value: SSAValue) -> Iterator[SSAValue]:
    """The value, and the other names that are made of it."""
    found = [value]
    for each in found:
        yield each
        users = dict.fromkeys(use.operation for use in each.uses)
        found += [result for op in users for result in op.results if viewed_resource(result) is each]


def overwritten_by(result: SSAValue) -> SSAValue | None:
    """The operand in whose memory work leaves this result."""
    if isinstance(result, OpResult) and isinstance(result.op, IreeOp) and is_work(result.op):
        return result.op.tied_operand(result.index)
    return None


def overwritten_operands(op: Operation) -> list[SSAValue]:
    return [*dict.fromkeys(operand for result in op.results if (operand := overwritten_by(result)) is not None)]


class Storages(dict[SSAValue, SSAValue]):
    """For each resource, the first value that has its memory. All imports of a buffer have that buffer."""

    def __missing__(self, value: SSAValue) -> SSAValue:
        chain = [value]
        while chain[-1] not in self and (source := viewed_resource(chain[-1]) or overwritten_by(chain[-1])):
            chain.append(source)
        first = chain[-1]
        first = self.get(first) or (first.owner.source if isinstance(first.owner, stream.TensorImportOp) else first)
        self.update(dict.fromkeys(chain, first))
        return first

    def is_callers(self, value: SSAValue) -> bool:
        """Whether the memory is a buffer that the caller has handed over, and may look at afterwards."""
        users = () if is_resource(first := self[value]) else (use.operation for use in first.uses)
        return any(isinstance(op, stream.TensorImportOp) and op.consume for op in users)
