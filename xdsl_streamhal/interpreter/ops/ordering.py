"""The `iree_linalg_ext` ops that order elements by a comparator region: sort, top-k and arg_compare."""

from collections.abc import Iterator, Sequence

import numpy as np
from xdsl.dialects import tensor
from xdsl.interpreter import InterpreterFunctions
from xdsl.ir import Region, SSAValue

from xdsl_streamhal.data.elements import Array, element_of
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.dialects import iree_linalg_ext as ext
from xdsl_streamhal.interpreter.destinations import contents, deliver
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


def _merged(machine: Machine, comparator: Region, rows: Sequence[Array], best: Sequence[Array]) -> list[Array]:
    """The best so far, after each element of the rows has had its chance. Both come as values and indices."""
    joined = [np.concatenate(pair, -1) for pair in zip(best, rows, strict=True)]
    values, kept = joined[0], best[0]
    is_ordered = not (
        np.any(values != values)
        or np.any(_precedes(machine, comparator, [values], [values]))
        or np.any(_precedes(machine, comparator, [kept[..., 1:]], [kept[..., :-1]]))
    )
    if is_ordered and not np.any(_ties(machine, comparator, kept) & (best[1][..., 1:] < best[1][..., :-1])):
        merged = _picked(joined, _sorted_order(machine, comparator, [values], joined[1]), -1)
        # Of values that tie but differ, such as the two zeros, inserting moves the indices alone.
        bits = np.ascontiguousarray(merged[0])[..., None].view(np.uint8)
        if not np.any(_ties(machine, comparator, merged[0]) & np.any(bits[..., 1:, :] != bits[..., :-1, :], -1)):
            return [each[..., : kept.shape[-1]] for each in merged]
    return _inserted(machine, comparator, rows, best)


def _ties(machine: Machine, comparator: Region, ordered: Array) -> Array:
    return ~_precedes(machine, comparator, [ordered[..., :-1]], [ordered[..., 1:]])


def _inserted(machine: Machine, comparator: Region, rows: Sequence[Array], best: Sequence[Array]) -> list[Array]:
    """Each element passes along the best, and changes places with any that it beats. This is the op's definition.

    Sorting gives the same only under a strict order. Here each element follows one place behind the one before it.
    """
    values, indices, best_values, best_indices = (np.array(each) for each in (*rows, *best))
    count, places = values.shape[-1], best_values.shape[-1]
    for step in range(count + places - 1):
        moving = np.arange(max(step - places + 1, 0), min(step + 1, count))
        at, place = (..., moving), (..., step - moving)
        value, index, rival, rival_index = values[at], indices[at], best_values[place], best_indices[place]
        wins = _precedes(machine, comparator, [value], [rival])
        index_wins = wins | ((wins == _precedes(machine, comparator, [rival], [value])) & (index < rival_index))
        values[at], best_values[place] = np.where(wins, (rival, value), (value, rival))
        indices[at], best_indices[place] = np.where(index_wins, (rival_index, index), (index, rival_index))
    return [best_values, best_indices]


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
        best = _merged(machine, op.region, [values, indices], [_rows(machine, output, axis) for output in outputs])
        return deliver(machine, outputs, [np.moveaxis(each, -1, axis) for each in best])

    def top_k_v2(self, machine: Machine, op: ext.TopkV2Op) -> Results:
        axis, outputs = op.dimension.value.data, [each for each in (op.output_values, op.output_indices) if each]
        rows, best = [_rows(machine, op.values, axis)], [_rows(machine, output, axis) for output in outputs]
        if (count := best[0].shape[-1]) > rows[0].shape[-1]:
            raise Fault(f"cannot pick {count} of {rows[0].shape[-1]} elements")
        if op.output_indices:
            rows.append(_index_rows(machine, op.input_indices, rows[0].shape, op.output_indices, axis))
        else:
            rows.append(np.indices(rows[0].shape)[-1])
            best.append(np.full(best[0].shape, -1))
        if isinstance(op.output_values.owner, tensor.EmptyOp):
            # Undefined values do not compete.
            rows, best = [each[..., count:] for each in rows], [each[..., :count] for each in rows]
            best = _picked(best, _sorted_order(machine, op.region, best[:1], best[1]), -1)
        best = _merged(machine, op.region, rows, best)
        if op.is_sorted is not None:
            best = _picked(best, _sorted_order(machine, op.region, best[:1], np.arange(count)), -1)
        return deliver(machine, outputs, [np.moveaxis(each, -1, axis) for each in best[: len(outputs)]])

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
