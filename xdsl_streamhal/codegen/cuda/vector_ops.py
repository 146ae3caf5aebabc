"""The ops of `vector` that stay in a thread's registers."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.dialects import vector
from xdsl.ir import SSAValue

from xdsl_streamhal.analysis.gpu.combining import neutral_element
from xdsl_streamhal.codegen.cuda.numbers import BOOL, INDEX, Number, number_of
from xdsl_streamhal.codegen.cuda.scalar_ops import combiner, literal
from xdsl_streamhal.codegen.cuda.source import Refusal
from xdsl_streamhal.codegen.cuda.values import COUNTER, Index, Registers, registers, subscripted, variable_of
from xdsl_streamhal.codegen.cuda.writer import RULES, Writer
from xdsl_streamhal.dialects.vector_ext import ArgCompareOp
from xdsl_streamhal.interpreter.vectors import along, placed
from xdsl_streamhal.upstream import vector as more_vector
from xdsl_streamhal.upstream.syntax import shape_of

_LITERAL = re.compile(r"(?:-|\d|\(-\d).*|true|false|infinity|not_a_number|double\(.*|b?f16\{.*")


def counting(dimension: int, shape: Sequence[int]) -> Registers:
    """The indices of one dimension."""
    return along(dimension, len(shape), shape[dimension]).astype(str).astype(object)


@RULES.add
def step(writer: Writer, op: more_vector.StepOp) -> list[Registers]:
    number = number_of(op.result.type)
    return [writer.computed(op.result.name_hint, number, number.wrap, (counting(0, shape_of(op.result.type)), INDEX))]


@RULES.add
def create_mask(writer: Writer, op: vector.CreateMaskOp | more_vector.ConstantMaskOp) -> list[Registers]:
    shape = shape_of(op.results[0].type)
    bounds = list(map(writer.index, op.operands if op.operands else op.properties["mask_dim_sizes"].get_values()))  # pyright: ignore
    cut = [at for at, size in enumerate(shape or (1,)) if bounds[at].terms or bounds[at].constant < size]

    def is_below(*indices: str) -> str:
        return " && ".join(f"{index} < {bounds[at]}" for index, at in zip(indices, cut, strict=True))

    operands = [(counting(at, shape or (1,)), INDEX) for at in cut]
    mask = writer.computed(op.results[0].name_hint or "mask", BOOL, is_below, *operands) if cut else registers("true")
    return [np.broadcast_to(mask, shape or (1,)).reshape(shape)]


@RULES.add
def broadcast(writer: Writer, op: vector.BroadcastOp) -> list[Registers]:
    return [np.broadcast_to(writer[op.source], shape_of(op.vector.type))]


@RULES.add
def transpose(writer: Writer, op: more_vector.TransposeOp) -> list[Registers]:
    return [writer[op.vector].transpose(op.permutation.get_values())]


@RULES.add
def shape_cast(writer: Writer, op: more_vector.ShapeCastOp) -> list[Registers]:
    return [writer[op.source].reshape(shape_of(op.result.type))]


@RULES.add
def from_elements(writer: Writer, op: more_vector.FromElementsOp) -> list[Registers]:
    return [registers(list(map(writer.scalar, op.elements))).reshape(shape_of(op.dest.type))]


@RULES.add
def to_elements(writer: Writer, op: more_vector.ToElementsOp) -> list[Registers]:
    return list(map(registers, writer[op.source].flat))


@RULES.add
def interleave(writer: Writer, op: more_vector.InterleaveOp) -> list[Registers]:
    return [np.stack([writer[op.lhs], writer[op.rhs]], axis=-1).reshape(shape_of(op.result.type))]


@RULES.add
def deinterleave(writer: Writer, op: more_vector.DeinterleaveOp) -> list[Registers]:
    return [writer[op.source][..., ::2], writer[op.source][..., 1::2]]


@RULES.add
def shuffle(writer: Writer, op: vector.ShuffleOp) -> list[Registers]:
    return [np.concatenate([np.atleast_1d(writer[each]) for each in op.operands])[list(op.mask.get_values())]]


@RULES.add
def bitcast(writer: Writer, op: vector.BitcastOp) -> list[Registers]:
    (values, source), target = writer.typed(op.source), number_of(op.result.type)
    if BOOL in (source, target):
        raise Refusal("masks are not packed")
    result = writer.declare(op.result.name_hint, target, shape_of(op.result.type) or (1,))
    name, original = variable_of(result.flat[0]), variable_of(writer.gathered(values, source).flat[0])
    writer.body.add(f"memcpy({name}, {original}, sizeof({name}));", name)
    return [result.reshape(shape_of(op.result.type))]


def _box(starts: Sequence[int], sizes: Sequence[int]) -> tuple[slice, ...]:
    return tuple(slice(start, start + size) for start, size in zip(starts, sizes, strict=False))


@RULES.add
def extract_slice(writer: Writer, op: more_vector.ExtractStridedSliceOp) -> list[Registers]:
    return [writer[op.source][_box(op.starts, shape_of(op.result.type))]]


@RULES.add
def insert_slice(writer: Writer, op: more_vector.InsertStridedSliceOp) -> list[Registers]:
    result, part = writer[op.dest].copy(), writer[op.source]
    result[_box(op.starts, (1,) * (result.ndim - part.ndim) + part.shape)] = part
    return [result]


def _rows(
    writer: Writer, op: vector.ExtractOp | vector.InsertOp, whole: SSAValue
) -> tuple[Registers, Registers, Index]:
    """The vector as the rows that a position chooses between, their numbers, and the number of the chosen one."""
    values, position, row = writer[whole], op.get_mixed_position(), Index()
    for index, size in zip(position, values.shape, strict=False):
        row = row * Index(constant=size) + writer.index(index)
    rows = values.reshape(math.prod(values.shape[: len(position)]), -1)
    return rows, counting(0, rows.shape), row


@RULES.add
def extract(writer: Writer, op: vector.ExtractOp) -> list[Registers]:
    (rows, numbers, row), number, shape = (
        _rows(writer, op, op.vector),
        number_of(op.result.type),
        shape_of(op.result.type),
    )
    if not row.terms:
        return [rows[row.constant % len(rows)].reshape(shape)]
    if all(map(_LITERAL.fullmatch, rows.flat)):
        table, start = (
            variable_of(writer.gathered(rows, number, is_static=True).flat[0]),
            row * Index(constant=rows.shape[1]),
        )
        columns = counting(1, rows.shape), INDEX
        return [
            writer.computed(op.result.name_hint, number, lambda at: f"{table}[{start} + {at}]", columns).reshape(shape)
        ]
    # A subscript that is not constant would send the whole array to memory.
    result = writer.declare(op.result.name_hint, number, rows.shape[1:], " = {}")
    operands = [(result, number), (rows, number), (numbers, INDEX)]
    writer.for_each(lambda to, value, at: f"if ({row} == {at}) {to} = {value};", operands, variable_of(result[0]))
    return [result.reshape(shape)]


@RULES.add
def insert(writer: Writer, op: vector.InsertOp) -> list[Registers]:
    (rows, numbers, row), number = _rows(writer, op, op.dest), number_of(op.dest.type)
    part = writer[op.source].reshape(-1)
    if row.terms:
        operands = (numbers, INDEX), (part, number), (rows, number)
        rows = writer.computed(
            op.result.name_hint, number, lambda at, new, old: f"{row} == {at} ? {new} : {old}", *operands
        )
    else:
        rows = rows.copy()
        rows[row.constant % len(rows)] = part
    return [rows.reshape(shape_of(op.dest.type))]


@RULES.add
def masked(writer: Writer, op: more_vector.MaskOp) -> list[Registers]:
    results, inner = writer.write(op.body.block), op.masked
    if op.passthru is None:
        return results
    mask, number = writer[op.mask], number_of(op.passthru.type)
    if isinstance(inner, vector.TransferReadOp):
        mask = placed(mask, more_vector.mask_dimensions(inner), results[0].ndim)
    return [
        writer.computed(
            None, number, "{} ? {} : {}".format, (mask, BOOL), (results[0], number), writer.typed(op.passthru)
        )
    ]


def _accumulated(
    writer: Writer,
    op: vector.ReductionOp | more_vector.MultiReductionOp | more_vector.ContractOp,
    kept: Sequence[int],
    rank: int,
    term: Callable[..., str],
    *operands: Any,
) -> list[Registers]:
    """Runs through an iteration space of `rank` loops, of which the result has those in `kept`."""
    result, kind = op.results[0], str(op.kind.data)
    holder = (op.parent_op() or op) if more_vector.mask_around(op) else op
    number, combine = number_of(result.type), combiner(kind, result)
    start = writer[op.acc] if op.acc else literal(neutral_element(kind, result.type), result)
    total = writer.copy_of(holder.results[0].name_hint, start, number, shape_of(result.type))
    mask = more_vector.mask_around(op)

    def statement(to: str, is_on: str, *values: str) -> str:
        return f"if ({is_on}) " * (is_on != "true") + f"{to} = {combine(to, term(*values))};"

    guard = writer[mask] if mask else registers("true")
    writer.for_each(
        statement, [(placed(total, kept, rank), number), (guard, BOOL), *operands], variable_of(total.flat[0])
    )
    return [total]


@RULES.add
def reduction(writer: Writer, op: vector.ReductionOp | more_vector.MultiReductionOp) -> list[Registers]:
    rank = writer[op.operands[0]].ndim
    reduced = op.reduction_dims.get_values() if isinstance(op, more_vector.MultiReductionOp) else range(rank)
    return _accumulated(
        writer, op, [at for at in range(rank) if at not in reduced], rank, str, writer.typed(op.operands[0])
    )


@RULES.add
def scan(writer: Writer, op: more_vector.ScanOp) -> list[Registers]:
    (values, number), combine = writer.typed(op.source), combiner(str(op.kind.data), op.source)
    terms = [values.take([at], op.dimension) for at in range(values.shape[op.dimension])]
    terms = terms if op.is_inclusive else [writer[op.initial_value].reshape(terms[0].shape), *terms[:-1]]
    totals = list(
        itertools.accumulate(
            terms, lambda a, b: writer.computed(op.dest.name_hint, number, combine, (a, number), (b, number))
        )
    )
    return [np.concatenate(totals, op.dimension), totals[-1].reshape(shape_of(op.accumulated_value.type))]


@RULES.add
def arg_compare(writer: Writer, op: ArgCompareOp) -> list[Registers]:
    """The comparator is written once, in a loop over all elements."""
    (values, number), label, dimension = (
        writer.typed(op.input_value),
        number_of(op.init_index.type),
        op.dimension.value.data,
    )
    winners = [
        writer.copy_of(result.name_hint, *writer.typed(initial), shape_of(initial.type))
        for result, initial in zip(op.results, (op.init_value, op.init_index), strict=True)
    ]
    base = writer.index(op.index_base or 0)
    indices = writer[op.input_index] if op.input_index else counting(dimension, values.shape)
    columns = [(values, number), (indices, label), *((np.expand_dims(each, dimension), number) for each in winners)]
    counter = writer.names.claim("at")
    value, index, best, best_index = (
        _indexed_by(writer, counter, np.broadcast_to(each, values.shape), its_number) for each, its_number in columns
    )
    index = index if op.input_index else label.wrap(f"{base} + {index}")
    with writer.body.block(f"#pragma unroll\nfor (int {counter} = 0; {counter} < {values.size}; ++{counter})"):
        (wins,) = writer.write(op.comparator.block, [registers(value), registers(best)])
        writer.body.add(f"if ({wins.item()}) {best} = {value}, {best_index} = {index};")
    return winners


def _indexed_by(writer: Writer, counter: str, values: Registers, number: Number) -> str:
    text = subscripted(values) or subscripted(writer.gathered(values, number)) or ""
    return re.sub(rf"\b{COUNTER}\b", counter, text)


@RULES.add
def contract(writer: Writer, op: more_vector.ContractOp) -> list[Registers]:
    count, number, multiply = len(op.iterator_types), number_of(op.acc.type), combiner("mul", op.acc)
    factors = []
    for value, loops in zip((op.lhs, op.rhs), op.loops, strict=False):
        values, source = writer.typed(value)
        if source != number:
            values = writer.computed(
                None, number, lambda each, source=source: number.wrap(source.signed(each)), (values, source)
            )
        factors.append((placed(values, loops, count), number))
    return _accumulated(writer, op, op.loops[2], count, multiply, *factors)
