"""The ops of `iree_linalg_ext` that order elements by a comparator: sort and top-k."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects import tensor
from xdsl.ir import SSAValue

from xdsl_streamhal.codegen.cpu.frontend.reader import RULES, Reader
from xdsl_streamhal.codegen.cpu.frontend.scalars import resized, widened
from xdsl_streamhal.codegen.cpu.kernel.builder import store_into
from xdsl_streamhal.codegen.cpu.kernel.expressions import (
    FALSE,
    INDEX,
    TRUE,
    Expr,
    Loop,
    apply,
    compare,
    constant,
    index,
    is_float,
    loops_over,
    maximum,
    select,
    symbol,
)
from xdsl_streamhal.codegen.cpu.kernel.tensors import Slice, Tensor
from xdsl_streamhal.codegen.cpu.kernel.updates import Selection, Sort
from xdsl_streamhal.dialects import iree_linalg_ext as linalg_ext

_POSITION = "i32"


class _Ordering:
    """An op's comparator, and the rows along its dimension."""

    def __init__(self, reader: Reader, op: linalg_ext.SortOp | linalg_ext.TopkOp | linalg_ext.TopkV2Op) -> None:
        self._reader, self._builder = reader, reader.builder
        self._comparator, self.axis = op.region.block, op.dimension.value.data

    def positions(self, shape: Sequence[Expr], type: str) -> Tensor:
        return Tensor(shape, type, lambda at: resized(at[self.axis], type))

    def indices(self, given: SSAValue | None, values: Tensor, type: str) -> Tensor:
        if given is None:
            return self.positions(values.shape, type)
        source = self._builder.cheap(self._reader.get(given, Tensor))
        self._builder.require_equal(source.shape, values.shape)
        return Tensor(source.shape, type, lambda at: resized(source.at(at), type))

    def part(self, source: Tensor, first: Expr, length: Expr) -> Tensor:
        offsets = self._moved([index(0)] * len(source.shape), first)
        return source.sliced(Slice.at(offsets, self._moved(source.shape, length)))

    def require_same_rows(self, one: Tensor, other: Tensor) -> None:
        self._builder.require_equal(*(self._moved(each.shape, index(1)) for each in (one, other)))

    def sorted(self, sources: Sequence[Tensor], rank: int | None = None) -> list[Tensor]:
        """The comparator gets the first sources. Equal keys go by the source at `rank`, or else keep their order."""
        shape, arguments = sources[0].shape, self._comparator.args
        self._builder.require(compare("slt", shape[self.axis], 2**31))
        pairs = [arguments[first : first + 2] for first in range(0, len(arguments), 2)]
        # Only these move through the network. The others are fetched from their positions afterwards.
        moving = [place for place, pair in enumerate(pairs) if any(each.first_use for each in pair)]
        sources, position = [*map(self._builder.cheap, sources), self.positions(shape, _POSITION)], len(sources)
        rank = position if rank is None else rank
        rows = {place: self._in_rows(sources[place]) for place in (*moving, *dict.fromkeys((rank, position)))}

        (loops, at), along = loops_over(self._moved(shape, index(1))), Loop.over(shape[self.axis])
        distance, bit, wanted = symbol(), symbol(), symbol()
        low, high = self._moved(at, along.variable), self._moved(at, along.variable + distance)
        first, second = (
            [rows[place].at(side) if place in rows else constant(0, sources[place].type) for place in range(len(pairs))]
            for side in (low, high)
        )
        in_order, is_reversed = self._precedes(first, second), self._precedes(second, first)
        swaps = select(
            compare("eq", in_order, is_reversed), _is_below(rows[rank].at(high), rows[rank].at(low)), is_reversed
        )
        tested = apply("andi", resized(along.variable, _POSITION), resized(bit, _POSITION))
        swaps &= compare("eq", tested, resized(wanted, _POSITION))
        stores = [
            store_into(row, here, select(swaps, row.at(there), row.at(here)))
            for row in rows.values()
            for here, there in ((low, high), (high, low))
        ]
        self._builder.kernel.stages.append(Sort((*loops, along), tuple(stores), distance, bit, wanted))
        return [rows.get(place) or self._picked(each, rows[position]) for place, each in enumerate(sources[:position])]

    def merged(self, candidates: Sequence[Tensor], initial: Sequence[Tensor]) -> list[Tensor]:
        """The best so far, after each candidate has had its chance. Both come as values and indices."""
        self.require_same_rows(candidates[0], initial[0])
        self._builder.require_equal(initial[0].shape, initial[1].shape)
        best, shape = [self._in_rows(each) for each in initial], candidates[0].shape
        (loops, at), along = loops_over(self._moved(shape, index(1))), Loop.over(shape[self.axis])
        place, carried = Loop.over(best[0].shape[self.axis]), tuple(symbol(each.type) for each in best)
        candidate = tuple(each.at(self._moved(at, along.variable)) for each in candidates)
        rival, before, last = (
            [each.at(self._moved(at, position)) for each in best]
            for position in (place.variable, maximum(place.variable - 1, 0), place.extent - 1)
        )
        changes = [*zip(self._wins(carried, rival), carried, rival, strict=True)]
        is_worse = self._precedes(before[:1], rival[:1])
        stage = Selection(
            (*loops, along),
            tuple(
                store_into(each, self._moved(at, place.variable), select(*change))
                for each, change in zip(best, changes, strict=True)
            ),
            place,
            candidate,
            carried,
            carried_on=tuple(select(wins, old, new) for wins, new, old in changes),
            is_misplaced=apply("ori", self._wins(rival, before)[1] & apply("xori", is_worse, TRUE), _is_nan(rival[0])),
            may_enter=apply("ori", self._wins(candidate, last)[1], _is_nan(candidate[0])),
            is_nan=_is_nan(candidate[0]),
        )
        self._builder.kernel.stages.append(stage)
        return best

    def _wins(self, entry: Sequence[Expr], rival: Sequence[Expr]) -> tuple[Expr, Expr]:
        """Whether the value takes the rival's place, and whether the index does."""
        wins, loses = self._precedes(entry[:1], rival[:1]), self._precedes(rival[:1], entry[:1])
        return wins, apply("ori", wins, compare("eq", wins, loses) & _is_below(entry[1], rival[1]))

    def _precedes(self, first: Sequence[Expr], second: Sequence[Expr]) -> Expr:
        return self._reader.body(self._comparator, [each for pair in zip(first, second, strict=True) for each in pair])[
            0
        ]

    def _in_rows(self, source: Tensor) -> Tensor:
        copy = Tensor(source.shape, source.type, source.at)
        self._builder.materialize(copy, innermost=self.axis)
        return copy

    def _picked(self, source: Tensor, positions: Tensor) -> Tensor:
        return Tensor(
            source.shape, source.type, lambda at: source.at(self._moved(at, resized(positions.at(at), INDEX)))
        )

    def _moved(self, at: Sequence[Expr], position: Expr) -> list[Expr]:
        return [*at[: self.axis], position, *at[self.axis + 1 :]]


def _is_below(index: Expr, other: Expr) -> Expr:
    return compare("ult" if index.type == "i1" else "slt", index, other)


def _is_nan(value: Expr) -> Expr:
    return apply("cmpf", widened(value), widened(value), type="i1", detail="uno") if is_float(value.type) else FALSE


@RULES.add
def _sort(reader: Reader, op: linalg_ext.SortOp) -> list[Tensor]:
    first, *others = operands = [reader.get(each, Tensor) for each in op.operands]
    for other in others:
        reader.builder.require_equal(other.shape, first.shape)
    return _Ordering(reader, op).sorted(operands[: len(op.inputs)])


@RULES.add
def _top_k(reader: Reader, op: linalg_ext.TopkOp) -> list[Tensor]:
    ordering, values = _Ordering(reader, op), reader.builder.cheap(reader.get(op.values, Tensor))
    best = [reader.get(each, Tensor) for each in (op.output_values, op.output_indices)]
    return ordering.merged([values, ordering.indices(op.indices, values, best[1].type)], best)


@RULES.add
def _top_k_v2(reader: Reader, op: linalg_ext.TopkV2Op) -> list[Tensor]:
    ordering, values = _Ordering(reader, op), reader.builder.cheap(reader.get(op.values, Tensor))
    best = [reader.get(op.output_values, Tensor)]
    best.append(reader.get(op.output_indices, Tensor) if op.output_indices else Tensor.filled(best[0].shape, index(-1)))
    rows = [values, ordering.indices(op.input_indices if op.output_indices else None, values, best[1].type)]
    count, length = best[0].shape[ordering.axis], values.shape[ordering.axis]
    reader.builder.require(compare("sle", count, length))
    if isinstance(op.output_values.owner, tensor.EmptyOp):
        # Undefined values do not compete.
        ordering.require_same_rows(values, best[0])
        best = ordering.sorted([ordering.part(each, index(0), count) for each in rows], rank=1)
        rows = [ordering.part(each, count, length - count) for each in rows]
    best = ordering.merged(rows, best)
    return (best if op.is_sorted is None else ordering.sorted(best))[: len(op.results)]
