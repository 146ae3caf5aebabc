"""All that a caller can see of a call."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from xdsl.dialects.builtin import IndexType, ModuleOp
from xdsl.interpreter import Interpreter, PythonValues
from xdsl.ir import Operation

from xdsl_streamhal.interpreter.elements import Array
from xdsl_streamhal.interpreter.faults import Fault
from xdsl_streamhal.interpreter.random_inputs import Draw
from xdsl_streamhal.interpreter.signatures import Kind
from xdsl_streamhal.program import Program


@dataclass(frozen=True)
class Call:
    function: str
    inputs: Sequence[Any]
    draw: Draw
    """How the inputs that were not given were made."""
    given: int
    """How many inputs were given."""


@dataclass
class Observation:
    """Arrays under the names by which a report knows them."""

    result_count: int
    results: dict[str, Array] = field(default_factory=dict)
    """What the function returned, and how its `check` ops ended."""
    arguments: dict[str, Array] = field(default_factory=dict)
    """The final contents of the arguments that are memory."""
    untouched: set[str] = field(default_factory=set)
    """The buffers among them that kept their contents. IREE may come to use these as scratch space."""

    @property
    def promised(self) -> dict[str, Array]:
        """What another form of the program must show too."""
        return self.results | {name: each for name, each in self.arguments.items() if name not in self.untouched}

    @property
    def shown(self) -> dict[str, Array]:
        return self.results | self.arguments


def has_state(module: ModuleOp) -> bool:
    """Whether one call can leave something behind for the next."""
    return any(op.name.endswith(".global") and op.properties["type"].name != "hal.device" for op in module.ops)


def _named(name: str, value: Any) -> Iterator[tuple[str, Array]]:
    if isinstance(value, list):
        yield f"the length of {name}", np.asarray(len(value))
        for index, item in enumerate(value):
            yield from _named(f"item {index} of {name}", item)
    else:
        yield name, np.asarray(value)


def observe(program: Program, call: Call) -> Observation:
    signature, inputs = program.signature(call.function), copy.deepcopy(call.inputs)
    checks = program.target.machine.check_results
    earlier_checks = len(checks)
    outputs = iter(program.outputs(call.function, *inputs))
    seen = Observation(sum(port.kind.is_data for port in signature.results))
    for index in range(seen.result_count):
        seen.results.update(_named(f"output {index}", next(outputs)))
    if len(checks) > earlier_checks:
        seen.results["the number of failed checks"] = np.asarray(sum(map(bool, checks[earlier_checks:])))
    for index, (port, before, after) in enumerate(zip(signature.inputs, call.inputs, inputs, strict=True)):
        name = f"argument {index} after the call"
        if port.kind is Kind.MEMORY:
            seen.arguments[name] = np.asarray(next(outputs))
        elif isinstance(after, np.ndarray):
            seen.arguments[name] = after
            if after.tobytes() == before.tobytes():
                seen.untouched.add(name)
    return seen


@dataclass
class Meter(Interpreter.Listener):
    """Measures a run, and ends one that goes on for too long or whose sizes get out of hand."""

    most_ops: float = np.inf
    most_index: float = np.inf
    ops: int = 0
    elements: int = 0
    largest_index: int = 0

    def did_interpret_op(self, op: Operation, results: PythonValues) -> None:
        self.ops += 1
        if self.ops > self.most_ops:
            raise Fault(f"the call does not end: it is still running after {self.most_ops:,.0f} ops")
        for result, value in zip(op.results, results, strict=False):
            if isinstance(value, np.ndarray):
                self.elements += value.size
            elif isinstance(result.type, IndexType) and isinstance(value, np.integer):
                self.largest_index = max(self.largest_index, abs(int(value)))
                if self.largest_index > self.most_index:
                    raise Fault(f"{value} is used as a size or an index")


@contextmanager
def listening(program: Program, listener: Interpreter.Listener) -> Iterator[None]:
    machine = program.target.machine
    outer = machine.listeners
    machine.listeners = (*outer, listener)
    try:
        yield
    finally:
        machine.listeners = outer
