"""Emits the instructions of expressions, each once, and each in the outermost loop that it can stand in."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from xdsl_streamhal.codegen.cpu import Unsupported
from xdsl_streamhal.codegen.cpu.emit import vectors
from xdsl_streamhal.codegen.cpu.emit.arithmetic import from_word, llvm_type, operate
from xdsl_streamhal.codegen.cpu.emit.interrupts import Watch
from xdsl_streamhal.codegen.cpu.emit.stores import interleaved
from xdsl_streamhal.codegen.cpu.emit.substitutes import substitute_for
from xdsl_streamhal.codegen.cpu.kernel.expressions import Expr, bits_of, index, stride, terms_of
from xdsl_streamhal.codegen.cpu.kernel.program import Array, Store
from xdsl_streamhal.codegen.cpu.llvm.builder import Function, Value
from xdsl_streamhal.codegen.cpu.llvm.processor import Processor
from xdsl_streamhal.codegen.cpu.llvm.types import I1, I64, PTR


@dataclass(frozen=True)
class Point:
    """The values of the symbols. The `vector` variable stands for `lanes` consecutive values from its own on."""

    values: Mapping[Expr, Value] = field(default_factory=dict[Expr, Value])
    vector: Expr | None = None
    lanes: int = 1

    def bind(self, symbols: Iterable[Expr], values: Iterable[Value]) -> Point:
        return Point({**self.values, **dict(zip(symbols, values, strict=True))}, self.vector, self.lanes)

    def along(self, variable: Expr, first: Value, lanes: int) -> Point:
        return Point({**self.values, variable: first}, variable, lanes)

    def lanes_of(self, expr: Expr) -> int:
        return self.lanes if self.vector in expr.free else 1

    @property
    def first_lane(self) -> Point:
        return Point(self.values)


NOWHERE = Point()


class Evaluator:
    """For one function. Code that is emitted under a condition or in a loop must be emitted within a `scope`."""

    def __init__(self, function: Function, processor: Processor, slots: Value | None = None) -> None:
        self.function, self.processor, self._slots = function, processor, slots
        self.pointers: dict[Array, Value] = {}
        self.watch: Watch | None = None
        """Only a task has one, and only a task reduces."""
        self._faulted = function.zeroed_variable(I1)
        self._known: dict[Any, Any] = {}

    @property
    def faulted(self) -> Value:
        """Whether a `checked` node has failed so far."""
        return self._faulted.get()

    @contextmanager
    def scope(self) -> Iterator[None]:
        count = len(self._known)
        yield
        while len(self._known) > count:
            self._known.popitem()

    @contextmanager
    def loop(self, point: Point, variable: Expr, start: Value | int, stop: Value | int) -> Iterator[Point]:
        with self.function.loop(start, stop) as position, self.scope():
            yield point.bind([variable], [position])

    def hoist(self, roots: Sequence[Expr], point: Point) -> None:
        """Emits now all parts of the expressions that depend on no other symbols than those of the point."""
        pending, seen = list(reversed(roots)), set[Expr]()
        while pending:
            expr = pending.pop()
            if expr in seen:
                continue
            seen.add(expr)
            if expr.free <= point.values.keys():
                self._evaluate(expr, point)
            elif expr.op == "load":
                self.hoist(expr.operands, point.first_lane if self._step(expr.operands[0], point) else point)
            else:
                pending += reversed(expr.operands)

    def value(self, expr: Expr, point: Point = NOWHERE) -> Value:
        return self._evaluate(expr, point)

    def pointer(self, array: Array) -> Value:
        if array in self.pointers:
            return self.pointers[array]
        if array.address is None:
            self.pointers[array] = self.function.address_of(self.function.module.constant_bytes(array.contents or b""))
            return self.pointers[array]
        return self.value(array.address).cast("inttoptr", PTR)

    def address(self, array: Array, position: Expr, point: Point) -> Value:
        if array.is_packed:
            return self.pointer(array).offset(self.value(position, point.first_lane) // (8 // bits_of(array.type)))
        return self.pointer(array).offset(
            self.value(position, point.first_lane), vectors.in_memory(llvm_type(array.type))
        )

    def store(self, stores: Sequence[Store], point: Point) -> None:
        """Loads come before stores, so that a result may take the place of an operand."""
        values = [self.value(store.value, point) for store in stores]
        if point.vector and (ranges := interleaved(stores, values, point.vector, point.lanes)):
            for first, whole in ranges:
                self.address(first.array, first.position, point).store(whole)
            return
        for (array, position, _), value in zip(stores, values, strict=True):
            self._write(array, position, value, point)

    def _write(self, array: Array, position: Expr, value: Value, point: Point) -> None:
        step = self._step(position, point)
        if step is None:
            raise Unsupported("a store at an index that is not linear")
        value = value.broadcast(point.lanes_of(position))
        if vectors.in_memory(value.type) != value.type:
            value = value.resize(vectors.in_memory(value.type))
        vectors.store_strided(self.address(array, position, point), self.value(step, point.first_lane), value)

    def _step(self, position: Expr, point: Point) -> Expr | None:
        if any(point.values[each].lanes > 1 for each in position.free if each in point.values):
            return None
        return stride(position, point.vector) if point.vector and point.lanes > 1 else index(0)

    def _evaluate(self, expr: Expr, point: Point) -> Any:
        if expr.op == "constant":
            return self.function.constant(expr.detail, llvm_type(expr.type))
        lanes = point.lanes_of(expr)
        key = (expr, lanes, point.vector if lanes > 1 else None, *(point.values[each].text for each in expr.free))
        if key not in self._known:
            emitted = self._emit(expr, point)
            self._known[key] = emitted
        return self._known[key]

    def _emit(self, expr: Expr, point: Point) -> Value | list[Value]:
        match expr.op:
            case "symbol":
                lanes = point.lanes_of(expr)
                return point.values[expr] if lanes == 1 else point.values[expr] + self.function.vector(range(lanes))
            case "argument":
                assert self._slots is not None
                return from_word(self._slots.word(expr.detail).load(), expr.type)
            case "sum":
                return self._sum(expr, point)
            case "load" | "entry":
                return self._load(expr.detail, expr.operands[0], point)
            case "address":
                return self.pointer(expr.detail).cast("ptrtoint", I64)
            case "result":
                return self._evaluate(expr.operands[0], point)[expr.detail]
            case "keep":
                value = self.value(expr.operands[1], point)
                self._write(expr.detail, expr.operands[0], value, point)
                return value
            case "checked":
                value, holds = (self.value(operand, point) for operand in expr.operands)
                self._faulted.set(self._faulted.get() | (~holds).any())
                return holds.select(value, expr.detail)
            case op:
                return self.operate(op, [self.value(each, point) for each in expr.operands], expr.type, expr.detail)

    def operate(self, op: str, operands: list[Value], type: str, detail: Any = None) -> Value:
        substitute = substitute_for(op, self.processor)
        return substitute(*operands) if substitute else operate(op, operands, type, detail)

    def _sum(self, expr: Expr, point: Point) -> Value:
        """Terms of the outer loops come first, so that LLVM can take their partial sum out of the inner ones."""
        terms, offset = terms_of(expr)
        depth = {variable: place for place, variable in enumerate(point.values)}
        total = self.function.constant(0)
        for term, coefficient in sorted(terms, key=lambda each: max((depth[v] for v in each[0].free), default=-1)):
            total += self.value(term, point) * coefficient
        return total + offset

    def _load(self, array: Array, position: Expr, point: Point) -> Value:
        type = llvm_type(array.type)
        stored, step = vectors.in_memory(type), self._step(position, point)
        if array.is_packed:
            lanes = point.lanes_of(position)
            if step is not None and step.known == 1 and lanes * type.bits % 8 == 0 and lanes * type.bits > 8:
                return vectors.load_packed(
                    self.pointer(array), self.value(position, point.first_lane), type.times(lanes)
                )
            return vectors.gather_packed(self.pointer(array), self.value(position, point), type)
        if step is None:
            value = vectors.gather(self.pointer(array), self.value(position, point), stored)
        else:
            first, distance = self.address(array, position, point), self.value(step, point.first_lane)
            value = vectors.load_strided(first, distance, stored.times(point.lanes_of(position)))
        return value if stored == type else value.resize(type)
