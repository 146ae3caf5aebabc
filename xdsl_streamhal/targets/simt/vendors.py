"""The subgroup instructions of AMD's and NVIDIA's GPUs, as IREE has them just before LLVM."""

from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import ArrayAttr, IntegerAttr
from xdsl.interpreter import InterpreterFunctions
from xdsl.ir import Operation

from xdsl_streamhal.data.elements import Array, element_of
from xdsl_streamhal.data.rounding import to_float
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.dialects import amdgpu, nvgpu, rocdl
from xdsl_streamhal.dialects.iree_gpu import INTRINSICS
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.interpreter.vectors import as_vector
from xdsl_streamhal.targets.simt.machine import SimtMachine
from xdsl_streamhal.targets.simt.matrices import check_all_lanes_take_part, register_places
from xdsl_streamhal.upstream.syntax import shape_of

_ROW = 16


def _multiplied(machine: SimtMachine, op: Operation, family: str, shape: str, registers: Sequence[Array]) -> Results:
    """`registers` are those of the three operands, in the order of the intrinsic's fragments."""
    lhs, rhs, total = (element_of(each).name.upper() for each in op.operand_types)
    name = f"{family}_{total}_{shape}_{lhs}" + f"_{rhs}" * (lhs != rhs)
    if (intrinsic := INTRINSICS.get(name)) is None:
        raise Fault(f"cannot run the matrix instruction {name}")
    if problem := machine.threads.shape.lack_for(intrinsic):
        raise Fault(problem)
    check_all_lanes_take_part(machine, op, intrinsic.lanes)
    element, places = (
        element_of(op.result_types[0]),
        [register_places(each, intrinsic.lanes) for each in intrinsic.fragments],
    )
    exact = np.int64 if element.kind == "integer" else np.float64
    left, right, addend = (
        held.reshape(-1, len(elements))[:, firsts].reshape(-1, *intrinsic.shape(at)).astype(exact)
        for at, (held, (elements, firsts)) in enumerate(zip(registers, places, strict=True))
    )
    sums = (addend + left @ right).reshape(len(addend), -1)[:, places[2][0]].reshape(-1, *shape_of(op.result_types[0]))
    return (element.wrap(sums) if exact is np.int64 else to_float(sums, element),)


def _source_lanes(op: amdgpu.DppOp, lanes: Array) -> Array:
    """Negative for a lane that has no source."""
    argument, column, start = op.permArgument, lanes % _ROW, lanes - lanes % _ROW
    shift = argument.value.data if isinstance(argument, IntegerAttr) else 0
    match op.kind.data:
        case "quad_perm" if isinstance(argument, ArrayAttr):
            return lanes - lanes % 4 + np.array([each.value.data for each in argument])[lanes % 4]
        case "row_mirror" | "row_half_mirror":
            return lanes ^ (15 if op.kind.data == "row_mirror" else 7)
        case "row_shl":
            return np.where(column + shift < _ROW, lanes + shift, -1)
        case "row_shr":
            return np.where(column >= shift, lanes - shift, -1)
        case "row_ror":
            return start + (column - shift) % _ROW
        case "row_bcast_15":
            return start - 1
        case "row_bcast_31":
            return np.where(lanes > 31, 31, -1)
        case kind:
            raise Fault(f"cannot run '{op.name}' of the kind {kind}")


@meanings
class VendorOps(InterpreterFunctions):
    def mfma(self, machine: SimtMachine, op: amdgpu.MfmaOp) -> Results:
        return _multiplied(machine, op, "MFMA", op.shape, [machine.per_thread(each) for each in op.operands])

    def mma_sync(self, machine: SimtMachine, op: nvgpu.MmaSyncOp) -> Results:
        lhs, rhs, total = map(machine.per_thread, op.operands)
        # The hardware counts the left operand's 8 x 8 blocks down its columns.
        by_rows = lhs.reshape(len(lhs), -1, 2, lhs.shape[-1]).swapaxes(1, 2)
        shape = "x".join(str(each.value.data) for each in op.mmaShape)
        return _multiplied(machine, op, "NV_MMA_SYNC", shape, [by_rows, rhs, total])

    def permute(self, machine: SimtMachine, op: amdgpu.DppOp) -> Results:
        threads, (old, values) = machine.threads, map(machine.per_thread, op.operands)
        lane = _source_lanes(op, threads.lanes)
        source = threads.ids - threads.lanes + lane
        is_running = machine.is_running
        has_source = (lane >= 0) & (source < threads.count) & is_running[source % threads.count]
        rows, banks = op.row_mask.value.data >> threads.lanes // _ROW, op.bank_mask.value.data >> threads.lanes // 4 % 4
        is_written = (rows & banks & 1).astype(np.bool_) & (has_source | bool(op.bound_ctrl.value.data))
        moved = np.where(as_vector(has_source, values.ndim - 1), values[source % threads.count], np.zeros_like(values))
        return (np.where(as_vector(is_written, values.ndim - 1), moved, old),)

    def read_lane(self, machine: SimtMachine, op: rocdl.ReadLaneOp) -> Results:
        threads, lane = machine.threads, machine.integer(op.lane)
        return (machine.per_thread(op.source)[(threads.ids - threads.lanes + lane) % threads.count],)

    def barrier(self, machine: SimtMachine, op: amdgpu.LdsBarrierOp) -> None:
        machine.memory.barrier(op, ["workgroup"])
