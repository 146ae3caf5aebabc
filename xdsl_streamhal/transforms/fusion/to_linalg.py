"""Each region and each resize becomes one `linalg.generic`."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.builder import Builder
from xdsl.dialects import linalg, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, AffineMapAttr, TensorType
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from xdsl_streamhal.analysis.fusion.prologues import affordable_parts, pattern_of
from xdsl_streamhal.dialects import fusion
from xdsl_streamhal.dialects.fusion import BatchMember, Input
from xdsl_streamhal.dialects.fusion.ops import is_scalar
from xdsl_streamhal.dialects.fusion.steps import Cast, Form, Read, Transpose
from xdsl_streamhal.transforms.building import constant, retyped
from xdsl_streamhal.transforms.fusion.regions import replace_by
from xdsl_streamhal.transforms.fusion.sampling import Sampler
from xdsl_streamhal.upstream.linalg.generic import PARALLEL

_MAX_TABLE_ROWS = 1 << 16


def _loop_nest(
    builder: Builder, members: Sequence[BatchMember], body: Block | None, types: Sequence[Attribute]
) -> Sequence[SSAValue]:
    """The members have the same sources, and steps of the same kinds. Without a body, the input is the result."""
    shape = Form.of(types[0]).shape
    block, operands, maps = Block(), list[SSAValue](), list[AffineMap]()
    inside = Builder(InsertPoint.at_end(block))
    sampler = Sampler(builder, inside, [member.shape[0] if shape else 1 for member in members])
    elements: list[SSAValue] = []
    for inputs in zip(*(member.inputs for member in members), strict=True):
        (value, read), loops = inputs[0], inputs[0].read.loops(len(shape))
        if is_scalar(value.type):
            elements.append(value)
        elif all(isinstance(each, Cast | Transpose) for each in read.steps) and (len(members) == 1 or 0 not in loops):
            for turn in (each for each in reversed(read.steps) if isinstance(each, Transpose)):
                loops = [loops[turn.permutation.index(each)] for each in range(len(loops))]
            element: SSAValue = block.insert_arg(Form.of(value.type).element, len(operands))
            for cast in (each for each in read.steps if isinstance(each, Cast)):
                element = inside.insert(cast.applied_to(element)).results[0]
            elements.append(element)
            operands.append(value)
            maps.append(AffineMap(len(shape), 0, tuple(map(AffineDimExpr, loops))))
        else:
            elements.append(sampler.element(inputs, [sampler.loop_index(each) for each in loops]))
    inside.insert(linalg.ops.YieldOp(*(_inlined(inside, body, elements) if body else elements)))

    # Only a lone resize has dynamic sizes, and they are those of its source.
    dynamic = [each for each, size in enumerate(shape) if size == DYNAMIC_INDEX]
    sizes = [builder.insert(tensor.DimOp(members[0].inputs[0].value, constant(builder, d))).result for d in dynamic]
    outputs = [builder.insert(tensor.EmptyOp(sizes, each)).tensor for each in types]
    for type in types:
        block.insert_arg(Form.of(type).element, len(block.args))
    attributes = [AffineMapAttr(each) for each in (*maps, *[AffineMap.identity(len(shape))] * len(types))]
    kinds = [PARALLEL] * len(shape)
    return builder.insert(linalg.ops.GenericOp(operands, outputs, Region(block), attributes, kinds, types)).results


def _inlined(builder: Builder, body: Block, arguments: Sequence[SSAValue]) -> list[SSAValue]:
    known: dict[SSAValue, SSAValue] = dict(zip(body.args, arguments, strict=True))
    *ops, last = body.ops
    for op in ops:
        copy = builder.insert(retyped(op, [known[each] for each in op.operands], op.result_types))
        known.update(zip(op.results, copy.results, strict=True))
    return [known[each] for each in last.operands]


def _affordable(builder: Builder, member: BatchMember) -> BatchMember:
    """The member with the middle values stored that would be computed too often."""
    inputs: list[Input] = []
    for value, read in member.inputs:
        *earlier, last = affordable_parts(read.steps, Form.of(value.type))
        for steps in earlier:
            form = Read(steps).after(Form.of(value.type))
            (value,) = _loop_nest(builder, [BatchMember(form.shape, (Input(value, Read(steps)),))], None, [form.type])
        inputs.append(Input(value, Read(last, read.broadcast)))
    return BatchMember(member.shape, tuple(inputs))


def _are_alike(members: Sequence[BatchMember]) -> bool:
    patterns = {tuple((value, pattern_of(read)) for value, read in member.inputs) for member in members}
    return len(members) == 1 or (len(patterns) == 1 and sum(each.shape[0] for each in members) <= _MAX_TABLE_ROWS)


class LowerRegion(RewritePattern):
    """A region is one loop nest. A batch whose members read different tensors is one for each, and a concat."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: fusion.RegionOp, rewriter: PatternRewriter) -> None:
        members = [_affordable(rewriter, member) for member in op.members]
        body = op.regions[0].block if op.regions else None
        if _are_alike(members):
            replace_by(op, _loop_nest(rewriter, members, body, op.result_types), rewriter)
            return
        whole = Form.of(op.results[0].type)
        parts = [_loop_nest(rewriter, [each], body, [TensorType(whole.element, each.shape)])[0] for each in members]
        rewriter.replace(op, tensor.ConcatOp(parts, 0, whole.type))


class LowerResize(RewritePattern):
    """A resize is a loop nest that gathers from its source."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: fusion.ResizeOp, rewriter: PatternRewriter) -> None:
        member = BatchMember(op.step.shape, (Input(op.source, Read((op.step,))),))
        replace_by(op, _loop_nest(rewriter, [member], None, op.result_types), rewriter)
