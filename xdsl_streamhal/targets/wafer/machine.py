"""The state of a wafer: every op runs on all processing elements at once."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

from xdsl.interpreter import OpImplResult, PythonValues
from xdsl.ir import Operation, SSAValue

from xdsl_streamhal.analysis.resources.liveness import Liveness
from xdsl_streamhal.analysis.stencil.domains import Box
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.interpreter.machine import Machine


@dataclass
class Counters:
    """Totals over all PEs."""

    bytes_exchanged: int = 0
    bytes_copied: int = 0
    flops: int = 0


class WaferMachine(Machine):
    """Tensors and memrefs are `Local`s, fields are `Points`, and a scalar that differs between PEs is a 2-d array."""

    pe_grid: tuple[int, ...] = (1, 1)

    @cached_property
    def counters(self) -> Counters:
        return Counters()

    @cached_property
    def _dying(self) -> dict[Operation, list[SSAValue]]:
        return {}

    @property
    def elements(self) -> Box:
        """The PEs that compute. Those around them only hold the halo."""
        return Box((0, 0), self.pe_grid)

    @property
    def element_count(self) -> int:
        return math.prod(self.pe_grid)

    def evaluate(self, op: Operation, args: PythonValues) -> OpImplResult:
        result = super().evaluate(op, args)
        # A tensor is as large as a field here, so it is let go of after its last use.
        for value in self._last_used_by(op):
            self._values.pop(value, None)
        return result

    def _last_used_by(self, op: Operation) -> list[SSAValue]:
        if op not in self._dying and (block := op.parent):
            liveness = Liveness(block)
            self._dying.update({each: [] for each in block.ops})
            if block.next_block is None and block.prev_block is None:
                for value in (result for each in block.ops for result in each.results if result.type.name == "tensor"):
                    if user := liveness.last_user(value):
                        self._dying[user].append(value)
        return self._dying.get(op, [])

    def require_lockstep(self) -> None:
        if self.active is not None:
            raise Fault("this op runs on only some processing elements, which is not supported")
