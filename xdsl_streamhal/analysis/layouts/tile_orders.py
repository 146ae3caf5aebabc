"""Which way round the tiles of an `inner_tiled` lie.

An opaque op need not say whether a square tile is K x N or N x K, and IREE prints both. Its own distribution follows
the layouts, so the op's surroundings are part of its meaning.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator, Mapping
from functools import cache

from xdsl.ir import Operation, SSAValue

from xdsl_streamhal.analysis.layouts.inference import infer_layouts
from xdsl_streamhal.analysis.layouts.ties import is_vector
from xdsl_streamhal.dialects.iree_codegen import InnerTiledOp
from xdsl_streamhal.dialects.iree_gpu import Intrinsic
from xdsl_streamhal.dialects.vector_ext import Layout, ToLayoutOp
from xdsl_streamhal.upstream.syntax import shape_of
from xdsl_streamhal.upstream.vector import ShapeCastOp, TransposeOp

Order = tuple[int, ...]

_ROLES = {(0, 1, 2): "B", (0, 2): "M", (1, 2): "N", (0, 1): "K"}
"""A loop's role, by the operands that have it."""


def tile_orders(function: Operation) -> dict[InnerTiledOp, list[Order]]:
    """For each op on whole tiles, what its `permutations` are or would be."""
    layouts = cache(lambda: infer_layouts(function).defined)
    is_anchored = cache(lambda: any(isinstance(op, ToLayoutOp) for op in function.walk()))
    return {
        op: [_order(op, intrinsic, at, layouts, is_anchored) for at in range(3)]
        for op in function.walk()
        if isinstance(op, InnerTiledOp) and not op.is_distributed and (intrinsic := op.intrinsic)
    }


def state_tile_orders(function: Operation) -> None:
    """Gives each op its `permutations`, with which it takes part in the analysis of layouts."""
    for op, orders in tile_orders(function).items():
        op.set_tile_orders(orders)


def _order(
    op: InnerTiledOp,
    intrinsic: Intrinsic,
    at: int,
    layouts: Callable[[], Mapping[SSAValue, Layout]],
    is_anchored: Callable[[], bool],
) -> Order:
    shape, stated, value = intrinsic.shape(at), op.tile_orders[at], op.operands[at]
    orders = itertools.permutations(range(len(shape)))
    possible = [order for order in orders if tuple(shape[each] for each in order) == op.tile_shape(at)]
    if not op.is_opaque or not possible or (op.permutations is not None and stated in possible):
        return stated

    def evidence() -> Iterator[Order]:
        roles = intrinsic.roles(at)
        yield tuple(roles.find(_role(op, loop)) for loop in _split_from(value, op.loops[at]))
        if is_vector(value) and intrinsic.fragments:
            wanted = [each.ownership for each in intrinsic.fragments[at].layout]
            for layout in filter(None, map(layouts().get, [value, *op.results[: at // 2]])):
                found = [each.ownership for each in layout.splits[-len(shape) :]]
                yield from (order for order in possible if [wanted[each] for each in order] == found)
        elif is_anchored():
            # IREE packs its anchored tensors in the order of the loops.
            innermost = {_role(op, loop): loop for loop in sorted(op.loops[at])}
            yield tuple(sorted(range(len(roles)), key=lambda each: innermost.get(roles[each], -1)))

    return possible[0] if len(possible) == 1 else next((each for each in evidence() if each in possible), possible[0])


def _role(op: InnerTiledOp, loop: int) -> str:
    return _ROLES.get(tuple(at for at, loops in enumerate(op.loops) if loop in loops), "?")


def _split_from(value: SSAValue, loops: list[int]) -> list[int]:
    """If the value is a matrix that was cut into tiles, the loop that steps along each dimension of a tile."""
    transpose = value.owner
    if not isinstance(transpose, TransposeOp) or not isinstance(cast := transpose.vector.owner, ShapeCastOp):
        return []
    order, sizes = transpose.permutation.get_values(), shape_of(cast.result.type)
    outer, inner = order[: len(loops)], order[len(loops) :]
    ends = {1, *itertools.accumulate(shape_of(cast.source.type), operator.mul)}
    before = [1, *itertools.accumulate(sizes, operator.mul)]
    is_cut = all(each - 1 in outer and {before[each - 1], before[each + 1]} <= ends for each in inner)
    is_telling = is_cut and any(before[each] not in ends for each in inner)
    return [loops[outer.index(each - 1)] for each in inner] if is_telling else []
