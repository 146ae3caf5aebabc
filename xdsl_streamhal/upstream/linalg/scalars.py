"""Builds the scalar bodies of named ops from linalg's functions, each of which picks its op by operand type."""

from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module

from xdsl.dialects.builtin import AnyFloat, ComplexType, FloatAttr, IndexType, IntegerAttr, IntegerType, f64, i1, i64
from xdsl.dialects.linalg.ops import IndexOp, YieldOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.utils.exceptions import VerifyException

from xdsl_streamhal.upstream.arith import ConvertFOp
from xdsl_streamhal.upstream.syntax import element_type_of

_UNARY_OPS = {"abs": "math.absf", "negf": "arith.negf"} | {
    name: f"math.{name}"
    for name in (
        *("exp", "log", "log2", "log10", "log1p", "ceil", "floor", "round", "sqrt", "rsqrt", "erf"),
        *("sin", "cos", "tan", "tanh", "asin", "acos", "atan", "asinh", "acosh", "atanh"),
    )
}

_BINARY_OPS: dict[str, tuple[str | None, ...]] = {
    # For floats, integers, booleans and complex numbers.
    "add": ("arith.addf", "arith.addi", "arith.ori", "complex.add"),
    "sub": ("arith.subf", "arith.subi", None, "complex.sub"),
    "mul": ("arith.mulf", "arith.muli", "arith.andi", "complex.mul"),
    "div": ("arith.divf", "arith.divsi", None, "complex.div"),
    "div_unsigned": (None, "arith.divui", None, None),
    "max_signed": ("arith.maximumf", "arith.maxsi", "arith.maxsi", None),
    "min_signed": ("arith.minimumf", "arith.minsi", "arith.minsi", None),
    "max_unsigned": ("arith.maximumf", "arith.maxui", "arith.maxui", None),
    "min_unsigned": ("arith.minimumf", "arith.minui", "arith.minui", None),
    "powf": ("math.powf", None, None, None),
}

ARITY = dict.fromkeys([*_UNARY_OPS, "reciprocal", "square"], 1) | dict.fromkeys(_BINARY_OPS, 2) | {"select": 3}
"""The functions of `ScalarBody.apply`, with their number of operands."""


@cache
def _op_type(name: str) -> type[Operation]:
    dialect = name.partition(".")[0]
    operations = getattr(import_module(f"xdsl.dialects.{dialect}"), dialect.capitalize()).operations
    return next(op_type for op_type in operations if op_type.name == name)


class ScalarBody:
    """A block under construction, with a scalar argument for each operand of a structured op."""

    def __init__(self, operands: Sequence[SSAValue], is_unsigned: bool = False) -> None:
        self.block = Block(arg_types=[element_type_of(operand.type) for operand in operands])
        self.is_unsigned = is_unsigned

    def finish(self, compute: Callable[..., SSAValue]) -> Region:
        """Yields what `compute` makes of this body and its arguments."""
        self.block.add_op(YieldOp.create(operands=[compute(self, *self.block.args)]))
        return Region(self.block)

    def _emit(self, name: str, operands: Sequence[SSAValue], type: Attribute, **properties: Attribute) -> SSAValue:
        op = _op_type(name).create(operands=operands, result_types=[type], properties=properties)
        self.block.add_op(op)
        return op.results[0]

    def constant(self, value: float) -> SSAValue:
        attribute = IntegerAttr(value, i64) if isinstance(value, int) else FloatAttr(value, f64)
        return self._emit("arith.constant", [], attribute.type, value=attribute)

    def number(self, value: float, type: Attribute) -> SSAValue:
        assert isinstance(type, AnyFloat)
        return self._emit("arith.constant", [], type, value=FloatAttr(float(value), type))

    def op(self, name: str, *operands: SSAValue) -> SSAValue:
        return self._emit(name, operands, operands[-1].type)

    def index(self, loop: int) -> SSAValue:
        self.block.add_op(op := IndexOp(loop))
        return op.result

    def apply(self, function: str, *operands: SSAValue) -> SSAValue:
        type = operands[-1].type
        if function == "select":
            return self._emit("arith.select", operands, type)
        if function == "square":
            return self.apply("mul", *operands, *operands)
        if function == "reciprocal" and isinstance(type, AnyFloat):
            return self.apply("div", self.number(1, type), *operands)
        if isinstance(type, AnyFloat):
            name = _UNARY_OPS.get(function) or _BINARY_OPS[function][0]
        else:
            column = 3 if isinstance(type, ComplexType) else 2 if type == i1 else 1
            name = _BINARY_OPS[function][column] if function in _BINARY_OPS else None
        if name is None or any(operand.type != type for operand in operands):
            raise VerifyException(f"cannot apply {function} to {', '.join(str(each.type) for each in operands)}")
        return self._emit(name, operands, type)

    def cast(self, value: SSAValue, target: Attribute) -> SSAValue:
        source, sign = value.type, "u" if self.is_unsigned else "s"
        if source == target:
            return value
        if isinstance(source, ComplexType | AnyFloat) and isinstance(target, ComplexType):
            part = target.element_type
            if isinstance(source, ComplexType):
                parts = [self._emit(f"complex.{half}", [value], source.element_type) for half in ("re", "im")]
                return self._emit("complex.create", [self.cast(half, part) for half in parts], target)
            real = self.cast(value, part)
            return self._emit("complex.create", [real, self.cast(self.constant(0.0), part)], target)
        if isinstance(source, IndexType | IntegerType) and isinstance(target, IndexType | IntegerType):
            if isinstance(source, IndexType) or isinstance(target, IndexType):
                name = "index_cast"
            else:
                name = f"ext{sign}i" if source.bitwidth < target.bitwidth else "trunci"
        elif isinstance(source, IntegerType) and isinstance(target, AnyFloat):
            name = f"{sign}itofp"
        elif isinstance(source, AnyFloat) and isinstance(target, IntegerType):
            name = f"fpto{sign}i"
        elif isinstance(source, AnyFloat) and isinstance(target, AnyFloat):
            name = "extf" if source.bitwidth < target.bitwidth else "truncf"
            if source.bitwidth == target.bitwidth:
                return self._emit(ConvertFOp.name, [value], target)
        else:
            raise VerifyException(f"cannot cast {source} to {target}")
        return self._emit(f"arith.{name}", [value], target)
