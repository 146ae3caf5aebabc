"""`stream-copy-on-write`: afterwards, each tied result may really take the memory of its operand."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, OpResult, SSAValue, Use
from xdsl.passes import ModulePass

from xdsl_streamhal.analysis.host_code import has_host_regions, host_functions, host_steps
from xdsl_streamhal.analysis.resources.liveness import block_of
from xdsl_streamhal.analysis.resources.storage import (
    is_work,
    overwritten_operands,
    viewed_resource,
    with_views,
    without_views,
)
from xdsl_streamhal.analysis.resources.uses import givers_of
from xdsl_streamhal.dialects import stream
from xdsl_streamhal.dialects.common.traits import SharesConstant
from xdsl_streamhal.transforms.building import builder_at
from xdsl_streamhal.transforms.stream.sized import sized_for

_Choice = scf.IfOp | scf.IndexSwitchOp
_OnlyReads = stream.ResourceSizeOp | stream.AsyncLoadOp | stream.TensorTraceOp


@dataclass(frozen=True)
class CopyOnWritePass(ModulePass):
    """Clones the operand of an update in place, unless the function owns it and nothing needs it afterwards.

    A loop that updates its own value takes it over from the start, so it is copied at most once, before the loop.
    """

    name = "stream-copy-on-write"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in host_functions(op):
            _Takeovers(function).run()


def _are_exclusive(one: Operation, other: Operation) -> bool:
    """Whether they stand in different branches of one choice."""
    while (parent := one.parent_op()) is not None and has_host_regions(parent):
        if parent.is_ancestor(other) and parent is not other:
            region = one.parent_region()
            return isinstance(parent, _Choice) and region is not None and not region.is_ancestor(other)
        one = parent
    return False


class _Takeovers:
    def __init__(self, function: Operation) -> None:
        self._order: dict[Operation, float] = {op: place for place, op in enumerate(host_steps(function))}
        self._claimed: set[SSAValue] = set()
        self._wanted = [
            (op, [place for place, each in enumerate(op.operands) if each is value])
            for op in self._order
            for value in overwritten_operands(op)
        ]

    def run(self) -> None:
        for op, places in self._wanted:
            if not isinstance(op, stream.AsyncDispatchOp):
                places = places[:1]  # Only a dispatch that takes a resource twice means one memory.
            first = without_views(op.operands[places[0]])
            if not (self._is_last_use(first, op, places) and self._claim(first)):
                self._copy(op, places)

    def _is_last_use(self, first: SSAValue, op: Operation, places: list[int]) -> bool:
        block, outer = block_of(first), op
        while outer.parent is not block:
            outer = outer.parent_op()
            if not isinstance(outer, _Choice):
                return False
        uses = (use for name in with_views(first) for use in name.uses)
        others = (use for use in uses if use.operation is not op or use.index not in places)
        return block is not None and all(self._is_over(use, op, block) for use in others)

    def _is_over(self, use: Use, op: Operation, block: Block) -> bool:
        """Whether the use is done with the memory when `op` starts."""
        user = use.operation
        if user not in self._order or not block.is_ancestor(user):
            return False
        only_reads = is_work(user) or isinstance(user, _OnlyReads) or any(map(viewed_resource, user.results))
        return (only_reads and self._order[user] < self._order[op]) or _are_exclusive(user, op)

    def _claim(self, value: SSAValue) -> bool:
        """Whether the value is the only way to its memory. Control flow is made to give such a one."""
        if isinstance(value.owner, stream.TensorImportOp):
            return value.owner.consume is not None
        holder = value.op if isinstance(value, OpResult) else value.owner.parent_op()
        if holder is None or not has_host_regions(holder):
            return isinstance(value, OpResult) and is_work(value.op) and not value.op.has_trait(SharesConstant)
        if any(len(region.blocks) > 1 for region in holder.regions):
            return False
        if value not in self._claimed:
            self._claimed.add(value)
            self._wanted += [(use.operation, [use.index]) for use in givers_of(value)]
        return True

    def _copy(self, op: Operation, places: list[int]) -> None:
        value, builder = op.operands[places[0]], builder_at(op)
        if isinstance(maker := value.owner, stream.AsyncAllocaOp | stream.AsyncSplatOp):
            copy = maker.clone()
        else:
            copy = stream.AsyncCloneOp(sized_for(op, value, builder), affinity=op.properties.get("affinity"))
        self._order[builder.insert(copy)] = self._order[op] - 0.5
        for place in places:
            op.operands[place] = copy.results[0]
