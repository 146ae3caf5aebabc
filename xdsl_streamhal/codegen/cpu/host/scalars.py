"""Arithmetic, and constants that are numbers."""

from __future__ import annotations

from xdsl.dialects import arith
from xdsl.ir import Attribute, Operation

from xdsl_streamhal.codegen.abi import null_slots
from xdsl_streamhal.codegen.cpu.emit.evaluator import NOWHERE, Evaluator
from xdsl_streamhal.codegen.cpu.frontend.scalars import SCALAR_OPS, element_type, scalar_op
from xdsl_streamhal.codegen.cpu.host.kinds import kind_of
from xdsl_streamhal.codegen.cpu.host.translator import RULES, Slots, Translator
from xdsl_streamhal.codegen.cpu.kernel.expressions import constant, is_float, symbol, walk
from xdsl_streamhal.data.constants import value_of_attribute
from xdsl_streamhal.data.element_codes import DENSE_ROW_MAJOR
from xdsl_streamhal.data.elements import element_of
from xdsl_streamhal.dialects import hal, iree_tensor_ext, util


@RULES.add_for(SCALAR_OPS)
def _arithmetic(translator: Translator, op: Operation) -> list[Slots]:
    values, types = [translator.scalar(each) for each in op.operands], map(element_type, op.operand_types)
    operands = [
        symbol(type) if value.known is None or is_float(type) else constant(value.known, type)
        for value, type in zip(values, types, strict=True)
    ]
    evaluator, expr = Evaluator(translator.function, translator.context.processor), scalar_op(op, operands)
    result = evaluator.value(expr, NOWHERE.bind(operands, values))
    if any(each.op == "checked" for each in walk(expr)):
        translator.require(op, ~evaluator.faulted, "divides by zero")
    return [(result,)]


@RULES.add
def _select(translator: Translator, op: arith.SelectOp) -> list[Slots]:
    (condition,), chosen, otherwise = translator.all(op.operands)
    return [tuple(condition.select(*pair) for pair in zip(chosen, otherwise, strict=True))]


@RULES.add
def _unchanged(
    translator: Translator,
    op: util.AssumeIntOp | util.OptimizationBarrierOp | iree_tensor_ext.DispatchWorkloadOrdinalOp,
) -> list[Slots]:
    return translator.all(op.operands)


@RULES.add
def _number(translator: Translator, op: arith.ConstantOp) -> list[Slots]:
    return [number_of(translator, op.value, op.result.type)]


def number_of(translator: Translator, value: Attribute, type: Attribute) -> Slots:
    return translator.literal([int(element_of(type).unsigned(value_of_attribute(value)))], type)


@RULES.add
def _null(translator: Translator, op: util.NullOp) -> list[Slots]:
    return [translator.literal(null_slots(kind_of(op.results[0].type)), op.results[0].type)]


@RULES.add
def _size_of(translator: Translator, op: util.SizeOfOp) -> list[Slots]:
    return [translator.literal([element_of(op.sized_type).dtype.itemsize], op.results[0].type)]


@RULES.add
def _element_code(translator: Translator, op: hal.ElementTypeOp) -> list[Slots]:
    return [translator.literal([hal.element_type_code(op.type)], op.results[0].type)]


@RULES.add
def _encoding_code(translator: Translator, op: hal.EncodingTypeOp) -> list[Slots]:
    return [translator.literal([DENSE_ROW_MAJOR], op.results[0].type)]
