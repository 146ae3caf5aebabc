"""`iree_codegen.inner_tiled` on whole tiles."""

import numpy as np
from xdsl.interpreter import InterpreterFunctions

from xdsl_streamhal.analysis.layouts.tile_orders import tile_orders
from xdsl_streamhal.analysis.symbols import function_around
from xdsl_streamhal.data.elements import Array, element_of
from xdsl_streamhal.data.rounding import to_float
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.dialects.iree_codegen import InnerTiledOp
from xdsl_streamhal.dialects.iree_gpu import Intrinsic
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.interpreter.vectors import leading, placed, rank_of
from xdsl_streamhal.upstream.interpretation import implementations


def intrinsic_of(op: InnerTiledOp) -> Intrinsic:
    if (intrinsic := op.intrinsic) is None:
        raise Fault(f"cannot run '{op.name}' of the kind {op.kind}")
    return intrinsic


def multiplied(op: InnerTiledOp, operands: list[Array]) -> Array:
    """Each operand ends in its outer dimensions and the intrinsic's tile. The sum is rounded once per instruction."""
    count, tile_rank = len(op.iterator_types), len(intrinsic_of(op).shape(2))
    element, kept, rank = element_of(op.outputs[0].type), op.loops[2], count + tile_rank
    exact = np.int64 if element.kind == "integer" else np.float64
    lhs, rhs, total = (
        placed(each.astype(exact), [*loops, *range(count, rank)], rank)
        for each, loops in zip(operands, op.loops, strict=True)
    )
    reduced = [loop - rank for loop in range(count) if loop not in kept]
    for point in np.ndindex(*(max(lhs.shape[axis], rhs.shape[axis]) for axis in reduced)):
        left, right = lhs, rhs
        for axis, index in zip(reduced, point, strict=True):
            left, right = (each.take([index], axis, mode="clip") for each in (left, right))
        total = total + left @ right
        total = total if element.kind == "integer" else to_float(total, element).astype(exact)
    total = element.wrap(total) if element.kind == "integer" else to_float(total, element)
    places = [*(kept.index(loop) for loop in sorted(kept)), *range(len(kept), len(kept) + tile_rank)]
    return placed(total.squeeze(tuple(reduced)), places, len(places))


@meanings
class Matrices(InterpreterFunctions):
    def multiply(self, machine: Machine, op: InnerTiledOp) -> Results:
        intrinsic = intrinsic_of(op)
        if op.is_distributed:
            raise Fault("this matrix instruction is the code of one GPU thread; run it with --target=simt")
        if op not in machine.constants:
            machine.constants.update(tile_orders(function_around(op)).items())
        orders, tiles = machine.constants[op], []
        for at, (value, order, loops) in enumerate(zip(op.operands, orders, op.loops, strict=True)):
            tile = placed(
                machine.value_of(value), [*range(len(loops)), *(len(loops) + each for each in order)], rank_of(value)
            )
            tiles.append(tile.reshape(leading(tile, len(order)) + intrinsic.shape(at)))
        total, order, shape = multiplied(op, tiles), orders[2], op.tile_shape(2)
        outer = leading(total, len(intrinsic.shape(2)))
        total = total.reshape(*outer, *(shape[order.index(each)] for each in range(len(order))))
        return (total.transpose(*range(len(outer)), *(len(outer) + each for each in order)),)


IMPLEMENTATIONS = implementations(Matrices())
