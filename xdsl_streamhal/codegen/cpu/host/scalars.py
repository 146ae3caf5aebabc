"""Arithmetic, constants and globals."""

from __future__ import annotations

from typing import Any

from xdsl.ir import Attribute

from xdsl_streamhal.codegen.cpu.emit.evaluator import NOWHERE, Evaluator
from xdsl_streamhal.codegen.cpu.frontend.scalars import SCALAR_OPS, element_type, scalar_op
from xdsl_streamhal.codegen.cpu.host.buffers import NativeBuffer, copy_of
from xdsl_streamhal.codegen.cpu.host.effects import Globals
from xdsl_streamhal.codegen.cpu.host.kinds import SlotKind, kind_of
from xdsl_streamhal.codegen.cpu.host.translator import Slots, Translator, owner_of, translates
from xdsl_streamhal.codegen.cpu.kernel.expressions import constant, is_float, symbol, walk
from xdsl_streamhal.codegen.cpu.llvm.builder import Value
from xdsl_streamhal.codegen.cpu.llvm.types import PTR
from xdsl_streamhal.codegen.cpu.runtime import memory
from xdsl_streamhal.codegen.cpu.runtime.abi import CONSTANT, BufferSlot
from xdsl_streamhal.interpreter.state import buffers_in, is_constant_global


@translates(*SCALAR_OPS)
def _arithmetic(translator: Translator, op: Any) -> list[Slots]:
    values, types = [translator.scalar(each) for each in op.operands], map(element_type, op.operand_types)
    operands = [
        symbol(type) if value.known is None or is_float(type) else constant(value.known, type)
        for value, type in zip(values, types, strict=True)
    ]
    evaluator, expr = Evaluator(translator.function, translator.context.processor), scalar_op(op, operands)
    result = evaluator.value(expr, NOWHERE.bind(operands, values))
    if any(each.op == "checked" for each in walk(expr)):
        translator.require(op, ~evaluator.faulted)
    return [(result,)]


@translates("arith.select")
def _select(translator: Translator, op: Any) -> list[Slots]:
    (condition,), chosen, otherwise = translator.all(op.operands)
    return [tuple(condition.select(*pair) for pair in zip(chosen, otherwise, strict=True))]


@translates("util.assume.int", "util.optimization_barrier", "iree_tensor_ext.dispatch.workload.ordinal")
def _unchanged(translator: Translator, op: Any) -> list[Slots]:
    return translator.all(op.operands)


@translates(
    "arith.constant", "util.buffer.constant", "util.null", "util.sizeof", "hal.element_type", "hal.encoding_type"
)
def _constant(translator: Translator, op: Any) -> list[Slots]:
    (value,) = translator.context.machine.run_op(op)
    embedded = translator.embed(value, op.results[0].type, CONSTANT)
    return [_protected(translator, op, embedded) if op.name == "util.buffer.constant" else embedded]


def _protected(translator: Translator, op: Any, constant: Slots) -> Slots:
    """IREE prints programs that write to their constants. Such a one gets a copy."""
    is_written = translator.context.machine.memory_flow.may_be_written(op.results[0])
    if not is_written or kind_of(op.results[0].type) is not SlotKind.BUFFER:
        return constant
    buffer = NativeBuffer(*constant)
    is_null = buffer.size < 0
    copy = copy_of(translator, op, buffer._replace(size=is_null.select(0, buffer.size)))
    return copy._replace(size=buffer.size)


@translates("util.global.load")
def _load_global(translator: Translator, op: Any) -> list[Slots]:
    if (known := translator.context.globals) is None:
        return translator.leave_to_interpreter(op)
    (value,) = _stored_value(translator, op, known)
    is_constant = is_constant_global(translator.context.machine, op.global_.string_value())
    return [_protected(translator, op, value) if is_constant else value]


def _stored_value(translator: Translator, op: Any, known: Globals) -> list[Slots]:
    name, type = op.global_.string_value(), op.results[0].type
    if known.keeps_value(name):
        value, is_constant = translator.context.machine.globals[name], known.keeps_contents(name)
        translator.result.has_state |= not is_constant and any(True for _ in buffers_in(value))
        return [translator.embed(value, type, CONSTANT if is_constant else 0)]
    if (cell := _cell(translator, op, type)) is None:
        return translator.leave_to_interpreter(op)
    (value,) = translator.read(cell, [type])
    if kind_of(type).is_counted:
        memory.retain(owner_of(value))
        translator.hold(value)
    return [value]


@translates("util.global.store")
def _store_global(translator: Translator, op: Any) -> list[Slots] | None:
    value, type = translator.values[op.value], op.value.type
    if translator.context.globals is None or (cell := _cell(translator, op, type)) is None:
        return translator.leave_to_interpreter(op)
    if kind_of(type).is_counted:
        translator.result.stores_memory = True
        memory.retain(owner_of(value))
        memory.release(cell.word(BufferSlot.OWNER).load(PTR))
    return translator.write(cell, value)


def _cell(translator: Translator, op: Any, type: Attribute) -> Value | None:
    if kind_of(type) in (SlotKind.FENCE, SlotKind.DEVICE):
        return None
    translator.result.has_state = True
    address = translator.context.cells.address(op.global_.string_value(), type)
    return translator.environment_word(address).cast("inttoptr", PTR)
