"""Turns a host function, with all that it calls, into one native function.

A value is a tuple of LLVM values, one for each of its slots. An op that has no rule, and one whose check fails, is a
*site*: native code passes its operands to a hook, which runs the op or fails with its error.

Memory is counted by *holders*. Each place that gains a reference (an allocation, a loop's argument) has one, which
lets go when the place is reached again or the function ends. Every other value lives within some holder's time.
The holders are an array: as variables, each would cost LLVM a phi operand for every way out of the function.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Protocol, TypeAlias

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, Operation, SSAValue

from xdsl_streamhal.analysis.resources.memory_flow import MemoryFlow
from xdsl_streamhal.codegen.abi import ENTRY, WORD_BYTES, BufferSlot, ExitStatus, SlotKind
from xdsl_streamhal.codegen.artifact import GlobalUse, Reference, Referent, SiteKind
from xdsl_streamhal.codegen.cpu import Unsupported
from xdsl_streamhal.codegen.cpu.addresses import Address, Provenance
from xdsl_streamhal.codegen.cpu.emit.arithmetic import from_word, to_word
from xdsl_streamhal.codegen.cpu.frontend.scalars import element_type
from xdsl_streamhal.codegen.cpu.host.kinds import kind_of
from xdsl_streamhal.codegen.cpu.llvm.builder import Value
from xdsl_streamhal.codegen.cpu.llvm.processor import Processor
from xdsl_streamhal.codegen.cpu.llvm.types import I32, I64, PTR
from xdsl_streamhal.codegen.cpu.runtime import hooks, memory
from xdsl_streamhal.codegen.cpu.translation import SiteOrigin, Translation
from xdsl_streamhal.data.elements import Array
from xdsl_streamhal.rules import RuleTable

Slots: TypeAlias = tuple[Value, ...]
Rule: TypeAlias = Callable[["Translator", Any], Sequence[Slots] | None]
"""`rule(translator, op)` gives the op's results."""

RULES = RuleTable[Rule]()
_ROUNDS_PER_POLL = 4096


def owner_of(value: Slots) -> Value:
    return value[BufferSlot.OWNER].cast("inttoptr", PTR)


class Context(Protocol):
    """What the translator asks of the compiler."""

    module: ModuleOp
    processor: Processor
    memory_flow: MemoryFlow
    overridden: Collection[str]
    has_interpreter: bool
    counts_launches: bool
    needs_static_sizes: bool

    @cached_property
    def globals(self) -> dict[str, GlobalUse]: ...

    def kernel(self, function: Operation, arguments: Sequence[Slots] = ()) -> str | None:
        """With the arguments of a launch, it may give a form of the kernel that suits them."""
        ...

    def covers(self, function: Operation) -> bool: ...

    def known_global(self, name: str) -> Array | int | None:
        """The bytes or the bits, if they are known now and never change."""
        ...

    def known_slots(self, function: Operation, place: int) -> Mapping[int, int]:
        """Those of an argument that are the same in every call."""
        ...

    def constant(self, op: Operation, contents: Callable[[], Array]) -> tuple[str, int]:
        """The name and the size of the bytes that the op holds."""
        ...


class Translator:
    def __init__(self, context: Context, is_startup: bool, varying: set[tuple[int, int, int]] | None = None) -> None:
        """`varying` collects the slots that change around a loop. Without it, all are taken to."""
        self.varying, self.merge_numbers = varying, itertools.count()
        self.context, self.is_startup, self.result = context, is_startup, Translation()
        self._words: dict[Reference, int] = {}
        self.function = self.result.module.function(ENTRY, I32, PTR, PTR, exported=True)
        self.function.is_glue = True
        self.values: dict[SSAValue, Slots] = {}
        self.callers: list[Operation] = []
        self.op_count = 0
        self._slots, self._environment = self.function.parameters
        self._outgoing = Value(self.function, PTR, "%outgoing")
        self._outgoing_words = 1
        self._holders, self._holder_count = Value(self.function, PTR, "%holders"), 0
        self.loop_depth = 0
        self._status = self.function.variable(self.function.constant(ExitStatus.RAISED, I32))
        self._exit = self.function.label()
        self._rounds = self.function.zeroed_variable(I64)
        self._opening, self._body = self.function.label(), self.function.label()
        self.function.jump(self._opening)
        self.function.place(self._body)

    # The function's ends

    def arguments(self, function: Operation, types: Sequence[Attribute]) -> list[Slots]:
        values = list[Slots]()
        for place, (slots, type) in enumerate(zip(self.read(self._slots, types), types, strict=True)):
            known = self.context.known_slots(function, place)
            slots = [slot.like(known.get(at, slot)) for at, slot in enumerate(slots)]
            values.append((Address(slots[0], Provenance()), *slots[1:]) if kind_of(type).is_counted else tuple(slots))
        self.result.glue.arguments = values
        return values

    def finish(self, results: Sequence[Slots], types: Sequence[Attribute]) -> Translation:
        for value, type in zip(results, types, strict=True):
            if kind_of(type).is_counted:
                memory.retain(owner_of(value))
        self.write(self._slots, [slot for value in results for slot in value])
        self._status.set(ExitStatus.DONE)
        glue = self.result.glue
        glue.results, glue.carriers = results, self._holder_count - len(glue.allocations)
        self.function.place(self._exit)
        with self.function.loop(0, self._holder_count) as place:
            memory.release(self._holders.word(place).load(PTR))
        self.function.return_(self._status.get())
        self.function.place(self._opening)
        self.function.set_bytes(self._holders, 0, self._holder_count * WORD_BYTES)
        self.function.jump(self._body)
        self.function.name_stack(self._holders, I64, self._holder_count)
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

    def address_of(self, referent: Referent, name: str = "") -> Value:
        """A word of the environment, which the loader fills. So the code holds no address."""
        reference = Reference(referent, name)
        if reference not in self._words:
            self._words[reference] = len(self.result.environment)
            self.result.environment.append(reference)
        return self._environment.word(self._words[reference]).load(PTR)

    @property
    def runtime(self) -> Value:
        return self.address_of(Referent.RUNTIME)

    def literal(self, words: Sequence[int], type: Attribute) -> Slots:
        return self.typed([self.function.constant(word) for word in words], type)

    def holder(self) -> Value:
        """The address of a new one."""
        self._holder_count += 1
        return self._holders.word(self._holder_count - 1)

    def empty_holder(self) -> Value:
        """A new one, which here lets go of what it got the last time round."""
        holder = self.holder()
        if self.loop_depth:
            memory.release(holder.load(PTR))
        return holder

    @contextmanager
    def looping(self, may_repeat: bool = True) -> Iterator[None]:
        self.loop_depth += may_repeat
        yield
        self.loop_depth -= may_repeat

    def hold(self, value: Slots) -> None:
        """Takes over a reference to the value's memory."""
        self.empty_holder().store(owner_of(value))

    # Ops

    def run_ops(self, block: Block, arguments: Sequence[Slots]) -> Operation:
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
        return self.site(op, SiteKind.OP, "needs the interpreter")

    def site(self, op: Operation, kind: SiteKind, problem: str) -> list[Slots]:
        """Hands the op to the hook, and gives its results. The problem goes on from the op's name."""
        types = [] if kind is SiteKind.FAULT else op.result_types
        operands = self.all(op.operands) if self.context.has_interpreter else ()
        slots = [to_word(slot) for value in operands for slot in value]
        known = tuple(slot.known for slot in slots) if self.context.has_interpreter else None
        self.result.sites.append(SiteOrigin(op, tuple(self.callers), kind, problem, known))
        outgoing = self.outgoing(
            [slot for slot in slots if slot.known is None], sum(kind_of(type).slots for type in types)
        )
        context = self.address_of(Referent.CONTEXT)
        self.leave_unless_done(hooks.reach_site(context, len(self.result.sites) - 1, outgoing))
        if kind is SiteKind.FAULT:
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

    def require(self, op: Operation, condition: Value, problem: str) -> None:
        """Where the condition fails, so does the op in the interpreter."""
        if not condition.known:
            with self.function.when(~condition):
                self.site(op, SiteKind.FAULT, problem)

    def attempt(self, op: Operation, condition: Value, problem: str, action: Callable[[], Value | None]) -> None:
        """For an op without results: the action if the condition holds. If not, or if it declines, a site."""
        function, done, declined = self.function, self.function.label(), self.function.label()
        function.jump_if(~condition, declined)
        status = action()
        if status is not None:
            function.jump_if(status.equals(ExitStatus.RAISED), self._exit)
            function.jump_if(status.equals(ExitStatus.DECLINED), declined)
        function.jump(done)
        function.place(declined)
        if status is not None or not condition.known:
            self.site(op, SiteKind.DECLINED, problem)
        function.place(done)

    def leave_unless_done(self, status: Value) -> None:
        self.function.jump_if(status.differs(ExitStatus.DONE), self._exit)

    def poll(self) -> None:
        """For each round of a loop."""
        self._rounds.set(self._rounds.get() + 1)
        with self.function.when((self._rounds.get() % _ROUNDS_PER_POLL).equals(0)):
            self.leave_unless_done(hooks.poll(self.function))
