"""`affine`: a number and its digits in a mixed basis."""

from typing import Any

import numpy as np
from xdsl.interpreter import InterpreterFunctions

from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.upstream.affine_indices import DelinearizeIndexOp, LinearizeIndexOp, inner_basis
from xdsl_streamhal.upstream.interpretation import implementations


def _basis(machine: Machine, op: LinearizeIndexOp | DelinearizeIndexOp) -> list[Any]:
    return [np.int64(each) if isinstance(each, int) else machine.value_of(each) for each in inner_basis(op)]


@meanings
class MixedBasis(InterpreterFunctions):
    def linearize(self, machine: Machine, op: LinearizeIndexOp) -> Results:
        number, *digits = machine.values_of(op.multi_index)
        for base, digit in zip(_basis(machine, op), digits, strict=True):
            number = number * base + digit
        return (number,)

    def delinearize(self, machine: Machine, op: DelinearizeIndexOp) -> Results:
        number, digits = machine.value_of(op.linear_index), []
        for base in reversed(_basis(machine, op)):
            if op.dynamic_basis and machine.any_active(base <= 0):
                raise Fault("a basis element is not positive")
            number, digit = np.divmod(number, base)
            digits.append(digit)
        return (number, *reversed(digits))


IMPLEMENTATIONS = implementations(MixedBasis())
