"""Constants, elementwise ops and index arithmetic."""

from __future__ import annotations

import math
from functools import reduce
from typing import Any

import numpy as np
from xdsl.dialects import affine, arith, ub
from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpKind,
)

from xdsl_streamhal.analysis.affine_maps import Algebra
from xdsl_streamhal.analysis.gpu.combining import combining_op
from xdsl_streamhal.codegen.cuda.arithmetic import Expression, expressions_of
from xdsl_streamhal.codegen.cuda.numbers import INDEX, Number, number_of
from xdsl_streamhal.codegen.cuda.source import Refusal, operand
from xdsl_streamhal.codegen.cuda.values import Index, Registers, as_integer, registers
from xdsl_streamhal.codegen.cuda.writer import ELEMENTWISE, RULES, Writer
from xdsl_streamhal.data.constants import value_of_attribute
from xdsl_streamhal.data.elements import element_of
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.dialects import hal, iree_codegen, util
from xdsl_streamhal.dialects.iree_tensor_ext import DispatchWorkloadOrdinalOp
from xdsl_streamhal.upstream.affine import MaxOp
from xdsl_streamhal.upstream.affine_indices import DelinearizeIndexOp, LinearizeIndexOp, inner_basis
from xdsl_streamhal.upstream.syntax import element_type_of, shape_of

_KEEP_NATURALS = ("arith.addi", "arith.muli", "arith.divui", "arith.remui", "arith.minui")
_AFFINE_FUNCTIONS = {
    AffineBinaryOpKind.Mod: "modulo",
    AffineBinaryOpKind.FloorDiv: "floor_divide<i64>",
    AffineBinaryOpKind.CeilDiv: "ceil_divide<i64>",
}


def literals(attribute: Any, number: Number) -> Registers:
    try:
        values = np.asarray(value_of_attribute(attribute))
    except Fault as fault:
        raise Refusal(fault.message) from None
    return registers([number.literal(each) for each in values.flat]).reshape(values.shape)


def literal(number: float, like: SSAValue) -> Registers:
    return registers(number_of(like.type).literal(element_of(like.type).scalar(number)))


def combiner(kind: str, like: SSAValue) -> Expression:
    return expressions_of(combining_op(kind, *Block(arg_types=[element_type_of(like.type)] * 2).args))[0]


@RULES.add
def constant(writer: Writer, op: arith.ConstantOp) -> list[Registers]:
    if op.result.type.name == "memref":
        raise Refusal("a constant memref is not supported")
    return [literals(op.value, number_of(op.result.type))]


@RULES.add
def dispatch_constant(writer: Writer, op: hal.InterfaceConstantLoadOp) -> list[Registers]:
    word, number = writer.interface[op.result][1].item(), number_of(op.result.type)
    if number.is_float and number.bits != 32:
        raise Refusal("a constant has 32 bits")
    value = f"bit_cast<float>({word})" if number.is_float else number.wrap(f"u32({word})")
    return [writer.constant(op.result.name_hint, number, value)]


@RULES.add
def hint(
    writer: Writer, op: util.AssumeIntOp | DispatchWorkloadOrdinalOp | iree_codegen.IndexHintOp
) -> list[Registers]:
    return [writer[each] for each in op.operands]


@RULES.add
def poison(writer: Writer, op: ub.PoisonOp) -> list[Registers]:
    return [np.broadcast_to(literal(0, op.results[0]), shape_of(op.results[0].type))]


@RULES.add_for([ELEMENTWISE])
def elementwise(writer: Writer, op: Operation) -> list[Registers]:
    if not op.operands or any(each.name == "memref" for each in op.operand_types):
        raise Refusal("its operands are no numbers")
    operands, on_naturals = [writer.typed(each) for each in op.operands], all(map(writer.is_natural, op.operands))
    if isinstance(op, arith.AddiOp) and op.result.type.name == "index":
        total = writer.index(op.lhs) + writer.index(op.rhs)
        if len(total.terms) < 2:
            writer.sums[str(total)] = total
            writer.naturals.update([str(total)] * on_naturals)
            return [registers(str(total))]
    expressions = expressions_of(op, on_naturals)
    if operands[0][1].is_index and all(as_integer(each.flat[0]) is not None for each, _ in operands):
        # Two literals would meet as `int`.
        expressions = [lambda first, *rest, each=each: each(f"i64({first})", *rest) for each in expressions]
    results = [
        writer.computed(result.name_hint, number_of(result.type), expression, *operands)
        for result, expression in zip(op.results, expressions, strict=True)
    ]
    if not results[0].shape and all(each.name == "index" for each in (*op.operand_types, *op.result_types)):
        multiples, name = [writer.index(each).multiple for each in op.operands], results[0].item()
        if op.name in ("arith.addi", "arith.subi", "arith.muli"):
            writer.multiples[name] = math.prod(multiples) if op.name == "arith.muli" else math.gcd(*multiples)
        if on_naturals and op.name in _KEEP_NATURALS:
            writer.naturals.add(name)
    return results


def named_index(writer: Writer, result: SSAValue, index: Index | str, is_natural: bool = False) -> Registers:
    if isinstance(index, Index) and not index.terms:
        return registers(str(index))
    variable = writer.constant(result.name_hint, INDEX, index.bare if isinstance(index, Index) else index)
    writer.multiples[variable.item()] = index.multiple if isinstance(index, Index) else 1
    if is_natural:
        writer.naturals.add(variable.item())
    return variable


@RULES.add
def linearize(writer: Writer, op: LinearizeIndexOp) -> list[Registers]:
    number, *digits = map(writer.index, op.multi_index)
    for base, digit in zip(inner_basis(op), digits, strict=True):
        number = number * writer.index(base) + digit
    return [named_index(writer, op.linear_index, number, all(map(writer.is_natural, op.operands)))]


@RULES.add
def delinearize(writer: Writer, op: DelinearizeIndexOp) -> list[Registers]:
    number, is_natural, digits = writer.scalar(op.linear_index), writer.is_natural(op.linear_index), []
    for result, base in zip(op.multi_index[::-1], map(writer.index, inner_basis(op)[::-1]), strict=False):
        digit = f"{number} % {base}" if is_natural else f"modulo({number}, {base})"
        is_unit = base == Index(constant=1)
        digits.append(named_index(writer, result, Index() if is_unit else digit, is_natural=True))
        if not is_unit:
            number = operand(f"{number} / {base}") if is_natural else f"floor_divide<i64>({number}, {base})"
    return [named_index(writer, op.multi_index[0], number, is_natural), *reversed(digits)]


_INDICES = Algebra(
    lambda number: Index(constant=number),
    lambda kind, left, right: Index((f"{_AFFINE_FUNCTIONS[kind]}({left.bare}, {right.bare})",), 0, 1),
)


@RULES.add
def apply_map(writer: Writer, op: affine.ApplyOp | affine.MinOp | MaxOp) -> list[Registers]:
    def picked(a: Registers, b: Registers) -> Registers:
        return named_index(
            writer,
            op.results[0],
            f"{a.item()} {'>' if isinstance(op, MaxOp) else '<'} {b.item()} ? {a.item()} : {b.item()}",
        )

    results = _INDICES.apply(op.map.data, [writer.index(each) for each in op.operands])
    return [reduce(picked, [named_index(writer, op.results[0], each) for each in results])]
