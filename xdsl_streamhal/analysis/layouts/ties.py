"""What each op says about the layouts of its vectors."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from xdsl.dialects import arith, scf, vector
from xdsl.dialects.builtin import VectorType
from xdsl.ir import Operation, SSAValue

from xdsl_streamhal.dialects.iree_codegen import InnerTiledOp
from xdsl_streamhal.dialects.vector_ext import ArgCompareOp, Layout, Split, Spread, TransferGatherOp, TransferScatterOp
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
        pairs = zip(self.labels, shape_of(self.value.type), strict=True)
        return Layout(tuple(Split() if label is None else splits[label].resized(size) for label, size in pairs))


@dataclass(eq=False)
class Tie:
    """Vectors whose layouts must agree. Where they do not, the earlier member wins."""

    members: Sequence[Member]
    is_cheap: bool = False
    """Whether computing the op again costs less than moving its result between threads."""
    regroups: bool = False
    """The members are the result and the source of a `shape_cast`, whose labels say nothing."""
    fixed: Mapping[int, Split] = field(default_factory=dict)
    """The splits that the op itself prescribes, by label."""
    allowed: Callable[[int, Split], Split] = lambda label, split: split
    """For any other label, the nearest split that the op can work with."""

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
    if isinstance(op, ArgCompareOp | more_vector.ScanOp):
        return _along(op, op.dimension if isinstance(op, more_vector.ScanOp) else op.dimension.value.data)
    if isinstance(op, TransferGatherOp | TransferScatterOp):
        return _indexed(op)
    if isinstance(op, vector.InsertOp | more_vector.InsertStridedSliceOp):
        return _with_trailing_dimensions(op, op.dest)
    # A scalar can be extracted from any layout, and the table that it is looked up in may have none.
    if isinstance(op, vector.ExtractOp | more_vector.ExtractStridedSliceOp) and is_vector(op.result):
        return _with_trailing_dimensions(op, op.operands[0])
    return _matrices(op) if isinstance(op, InnerTiledOp) else None


def _labelled(op: Operation, labels: Callable[[int], Iterable[int]]) -> Tie:
    """Of all the op's vectors, each labelled by its rank."""

    def of(value: SSAValue) -> Iterable[int]:
        return labels(len(shape_of(value.type)))

    operands = [Member.operand(op, at, of(value)) for at, value in enumerate(op.operands) if is_vector(value)]
    return Tie([*(Member.defined(each, of(each)) for each in op.results), *operands])


def _along(op: Operation, dimension: int) -> Tie:
    """The vectors of a lower rank than the first lack that dimension."""
    full = len(shape_of(op.operands[0].type))
    return _labelled(op, lambda rank: [each for each in range(full) if rank == full or each != dimension])


def _with_trailing_dimensions(op: Operation, whole: SSAValue) -> Tie:
    full = len(shape_of(whole.type))
    tie = _labelled(op, lambda rank: range(full - rank, full))
    # A part that is inserted takes the layout of the whole, and not the other way round.
    return Tie(sorted(tie.members, key=lambda each: each.use is not None and each.value is not whole))


def _indexed(op: TransferGatherOp | TransferScatterOp) -> Tie:
    is_gather = isinstance(op, TransferGatherOp)
    first = len(op.offsets) + (1 if is_gather else 2)
    places = [*range(first, first + len(op.index_vecs)), -1]
    mapped = [Member.operand(op, at, labels) for at, (_, labels) in zip(places, op.mapped_operands(), strict=False)]
    return Tie([Member.defined(op.vector) if is_gather else Member.operand(op, 1), *mapped])


def _matrices(op: InnerTiledOp) -> Tie | None:
    """The intrinsic takes all lanes. Subgroups may share out the loops that do not reduce."""
    intrinsic = op.intrinsic
    if intrinsic is None or not intrinsic.fragments or op.is_distributed or op.permutations is None:
        return None
    fixed, labels = dict[int, Split](), []
    for at, (loops, order, fragment) in enumerate(zip(op.loops, op.tile_orders, intrinsic.fragments, strict=True)):
        if len(order) != fragment.layout.rank or fragment.layout.select(order).shape != op.tile_shape(at):
            return None
        first = len(op.iterator_types) + len(fixed)
        fixed.update(enumerate(fragment.layout, first))
        labels.append([*loops, *(first + each for each in order)])
    parallel = op.loops[2]

    def allowed(loop: int, split: Split) -> Split:
        subgroups = split.subgroups if loop in parallel else Spread()
        is_fit = split.threads.tile == 1 and subgroups == split.subgroups
        return split if is_fit else Split(subgroups, split.size // subgroups.tile)

    operands = (Member.operand(op, at, labels[at]) for at in (2, 0, 1))
    return Tie([Member.defined(op.results[0], labels[2]), *operands], fixed=fixed, allowed=allowed)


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
