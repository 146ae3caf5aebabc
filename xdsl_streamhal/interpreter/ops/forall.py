"""`scf.forall`. Its iterations run one after another."""

import itertools

import numpy as np
from xdsl.interpreter import InterpreterFunctions, ReturnedValues
from xdsl.ir import SSAValue

from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.interpreter.shapes import array_slice, check_fits
from xdsl_streamhal.upstream import scf, tensor
from xdsl_streamhal.upstream.interpretation import implementations


@meanings
class Forall(InterpreterFunctions):
    def forall(self, machine: Machine, op: scf.ForallOp) -> Results:
        bounds = (
            [machine.integer(each) if isinstance(each, SSAValue) else each for each in part] for part in op.bounds
        )
        shared = tuple(np.array(output) for output in machine.values_of(op.outputs))
        for point in itertools.product(*itertools.starmap(range, zip(*bounds, strict=True))):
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
