"""Writes LLVM IR as text, with structured control flow. Python's operators on a value append instructions.

The text is the cache key of the object code, so writing it has to be quick and must not need LLVM itself. Every name
in it is made up here: nothing of the user's program appears but numbers.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

from xdsl_streamhal.codegen.cpu.llvm.types import I1, I8, I32, I64, PTR, VOID, Type, literal, wrapped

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
_MAX_OPTIMIZED_LINES = 6000


class Module:
    """One unit of compilation."""

    def __init__(self) -> None:
        self.functions: dict[str, Function] = {}
        self._declarations: dict[str, str] = {}
        self._globals: list[str] = []

    def function(self, name: str, result: Type, *parameters: Type, exported: bool = False) -> Function:
        self.functions[name] = Function(self, name, result, parameters, exported)
        return self.functions[name]

    def rename(self, name: str, new_name: str) -> None:
        """For a function that nothing in the module calls."""
        self.functions = {new_name if each == name else each: function for each, function in self.functions.items()}
        self.functions[new_name].name = new_name

    def declare(self, name: str, signature: str) -> None:
        self._declarations.setdefault(name, signature)

    def constant_bytes(self, data: bytes, name: str = "", alignment: int = 64) -> str:
        escaped = "\\" + data.hex("\\") if data else ""
        return self._global(f'constant [{len(data)} x i8] c"{escaped}"', name, alignment)

    def zeroed_words(self, count: int) -> str:
        return self._global(f"global [{count} x i64] zeroinitializer")

    def _global(self, definition: str, name: str = "", alignment: int = 64) -> str:
        name = f"@{name or f'data{len(self._globals)}'}"
        self._globals.append(f"{name} = internal {definition}, align {alignment}")
        return name

    @property
    def imports(self) -> list[str]:
        return [name for name in self._declarations if name not in self.functions and not name.startswith("llvm.")]

    @property
    def exports(self) -> list[str]:
        return [name for name, function in self.functions.items() if function.exported]

    @property
    def cpu_intrinsics(self) -> list[str]:
        """What it calls that only one kind of CPU has."""
        names = (name for name in self._declarations if name not in self.functions)
        return [name for name in names if name.startswith(("llvm.x86.", "llvm.aarch64."))]

    def __str__(self) -> str:
        return self.text()

    def text(self, attributes: str = "") -> str:
        """Every function gets the attributes."""
        functions = (each.text(attributes) for each in self.functions.values())
        declarations = [text for name, text in self._declarations.items() if name not in self.functions]
        return "\n".join([*self._globals, *declarations, *functions, "!0 = !{i32 1}"])


class Variable:
    """A mutable local. LLVM turns these into SSA values, which spares us the phi nodes."""

    def __init__(self, function: Function, type: Type) -> None:
        self.type = type
        self._address = function.stack(type)

    def get(self) -> Value:
        return self._address.load(self.type)

    def set(self, value: Operand) -> None:
        self._address.store(self._address.function.value(value, self.type).broadcast(self.type.lanes))


class Function:
    """A function that is being written. New instructions go to the end of its last block."""

    def __init__(self, module: Module, name: str, result: Type, parameters: Sequence[Type], exported: bool) -> None:
        self.module, self.name, self.result, self.exported = module, name, result, exported
        self.parameters = [Value(self, type, f"%p{index}") for index, type in enumerate(parameters)]
        self._entry: list[str] = []
        self._lines: list[str] = []
        self._names = 0
        self._machine_code = ""
        self.is_glue = False
        """Whether it spends its time in the functions that it calls."""

    @property
    def is_too_long_to_optimize(self) -> bool:
        """LLVM's optimiser needs more than linear time, and its unoptimised code is quick enough for glue."""
        return self.is_glue and len(self._lines) > _MAX_OPTIMIZED_LINES

    def set_machine_code(self, code: bytes) -> None:
        """In place of a body."""
        self._machine_code = f'naked optnone prologue [{len(code)} x i8] c"\\{code.hex(chr(92))}"'

    def text(self, attributes: str) -> str:
        attributes = self._machine_code or ("optnone" if self.is_too_long_to_optimize else attributes)
        linkage = "" if self.exported else "internal "
        parameters = ", ".join(map(str, self.parameters))
        header = f"define {linkage}{self.result} @{self.name}({parameters}) nounwind noinline {attributes} {{"
        return "\n".join(
            [header, *self._entry, *self._lines, "ret void" if self.result == VOID else "unreachable", "}"]
        )

    # Values

    def constant(self, number: int | float, type: Type = I64) -> Value:
        number = float(number) if type.is_float else wrapped(int(number), type.bits)
        return Value(self, type, literal(number, type), number)

    def value(self, operand: Operand, type: Type = I64) -> Value:
        return operand if isinstance(operand, Value) else self.constant(operand, type)

    def vector(self, numbers: Sequence[int], element: Type = I64) -> Value:
        text = ", ".join(f"{element} {number}" for number in numbers)
        return Value(self, element.times(len(numbers)), f"<{text}>")

    def gather_lanes(self, scalars: Sequence[Value]) -> Value:
        vector = self.poison(scalars[0].type.times(len(scalars)))
        for index, scalar in enumerate(scalars):
            vector = vector.with_lane(index, scalar)
        return vector

    def poison(self, type: Type) -> Value:
        return Value(self, type, "poison")

    def address_of(self, symbol: str | Function) -> Value:
        return Value(self, PTR, symbol if isinstance(symbol, str) else f"@{symbol.name}")

    def stack(self, type: Type, count: int = 1) -> Value:
        return self.name_stack(Value(self, PTR, self._fresh("%s")), type, count)

    def name_stack(self, address: Value, type: Type, count: int) -> Value:
        """Defines an address that may have been used already, before its size was known."""
        self._entry.append(f"{address.text} = alloca {type}, i32 {count}")
        return address

    def variable(self, initial: Operand) -> Variable:
        value = self.value(initial)
        variable = Variable(self, value.type)
        variable.set(value)
        return variable

    def zeroed_variable(self, type: Type) -> Variable:
        """A variable that is zero when the function starts, wherever it is declared."""
        variable = Variable(self, type)
        variable.set(0)
        self._entry.append(self._lines.pop())
        return variable

    # Instructions

    def instruction(self, type: Type, text: str) -> Value:
        name = self._fresh("%v")
        self._lines.append(f"{name} = {text}")
        return Value(self, type, name)

    def statement(self, text: str) -> None:
        self._lines.append(text)

    def call(self, callee: str | Value, result: Type, *arguments: Operand) -> Value:
        values = [self.value(argument) for argument in arguments]
        if isinstance(callee, str):
            self.module.declare(callee, f"declare {result} @{callee}({', '.join(str(v.type) for v in values)})")
        text = (
            f"call {result} {f'@{callee}' if isinstance(callee, str) else callee.text}({', '.join(map(str, values))})"
        )
        if result != VOID:
            return self.instruction(result, text)
        self.statement(text)
        return self.poison(VOID)

    def copy_bytes(self, target: Value, source: Value, count: Operand) -> None:
        self.call("llvm.memmove.p0.p0.i64", VOID, target, source, count, self.constant(0, I1))

    def set_bytes(self, target: Value, byte: Operand, count: Operand) -> None:
        self.call("llvm.memset.p0.i64", VOID, target, self.value(byte, I8), count, self.constant(0, I1))

    def prefetch(self, address: Value, keep_close: bool = True) -> None:
        read, locality, data = (self.constant(number, I32) for number in (0, 3 if keep_close else 2, 1))
        self.call("llvm.prefetch.p0", VOID, address, read, locality, data)

    def _fresh(self, prefix: str) -> str:
        self._names += 1
        return f"{prefix}{self._names}"

    # Control flow. After a jump comes a block that nothing reaches, so that every block has one terminator.

    def label(self) -> str:
        return self._fresh("b")

    def place(self, label: str) -> None:
        """Falls through into the labelled block."""
        self._lines += [f"br label %{label}", f"{label}:"]

    def jump(self, label: str) -> None:
        self._lines += [f"br label %{label}", f"{self.label()}:"]

    def jump_if(self, condition: Value, label: str) -> None:
        if condition.known != 0:
            onward = self.label()
            self._lines += [f"br {condition}, label %{label}, label %{onward}", f"{onward}:"]

    def return_(self, result: Operand | None = None) -> None:
        self._lines += ["ret void" if result is None else f"ret {self.value(result, self.result)}", f"{self.label()}:"]

    def return_if(self, condition: Value, result: Operand | None = None) -> None:
        if condition.known != 0:
            with self.when(condition):
                self.return_(result)

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        end = self.label()
        self.jump_if(~condition, end)
        yield
        self.place(end)

    @contextmanager
    def repeat(self) -> Iterator[str]:
        """An endless loop. Yields the label to which to jump to leave it."""
        start, end = self.label(), self.label()
        self.place(start)
        yield end
        self.jump(start)
        self.place(end)

    @contextmanager
    def loop(self, start: Operand, stop: Operand, step: Operand = 1) -> Iterator[Value]:
        """Like `for index in range(start, stop, step)`, for a positive step."""
        first, last = self.value(start), self.value(stop)
        if (first < last).known and (first + step >= last).known:
            yield first
            return
        counter = self.variable(first)
        with self.when(first < last):
            body = self.label()
            self.place(body)
            index = counter.get()
            yield index
            following = index.binary("add nsw", step)
            counter.set(following)
            self.jump_if(following < last, body)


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
