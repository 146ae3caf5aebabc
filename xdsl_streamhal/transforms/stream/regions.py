"""What the two schedulers share: the order that work must keep, and moving work into a region."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Generic, TypeVar

from xdsl.builder import Builder
from xdsl.ir import Operation, SSAValue

from xdsl_streamhal.analysis.resources.storage import Storages, is_resource, overwritten_operands
from xdsl_streamhal.dialects import stream
from xdsl_streamhal.dialects.common.arguments import SizedValue, Tied
from xdsl_streamhal.dialects.stream.arguments import NewResource
from xdsl_streamhal.dialects.stream.types import lifetime_of
from xdsl_streamhal.transforms.stream.sized import sized_for

_Actor = TypeVar("_Actor")
_Region = TypeVar("_Region", stream.AsyncExecuteOp, stream.AsyncConcurrentOp)


class StorageUsers(Generic[_Actor]):
    """For each storage, who wrote it last and who has read it since."""

    def __init__(self, storages: Storages) -> None:
        self._storages = storages
        self._writers: dict[SSAValue, list[_Actor]] = defaultdict(list)
        self._readers: dict[SSAValue, list[_Actor]] = defaultdict(list)

    def of(self, resource: SSAValue) -> list[_Actor]:
        storage = self._storages[resource]
        return [*self._writers[storage], *self._readers[storage]]

    def before(self, ops: Iterable[Operation]) -> list[_Actor]:
        """Those that the work must wait for."""
        found: list[_Actor] = []
        for op in ops:
            found += [actor for each in _resources(op.operands) for actor in self._writers[self._storages[each]]]
            found += [actor for each in overwritten_operands(op) for actor in self._readers[self._storages[each]]]
        return [*dict.fromkeys(found)]

    def add(self, actor: _Actor, reads: Iterable[SSAValue], writes: Iterable[SSAValue]) -> None:
        for storage in {self._storages[each]: None for each in _resources(reads)}:
            self._readers[storage].append(actor)
        for storage in (self._storages[each] for each in _resources(writes)):
            self._writers[storage], self._readers[storage] = [actor], []


def _resources(values: Iterable[SSAValue]) -> list[SSAValue]:
    return [each for each in values if is_resource(each)]


def move_into_region(
    ops: Sequence[Operation],
    make: Callable[[list[SizedValue], list[NewResource | Tied]], _Region],
    builder: Builder,
    storages: Storages,
) -> _Region:
    """The region captures what the ops use, and yields what others use, or the caller."""
    members = set(ops)
    captures = {
        each: sized_for(op, each, builder)
        for op in ops
        for each in _resources(op.operands)
        if each.owner not in members
    }
    yielded = [
        sized_for(op, result, builder)
        for op in ops
        for result in op.results
        if any(use.operation not in members for use in result.uses) or (not result.uses and storages.is_callers(result))
    ]
    written = {storages[each]: each for op in ops for each in overwritten_operands(op) if each in captures}
    places = {each: place for place, each in enumerate(captures)}
    results = [
        Tied(places[written[storages[value]]]) if storages[value] in written else NewResource(size, lifetime_of(value))
        for value, size in yielded
    ]
    region = builder.insert(make([*captures.values()], results))
    region.location, block = ops[0].location, region.body.block
    inner = dict(zip(captures, block.args, strict=True))
    for (value, _), result in zip(yielded, region.results_, strict=True):
        value.replace_uses_with_if(result, lambda use: use.operation not in members)
        storages[result] = storages[value]
    for op in ops:
        op.detach()
        op.operands = [inner.get(each, each) for each in op.operands]
    block.add_ops([*ops, stream.YieldOp(*yielded)])
    return region
