"""`iree_linalg_ext`: the relatives of `linalg.generic`."""

import numpy as np
from xdsl.interpreter import InterpreterFunctions

from xdsl_streamhal.analysis.structured import Structured
from xdsl_streamhal.data.elements import Array
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.dialects import iree_linalg_ext as ext
from xdsl_streamhal.interpreter import loop_nest
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.interpreter.shapes import check_fits
from xdsl_streamhal.upstream.interpretation import implementations


def _spanning(values: Array, target: Array, what: str) -> Array:
    """Values that vary along no loop but those of `target`. Both have an axis per loop."""
    if np.broadcast_shapes(values.shape, target.shape) != target.shape:
        raise Fault(f"the maximum varies along a loop that {what} does not have")
    return values


@meanings
class Generics(InterpreterFunctions):
    def custom(self, machine: Machine, op: ext.CustomOp) -> Results:
        results = machine.run_ssacfg_region(op.region, machine.values_of(op.operands))
        for result, output in zip(results, machine.values_of(op.outputs), strict=True):
            check_fits(result.shape, output.shape)
        return results

    def exp_reduction(self, machine: Machine, op: ext.ExpReductionOp) -> Results:
        """The maximum is found first, so that the outputs are rescaled only once."""
        maps, count = tuple(each.data for each in op.indexing_maps), len(op.inputs)
        changed = {0, count, *(count + each for each in op.exp_reduced_operands.get_values())}
        operands = [
            np.array(each, order="C") if at in changed else np.asarray(each)
            for at, each in enumerate(machine.values_of(op.operands))
        ]
        extents = loop_nest.loop_extents(maps, operands)
        if 0 not in extents:
            views = {at: loop_nest.loop_view(operands[at], maps[at], extents) for at in changed}
            scores, maximum = views.pop(0), views.pop(count)
            reduced = tuple(loop for loop, size in enumerate(maximum.shape) if size == 1)
            largest = np.maximum(maximum, scores.max(reduced, keepdims=True)).astype(maximum.dtype)
            scores[...] = np.exp2(scores - _spanning(largest, scores, "the first input"))
            for output in views.values():
                output[...] = output * np.exp2(_spanning(maximum - largest, output, "a rescaled output"))
            maximum[...] = largest
        is_reduction = tuple(each.data is ext.LoopKind.REDUCTION for each in op.iterator_types)
        form = Structured(tuple(op.inputs), tuple(op.outputs), maps, is_reduction, op.region.block)
        return tuple(loop_nest.evaluate(machine, form, operands[:count], operands[count:]))


IMPLEMENTATIONS = implementations(Generics())
