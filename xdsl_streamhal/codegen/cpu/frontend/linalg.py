"""Structured ops and softmax. A result is a lazy tensor whose elements are the body's expression, or a fold of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from xdsl.ir import Operation
from xdsl.ir.affine import AffineDimExpr, AffineMap

from xdsl_streamhal.analysis.structured import Structured, structured_form
from xdsl_streamhal.codegen.cpu import Unsupported
from xdsl_streamhal.codegen.cpu.frontend.reader import RULES, STRUCTURED, Reader
from xdsl_streamhal.codegen.cpu.frontend.scalars import INDICES, NARROW_FLOATS, narrowed, widened
from xdsl_streamhal.codegen.cpu.kernel.builder import KernelBuilder
from xdsl_streamhal.codegen.cpu.kernel.expressions import (
    Expr,
    Loop,
    apply,
    constant,
    loops_over,
    substitute,
    symbol,
    walk,
)
from xdsl_streamhal.codegen.cpu.kernel.folds import Combiner, Fold, combine, folds_in
from xdsl_streamhal.codegen.cpu.kernel.tensors import Tensor
from xdsl_streamhal.codegen.cpu.schedule.costs import HEAVY, instructions
from xdsl_streamhal.upstream import linalg as more_linalg


def loop_extents(builder: KernelBuilder, maps: Sequence[AffineMap], operands: Sequence[Tensor]) -> list[Expr]:
    found: list[list[Expr]] = [[] for _ in range(maps[0].num_dims)]
    for indexing_map, operand in zip(maps, operands, strict=True):
        for result, size in zip(indexing_map.results, operand.shape, strict=True):
            if isinstance(result, AffineDimExpr):
                found[result.position].append(size)
    if not all(found):
        raise Unsupported("a loop whose size no operand gives")
    extents = [next((size for size in sizes if size.known is not None), sizes[-1]) for sizes in found]
    for extent, sizes in zip(extents, found, strict=True):
        builder.require_equal(sizes, [extent] * len(sizes))
    builder.require_countable(extents)
    return extents


@RULES.add_for([STRUCTURED])
def _structured(reader: Reader, op: Operation) -> list[Tensor]:
    form = structured_form(op)
    if form is None or not op.results:
        raise Unsupported("a structured op on memrefs")
    return _Nest(reader, form).results()


class _Nest:
    def __init__(self, reader: Reader, form: Structured) -> None:
        self.reader, self.form = reader, form
        self.operands = [reader.tensor(each) for each in (*form.inputs, *form.outputs)]
        self.extents = loop_extents(reader.builder, form.indexing_maps, self.operands)
        _, self.own_indices = loops_over(self.extents)
        self.reduced = [
            Loop(variable, extent)
            for variable, extent, is_reduction in zip(self.own_indices, self.extents, form.is_reduction, strict=True)
            if is_reduction and extent.known != 1
        ]
        self.accumulators = tuple(symbol(operand.type) for operand in self.operands[len(form.inputs) :])
        self._wide_accumulator = symbol("f32")
        for operand, indexing_map in zip(self.operands, form.indexing_maps, strict=True):
            self._prepare(operand, INDICES.apply(indexing_map, self.own_indices))

    def _prepare(self, operand: Tensor, indices: Sequence[Expr]) -> None:
        builder = self.reader.builder
        for position, extent in zip(indices, operand.shape, strict=True):
            if position not in self.own_indices and not builder.require_within(position, extent):
                raise Unsupported("an indexing map that may reach out of bounds")
        # A reduction is not repeated at every step of another one, or for every window that holds its result.
        repeating = {loop.variable for loop in self.reduced}
        repeating = repeating.union(*(position.free for position in indices if position.op != "symbol"))
        element = operand.at(indices)
        is_windowed = any(len(position.free) > 1 for position in indices)
        is_repeated = any(each.op == "symbol" and each not in element.free for each in self.own_indices)
        is_costly = is_windowed or (is_repeated and self.reduced and instructions(element) >= 2 * HEAVY)
        if any(fold.free & repeating for fold in folds_in(element)) or (is_costly and not _is_plain(element)):
            builder.materialize(operand)

    def results(self) -> list[Tensor]:
        first = len(self.form.inputs)
        pairs = zip(self.operands[first:], self.form.indexing_maps[first:], strict=True)
        return [
            Tensor(
                initial.shape, initial.type, partial(self._element, place, self._loops_written(indexing_map, initial))
            )
            for place, (initial, indexing_map) in enumerate(pairs)
        ]

    def _loops_written(self, indexing_map: AffineMap, initial: Tensor) -> dict[int, int]:
        """For each parallel loop, the dimension of the output that it runs along."""
        written = {
            r.position: dimension for dimension, r in enumerate(indexing_map.results) if isinstance(r, AffineDimExpr)
        }
        parallel = {loop for loop, is_reduction in enumerate(self.form.is_reduction) if not is_reduction}
        unwritten_sizes = [size for dimension, size in enumerate(initial.shape) if dimension not in written.values()]
        unwritten_sizes += [self.extents[loop] for loop in parallel ^ written.keys()]
        if any(size.known != 1 for size in unwritten_sizes):
            raise Unsupported("an output map that is no permutation of the parallel loops")
        return written

    def _element(self, place: int, written: dict[int, int], at: Sequence[Expr]) -> Expr:
        indices = [at[written[loop]] if loop in written else own for loop, own in enumerate(self.own_indices)]
        arguments = [
            operand.at(INDICES.apply(indexing_map, indices))
            if argument.first_use or position >= len(self.form.inputs)
            else constant(0, operand.type)
            for position, (operand, indexing_map, argument) in enumerate(
                zip(self.operands, self.form.indexing_maps, self.form.body.args, strict=True)
            )
        ]
        if not self.reduced:
            return self.reader.body(self.form.body, arguments, indices)[place]
        inputs, initial = arguments[: len(self.form.inputs)], arguments[len(self.form.inputs) :]
        inputs = [apply("mulf", *each.operands) if each.op == "mulf_unfused" else each for each in inputs]
        updates = replace(self.reader, rounds_products=False).body(
            self.form.body, [*inputs, *self.accumulators], indices
        )
        fold = Fold(tuple(self.reduced), self.accumulators, tuple(initial), tuple(updates))
        if wide := self._in_f32(fold):
            return narrowed(wide.results[0], initial[0].type)
        return fold.results[place]

    def _in_f32(self, fold: Fold) -> Fold | None:
        """A reorderable reduction of 16-bit floats is rounded once, at the end: that is closer, and faster."""
        accumulator, update = fold.accumulators[0], fold.updates[0]
        if len(fold.updates) > 1 or accumulator.type not in NARROW_FLOATS or update.op != f"to_{update.type}":
            return None
        step = update.operands[0]
        if step.op == "addf":
            step = apply("addf", *map(_unrounded_product, step.operands))
        step = substitute(step, {widened(accumulator): self._wide_accumulator})
        wide = Fold(fold.loops, (self._wide_accumulator,), (widened(fold.initial[0]),), (step,))
        return wide if accumulator not in step.free and wide.combiners else None


def _is_plain(element: Expr) -> bool:
    """Whether it is a load, converted or shifted at most."""
    return not any(each.op in ("select", "fold") for each in walk(element)) and instructions(element) < HEAVY


def _unrounded_product(term: Expr) -> Expr:
    is_rounded = term.op.startswith("from_") and term.operands[0].op.startswith("to_")
    return term.operands[0].operands[0] if is_rounded and term.operands[0].operands[0].op == "mulf" else term


class Softmax:
    """The weights along some dimensions, given the scores along them."""

    def __init__(self, score: Callable[[Sequence[Expr]], Expr], extents: Sequence[Expr]) -> None:
        self._score = score
        # A NaN spreads through the sum, so the maximum may ignore it.
        loops, indices = loops_over(extents)
        self.highest = combine(loops, [Combiner("maxf", score(indices))]).results[0]
        loops, indices = loops_over(extents)
        total = combine(loops, [Combiner("addf", self._exponential(indices))]).results[0]
        self._scale = apply("divf", constant(1, total.type), total)

    def _exponential(self, at: Sequence[Expr]) -> Expr:
        return apply("exp", apply("subf_unfused", self._score(at), self.highest))

    def at(self, indices: Sequence[Expr]) -> Expr:
        return apply("mulf", self._exponential(indices), self._scale)


@RULES.add
def _softmax(reader: Reader, op: more_linalg.SoftmaxOp) -> Tensor:
    source, axis = reader.builder.cheap(reader.get(op.input, Tensor)), op.dimension.value.data
    reader.builder.require_equal(source.shape, reader.get(op.output, Tensor).shape)

    def element(at: Sequence[Expr]) -> Expr:
        row = Softmax(lambda along: widened(source.at([*at[:axis], *along, *at[axis + 1 :]])), [source.shape[axis]])
        return narrowed(row.at([at[axis]]), source.type)

    return Tensor(source.shape, source.type, element)
