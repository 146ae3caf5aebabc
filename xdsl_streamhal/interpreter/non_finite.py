"""Stops a run at the first op that makes a NaN or an infinity, rather than handing one on."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cache, reduce
from typing import Any

import numpy as np
from xdsl.dialects.builtin import TensorType
from xdsl.interpreter import Interpreter, PythonValues
from xdsl.ir import Operation, OpResult, SSAValue

from xdsl_streamhal.data.elements import Array, element_of_dtype
from xdsl_streamhal.data.notation import format_array
from xdsl_streamhal.diagnostics import CallError, Fault
from xdsl_streamhal.interpreter.buffers import Window
from xdsl_streamhal.interpreter.machine import Machine

STOPS = ("nan", "nonfinite")

_ELEMENTWISE = ("arith.", "math.", "complex.", "varith.", "vector.fma")
_CONSTANTS = ("arith.constant", "complex.constant", "arith.bitcast")
_PLACING_BITS = (*_CONSTANTS, "arith.select")
_ON_WHOLE_OPERANDS = ("linalg.", "iree_linalg_ext.", "fusion.")
_COMBINING = ("contract", "reduc", "outerproduct", "scan", "mma", "mfma", "inner_tiled", "ukernel")


@cache
def _combines(name: str) -> bool:
    """Whether such an op may compute without running other ops: sums and products are left to numpy."""
    return name.startswith(_ON_WHOLE_OPERANDS) or any(each in name for each in _COMBINING)


def _floats(values: Iterable[Any]) -> list[Array]:
    arrays = (np.asarray(each) for each in values if isinstance(each, np.ndarray | np.generic))
    return [each for each in arrays if (element := element_of_dtype(each.dtype)) and element.kind != "integer"]


def _is_not_finite(values: Array) -> Array:
    return ~np.isfinite(values)


class NonFiniteWatch(Interpreter.Listener):
    def __init__(self, machine: Machine, stop: str) -> None:
        if stop not in STOPS:
            raise CallError(f"cannot stop at '{stop}'; the choices are {' and '.join(STOPS)}")
        self._machine = machine
        self._kinds: list[tuple[str, Callable[[Array], Array], Callable[[Array], Array]]] = [
            ("a NaN", np.isnan, np.isnan),
            *[("an infinity", np.isinf, _is_not_finite)] * (stop == "nonfinite"),
        ]
        """What is looked for in results, and what excuses it in operands."""
        self._given: dict[Operation, Sequence[Any]] = {}

    def will_interpret_op(self, op: Operation, args: PythonValues) -> None:
        if op.name.startswith(_ELEMENTWISE):
            self._given[op] = args
        elif _combines(op.name):
            self._given[op] = [*args, *map(np.array, _memory_of(op, args))]

    def did_interpret_op(self, op: Operation, results: PythonValues) -> None:
        if (given := self._given.pop(op, None)) is None or op.name in _PLACING_BITS:
            return
        for result in _floats([*results, *_memory_of(op, given)]):
            for what, is_one, is_excuse in self._kinds:
                if not (found := is_one(result)).any():
                    continue
                if op.name.startswith(_ELEMENTWISE):
                    self._check_elements(op, what, found, given, is_excuse)
                elif not any(is_excuse(each).any() for each in _floats([*given, *self._seen_in(op)])):
                    raise Fault(f"'{op.name}' makes {what}{_position(found)}")

    def _seen_in(self, op: Operation) -> list[Any]:
        """What its body takes from outside, and its constants, such as the infinity of a mask."""
        used = self._machine.values_used_in(op).items() if op.regions else ()
        return [value for name, value in used if _is_constant(name) or not op.is_ancestor(name.owner)]

    def _check_elements(
        self, op: Operation, what: str, found: Array, given: Sequence[Any], is_excuse: Callable[[Array], Array]
    ) -> None:
        found = reduce(lambda left, each: left & ~is_excuse(each), _floats(given), found)
        is_tensor = isinstance(op.results[0].type, TensorType)
        if (active := self._machine.active) is not None and not is_tensor:
            # The lanes of a vector come after the threads.
            found = found & np.reshape(active, np.shape(active) + (1,) * (np.ndim(found) - np.ndim(active)))
        if found.any():
            at = np.unravel_index(np.argmax(found), found.shape)
            operands = " and ".join(format_array(np.broadcast_to(each, found.shape)[(*at, ...)]) for each in given)
            raise Fault(f"'{op.name}' makes {what} from {operands}{_position(found) * is_tensor}")


def _is_constant(value: SSAValue) -> bool:
    return isinstance(value, OpResult) and value.op.name in _CONSTANTS


def _memory_of(op: Operation, args: Sequence[Any]) -> list[Array]:
    return [each.read() for each in args if isinstance(each, Window) and op.name.startswith(_ON_WHOLE_OPERANDS)]


def _position(found: Array) -> str:
    first = [*map(int, np.unravel_index(np.argmax(found), found.shape))]
    return f" at {first}, in {np.count_nonzero(found)} of {found.size} elements" if found.ndim else ""
