"""`stream-schedule-allocation`: values get their places in memory, and work becomes commands."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, i64
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from xdsl_streamhal.analysis.resources.storage import is_resource, overwritten_by, viewed_resource
from xdsl_streamhal.analysis.sizes import Index, simplest
from xdsl_streamhal.analysis.symbols import function_around
from xdsl_streamhal.diagnostics import PassError, error_at
from xdsl_streamhal.dialects import stream, util
from xdsl_streamhal.dialects.common.arguments import SizedValue, size_of
from xdsl_streamhal.dialects.stream.arguments import Binding
from xdsl_streamhal.dialects.stream.traits import AccessRange, MetadataOnly
from xdsl_streamhal.dialects.stream.types import Lifetime, lifetime_of
from xdsl_streamhal.rules import RuleTable
from xdsl_streamhal.transforms.host_rewriting import rewrite_host_code
from xdsl_streamhal.transforms.indices import Indices
from xdsl_streamhal.transforms.stream.execution import joined


@dataclass(eq=False)
class _Memory:
    """The bytes of a value and of all that is tied to it."""

    size: SSAValue
    resource: SizedValue | None = None
    """What holds them outside the region."""
    start: Index = 0
    steps: tuple[int, int] | None = None
    """The first and the last that touch them."""


class _Position(NamedTuple):
    memory: _Memory
    offset: Index = 0


_COMMANDS = RuleTable[Callable[[Any, list[Binding]], Operation]]()
"""The command for some work, given the memory of each of its access ranges."""


@_COMMANDS.add
def _fill(op: stream.AsyncSplatOp | stream.AsyncFillOp, ranges: list[Binding]) -> Operation:
    if op.value.type == i64:
        raise PassError(error_at(op, f"'{op.name}' op cannot become a command, which repeats at most 32 bits"))
    return stream.CmdFillOp(op.value, *ranges[0][1:])


@_COMMANDS.add
def _copy(
    op: stream.AsyncCloneOp | stream.AsyncTransferOp | stream.AsyncSliceOp | stream.AsyncUpdateOp | stream.AsyncCopyOp,
    ranges: list[Binding],
) -> Operation:
    source, target = ranges
    return stream.CmdCopyOp(source.resource, source.offset, *target[1:])


@_COMMANDS.add
def _dispatch(op: stream.AsyncDispatchOp, ranges: list[Binding]) -> Operation:
    uniforms = [each for each in op.resource_operands if not is_resource(each)]
    command = stream.CmdDispatchOp(op.entry_points.data, op.workload, uniforms, ranges)
    command.attributes |= op.attributes
    return command


@_COMMANDS.add
def _collective(op: stream.AsyncCollectiveOp, ranges: list[Binding]) -> Operation:
    used = {"send": ranges[:1], "recv": ranges[1:]}.get(op.op.data.kind, ranges)
    return stream.CmdCollectiveOp(op.op, op.element_count, op.channel, used, op.param)


class _Allocation:
    """Each result gets memory of its own. The temporaries share one slab, which lives as long as the region runs."""

    def __init__(self, region: stream.AsyncExecuteOp, rewriter: PatternRewriter) -> None:
        self.region, self.rewriter, self.indices = region, rewriter, Indices(rewriter)
        self.places: dict[SSAValue, _Position] = {}
        self.memories: list[_Memory] = []
        self.allocated: list[SSAValue] = []
        self.inner: dict[SSAValue, SizedValue] = {}

    def rewrite(self) -> None:
        region, body = self.region, self.region.body.block
        for argument, *outer in zip(body.args, region.resource_operands, region.resource_operand_sizes, strict=True):
            self._add(argument, _Memory(outer[1], SizedValue(*outer)))
        for step, op in enumerate(body.ops):
            self._place_results(op, step)
        results = [self._result(*each) for each in zip(_yielded(body), region.result_sizes, strict=True)]
        slab = self._slab([each for each in self.memories if each.resource is None and each.steps])
        captures = {each.resource.value: each.resource for each in self.memories if each.resource and each.steps}
        start = joined(self.allocated, self.rewriter) or region.await_timepoint
        is_startup = isinstance(function_around(region), util.InitializerOp)
        execute = stream.CmdExecuteOp([*captures.values()], start, once=is_startup, affinity=region.affinity)
        for outer, argument in zip(captures.values(), execute.body.block.args, strict=True):
            self.inner[outer.value] = SizedValue(argument, outer.size)
        execute.body.block.add_ops([*self._commands(body.ops), stream.YieldOp()])
        done = self.rewriter.insert(execute).result_timepoint
        if slab:
            done = self.rewriter.insert(
                stream.ResourceDeallocaOp(slab, done, affinity=region.affinity)
            ).result_timepoint
        self.rewriter.replace(region, [], [*results, done])

    def _add(self, value: SSAValue, memory: _Memory) -> None:
        self.memories.append(memory)
        self.places[value] = _Position(memory)

    def _place_results(self, op: Operation, step: int) -> None:
        if isinstance(op, stream.AsyncConcurrentOp):
            block = op.body.block
            self.places |= zip(block.args, [self.places[each] for each in op.resource_operands], strict=True)
            for inner in block.ops:
                self._place_results(inner, step)
            self.places |= zip(op.results, [self.places[each] for each in _yielded(block)], strict=True)
            return
        if op.name not in _COMMANDS and not op.has_trait(MetadataOnly) and not isinstance(op, stream.YieldOp):
            if any(map(is_resource, (*op.operands, *op.results))):
                raise PassError(error_at(op, f"'{op.name}' op cannot be placed: it has no command"))
            op.detach()
            self.rewriter.insert(op)
            return
        for result in op.results:
            if isinstance(op, stream.ResourceSubviewOp):
                memory, offset = self.places[op.source]
                self.places[result] = _Position(memory, self.indices.sum(offset, op.source_offset))
            elif same := viewed_resource(result) or overwritten_by(result):
                self.places[result] = self.places[same]
            elif size := size_of(result):
                is_constant = isinstance(op, stream.AsyncConstantOp)
                outer = SizedValue(self.rewriter.insert(op.clone()).results[0], size) if is_constant else None
                self._add(result, _Memory(size, outer))
        for access in _accesses(op):
            memory = self.places[access.resource].memory
            memory.steps = (memory.steps or (step,))[0], step

    def _new(self, size: SSAValue, lifetime: Lifetime) -> SizedValue:
        alloca = stream.ResourceAllocaOp(size, lifetime, self.region.await_timepoint, affinity=self.region.affinity)
        self.allocated.append(self.rewriter.insert(alloca).result_timepoint)
        return SizedValue(alloca.result, size)

    def _result(self, value: SSAValue, size: SSAValue) -> SSAValue:
        memory, offset = self.places[value]
        memory.resource = whole = memory.resource or self._new(memory.size, lifetime_of(value))
        if offset == 0 and simplest(size) == simplest(whole.size):
            return whole.value
        return self.rewriter.insert(stream.ResourceSubviewOp(*whole, self.indices.value(offset), size)).result

    def _slab(self, temporaries: list[_Memory]) -> SizedValue | None:
        if not temporaries:
            return None
        slices = [(*each.steps, each.size) for each in temporaries if each.steps]
        pack = self.rewriter.insert(stream.ResourcePackOp(slices, affinity=self.region.affinity))
        slab = self._new(pack.total_length, Lifetime.TRANSIENT)
        for memory, start in zip(temporaries, pack.packed_offsets, strict=True):
            memory.resource, memory.start = slab, start
        return slab

    def _binding(self, access: AccessRange) -> Binding:
        memory, offset = self.places[access.resource]
        assert memory.resource is not None
        start = self.indices.value(self.indices.sum(memory.start, offset, access.start or 0))
        return Binding(access.access, self.inner[memory.resource.value], start, access.length)

    def _commands(self, ops: Iterable[Operation]) -> list[Operation]:
        commands: list[Operation] = []
        for op in ops:
            new: list[Operation] = []
            if isinstance(op, stream.AsyncConcurrentOp):
                inner = list(op.body.ops)
                is_chain = any(each.owner in inner for work in inner[:-1] for each in work.operands)
                commands += self._commands(inner) if is_chain else []
                new += [] if is_chain else [stream.CmdConcurrentOp(self._commands(inner))]
            elif op.name in _COMMANDS:
                new.append(_COMMANDS[op.name](op, [*map(self._binding, _accesses(op))]))
            for each in new:
                each.location = op.location
            commands += new
        return commands


def _accesses(op: Operation) -> list[AccessRange]:
    return op.access_ranges() if op.name in _COMMANDS and isinstance(op, stream.StreamOp) else []


def _yielded(block: Block) -> list[SSAValue]:
    return list(block.last_op.resource_operands) if isinstance(block.last_op, stream.YieldOp) else []


class AllocateRegion(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: stream.AsyncExecuteOp, rewriter: PatternRewriter) -> None:
        _Allocation(op, rewriter).rewrite()


class AllocateOnHost(RewritePattern):
    """What the host itself does to a value, it does to its memory."""

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: stream.AsyncAllocaOp | stream.AsyncLoadOp | stream.AsyncStoreOp, rewriter: PatternRewriter
    ) -> None:
        if isinstance(op, stream.AsyncAllocaOp):
            lifetime = lifetime_of(op.result)
            new = stream.ResourceAllocOp(op.storage_size, lifetime, uninitialized=True, affinity=op.affinity)
            rewriter.replace(op, new)
        elif isinstance(op, stream.AsyncLoadOp):
            source = SizedValue(op.source, op.source_size)
            rewriter.replace(op, stream.ResourceLoadOp(source, op.source_offset, op.result.type))
        else:
            store = stream.ResourceStoreOp(op.value, SizedValue(op.target, op.target_size), op.target_offset)
            rewriter.replace(op, store, [op.target])


@dataclass(frozen=True)
class ScheduleAllocationPass(ModulePass):
    """Turns the async phase into the command phase. `stream.resource.pack` says when each temporary is alive."""

    name = "stream-schedule-allocation"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite_host_code(op, [AllocateRegion(), AllocateOnHost()])
