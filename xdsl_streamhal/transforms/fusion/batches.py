"""A concat of equal regions becomes one batch region."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects import tensor
from xdsl.ir import Block, BlockArgument, Operation, OpResult, Region, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from xdsl_streamhal.analysis.fusion.pointwise import cast_of, steps_of
from xdsl_streamhal.dialects import fusion
from xdsl_streamhal.dialects.fusion import BatchMember, Input
from xdsl_streamhal.dialects.fusion.ops import is_scalar, is_static_tensor
from xdsl_streamhal.dialects.fusion.steps import Form, Read
from xdsl_streamhal.transforms.building import retyped
from xdsl_streamhal.transforms.fusion.chains import chain_into, make_transform, take_prologues
from xdsl_streamhal.transforms.fusion.elementwise import computation_of, is_row_concat
from xdsl_streamhal.transforms.fusion.regions import erase_all, join
from xdsl_streamhal.transforms.fusion.stretches import Stretches


def _may_be_batch(op: tensor.ConcatOp, stretches: Stretches) -> bool:
    is_static = all(map(is_static_tensor, (*op.operand_types, op.result.type)))
    return is_row_concat(op) and is_static and all(stretches.may_move(each, op) for each in op.inputs)


@dataclass
class MarkMembers(RewritePattern):
    """Each lone op that gives rows of a concat becomes a region, which reads its slices itself."""

    stretches: Stretches

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tensor.ConcatOp, rewriter: PatternRewriter) -> None:
        if not _may_be_batch(op, self.stretches):
            return
        makers = [each for each in dict.fromkeys(each.owner for each in op.inputs) if isinstance(each, Operation)]
        lone = [each for each in makers if not isinstance(each, fusion.RegionOp)]
        if all(isinstance(each, tensor.ExtractSliceOp) for each in makers):
            return
        if not all(steps_of(each) or computation_of(each) for each in lone):
            return
        for maker in lone:
            if own := steps_of(maker):
                make_transform(maker, own, chain_into(maker, own.value, self.stretches), self.stretches, rewriter)
            elif (form := computation_of(maker)) and (region := join([(maker, form)], self.stretches, rewriter)):
                take_prologues(region, self.stretches, rewriter)


class _Recipe:
    """What a region does for one of its results, in an order that does not depend on how its body is written."""

    def __init__(self, result: OpResult) -> None:
        region = result.op
        assert isinstance(region, fusion.RegionOp)
        self.shape, self.element = region.shape, Form.of(result.type).element
        self.inputs: list[Input] = []
        self.ops: list[Operation] = []
        self.key: list[object] = []
        """Equal for two recipes that compute the same from their inputs."""
        self._arguments: list[SSAValue] = []
        self._result: SSAValue | None = None
        if region.regions:
            last = region.regions[0].block.last_op
            assert last is not None
            self._result = last.operands[result.index]
            self._trace(self._result, region)
        else:
            self.inputs += region.read_inputs
            self.key += [self.element, 0]

    def _trace(self, result: SSAValue, region: fusion.RegionOp) -> None:
        numbers: dict[SSAValue, int] = {}
        pending = [result]
        while pending:
            value = pending[-1]
            if value in numbers:
                pending.pop()
            elif input := _as_input(value, region):
                numbers[value] = len(numbers)
                self.inputs.append(input)
                self._arguments.append(value)
                self.key.append(value.type)
            elif isinstance(op := value.owner, Operation):
                if missing := [each for each in op.operands if each not in numbers]:
                    pending += reversed(missing)
                    continue
                numbers.update({each: len(numbers) + each.index for each in op.results})
                self.ops.append(op)
                entries = op.properties | op.attributes
                self.key.append((op.name, [numbers[each] for each in op.operands], op.result_types, entries))
        self.key.append(numbers[result])

    def body(self) -> Region:
        block = Block(arg_types=[each.type for each in self._arguments] if self._result else [self.element])
        known: dict[SSAValue, SSAValue] = dict(zip(self._arguments, block.args, strict=False))
        for op in self.ops:
            block.add_op(copy := retyped(op, [known[each] for each in op.operands], op.result_types))
            known.update(zip(op.results, copy.results, strict=True))
        block.add_op(fusion.YieldOp([known[self._result] if self._result else block.args[0]]))
        return Region(block)


def _as_input(value: SSAValue, region: fusion.RegionOp) -> Input | None:
    """A cast of an argument counts as its last step, as it is for a member that resizes after that cast."""
    cast = cast_of(value.op) if isinstance(value, OpResult) else None
    argument = value.op.operands[0] if cast and isinstance(value, OpResult) else value
    if not isinstance(argument, BlockArgument):
        return None
    source, read = region.operands[argument.index], region.reads.data[argument.index].data
    if cast is None:
        return Input(source, read)
    is_step = argument.has_one_use() and not is_scalar(source.type)
    return Input(source, Read((*read.steps, cast), read.broadcast)) if is_step else None


@dataclass
class JoinMembers(RewritePattern):
    """A concat on dimension 0 of regions with equal bodies is one batch region. One with another user stays as well."""

    stretches: Stretches

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tensor.ConcatOp, rewriter: PatternRewriter) -> None:
        if not _may_be_batch(op, self.stretches):
            return
        recipes: dict[SSAValue, _Recipe] = {}
        first = op.inputs[0]
        for part in dict.fromkeys(op.inputs):
            if not isinstance(part, OpResult) or not isinstance(part.op, fusion.ElementwiseOp | fusion.TransformOp):
                return
            recipes[part] = _Recipe(part)
            if recipes[part].key != recipes[first].key:
                return
        members = [BatchMember(recipes[part].shape, tuple(recipes[part].inputs)) for part in op.inputs]
        batch = fusion.BatchOp(members, recipes[first].body(), op.result.type)
        self.stretches.add(batch, op)
        rewriter.replace(op, batch)
        regions = [each for each in dict.fromkeys(part.owner for part in recipes) if isinstance(each, Operation)]
        erase_all([each for each in regions if not any(result.first_use for result in each.results)], rewriter)
