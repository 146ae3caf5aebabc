"""The ops of `iree_linalg_ext` that are reductions at heart: attention, arg_compare and scan."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.ir.affine import AffineDimExpr

from xdsl_streamhal.codegen.cpu import Unsupported
from xdsl_streamhal.codegen.cpu.frontend.linalg import loop_extents
from xdsl_streamhal.codegen.cpu.frontend.reader import BODY_RULES, RULES, Reader
from xdsl_streamhal.codegen.cpu.frontend.scalars import converted, element_type, resized, widened
from xdsl_streamhal.codegen.cpu.frontend.softmax import Softmax
from xdsl_streamhal.codegen.cpu.kernel.expressions import (
    Expr,
    Loop,
    apply,
    compare,
    constant,
    index,
    is_float,
    loops_over,
    maximum,
    product,
    select,
    symbol,
)
from xdsl_streamhal.codegen.cpu.kernel.folds import Combiner, Fold, combine
from xdsl_streamhal.codegen.cpu.kernel.program import Array
from xdsl_streamhal.codegen.cpu.kernel.tensors import Tensor, flatten
from xdsl_streamhal.dialects import iree_linalg_ext as linalg_ext

Point = Mapping[int, Expr]


@RULES.add
def _attention(reader: Reader, op: linalg_ext.AttentionOp) -> Tensor:
    """Three stages: the scores, their softmax, and the weighted values."""
    maps, operands = [attr.data for attr in op.indexing_maps], [reader.tensor(each) for each in op.operands]
    if not all(isinstance(result, AffineDimExpr) for each in maps for result in each.results):
        raise Unsupported("attention with a computed index")
    extents = loop_extents(reader.builder, maps, operands)
    reader.builder.require_elements(product(extents))
    dims = [[result.position for result in each.results if isinstance(result, AffineDimExpr)] for each in maps]
    query, key, value, scale, *masks, output = range(len(operands))
    features = [loop for loop in dims[query] if loop not in dims[output]]
    keys = [loop for loop in dims[key] if loop not in dims[query] and loop not in dims[output]]
    rows = [loop for loop in dims[output] if any(loop in dims[each] for each in (query, key, *masks))]
    if {*dims[value]} & {*features} or any({*dims[mask]} - {*rows, *keys} for mask in masks):
        raise Unsupported("attention whose operands share unusual dimensions")
    type = widened(constant(0, operands[query].type)).type

    def read(operand: int, point: Point) -> Expr:
        return operands[operand].at([point[loop] for loop in dims[operand]])

    def weighted_sum(loops: Sequence[int], point: Point, left: Any, right: int) -> Expr:
        summed, indices = loops_over(extents[loop] for loop in loops)
        inner = {**point, **dict(zip(loops, indices, strict=True))}
        term = apply("mulf", left(inner), converted(read(right, inner), type))
        return combine(summed, [Combiner("addf", term)], [constant(0, type)]).results[0]

    def score(at: Sequence[Expr]) -> Expr:
        point = dict(zip([*rows, *keys], at, strict=True))
        total = weighted_sum(features, point, lambda inner: converted(read(query, inner), type), key)
        scaled = converted(
            apply("mulf", total, converted(read(scale, point), type)), element_type(op.region.block.args[0].type)
        )
        indices = [point.get(loop, index(0)) for loop in range(len(extents))]
        changed = converted(reader.body(op.region.block, [scaled], indices)[0], type)
        return _masked(changed, read(masks[0], point)) if masks else changed

    shape = [extents[loop] for loop in (*rows, *keys)]
    scores = Tensor(shape, type, score)
    reader.builder.materialize(scores)

    def weight(at: Sequence[Expr]) -> Expr:
        row = Softmax(lambda along: scores.at([*at[: len(rows)], *along]), shape[len(rows) :])
        # A row that the mask hides in full attends to nothing. Its sum is NaN, as is that of a row with a NaN.
        hidden = apply("cmpf", row.highest, constant(float("-inf"), type), type="i1", detail="oeq")
        return select(hidden, constant(0, type), row.at(at[len(rows) :])) if masks else row.at(at[len(rows) :])

    weights = Tensor(shape, type, weight)
    reader.builder.materialize(weights)

    def element(at: Sequence[Expr]) -> Expr:
        point = dict(zip(dims[output], at, strict=True))
        total = weighted_sum(keys, point, lambda inner: weights.at([inner[loop] for loop in (*rows, *keys)]), value)
        return converted(total, operands[output].type)

    return Tensor(operands[output].shape, operands[output].type, element)


def _masked(score: Expr, mask: Expr) -> Expr:
    if is_float(mask.type):
        return apply("addf", score, converted(mask, score.type))
    return select(resized(mask, "i1"), score, constant(float("-inf"), score.type))


@BODY_RULES.add
def _index(reader: Reader, op: linalg_ext.IndexOp) -> Expr:
    return index(0) if isinstance(op.parent_op(), linalg_ext.CustomOp) else reader.loop_indices[op.dim.value.data]


@RULES.add
def _custom(reader: Reader, op: linalg_ext.CustomOp) -> list[Any]:
    results = reader.run(op.region.block, [reader.values[each] for each in op.operands])
    for result, output in zip(results, op.outputs, strict=True):
        reader.builder.require_equal(result.shape, reader.tensor(output).shape)
    return results


def _without(axis: int, items: Sequence[Expr]) -> list[Expr]:
    return [*items[:axis], *items[axis + 1 :]]


@RULES.add
def _arg_compare(reader: Reader, op: linalg_ext.ArgCompareOp) -> list[Tensor]:
    values, axis = reader.builder.cheap(reader.get(op.input_value, Tensor)), op.dimension.value.data
    starts = [reader.get(each, Tensor) for each in (op.output_value, op.output_index)]
    given = reader.get(op.input_index, Tensor) if op.input_index else None
    for start in starts:
        reader.builder.require_equal(start.shape, _without(axis, values.shape))
    if given is not None:
        reader.builder.require_equal(given.shape, values.shape)
    loop, (best, best_index) = Loop.over(values.shape[axis]), (symbol(start.type) for start in starts)

    def results(at: Sequence[Expr]) -> list[Expr]:
        point = [*at[:axis], loop.variable, *at[axis:]]
        position = resized(given.at(point) if given else loop.variable, best_index.type)
        if op.index_base:
            position = apply("addi", position, resized(reader.get(op.index_base, Expr), best_index.type))
        (better,) = reader.body(op.region.block, [values.at(point), best])
        updates = (select(better, values.at(point), best), select(better, position, best_index))
        return Fold((loop,), (best, best_index), tuple(start.at(at) for start in starts), updates).results

    return [
        Tensor(start.shape, start.type, lambda at, place=place: results(at)[place])
        for place, start in enumerate(starts)
    ]


@RULES.add
def _scan(reader: Reader, op: linalg_ext.ScanOp) -> list[Tensor]:
    """A reduction in order that keeps each of its steps."""
    source, start = reader.builder.cheap(reader.get(op.input, Tensor)), reader.get(op.accumulator, Tensor)
    axis = op.dimension.value.data
    reader.builder.require_equal(source.shape, reader.get(op.output, Tensor).shape)
    reader.builder.require_equal(start.shape, _without(axis, source.shape))
    steps, loop, total = Array(source.type, product(source.shape)), Loop.over(source.shape[axis]), symbol(source.type)

    def last(at: Sequence[Expr]) -> Expr:
        def point(position: Expr) -> list[Expr]:
            return [*at[:axis], position, *at[axis:]]

        is_inclusive = bool(op.inclusive.value.data)
        term = source.at(point(loop.variable if is_inclusive else maximum(loop.variable - 1, 0)))
        is_first = compare("eq", loop.variable, 0)
        (later,) = reader.body(op.region.block, [total, term], reached=compare("ne", loop.variable, 0))
        kept = steps.keep(
            flatten(point(loop.variable), source.shape), select(is_first, term if is_inclusive else total, later)
        )
        return Fold((loop,), (total,), (start.at(at),), (kept,)).results[0]

    totals = Tensor(start.shape, start.type, last)
    reader.builder.materialize(totals)
    is_long = compare("sgt", loop.extent, 1)
    return [
        Tensor(source.shape, source.type, lambda at: steps.load(flatten(at, source.shape))),
        Tensor(start.shape, start.type, lambda at: select(is_long, totals.at(at), start.at(at))),
    ]
