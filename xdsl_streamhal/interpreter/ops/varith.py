"""`varith`: sums and products of any number of operands, which xDSL's stencil passes use."""

from functools import reduce

import numpy as np
from xdsl.dialects import varith
from xdsl.interpreter import InterpreterFunctions

from xdsl_streamhal.data.elements import element_of
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.upstream.interpretation import Implementation, implementations


@meanings
class VariadicArithmetic(InterpreterFunctions):
    def combine(self, machine: Machine, op: varith.VarithAddOp | varith.VarithMulOp) -> Results:
        element, function = element_of(op.res.type), np.add if isinstance(op, varith.VarithAddOp) else np.multiply
        operands = machine.values_of(op.args)
        if element.kind == "integer":
            return (element.wrap(reduce(function, map(element.signed, operands))),)
        return (reduce(function, operands),)


IMPLEMENTATIONS: dict[str, Implementation] = implementations(VariadicArithmetic())
