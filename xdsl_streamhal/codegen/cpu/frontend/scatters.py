"""The ops of `iree_linalg_ext` that move slices to or from given indices: scatter and gather."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl_streamhal.codegen.cpu.frontend.reader import RULES, Reader
from xdsl_streamhal.codegen.cpu.frontend.scalars import resized
from xdsl_streamhal.codegen.cpu.kernel.builder import store_into
from xdsl_streamhal.codegen.cpu.kernel.expressions import (
    INDEX,
    TRUE,
    Expr,
    checked,
    compare,
    index,
    loops_over,
    product,
    select,
    within,
)
from xdsl_streamhal.codegen.cpu.kernel.tensors import Tensor, flatten
from xdsl_streamhal.codegen.cpu.kernel.updates import Scatter
from xdsl_streamhal.dialects import iree_linalg_ext as linalg_ext


class _Addressing:
    """Where in the whole each slice lies. The slices have batch dimensions, then the whole's trailing ones."""

    def __init__(
        self, reader: Reader, op: linalg_ext.ScatterOp | linalg_ext.GatherOp, slices: Tensor, whole: Tensor
    ) -> None:
        builder, self._dimensions = reader.builder, op.dimension_map.get_values()
        self._indices = builder.cheap(reader.get(op.indices, Tensor))
        self._mask = builder.cheap(reader.get(op.mask, Tensor)) if op.mask else None
        self.rank = len(slices.shape) - len(whole.shape) + len(self._dimensions)
        self.batch, self.slice = slices.shape[: self.rank], slices.shape[self.rank :]
        builder.require_equal(self._indices.shape[: self.rank], self.batch)
        builder.require_equal(self._mask.shape if self._mask else self.batch, self.batch)
        for entries in self._indices.shape[self.rank :]:
            builder.require(compare("sge", entries, len(self._dimensions)))
        for size, extent in zip(self.slice, whole.shape[len(self._dimensions) :], strict=True):
            builder.require(compare("sle", size, extent))

    def is_wanted(self, at: Sequence[Expr]) -> Expr:
        return resized(self._mask.at(at), "i1") if self._mask else TRUE

    def start(self, at: Sequence[Expr]) -> list[Expr]:
        """The indices of the leading dimensions, which may be out of bounds."""
        has_entries, extension = (
            len(self._indices.shape) > self.rank,
            "extui" if self._indices.type == "i1" else "extsi",
        )
        entries = map(self._dimensions.index, range(len(self._dimensions)))
        return [
            resized(self._indices.at([*at, index(each)] if has_entries else at), INDEX, extension) for each in entries
        ]


@RULES.add
def _gather(reader: Reader, op: linalg_ext.GatherOp) -> Tensor:
    source, output = reader.builder.cheap(reader.get(op.source, Tensor)), reader.get(op.output, Tensor)
    addressing = _Addressing(reader, op, output, source)

    def element(at: Sequence[Expr]) -> Expr:
        batch, inner = at[: addressing.rank], at[addressing.rank :]
        is_wanted = addressing.is_wanted(batch)
        found = reader.builder.element(source, [*addressing.start(batch), *inner], is_wanted)
        return select(is_wanted, found, output.at(at))

    return Tensor(output.shape, output.type, element)


@RULES.add
def _scatter(reader: Reader, op: linalg_ext.ScatterOp) -> Tensor:
    """All indices are checked before the first store, so the result may be computed where the original lies."""
    builder = reader.builder
    updates, original = builder.cheap(reader.get(op.updates, Tensor)), reader.get(op.original, Tensor)
    addressing = _Addressing(reader, op, updates, original)
    leading = original.shape[: len(original.shape) - len(addressing.slice)]

    def slice_number(at: Sequence[Expr]) -> Expr:
        start, is_inside = addressing.start(at), TRUE
        for position, extent in zip(start, leading, strict=True):
            is_inside &= within(position, extent)
        is_wanted = addressing.is_wanted(at) & compare("sgt", product(addressing.slice), 0)
        return checked(select(is_wanted, flatten(start, leading), index(-1)), select(is_wanted, is_inside, TRUE), -1)

    numbers, result = Tensor(addressing.batch, INDEX, slice_number), Tensor(original.shape, original.type, original.at)
    builder.materialize(numbers)
    builder.materialize(result)
    (outer, batch), (inner, within_slice) = loops_over(addressing.batch), loops_over(addressing.slice)
    # The result is row-major, so the number may stand for the last of the leading indices.
    at = [*[index(0)] * (len(leading) - 1), numbers.at(batch), *within_slice]
    (value,) = reader.body(op.region.block, [updates.at([*batch, *within_slice]), result.at(at)])
    stores = (store_into(result, at, value),)
    builder.kernel.stages.append(Scatter((*outer, *inner), stores, len(outer), compare("sge", numbers.at(batch), 0)))
    return result
