"""`scf.forall`. Its iterations run one after another."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from xdsl.interpreter import InterpreterFunctions, ReturnedValues
from xdsl.ir import SSAValue

from xdsl_streamhal.analysis.gpu.foralls import ForallMapping, level_of, mapping_of
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.interpreter.shapes import array_slice, check_fits
from xdsl_streamhal.upstream import scf, tensor
from xdsl_streamhal.upstream.interpretation import implementations


class Iterations:
    """Those of a mapped loop. A bound, and a worker's number, may be an array with an entry per thread."""

    def __init__(self, machine: Machine, op: scf.ForallOp, mapping: ForallMapping) -> None:
        self._lower, upper, self._steps = (
            [machine.value_of(each) if isinstance(each, SSAValue) else np.int64(each) for each in part]
            for part in op.bounds
        )
        if any(machine.any_active(step <= 0) for step in self._steps):
            raise Fault("the loop's step is not positive")
        spans = zip(self._lower, upper, self._steps, strict=True)
        self._counts = [np.maximum(-((start - stop) // np.maximum(step, 1)), 0) for start, stop, step in spans]
        self._axes = mapping.axes
        self.totals = [math.prod((self._counts[loop] for loop in loops), start=np.int64(1)) for loops in mapping.axes]

    def dealt_to(self, workers: Sequence[tuple[Any, int]]) -> Iterator[tuple[Any, list[Any]]]:
        """For each round, whether a worker has an iteration, and its indices. An axis has so many numbered workers."""
        rounds = (range(0, int(np.max(total)), count) for total, (_, count) in zip(self.totals, workers, strict=True))
        for starts in itertools.product(*rounds):
            takes_part, indices = np.True_, list(self._lower)
            for start, (worker, _), total, loops in zip(starts, workers, self.totals, self._axes, strict=True):
                number = worker + np.int64(start)
                takes_part = takes_part & (number < total)
                for loop in loops:
                    number, digit = np.divmod(number, np.maximum(self._counts[loop], 1))
                    indices[loop] = indices[loop] + digit * self._steps[loop]
            yield takes_part, indices


def workgroups_of(machine: Machine, mapping: ForallMapping) -> list[tuple[int, int]]:
    (x, y, z), (width, height, depth) = machine.workgroup.id, machine.grid
    if len(mapping.axes) == 1:
        return [(x + width * (y + height * z), width * height * depth)]
    return [(x % width, width), (y % height, height), (z % depth, depth)]


@meanings
class Forall(InterpreterFunctions):
    def forall(self, machine: Machine, op: scf.ForallOp) -> Results:
        if max(machine.grid) > 1 and level_of(op) == "workgroup" and (mapping := mapping_of(op)):
            for takes_part, indices in Iterations(machine, op, mapping).dealt_to(workgroups_of(machine, mapping)):
                if takes_part:
                    machine.run_ssacfg_region(op.region, indices)
            return ()
        lower, upper, steps = (
            [machine.integer(each) if isinstance(each, SSAValue) else each for each in part] for part in op.bounds
        )
        if any(step <= 0 for step in steps):
            raise Fault("the loop's step is not positive")
        shared = tuple(np.array(output) for output in machine.values_of(op.outputs))
        for point in itertools.product(*map(range, lower, upper, steps)):
            machine.run_ssacfg_region(op.region, [*map(np.int64, point), *shared])
        return shared

    def in_parallel(self, machine: Machine, op: scf.InParallelOp) -> ReturnedValues:
        machine.run_ops(op.region.ops)
        return ReturnedValues(())


@meanings
class ParallelInsert(InterpreterFunctions):
    def insert(self, machine: Machine, op: tensor.ParallelInsertSliceOp) -> None:
        """The destination is the loop's own copy, and iterations write disjoint parts of it."""
        source, part = machine.value_of(op.source), array_slice(machine, op, machine.value_of(op.dest), op.source.type)
        check_fits(source.shape, part.shape)
        part[...] = source


IMPLEMENTATIONS = implementations(Forall()) | implementations(ParallelInsert())
