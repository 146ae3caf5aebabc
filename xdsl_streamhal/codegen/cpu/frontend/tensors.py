"""The `tensor` dialect. None of these ops moves data: each only changes how an element is found."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects import tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX

from xdsl_streamhal.codegen.cpu import Unsupported
from xdsl_streamhal.codegen.cpu.frontend.reader import RULES, Reader
from xdsl_streamhal.codegen.cpu.frontend.scalars import element_type
from xdsl_streamhal.codegen.cpu.kernel.expressions import Expr, compare, index, product, select
from xdsl_streamhal.codegen.cpu.kernel.tensors import Slice, Tensor, flatten
from xdsl_streamhal.dialects import iree_encoding
from xdsl_streamhal.upstream import linalg as more_linalg
from xdsl_streamhal.upstream import tensor as more_tensor
from xdsl_streamhal.upstream.syntax import shape_of

_MAX_LISTED_ELEMENTS = 64


@RULES.add
def _empty(reader: Reader, op: tensor.EmptyOp) -> Tensor:
    type = op.results[0].type
    return Tensor.undefined(reader.shape(type, op.operands), element_type(type))


@RULES.add
def _splat(reader: Reader, op: tensor.SplatOp) -> Tensor:
    return Tensor.filled(reader.shape(op.result.type, op.dynamicSizes), reader.get(op.input, Expr))


@RULES.add
def _from_elements(reader: Reader, op: tensor.FromElementsOp) -> Tensor:
    elements, shape = reader.scalars(op.elements), reader.shape(op.result.type, ())
    if not 0 < len(elements) <= _MAX_LISTED_ELEMENTS:
        raise Unsupported("a long list of elements")

    def element(at: Sequence[Expr]) -> Expr:
        chosen = elements[0]
        for place, other in enumerate(elements[1:], 1):
            chosen = select(compare("eq", flatten(at, shape), place), other, chosen)
        return chosen

    return Tensor(shape, elements[0].type, element)


@RULES.add
def _generate(reader: Reader, op: more_tensor.GenerateOp) -> Tensor:
    type = op.results[0].type
    return Tensor(
        reader.shape(type, op.operands), element_type(type), lambda at: reader.body(op.regions[0].block, at)[0]
    )


@RULES.add
def _cast(reader: Reader, op: tensor.CastOp | iree_encoding.SetEncodingOp | iree_encoding.UnsetEncodingOp) -> Tensor:
    source, sizes = reader.get(op.source, Tensor), shape_of(op.results[0].type)
    if len(sizes) != len(source.shape):
        raise Unsupported("a cast that changes the rank")
    shape = [known if size == DYNAMIC_INDEX else index(size) for known, size in zip(source.shape, sizes, strict=True)]
    reader.builder.require_equal(source.shape, shape)
    return Tensor(shape, source.type, source.at)


@RULES.add
def _collapse(reader: Reader, op: tensor.CollapseShapeOp) -> Tensor:
    source = reader.get(op.src, Tensor)
    groups = [[source.shape[each.value.data] for each in group] for group in op.reassociation]
    if any(sum(size.known != 1 for size in group) > 1 for group in groups):
        reader.builder.cheap(source)
    return source.reshaped([*map(product, groups)])


@RULES.add
def _expand(reader: Reader, op: tensor.ExpandShapeOp) -> Tensor:
    source, shape = (
        reader.get(op.src, Tensor),
        reader.mixed(op.static_output_shape.get_values(), op.dynamic_output_shape),
    )
    reader.builder.require_countable(shape)
    reader.builder.require_equal([product(source.shape)], [product(shape)])
    return source.reshaped(shape)


@RULES.add
def _extract_slice(reader: Reader, op: tensor.ExtractSliceOp) -> Tensor:
    source = reader.get(op.source, Tensor)
    return source.sliced(reader.slice(op, source.shape, op.result.type))


def _overwritten(reader: Reader, target: Tensor, part: Slice, source: Tensor) -> Tensor:
    reader.builder.require_equal(part.shape, source.shape)
    if product(source.shape).known == 0:
        return target
    reader.builder.require_elements(product(source.shape))
    return target.overwritten(part, reader.builder.cheap(source))


@RULES.add
def _insert_slice(reader: Reader, op: tensor.InsertSliceOp) -> Tensor:
    target = reader.get(op.dest, Tensor)
    return _overwritten(reader, target, reader.slice(op, target.shape, op.source.type), reader.get(op.source, Tensor))


@RULES.add
def _concatenate(reader: Reader, op: tensor.ConcatOp) -> Tensor:
    parts, axis = [reader.get(each, Tensor) for each in op.inputs], op.dim.value.data
    shape, offsets = list(parts[0].shape), [index(0)] * len(parts[0].shape)
    shape[axis] = sum((part.shape[axis] for part in parts), index(0))
    reader.builder.require_countable(shape)
    result = Tensor.undefined(shape, parts[0].type)
    for part in parts:
        result = _overwritten(
            reader, result, Slice.at(offsets, [*shape[:axis], part.shape[axis], *shape[axis + 1 :]]), part
        )
        offsets[axis] += part.shape[axis]
    return result


@RULES.add
def _pad(reader: Reader, op: tensor.PadOp) -> Tensor:
    source = reader.get(op.source, Tensor)
    low, high = reader.mixed(op.static_low.get_values(), op.low), reader.mixed(op.static_high.get_values(), op.high)
    shape = [before + size + after for before, size, after in zip(low, source.shape, high, strict=True)]
    for sizes in (low, high, shape):
        reader.builder.require_countable(sizes)
    padding = Tensor(shape, source.type, lambda at: reader.body(op.region.block, at)[0])
    return _overwritten(reader, padding, Slice.at(low, source.shape), source)


@RULES.add
def _pack(reader: Reader, op: more_linalg.PackOp) -> Tensor:
    source, packed = reader.builder.cheap(reader.get(op.source, Tensor)), reader.get(op.dest, Tensor)
    tiles, covered = _tiling(reader, op, packed, source.shape)
    padding = (
        Tensor.filled(covered, reader.get(op.padding_value, Expr))
        if op.padding_value
        else Tensor.undefined(covered, source.type)
    )
    is_whole = all(one is other for one, other in zip(covered, source.shape, strict=True))
    padded = (
        source if is_whole else _overwritten(reader, padding, Slice.at([index(0)] * len(covered), source.shape), source)
    )

    def element(at: Sequence[Expr]) -> Expr:
        plain = [at[op.outer_order.index(dimension)] for dimension in range(len(covered))]
        for (dimension, size), inner in zip(tiles.items(), at[len(covered) :], strict=True):
            plain[dimension] = plain[dimension] * size + inner
        return padded.at(plain)

    return Tensor(packed.shape, source.type, element)


@RULES.add
def _unpack(reader: Reader, op: more_linalg.UnPackOp) -> Tensor:
    packed, shape = reader.builder.cheap(reader.get(op.source, Tensor)), reader.get(op.dest, Tensor).shape
    tiles, _ = _tiling(reader, op, packed, shape)

    def element(at: Sequence[Expr]) -> Expr:
        outer = [at[dimension] // tiles.get(dimension, 1) for dimension in op.outer_order]
        return packed.at([*outer, *(at[dimension] % size for dimension, size in tiles.items())])

    return Tensor(shape, packed.type, element)


def _tiling(
    reader: Reader, op: more_linalg.PackOp | more_linalg.UnPackOp, packed: Tensor, plain_shape: Sequence[Expr]
) -> tuple[dict[int, Expr], list[Expr]]:
    """The tile size of each tiled dimension, and the plain shape that the tiles cover."""
    sizes = reader.mixed(op.static_inner_tiles.get_values(), op.inner_tiles)
    tiles = dict(zip(op.inner_dims_pos.get_values(), sizes, strict=True))
    reader.builder.require_equal(packed.shape[len(plain_shape) :], sizes)
    covered = [packed.shape[op.outer_order.index(each)] * tiles.get(each, 1) for each in range(len(plain_shape))]
    for size in sizes:
        reader.builder.require(compare("sgt", size, 0))
    for size, room in zip(plain_shape, covered, strict=True):
        reader.builder.require(compare("sle", size, room))
    return tiles, covered
