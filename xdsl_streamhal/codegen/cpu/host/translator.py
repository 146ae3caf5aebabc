"""Turns a host function, with all that it calls, into one native function.

A value is a tuple of LLVM values, one for each of its slots. An op that has no rule, and one whose check fails, is a
*site*: native code passes its operands to the interpreter, which runs the op or raises its error.

Memory is counted by *holders*. Each place that gains a reference (an allocation, a loop's argument) has one, which
lets go when the place is reached again or the function ends. Every other value lives within some holder's time.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeAlias

from xdsl.ir import Attribute, Block, Operation, SSAValue

from xdsl_streamhal.codegen.cpu import Unsupported
from xdsl_streamhal.codegen.cpu.emit.arithmetic import from_word, to_word
from xdsl_streamhal.codegen.cpu.frontend.scalars import element_type
from xdsl_streamhal.codegen.cpu.host import marshal
from xdsl_streamhal.codegen.cpu.host.cells import Cells
from xdsl_streamhal.codegen.cpu.host.effects import Globals
from xdsl_streamhal.codegen.cpu.host.kinds import SlotKind, kind_of
from xdsl_streamhal.codegen.cpu.llvm.builder import Module, Value, Variable
from xdsl_streamhal.codegen.cpu.llvm.processor import Processor
from xdsl_streamhal.codegen.cpu.llvm.types import I32, I64, PTR
from xdsl_streamhal.codegen.cpu.runtime import memory, python
from xdsl_streamhal.codegen.cpu.runtime.abi import ENTRY, BufferSlot, ExitStatus
from xdsl_streamhal.interpreter.machine import Machine

Slots: TypeAlias = tuple[Value, ...]
Rule: TypeAlias = Callable[["Translator", Any], Sequence[Slots] | None]
"""`rule(translator, op)` gives the op's results."""

RULES: dict[str, Rule] = {}
CALLBACK_WORD = 0
_ROUNDS_PER_POLL = 4096


def translates(*op_names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(op_names, rule))
        return rule

    return register


def owner_of(value: Slots) -> Value:
    return value[BufferSlot.OWNER].cast("inttoptr", PTR)


class NativeCode(Protocol):
    entry: int
    environment_address: int


class Context(Protocol):
    """What the translator asks of the compiler."""

    machine: Machine
    processor: Processor
    overridden: set[str]
    globals: Globals | None
    cells: Cells

    def kernel(self, function: Operation) -> NativeCode | None: ...

    def covers(self, function: Operation) -> bool: ...


class Site(NamedTuple):
    op: Operation
    callers: tuple[Operation, ...]
    constants: tuple[int | None, ...]
    """The operands' slots. Native code passes only those that are None here."""
    must_raise: bool


@dataclass
class Translation:
    module: Module = field(default_factory=Module)
    environment: list[int] = field(default_factory=lambda: [0])
    sites: list[Site] = field(default_factory=list[Site])
    kept_alive: list[Any] = field(default_factory=list[Any])
    interprets: bool = False
    """Whether ops other than kernels go to the interpreter when nothing fails."""
    has_state: bool = False
    """Whether calls may meet in memory that they write."""
    stores_memory: bool = False
    """Whether it puts a buffer into a global."""
    launches: bool = False


class Translator:
    def __init__(self, context: Context) -> None:
        self.context, self.result = context, Translation()
        self.function = self.result.module.function(ENTRY, I32, PTR, PTR, exported=True)
        self.values: dict[SSAValue, Slots] = {}
        self.callers: list[Operation] = []
        self.op_count = 0
        self._slots, self._environment = self.function.parameters
        self._outgoing = Value(self.function, PTR, "%outgoing")
        self._outgoing_words = 1
        self._holders: list[Variable] = []
        self._status = self.function.variable(self.function.constant(ExitStatus.RAISED, I32))
        self._exit = self.function.label()
        self._rounds = self.function.zeroed_variable(I64)

    # The function's ends

    def arguments(self, types: Sequence[Attribute]) -> list[Slots]:
        return self.read(self._slots, types)

    def finish(self, results: Sequence[Slots], types: Sequence[Attribute]) -> Translation:
        for value, type in zip(results, types, strict=True):
            if kind_of(type).is_counted:
                memory.retain(owner_of(value))
        self.write(self._slots, [slot for value in results for slot in value])
        self._status.set(ExitStatus.DONE)
        self.function.place(self._exit)
        for holder in self._holders:
            memory.release(holder.get())
        self.function.return_(self._status.get())
        self.function.name_stack(self._outgoing, I64, self._outgoing_words)
        return self.result

    def read(self, address: Value, types: Sequence[Attribute]) -> list[Slots]:
        values, start = list[Slots](), 0
        for type in types:
            values.append(self.typed([address.word(start + each).load() for each in range(kind_of(type).slots)], type))
            start += len(values[-1])
        return values

    def write(self, address: Value, slots: Sequence[Value]) -> None:
        for place, slot in enumerate(slots):
            address.word(place).store(to_word(slot))

    # Values

    def typed(self, words: Sequence[Value], type: Attribute) -> Slots:
        return (from_word(words[0], element_type(type)),) if kind_of(type) is SlotKind.SCALAR else tuple(words)

    def scalar(self, value: SSAValue) -> Value:
        return self.values[value][0]

    def integer(self, value: SSAValue) -> Value:
        return self.scalar(value).resize(I64, signed=True)

    def all(self, values: Sequence[SSAValue]) -> list[Slots]:
        return [self.values[value] for value in values]

    def environment_word(self, word: int) -> Value:
        """A number, such as an address, that is no part of the code, so that the code can be cached."""
        self.result.environment.append(word)
        return self._environment.word(len(self.result.environment) - 1).load()

    def embed(self, value: Any, type: Attribute, flags: int = 0) -> Slots:
        """A value of the interpreter's that stays the same as long as the program lives."""
        words = [self.function.constant(word) for word in marshal.to_slots(value, type)]
        if kind_of(type).is_counted and value is not None:
            self.result.kept_alive.append(value)
            words[BufferSlot.DATA] = self.environment_word(words[BufferSlot.DATA].known or 0)
            words[BufferSlot.FLAGS] |= flags
        return self.typed(words, type)

    def holder(self) -> Variable:
        self._holders.append(self.function.zeroed_variable(PTR))
        return self._holders[-1]

    def hold(self, value: Slots) -> None:
        """Takes over a reference to the value's memory."""
        holder = self.holder()
        memory.release(holder.get())
        holder.set(owner_of(value))

    # Ops

    def run_ops(self, block: Block, arguments: Sequence[Slots]) -> Any:
        """Translates all ops but the terminator, which it returns."""
        self.values.update(zip(block.args, arguments, strict=True))
        *ops, terminator = block.ops
        self.op_count += len(ops)
        for op in ops:
            self.values.update(zip(op.results, self._translate(op) or (), strict=True))
        return terminator

    def _translate(self, op: Operation) -> Sequence[Slots] | None:
        if op.name in RULES and op.name not in self.context.overridden:
            return RULES[op.name](self, op)
        return self.leave_to_interpreter(op)

    def leave_to_interpreter(self, op: Operation) -> list[Slots]:
        if op.regions or any(kind_of(type) is SlotKind.FENCE for type in (*op.operand_types, *op.result_types)):
            raise Unsupported(f"'{op.name}' cannot be interpreted on its own")
        self.result.interprets = True
        return self.interpret(op)

    def interpret(self, op: Operation, must_raise: bool = False) -> list[Slots]:
        types = [] if must_raise else op.result_types
        slots = [to_word(slot) for value in self.all(op.operands) for slot in value]
        self.result.sites.append(Site(op, tuple(self.callers), tuple(slot.known for slot in slots), must_raise))
        outgoing = self.outgoing(
            [slot for slot in slots if slot.known is None], sum(kind_of(type).slots for type in types)
        )
        callback = self._environment.word(CALLBACK_WORD).load(PTR)
        self.leave_unless_done(python.call_back(callback, len(self.result.sites) - 1, outgoing))
        if must_raise:
            self.function.jump(self._exit)
        results = self.read(outgoing, types)
        for value, type in zip(results, types, strict=True):
            if kind_of(type).is_counted:
                self.hold(value)
        return results

    def outgoing(self, slots: Sequence[Value], room: int = 0) -> Value:
        """Memory that holds the slots for a call."""
        self._outgoing_words = max(self._outgoing_words, len(slots), room)
        self.write(self._outgoing, slots)
        return self._outgoing

    def require(self, op: Operation, condition: Value) -> None:
        """Where the condition fails, so does the op in the interpreter."""
        if not condition.known:
            with self.function.when(~condition):
                self.interpret(op, must_raise=True)

    def attempt(self, op: Operation, condition: Value, action: Callable[[], Value | None]) -> None:
        """For an op without results: the action if the condition holds. If not, or if it declines, the interpreter."""
        function, done, declined = self.function, self.function.label(), self.function.label()
        function.jump_if(~condition, declined)
        status = action()
        if status is not None:
            function.jump_if(status.equals(ExitStatus.RAISED), self._exit)
            function.jump_if(status.equals(ExitStatus.DECLINED), declined)
        function.jump(done)
        function.place(declined)
        if status is not None or not condition.known:
            self.interpret(op)
        function.place(done)

    def leave_unless_done(self, status: Value) -> None:
        self.function.jump_if(status.differs(ExitStatus.DONE), self._exit)

    def poll_signals(self) -> None:
        """For each round of a loop."""
        self._rounds.set(self._rounds.get() + 1)
        with self.function.when((self._rounds.get() % _ROUNDS_PER_POLL).equals(0)):
            self.leave_unless_done(python.poll_signals(self.function))
