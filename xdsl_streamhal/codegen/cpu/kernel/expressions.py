"""Scalar expressions. Equal expressions are one object, so a kernel is a DAG and `is` compares.

Types and most operations bear MLIR's names (`f32`, `addf`); `index` is `i64`, and a complex number is the integer
with its bits. The other nodes are:

    constant    a number
    argument    a slot of the kernel's arguments
    symbol      a loop variable or an accumulator
    sum         a constant plus constant multiples of `i64` terms, the normal form of index arithmetic
    load        an element of an array
    address     where an array starts
    keep        its second operand, which it also stores in an array, for a later loop to load
    checked     its first operand, provided that the second holds; otherwise the kernel faults
    fold        a reduction; `result` picks one of its accumulators
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakValueDictionary

from xdsl_streamhal.codegen.cpu.llvm.types import wrapped

INDEX = "i64"
MAX_COUNT = 2**50
"""No shape or loop nest has more points, so index arithmetic cannot overflow."""

Bounds: TypeAlias = tuple[int, int]
Index: TypeAlias = "Expr | int"
_ANY: Bounds = (-(2**63), 2**63 - 1)


def bits_of(type: str) -> int:
    return int(type.lstrip("bfi").partition("E")[0])


def bytes_of(type: str) -> int:
    """In memory, unless it is packed."""
    return 1 << ((bits_of(type) - 1) // 8).bit_length()


def is_float(type: str) -> bool:
    return not type.startswith("i")


class Expr:
    """A node. Make one with the functions below. The operators are for indices; `//` and `%` for those not negative."""

    __slots__ = ("__weakref__", "bounds", "detail", "free", "op", "operands", "type")

    def __init__(self, op: str, type: str, operands: tuple[Expr, ...], detail: Any) -> None:
        self.op, self.type, self.operands, self.detail = op, type, operands, detail
        self.free: frozenset[Expr] = frozenset().union(*(operand.free for operand in operands))
        """The symbols on which the value depends."""
        if op == "fold":
            self.free -= {*detail[0], *detail[1]}
        self.bounds = _bounds(self) if type == INDEX else _ANY

    def __repr__(self) -> str:
        parts = [*map(repr, self.operands), *([] if self.detail is None else [str(self.detail)])]
        return f"{self.op}({', '.join(parts)})"

    @property
    def known(self) -> int | None:
        """The value, if it is an integer constant."""
        return self.detail if self.op == "constant" and not is_float(self.type) else None

    @property
    def extent(self) -> Expr | None:
        """For a loop variable, a number that it stays below."""
        return self.detail.extent if self.op == "symbol" else None

    def __add__(self, other: Index) -> Expr:
        return _sum([(self, 1), (index(other), 1)])

    __radd__ = __add__

    def __sub__(self, other: Index) -> Expr:
        return _sum([(self, 1), (index(other), -1)])

    def __rsub__(self, other: Index) -> Expr:
        return index(other) - self

    def __mul__(self, other: Index) -> Expr:
        return apply("muli", self, index(other))

    __rmul__ = __mul__

    def __floordiv__(self, other: Index) -> Expr:
        return apply("divui", self, maximum(other, 1))

    def __mod__(self, other: Index) -> Expr:
        return apply("remui", self, maximum(other, 1))

    def __and__(self, other: Expr) -> Expr:
        return apply("andi", self, other)


_interned: WeakValueDictionary[tuple[Any, ...], Expr] = WeakValueDictionary()


def node(op: str, type: str, operands: Sequence[Expr] = (), detail: Any = None) -> Expr:
    # Floats go by their spelling, since 0.0 equals -0.0 and NaN equals nothing.
    key = (op, type, *map(id, operands), detail.hex() if isinstance(detail, float) else detail)
    found = _interned.get(key)
    if found is None:
        found = _interned[key] = Expr(op, type, tuple(operands), detail)
    return found


# Leaves


def constant(number: int | float, type: str = INDEX) -> Expr:
    return node("constant", type, (), float(number) if is_float(type) else wrapped(int(number), bits_of(type)))


TRUE, FALSE = (Expr("constant", "i1", (), number) for number in (-1, 0))
_interned.update({("constant", "i1", each.detail): each for each in (TRUE, FALSE)})


def index(number: Index) -> Expr:
    return number if isinstance(number, Expr) else constant(number)


def argument(slot: int, type: str = INDEX) -> Expr:
    return node("argument", type, (), slot)


@dataclass(frozen=True, eq=False)
class _Identity:
    extent: Expr | None

    def __str__(self) -> str:
        return f"{id(self) >> 4 & 0xFFF:x}"


def symbol(type: str = INDEX, extent: Expr | None = None) -> Expr:
    made = node("symbol", type, (), _Identity(extent))
    made.free = frozenset([made])
    return made


class Loop(NamedTuple):
    """A variable that counts from 0."""

    variable: Expr
    extent: Expr

    @staticmethod
    def over(extent: Index) -> Loop:
        return Loop(symbol(INDEX, index(extent)), index(extent))


def loops_over(extents: Iterable[Expr]) -> tuple[list[Loop], list[Expr]]:
    """The loops that cover a shape, and the index in each dimension. A dimension of size 1 needs no loop."""
    loops = [None if extent.known == 1 else Loop.over(extent) for extent in extents]
    return [loop for loop in loops if loop], [loop.variable if loop else index(0) for loop in loops]


# Operations


def apply(op: str, *operands: Expr, type: str | None = None, detail: Any = None) -> Expr:
    """An operation, simplified where that helps to see through an index."""
    type = type or operands[-1].type
    known = [operand.known for operand in operands]
    if op == "select" and known[0] is not None:
        return operands[1] if known[0] else operands[2]
    if op == "checked" and known[1]:
        return operands[0]
    if op == "cmpi" and (outcome := _decided(detail, *operands)) is not None:
        return constant(outcome, "i1")
    if op in ("extsi", "extui", "trunci") and known[0] is not None:
        return constant(known[0] % (1 << bits_of(operands[0].type)) if op == "extui" else known[0], type)
    if op == "andi" and type == "i1" and (known[0] is not None or known[1] is not None):
        settled, other = operands if known[0] is not None else operands[::-1]
        return other if settled is TRUE else FALSE
    if type == INDEX and len(operands) == 2 and (simpler := _simpler_index(op, *operands)) is not None:
        return simpler
    return node(op, type, operands, detail)


def compare(predicate: str, left: Index, right: Index) -> Expr:
    return apply("cmpi", index(left), index(right), type="i1", detail=predicate)


def select(condition: Expr, chosen: Expr, otherwise: Expr) -> Expr:
    return apply("select", condition, chosen, otherwise)


def minimum(left: Index, right: Index) -> Expr:
    return apply("minsi", index(left), index(right))


def maximum(left: Index, right: Index) -> Expr:
    return apply("maxsi", index(left), index(right))


def product(factors: Iterable[Expr]) -> Expr:
    return math.prod(factors, start=index(1))


def ceiling(dividend: Index, divisor: Index) -> Expr:
    return (index(dividend) + divisor - 1) // divisor


def within(position: Expr, extent: Expr) -> Expr:
    return compare("sge", position, 0) & compare("slt", position, extent)


def checked(value: Expr, condition: Expr, fallback: int) -> Expr:
    """`fallback` is a harmless value with which to go on until the fault is reported."""
    return apply("checked", value, condition, type=value.type, detail=fallback)


def terms_of(expr: Expr) -> tuple[list[tuple[Expr, int]], int]:
    """An index as terms with their coefficients, and a constant."""
    if expr.op == "sum":
        return list(zip(expr.operands, expr.detail[0], strict=True)), expr.detail[1]
    return ([(expr, 1)], 0) if expr.known is None else ([], expr.known)


def _sum(parts: Iterable[tuple[Expr, int]], offset: int = 0) -> Expr:
    coefficients: dict[Expr, int] = {}
    for part, factor in parts:
        terms, part_offset = terms_of(part)
        offset += part_offset * factor
        for term, coefficient in terms:
            coefficients[term] = wrapped(coefficients.get(term, 0) + coefficient * factor, 64)
    kept = {term: coefficient for term, coefficient in coefficients.items() if coefficient}
    if not kept:
        return constant(offset)
    if offset == 0 and list(kept.values()) == [1]:
        return next(iter(kept))
    return node("sum", INDEX, list(kept), (tuple(kept.values()), wrapped(offset, 64)))


def _simpler_index(op: str, left: Expr, right: Expr) -> Expr | None:
    if op in ("addi", "subi"):
        return left + right if op == "addi" else left - right
    if op == "muli" and left.known is not None:
        return _sum([(right, left.known)])
    if op == "muli" and right.known is not None:
        return _sum([(left, right.known)])
    if op in ("minsi", "maxsi"):
        for low, high in ((left, right), (right, left)):
            if low.bounds[1] <= high.bounds[0]:
                return low if op == "minsi" else high
    divisor = right.known or 0
    if (
        op in ("divui", "divsi", "floordivsi", "remui", "remsi")
        and divisor > 0
        and (left.bounds[0] >= 0 or divisor == 1)
    ):
        # (divisor * whole + rest) has the quotient `whole` and the remainder `rest`, if `rest` is small enough.
        terms, offset = terms_of(left)
        whole = _sum([(term, c // divisor) for term, c in terms if c % divisor == 0], offset // divisor)
        rest = left - whole * divisor
        if rest.bounds[0] >= 0 and rest.bounds[1] < divisor:
            return rest if op.startswith("rem") else whole
        return node("remui" if op.startswith("rem") else "divui", INDEX, (left, right))
    return None


_RELATIONS: dict[str, Callable[[int, int], bool]] = {
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
}


def _decided(predicate: str, left: Expr, right: Expr) -> bool | None:
    """The outcome of an integer comparison, if the operands' bounds settle it."""
    first, second = ((each.known, each.known) if each.known is not None else each.bounds for each in (left, right))
    if predicate in ("eq", "ne"):
        differ = first[1] < second[0] or second[1] < first[0]
        return (predicate == "ne") == differ if differ or left is right else None
    if predicate[0] == "u" and min(first[0], second[0]) < 0:
        return None
    outcomes = {_RELATIONS[predicate[1:]](a, b) for a in first for b in second}
    return outcomes.pop() if len(outcomes) == 1 else None


def _bounds(expr: Expr) -> Bounds:
    of = [operand.bounds for operand in expr.operands]
    match expr.op:
        case "constant":
            return expr.detail, expr.detail
        case "symbol" if expr.extent is not None:
            return 0, max(min(expr.extent.bounds[1], MAX_COUNT) - 1, 0)
        case "sum":
            ends = [sorted(end * c for end in term) for term, c in zip(of, expr.detail[0], strict=True)]
            low, high = (expr.detail[1] + sum(each[side] for each in ends) for side in (0, 1))
            return (low, high) if _ANY[0] <= low and high <= _ANY[1] else _ANY
        case "divui" if of[0][0] >= 0 and of[1][0] > 0:
            return of[0][0] // of[1][1], of[0][1] // of[1][0]
        case "remui" if of[1][0] > 0:
            return 0, of[1][1] - 1
        case "minsi" | "maxsi":
            pick = min if expr.op == "minsi" else max
            return pick(of[0][0], of[1][0]), pick(of[0][1], of[1][1])
        case "select":
            return min(of[1][0], of[2][0]), max(of[1][1], of[2][1])
        case _:
            return _ANY


# Whole expressions


def walk(*roots: Expr) -> Iterator[Expr]:
    """Every node once, after its operands."""
    seen: set[Expr] = set()
    pending = [(root, False) for root in reversed(roots)]
    while pending:
        expr, ready = pending.pop()
        if ready:
            yield expr
        elif expr not in seen:
            seen.add(expr)
            pending += [(expr, True), *((operand, False) for operand in reversed(expr.operands))]


def substitute(root: Expr, replacements: Mapping[Expr, Expr]) -> Expr:
    rebuilt = dict(replacements)
    for expr in walk(root):
        if expr not in rebuilt and any(operand in rebuilt for operand in expr.operands):
            operands = [rebuilt.get(operand, operand) for operand in expr.operands]
            if expr.op == "sum":
                rebuilt[expr] = _sum(zip(operands, expr.detail[0], strict=True), expr.detail[1])
            else:
                rebuilt[expr] = apply(expr.op, *operands, type=expr.type, detail=expr.detail)
    return rebuilt.get(root, root)


def stride(position: Expr, variable: Expr) -> Expr | None:
    """By how much an index grows with each step of a loop variable, if that is the same for all steps."""
    if variable not in position.free:
        return index(0)
    if position is variable:
        return index(1)
    if position.op == "sum":
        total = index(0)
        for term, coefficient in terms_of(position)[0]:
            if variable not in term.free:
                continue
            if (step := stride(term, variable)) is None:
                return None
            total += step * coefficient
        return total
    if position.op == "muli":
        for factor, other in (position.operands, position.operands[::-1]):
            if variable not in factor.free and (step := stride(other, variable)) is not None:
                return step * factor
    return None
