"""Regions of several blocks, in which threads may branch apart.

The threads at the earliest block go first. Blocks that come from structured control flow lie in the order of the
source, so threads join again where they did there.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
from xdsl.dialects import cf
from xdsl.interpreter import PythonValues, Successor
from xdsl.ir import Block, Region, SSAValue

from xdsl_streamhal.data.elements import Array
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.interpreter.buffers import Window
from xdsl_streamhal.targets.simt.lockstep import LockstepMachine


def _used_elsewhere(block: Block) -> list[SSAValue]:
    results = (each for op in block.ops for each in op.results)
    return [each for each in results if any(use.operation.parent is not block for use in each.uses)]


class _Branching:
    def __init__(self, machine: LockstepMachine, region: Region, values: dict[SSAValue, Any]) -> None:
        self.machine, self.values, self.blocks = machine, values, list(region.blocks)
        self.lasting = {block: _used_elsewhere(block) for block in self.blocks}
        self.numbers = {block: number for number, block in enumerate(self.blocks)}
        self.everyone = machine.is_running
        self.places = np.where(self.everyone, 0, len(self.blocks))
        """The number of the block that each thread has come to."""

    def run(self, arguments: Sequence[Any]) -> PythonValues:
        self.values.update(zip(self.blocks[0].args, arguments, strict=False))
        results: PythonValues = ()
        while (number := self.places.min()) < len(self.blocks):
            here = self.places == number
            with nullcontext() if here.all() else self.machine.only_where(here):
                self._run_body(self.blocks[number], here)
                results = self._leave(self.blocks[number], here)
        return results

    def _set(self, names: Sequence[SSAValue], new: Sequence[Any], old: Sequence[Any], where: Array) -> None:
        """Threads that wait at another block keep what they have."""
        are_all = where[self.places < len(self.blocks)].all()
        for name, value, earlier in zip(names, new, old, strict=True):
            self.values[name] = value if are_all or earlier is None else self.machine.merge(where, value, earlier)

    def _run_body(self, block: Block, here: Array) -> None:
        names = [each for each in self.lasting[block] if not isinstance(self.values.get(each), Window)]
        old = [self.values.get(each) for each in names]
        self.machine.run_ops(op for op in block.ops if op is not block.last_op)
        self._set(names, self.machine.values_of(names), old, here)

    def _leave(self, block: Block, here: Array) -> PythonValues:
        machine, end = self.machine, block.last_op
        assert end is not None
        with machine.blaming(end):
            if isinstance(end, cf.ConditionalBranchOp) and np.ndim(machine.value_of(end.cond)):
                ways = list(self._ways(end, here))
            elif isinstance(transfer := machine.evaluate(end, machine.values_of(end.operands))[1], Successor):
                ways = [(transfer, here)]
            elif transfer and transfer.values and not np.array_equal(here, self.everyone):
                raise Fault("cannot return values from only some of the threads")
            else:
                self.places[here] = len(self.blocks)
                return transfer.values if transfer else ()
            for successor, where in ways:
                names = successor.block.args
                self._set(names, successor.args, [self.values.get(each) for each in names], where)
                self.places[where] = self.numbers[successor.block]
        return ()

    def _ways(self, op: cf.ConditionalBranchOp, here: Array) -> Iterator[tuple[Successor, Array]]:
        condition = self.machine.value_of(op.cond)
        if (taken := here & condition).any():
            yield Successor(op.then_block, self.machine.values_of(op.then_arguments)), taken
        if (others := here & ~condition).any():
            yield Successor(op.else_block, self.machine.values_of(op.else_arguments)), others


def run_blocks(
    machine: LockstepMachine, region: Region, values: dict[SSAValue, Any], args: Sequence[Any]
) -> PythonValues:
    return _Branching(machine, region, values).run(args)
