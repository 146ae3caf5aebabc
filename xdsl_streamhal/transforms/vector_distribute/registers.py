"""Rearranging the vector that one thread holds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.dialects import arith, vector
from xdsl.dialects.builtin import AnyFloat, IntegerAttr, IntegerType, VectorType, i64
from xdsl.ir import Attribute, Operation, SSAValue

from xdsl_streamhal.analysis.gpu.combining import bit_width
from xdsl_streamhal.analysis.sizes import Index
from xdsl_streamhal.dialects.vector_ext import Layout
from xdsl_streamhal.transforms.building import INDEX
from xdsl_streamhal.transforms.vector_distribute.rewriter import DistributionRewriter
from xdsl_streamhal.upstream.syntax import booleans_like, element_type_of, shape_of
from xdsl_streamhal.upstream.vector import ShapeCastOp, TransposeOp, vector_type


def like(value: SSAValue, shape: Sequence[int]) -> VectorType[Any]:
    return vector_type(element_type_of(value.type), tuple(shape))


def reshaped(rewriter: DistributionRewriter, value: SSAValue, shape: Sequence[int]) -> SSAValue:
    source = value.owner.source if isinstance(value.owner, ShapeCastOp) else value
    return source if shape_of(source.type) == tuple(shape) else rewriter.build(ShapeCastOp(source, shape))


def transposed(rewriter: DistributionRewriter, value: SSAValue, permutation: Sequence[int]) -> SSAValue:
    shape = shape_of(value.type)
    moved = [each for each in permutation if shape[each] > 1]
    if moved == sorted(moved):
        return reshaped(rewriter, value, [shape[each] for each in permutation])
    return rewriter.build(TransposeOp(value, permutation))


def tile_dimensions(dimensions: Sequence[int], rank: int) -> list[int]:
    """The dimensions of a thread's vector that stand for these of the whole: batch, then outer, then element."""
    return [level * rank + dimension for level in range(3) for dimension in dimensions]


def _by_dimension(order: Sequence[int]) -> list[int]:
    return [each for dimension in order for each in tile_dimensions([dimension], len(order))]


def in_index_order(
    rewriter: DistributionRewriter, part: SSAValue, shape: Sequence[int], order: Sequence[int] | None = None
) -> SSAValue:
    """The thread's elements in `shape`, sorted by their indices in the whole, whose dimensions count in `order`."""
    order = range(len(shape_of(part.type)) // 3) if order is None else order
    return reshaped(rewriter, transposed(rewriter, part, _by_dimension(order)), shape)


def from_index_order(
    rewriter: DistributionRewriter, value: SSAValue, layout: Layout, order: Sequence[int] | None = None
) -> SSAValue:
    """The inverse of `in_index_order`."""
    places = _by_dimension(range(layout.rank) if order is None else order)
    split = reshaped(rewriter, value, [layout.thread_shape[each] for each in places])
    return transposed(rewriter, split, [places.index(each) for each in range(len(places))])


def tile_at(rewriter: DistributionRewriter, value: SSAValue, position: Sequence[Index]) -> SSAValue:
    """What lies at a position in the leading dimensions, which leaves at least one."""
    if not position:
        return value
    return rewriter.build(vector.ExtractOp(value, position, like(value, shape_of(value.type)[len(position) :])))


def from_tiles(
    rewriter: DistributionRewriter, tiles: Mapping[tuple[int, ...], SSAValue], shape: Sequence[int]
) -> SSAValue:
    first = next(iter(tiles.values()))
    if len(tiles) == 1:
        return reshaped(rewriter, first, shape)
    value = rewriter.threads.constant(0, like(first, shape))
    for position, tile in tiles.items():
        value = rewriter.build(vector.InsertOp(tile, value, position))
    return value


def compared(rewriter: DistributionRewriter, predicate: str, left: SSAValue, right: SSAValue) -> SSAValue:
    properties = {"predicate": IntegerAttr(arith.CMPI_COMPARISON_OPERATIONS.index(predicate), i64)}
    return rewriter.build(
        arith.CmpiOp.create(operands=[left, right], result_types=[booleans_like(left.type)], properties=properties)
    )


def with_bits_in(rewriter: DistributionRewriter, value: SSAValue, element: Attribute) -> SSAValue:
    """The same bits in another element type, cut off or filled up with zeros. One of the two types is no float."""

    def cast(op_type: type[Operation], target: Attribute) -> SSAValue:
        type_ = vector_type(target, shape_of(value.type)) if isinstance(value.type, VectorType) else target
        return with_bits_in(rewriter, rewriter.build(op_type.create(operands=[value], result_types=[type_])), element)

    source = element_type_of(value.type)
    if source == element:
        return value
    if isinstance(source, AnyFloat):
        return cast(arith.BitcastOp, IntegerType(source.bitwidth))
    if INDEX in (source, element):
        return cast(arith.IndexCastOp, element)
    if bit_width(source) == bit_width(element):
        return cast(arith.BitcastOp, element)
    is_wider = bit_width(element) > bit_width(source)
    return cast(arith.ExtUIOp if is_wider else arith.TruncIOp, IntegerType(bit_width(element)))
