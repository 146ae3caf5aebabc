"""The ops that move elements between memory and registers."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.dialects import memref, vector
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineSymExpr

from xdsl_streamhal.codegen.cuda.numbers import BOOL, INDEX, number_of
from xdsl_streamhal.codegen.cuda.scalar_ops import literal
from xdsl_streamhal.codegen.cuda.source import Refusal
from xdsl_streamhal.codegen.cuda.values import (
    ALIGNMENT,
    ONE,
    Index,
    Memory,
    Registers,
    registers,
    start_of_run,
    variable_of,
)
from xdsl_streamhal.codegen.cuda.vector_ops import counting
from xdsl_streamhal.codegen.cuda.writer import RULES, Writer
from xdsl_streamhal.dialects.iree_linalg_ext import MapStoreOp
from xdsl_streamhal.dialects.vector_ext import TransferGatherOp, TransferScatterOp
from xdsl_streamhal.interpreter.vectors import placed
from xdsl_streamhal.upstream import vector as more_vector
from xdsl_streamhal.upstream.syntax import shape_of


def _stored(memory: Memory) -> str | None:
    return memory.base if memory.is_local else None


@RULES.add
def load(writer: Writer, op: memref.LoadOp) -> list[Registers]:
    memory = writer[op.memref]
    return [
        writer.constant(
            op.res.name_hint, memory.number, memory.element(memory.place(list(map(writer.index, op.indices))))
        )
    ]


@RULES.add
def store(writer: Writer, op: memref.StoreOp) -> None:
    memory = writer[op.memref]
    place = memory.place(list(map(writer.index, op.indices)))
    writer.body.add(f"{memory.element(place)} = {writer.scalar(op.value)};", _stored(memory))


def _indexed(writer: Writer, op: more_vector.GatherOp | more_vector.ScatterOp) -> tuple[Memory, str, list[Any]]:
    """The element at an index, as a template, and the mask and the indices."""
    memory, mask, number = _memory(writer, op.base, op.operands[-1]), writer[op.mask], number_of(op.indices.type)
    if outer := more_vector.mask_around(op):
        mask = writer.computed(None, BOOL, "{} && {}".format, (mask, BOOL), (writer[outer], BOOL))
    indices = list(map(writer.index, op.offsets))
    place = memory.place([*indices[:-1], indices[-1] + Index((number.signed("{}"),), 0, 1)] if indices else [])
    return memory, memory.element(place), [(mask, BOOL), (writer[op.indices], number)]


@RULES.add
def gather(writer: Writer, op: more_vector.GatherOp) -> list[Registers]:
    memory, element, operands = _indexed(writer, op)
    return [
        writer.computed(
            op.result.name_hint,
            memory.number,
            lambda on, at, other: f"{on} ? {element.format(at)} : {other}",
            *operands,
            writer.typed(op.pass_thru),
        )
    ]


@RULES.add
def scatter(writer: Writer, op: more_vector.ScatterOp) -> None:
    memory, element, operands = _indexed(writer, op)
    writer.for_each(
        lambda on, at, value: f"if ({on}) {element.format(at)} = {value};",
        [*operands, writer.typed(op.values)],
        _stored(memory),
    )


@RULES.add
def indexed_transfer(writer: Writer, op: TransferGatherOp | TransferScatterOp) -> list[Registers]:
    memory, shape = _memory(writer, op.base, op.moved), shape_of(op.moved.type)
    given = [placed(writer[value], dimensions, len(shape)) for value, dimensions in op.mapped_operands()]
    operands, indices = [(given[-1] if op.mask else registers("true"), BOOL)], list(map(writer.index, op.offsets))
    for at, place in enumerate(op.indexing_maps.data[0].data.results):
        if isinstance(place, AffineDimExpr | AffineSymExpr):
            indices[at] += Index((f"i64({{{len(operands)}}})",), 0, 1)
            is_gathered = isinstance(place, AffineSymExpr)
            operands.append((given[place.position] if is_gathered else counting(place.position, shape), INDEX))
    element = memory.element(memory.place(indices))
    if isinstance(op, TransferScatterOp):
        statement = f"if ({{0}}) {element} = {{{len(operands)}}};"
        writer.for_each(statement.format, [*operands, writer.typed(op.vector)], _stored(memory))
        return []
    expression = f"{{0}} ? {element} : {{{len(operands)}}}"
    values = writer.computed(op.vector.name_hint, memory.number, expression.format, *operands, writer.typed(op.padding))
    return [np.broadcast_to(values, shape)]


@RULES.add
def map_store(writer: Writer, op: MapStoreOp) -> None:
    if op.input.type.name != "vector":
        raise Refusal("its input must be a vector")
    memory, body = _memory(writer, op.output, op.input), op.regions[0].block
    assert body.last_op is not None
    for position, value in np.ndenumerate(writer[op.input]):
        *_, is_on = writer.write(body, [registers(str(each)) for each in position])
        element = memory.element(memory.place(list(map(writer.index, body.last_op.operands[:-1]))))
        writer.body.add(f"if ({is_on.item()}) {element} = {value};", _stored(memory))


def _memory(writer: Writer, value: SSAValue, moved: SSAValue) -> Memory:
    if number_of(value.type) != number_of(moved.type):
        raise Refusal("the vector and the memory have different element types")
    return writer[value]


@dataclass
class _Box:
    """What a transfer moves. Its dimensions are those of the vector that run along memory, in that order."""

    memory: Memory
    starts: list[Index]
    dimensions: list[int]
    """For each of its own, the dimension of memory."""
    shape: tuple[int, ...]
    mask: Registers

    @property
    def run_length(self) -> int:
        return self.shape[-1] if self.shape and self.memory.strides[self.dimensions[-1]] == ONE else 1

    def runs(self, values: Registers) -> Iterator[tuple[Index, Registers, Registers]]:
        """For each stretch of neighbouring elements: where it starts in memory, its registers and its mask."""
        length, masks = self.run_length, np.broadcast_to(self.mask, self.shape)
        positions = list(np.ndindex(*self.shape))[::length]
        for position, run, mask in zip(positions, values.reshape(-1, length), masks.reshape(-1, length), strict=True):
            shifts = dict(zip(self.dimensions, position, strict=True))
            yield self.memory.place([each + shifts.get(at, 0) for at, each in enumerate(self.starts)]), run, mask

    def is_aligned(self, place: Index) -> bool:
        size = self.memory.number.size
        return place.multiple * size % math.gcd(self.run_length * size, ALIGNMENT) == 0

    def pointer(self, place: Index) -> str:
        return self.memory.base if place == Index() else f"&{self.memory.element(place)}"


def _transfer_box(writer: Writer, op: more_vector.Transfer) -> _Box:
    value, order = more_vector.transferred(op), more_vector.mask_dimensions(op)
    memory, starts = _memory(writer, op.source, value), list(map(writer.index, op.indices))
    along, in_bounds = more_vector.memory_dimensions(op), more_vector.declared_in_bounds(op)
    dimensions, shape = [along[each] or 0 for each in order], tuple(shape_of(value.type)[each] for each in order)
    operands: list[Any] = [
        (writer[each].reshape(shape), BOOL) for each in (op.mask, more_vector.mask_around(op)) if each
    ]
    conditions = ["{}"] * len(operands)
    for at, each in enumerate(dimensions):
        start, size = starts[each], memory.sizes[each]
        is_known = not start.terms and not size.terms and 0 <= start.constant <= size.constant - shape[at]
        if not in_bounds[order[at]] and not is_known:
            conditions.append(f"inside({start.bare} + {{}}, {size.bare})")
            operands.append((counting(at, shape), INDEX))
    if conditions in ([], ["{}"]):
        return _Box(memory, starts, dimensions, shape, operands[0][0] if operands else registers("true"))
    mask = writer.computed(
        "mask", BOOL, lambda *texts: " && ".join(conditions).format(*texts).replace(" + 0,", ","), *operands
    )
    return _Box(memory, starts, dimensions, shape, mask)


def _block_box(
    writer: Writer,
    op: vector.LoadOp | vector.StoreOp | vector.MaskedLoadOp | vector.MaskedStoreOp,
    value: SSAValue,
    mask: SSAValue | None,
) -> _Box:
    memory, shape = _memory(writer, op.base, value), shape_of(value.type)
    shape = shape[max(len(shape) - len(memory.sizes), 0) :]
    dimensions = list(range(len(memory.sizes) - len(shape), len(memory.sizes)))
    return _Box(
        memory, list(map(writer.index, op.indices)), dimensions, shape, writer[mask] if mask else registers("true")
    )


def _pointer_to(writer: Writer, values: Registers, number: Any) -> str:
    return start_of_run(values) or variable_of(writer.gathered(values, number)[0])


def _read(writer: Writer, box: _Box, values: Registers, padding: str) -> None:
    length, name = box.run_length, variable_of(values.flat[0])
    for place, run, mask in box.runs(values):
        is_full, element = bool((mask == "true").all()), box.memory.element(place)
        if length == 1:
            writer.body.add(f"{run[0]} = {element if is_full else f'{mask[0]} ? {element} : {padding}'};", name)
        else:
            function = "load" if is_full and box.is_aligned(place) else "load_checked"
            guard = "" if is_full else f", {_pointer_to(writer, mask, BOOL)}, {padding}"
            element_type = f", {box.memory.number.name}" * (not is_full)
            writer.body.add(f"{function}<{length}{element_type}>(&{run[0]}, {box.pointer(place)}{guard});", name)


def _write(writer: Writer, box: _Box, values: Registers) -> None:
    length, memory = box.run_length, box.memory
    for place, run, mask in box.runs(values):
        is_full = bool((mask == "true").all())
        if length == 1:
            writer.body.add(
                f"if ({mask[0]}) " * (not is_full) + f"{memory.element(place)} = {run[0]};", _stored(memory)
            )
        else:
            function = "store" if is_full and box.is_aligned(place) else "store_checked"
            arguments = [box.pointer(place), _pointer_to(writer, run, memory.number)]
            arguments += [] if is_full else [_pointer_to(writer, mask, BOOL)]
            writer.body.add(f"{function}<{length}>({', '.join(arguments)});", _stored(memory))


def _share_one_array(writer: Writer, op: vector.TransferReadOp) -> None:
    """Reads that a chain of inserts puts together go straight to their places in the finished vector."""

    def only_user(value: SSAValue, index: int) -> vector.InsertOp | None:
        use = value.get_unique_use()
        user = use.operation if use and use.index == index else None
        return (
            user
            if isinstance(user, vector.InsertOp) and user.parent is op.parent and not user.dynamic_position
            else None
        )

    chain = [first] if (first := only_user(op.result, 0)) else []
    while chain and (following := only_user(chain[-1].result, 1)):
        chain.append(following)
    if (
        chain
        and len({each.static_position for each in chain}) == len(chain)
        and len({each.source.type for each in chain}) == 1
    ):
        whole = writer.variable_like(chain[-1].result)
        for each in chain:
            if isinstance(each.source.owner, Operation) and only_user(each.source, 0):
                writer.homes[each.source.owner] = whole[each.static_position.get_values()]


@RULES.add
def transfer_read(writer: Writer, op: vector.TransferReadOp) -> list[Registers]:
    box, order, shape = _transfer_box(writer, op), more_vector.mask_dimensions(op), shape_of(op.result.type)
    is_in_order = [each for each in order if shape[each] > 1] == [at for at, size in enumerate(shape) if size > 1]
    if is_in_order and op not in writer.homes:
        _share_one_array(writer, op)
    home = writer.homes.pop(op, None)
    values = (
        home.reshape(box.shape)
        if home is not None and is_in_order
        else writer.declare(op.result.name_hint, box.memory.number, box.shape)
    )
    _read(writer, box, values, writer.scalar(op.padding))
    return [np.broadcast_to(placed(values, order, len(shape)), shape)]


@RULES.add
def transfer_write(writer: Writer, op: vector.TransferWriteOp) -> None:
    _write(writer, _transfer_box(writer, op), writer[op.vector].transpose(more_vector.mask_dimensions(op)))


@RULES.add
def block_load(writer: Writer, op: vector.LoadOp | vector.MaskedLoadOp) -> list[Registers]:
    is_masked = isinstance(op, vector.MaskedLoadOp)
    box, values = _block_box(writer, op, op.result, op.mask if is_masked else None), writer.variable_like(op.result)
    _read(writer, box, values, literal(0, op.result).item())
    if isinstance(op, vector.MaskedLoadOp):
        operands = (box.mask, BOOL), (values, box.memory.number), writer.typed(op.pass_thru)
        values = writer.computed(None, box.memory.number, "{} ? {} : {}".format, *operands)
    return [values]


@RULES.add
def block_store(writer: Writer, op: vector.StoreOp | vector.MaskedStoreOp) -> None:
    value, mask = (op.vector, None) if isinstance(op, vector.StoreOp) else (op.value_to_store, op.mask)
    _write(writer, _block_box(writer, op, value, mask), writer[value])
