"""When a function is worth compiling. Loading LLVM and compiling take tenths of a second; most first calls do not.

A short run imports this module and `estimates`, but not the compiler.
"""

from __future__ import annotations

import math
import os
from collections import Counter
from collections.abc import Iterable
from enum import Enum
from typing import Any

from xdsl.interpreter import PythonValues
from xdsl.ir import Operation

from xdsl_streamhal.diagnostics import CallError
from xdsl_streamhal.interpreter.buffers import Buffer
from xdsl_streamhal.interpreter.machine import is_kernel
from xdsl_streamhal.targets.cpu.estimates import interpreted_seconds
from xdsl_streamhal.upstream.constants import constant_integer

_COMPILE_SECONDS = 0.25
_COMPILE_SECONDS_PER_OP = 5e-4
_PATIENT_SECONDS = 2.0
_HOT_SECONDS = 0.05
_FEW_ROUNDS = 256
_USUAL_ELEMENT_BYTES = 4


class Mode(Enum):
    ALWAYS = "always"
    AUTO = "auto"
    NEVER = "never"

    @staticmethod
    def from_environment() -> Mode:
        chosen = os.environ.get("STREAMHAL_NATIVE") or "auto"
        if chosen not in (mode.value for mode in Mode):
            raise CallError(f"STREAMHAL_NATIVE is {chosen!r}, but must be 'always', 'auto' or 'never'")
        # The thread pool is built on POSIX threads.
        return Mode(chosen) if os.name == "posix" else Mode.NEVER


class Tiers:
    def __init__(self, mode: Mode) -> None:
        self.mode = mode
        self._is_hot = mode is Mode.ALWAYS
        self._calls = Counter[Operation]()
        self._seconds: dict[Operation, float] = {}
        self._judged_bytes: dict[Operation, int] = {}
        """The size of the largest buffer with which a function was found to be quick."""
        self._prices: dict[Operation, float] = {}

    def is_called_often(self, function: Operation) -> bool:
        """Whether to compile even the way in from Python."""
        return self._is_hot and self._calls[function] > 1 and not self._is_too_large(function)

    def note_call(self, function: Operation) -> None:
        """A program that Python calls again is likely to be called many more times."""
        self._calls[function] += 1
        self._is_hot |= self._calls[function] > 1 and self.mode is Mode.AUTO

    def note_interpreted(self, function: Operation, seconds: float) -> None:
        self._seconds[function] = self._seconds.get(function, 0.0) + seconds

    def wants_native(self, function: Operation, arguments: PythonValues) -> bool:
        if self.mode is Mode.NEVER or self._is_too_large(function):
            return False
        if self._is_hot:
            return True
        if self._seconds.get(function, 0.0) > _HOT_SECONDS:
            return True
        largest = max((len(each) for each in arguments if isinstance(each, Buffer)), default=0)
        if largest <= 2 * self._judged_bytes.get(function, -1):
            return False
        self._judged_bytes[function] = largest
        # A running function cannot be switched over, so one that may take long is compiled before it starts.
        is_long = _rounds(function) > _FEW_ROUNDS or (
            is_kernel(function) and is_slow(function.walk(), largest // _USUAL_ELEMENT_BYTES)
        )
        if is_long:
            self._seconds[function] = math.inf
        return is_long

    def _is_too_large(self, function: Operation) -> bool:
        """A function of thousands of ops is compiled only once interpreting it has taken as long as that will."""
        if self.mode is Mode.ALWAYS:
            return False
        if function not in self._prices:
            seconds = size_of(function) * _COMPILE_SECONDS_PER_OP
            self._prices[function] = seconds if seconds > _PATIENT_SECONDS and _rounds(function) <= _FEW_ROUNDS else 0.0
        return self._seconds.get(function, 0.0) < self._prices[function]


def size_of(function: Operation) -> int:
    return sum(1 for _ in function.walk())


def _rounds(op: Operation) -> float:
    """How often the most deeply looped op within this one runs, at most."""
    inside = 1.0
    for region in op.regions:
        seen = set[Any]()
        for block in region.blocks:
            seen.add(block)
            if block.last_op is not None and not seen.isdisjoint(block.last_op.successors):
                return math.inf
            inside = max([inside, *(_rounds(each) for each in block.ops if each.regions)])
    if op.name == "scf.for":
        start, stop, step = map(constant_integer, op.operands[:3])
        return inside * (stop - start) / step if start is not None and stop is not None and step else math.inf
    return math.inf if op.name == "scf.while" else inside


def is_slow(ops: Iterable[Operation], most_elements: int) -> bool:
    """Whether interpreting the ops once will take longer than compiling them."""
    return sum(interpreted_seconds(op, most_elements) for op in ops) > _COMPILE_SECONDS
