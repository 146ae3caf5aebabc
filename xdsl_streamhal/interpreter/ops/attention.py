"""`iree_linalg_ext.attention` and `online_attention`, whose indexing maps say which dimension is which."""

import math
from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import IntegerAttr
from xdsl.interpreter import InterpreterFunctions
from xdsl.ir.affine import AffineDimExpr, AffineMap

from xdsl_streamhal.data.elements import Array, element_of
from xdsl_streamhal.data.rounding import widened
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.dialects import iree_linalg_ext as ext
from xdsl_streamhal.interpreter.destinations import contents, deliver
from xdsl_streamhal.interpreter.loop_nest import loop_extents, loop_view, sum_of_products
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.upstream.interpretation import implementations


def _loops(indexing_map: AffineMap) -> set[int]:
    if not all(isinstance(result, AffineDimExpr) for result in indexing_map.results):
        raise Fault(f"attention with the indexing map {indexing_map} is not supported")
    return indexing_map.used_dims()


def _masked(scores: Array, mask: Array) -> Array:
    """Booleans are added too, as 0 and -inf, so they hide no NaN."""
    if mask.dtype.kind in "bi":
        mask = np.where(mask & 1 == 1, np.float32(0), np.float32(-np.inf))
    return scores + widened(mask)


def _weights(scores: Array, keys: Sequence[int], is_masked: bool) -> Array:
    highest = scores.max(tuple(keys), keepdims=True)
    weights = np.exp(scores - highest)
    weights /= weights.sum(tuple(keys), keepdims=True)
    # A row that the mask hides in full attends to nothing, as in IREE and PyTorch.
    return np.where(highest == -np.inf, 0, weights) if is_masked else weights


class _Problem:
    """The operands with an axis per loop. `results` start as copies of the outputs, and `outputs` are views of them."""

    def __init__(self, machine: Machine, op: ext.AttentionOp | ext.OnlineAttentionOp, output_count: int) -> None:
        self.machine, self.op = machine, op
        maps = [attr.data for attr in op.indexing_maps]
        inputs = [np.asarray(contents(machine, operand)) for operand in op.operands[:-output_count]]
        self.results = [np.array(contents(machine, operand)) for operand in op.operands[-output_count:]]
        operands = [*inputs, *self.results]
        self.extents = loop_extents(maps, operands)
        if 0 in self.extents:
            return
        views = [loop_view(*pair, self.extents) for pair in zip(operands, maps, strict=True)]
        self.query, self.key, self.value, self.scale, *self.masks = views[: len(inputs)]
        self.outputs = views[len(inputs) :]
        in_query, in_key, in_output = _loops(maps[0]), _loops(maps[1]), _loops(maps[len(inputs)])
        self.features, self.keys = (
            {loop: self.extents[loop] for loop in loops}
            for loops in (in_query - in_output, in_key - in_query - in_output)
        )

    def scores(self) -> Array:
        scores = sum_of_products(widened(self.query), widened(self.key), self.features) * widened(self.scale)
        self.machine.loop_indices = np.indices(self.extents, sparse=True)
        score_type = element_of(self.op.region.block.args[0].type).dtype
        scores = widened(self.machine.run_ssacfg_region(self.op.region, [scores.astype(score_type)])[0])
        scores = _masked(scores, *self.masks) if self.masks else scores
        # A body may give one score for all keys.
        per_key = [self.keys.get(loop, 1) for loop in range(len(self.extents))]
        return np.broadcast_to(scores, np.broadcast_shapes(scores.shape, per_key))


def _uses_base_two(op: ext.OnlineAttentionOp) -> bool:
    choice = op.decomposition_config.data.get("use_exp2") if op.decomposition_config else None
    return not isinstance(choice, IntegerAttr) or bool(choice.value.data)


@meanings
class Attention(InterpreterFunctions):
    def attention(self, machine: Machine, op: ext.AttentionOp) -> Results:
        problem = _Problem(machine, op, output_count=1)
        if 0 in problem.extents:
            problem.results[0][...] = 0
        else:
            weights = _weights(problem.scores(), list(problem.keys), bool(problem.masks))
            problem.outputs[0][...] = sum_of_products(weights, widened(problem.value), problem.keys)
        return deliver(machine, [op.output], problem.results)

    def online_attention(self, machine: Machine, op: ext.OnlineAttentionOp) -> Results:
        problem = _Problem(machine, op, output_count=3)
        if 0 not in problem.extents:
            (output, highest, total), keys = problem.outputs, tuple(problem.keys)
            # In base two, IREE keeps the maximum of the scores times log2(e).
            unit, power = (math.log2(math.e), np.exp2) if _uses_base_two(op) else (1, np.exp)
            scores = problem.scores() * unit
            new_highest = widened(np.maximum(widened(highest), scores.max(keys, keepdims=True)).astype(highest.dtype))
            decay, weights = power(widened(highest) - new_highest), power(scores - new_highest)
            output[...] = decay * widened(output) + sum_of_products(weights, widened(problem.value), problem.keys)
            total[...] = decay * widened(total) + weights.sum(keys, keepdims=True)
            highest[...] = new_highest
        return deliver(machine, [op.output, op.max, op.sum], problem.results)


IMPLEMENTATIONS = implementations(Attention())
