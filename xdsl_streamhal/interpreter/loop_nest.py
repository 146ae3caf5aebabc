"""Structured ops on whole arrays: each operand becomes a view with an axis per loop, and the body runs on those."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ShapedType
from xdsl.ir import Block, Operation, OpResult, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap

from xdsl_streamhal.analysis.affine_maps import INTEGERS, linear_form
from xdsl_streamhal.analysis.structured import Structured
from xdsl_streamhal.data.elements import Array, Value, strided_view
from xdsl_streamhal.data.rounding import widened
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.interpreter import elementwise
from xdsl_streamhal.interpreter.faults import index_out_of_bounds
from xdsl_streamhal.interpreter.machine import Machine

_BLOCK_ELEMENTS = 1 << 17
"""How many points the body runs on at once: its temporaries then stay in the cache."""

_PRODUCTS_PER_CALL, _PRODUCTS_PER_BLAS_CALL = 1 << 27, 1 << 35

_BROADCASTING_DIALECTS = ("arith.", "math.", "complex.", "scf.", "affine.", "linalg.", "ub.", "builtin.")
_BROADCASTING_OPS = ("tensor.extract", "tensor.dim", "memref.load", "memref.dim", "cf.assert", "util.assume.int")


def evaluate(machine: Machine, form: Structured, inputs: Sequence[Value], outputs: Sequence[Value]) -> list[Array]:
    """The final values of the outputs, in new arrays."""
    results = [np.array(output, order="C") for output in outputs]
    operands = [*map(np.asarray, inputs), *results]
    extents = loop_extents(form.indexing_maps, operands)
    if 0 in extents:
        return results
    machine.operation_count += math.prod(extents) * (len(form.body.ops) - 1)
    outer_indices = machine.loop_indices
    try:
        output_maps = form.indexing_maps[len(inputs) :]
        if broadcasts(form.body) and all(_is_linear(each) for each in output_maps):
            views = [loop_view(*pair, extents) for pair in zip(operands, form.indexing_maps, strict=True)]
            _LoopNest(machine, form.body, extents, views, len(inputs)).run(_sequential_loops(output_maps, extents))
        else:
            _run_point_by_point(machine, form, operands, extents)
    finally:
        machine.loop_indices = outer_indices
    return results


def broadcasts(body: Block) -> bool:
    """Whether running the scalar body on arrays gives its results at every point."""
    return all(
        (op.name.startswith(_BROADCASTING_DIALECTS) or op.name in _BROADCASTING_OPS or op is body.last_op)
        and (op.name == "arith.constant" or not any(isinstance(result.type, ShapedType) for result in op.results))
        for op in body.walk()
    )


def _is_linear(indexing_map: AffineMap) -> bool:
    return all(linear_form(expression) for expression in indexing_map.results)


def loop_extents(maps: Sequence[AffineMap], operands: Sequence[Array]) -> list[int]:
    extents: dict[int, int] = {}
    for position, (indexing_map, operand) in enumerate(zip(maps, operands, strict=True)):
        for dimension, (expression, size) in enumerate(zip(indexing_map.results, operand.shape, strict=True)):
            if isinstance(expression, AffineDimExpr) and extents.setdefault(expression.position, size) != size:
                raise Fault(
                    f"shapes do not match: dimension {dimension} of operand {position} has size {size}, "
                    f"but its loop runs {extents[expression.position]} times"
                )
    loops = range(maps[0].num_dims)
    if unbound := [loop for loop in loops if loop not in extents]:
        raise Fault(f"no operand gives the size of loop d{unbound[0]}")
    return [extents[loop] for loop in loops]


def loop_view(operand: Array, indexing_map: AffineMap, extents: Sequence[int]) -> Array:
    """The operand with an axis per loop, of size 1 for the loops that do not move it."""
    if not _is_linear(indexing_map):
        indices = _element_indices(indexing_map, np.indices(extents, sparse=True), operand.shape)
        gathered = np.asarray(operand[indices])
        return gathered.reshape((1,) * (len(extents) - gathered.ndim) + gathered.shape)
    shape, strides, origin = [1] * len(extents), [0] * len(extents), []
    for dimension, expression in enumerate(indexing_map.results):
        coefficients, constant = linear_form(expression) or ({}, 0)
        reaches = [coefficient * (extents[loop] - 1) for loop, coefficient in coefficients.items()]
        for index in (constant + sum(r for r in reaches if r < 0), constant + sum(r for r in reaches if r > 0)):
            if not 0 <= index < operand.shape[dimension]:
                raise index_out_of_bounds(index, dimension, operand.shape[dimension])
        for loop, coefficient in coefficients.items():
            shape[loop] = extents[loop]
            strides[loop] += coefficient * operand.strides[dimension]
        origin.append(slice(constant, None))
    return strided_view(operand[(*origin, ...)], shape, strides)


def _element_indices(indexing_map: AffineMap, loops: Sequence[Any], shape: Sequence[int]) -> tuple[Any, ...]:
    indices = tuple(INTEGERS.evaluate(expression, loops) for expression in indexing_map.results)
    for dimension, (index, size) in enumerate(zip(indices, shape, strict=True)):
        for extreme in (np.min(index), np.max(index)):
            if not 0 <= extreme < size:
                raise index_out_of_bounds(int(extreme), dimension, size)
    return indices


def _sequential_loops(output_maps: Sequence[AffineMap], extents: Sequence[int]) -> list[int]:
    """The loops whose iterations can meet in one element of an output."""
    loops = {loop for loop, extent in enumerate(extents) if extent > 1}
    independent = set(loops)
    for indexing_map in output_maps:
        movers = (loops.intersection((linear_form(each) or ({}, 0))[0]) for each in indexing_map.results)
        independent &= {max(each, key=extents.__getitem__) for each in movers if each}
    return sorted(loops - independent)


def _run_point_by_point(machine: Machine, form: Structured, operands: Sequence[Array], extents: Sequence[int]) -> None:
    assert form.body.parent is not None
    first_output = len(form.inputs)
    for point in np.ndindex(*extents):
        machine.loop_indices = [np.int64(index) for index in point]
        places = [_element_indices(m, point, o.shape) for m, o in zip(form.indexing_maps, operands, strict=True)]
        values = machine.run_ssacfg_region(form.body.parent, [o[at] for o, at in zip(operands, places, strict=True)])
        for output, at, value in zip(operands[first_output:], places[first_output:], values, strict=True):
            output[at] = value


def reduce_in_pairs(combiner: Operation, values: Array, axes: Iterable[int]) -> Array:
    """Reduces non-empty axes to size 1 with a reorderable op, by halving them. For sums, that is also more exact."""
    rule = elementwise.RULES[combiner.name]
    for axis in axes:
        values = np.moveaxis(values, axis, 0)
        while (half := len(values) // 2) > 0:
            paired = rule(combiner, values[:half], values[half : 2 * half])
            if len(values) % 2:
                paired[:1] = rule(combiner, paired[:1], values[-1:])
            values = paired
        values = np.moveaxis(values, 0, axis)
    return values


@dataclass(frozen=True)
class _Accumulation:
    """An output that is yielded as `combiner(output, term)`, where nothing else sees the output."""

    combiner: Operation
    term: SSAValue


def accumulations_in(body: Block, input_count: int) -> list[_Accumulation] | None:
    """One for each output, or None if a reduction with this body must go step by step."""
    assert body.last_op is not None
    found = []
    for argument, yielded in zip(body.args[input_count:], body.last_op.operands, strict=True):
        combiner = argument.get_user_of_unique_use()
        is_accumulated = combiner is yielded.owner and yielded.has_one_use()
        if not combiner or not is_accumulated or combiner.name not in elementwise.REORDERABLE:
            return None
        if "roundingmode" in combiner.properties and not elementwise.honours_rounding_mode(combiner):
            return None
        found.append(_Accumulation(combiner, combiner.operands[combiner.operands[0] is argument]))
    return found


@dataclass
class _LoopNest:
    machine: Machine
    body: Block
    extents: Sequence[int]
    views: Sequence[Array]
    input_count: int

    @property
    def outputs(self) -> Sequence[Array]:
        return self.views[self.input_count :]

    def run(self, sequential: Sequence[int]) -> None:
        steps = math.prod(self.extents[loop] for loop in sequential)
        if not sequential:
            self._run_in_order(self._cache_sized_steps())
        elif steps > self.machine.longest_ordered_reduction and (accumulations := self._accumulations(sequential)):
            if not self._contract(accumulations, sequential):
                self._reduce(accumulations, sequential)
        else:
            self._run_in_order([1 if loop in sequential else size for loop, size in enumerate(self.extents)])

    def _cache_sized_steps(self) -> list[int]:
        steps, room = [], _BLOCK_ELEMENTS
        for extent in reversed(self.extents):
            steps.append(max(1, min(extent, room)))
            room //= extent
        return steps[::-1]

    def _tiles(self, steps: Sequence[int]) -> Iterator[tuple[list[Array], tuple[int, ...]]]:
        """The views and the shape of each tile, in order, with the loop indices set."""
        starts = [range(0, extent, step) for extent, step in zip(self.extents, steps, strict=True)]
        reads_indices = any(op.name == "linalg.index" for op in self.body.walk())
        for corner in itertools.product(*starts):
            tile = [slice(at, min(at + step, end)) for at, step, end in zip(corner, steps, self.extents, strict=True)]
            if reads_indices:
                self.machine.loop_indices = np.ix_(*(np.arange(part.start, part.stop) for part in tile))
            parts = [
                view[(*(part if size > 1 else slice(1) for part, size in zip(tile, view.shape, strict=True)), ...)]
                for view in self.views
            ]
            yield parts, tuple(part.stop - part.start for part in tile)

    def _run_in_order(self, steps: Sequence[int]) -> None:
        assert self.body.parent is not None
        for views, _ in self._tiles(steps):
            values = self.machine.run_ssacfg_region(self.body.parent, views)
            if len(values) > 1:
                values = [np.array(value) for value in values]  # One may be another output, yielded as it was.
            for output, value in zip(views[self.input_count :], values, strict=True):
                output[...] = value

    def _accumulations(self, reduced: Sequence[int]) -> list[_Accumulation] | None:
        is_spread = any(output.shape[loop] > 1 for output in self.outputs for loop in reduced)
        return None if is_spread else accumulations_in(self.body, self.input_count)

    def _run_body_without(self, skipped: Sequence[Operation], views: Sequence[Array]) -> None:
        self.machine.set_values(zip(self.body.args, views, strict=True))
        self.machine.run_ops(op for op in self.body.ops if op not in skipped and op is not self.body.last_op)

    def _reduce(self, accumulations: Sequence[_Accumulation], reduced: Sequence[int]) -> None:
        for views, shape in self._tiles(self._cache_sized_steps()):
            self._run_body_without([each.combiner for each in accumulations], views)
            for each, output in zip(accumulations, views[self.input_count :], strict=True):
                terms = np.broadcast_to(self.machine.value_of(each.term), shape)
                partial = reduce_in_pairs(each.combiner, terms, reduced)
                output[...] = elementwise.RULES[each.combiner.name](each.combiner, output, partial)

    def _contract(self, accumulations: Sequence[_Accumulation], reduced: Sequence[int]) -> bool:
        """Computes a sum of products as a matrix product, if each factor is smaller than the loop nest."""
        combiner, term = accumulations[0].combiner, accumulations[0].term
        if len(accumulations) > 1 or combiner.name not in elementwise.SUMS or not isinstance(term, OpResult):
            return False
        product, output = term.op, self.outputs[0]
        is_own_product = product.parent is self.body and product.name in elementwise.PRODUCTS and term.has_one_use()
        if not is_own_product or output.dtype == np.bool_:
            return False
        moved_by, all_loops = self._loops_that_move(), {loop for loop, size in enumerate(self.extents) if size > 1}
        if any(moved_by.get(factor, set()) >= all_loops for factor in product.operands):
            return False
        for views, _ in self._tiles(self.extents):
            self._run_body_without([combiner, product], views)
        left, right = (
            np.array(f, ndmin=len(self.extents), copy=None) for f in self.machine.values_of(product.operands)
        )
        if output.dtype.kind not in "iu":
            left, right = widened(left), widened(right)
        total = sum_of_products(left, right, {loop: self.extents[loop] for loop in reduced})
        output[...] = elementwise.RULES[combiner.name](combiner, output, total)
        return True

    def _loops_that_move(self) -> dict[SSAValue, set[int]]:
        moved_by: dict[SSAValue, set[int]] = {
            argument: {loop for loop, size in enumerate(view.shape) if size > 1}
            for argument, view in zip(self.body.args, self.views, strict=True)
        }
        for op in self.body.ops:
            loops = set().union(*(moved_by.get(operand, ()) for operand in op.operands))
            if op.regions or op.name == "linalg.index":
                loops = set(range(len(self.extents)))
            moved_by.update(dict.fromkeys(op.results, loops))
        return moved_by


def sum_of_products(left: Array, right: Array, reduced: dict[int, int]) -> Array:
    """Multiplies two arrays that broadcast together and sums the reduced axes, which keep size 1."""
    left, right = (
        np.broadcast_to(each, [reduced.get(axis) or size for axis, size in enumerate(each.shape)])
        for each in (left, right)
    )
    kept = [axis for axis in range(left.ndim) if axis not in reduced]
    batch = [axis for axis in kept if left.shape[axis] == right.shape[axis]]
    rows = [axis for axis in kept if left.shape[axis] > right.shape[axis]]
    columns = [axis for axis in kept if left.shape[axis] < right.shape[axis]]

    def as_matrices(array: Array, first: list[int], second: list[int], absent: list[int]) -> Array:
        sizes = [math.prod(array.shape[axis] for axis in group) for group in (batch, first, second)]
        return array.transpose(batch + first + second + absent).reshape(sizes)

    product = _in_strips(
        as_matrices(left, rows, list(reduced), columns), as_matrices(right, list(reduced), columns, rows)
    )
    order = batch + rows + columns + list(reduced)
    shape = [1 if axis in reduced else max(left.shape[axis], right.shape[axis]) for axis in order]
    return product.reshape(shape).transpose(np.argsort(order))


def _in_strips(left: Array, right: Array) -> Array:
    """`left @ right`, some rows at a time, since Python sees Ctrl-C only between two calls of numpy."""
    limit = _PRODUCTS_PER_BLAS_CALL if left.dtype.kind in "fc" else _PRODUCTS_PER_CALL
    rows = max(limit // max(right.size, 1), 1)
    if rows >= left.shape[1]:
        return left @ right
    return np.concatenate([left[:, start : start + rows] @ right for start in range(0, left.shape[1], rows)], axis=1)
