"""The `iree_linalg_ext` ops that order elements by a comparator region: sort, top-k and arg_compare."""

from collections.abc import Iterator, Sequence

import numpy as np
from xdsl.interpreter import InterpreterFunctions
from xdsl.ir import Region, SSAValue

from xdsl_streamhal.dialects import iree_linalg_ext as ext
from xdsl_streamhal.interpreter.destinations import contents, deliver
from xdsl_streamhal.interpreter.elements import Array, element_of
from xdsl_streamhal.interpreter.faults import Fault
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.upstream.interpretation import implementations

_SEARCH_WINDOW = 512


def _precedes(machine: Machine, comparator: Region, first: Sequence[Array], second: Sequence[Array]) -> Array:
    return machine.run_ssacfg_region(comparator, [each for pair in zip(first, second, strict=True) for each in pair])[0]


def _merge_exchange_stages(size: int) -> Iterator[tuple[Array, Array]]:
    """Batcher's sorting network: in each stage, the positions that are compared with one another."""
    top = 1 << max(size - 1, 1).bit_length() - 1
    positions, bit = np.arange(size), top
    while bit:
        distance, wanted, bound = bit, 0, top
        while True:
            low = positions[(positions & bit == wanted) & (positions + distance < size)]
            yield low, low + distance
            if bound == bit:
                break
            distance, wanted, bound = bound - bit, bit, bound // 2
        bit //= 2


def _sorted_order(machine: Machine, comparator: Region, keys: Sequence[Array], ranks: Array) -> Array:
    """The permutation that sorts the last axis; equal keys are ordered by rank.

    A network compares all rows and many pairs at once, and gives a permutation whatever the comparator answers.
    """
    order = np.broadcast_to(np.arange(keys[0].shape[-1]), keys[0].shape).copy()
    ranks = np.broadcast_to(ranks, order.shape)
    for low, high in _merge_exchange_stages(order.shape[-1]):
        left, right = order[..., low], order[..., high]
        (*first, first_rank), (*second, second_rank) = (
            [np.take_along_axis(array, side, -1) for array in (*keys, ranks)] for side in (left, right)
        )
        in_order, reversed_ = (
            _precedes(machine, comparator, first, second),
            _precedes(machine, comparator, second, first),
        )
        swap = np.where(in_order == reversed_, second_rank < first_rank, reversed_)
        order[..., low], order[..., high] = np.where(swap, right, left), np.where(swap, left, right)
    return order


def _rows(machine: Machine, operand: SSAValue, axis: int) -> Array:
    return np.moveaxis(contents(machine, operand), axis, -1)


def _picked(rows: Sequence[Array], order: Array, axis: int) -> list[Array]:
    return [np.moveaxis(np.take_along_axis(each, order, -1), -1, axis) for each in rows]


def _index_rows(machine: Machine, given: SSAValue | None, shape: Sequence[int], output: SSAValue, axis: int) -> Array:
    indices = _rows(machine, given, axis) if given else np.broadcast_to(np.arange(shape[-1]), shape)
    return element_of(output.type).wrap(indices)


@meanings
class Ordering(InterpreterFunctions):
    def sort(self, machine: Machine, op: ext.SortOp) -> Results:
        axis = op.dimension.value.data
        # With `ins`, those are sorted and `outs` only receive them.
        rows = [_rows(machine, operand, axis) for operand in op.inputs or op.outputs]
        order = _sorted_order(machine, op.region, rows, np.arange(rows[0].shape[-1]))
        return deliver(machine, op.outputs, _picked(rows, order, axis))

    def top_k(self, machine: Machine, op: ext.TopkOp) -> Results:
        axis, outputs = op.dimension.value.data, [op.output_values, op.output_indices]
        values = _rows(machine, op.values, axis)
        indices = _index_rows(machine, op.indices, values.shape, op.output_indices, axis)
        # The outputs hold the best so far, and compete too.
        best = [_rows(machine, output, axis) for output in outputs]
        rows = [np.concatenate(pair, -1) for pair in zip((values, indices), best, strict=True)]
        ranks = rows[1].astype(np.int64) + (np.arange(rows[1].shape[-1]) >= values.shape[-1]) * (1 << 62)
        order = _sorted_order(machine, op.region, rows[:1], ranks)
        return deliver(machine, outputs, _picked(rows, order[..., : best[0].shape[-1]], axis))

    def top_k_v2(self, machine: Machine, op: ext.TopkV2Op) -> Results:
        axis, outputs = op.dimension.value.data, [op.output_values]
        rows, count = [_rows(machine, op.values, axis)], machine.value_of(op.output_values).shape[axis]
        if count > rows[0].shape[-1]:
            raise Fault(f"cannot pick {count} of {rows[0].shape[-1]} elements")
        if op.output_indices:
            outputs.append(op.output_indices)
            rows.append(_index_rows(machine, op.input_indices, rows[0].shape, op.output_indices, axis))
        order = _sorted_order(machine, op.region, rows[:1], np.arange(rows[0].shape[-1]))
        return deliver(machine, outputs, _picked(rows, order[..., :count], axis))

    def arg_compare(self, machine: Machine, op: ext.ArgCompareOp) -> Results:
        axis, outputs = op.dimension.value.data, [op.output_value, op.output_index]
        values = _rows(machine, op.input_value, axis)
        indices = _index_rows(machine, op.input_index, values.shape, op.output_index, axis)
        if op.index_base:
            indices = element_of(op.output_index.type).wrap(indices + machine.value_of(op.index_base))
        best, best_index = (np.asarray(contents(machine, output))[..., None] for output in outputs)
        # As a scan from left to right would, but skipping straight to each row's next improvement.
        for start in range(0, values.shape[-1], _SEARCH_WINDOW):
            window = values[..., start : start + _SEARCH_WINDOW]
            positions, seen = np.arange(window.shape[-1]), np.full(best.shape, -1)
            while (better := _precedes(machine, op.region, [window], [best]) & (positions > seen)).any():
                found, at = better.any(-1, keepdims=True), better.argmax(-1, keepdims=True)
                best = np.where(found, np.take_along_axis(window, at, -1), best)
                best_index = np.where(found, np.take_along_axis(indices, start + at, -1), best_index)
                seen = np.where(found, at, _SEARCH_WINDOW)
        return deliver(machine, outputs, [best[..., 0], best_index[..., 0]])


IMPLEMENTATIONS = implementations(Ordering())
