"""The ops whose meaning depends on the thread that runs them."""

from dataclasses import replace
from typing import Any

import numpy as np
from xdsl.dialects import arith, gpu, memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, VectorType
from xdsl.interpreter import InterpreterFunctions
from xdsl.ir import Operation

from xdsl_streamhal.analysis.slices import kept_dimensions
from xdsl_streamhal.data.elements import element_of
from xdsl_streamhal.diagnostics import Fault, note_at
from xdsl_streamhal.dialects import hal
from xdsl_streamhal.dialects.iree_linalg_ext import MapStoreOp
from xdsl_streamhal.interpreter.buffers import Window
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.interpreter.ops.memref import MemRefs
from xdsl_streamhal.interpreter.ops.vector_memory import VectorAccess
from xdsl_streamhal.interpreter.shapes import runtime_shape
from xdsl_streamhal.interpreter.vectors import as_vector, neutral, rank_of, reduced
from xdsl_streamhal.targets.simt.machine import SimtMachine
from xdsl_streamhal.targets.simt.memory import CheckedAllocation
from xdsl_streamhal.targets.simt.threads import in_ranges, of_workgroup
from xdsl_streamhal.upstream import gpu as more_gpu


@meanings
class ThreadOps(InterpreterFunctions):
    def thread_id(self, machine: SimtMachine, op: gpu.ThreadIdOp) -> Results:
        return (machine.threads.coordinates[more_gpu.axis_of(op)],)

    def global_id(self, machine: SimtMachine, op: gpu.GlobalIdOp) -> Results:
        axis, threads = more_gpu.axis_of(op), machine.threads
        return (machine.workgroup.id[axis] * threads.shape.size[axis] + threads.coordinates[axis],)

    def workgroup_size(self, machine: SimtMachine, op: gpu.BlockDimOp | hal.InterfaceWorkgroupSizeOp) -> Results:
        axis = more_gpu.axis_of(op) if isinstance(op, gpu.BlockDimOp) else op.dimension.value.data
        return (np.int64(machine.threads.shape.size[axis]),)

    def lane_id(self, machine: SimtMachine, op: gpu.LaneIdOp) -> Results:
        return (machine.threads.lanes,)

    def subgroup_id(self, machine: SimtMachine, op: gpu.SubgroupIdOp) -> Results:
        return (machine.threads.subgroups,)

    def subgroup_size(self, machine: SimtMachine, op: gpu.SubgroupSizeOp) -> Results:
        return (np.int64(machine.threads.shape.subgroup_size),)

    def subgroup_count(self, machine: SimtMachine, op: gpu.NumSubgroupsOp) -> Results:
        return (np.int64(machine.threads.shape.subgroups),)

    def barrier(self, machine: SimtMachine, op: gpu.BarrierOp) -> None:
        if (scope := more_gpu.barrier_scope(op)) != "workgroup":
            raise Fault(f"cannot run a barrier with the scope '{scope}'")
        if machine.active is not None and not machine.active.all():
            present = in_ranges(machine.active) + of_workgroup(machine.workgroup.id, machine.grid)
            message = f"divergent barrier: it is reached by {present}, but not by {in_ranges(~machine.active)}"
            raise machine.hazard(op, message, note_at(op.parent_op(), "it lies within this op"))
        machine.memory.barrier(op, more_gpu.fenced_spaces(op))

    def subgroup_reduce(self, machine: SimtMachine, op: more_gpu.SubgroupReduceOp) -> Results:
        threads, kind, values = machine.threads, str(op.op.data), machine.per_thread(op.value)
        size, stride = op.cluster(threads.shape.subgroup_size)
        if size * stride > threads.shape.subgroup_size:
            raise Fault(f"the cluster spans {size * stride} lanes, but a subgroup has {threads.shape.subgroup_size}")
        nothing = neutral(kind, op.value.type)
        if machine.active is not None:
            values = np.where(as_vector(machine.active, values.ndim - 1), values, nothing)
        if missing := -threads.count % (size * stride):
            values = np.concatenate((values, np.full((missing, *values.shape[1:]), nothing)))
        totals = reduced(kind, op.value.type, values.reshape(-1, size, stride, *values.shape[1:]), [1])
        return (np.repeat(totals[:, None], size, axis=1).reshape(values.shape)[: threads.count],)

    def shuffle(self, machine: SimtMachine, op: more_gpu.ShuffleOp) -> Results:
        threads, (offset, width) = machine.threads, machine.values_of((op.offset, op.width))
        lanes = threads.lanes
        wanted = {"xor": lanes ^ offset, "up": lanes - offset, "down": lanes + offset, "idx": offset + 0 * lanes}
        lane = wanted[op.mode.data]
        is_valid = (lane >= 0) & (lane < np.minimum(width, threads.shape.subgroup_size))
        source = np.where(is_valid, threads.ids - lanes + lane, threads.ids)
        is_running = machine.is_running
        is_absent = is_running & ((source >= threads.count) | ~is_running[source % threads.count])
        if is_absent.any():
            first = is_absent.argmax()
            message = f"{machine.thread_name(first)} takes a value from lane {lane[first]}, which does not get here"
            raise machine.hazard(op, f"uninitialized read: {message}")
        return machine.per_thread(op.value)[source % threads.count], is_valid

    def ballot(self, machine: SimtMachine, op: more_gpu.BallotOp) -> Results:
        threads, element = machine.threads, element_of(op.result.type)
        if element.bits < threads.shape.lanes:
            raise Fault(f"{op.result.type} has no bit for each of the {threads.shape.lanes} lanes")
        votes = machine.per_thread(op.predicate) & machine.is_running
        ballots = np.zeros(threads.shape.subgroups, np.int64)
        np.bitwise_or.at(ballots, threads.subgroups, votes.astype(np.int64) << threads.lanes)
        return (element.wrap(ballots[threads.subgroups]),)

    def select(self, machine: SimtMachine, op: arith.SelectOp) -> Results:
        condition, if_true, if_false = machine.values_of(op.operands)
        if condition.ndim == 0:
            return (if_true if condition else if_false,)
        return ((np.where if rank_of(op.cond) else machine.merge)(condition, if_true, if_false),)


def _fresh_memory(machine: SimtMachine, op: Operation, site: Operation, sizes: Any) -> Window:
    """Memory without values: the workgroup's for `site`, or each thread's own."""
    result = op.results[0]
    is_shared = more_gpu.is_workgroup_memory(result.type)
    element, shape = element_of(result.type), runtime_shape(machine, result.type, sizes)
    allocation = machine.workgroup_memory.get(site)
    if allocation is None or allocation.window.shape != shape:
        copies = machine.new_window(element, (1 if is_shared else machine.threads.count, *shape))
        name = f"%{result.name_hint}" if result.name_hint else "the buffer"
        window = Window.dense(copies.buffer, element, shape)
        allocation = machine.memory.track(CheckedAllocation(name, window, "workgroup" if is_shared else "private", op))
        if is_shared:
            machine.workgroup_memory[site] = allocation
    if allocation.is_written is None or site is op:
        allocation.is_written = np.zeros(allocation.data.size // allocation.unit, np.bool_)
        allocation.has_freed = None
    return allocation.window


@meanings
class ThreadMemory(InterpreterFunctions):
    def allocate(self, machine: SimtMachine, op: memref.AllocOp | memref.AllocaOp) -> Results:
        return (_fresh_memory(machine, op, op, op.dynamic_sizes),)

    def deallocate(self, machine: SimtMachine, op: memref.DeallocOp) -> None:
        machine.memory.free(op, machine.value_of(op.memref))

    def get_global(self, machine: SimtMachine, op: memref.GetGlobalOp) -> Results:
        if more_gpu.is_workgroup_memory(op.memref.type):
            return (_fresh_memory(machine, op, machine.lookup(op, op.name_), ()),)
        return MemRefs().get_global(machine, op)

    def load(self, machine: SimtMachine, op: memref.LoadOp) -> Results:
        return (
            machine.memory.load(VectorAccess(op, machine.value_of(op.memref), (), list(machine.values_of(op.indices)))),
        )

    def store(self, machine: SimtMachine, op: memref.StoreOp) -> None:
        access = VectorAccess(op, machine.value_of(op.memref), (), list(machine.values_of(op.indices)))
        machine.memory.store(access, machine.value_of(op.value))

    def map_store(self, machine: SimtMachine, op: MapStoreOp) -> None:
        if not isinstance(op.input.type, VectorType):
            raise Fault(f"the target simt runs '{op.name}' on vectors only")
        shape, count = op.input.type.get_shape(), machine.threads.count
        places = [machine.run_ssacfg_region(op.regions[0], list(map(np.int64, each))) for each in np.ndindex(*shape)]
        *indices, mask = (
            np.stack([np.broadcast_to(each, count) for each in column], axis=-1).reshape(count, *shape)
            for column in zip(*places, strict=True)
        )
        machine.memory.store(
            VectorAccess(op, machine.value_of(op.output), shape, indices, mask), machine.value_of(op.input)
        )

    def subview(self, machine: SimtMachine, op: memref.SubviewOp) -> Results:
        """Each thread may have its own offsets and sizes. Accesses through the view are checked, not the view."""
        window, dynamic = machine.value_of(op.source), iter(machine.values_of(op.offsets))
        starts = [next(dynamic) if each == DYNAMIC_INDEX else each for each in op.static_offsets.get_values()]
        steps = machine.mixed(op.static_strides.get_values(), op.strides)
        given = iter(machine.values_of(op.sizes))
        sizes = [next(given) if each == DYNAMIC_INDEX else each for each in op.static_sizes.get_values()]
        view = replace(
            window,
            offset=window.offset + sum(start * stride for start, stride in zip(starts, window.strides, strict=True)),
            shape=tuple(each if np.ndim(each) else int(each) for each in sizes),
            strides=tuple(step * stride for step, stride in zip(steps, window.strides, strict=True)),
        )
        return (view.keeping(kept_dimensions(op, op.result.type)),)
