"""The kinds of reduction of the `vector` and `gpu` dialects, as `arith` ops."""

from __future__ import annotations

import math

from xdsl.dialects import arith
from xdsl.dialects.builtin import AnyFloat, IntegerType
from xdsl.ir import Attribute, Operation, SSAValue

from xdsl_streamhal.upstream.syntax import element_type_of

_FOR_FLOATS = {
    "add": (arith.AddfOp, -0.0),
    "mul": (arith.MulfOp, 1.0),
    "minimumf": (arith.MinimumfOp, math.inf),
    "maximumf": (arith.MaximumfOp, -math.inf),
    "minnumf": (arith.MinnumfOp, math.nan),
    "maxnumf": (arith.MaxnumfOp, math.nan),
}
_FOR_INTEGERS = {
    "add": arith.AddiOp,
    "mul": arith.MuliOp,
    "minui": arith.MinUIOp,
    "minsi": arith.MinSIOp,
    "maxui": arith.MaxUIOp,
    "maxsi": arith.MaxSIOp,
    "and": arith.AndIOp,
    "or": arith.OrIOp,
    "xor": arith.XOrIOp,
}


def bit_width(type_: Attribute) -> int:
    """Of a number, or of the elements of a vector or memref."""
    element = element_type_of(type_)
    return element.bitwidth if isinstance(element, IntegerType | AnyFloat) else 64


def combining_op(kind: str, left: SSAValue, right: SSAValue) -> Operation:
    is_float = isinstance(element_type_of(left.type), AnyFloat)
    return (_FOR_FLOATS[kind][0] if is_float else _FOR_INTEGERS[kind])(left, right)


def neutral_element(kind: str, type_: Attribute) -> int | float:
    """The number that leaves any other as it is. An integer is given as signed."""
    if isinstance(element_type_of(type_), AnyFloat):
        return _FOR_FLOATS[kind][1]
    lowest = -(1 << bit_width(type_) - 1)
    return {"mul": 1 if lowest < -1 else -1, "minui": -1, "and": -1, "minsi": ~lowest, "maxsi": lowest}.get(kind, 0)
