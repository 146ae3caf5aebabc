"""`check`. A failed expectation is recorded, and the program goes on."""

from typing import Any

import numpy as np
from xdsl.interpreter import InterpreterFunctions
from xdsl.ir import Operation, SSAValue

from xdsl_streamhal.data.comparison import Tolerance, difference
from xdsl_streamhal.data.constants import value_of_attribute
from xdsl_streamhal.data.elements import Array
from xdsl_streamhal.diagnostics import error_at
from xdsl_streamhal.dialects import check
from xdsl_streamhal.interpreter.buffers import BufferView
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.meanings import meanings
from xdsl_streamhal.upstream.interpretation import implementations


def _array(machine: Machine, operand: SSAValue) -> Array:
    value = machine.reference(operand, "buffer view")
    return value.window.read() if isinstance(value, BufferView) else np.asarray(value)


def _record(machine: Machine, op: Operation, failure: Any) -> None:
    machine.check_results.append(error_at(op, f"'{op.name}' failed: {failure}") if failure else None)


def _tolerance(op: check.ExpectAlmostEqOp | check.ExpectAlmostEqConstOp) -> Tolerance:
    return Tolerance(rtol=op.rtol.value.data, atol=op.atol.value.data)


@meanings
class Checks(InterpreterFunctions):
    def truth(self, machine: Machine, op: check.ExpectTrueOp | check.ExpectFalseOp) -> None:
        value = machine.integer(op.operand)
        _record(machine, op, bool(value) != isinstance(op, check.ExpectTrueOp) and f"the value is {value}")

    def all_true(self, machine: Machine, op: check.ExpectAllTrueOp) -> None:
        zeros = np.argwhere(_array(machine, op.operand) == 0)
        _record(machine, op, len(zeros) and f"element {zeros[0].tolist()} is 0")

    def equal(self, machine: Machine, op: check.ExpectEqOp) -> None:
        _record(machine, op, difference(_array(machine, op.lhs), _array(machine, op.rhs), Tolerance(0, 0)))

    def equal_to_constant(self, machine: Machine, op: check.ExpectEqConstOp) -> None:
        _record(machine, op, difference(_array(machine, op.lhs), value_of_attribute(op.value), Tolerance(0, 0)))

    def close(self, machine: Machine, op: check.ExpectAlmostEqOp) -> None:
        _record(machine, op, difference(_array(machine, op.lhs), _array(machine, op.rhs), _tolerance(op)))

    def close_to_constant(self, machine: Machine, op: check.ExpectAlmostEqConstOp) -> None:
        _record(machine, op, difference(_array(machine, op.lhs), value_of_attribute(op.value), _tolerance(op)))


IMPLEMENTATIONS = implementations(Checks())
