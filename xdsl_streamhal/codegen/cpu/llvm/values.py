"""LLVM types and values. Python's operators on a value append instructions to its function."""

from __future__ import annotations

import operator
import struct
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from xdsl_streamhal.codegen.cpu.llvm.builder import Function

_FLOAT_BITS = {"half": 16, "float": 32, "double": 64}


class Type(NamedTuple):
    """A scalar type, or with several lanes a vector type."""

    element: str
    lanes: int = 1

    def __str__(self) -> str:
        return self.element if self.lanes == 1 else f"<{self.lanes} x {self.element}>"

    @property
    def is_float(self) -> bool:
        return self.element in _FLOAT_BITS

    @property
    def bits(self) -> int:
        return 64 if self.element == "ptr" else _FLOAT_BITS.get(self.element) or int(self.element[1:])

    @property
    def suffix(self) -> str:
        """How the name of an overloaded intrinsic spells this type."""
        scalar = "p0" if self.element == "ptr" else f"{'f' if self.is_float else 'i'}{self.bits}"
        return scalar if self.lanes == 1 else f"v{self.lanes}{scalar}"

    def times(self, lanes: int) -> Type:
        return Type(self.element, lanes)


VOID, PTR = Type("void"), Type("ptr")
I1, I8, I16, I32, I64 = (Type(f"i{bits}") for bits in (1, 8, 16, 32, 64))
F16, F32, F64 = Type("half"), Type("float"), Type("double")

Operand: TypeAlias = "Value | int | float"

_FOLDS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}
_COMPARISONS: dict[str, Callable[[int, int], bool]] = {
    "eq": operator.eq,
    "ne": operator.ne,
    "slt": operator.lt,
    "sle": operator.le,
    "sgt": operator.gt,
    "sge": operator.ge,
    "ult": lambda a, b: a % 2**64 < b % 2**64,
    "ule": lambda a, b: a % 2**64 <= b % 2**64,
}
_RIGHT_IDENTITY = {"add": 0, "sub": 0, "mul": 1, "or": 0, "xor": 0, "and": -1, "udiv": 1, "shl": 0}


def wrapped(number: int, bits: int) -> int:
    """The signed integer with the same low bits."""
    half = 1 << (bits - 1)
    return (number + half) % (2 * half) - half


def literal(number: int | float, type: Type) -> str:
    if type.lanes > 1:
        return f"splat ({type.element} {literal(number, type.times(1))})"
    if type == PTR:
        return "null"
    if type == F32:
        (number,) = struct.unpack("f", struct.pack("f", number))
    return "0x" + struct.pack(">d", number).hex() if type.is_float else str(number)


class Value:
    """An SSA value or a constant. Integers count as signed, and a scalar is broadcast to meet a vector."""

    __slots__ = ("constant", "function", "text", "type")

    def __init__(self, function: Function, type: Type, text: str, constant: int | float | None = None) -> None:
        self.function, self.type, self.text, self.constant = function, type, text, constant

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    def __bool__(self) -> bool:
        raise TypeError("an LLVM value is not known yet: branch with Function.when")

    @property
    def lanes(self) -> int:
        return self.type.lanes

    @property
    def known(self) -> int | None:
        """The value, if it is an integer constant."""
        return self.constant if isinstance(self.constant, int) else None

    def like(self, other: Operand) -> Value:
        return other if isinstance(other, Value) else self.function.constant(other, self.type)

    def meet(self, *others: Operand) -> list[Value]:
        """This value and the others, all with the same number of lanes."""
        values = [self, *map(self.like, others)]
        lanes = max(value.lanes for value in values)
        return [value.broadcast(lanes) for value in values]

    # Arithmetic

    def binary(self, opcode: str, other: Operand) -> Value:
        left, right = self.meet(other)
        if right.known is not None:
            if left.known is not None and opcode in _FOLDS:
                return left.like(_FOLDS[opcode](left.known, right.known))
            if right.known == _RIGHT_IDENTITY.get(opcode):
                return left
        elif left.known is not None and opcode in _FOLDS and opcode != "sub":
            return right.binary(opcode, left)
        return self.function.instruction(left.type, f"{opcode} {left}, {right.text}")

    def _arithmetic(self, name: str, other: Operand) -> Value:
        return self.binary(f"f{name} contract" if self.type.is_float else name, other)

    def __add__(self, other: Operand) -> Value:
        return self._arithmetic("add", other)

    def __sub__(self, other: Operand) -> Value:
        return self._arithmetic("sub", other)

    def __rsub__(self, other: Operand) -> Value:
        return self.like(other) - self

    def __mul__(self, other: Operand) -> Value:
        return self._arithmetic("mul", other)

    def __truediv__(self, other: Operand) -> Value:
        return self.binary("fdiv", other)

    def __floordiv__(self, other: Operand) -> Value:
        """For counts and sizes, which are not negative."""
        divisor = self.like(other)
        if self.known is not None and divisor.known:
            return self.like(self.known // divisor.known)
        return self.binary("udiv", divisor)

    def __mod__(self, other: Operand) -> Value:
        return self - self // other * other

    def __neg__(self) -> Value:
        return self.function.instruction(self.type, f"fneg {self}") if self.type.is_float else 0 - self

    def __and__(self, other: Operand) -> Value:
        return self.binary("and", other)

    def __or__(self, other: Operand) -> Value:
        return self.binary("or", other)

    def __xor__(self, other: Operand) -> Value:
        return self.binary("xor", other)

    def __invert__(self) -> Value:
        return self ^ -1

    def __lshift__(self, other: Operand) -> Value:
        return self.binary("shl", other)

    def __rshift__(self, other: Operand) -> Value:
        return self.binary("ashr", other)

    def intrinsic(self, name: str, *others: Operand) -> Value:
        """An LLVM intrinsic whose operands and result all have one type."""
        operands = self.meet(*others)
        return self.function.call(f"llvm.{name}.{operands[0].type.suffix}", operands[0].type, *operands)

    def min(self, other: Operand) -> Value:
        """If either is NaN the result is `self`, which makes this one instruction."""
        return (self > other).select(self.like(other), self)

    def max(self, other: Operand) -> Value:
        return (self < other).select(self.like(other), self)

    # Comparisons

    def compare(self, predicate: str, other: Operand) -> Value:
        left, right = self.meet(other)
        result = I1.times(left.lanes)
        if left.known is not None and right.known is not None and predicate in _COMPARISONS:
            return self.function.constant(_COMPARISONS[predicate](left.known, right.known), result)
        opcode = "fcmp" if self.type.is_float else "icmp"
        return self.function.instruction(result, f"{opcode} {predicate} {left}, {right.text}")

    def _order(self, relation: str, other: Operand) -> Value:
        return self.compare(("o" if self.type.is_float else "s") + relation, other)

    def __lt__(self, other: Operand) -> Value:
        return self._order("lt", other)

    def __le__(self, other: Operand) -> Value:
        return self._order("le", other)

    def __gt__(self, other: Operand) -> Value:
        return self._order("gt", other)

    def __ge__(self, other: Operand) -> Value:
        return self._order("ge", other)

    def equals(self, other: Operand) -> Value:
        return self.compare("oeq" if self.type.is_float else "eq", other)

    def differs(self, other: Operand) -> Value:
        return self.compare("une" if self.type.is_float else "ne", other)

    def select(self, chosen: Operand, otherwise: Operand) -> Value:
        typed = next((each for each in (chosen, otherwise) if isinstance(each, Value)), self.function.constant(0))
        condition, first, second = self.meet(typed.like(chosen), typed.like(otherwise))
        if condition.known is not None:
            return first if condition.known else second
        return self.function.instruction(first.type, f"select {condition}, {first}, {second}")

    def any(self) -> Value:
        if self.lanes == 1:
            return self
        return self.function.call(f"llvm.vector.reduce.or.{self.type.suffix}", I1, self)

    # Conversions and lanes

    def cast(self, opcode: str, element: Type) -> Value:
        type = element.times(self.lanes)
        return self if type == self.type else self.function.instruction(type, f"{opcode} {self} to {type}")

    def resize(self, element: Type, signed: bool = False) -> Value:
        """This integer with another width."""
        if self.known is not None:
            number = self.known if signed else self.known % (1 << self.type.bits)
            return self.function.constant(number, element.times(self.lanes))
        return self.cast("trunc" if element.bits < self.type.bits else "sext" if signed else "zext", element)

    def broadcast(self, lanes: int) -> Value:
        if self.lanes == lanes:
            return self
        if self.constant is not None:
            return self.function.constant(self.constant, self.type.times(lanes))
        return self.function.poison(self.type.times(lanes)).with_lane(0, self).shuffle([0] * lanes)

    def lane(self, index: int) -> Value:
        if self.lanes == 1:
            return self
        return self.function.instruction(self.type.times(1), f"extractelement {self}, i32 {index}")

    def with_lane(self, index: int, scalar: Value) -> Value:
        if self.lanes == 1:
            return scalar
        return self.function.instruction(self.type, f"insertelement {self}, {scalar}, i32 {index}")

    def shuffle(self, picks: Sequence[int], other: Value | None = None) -> Value:
        """The picked lanes of this vector followed by `other`."""
        if len(picks) == 1 and other is None:
            return self.lane(picks[0])
        second = self.function.poison(self.type) if other is None else other
        mask = self.function.vector(picks, I32)
        return self.function.instruction(self.type.times(len(picks)), f"shufflevector {self}, {second}, {mask}")

    # Memory, for pointers

    def offset(self, index: Operand, element: Type = I8) -> Value:
        count = self.function.value(index)
        if count.known == 0 and count.lanes == 1:
            return self
        return self.function.instruction(PTR.times(count.lanes), f"getelementptr {element.element}, {self}, {count}")

    def word(self, index: Operand) -> Value:
        """The address of the 64-bit word at this index."""
        return self.offset(index, I64)

    def load(self, type: Type = I64) -> Value:
        return self.function.instruction(type, f"load {type}, {self}, align 1")

    def store(self, value: Operand) -> None:
        self.function.statement(f"store {self.function.value(value)}, {self}, align 1")

    def store_uncached(self, value: Value) -> None:
        """The address must be a multiple of the value's size."""
        size = value.type.bits * value.lanes // 8
        self.function.statement(f"store {value}, {self}, align {size}, !nontemporal !0")

    def load_atomic(self, type: Type = I64) -> Value:
        return self.function.instruction(type, f"load atomic {type}, {self} seq_cst, align 8")

    def store_atomic(self, value: Operand, order: str = "seq_cst") -> None:
        self.function.statement(f"store atomic {self.function.value(value)}, {self} {order}, align 8")

    def update_atomic(self, operation: str, value: Operand) -> Value:
        """Returns what was there before."""
        operand = self.function.value(value)
        return self.function.instruction(operand.type, f"atomicrmw {operation} {self}, {operand} seq_cst")
