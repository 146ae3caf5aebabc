"""Runs a kernel at any point of code generation, one GPU thread at a time.

`simt` is quicker and finds races, but takes only scalars and vectors on memrefs. Here a thread may hold tensors, run
structured ops and branch on its own. Where threads need each other they meet, and `simt` works out what each gets.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from xdsl.dialects import gpu, memref
from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.interpreter import InterpreterFunctions, PythonValues
from xdsl.ir import Operation, SSAValue

from xdsl_streamhal.analysis.gpu.foralls import worker_of
from xdsl_streamhal.analysis.gpu.workgroups import WorkgroupShape, workgroup_of
from xdsl_streamhal.analysis.other_phases import THREAD_OPS
from xdsl_streamhal.analysis.symbols import function_around
from xdsl_streamhal.data.elements import Array, element_of
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.dialects import amdgpu, hal, iree_codegen, iree_gpu, nvgpu, rocdl
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.interpreter.microkernels import MICROKERNELS
from xdsl_streamhal.interpreter.ops.matrices import Matrices
from xdsl_streamhal.interpreter.ops.memref import MemRefs
from xdsl_streamhal.interpreter.ops.vector_memory import VectorAccess, VectorMemory
from xdsl_streamhal.targets.base import Target
from xdsl_streamhal.targets.simt import SimtInterpreter
from xdsl_streamhal.upstream import gpu as more_gpu
from xdsl_streamhal.upstream.scf import ForallOp
from xdsl_streamhal.validation.kernels.addresses import AddressedMemory
from xdsl_streamhal.validation.kernels.sampling import is_whole_kernel
from xdsl_streamhal.validation.kernels.turns import Worker, take_turns

_BARRIERS = (gpu.BarrierOp, amdgpu.LdsBarrierOp, iree_gpu.BarrierRegionOp)
_ACROSS_LANES = (
    *(more_gpu.SubgroupReduceOp, more_gpu.ShuffleOp, more_gpu.BallotOp),
    *(amdgpu.MfmaOp, amdgpu.DppOp, nvgpu.MmaSyncOp, rocdl.ReadLaneOp),
)


def _is_meeting(op: Operation) -> bool:
    return isinstance(op, _BARRIERS + _ACROSS_LANES) or (
        isinstance(op, iree_codegen.InnerTiledOp) and op.is_distributed
    )


def _merged(start: Array, forms: Sequence[Array]) -> Array:
    """A tensor with the changes that each thread has made to it."""
    whole, bits = np.array(start), f"V{start.dtype.itemsize}"
    for each in forms:
        np.copyto(whole, each, where=np.ascontiguousarray(each).view(bits) != np.ascontiguousarray(start).view(bits))
    return whole


class KernelMachine(Machine):
    is_sampling = False
    """Whether a loop over workgroups runs only its first and its last iteration."""

    def __init__(self, module: ModuleOp, **arguments: Any) -> None:
        super().__init__(module, **arguments)
        self.externals |= MICROKERNELS
        self.memory = AddressedMemory()
        for functions in (VectorMemory(self.memory), _InTurns()):
            self.register_implementations(functions, override=True)
        self.thread: int | None = None
        self.worker: Worker | None = None
        self.shape = WorkgroupShape((1, 1, 1))
        self.shared_memory: dict[Operation, Results] = {}

    @cached_property
    def _lockstep(self) -> SimtInterpreter:
        return SimtInterpreter(self.module)

    @cached_property
    def _order(self) -> dict[Operation, int]:
        return {op: number for number, op in enumerate(self.module.walk())}

    def _holds(self, op: Operation, what: Callable[[Operation], bool]) -> bool:
        if (op, what) not in (known := self.constants.setdefault(self.module, {})):
            known[op, what] = any(map(what, op.walk()))
        return known[op, what]

    def call_function(self, function: Operation, args: PythonValues) -> PythonValues:
        if self.thread is not None or not self._holds(function, _is_of_one_thread):
            return super().call_function(function, args)
        if (shape := workgroup_of(function)) is None:
            raise Fault("cannot run a kernel whose workgroup size is unknown")
        self.run_threads(function, shape, [partial(super().call_function, function, args)] * shape.threads)
        return ()

    def run_loop(self, op: ForallOp, iterations: Sequence[Callable[[], object]]) -> None:
        if worker_of(op) in ("thread", "lane") and self.thread is None and self._holds(op, _is_meeting):
            declared = workgroup_of(function_around(op), len(iterations))
            return self.run_threads(op, declared or self.shape, iterations)
        if worker_of(op) not in (None, "workgroup") and self.thread is not None:
            raise Fault("cannot run a loop over threads in the code of one thread")
        if worker_of(op) == "subgroup" and self._holds(op, _is_barrier):
            raise Fault("cannot run a barrier in a loop over subgroups")
        for each in iterations:
            each()
        return None

    def run_threads(self, code: Operation, shape: WorkgroupShape, threads: Sequence[Callable[[], object]]) -> None:
        self.shape, self.shared_memory, outer, depth = shape, {}, dict(self._values), len(self.call_stack)

        def work(thread: Callable[[], object]) -> None:
            with self.running(), self.frame(dict(outer)):
                thread()

        def switch_to(worker: Worker) -> None:
            self.thread, self.worker = worker.number, worker

        try:
            with self.frame({}):
                if self._holds(code, _is_meeting):
                    workers = [Worker(number, partial(work, each)) for number, each in enumerate(threads)]
                    take_turns(workers, switch_to, lambda op: (_is_barrier(op), self._order[op]), self._hold_meeting)
                else:
                    for self.thread, each in enumerate(threads):
                        work(each)
        finally:
            self.thread = self.worker = None
            del self.call_stack[depth:]

    def meet(self, op: Operation, message: Any) -> Any:
        if self.worker is None:
            raise Fault(f"cannot run '{op.name}' outside the code of a thread")
        with self.frame({}):
            return self.worker.meet(op, message)

    def _hold_meeting(self, op: Operation, workers: Sequence[Worker]) -> None:
        if isinstance(op, iree_gpu.BarrierRegionOp):
            starts, forms = workers[0].message[0], zip(*(each.message[1] for each in workers), strict=True)
            wholes = tuple(itertools.starmap(_merged, zip(starts, forms, strict=True)))
            for each in workers:
                each.message = wholes
        elif not _is_barrier(op):
            lockstep, brought = self._lockstep, {each.number: each.message for each in workers}
            lockstep.use_threads(self.shape)
            rows = [brought.get(number, workers[0].message) for number in range(self.shape.threads)]
            operands = tuple(map(np.stack, zip(*rows, strict=True)))
            is_present = np.isin(lockstep.threads.ids, list(brought))
            with lockstep.frame(dict(zip(op.operands, operands, strict=True))), lockstep.only_where(is_present):
                results = lockstep.evaluate(op, operands).values
            for each in workers:
                each.message = tuple(result[each.number] for result in results)

    def thread_number(self) -> int:
        if self.thread is None:
            raise Fault("cannot run this outside the code of a thread")
        return self.thread


def _is_barrier(op: Operation) -> bool:
    return isinstance(op, _BARRIERS)


def _is_of_one_thread(op: Operation) -> bool:
    """Outside the loops over threads."""
    if op.name not in THREAD_OPS and (_is_barrier(op) or not _is_meeting(op)):
        return False
    around = op.parent_op()
    while around is not None and worker_of(around) in (None, "workgroup"):
        around = around.parent_op()
    return around is None


@meanings
class _InTurns(InterpreterFunctions):
    def forall(self, machine: KernelMachine, op: ForallOp) -> Results:
        bounds = ([machine.integer(at) if isinstance(at, SSAValue) else at for at in part] for part in op.bounds)
        points = list(itertools.product(*itertools.starmap(range, zip(*bounds, strict=True))))
        points = points[:: max(1, len(points) - 1)] if machine.is_sampling and is_whole_kernel(op) else points
        shared = tuple(np.array(output) for output in machine.values_of(op.outputs))
        machine.run_loop(
            op, [partial(machine.run_ssacfg_region, op.region, [*map(np.int64, each), *shared]) for each in points]
        )
        return shared

    def thread_id(self, machine: KernelMachine, op: gpu.ThreadIdOp) -> Results:
        axis, size = more_gpu.axis_of(op), machine.shape.size
        return (np.int64(machine.thread_number() // math.prod(size[:axis]) % size[axis]),)

    def workgroup_size(self, machine: KernelMachine, op: gpu.BlockDimOp | hal.InterfaceWorkgroupSizeOp) -> Results:
        axis = more_gpu.axis_of(op) if isinstance(op, gpu.BlockDimOp) else op.dimension.value.data
        return (np.int64(machine.shape.size[axis]),)

    def place_in_subgroup(self, machine: KernelMachine, op: gpu.SubgroupIdOp | gpu.LaneIdOp) -> Results:
        return (np.int64(divmod(machine.thread_number(), machine.shape.subgroup_size)[isinstance(op, gpu.LaneIdOp)]),)

    def subgroups(self, machine: KernelMachine, op: gpu.SubgroupSizeOp | gpu.NumSubgroupsOp) -> Results:
        return (
            np.int64(machine.shape.subgroups if isinstance(op, gpu.NumSubgroupsOp) else machine.shape.subgroup_size),
        )

    def allocate(self, machine: KernelMachine, op: memref.AllocOp | memref.AllocaOp) -> Results:
        if machine.thread is None or not more_gpu.is_workgroup_memory(op.memref.type):
            return MemRefs().allocate(machine, op)
        if op not in machine.shared_memory:
            machine.shared_memory[op] = MemRefs().allocate(machine, op)
        return machine.shared_memory[op]

    def load(self, machine: KernelMachine, op: memref.LoadOp) -> Results:
        try:
            return MemRefs().load(machine, op)
        except Fault:
            window, indices = machine.value_of(op.memref), list(machine.values_of(op.indices))
            return (machine.memory.load(VectorAccess(op, window, np.broadcast(0, *indices).shape, indices))[()],)

    def barrier(self, machine: KernelMachine, op: gpu.BarrierOp | amdgpu.LdsBarrierOp) -> None:
        if machine.worker:
            machine.meet(op, None)

    def barrier_region(self, machine: KernelMachine, op: iree_gpu.BarrierRegionOp) -> Results:
        inputs = machine.values_of(op.inputs)
        own = machine.run_ssacfg_region(op.region, inputs)
        if not all(isinstance(each, TensorType) for each in op.result_types):
            raise Fault(f"cannot run an '{op.name}' that gives anything but tensors")
        starts = [
            given.reshape(each.shape)
            if given is not None and given.size == each.size
            else machine.undefined(element_of(type_), each.shape)
            for each, type_, given in zip(
                own, op.result_types, itertools.chain(inputs, itertools.repeat(None)), strict=False
            )
        ]
        return machine.meet(op, (starts, own))

    def across_lanes(
        self,
        machine: KernelMachine,
        op: more_gpu.SubgroupReduceOp
        | more_gpu.ShuffleOp
        | more_gpu.BallotOp
        | amdgpu.MfmaOp
        | amdgpu.DppOp
        | nvgpu.MmaSyncOp
        | rocdl.ReadLaneOp
        | iree_codegen.InnerTiledOp,
    ) -> Results:
        if isinstance(op, iree_codegen.InnerTiledOp) and not op.is_distributed:
            return Matrices().multiply(machine, op)
        return machine.meet(op, machine.values_of(op.operands))


class KernelTarget(Target):
    machine_type = KernelMachine
