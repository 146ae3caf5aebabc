"""What each dispatch of a run loaded and stored."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
from xdsl.interpreter import Interpreter, PythonValues
from xdsl.ir import Operation, SSAValue

from xdsl_streamhal.analysis.kernels import is_kernel
from xdsl_streamhal.analysis.resources.calls import Dispatch
from xdsl_streamhal.analysis.slices import SlicingOp
from xdsl_streamhal.analysis.symbols import symbol_name
from xdsl_streamhal.data.elements import Array, Element
from xdsl_streamhal.interpreter.bindings import window_of
from xdsl_streamhal.interpreter.buffers import Buffer, Window
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.shapes import window_slice
from xdsl_streamhal.interpreter.snapshots import LOADS, STORES
from xdsl_streamhal.program import Program
from xdsl_streamhal.validation.observations import listening


@dataclass(frozen=True)
class Transferred:
    op: Operation
    values: Array
    whole: Window
    """The subspan or memref that the op names."""
    window: Window
    """The part of it that the op reaches."""

    @property
    def element(self) -> Element:
        return self.window.element


@dataclass
class Launch:
    dispatch: Operation
    kernel: Operation
    arguments: PythonValues
    workload: PythonValues
    loads: list[Transferred] = field(default_factory=list)
    stores: list[Transferred] = field(default_factory=list)
    overwritten: list[tuple[Window, Array]] = field(default_factory=list)
    """What the stores replaced, in order."""

    @property
    def name(self) -> str:
        return symbol_name(self.kernel) or "dispatch"


class LaunchRecorder(Interpreter.Listener):
    def __init__(self, machine: Machine, finished: Callable[[Launch], None]) -> None:
        self.machine = machine
        self.finished = finished
        self.launch: Launch | None = None
        self.workload: PythonValues = ()

    def _access(self, op: Operation, memory: SSAValue, tensor: SSAValue, values: Any) -> Transferred:
        whole = window_of(self.machine, memory, getattr(op, "source_dims", None) or getattr(op, "target_dims", ()))
        is_sliced = "static_offsets" in op.properties
        window = window_slice(self.machine, cast(SlicingOp, op), whole, tensor.type) if is_sliced else whole
        return Transferred(op, np.array(values), whole, window)

    def will_interpret_op(self, op: Operation, args: PythonValues) -> None:
        function, block = op.parent_op(), op.parent
        if function is None or block is None:
            return
        if isinstance(op, Dispatch):
            self.workload = self.machine.values_of(op.workload)
        is_first = op.prev_op is None and block.parent is function.regions[0]
        if self.launch is None and is_first and is_kernel(function) and self.machine.call_stack:
            arguments = self.machine.values_of(block.args) or tuple(self.machine.interface)
            self.launch = Launch(self.machine.call_stack[-1], function, arguments, self.workload)
        if self.launch is None:
            return
        if op.name in STORES and not op.results:
            self.launch.stores.append(store := self._access(op, op.operands[1], op.operands[0], args[0]))
            unwatched = replace(store.window, buffer=Buffer(store.window.buffer.data))
            self.launch.overwritten.append((unwatched, np.array(unwatched.read())))
        elif function is self.launch.kernel and op.name.endswith(".return"):
            self.finished(self.launch)
            self.launch = None

    def did_interpret_op(self, op: Operation, results: PythonValues) -> None:
        if self.launch is not None and op.name in LOADS:
            self.launch.loads.append(self._access(op, op.operands[0], op.results[0], results[0]))


def record_launches(
    program: Program, name: str, inputs: Sequence[Any], finished: Callable[[Launch], None]
) -> list[Any]:
    """Runs a function on a target that interprets its kernels, and gives its outputs."""
    with listening(program, LaunchRecorder(program.target.machine, finished)):
        return program.outputs(name, *inputs)
