"""`util`: functions, globals, lists and the small helpers on integers."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.interpreter import InterpreterFunctions, ReturnedValues
from xdsl.ir import Attribute

from xdsl_streamhal.data.allocation import MAX_ALLOCATION_BYTES, cannot_allocate
from xdsl_streamhal.data.constants import value_of_attribute
from xdsl_streamhal.data.elements import element_of, is_numeric
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.dialects import util
from xdsl_streamhal.interpreter.buffers import Buffer
from xdsl_streamhal.interpreter.faults import division_by_zero, index_out_of_bounds
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.interpreter.state import default_value, load_global, store_global
from xdsl_streamhal.upstream.interpretation import implementations


@dataclass(frozen=True)
class _GlobalAddress:
    name: str


def _text_buffer(machine: Machine, text: bytes) -> Buffer:
    return machine.constant(np.frombuffer(text, np.uint8))


def _as_text(value: Any, type_: Attribute) -> bytes:
    if isinstance(value, Buffer):
        return value.read_bytes().tobytes()
    return str(element_of(type_).unsigned(value)).encode()


def _list_index(machine: Machine, op: util.ListGetOp | util.ListSetOp) -> tuple[list[Any], int]:
    items, index = machine.reference(op.list, "list"), machine.integer(op.index)
    if not 0 <= index < len(items):
        raise index_out_of_bounds(index, 0, len(items))
    return items, index


@meanings
class Structure(InterpreterFunctions):
    def call(self, machine: Machine, op: util.CallOp) -> Results:
        return machine.call_from(op, machine.lookup(op, op.callee), machine.values_of(op.operands))

    def leave(self, machine: Machine, op: util.ReturnOp) -> ReturnedValues:
        return ReturnedValues(machine.values_of(op.operands))

    def unreachable(self, machine: Machine, op: util.UnreachableOp | util.SCFUnreachableOp) -> None:
        raise Fault("reached unreachable code" + (f": {op.message.data}" if op.message else ""))

    def check_status(self, machine: Machine, op: util.StatusCheckOkOp) -> None:
        if status := machine.integer(op.status):
            raise Fault(f"status {status}" + (f": {op.message.data}" if op.message else ""))

    def identity(
        self,
        machine: Machine,
        op: util.AssumeIntOp | util.OptimizationBarrierOp | util.CastOp | util.NumericOptionalNarrowOp,
    ) -> Results:
        return machine.values_of(op.operands)

    def hoistable(self, machine: Machine, op: util.HoistableConversionOp) -> Results:
        return machine.run_ssacfg_region(op.regions[0], machine.values_of(op.operands))

    def unfoldable(self, machine: Machine, op: util.UnfoldableConstantOp) -> Results:
        return (value_of_attribute(op.value),)

    def null(self, machine: Machine, op: util.NullOp) -> Results:
        return (None,)

    def compare(self, machine: Machine, op: util.CmpEQOp | util.CmpNEOp) -> Results:
        left, right = machine.values_of(op.operands)
        return (np.bool_((left is right or left == right) == isinstance(op, util.CmpEQOp)),)


@meanings
class GlobalOps(InterpreterFunctions):
    def load(self, machine: Machine, op: util.GlobalLoadOp) -> Results:
        return (load_global(machine, op.global_.string_value(), op.results[0]),)

    def store(self, machine: Machine, op: util.GlobalStoreOp) -> None:
        store_global(machine, op.global_.string_value(), machine.value_of(op.value))

    def address(self, machine: Machine, op: util.GlobalAddressOp) -> Results:
        return (_GlobalAddress(op.global_.string_value()),)

    def load_indirect(self, machine: Machine, op: util.GlobalLoadIndirectOp) -> Results:
        return (load_global(machine, machine.reference(op.operands[0], "address").name, op.results[0]),)

    def store_indirect(self, machine: Machine, op: util.GlobalStoreIndirectOp) -> None:
        store_global(machine, machine.reference(op.operands[1], "address").name, machine.value_of(op.value))


@meanings
class Integers(InterpreterFunctions):
    def align(self, machine: Machine, op: util.AlignOp) -> Results:
        value, alignment = machine.values_of(op.operands)
        if machine.any_active(alignment == 0):
            raise division_by_zero()
        return ((value + (alignment - 1)) & ~(alignment - 1),)

    def size_of(self, machine: Machine, op: util.SizeOfOp) -> Results:
        return (np.int64(element_of(op.sized_type).dtype.itemsize),)

    def extreme(self, machine: Machine, op: util.RangeMinOp | util.RangeMaxOp) -> Results:
        pick = np.minimum if isinstance(op, util.RangeMinOp) else np.maximum
        return (functools.reduce(pick, machine.values_of(op.operands)),)

    def extents(self, machine: Machine, op: util.RangeExtentsOp) -> Results:
        offsets, lengths = machine.values_of(op.offsets), machine.values_of(op.lengths)
        return min(offsets), max(offset + length - 1 for offset, length in zip(offsets, lengths, strict=True))

    def switch(self, machine: Machine, op: util.SwitchOp) -> Results:
        index = machine.integer(op.index)
        return (machine.value_of(op.values[index] if 0 <= index < len(op.values) else op.default_value),)


@meanings
class ListsAndStrings(InterpreterFunctions):
    def create(self, machine: Machine, op: util.ListCreateOp) -> Results:
        return ([],)

    def construct(self, machine: Machine, op: util.ListConstructOp) -> Results:
        return (list(machine.values_of(op.operands)),)

    def size(self, machine: Machine, op: util.ListSizeOp) -> Results:
        return (np.int64(len(machine.reference(op.list, "list"))),)

    def resize(self, machine: Machine, op: util.ListResizeOp) -> None:
        items, size = machine.reference(op.list, "list"), machine.integer(op.new_size)
        if not 0 <= size * 8 <= MAX_ALLOCATION_BYTES:
            raise cannot_allocate(size * 8)
        items[:] = items[:size] + [None] * (size - len(items))

    def get(self, machine: Machine, op: util.ListGetOp) -> Results:
        items, index = _list_index(machine, op)
        item, type_ = items[index], op.results[0].type
        if item is None:
            return (default_value(machine, type_),)
        return (element_of(type_).scalar(item) if is_numeric(type_) else item,)

    def set(self, machine: Machine, op: util.ListSetOp) -> None:
        items, index = _list_index(machine, op)
        items[index] = machine.value_of(op.value)

    def itoa(self, machine: Machine, op: util.StringItoaOp) -> Results:
        return (_text_buffer(machine, _as_text(machine.value_of(op.value), op.value.type)),)

    def format(self, machine: Machine, op: util.StringFormatOp) -> Results:
        texts = [_as_text(machine.value_of(operand), operand.type) for operand in op.operands]
        pieces = (texts[piece] if isinstance(piece, int) else piece.encode() for piece in op.pieces())
        return (_text_buffer(machine, b"".join(pieces)),)


IMPLEMENTATIONS = {
    **implementations(Structure()),
    **implementations(GlobalOps()),
    **implementations(Integers()),
    **implementations(ListsAndStrings()),
}
