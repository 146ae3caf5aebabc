"""`gpu`: what a workgroup that runs as one wide machine can ask. The ops of single threads need the target `simt`."""

import numpy as np
from xdsl.dialects import gpu
from xdsl.interpreter import InterpreterFunctions

from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.upstream.gpu import axis_of
from xdsl_streamhal.upstream.interpretation import implementations


@meanings
class Grid(InterpreterFunctions):
    def block_id(self, machine: Machine, op: gpu.BlockIdOp) -> Results:
        return (np.int64(machine.workgroup.id[axis_of(op)]),)

    def grid_size(self, machine: Machine, op: gpu.GridDimOp) -> Results:
        return (np.int64(machine.workgroup.count[axis_of(op)]),)

    def barrier(self, machine: Machine, op: gpu.BarrierOp) -> None:
        """One machine is always in step with itself."""


IMPLEMENTATIONS = implementations(Grid())
