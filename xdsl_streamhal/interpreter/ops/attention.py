"""`iree_linalg_ext.attention`, whose indexing maps say which dimension is which."""

from collections.abc import Sequence

import numpy as np
from xdsl.interpreter import InterpreterFunctions
from xdsl.ir.affine import AffineDimExpr, AffineMap

from xdsl_streamhal.dialects import iree_linalg_ext as ext
from xdsl_streamhal.interpreter.destinations import contents, deliver
from xdsl_streamhal.interpreter.elements import Array, element_of
from xdsl_streamhal.interpreter.elementwise import widened
from xdsl_streamhal.interpreter.faults import Fault
from xdsl_streamhal.interpreter.loop_nest import loop_extents, loop_view, sum_of_products
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.upstream.interpretation import implementations


def _loops(indexing_map: AffineMap) -> set[int]:
    if not all(isinstance(result, AffineDimExpr) for result in indexing_map.results):
        raise Fault(f"attention with the indexing map {indexing_map} is not supported")
    return indexing_map.used_dims()


def _masked(scores: Array, mask: Array) -> Array:
    is_boolean = mask.dtype.kind in "bi"
    return np.where(mask & 1 == 1, scores, -np.inf) if is_boolean else scores + widened(mask)


def _weights(scores: Array, keys: Sequence[int], is_masked: bool) -> Array:
    highest = scores.max(tuple(keys), keepdims=True)
    weights = np.exp(scores - highest)
    weights /= weights.sum(tuple(keys), keepdims=True)
    # A row that the mask hides in full attends to nothing, as in IREE and PyTorch.
    return np.where(highest == -np.inf, 0, weights) if is_masked else weights


@meanings
class Attention(InterpreterFunctions):
    def attention(self, machine: Machine, op: ext.AttentionOp) -> Results:
        maps = [attr.data for attr in op.indexing_maps]
        operands = [np.asarray(contents(machine, operand)) for operand in op.operands]
        result = operands[-1] = np.zeros(operands[-1].shape, operands[-1].dtype)
        extents = loop_extents(maps, operands)
        if 0 in extents:
            return deliver(machine, [op.output], [result])
        query, key, value, scale, *mask, output = (
            loop_view(*pair, extents) for pair in zip(operands, maps, strict=True)
        )
        in_query, in_key, in_output = _loops(maps[0]), _loops(maps[1]), _loops(maps[-1])
        features, keys = (
            {loop: extents[loop] for loop in loops} for loops in (in_query - in_output, in_key - in_query - in_output)
        )

        scores = sum_of_products(widened(query), widened(key), features) * widened(scale)
        machine.loop_indices = np.indices(extents, sparse=True)
        score_type = element_of(op.region.block.args[0].type).dtype
        scores = widened(machine.run_ssacfg_region(op.region, [scores.astype(score_type)])[0])
        weights = _weights(_masked(scores, *mask) if mask else scores, list(keys), bool(mask))
        output[...] = sum_of_products(weights, widened(value), keys)
        return deliver(machine, [op.output], [result])


IMPLEMENTATIONS = implementations(Attention())
