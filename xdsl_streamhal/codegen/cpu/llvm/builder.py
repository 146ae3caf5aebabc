"""Writes LLVM IR as text, with structured control flow.

The text is the cache key of the object code, so writing it has to be quick and must not need LLVM itself. Every name
in it is made up here: nothing of the user's program appears but numbers.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from xdsl_streamhal.codegen.cpu.llvm.values import I1, I8, I32, I64, PTR, VOID, Operand, Type, Value, literal, wrapped


class Module:
    """One unit of compilation."""

    def __init__(self) -> None:
        self.functions: dict[str, Function] = {}
        self._declarations: dict[str, str] = {}
        self._globals: list[str] = []

    def function(self, name: str, result: Type, *parameters: Type, exported: bool = False) -> Function:
        self.functions[name] = Function(self, name, result, parameters, exported)
        return self.functions[name]

    def declare(self, name: str, signature: str) -> None:
        self._declarations.setdefault(name, signature)

    def constant_bytes(self, data: bytes) -> str:
        escaped = "\\" + data.hex("\\") if data else ""
        return self._global(f'constant [{len(data)} x i8] c"{escaped}"')

    def zeroed_words(self, count: int) -> str:
        return self._global(f"global [{count} x i64] zeroinitializer")

    def _global(self, definition: str) -> str:
        name = f"@data{len(self._globals)}"
        self._globals.append(f"{name} = internal {definition}, align 64")
        return name

    @property
    def imports(self) -> list[str]:
        return [name for name in self._declarations if name not in self.functions and not name.startswith("llvm.")]

    @property
    def exports(self) -> list[str]:
        return [name for name, function in self.functions.items() if function.exported]

    def __str__(self) -> str:
        declarations = [text for name, text in self._declarations.items() if name not in self.functions]
        return "\n".join([*self._globals, *declarations, *map(str, self.functions.values()), "!0 = !{i32 1}"])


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

    def __str__(self) -> str:
        linkage = "" if self.exported else "internal "
        parameters = ", ".join(map(str, self.parameters))
        header = f"define {linkage}{self.result} @{self.name}({parameters}) nounwind noinline {{"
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
