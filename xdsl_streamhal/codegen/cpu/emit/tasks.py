"""A task: the function that runs a range of a stage's items of work on one thread."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from xdsl_streamhal.codegen.abi import ExitStatus
from xdsl_streamhal.codegen.cpu.emit import lookups, reductions
from xdsl_streamhal.codegen.cpu.emit.evaluator import Evaluator, Point
from xdsl_streamhal.codegen.cpu.emit.interrupts import Watch
from xdsl_streamhal.codegen.cpu.kernel.expressions import Expr, index
from xdsl_streamhal.codegen.cpu.kernel.program import Array
from xdsl_streamhal.codegen.cpu.llvm.builder import Module, Value
from xdsl_streamhal.codegen.cpu.llvm.processor import Processor
from xdsl_streamhal.codegen.cpu.llvm.types import I32, I64, PTR
from xdsl_streamhal.codegen.cpu.runtime.threads import SCRATCH_HEADER_BYTES

# The words of the frame that a kernel passes to its tasks. The arrays' addresses follow.
FRAME_SLOTS, FRAME_PACKED, FRAME_PACK_ONLY, FRAME_ARRAYS = range(4)


class _TaskEvaluator(Evaluator):
    """Adds what only the loops of a task contain."""

    def _emit(self, expr: Expr, point: Point) -> Value | list[Value]:
        if expr.op in ("lookup", "windows", "pixels"):
            return lookups.emit(self, expr, point)
        return reductions.emit_fold(self, expr, point) if expr.op == "fold" else super()._emit(expr, point)


class Task:
    def __init__(self, module: Module, processor: Processor, arrays: Sequence[Array]) -> None:
        self.function = module.function(f"task{len(module.functions)}", I32, PTR, I64, I64, PTR)
        self.frame, self._begin, self._end, self.scratch = self.function.parameters
        self.evaluator = _TaskEvaluator(self.function, processor, self.frame.word(FRAME_SLOTS).load(PTR))
        self.evaluator.watch = Watch(self.scratch)
        for place, array in enumerate(arrays, FRAME_ARRAYS):
            self.evaluator.pointers[array] = self.frame.word(place).load(PTR)
        self.scratch_bytes = index(0)

    def reserve(self, array: Array) -> Value:
        """Puts an array into the thread's scratch memory."""
        self.evaluator.pointers[array] = self.scratch.offset(
            self.evaluator.value(self.scratch_bytes + SCRATCH_HEADER_BYTES)
        )
        self.scratch_bytes += (array.byte_length + 63) // 64 * 64
        return self.evaluator.pointers[array]

    @contextmanager
    def items(self) -> Iterator[Value]:
        with self.function.loop(self._begin, self._end) as item, self.evaluator.scope():
            yield item
        self.function.return_(self.evaluator.faulted.select(ExitStatus.DECLINED, ExitStatus.DONE).resize(I32))


@dataclass(frozen=True)
class Job:
    """A task, and what its kernel needs to know to run it."""

    task: Task
    items: Expr
    work: Expr
    packing: Packing | None = None


@dataclass(frozen=True)
class Packing:
    """An operand that the task can read ready packed, and can pack whole when the frame tells it to."""

    sources: Sequence[Array]
    byte_length: Expr
    items: Expr


def digits(number: Value, radices: Sequence[Value]) -> list[Value]:
    """The number in a mixed base, most significant digit first."""
    found: list[Value] = []
    for radix in reversed(radices[1:]):
        quotient = number // radix
        found.append(number - quotient * radix)
        number = quotient
    return [number, *reversed(found)] if radices else []
