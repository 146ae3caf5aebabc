"""What each dispatch of a run loaded and stored."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from xdsl.interpreter import Interpreter, PythonValues
from xdsl.ir import Operation

from xdsl_streamhal.analysis.symbols import symbol_name
from xdsl_streamhal.interpreter.elements import Array
from xdsl_streamhal.interpreter.machine import Machine, is_kernel
from xdsl_streamhal.interpreter.snapshots import LOADS, STORES
from xdsl_streamhal.program import Program
from xdsl_streamhal.validation.observations import listening


@dataclass
class Launch:
    dispatch: Operation
    kernel: Operation
    arguments: PythonValues
    loads: list[tuple[Operation, Array]] = field(default_factory=list)
    stores: list[tuple[Operation, Array]] = field(default_factory=list)

    @property
    def name(self) -> str:
        return symbol_name(self.kernel)


class _Recorder(Interpreter.Listener):
    def __init__(self, machine: Machine, finished: Callable[[Launch], None]) -> None:
        self.machine = machine
        self.finished = finished
        self.launch: Launch | None = None

    def will_interpret_op(self, op: Operation, args: PythonValues) -> None:
        function, block = op.parent_op(), op.parent
        if function is None or block is None:
            return
        if self.launch is None and op.prev_op is None and is_kernel(function) and self.machine.call_stack:
            self.launch = Launch(self.machine.call_stack[-1], function, self.machine.values_of(block.args))
        if self.launch is None:
            return
        if op.name in STORES and not op.results:
            self.launch.stores.append((op, np.array(args[0])))
        elif function is self.launch.kernel and op.name.endswith(".return"):
            self.finished(self.launch)
            self.launch = None

    def did_interpret_op(self, op: Operation, results: PythonValues) -> None:
        if self.launch is not None and op.name in LOADS:
            self.launch.loads.append((op, np.array(results[0])))


def record_launches(
    program: Program, name: str, inputs: Sequence[Any], finished: Callable[[Launch], None]
) -> list[Any]:
    """Runs a function on a target that interprets its kernels, and gives its outputs."""
    with listening(program, _Recorder(program.target.machine, finished)):
        return program.outputs(name, *inputs)
