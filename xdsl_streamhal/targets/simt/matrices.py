"""Matrix instructions, for which the lanes of a subgroup put their registers together."""

from functools import cache

import numpy as np
from xdsl.interpreter import InterpreterFunctions
from xdsl.ir import Operation

from xdsl_streamhal.data.elements import Array
from xdsl_streamhal.diagnostics import Fault, note_at
from xdsl_streamhal.dialects.iree_codegen import InnerTiledOp
from xdsl_streamhal.dialects.iree_gpu import Fragment
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.interpreter.ops.matrices import Matrices, intrinsic_of, multiplied
from xdsl_streamhal.targets.simt.machine import SimtMachine
from xdsl_streamhal.targets.simt.threads import in_ranges, of_workgroup
from xdsl_streamhal.upstream.syntax import shape_of


@cache
def register_places(fragment: Fragment, lanes: int) -> tuple[Array, Array]:
    """The element in each register of each lane in turn, and for each element the first register that has it."""
    held = np.array([each for lane in range(lanes) for each in fragment.held_by(lane)])
    elements = np.asarray(np.ravel_multi_index(tuple(held.T), fragment.layout.shape))
    return elements, np.unique(elements, return_index=True)[1]


def check_all_lanes_take_part(machine: SimtMachine, op: Operation, lanes: int) -> Array:
    """Gives whether each subgroup runs the op."""
    running = machine.is_running
    by_subgroup = running.reshape(-1, lanes)
    if (is_split := np.repeat(by_subgroup.any(axis=1) & ~by_subgroup.all(axis=1), lanes)).any():
        present = in_ranges(running & is_split) + of_workgroup(machine.workgroup.id, machine.grid)
        message = f"it is reached by {present}, but not by {in_ranges(~running & is_split)}"
        note = note_at(op.parent_op(), "it lies within this op")
        raise machine.hazard(op, f"divergent matrix instruction: all lanes must take part; {message}", note)
    machine.memory.note_sharing(op, running.nonzero()[0])
    return by_subgroup[:, 0]


@meanings
class LaneMatrices(InterpreterFunctions):
    def multiply(self, machine: SimtMachine, op: InnerTiledOp) -> Results:
        if not op.is_distributed:
            return Matrices().multiply(machine, op)
        intrinsic, tiles = intrinsic_of(op), []
        if problem := machine.threads.shape.lack_for(intrinsic):
            raise Fault(problem)
        lanes, is_running = intrinsic.lanes, check_all_lanes_take_part(machine, op, intrinsic.lanes)
        for at, (value, loops, fragment) in enumerate(zip(op.operands, op.loops, intrinsic.fragments, strict=True)):
            outer, (elements, firsts) = shape_of(value.type)[: len(loops)], register_places(fragment, lanes)
            held = machine.per_thread(value).reshape(-1, lanes, *outer, fragment.registers)
            held = np.moveaxis(held, 1, -2).reshape(len(held), *outer, -1)
            tile = held[..., firsts]
            if len(firsts) < len(elements) and tile[is_running][..., elements].tobytes() != held[is_running].tobytes():
                raise Fault(f"{intrinsic.name} needs the lanes that hold copies of operand #{at} to agree")
            tiles.append(tile.reshape(*tile.shape[:-1], *intrinsic.shape(at)))
        total = multiplied(op, tiles).reshape(*tiles[2].shape[: 1 + len(op.loops[2])], -1)
        held = total[..., register_places(intrinsic.fragments[2], lanes)[0].reshape(lanes, -1)]
        return (np.moveaxis(held, -2, 1).reshape(-1, *shape_of(op.outputs[0].type)),)
