"""`fusion`. A region takes its steps one after another on whole arrays. Only native code fuses them."""

import numpy as np
from xdsl.interpreter import InterpreterFunctions, ReturnedValues
from xdsl.ir.affine import AffineDimExpr, AffineMap

from xdsl_streamhal.analysis.fusion.resampling import linear_taps, nearest_tap
from xdsl_streamhal.analysis.structured import Structured
from xdsl_streamhal.data.elements import Array, element_of
from xdsl_streamhal.data.rounding import widened
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.dialects import fusion
from xdsl_streamhal.dialects.fusion.steps import NEAREST, Cast, Crop, Form, Resize, Transpose, with_sources
from xdsl_streamhal.interpreter import elementwise, loop_nest
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.upstream.interpretation import implementations


def _resized(source: Array, step: Resize) -> Array:
    """Dimensions are interpolated first to last, in at least `f32`, and the result is rounded once."""
    result = source if step.mode == NEAREST else widened(source)
    for axis in step.changed(source.shape):
        old, new = source.shape[axis], step.shape[axis]
        if old == 0:
            raise Fault(f"a resize cannot fill dimension {axis}, which is empty in its source")
        if step.mode == NEAREST:
            result = result.take(nearest_tap(np.arange(new), old, new), axis)
        else:
            low, high, weight = linear_taps(np.arange(new), old, new, result.dtype)
            first, result = result.take(low, axis), result.take(high, axis)
            result -= first
            result *= weight.reshape(-1, *[1] * (source.ndim - axis - 1))
            result += first
    return result.astype(source.dtype, copy=False)


def _through_prologue(machine: Machine, input: fusion.Input) -> Array:
    value = np.asarray(machine.value_of(input.value))
    for step, source in with_sources(input.read.steps, Form.of(input.value.type)):
        match step:
            case Crop(offsets, sizes, strides, dropped):
                parts = zip(offsets, sizes, strides, strict=True)
                value = value[(*(slice(at, at + size * by, by) for at, size, by in parts), ...)].squeeze(dropped)
            case Cast():
                op = step.example(source.element)
                value = np.asarray(elementwise.RULES[op.name](op, value))
            case Resize():
                value = _resized(value, step)
            case Transpose(permutation):
                value = value.transpose(permutation)
    return value


def _run_member(machine: Machine, op: fusion.RegionOp, member: fusion.BatchMember) -> list[Array]:
    rank = len(member.shape)
    maps = [AffineMap(rank, 0, tuple(map(AffineDimExpr, each.read.loops(rank)))) for each in member.inputs]
    maps += [AffineMap.identity(rank)] * len(op.results)
    form = Structured((), (), tuple(maps), (False,) * rank, op.regions[0].block)
    inputs = [_through_prologue(machine, each) for each in member.inputs]
    outputs = [np.broadcast_to(np.zeros((), element_of(each).dtype), member.shape) for each in op.result_types]
    return loop_nest.evaluate(machine, form, inputs, outputs)


@meanings
class Regions(InterpreterFunctions):
    def resize(self, machine: Machine, op: fusion.ResizeOp) -> Results:
        return (_resized(np.asarray(machine.value_of(op.source)), op.step),)

    def transform(self, machine: Machine, op: fusion.TransformOp) -> Results:
        return (_through_prologue(machine, op.read_inputs[0]),)

    def elementwise(self, machine: Machine, op: fusion.ElementwiseOp) -> Results:
        return tuple(_run_member(machine, op, op.members[0]))

    def batch(self, machine: Machine, op: fusion.BatchOp) -> Results:
        result, first = np.empty(op.shape, element_of(op.result.type).dtype), 0
        for member in op.members:
            (result[first : first + member.shape[0]],) = _run_member(machine, op, member)
            first += member.shape[0]
        return (result,)

    def leave(self, machine: Machine, op: fusion.YieldOp) -> ReturnedValues:
        return ReturnedValues(machine.values_of(op.operands))


IMPLEMENTATIONS = implementations(Regions())
