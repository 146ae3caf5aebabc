"""`arith`, `math` and `complex`: constants, and the table of elementwise ops."""

from typing import Any

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import ArrayAttr, FloatAttr, MemRefType
from xdsl.interpreter import InterpreterFunctions, OpImplResult, PythonValues
from xdsl.ir import Operation

from xdsl_streamhal.data.constants import value_of_attribute
from xdsl_streamhal.data.elements import element_of
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.interpreter import elementwise, faults
from xdsl_streamhal.interpreter.buffers import Window
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.upstream.interpretation import Implementation, implementations


@meanings
class Constants(InterpreterFunctions):
    def constant(self, machine: Machine, op: arith.ConstantOp) -> Results:
        if op not in machine.constants:
            value = value_of_attribute(op.value)
            if isinstance(op.result.type, MemRefType):
                element = element_of(op.result.type)
                value = Window.dense(machine.constant(element.encode(value)), element, value.shape)
            machine.constants[op] = value
        return (machine.constants[op],)


def _complex_constant(machine: Machine, op: Operation, args: PythonValues) -> OpImplResult:
    parts: Any = op.properties["value"]
    assert isinstance(parts, ArrayAttr) and all(isinstance(part, FloatAttr) for part in parts)
    pair = np.array([value_of_attribute(part) for part in parts])
    return OpImplResult((pair.view(element_of(op.results[0].type).dtype)[0],), None)


def _apply_rule(machine: Machine, op: Operation, args: PythonValues) -> OpImplResult:
    if op.name in elementwise.DIVISIONS and machine.any_active(args[1] == 0):
        raise faults.division_by_zero()
    if isinstance(args[-1], np.ndarray) and _has_unequal_shapes(op, args):
        raise Fault(f"shapes do not match: {' and '.join(str(list(np.shape(arg))) for arg in args)}")
    if "roundingmode" in op.properties and not elementwise.honours_rounding_mode(op):
        raise Fault(f"cannot run '{op.name}' with another rounding mode than to_nearest_even")
    result = elementwise.RULES[op.name](op, *args)
    return OpImplResult(result if len(op.results) > 1 else (result,), None)


def _has_unequal_shapes(op: Operation, args: PythonValues) -> bool:
    """numpy would broadcast tensors whose dynamic sizes differ."""
    shapes = {np.shape(arg) for arg, value in zip(args, op.operands, strict=True) if value.type.name == "tensor"}
    return len(shapes) > 1


def _select(machine: Machine, op: Operation, args: PythonValues) -> OpImplResult:
    condition, if_true, if_false = args
    if np.ndim(condition) == 0:
        return OpImplResult((if_true if condition else if_false,), None)
    return _apply_rule(machine, op, args)


IMPLEMENTATIONS: dict[str, Implementation] = {
    **dict.fromkeys(elementwise.RULES, _apply_rule),
    "arith.select": _select,
    "complex.constant": _complex_constant,
    **implementations(Constants()),
}
