"""What each op says about the layouts of its vectors."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from xdsl.dialects import arith, scf, vector
from xdsl.dialects.builtin import VectorType
from xdsl.ir import Operation, SSAValue

from xdsl_streamhal.dialects.vector_ext import Layout, Split
from xdsl_streamhal.upstream import vector as more_vector
from xdsl_streamhal.upstream.syntax import shape_of

CONTROL_FLOW = (scf.ForOp, scf.IfOp, scf.IndexSwitchOp, scf.WhileOp)
_GENERATORS = (arith.ConstantOp, more_vector.ConstantMaskOp, more_vector.StepOp, vector.CreateMaskOp)


def is_vector(value: SSAValue) -> bool:
    return isinstance(value.type, VectorType)


def is_elementwise(op: Operation) -> bool:
    is_arithmetic = op.name.startswith(("arith.", "math.", "complex.")) and not isinstance(op, arith.ConstantOp)
    return is_arithmetic or op.name in ("vector.fma", "ub.poison")


@dataclass(frozen=True, slots=True)
class Member:
    """A vector in a tie. Dimensions with the same label are split alike; one of size 1 has none."""

    value: SSAValue
    labels: tuple[int | None, ...]
    use: tuple[Operation, int] | None = None
    """The op and the position of an operand; None for a value that the tie's op defines."""
    is_initial: bool = False
    """It enters a loop. Converting it costs less than converting what the loop carries."""

    @staticmethod
    def defined(value: SSAValue, labels: Iterable[int | None] | None = None) -> Member:
        shape = shape_of(value.type)
        pairs = zip(range(len(shape)) if labels is None else labels, shape, strict=True)
        return Member(value, tuple(label if size > 1 else None for label, size in pairs))

    @staticmethod
    def operand(op: Operation, index: int, labels: Iterable[int | None] | None = None) -> Member:
        value = op.operands[index]
        return Member(value, Member.defined(value, labels).labels, (op, index % len(op.operands)))

    def layout(self, splits: Mapping[int, Split]) -> Layout:
        return Layout(tuple(Split() if label is None else splits[label] for label in self.labels))


@dataclass(eq=False)
class Tie:
    """Vectors whose layouts must agree. Where they do not, the earlier member wins."""

    members: Sequence[Member]
    is_cheap: bool = False
    """Whether computing the op again costs less than moving its result between threads."""
    regroups: bool = False
    """The members are the result and the source of a `shape_cast`, whose labels say nothing."""

    def __post_init__(self) -> None:
        self.members = [each for each in self.members if is_vector(each.value)]


def ties_of(op: Operation) -> list[Tie]:
    """None for an op that this does not know, whose vectors keep whatever layouts they have."""
    if isinstance(op, CONTROL_FLOW):
        return [tie for tie in _carried(op) if tie.members]
    if isinstance(op.parent_op(), more_vector.MaskOp):
        return []
    tie = _masked(op) if isinstance(op, more_vector.MaskOp) else _tie(op)
    return [tie] if tie and tie.members else []


def _alike(op: Operation, is_cheap: bool = False) -> Tie:
    operands = [Member.operand(op, index) for index, value in enumerate(op.operands) if is_vector(value)]
    return Tie([*map(Member.defined, op.results), *operands], is_cheap)


def _mask_labels(op: Operation) -> list[int | None] | None:
    return [*more_vector.mask_dimensions(op)] or [None] if isinstance(op, more_vector.Transfer) else None


def _tie(op: Operation) -> Tie | None:
    if is_elementwise(op) or isinstance(op, _GENERATORS):
        return _alike(op, is_cheap=True)
    if isinstance(op, more_vector.GatherOp | more_vector.ScatterOp | vector.ReductionOp):
        return _alike(op)
    if isinstance(op, more_vector.Transfer):
        data = Member.defined(op.result) if isinstance(op, vector.TransferReadOp) else Member.operand(op, 0)
        return Tie([data, *([Member.operand(op, -1, _mask_labels(op))] if op.mask else [])])
    if isinstance(op, vector.BroadcastOp):
        rank, source_rank = len(shape_of(op.vector.type)), len(shape_of(op.source.type))
        return Tie([Member.defined(op.vector), Member.operand(op, 0, range(rank - source_rank, rank))], is_cheap=True)
    if isinstance(op, more_vector.TransposeOp):
        return Tie([Member.defined(op.result, op.permutation.get_values()), Member.operand(op, 0)], is_cheap=True)
    if isinstance(op, more_vector.ShapeCastOp):
        before, after = shape_of(op.source.type), shape_of(op.result.type)
        members = [Member.defined(op.result, _numbered(after)), Member.operand(op, 0, _numbered(before))]
        only_unit_dimensions = [size for size in before if size > 1] == [size for size in after if size > 1]
        return Tie(members, is_cheap=only_unit_dimensions, regroups=not only_unit_dimensions)
    if isinstance(op, more_vector.MultiReductionOp):
        kept = [each for each in range(len(shape_of(op.source.type))) if each not in op.reduction_dims.get_values()]
        return Tie([Member.defined(op.dest, kept), Member.operand(op, 0), Member.operand(op, 1, kept)])
    if isinstance(op, more_vector.ContractOp):
        loops = op.loops
        return Tie([Member.defined(op.result, loops[2]), *(Member.operand(op, at, loops[at]) for at in range(3))])
    return None


def _numbered(shape: Sequence[int]) -> Iterable[int]:
    return itertools.accumulate(int(size > 1) for size in shape)


def _masked(op: more_vector.MaskOp) -> Tie | None:
    """The labels of a maskable op are the dimensions of its iteration space."""
    if (inner := _tie(op.masked)) is None:
        return None
    results = [replace(each, value=op.results[0]) for each in inner.members if each.use is None]
    passthru = [Member.operand(op, 1)] if op.passthru else []
    return Tie([*results, *inner.members, Member.operand(op, 0, _mask_labels(op.masked)), *passthru])


def _carried(op: Operation) -> Iterable[Tie]:
    ends = [end for region in op.regions if region.blocks and (end := region.blocks[0].last_op)]

    def initial(index: int) -> Member:
        return replace(Member.operand(op, index), is_initial=True)

    if isinstance(op, scf.ForOp):
        for index, (argument, result) in enumerate(zip(op.body.block.args[1:], op.results, strict=True)):
            carried = [Member.operand(ends[0], index), initial(index - len(op.results))]
            yield Tie([Member.defined(argument), Member.defined(result), *carried])
    elif isinstance(op, scf.WhileOp):
        for index, argument in enumerate(op.before_region.block.args):
            yield Tie([Member.defined(argument), Member.operand(ends[1], index), initial(index)])
        for index, (argument, result) in enumerate(zip(op.after_region.block.args, op.results, strict=True)):
            yield Tie([Member.defined(argument), Member.defined(result), Member.operand(ends[0], index + 1)])
    else:
        for result in op.results:
            yield Tie([Member.defined(result), *(Member.operand(end, result.index) for end in ends)])
