"""Chains of steps become transform regions, or the prologues of the regions that read them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ArrayAttr
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint

from xdsl_streamhal.analysis.fusion.pointwise import steps_of
from xdsl_streamhal.dialects import fusion
from xdsl_streamhal.dialects.fusion import BatchMember, Input
from xdsl_streamhal.dialects.fusion.steps import Read, Step, Transpose
from xdsl_streamhal.dialects.fusion.syntax import ReadAttr
from xdsl_streamhal.transforms.fusion.elementwise import computation_of
from xdsl_streamhal.transforms.fusion.regions import erase_all, join
from xdsl_streamhal.transforms.fusion.stretches import Stretches, only_user
from xdsl_streamhal.upstream.results import swap_results


@dataclass(frozen=True)
class Chain:
    source: SSAValue
    steps: tuple[Step, ...]
    ops: list[Operation]
    """Last first."""


def _next_link(value: SSAValue, user: Operation, stretches: Stretches) -> Input | None:
    """The steps that make the value, if they may move into the user."""
    link = steps_of(value.owner) if stretches.may_move(value, user) else None
    return link if link and only_user(value) is user else None


def chain_into(user: Operation, value: SSAValue, stretches: Stretches) -> Chain:
    """The steps that lead to the value, as far back as each has one user."""
    steps: list[Step] = []
    ops: list[Operation] = []
    while link := _next_link(value, user, stretches):
        assert isinstance(value.owner, Operation)
        user, value = value.owner, link.value
        ops.append(user)
        steps += reversed(link.read.steps)
    return Chain(value, tuple(reversed(steps)), ops)


def make_transform(op: Operation, own: Input, chain: Chain, stretches: Stretches, rewriter: PatternRewriter) -> None:
    """Replaces the step `op` and the chain that leads to it."""
    transform = fusion.TransformOp(chain.source, (*chain.steps, *own.read.steps))
    transform.location = op.location
    rewriter.insert(transform, InsertPoint.before(op))
    stretches.add(transform, op)
    swap_results(op.results, transform.results)
    erase_all([op, *chain.ops], rewriter)


def take_prologues(region: fusion.RegionOp, stretches: Stretches, rewriter: PatternRewriter) -> None:
    chains = {value: chain_into(region, value, stretches) for value in dict.fromkeys(region.operands)}
    if taken := [op for chain in chains.values() for op in chain.ops]:
        reads = [Read((*chains[value].steps, *read.steps), read.broadcast) for value, read in region.read_inputs]
        region.operands = [chains[value].source for value in region.operands]
        region.reads = ArrayAttr(map(ReadAttr, reads))
        rewriter.notify_op_modified(region)
        erase_all(taken, rewriter)


def _inputs_for_prologues(op: Operation) -> Sequence[SSAValue]:
    if isinstance(op, fusion.ElementwiseOp | fusion.BatchOp):
        return op.operands
    form = None if steps_of(op) else computation_of(op)
    return [each.value for each in form.inputs.values()] if form else ()


@dataclass
class JoinSteps(RewritePattern):
    """Steps whose middle values have one user become a transform region, unless a prologue will take them."""

    stretches: Stretches

    def __post_init__(self) -> None:
        self._inputs: dict[Operation, set[SSAValue]] = {}

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        own = steps_of(op)
        if own and not self._is_taken(op.results[0]) and (chain := chain_into(op, own.value, self.stretches)).ops:
            make_transform(op, own, chain, self.stretches, rewriter)

    def _is_taken(self, value: SSAValue) -> bool:
        user = only_user(value)
        if user is None or not self.stretches.may_move(value, user):
            return False
        if later := steps_of(user):
            return later.value is value
        if user not in self._inputs:
            self._inputs[user] = set(_inputs_for_prologues(user))
        return value in self._inputs[user]


@dataclass
class TakePrologues(RewritePattern):
    """Steps move into the region or the lone elementwise op that is their only user."""

    stretches: Stretches

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if isinstance(op, fusion.ElementwiseOp | fusion.BatchOp):
            take_prologues(op, self.stretches, rewriter)
        elif any(_next_link(each, op, self.stretches) for each in _inputs_for_prologues(op)):
            form = computation_of(op)
            if form and (region := join([(op, form)], self.stretches, rewriter)):
                take_prologues(region, self.stretches, rewriter)


@dataclass
class TakeTranspose(RewritePattern):
    """A transpose of a region's only result becomes one of each input, so the region writes the final layout."""

    stretches: Stretches

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if (own := steps_of(op)) is None or not isinstance(
            region := own.value.owner, fusion.ElementwiseOp | fusion.BatchOp
        ):
            return
        turn, *others = own.read.steps
        if others or not isinstance(turn, Transpose) or len(region.results) > 1:
            return
        if isinstance(region, fusion.BatchOp) and turn.permutation[0] != 0:
            return
        # A second transpose is left, so that a long row of them does not copy the reads again and again.
        if only_user(own.value) is not op or not self.stretches.may_move(own.value, op) or region in self._turned:
            return
        members = [_transposed(member, turn) for member in region.members]
        body, type = rewriter.move_region_contents_to_new_regions(region.body), op.results[0].type
        if isinstance(region, fusion.BatchOp):
            turned = fusion.BatchOp(members, body, type)
        else:
            turned = fusion.ElementwiseOp(members[0].inputs, body, [type])
        turned.location = region.location
        rewriter.insert(turned, InsertPoint.before(region))
        self.stretches.add(turned, region)
        self._turned.add(turned)
        swap_results(op.results, turned.results)
        erase_all([op, region], rewriter)

    def __post_init__(self) -> None:
        self._turned: set[Operation] = set()


def _transposed(member: BatchMember, turn: Transpose) -> BatchMember:
    rank = len(member.shape)
    inputs = (
        Input(value, Read.along(read.steps, [turn.permutation.index(each) for each in read.loops(rank)], rank))
        for value, read in member.inputs
    )
    return BatchMember(tuple(member.shape[each] for each in turn.permutation), tuple(inputs))
