"""`stream-schedule-execution`: work moves into execution regions, and timepoints order them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from xdsl.builder import Builder
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.traits import IsTerminator

from xdsl_streamhal.analysis.affinities import affinity_of
from xdsl_streamhal.analysis.host_code import host_blocks, host_functions
from xdsl_streamhal.analysis.resources.calls import callee_of
from xdsl_streamhal.analysis.resources.liveness import values_used_by
from xdsl_streamhal.analysis.resources.storage import Storages, is_resource, is_work
from xdsl_streamhal.dialects import stream, util
from xdsl_streamhal.dialects.common.traits import SharesConstant
from xdsl_streamhal.dialects.stream.traits import Streamable
from xdsl_streamhal.transforms.building import builder_at
from xdsl_streamhal.transforms.stream.regions import StorageUsers, move_into_region
from xdsl_streamhal.transforms.stream.sized import sized_for


@dataclass(frozen=True)
class ScheduleExecutionPass(ModulePass):
    """Submits work as late, and so in as few regions, as the host allows.

    The host waits for a resource before it hands it to a call, a loop, a global or the caller. Thus no timepoint
    leaves its block, except through a fence.
    """

    name = "stream-schedule-execution"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in host_functions(op):
            for block in host_blocks(function):
                if any(map(_is_queued, block.ops)) or any(isinstance(each, _Barrier) for each in block.ops):
                    _BlockScheduler(block).run()


_Barrier = stream.TimepointBarrierOp | stream.AsyncBarrierOp


def _is_queued(op: Operation) -> bool:
    return is_work(op) and op.has_trait(Streamable) and not op.has_trait(SharesConstant)


def _may_see_memory(op: Operation) -> bool:
    """Whether an op can tell that work was put off, without naming one of its resources."""
    ops = op.walk() if op.regions else [op]
    return op.has_trait(IsTerminator) or any(callee_of(each) or each.name.startswith("hal.fence.") for each in ops)


def joined(timepoints: Sequence[SSAValue], builder: Builder) -> SSAValue | None:
    if len(timepoints) > 1:
        return builder.insert(stream.TimepointJoinOp(timepoints)).result_timepoint
    return timepoints[0] if timepoints else None


class _BlockScheduler:
    def __init__(self, block: Block) -> None:
        self._block, self._storages = block, Storages()
        self._waiting: dict[Operation, list[Operation]] = {}
        """The work that is in no region yet, with the work that it follows."""
        self._work = StorageUsers[Operation](self._storages)
        self._timepoints = StorageUsers[SSAValue](self._storages)
        self._awaited: dict[tuple[SSAValue, ...], SSAValue] = {}
        self._fenced: set[Operation] = set()
        """Exports whose caller waits for a fence."""
        self._made: list[SSAValue] = []

    def run(self) -> None:
        for op in list(self._block.ops):
            if _is_queued(op):
                self._waiting[op] = self._work.before([op])
                self._work.add(op, op.operands, op.results)
            elif isinstance(op, stream.TimepointAwaitOp) and all(map(self._can_wait_later, op.resource_operands)):
                self._timepoints.add(op.await_timepoint, (), op.resource_operands)
                self._made += op.resource_operands
                Rewriter.replace_op(op, [], op.resource_operands)
            elif isinstance(op, _Barrier):
                self._submit(list(self._waiting), op)
                self._resolve_barrier(op)
            elif op not in self._fenced:
                self._prepare_host(op)

    def _can_wait_later(self, resource: SSAValue) -> bool:
        """A wait for an imported buffer can be left to the work that uses it."""
        maker = resource.owner
        return isinstance(maker, stream.TensorImportOp) and maker.parent is self._block and resource.has_one_use()

    def _resolve_barrier(self, op: _Barrier) -> None:
        resource, builder = op.operands[0], builder_at(op)
        if isinstance(op, stream.AsyncBarrierOp):
            Rewriter.replace_op(op, [], [resource])
            return
        if op.result_timepoint.uses:
            self._fenced |= {
                use.operation for use in op.result.uses if isinstance(use.operation, stream.TensorExportOp)
            }
        ready = joined([*dict.fromkeys(self._timepoints.of(resource))], builder)
        Rewriter.replace_op(op, [], [resource, ready or builder.insert(stream.TimepointImmediateOp()).result_timepoint])

    def _prepare_host(self, op: Operation) -> None:
        needed = [work for each in _resources_used_by(op) for work in self._work.of(each) if work in self._waiting]
        if isinstance(op, stream.AsyncLoadOp | stream.AsyncStoreOp):
            self._submit(self._with_predecessors(needed), op)
        elif needed or _may_see_memory(op):
            self._submit(list(self._waiting), op)
        for resource in _resources_used_by(op):
            if (ready := self._ready(resource, op)) is not resource:
                for user in op.walk():
                    user.operands = [ready if each is resource else each for each in user.operands]
        if op.has_trait(IsTerminator):
            self._leave(op)

    def _leave(self, terminator: Operation) -> None:
        """Waits for what later blocks use, and for what only the caller will see."""
        for resource in self._made:
            if not resource.uses and self._storages.is_callers(resource):
                builder_at(terminator).insert(util.OptimizationBarrierOp(self._ready(resource, terminator)))
            elif later := [use for use in resource.uses if not self._block.is_ancestor(use.operation)]:
                ready = self._ready(resource, terminator)
                for use in later:
                    use.operation.operands[use.index] = ready

    def _ready(self, resource: SSAValue, user: Operation) -> SSAValue:
        """The resource, once nothing writes or reads it any more."""
        if not (timepoints := [*dict.fromkeys(self._timepoints.of(resource))]):
            return resource
        if (key := (resource, *timepoints)) not in self._awaited:
            builder = builder_at(user)
            timepoint = joined(timepoints, builder) or timepoints[0]
            wait = stream.TimepointAwaitOp(timepoint, [sized_for(user, resource, builder)])
            self._awaited[key] = builder.insert(wait).results[0]
        return self._awaited[key]

    def _with_predecessors(self, work: Iterable[Operation]) -> list[Operation]:
        """Reading one value back leaves the rest of the work together, where its temporaries can share memory."""
        found = set(pending := list(work))
        while pending:
            new = [each for each in self._waiting[pending.pop()] if each in self._waiting and each not in found]
            found.update(new)
            pending += new
        return [each for each in self._waiting if each in found] if found else []

    def _submit(self, work: Sequence[Operation], before: Operation) -> None:
        builder = builder_at(before)
        for _, group in groupby(work, affinity_of):
            ops = list(group)
            own = [each for op in ops for each in op.operands if isinstance(each.type, stream.TimepointType)]
            start = joined([*dict.fromkeys([*self._timepoints.before(ops), *own])], builder)
            place = next(filter(None, (getattr(op, "affinity", None) for op in ops)), None)
            region = move_into_region(
                ops,
                lambda captures, results, start=start, place=place: stream.AsyncExecuteOp(
                    captures, results, start, affinity=place
                ),
                builder,
                self._storages,
            )
            self._timepoints.add(region.result_timepoint, region.resource_operands, region.results_)
            self._made += region.results_
            for op in ops:
                del self._waiting[op]


def _resources_used_by(op: Operation) -> list[SSAValue]:
    return [each for each in dict.fromkeys(values_used_by(op)) if is_resource(each)]
