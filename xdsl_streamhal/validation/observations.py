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

from xdsl_streamhal.data.draws import Draw
from xdsl_streamhal.data.elements import Array
from xdsl_streamhal.data.host_arrays import donate
from xdsl_streamhal.diagnostics import Fault, UnsupportedError
from xdsl_streamhal.interpreter.signatures import Kind
from xdsl_streamhal.program import Program

_ELEMENTS_PER_OP = 2000
"""How many elements numpy handles in the time that the interpreter spends on an op."""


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
    values: dict[str, Array] = field(default_factory=dict)
    """The results, how the `check` ops ended, and the final contents of memrefs and of storage."""
    overwritten: dict[str, Array] = field(default_factory=dict)
    """What the program left in inputs that are values, as a caller who donates them sees it."""

    @property
    def shown(self) -> dict[str, Array]:
        return self.values | self.overwritten

    def owed_by(self, other: Observation) -> dict[str, Array]:
        """What another form of the program must show too.

        IREE uses inputs as scratch space in some phases only, so such writes count where both forms make them, or
        where they are all that the function does.
        """
        return self.values | {
            name: each for name, each in self.overwritten.items() if name in other.shown or not self.values
        }


def has_state(module: ModuleOp) -> bool:
    """Whether one call can leave something behind for the next."""
    types = (op.properties.get("type") for op in module.ops if op.name.endswith(".global"))
    return any(each is not None and each.name != "hal.device" for each in types)


def _named(name: str, value: Any) -> Iterator[tuple[str, Array]]:
    if isinstance(value, list):
        yield f"the length of {name}", np.asarray(len(value))
        for index, item in enumerate(value):
            yield from _named(f"item {index} of {name}", item)
    else:
        yield name, np.asarray(value)


def observe(program: Program, call: Call) -> Observation:
    signature, inputs = program.signature(call.function), copy.deepcopy(call.inputs)
    passed = [
        donate(each) if port.is_written and not port.is_storage else each
        for port, each in zip(signature.inputs, inputs, strict=False)
    ]
    checks = program.target.machine.check_results
    earlier_checks = len(checks)
    outputs = iter(program.outputs(call.function, *passed, *inputs[len(passed) :]))
    seen = Observation(sum(port.kind.is_data for port in signature.results))
    for index in range(seen.result_count):
        seen.values.update(_named(f"output {index}", next(outputs)))
    if len(checks) > earlier_checks:
        seen.values["the number of failed checks"] = np.asarray(sum(map(bool, checks[earlier_checks:])))
    for index, (port, before, after) in enumerate(zip(signature.inputs, call.inputs, inputs, strict=True)):
        name = f"written argument {index}"
        if port.kind is Kind.MEMORY:
            seen.values[name] = np.asarray(next(outputs))
        elif isinstance(after, np.ndarray) and port.is_storage:
            seen.values[name] = after
        elif isinstance(after, np.ndarray) and port.is_written and after.tobytes() != before.tobytes():
            seen.overwritten[name] = after
    return seen


class TooSlowError(UnsupportedError):
    """A run was given up, which says nothing of the program."""


@dataclass
class Meter(Interpreter.Listener):
    """Measures a run, and ends one that goes on for too long or whose sizes get out of hand."""

    most_ops: float = np.inf
    most_index: float = np.inf
    patience: float = np.inf
    """The ops after which a run that may well be right is given up."""
    ops: int = 0
    elements: int = 0
    largest_index: int = 0

    @property
    def effort(self) -> int:
        """The time that the run took, in ops."""
        return self.ops + self.elements // _ELEMENTS_PER_OP

    def did_interpret_op(self, op: Operation, results: PythonValues) -> None:
        self.ops += 1
        if self.ops > self.most_ops:
            raise Fault(f"the call does not end: it is still running after {self.most_ops:,.0f} ops")
        if self.ops > self.patience:
            raise TooSlowError("it takes too long to run op by op")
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
