"""`vector` and `vector_ext`: the ops that do not touch memory."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.dialects import vector
from xdsl.interpreter import InterpreterFunctions, ReturnedValues
from xdsl.ir import Operation, SSAValue

from xdsl_streamhal.data.elements import Array, Value, element_of
from xdsl_streamhal.data.rounding import to_float
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.dialects import vector_ext
from xdsl_streamhal.interpreter.elementwise import RULES
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.interpreter.shapes import checked_indices
from xdsl_streamhal.interpreter.vectors import along, as_vector, combiner, leading, neutral, placed, rank_of, reduced
from xdsl_streamhal.upstream import vector as more_vector
from xdsl_streamhal.upstream.interpretation import implementations
from xdsl_streamhal.upstream.syntax import shape_of


def _lead(machine: Machine, *values: SSAValue) -> tuple[int, ...]:
    """The leading axes of a result that depends on these values."""
    return max((leading(machine.value_of(each), rank_of(each)) for each in values), default=())


def _with_lead(machine: Machine, value: SSAValue, lead: tuple[int, ...]) -> Array:
    array, shape = machine.value_of(value), lead + shape_of(value.type)
    return array if array.shape == shape else np.broadcast_to(array, shape)


def _position(machine: Machine, op: vector.ExtractOp | vector.InsertOp, whole: SSAValue, lead: Sequence[int]) -> Any:
    """An index into an array with these leading axes."""
    position = op.get_mixed_position()
    if op.dynamic_position:
        indices = [np.int64(each) if isinstance(each, int) else machine.value_of(each) for each in position]
        return (*map(np.arange, lead), *checked_indices(machine, indices, shape_of(whole.type)[: len(indices)]))
    return (*(slice(None) for _ in lead), *position)


def _box(starts: Sequence[int], sizes: Sequence[int]) -> tuple[Any, ...]:
    return (..., *(slice(start, start + size) for start, size in zip(starts, sizes, strict=True)))


def _prefix_mask(bounds: Sequence[Value], shape: Sequence[int]) -> Value:
    if not shape:
        return bounds[0] > 0
    mask = np.True_
    for dimension, (bound, size) in enumerate(zip(bounds, shape, strict=True)):
        mask = mask & (along(dimension, len(shape), size) < as_vector(bound, len(shape)))
    return mask


@meanings
class VectorShapes(InterpreterFunctions):
    def anchor(self, machine: Machine, op: vector_ext.ToLayoutOp) -> Results:
        return (machine.value_of(op.input),)

    def step(self, machine: Machine, op: more_vector.StepOp) -> Results:
        return (element_of(op.result.type).wrap(np.arange(*shape_of(op.result.type))),)

    def create_mask(self, machine: Machine, op: vector.CreateMaskOp) -> Results:
        return (_prefix_mask(machine.values_of(op.operands), shape_of(op.mask_vector.type)),)

    def constant_mask(self, machine: Machine, op: more_vector.ConstantMaskOp) -> Results:
        return (_prefix_mask(list(map(np.int64, op.mask_dim_sizes.get_values())), shape_of(op.result.type)),)

    def broadcast(self, machine: Machine, op: vector.BroadcastOp) -> Results:
        shape, rank = shape_of(op.vector.type), rank_of(op.source)
        source = placed(machine.value_of(op.source), range(len(shape) - rank, len(shape)), len(shape))
        return (np.broadcast_to(source, leading(source, len(shape)) + shape)[()],)

    def transpose(self, machine: Machine, op: more_vector.TransposeOp) -> Results:
        permutation = op.permutation.get_values()
        places = [permutation.index(dimension) for dimension in range(len(permutation))]
        return (placed(machine.value_of(op.vector), places, len(places))[()],)

    def shape_cast(self, machine: Machine, op: more_vector.ShapeCastOp) -> Results:
        return (machine.value_of(op.source).reshape(_lead(machine, op.source) + shape_of(op.result.type))[()],)

    def bitcast(self, machine: Machine, op: vector.BitcastOp) -> Results:
        source, target = element_of(op.source.type), element_of(op.result.type)
        if 1 in (source.bits, target.bits) or any(each.bits != each.storage_bits for each in (source, target)):
            raise Fault(f"cannot run a bitcast from {source.name} to {target.name}")
        value = machine.value_of(op.source)
        elements = target.decode(source.encode(value), value.size * source.bits // target.bits)
        return (elements.reshape(_lead(machine, op.source) + shape_of(op.result.type))[()],)

    def extract(self, machine: Machine, op: vector.ExtractOp) -> Results:
        lead = _lead(machine, *op.operands)
        return (_with_lead(machine, op.vector, lead)[_position(machine, op, op.vector, lead)],)

    def insert(self, machine: Machine, op: vector.InsertOp) -> Results:
        lead = _lead(machine, *op.operands)
        result = np.array(_with_lead(machine, op.dest, lead), order="F")
        result[_position(machine, op, op.dest, lead)] = machine.value_of(op.source)
        return (result[()],)

    def extract_slice(self, machine: Machine, op: more_vector.ExtractStridedSliceOp) -> Results:
        shape = shape_of(op.result.type)
        return (machine.value_of(op.source)[_box(op.starts + [0] * (len(shape) - len(op.starts)), shape)],)

    def insert_slice(self, machine: Machine, op: more_vector.InsertStridedSliceOp) -> Results:
        result = np.array(_with_lead(machine, op.dest, _lead(machine, *op.operands)), order="F")
        rank = rank_of(op.dest)
        part = placed(machine.value_of(op.source), range(rank - rank_of(op.source), rank), rank)
        result[_box(op.starts, part.shape[part.ndim - rank :])] = part
        return (result,)

    def from_elements(self, machine: Machine, op: more_vector.FromElementsOp) -> Results:
        elements = np.stack(np.broadcast_arrays(*machine.values_of(op.elements)), axis=-1)
        return (elements.reshape(elements.shape[:-1] + shape_of(op.dest.type))[()],)

    def to_elements(self, machine: Machine, op: more_vector.ToElementsOp) -> Results:
        return tuple(machine.value_of(op.source).reshape(*_lead(machine, op.source), -1).T)

    def interleave(self, machine: Machine, op: more_vector.InterleaveOp) -> Results:
        pairs = np.stack(np.broadcast_arrays(*machine.values_of(op.operands)), axis=-1)
        return (pairs.reshape(_lead(machine, *op.operands) + shape_of(op.result.type)),)

    def deinterleave(self, machine: Machine, op: more_vector.DeinterleaveOp) -> Results:
        source = machine.value_of(op.source)
        return source[..., ::2], source[..., 1::2]

    def shuffle(self, machine: Machine, op: vector.ShuffleOp) -> Results:
        lead = _lead(machine, *op.operands)
        rows = (*lead, -1, *shape_of(op.result.type)[1:])
        both = np.concatenate([_with_lead(machine, each, lead).reshape(rows) for each in op.operands], len(lead))
        return (np.take(both, op.mask.get_values(), len(lead)),)


def _reduce(machine: Machine, op: Operation, kind: str, terms: Array, axes: Sequence[int], acc: Any) -> Results:
    """`axes` count from the end."""
    type_ = op.results[0].type
    if (mask := more_vector.mask_around(op)) is not None:
        terms = np.where(machine.value_of(mask), terms, neutral(kind, type_))
    total = reduced(kind, type_, terms, axes)
    return (total if acc is None else combiner(kind, type_)(machine.value_of(acc), total),)


def _promoted(machine: Machine, value: SSAValue, like: SSAValue) -> Value:
    source, target = element_of(value.type), element_of(like.type)
    number = source.signed(machine.value_of(value)) if source.kind == "integer" else machine.value_of(value)
    return target.wrap(number) if target.kind == "integer" else to_float(number, target)


@meanings
class Arithmetic(InterpreterFunctions):
    def fused_multiply_add(self, machine: Machine, op: vector.FMAOp) -> Results:
        return (RULES["math.fma"](op, *machine.values_of(op.operands)),)

    def masked(self, machine: Machine, op: more_vector.MaskOp) -> Results:
        return machine.run_ssacfg_region(op.body, ())

    def leave(self, machine: Machine, op: more_vector.YieldOp) -> ReturnedValues:
        return ReturnedValues(machine.values_of(op.operands))

    def reduction(self, machine: Machine, op: vector.ReductionOp) -> Results:
        return _reduce(machine, op, op.kind.data, machine.value_of(op.vector), [-1][: rank_of(op.vector)], op.acc)

    def multi_reduction(self, machine: Machine, op: more_vector.MultiReductionOp) -> Results:
        axes = [dimension - rank_of(op.source) for dimension in op.reduction_dims.get_values()]
        return _reduce(machine, op, op.kind.data, machine.value_of(op.source), axes, op.acc)

    def scan(self, machine: Machine, op: more_vector.ScanOp) -> Results:
        axis, combine = op.dimension - rank_of(op.source), combiner(op.kind.data, op.source.type)
        terms = list(np.moveaxis(machine.value_of(op.source), axis, 0))
        terms = terms if op.is_inclusive else [machine.value_of(op.initial_value), *terms[:-1]]
        totals = list(itertools.accumulate(terms, combine))
        return np.stack(np.broadcast_arrays(*totals), axis), totals[-1]

    def contract(self, machine: Machine, op: more_vector.ContractOp) -> Results:
        *inputs, kept = op.loops
        count = len(op.iterator_types)
        lhs, rhs = (
            placed(_promoted(machine, value, op.acc), loops, count)
            for value, loops in zip((op.lhs, op.rhs), inputs, strict=True)
        )
        axes = [loop - count for loop in range(count) if loop not in kept]
        (total,) = _reduce(machine, op, op.kind.data, combiner("mul", op.acc.type)(lhs, rhs), axes, None)
        total = placed(total, [kept.index(loop) for loop in sorted(kept)], len(kept))[()]
        return (combiner(op.kind.data, op.acc.type)(machine.value_of(op.acc), total),)


@meanings
class ArgCompare(InterpreterFunctions):
    def leave(self, machine: Machine, op: vector_ext.YieldOp) -> ReturnedValues:
        return ReturnedValues(machine.values_of(op.operands))

    def arg_compare(self, machine: Machine, op: vector_ext.ArgCompareOp) -> Results:
        axis, element = op.dimension.value.data - rank_of(op.input_value), element_of(op.init_index.type)
        best, best_index = machine.values_of((op.init_value, op.init_index))
        base = as_vector(machine.value_of(op.index_base), rank_of(op.init_index)) if op.index_base else np.int64(0)
        for position, candidate in enumerate(np.moveaxis(machine.value_of(op.input_value), axis, 0)):
            given = np.take(machine.value_of(op.input_index), position, axis) if op.input_index else None
            index = element.wrap(base + position) if given is None else given
            (wins,) = machine.run_ssacfg_region(op.comparator, (candidate, best))
            best, best_index = np.where(wins, candidate, best)[()], np.where(wins, index, best_index)[()]
        return best, best_index


IMPLEMENTATIONS = implementations(VectorShapes()) | implementations(Arithmetic()) | implementations(ArgCompare())
