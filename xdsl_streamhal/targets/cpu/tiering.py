"""When a function is worth compiling. Loading LLVM and compiling take tenths of a second; most first calls do not.

A short run imports this module and `estimates`, but not the compiler.
"""

from __future__ import annotations

import math
import os
from collections import Counter
from enum import Enum
from typing import Any

from xdsl.interpreter import PythonValues
from xdsl.ir import Operation

from xdsl_streamhal.analysis.kernels import is_kernel
from xdsl_streamhal.analysis.resources.calls import Dispatch, callee_of, function_run_by
from xdsl_streamhal.codegen.cpu import Process
from xdsl_streamhal.diagnostics import CallError
from xdsl_streamhal.interpreter.state import buffers_in
from xdsl_streamhal.targets.cpu.estimates import interpreted_seconds
from xdsl_streamhal.upstream.constants import constant_integer

_COMPILE_SECONDS = 0.25
_COMPILE_SECONDS_PER_KERNEL = 0.04
_INTERPRETED_SECONDS_PER_OP = 4e-5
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
        self.is_hot = mode is Mode.ALWAYS
        self._calls = Counter[Operation]()
        self._seconds: dict[Operation, float] = {}
        self._judged_bytes: dict[Operation, int] = {}
        """The size of the largest buffer with which a function was found to be quick."""

    def is_called_often(self, function: Operation) -> bool:
        """Whether to compile even the way in from Python."""
        return self.is_hot and self._calls[function] > 1

    def note_call(self, function: Operation) -> None:
        """A program that Python calls again is likely to be called many more times."""
        self._calls[function] += 1
        self.is_hot |= self._calls[function] > 1 and self.mode is Mode.AUTO

    def note_interpreted(self, function: Operation, seconds: float) -> None:
        self._seconds[function] = self._seconds.get(function, 0.0) + seconds

    def wants_native(self, function: Operation, arguments: PythonValues) -> bool:
        if self.mode is Mode.NEVER:
            return False
        if self.is_hot:
            return True
        if self._seconds.get(function, 0.0) > _HOT_SECONDS:
            return True
        largest = max((len(buffer) for each in arguments for buffer in buffers_in(each)), default=0)
        if largest <= 2 * self._judged_bytes.get(function, -1):
            return False
        self._judged_bytes[function] = largest
        # A running function cannot be switched over, so one that may take long is compiled before it starts.
        is_long = _rounds(function) > _FEW_ROUNDS or _is_slow(function, largest // _USUAL_ELEMENT_BYTES)
        if is_long:
            self._seconds[function] = math.inf
        return is_long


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


def _is_slow(function: Operation, most_elements: int) -> bool:
    """Whether interpreting it once, with all that it launches, will take longer than compiling it."""
    seconds: dict[Operation, float] = {}

    def total(function: Operation) -> float:
        if function not in seconds:
            seconds[function] = 0.0  # For a function that calls itself.
            seconds[function] = sum(map(of_op, function.walk()))
        return seconds[function]

    def of_op(op: Operation) -> float:
        callee = function_run_by(op) if isinstance(op, Dispatch) or callee_of(op) else None
        return total(callee) if callee else interpreted_seconds(op, most_elements) + _INTERPRETED_SECONDS_PER_OP

    try:
        interpreted = total(function)
    except RecursionError:
        return False
    # A program that Python has loaded will be called again, so its kernels get compiled either way.
    kernels = sum(map(is_kernel, seconds.keys() - {function})) if Process.is_short_lived else 0
    return interpreted > _COMPILE_SECONDS + kernels * _COMPILE_SECONDS_PER_KERNEL
