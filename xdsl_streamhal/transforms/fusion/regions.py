"""Joins ops into one elementwise region."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from xdsl.dialects import arith
from xdsl.ir import Block, Operation, OpResult, Region, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from xdsl_streamhal.analysis.fusion.pointwise import Pointwise, broadcast_of, uniform_constant
from xdsl_streamhal.dialects import fusion
from xdsl_streamhal.dialects.fusion import Input
from xdsl_streamhal.dialects.fusion.steps import Form, Read
from xdsl_streamhal.transforms.building import retyped
from xdsl_streamhal.transforms.fusion.stretches import Stretches
from xdsl_streamhal.upstream.results import swap_results


def erase_unused(values: Iterable[SSAValue], rewriter: PatternRewriter) -> None:
    """Erases the constants, empty tensors and broadcasts that fusion has left without a user."""
    pending = list(values)
    while pending:
        value = pending.pop()
        op = value.owner
        if not isinstance(op, Operation) or op.parent is None or value.first_use:
            continue
        if op.name in ("arith.constant", "tensor.empty") or broadcast_of(op):
            pending += op.operands
            rewriter.erase(op)


def erase_all(ops: Sequence[Operation], rewriter: PatternRewriter) -> None:
    """Erases ops, users first, and what only they needed."""
    operands = [operand for op in ops for inner in op.walk() for operand in inner.operands]
    for op in ops:
        rewriter.erase(op)
    erase_unused(operands, rewriter)


def replace_by(op: Operation, values: Sequence[SSAValue], rewriter: PatternRewriter) -> None:
    """Like `rewriter.replace`, but quick even if the user of each of many ops is one concat."""
    fresh = [each for each in dict.fromkeys(values) if isinstance(each, OpResult) and not each.first_use]
    if len(fresh) == len(values):
        swap_results(op.results, fresh)
        rewriter.erase(op)
    else:
        rewriter.replace(op, [], values)


class _Body:
    """The body of a region that will stand at `place`, and its inputs."""

    def __init__(self, place: Operation, rank: int, stretches: Stretches) -> None:
        self.ops: list[Operation] = []
        self.inputs: dict[Input, SSAValue] = {}
        self.scalars: dict[SSAValue, SSAValue] = {}
        """For each tensor that is computed here, its element."""
        self._place, self._rank, self._stretches = place, rank, stretches

    def add(self, op: Operation, form: Pointwise) -> None:
        known = {name: self._element(input) for name, input in form.inputs.items()}
        if form.body is None:
            results = self._copy(op, known)
        else:
            *ops, last = form.body.ops
            for inner in ops:
                known.update(zip(inner.results, self._copy(inner, known), strict=True))
            results = [known[each] for each in last.operands]
        self.scalars.update(zip(op.results, results, strict=True))

    def _copy(self, op: Operation, known: dict[SSAValue, SSAValue]) -> Sequence[SSAValue]:
        copy = retyped(op, [known[each] for each in op.operands], [Form.of(each).element for each in op.result_types])
        self.ops.append(copy)
        return copy.results

    def _element(self, input: Input) -> SSAValue:
        if input.value in self.scalars:
            return self.scalars[input.value]
        value, read = input = self._behind_broadcasts(input)
        if input not in self.inputs:
            if not read.steps and (number := uniform_constant(value)):
                constant = arith.ConstantOp.create(
                    properties={"value": number}, result_types=[Form.of(value.type).element]
                )
                self.ops.append(constant)
                constant.result.name_hint = value.name_hint
                return constant.result
            # Adding a block's arguments one by one takes quadratic time, so each has a stand-in until `finish`.
            self.inputs[input] = Block(arg_types=[read.after(Form.of(value.type)).element]).args[0]
        return self.inputs[input]

    def finish(self, results: Sequence[SSAValue]) -> Region:
        block = Block(arg_types=[each.type for each in self.inputs.values()])
        block.add_ops([*self.ops, fusion.YieldOp([self.scalars[each] for each in results])])
        for stand_in, argument in zip(self.inputs.values(), block.args, strict=True):
            stand_in.replace_all_uses_with(argument)
        return Region(block)

    def _behind_broadcasts(self, input: Input) -> Input:
        while not input.read.steps and (inner := broadcast_of(input.value.owner)):
            if not self._stretches.may_move(input.value, self._place) and not uniform_constant(inner.value):
                break
            outer = input.read.loops(self._rank)
            loops = [outer[each] for each in inner.read.loops(len(outer))]
            input = Input(inner.value, Read.along(inner.read.steps, loops, self._rank))
        return input


def join(
    ops: Sequence[tuple[Operation, Pointwise]], stretches: Stretches, rewriter: PatternRewriter
) -> fusion.ElementwiseOp | None:
    """Replaces ops of one shape by a region where the last of them stands. No other op before it may use them."""
    last, form = ops[-1]
    joined = {op for op, _ in ops}
    results = [each for op, _ in ops for each in op.results if any(use.operation not in joined for use in each.uses)]
    if not results:
        return None
    body = _Body(last, len(form.shape), stretches)
    for op, form in ops:
        body.add(op, form)
    region = fusion.ElementwiseOp(list(body.inputs), body.finish(results), [each.type for each in results])
    region.location = last.location
    rewriter.insert(region, InsertPoint.before(last))
    stretches.add(region, last)
    swap_results(results, region.results)
    erase_all([op for op, _ in reversed(ops)], rewriter)
    return region
