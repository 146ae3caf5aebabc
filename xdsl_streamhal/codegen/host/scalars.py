"""Arithmetic, constants and globals."""

from __future__ import annotations

from typing import Any

from xdsl.ir import Attribute

from xdsl_streamhal.codegen.emit.evaluator import NOWHERE, Evaluator
from xdsl_streamhal.codegen.frontend.scalars import SCALAR_OPS, element_type, scalar_op
from xdsl_streamhal.codegen.host.effects import may_be_written
from xdsl_streamhal.codegen.host.kinds import Kind, kind_of
from xdsl_streamhal.codegen.host.translator import Slots, Translator, owner_of, translates
from xdsl_streamhal.codegen.kernel.expressions import constant, is_float, symbol, walk
from xdsl_streamhal.codegen.llvm.values import PTR, Value
from xdsl_streamhal.codegen.runtime import memory
from xdsl_streamhal.codegen.runtime.abi import CONSTANT, BufferSlot
from xdsl_streamhal.interpreter.state import buffers_in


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
    # IREE prints programs that write to their constants.
    is_written = op.name == "util.buffer.constant" and may_be_written(translator.context.machine, op.results[0])
    translator.result.has_state |= is_written
    return [translator.embed(value, op.results[0].type, 0 if is_written else CONSTANT)]


@translates("util.global.load")
def _load_global(translator: Translator, op: Any) -> list[Slots]:
    name, known, type = op.global_.string_value(), translator.context.globals, op.results[0].type
    if known is None:
        return translator.leave_to_interpreter(op)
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
    if kind_of(type) in (Kind.FENCE, Kind.DEVICE):
        return None
    translator.result.has_state = True
    address = translator.context.cells.address(op.global_.string_value(), type)
    return translator.environment_word(address).cast("inttoptr", PTR)
