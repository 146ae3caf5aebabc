"""3 x 3 convolutions by Winograd's minimal filtering, which needs 4 or 2.25 times fewer products.

A tile of the image and each filter are transformed, multiplied place by place, and transformed back. Each place of
a tile is one matmul over the channels.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product as pairs
from typing import NamedTuple

import numpy as np

from xdsl_streamhal.codegen.cpu.frontend.products import (
    Point,
    Product,
    Total,
    free_indices,
    over_loops,
    summed,
    with_channels_last,
)
from xdsl_streamhal.codegen.cpu.kernel.builder import KernelBuilder
from xdsl_streamhal.codegen.cpu.kernel.expressions import (
    Expr,
    Loop,
    apply,
    checked,
    constant,
    index,
    loops_over,
    minimum,
    select,
    stride,
    terms_of,
)
from xdsl_streamhal.codegen.cpu.kernel.folds import Combiner, combine
from xdsl_streamhal.codegen.cpu.kernel.program import is_fixed, loads_in
from xdsl_streamhal.codegen.cpu.kernel.tensors import Tensor
from xdsl_streamhal.codegen.cpu.llvm.processor import Processor

_TAPS = 3
_MIN_CHANNELS = 32
_MOST_WEIGHT_BYTES = 5 << 20
_MOST_BITS_ABOVE_MEAN = 12
_STREAMED_BYTES_PER_CYCLE = 8
_TRANSFORM_CYCLES_PER_VECTOR = 12


class _Scheme(NamedTuple):
    """For one dimension, the matrices that transform the image, the filter and the products."""

    image: Sequence[Sequence[int]]
    filter: Sequence[Sequence[float]]
    result: Sequence[Sequence[int]]


def _scheme(points: Sequence[int]) -> _Scheme:
    """The polynomials are evaluated at the points and at infinity, and their product is interpolated."""
    others = [[other for other in points if other != own] for own in points]
    image = [[*np.poly(each)[::-1].astype(int).tolist(), 0] for each in others]
    scales = [math.prod(own - other for other in each) for own, each in zip(points, others, strict=True)]
    filter = [[own**power / scale for power in range(_TAPS)] for own, scale in zip(points, scales, strict=True)]
    outputs = len(points) + 2 - _TAPS
    result = [[*(each**power for each in points), int(power == outputs - 1)] for power in range(outputs)]
    return _Scheme([*image, np.poly(points)[::-1].astype(int).tolist()], [*filter, [0, 0, 1]], result)


_SCHEMES = (_scheme([0, 1, -1]), _scheme([0, 1, -1, 2, -2]))


class _Window(NamedTuple):
    dimension: int
    loop: Loop
    tap: Expr


def _windows(product: Product) -> list[_Window]:
    taps = {loop.variable for loop in product.reduced if loop.extent.known == _TAPS}
    return [
        _Window(dimension, loop, tap)
        for dimension, position in enumerate(product.left.indices)
        for loop, tap in pairs(product.own_loops(product.left), taps)
        if dict(terms_of(position)[0]) == {loop.variable: 1, tap: 1} and terms_of(position)[1] == 0
    ]


def _combined(weights: Sequence[int], values: Sequence[Expr]) -> Expr:
    """Even and odd places are added up apart, since the rows for a point and for its negative share those sums."""

    def part(terms: list[tuple[int, Expr]]) -> tuple[int, Expr]:
        terms.sort(key=lambda term: abs(term[0]))
        (unit, total), *rest = terms
        for weight, value in rest:
            ratio = weight / unit
            scaled = value if abs(ratio) == 1 else apply("mulf", value, constant(abs(ratio), value.type))
            total = apply("addf" if ratio > 0 else "subf", total, scaled)
        return unit, total

    halves = ([term for term in [*zip(weights, values, strict=True)][parity::2] if term[0]] for parity in (0, 1))
    unit, total = part([part(each) for each in halves if each])
    return total if unit == 1 else apply("mulf", total, constant(unit, total.type))


def _transformed(matrix: Sequence[Sequence[int]], square: Sequence[Sequence[Expr]]) -> list[list[Expr]]:
    rows = [[_combined(weights, row) for weights in matrix] for row in square]
    return [[_combined(weights, column) for column in zip(*rows, strict=True)] for weights in matrix]


def _best_scheme(sizes: Sequence[int], images: int, inputs: int, outputs: int, lanes: int) -> _Scheme | None:
    def cycles(places: int, tiles: int) -> float:
        weights = places * inputs * outputs
        return max(weights * tiles / (2 * lanes), 4 * weights / _STREAMED_BYTES_PER_CYCLE)

    best: tuple[float, _Scheme | None] = 0.85 * cycles(_TAPS**2, images * math.prod(sizes)), None
    for scheme in _SCHEMES:
        places, tiles = len(scheme.image) ** 2, images * math.prod(-(-size // len(scheme.result)) for size in sizes)
        cost = cycles(places, tiles) + places * tiles * (inputs + outputs) * _TRANSFORM_CYCLES_PER_VECTOR / lanes
        if cost < best[0] and 4 * places * inputs * outputs <= _MOST_WEIGHT_BYTES:
            best = cost, scheme
    return best[1]


def _is_even_in_size(builder: KernelBuilder, image: Tensor, channels: int) -> Expr:
    """Whether the largest element is near the geometric mean of those that are not zero.

    A result's rounding error follows the largest element of its tile, even one outside its window.
    """
    loops, at = loops_over(image.shape)
    loops = sorted(loops, key=lambda loop: loop.variable is at[channels])
    bits = apply("bitcast", apply("absf", image.at(at)), type="i32")
    exponent = apply("sitofp", apply("shrui", bits, constant(23, "i32")), type="f32")
    zero, one = constant(0, "f32"), constant(1, "f32")
    counted = select(apply("cmpf", exponent, zero, type="i1", detail="ogt"), one, zero)
    combiners = [Combiner("maxnumf", exponent), Combiner("addf", exponent), Combiner("addf", counted)]
    highest, total, count = combine(loops, combiners, [zero] * 3).results
    lowered = apply("mulf", apply("subf", highest, constant(_MOST_BITS_ABOVE_MEAN, "f32")), count)
    return over_loops([], apply("cmpf", lowered, total, type="i1", detail="ole"), builder)


def winograd_convolution(builder: KernelBuilder, product: Product, processor: Processor) -> Total | None:
    """Only for constant filters, which are transformed once. It fails on an outlier, which would spoil its tile."""
    left, right, windows, channels = product.left, product.right, _windows(product), product.channels
    own, filters = product.own_loops(left), product.own_loops(right)
    if len(windows) != 2 or len(product.reduced) != 3 or channels is None or left.tensor.type != "f32":
        return None
    images = [loop for loop in own if all(loop != each.loop for each in windows)]
    is_plain = len(filters) == 1 and len(own) + 1 == len(product.parallel) and is_fixed(right.element)
    is_plain &= all(sum(loop.variable in each.free for each in left.indices) == 1 for loop in (*own, *product.reduced))
    if not is_plain or not all(loop.extent.known for loop in (*filters, channels[1], *(each.loop for each in windows))):
        return None
    inputs, outputs, sizes = channels[1].extent, filters[0].extent, [each.loop.extent.known or 0 for each in windows]
    counts = inputs.known or 0, outputs.known or 0
    batch = math.prod(loop.extent.known or 1 for loop in images)
    scheme = _best_scheme(sizes, batch, *counts, processor.lanes(32)) if min(counts) >= _MIN_CHANNELS else None
    if scheme is None or not builder.speculates():
        return None

    at = free_indices(left.tensor)
    if any(
        stride(load.operands[0], at[channels[0]]) not in (index(0), index(1)) for load in loads_in(left.tensor.at(at))
    ):
        with_channels_last(builder, left.tensor, channels[0])
    is_even = _is_even_in_size(builder, left.tensor, channels[0])
    step, side = len(scheme.result), len(scheme.image)
    tiles = [*(loop.extent for loop in images), *(index(-(-size // step)) for size in sizes)]
    places = [index(each) for each in range(side * side)]

    def pixel(tile: Sequence[Expr], offsets: Sequence[int], channel: Expr) -> Expr:
        """Beyond the image it repeats the edge, which reaches only results that are dropped."""
        point = dict(zip((loop.variable for loop in images), tile, strict=False)) | {channels[1].variable: channel}
        for window, number, offset in zip(windows, tile[-2:], offsets, strict=True):
            position = minimum(number * step + offset, left.tensor.shape[window.dimension] - 1)
            point |= {window.loop.variable: position, window.tap: index(0)}
        return left.at(point)

    image = builder.temporary([*tiles, index(len(places)), inputs], "f32")
    loops, (*tile, channel) = loops_over([*tiles, inputs])
    square = _transformed(scheme.image, [[pixel(tile, (y, x), channel) for x in range(side)] for y in range(side)])
    builder.fill(
        image,
        loops,
        {(*tile, place, channel): square[number // side][number % side] for number, place in enumerate(places)},
    )

    table = np.kron(scheme.filter, scheme.filter).astype(np.float32)
    weights = builder.literal(table.tobytes(), "f32", [*map(index, table.shape)])

    def product_at(at: Sequence[Expr]) -> Expr:
        (*tile, place, output), depth, filter = at, channels[1], constant(0, "f32")
        for number, (y, x) in enumerate(pairs(range(_TAPS), repeat=2)):
            tap = right.at({filters[0].variable: output, windows[0].tap: index(y), windows[1].tap: index(x)})
            filter = apply("addf", filter, apply("mulf", weights.at([place, index(number)]), tap))
        return summed([depth], apply("mulf", image.at([*tile, place, depth.variable]), filter))

    products = Tensor([*tiles, index(len(places)), outputs], "f32", product_at)
    builder.materialize(products)

    result = builder.temporary([*tiles[:-2], *(each * step for each in tiles[-2:]), outputs], "f32")
    loops, (*tile, output) = loops_over([*tiles, outputs])
    square = [[products.at([*tile, places[y * side + x], output]) for x in range(side)] for y in range(side)]
    square, (*which, top, start) = _transformed(scheme.result, square), tile
    corners = pairs(range(step), repeat=2)
    builder.fill(result, loops, {(*which, top * step + y, start * step + x, output): square[y][x] for y, x in corners})

    def total(point: Point) -> Expr:
        value = result.at([point[loop.variable] for loop in (*images, *(each.loop for each in windows), *filters)])
        is_finite = apply("cmpf", apply("absf", value), constant(math.inf, "f32"), type="i1", detail="olt")
        return checked(value, apply("andi", is_finite, is_even), 0)

    return total
