"""Structured ops. A result is a lazy tensor whose elements are the body's expression, or a fold of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

from xdsl.ir import Operation
from xdsl.ir.affine import AffineDimExpr, AffineMap

from xdsl_streamhal.analysis.structured import Structured, structured_form
from xdsl_streamhal.codegen.cpu import Unsupported
from xdsl_streamhal.codegen.cpu.frontend.complex_numbers import Parts, reduced_in_parts
from xdsl_streamhal.codegen.cpu.frontend.products import (
    Factor,
    Product,
    Total,
    depthwise_convolution,
    direct_convolution,
)
from xdsl_streamhal.codegen.cpu.frontend.quantized import quantized_product
from xdsl_streamhal.codegen.cpu.frontend.reader import RULES, STRUCTURED, Reader
from xdsl_streamhal.codegen.cpu.frontend.scalars import INDICES, NARROW_FLOATS, narrowed, widened
from xdsl_streamhal.codegen.cpu.frontend.winograd import winograd_convolution
from xdsl_streamhal.codegen.cpu.kernel.builder import KernelBuilder
from xdsl_streamhal.codegen.cpu.kernel.expressions import (
    Expr,
    Loop,
    apply,
    constant,
    is_float,
    loops_over,
    substitute,
    symbol,
    walk,
)
from xdsl_streamhal.codegen.cpu.kernel.folds import Fold, folds_in
from xdsl_streamhal.codegen.cpu.kernel.tensors import Tensor
from xdsl_streamhal.codegen.cpu.schedule.costs import HEAVY, instructions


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
        pairs = zip(self.operands, form.indexing_maps, strict=True)
        self.reads = [Factor(operand, INDICES.apply(indexing_map, self.own_indices)) for operand, indexing_map in pairs]
        for read in self.reads:
            self._prepare(read)
        self._total = self._faster_total() if self.reduced else None
        for read in self.reads if self._total is None else ():
            self._prepare_windows(read)

    def _prepare(self, read: Factor) -> None:
        builder = self.reader.builder
        for position, extent in zip(read.indices, read.tensor.shape, strict=True):
            if position not in self.own_indices and not builder.require_within(position, extent):
                raise Unsupported("an indexing map that may reach out of bounds")
        # A reduction is not repeated at every step of another one, or for every window that holds its result.
        repeating = {loop.variable for loop in self.reduced}
        repeating = repeating.union(*(position.free for position in read.indices if position.op != "symbol"))
        is_repeated = self.reduced and any(each.free and each not in read.element.free for each in self.own_indices)
        is_costly = is_repeated and instructions(read.element) >= 2 * HEAVY
        if is_costly or any(fold.free & repeating for fold in folds_in(read.element)):
            builder.materialize(read.tensor)

    def _prepare_windows(self, read: Factor) -> None:
        """Padding and heavy work are done once, unless whole vectors are either inside or outside."""
        if not read.is_windowed or read.tensor.memory is not None:
            return
        is_shared = any(each.free and each not in read.variables for each in self.own_indices)
        is_padded = any(each.op == "select" for each in walk(read.element))
        if instructions(read.element) >= 2 * HEAVY or (is_padded and (is_shared or len(read.indices[-1].free) > 1)):
            self.reader.builder.materialize(read.tensor)

    def _faster_total(self) -> Total | None:
        reader, product = self.reader, self._as_product()
        if product is None:
            return None
        total = quantized_product(reader.builder, product, reader.processor)
        if total is None and is_float(product.left.tensor.type):
            total = winograd_convolution(reader.builder, product, reader.processor)
            return (
                total or direct_convolution(reader.builder, product) or depthwise_convolution(reader.builder, product)
            )
        return total

    def _as_product(self) -> Product | None:
        """If the body adds the product of two factors, each made of one input and perhaps of scalars."""
        inputs = self.reads[: len(self.form.inputs)]
        if len(self.accumulators) > 1 or sum(bool(read.variables) for read in inputs) != 2:
            return None
        arguments = [symbol(read.tensor.type) if read.variables else read.element for read in inputs]
        reader = replace(self.reader, rounds_products=False)
        updates = reader.body(self.form.body, [*arguments, *self.accumulators], self.own_indices)
        combiners = Fold(tuple(self.reduced), self.accumulators, self.accumulators, (*updates,)).combiners
        if not combiners:
            return None
        ((op, term),) = combiners
        reads = {
            frozenset([argument]): read for argument, read in zip(arguments, inputs, strict=True) if read.variables
        }
        is_product = (op, term.op) in (("addf", "mulf"), ("addi", "muli"))
        if not is_product or {each.free for each in term.operands} != reads.keys():
            return None
        left, right = (_factor(each, reads[each.free]) for each in term.operands)
        loops = zip(self.own_indices, self.extents, self.form.is_reduction, strict=True)
        parallel = [
            Loop(variable, extent) for variable, extent, is_reduction in loops if variable.free and not is_reduction
        ]
        return Product(left, right, parallel, self.reduced).oriented()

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
        if self._total is not None:
            point = {own: position for own, position in zip(self.own_indices, indices, strict=True) if own.free}
            start = self.reads[-1].at(point)
            is_zero = start.op == "constant" and start.detail == 0
            return (
                self._total(point)
                if is_zero
                else apply("addf" if is_float(start.type) else "addi", self._total(point), start)
            )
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
        if len(updates) == 1 and updates[0].op == "complex":
            return reduced_in_parts(fold, self._complex_accumulators)
        if wide := self._in_f32(fold):
            return narrowed(wide.results[0], initial[0].type)
        return fold.results[place]

    @cached_property
    def _complex_accumulators(self) -> Parts:
        return Parts(*(symbol(each.type) for each in Parts.of(self.accumulators[0])))

    def _in_f32(self, fold: Fold) -> Fold | None:
        """A reorderable reduction of narrow floats is rounded once, at the end: that is closer, and faster."""
        accumulator, update = fold.accumulators[0], fold.updates[0]
        if len(fold.updates) > 1 or accumulator.type not in NARROW_FLOATS or update.op != f"to_{update.type}":
            return None
        step = update.operands[0]
        if step.op == "addf":
            step = apply("addf", *map(_unrounded_product, step.operands))
        step = substitute(step, {widened(accumulator): self._wide_accumulator})
        wide = Fold(fold.loops, (self._wide_accumulator,), (widened(fold.initial[0]),), (step,))
        return wide if accumulator not in step.free and wide.combiners else None


def _factor(value: Expr, read: Factor) -> Factor:
    """The value is what the body makes of its argument for the input."""
    (argument,), source = value.free, read.tensor
    if value is argument:
        return read
    return Factor(
        Tensor(source.shape, value.type, lambda at: substitute(value, {argument: source.at(at)})), read.indices
    )


def _unrounded_product(term: Expr) -> Expr:
    is_rounded = term.op.startswith("from_") and term.operands[0].op.startswith("to_")
    return term.operands[0].operands[0] if is_rounded and term.operands[0].operands[0].op == "mulf" else term
