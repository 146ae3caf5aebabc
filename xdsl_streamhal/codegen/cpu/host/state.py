"""What outlives a call: constant data and globals."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from xdsl.dialects.builtin import FloatAttr, IntegerAttr
from xdsl.ir import Operation, SSAValue

from xdsl_streamhal.analysis.resources.boundary import holds_constant
from xdsl_streamhal.codegen.abi import CONSTANT, READ_ONLY, BufferSlot, SlotKind, null_slots
from xdsl_streamhal.codegen.artifact import Referent
from xdsl_streamhal.codegen.cpu import Unsupported
from xdsl_streamhal.codegen.cpu.addresses import Address, Provenance
from xdsl_streamhal.codegen.cpu.host.buffers import NativeBuffer, copy_of
from xdsl_streamhal.codegen.cpu.host.kinds import find_kind, kind_of
from xdsl_streamhal.codegen.cpu.host.scalars import number_of
from xdsl_streamhal.codegen.cpu.host.translator import RULES, Slots, Translator, owner_of
from xdsl_streamhal.codegen.cpu.llvm.types import I64, PTR
from xdsl_streamhal.codegen.cpu.runtime import memory
from xdsl_streamhal.data.constants import bytes_of_attribute
from xdsl_streamhal.data.elements import Array
from xdsl_streamhal.diagnostics import UnsupportedError, error_at
from xdsl_streamhal.dialects import flow, stream, util
from xdsl_streamhal.upstream.core.symbols import find_symbol

_Parameter = stream.NamedParameterAttr | flow.NamedParameterAttr
_WITHOUT_CELL = (SlotKind.FENCE, SlotKind.DEVICE)
"""Their identity is the interpreter's."""


@RULES.add
def _constant_buffer(translator: Translator, op: util.BufferConstantOp) -> list[Slots]:
    if isinstance(op.value, _Parameter):
        return translator.leave_to_interpreter(op)
    return [
        _protected(translator, op, op.results[0], _constant_data(translator, op, partial(bytes_of_attribute, op.value)))
    ]


def _constant_data(translator: Translator, op: Operation, contents: Callable[[], Array]) -> NativeBuffer:
    name, size = translator.context.constant(op, contents)
    data = Address(translator.address_of(Referent.CONSTANT, name).cast("ptrtoint", I64), Provenance(name))
    translator.result.glue.constants.append(data.provenance)
    return NativeBuffer(data, data.like(size), data.like(0), data.like(CONSTANT | READ_ONLY))


def _protected(translator: Translator, op: Operation, result: SSAValue, constant: Slots) -> Slots:
    """IREE prints programs that write to their constants. Such a one gets a copy."""
    if kind_of(result.type) is not SlotKind.BUFFER or not translator.context.memory_flow.may_be_written(result):
        return constant
    buffer = NativeBuffer(*constant)
    copy = copy_of(translator, op, buffer._replace(size=(buffer.size < 0).select(0, buffer.size)))
    return copy._replace(size=buffer.size)


@RULES.add
def _load_global(translator: Translator, op: util.GlobalLoadOp) -> list[Slots]:
    name, result, kind = op.global_.string_value(), op.results[0], kind_of(op.results[0].type)
    variable = _variable(translator, name)
    is_replaced = translator.context.globals[name].is_replaced
    if kind is SlotKind.TIMEPOINT or (kind is SlotKind.DEVICE and not is_replaced):
        return [()]
    if isinstance(known := translator.context.known_global(name), int):
        return [translator.literal([known], result.type)]
    if known is not None:
        return [_protected(translator, op, result, _constant_data(translator, variable, lambda: known))]
    if kind in _WITHOUT_CELL and (is_replaced or translator.is_startup):
        return translator.leave_to_interpreter(op)
    (value,) = translator.read(translator.address_of(Referent.GLOBAL, name), [result.type])
    if kind.is_counted and (is_replaced or translator.is_startup):
        memory.retain(owner_of(value))
        translator.hold(value)
    elif kind.is_counted:
        value = (*value[: BufferSlot.OWNER], translator.function.constant(0), *value[BufferSlot.OWNER + 1 :])
    is_protected = not translator.is_startup and holds_constant(variable, translator.context.memory_flow)
    return [_protected(translator, op, result, value) if is_protected else value]


@RULES.add
def _store_global(translator: Translator, op: util.GlobalStoreOp) -> list[Slots] | None:
    if kind_of(op.value.type) in _WITHOUT_CELL:
        return translator.leave_to_interpreter(op)
    return _store(translator, _variable(translator, op.global_.string_value()), translator.values[op.value])


def _variable(translator: Translator, name: str) -> util.GlobalOp:
    variable = find_symbol(translator.context.module, name)
    if not isinstance(variable, util.GlobalOp) or find_kind(variable.type) is None:
        raise Unsupported(f"the global @{name}")
    return variable


def _store(translator: Translator, variable: util.GlobalOp, value: Slots) -> None:
    if not value:
        return
    cell = translator.address_of(Referent.GLOBAL, variable.sym_name.data)
    if kind_of(variable.type).is_counted:
        translator.result.stores_memory = True
        memory.retain(owner_of(value))
        memory.release(cell.word(BufferSlot.OWNER).load(PTR))
    translator.write(cell, value)


def store_initial_value(translator: Translator, variable: util.GlobalOp) -> None:
    value, type, kind = variable.initial_value, variable.type, find_kind(variable.type)
    if kind is None or kind in _WITHOUT_CELL:
        return
    if isinstance(value, _Parameter):
        raise UnsupportedError(error_at(variable, "a parameter needs the interpreter"))
    if value is not None and isinstance(type, util.BufferType):
        # Initializers may write to any global.
        slots = copy_of(translator, variable, _constant_data(translator, variable, partial(bytes_of_attribute, value)))
    elif isinstance(value, IntegerAttr | FloatAttr) and kind is SlotKind.SCALAR:
        slots = number_of(translator, value, type)
    else:
        slots = translator.literal(null_slots(kind), type)
    _store(translator, variable, slots)
