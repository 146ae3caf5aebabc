"""`scf.forall` on the workgroups of the grid, or on the subgroups, threads or lanes of one."""

from contextlib import nullcontext
from typing import Any

import numpy as np
from xdsl.interpreter import InterpreterFunctions

from xdsl_streamhal.analysis.gpu.foralls import ForallMapping, mapping_of
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.interpreter.ops.forall import Forall, Iterations, workgroups_of
from xdsl_streamhal.targets.simt.machine import SimtMachine
from xdsl_streamhal.targets.simt.threads import Threads
from xdsl_streamhal.upstream import scf


def _workers(threads: Threads, mapping: ForallMapping) -> list[tuple[Any, int]]:
    """Along each axis, the number that each thread goes by, and how many numbers there are."""
    shape, is_row = threads.shape, len(mapping.axes) == 1
    if mapping.level == "lane":
        return [(threads.lanes, shape.lanes), (0, 1), (0, 1)][: len(mapping.axes)]
    if is_row:
        return [(threads.ids, shape.threads) if mapping.level == "thread" else (threads.subgroups, shape.subgroups)]
    (x, width), *others = zip(threads.coordinates, shape.size, strict=True)
    lanes = shape.lanes if mapping.level == "subgroup" else 1
    if width % lanes:
        raise Fault(f"cannot map subgroups to x, y and z: the workgroup has {shape}")
    return [(x // lanes, width // lanes), *others]


@meanings
class MappedForall(InterpreterFunctions):
    def forall(self, machine: SimtMachine, op: scf.ForallOp) -> Results:
        if (mapping := mapping_of(op)) is None:
            return Forall().forall(machine, op)
        iterations = Iterations(machine, op, mapping)
        if mapping.level == "workgroup":
            machine.fit_grid([int(machine.shared_value(each, "the size of the grid")) for each in iterations.totals])
        is_grid = mapping.level == "workgroup"
        workers = workgroups_of(machine, mapping) if is_grid else _workers(machine.threads, mapping)
        for takes_part, indices in iterations.dealt_to(workers):
            if machine.any_active(takes_part):
                with nullcontext() if np.all(takes_part) else machine.only_where(takes_part):
                    machine.run_ssacfg_region(op.region, indices)
                if is_grid:
                    # The workgroup's next iteration, if it has one, may use its memory anew.
                    machine.memory.clock.fence(["workgroup"])
        return ()
