"""`stream-schedule-concurrency`: within an execution region, independent work runs side by side."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from xdsl_streamhal.analysis.host_code import host_functions, host_steps
from xdsl_streamhal.analysis.resources.storage import Storages, is_resource, is_work
from xdsl_streamhal.analysis.sizes import typical_size
from xdsl_streamhal.dialects import stream
from xdsl_streamhal.dialects.common.arguments import size_of
from xdsl_streamhal.transforms.building import builder_at
from xdsl_streamhal.transforms.stream.regions import StorageUsers, move_into_region

_LOOKAHEAD = 16


@dataclass(frozen=True)
class ScheduleConcurrencyPass(ModulePass):
    """Starts work early, beside other work, wherever that needs no more memory than the region's busiest moment."""

    name = "stream-schedule-concurrency"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in host_functions(op):
            for step in host_steps(function):
                if isinstance(step, stream.AsyncExecuteOp):
                    _schedule(step)


def _schedule(region: stream.AsyncExecuteOp) -> None:
    *ops, end = region.body.ops
    if not all(map(is_work, ops)):
        return  # It has its schedule.
    storages, builder = Storages(), builder_at(end)
    # Two imports of one buffer are two captures.
    outer, first = Storages(), dict[SSAValue, SSAValue]()
    for argument, operand in zip(region.body.block.args, region.resource_operands, strict=True):
        storages[argument] = first.setdefault(outer[operand], argument)
    work = [op for op in ops if not isinstance(op, stream.AsyncAllocaOp)]
    for wave in list(_waves(work, end, storages)):
        if len(wave) > 1:
            move_into_region(wave, stream.AsyncConcurrentOp, builder, storages)
        else:
            wave[0].detach()
            region.body.block.insert_op_before(wave[0], end)


def _temporaries(ops: Sequence[Operation], end: Operation, storages: Storages) -> tuple[list[int], list[int]]:
    """For each op, the bytes that it is the first to need, and the bytes that are alive while it runs."""
    results = {storages[each] for each in end.operands if is_resource(each)}
    spans: dict[SSAValue, tuple[int, int]] = {}
    for place, op in enumerate(ops):
        for storage in {storages[each] for each in (*op.operands, *op.results) if is_resource(each)} - results:
            if isinstance(storage.owner, Operation):
                spans[storage] = spans.get(storage, (place,))[0], place
    new, changes = [0] * len(ops), [0] * (len(ops) + 1)
    for storage, (first, last) in spans.items():
        size = typical_size(size_of(storage) or 0)
        new[first] += size
        changes[first] += size
        changes[last + 1] -= size
    return new, list(accumulate(changes))


def _waves(ops: Sequence[Operation], end: Operation, storages: Storages) -> Iterator[list[Operation]]:
    accesses, follows = StorageUsers[Operation](storages), dict[Operation, list[Operation]]()
    for op in ops:
        follows[op] = accesses.before([op])
        accesses.add(op, op.operands, op.results)
    new, alive = _temporaries(ops, end, storages)
    peak, done = max(alive), set[Operation]()
    for now, op in enumerate(ops):
        if op in done:
            continue
        wave = [op]
        for later, other in enumerate(ops[now + 1 : now + 1 + _LOOKAHEAD], now + 1):
            if other not in done and done.issuperset(follows[other]) and max(alive[now:later]) + new[later] <= peak:
                wave.append(other)
                alive[now:later] = [each + new[later] for each in alive[now:later]]
        done.update(wave)
        yield wave
