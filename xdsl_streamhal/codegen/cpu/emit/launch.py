"""A kernel's entry: it checks the arguments once, sets memory aside, and runs the stages on the thread pool."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from xdsl_streamhal.codegen.abi import CONSTANT, ENTRY, ExitStatus
from xdsl_streamhal.codegen.artifact import Reference, Referent
from xdsl_streamhal.codegen.cpu.emit.contractions import emit_contraction
from xdsl_streamhal.codegen.cpu.emit.evaluator import Evaluator
from xdsl_streamhal.codegen.cpu.emit.footprints import arrays_in, reads_of
from xdsl_streamhal.codegen.cpu.emit.nests import emit_nest
from xdsl_streamhal.codegen.cpu.emit.tasks import (
    FRAME_ARRAYS,
    FRAME_PACK_ONLY,
    FRAME_PACKED,
    FRAME_SLOTS,
    Job,
    Packing,
    Task,
)
from xdsl_streamhal.codegen.cpu.kernel.expressions import bytes_of, walk
from xdsl_streamhal.codegen.cpu.kernel.folds import Fold, folds_in
from xdsl_streamhal.codegen.cpu.kernel.program import Array, Kernel, LoopStage, loads_in
from xdsl_streamhal.codegen.cpu.llvm.builder import Module, Value, Variable
from xdsl_streamhal.codegen.cpu.llvm.processor import Processor
from xdsl_streamhal.codegen.cpu.llvm.types import I32, I64, PTR
from xdsl_streamhal.codegen.cpu.runtime import memory, threads
from xdsl_streamhal.codegen.cpu.schedule.contractions import Contraction
from xdsl_streamhal.codegen.cpu.schedule.stages import Step
from xdsl_streamhal.codegen.cpu.translation import Kept, KernelFootprint, Translation

_MAX_STACK_SCRATCH = 32 * 1024
_MAX_STACK_SCRATCH_WITHOUT_SYSTEM = 128


def emit_kernel(kernel: Kernel, steps: Sequence[Step], processor: Processor) -> Translation:
    launch = _Launch(kernel, steps, processor)
    launch.emit()
    return Translation(launch.module, launch.references, footprints=[launch.footprint])


class _Launch:
    def __init__(self, kernel: Kernel, steps: Sequence[Step], processor: Processor) -> None:
        self.kernel, self.steps, self.processor = kernel, steps, processor
        self.module = Module()
        self.function = self.module.function(ENTRY, I32, PTR, PTR, exported=True)
        self.slots, self.environment = self.function.parameters
        self.evaluator = Evaluator(self.function, processor, self.slots)
        self.references, self.runtime = [Reference(Referent.RUNTIME)], self.environment.load(PTR)

        stages = [step.stage for step in self.steps]
        written = list(dict.fromkeys(store.array for stage in stages for store in stage.stores))
        roots = [
            expr
            for stage in stages
            for expr in (*stage.values, *(store.position for store in stage.stores), stage.points)
        ]
        read = dict.fromkeys(
            each.detail for each in walk(*roots, *kernel.requirements) if each.op in ("load", "address")
        )
        self.inputs: list[Array] = [array for array in read if array.address is not None and array not in written]
        self.read_back = [array for array in written if array.address is not None and array in read]
        self.outputs = [array for array in written if array.address is not None]
        self.temporaries = [array for array in written if array.address is None]
        values = [value for stage in kernel.stages for value in stage.values]
        self.temporaries += dict.fromkeys(expr.detail for expr in walk(*values) if expr.op == "keep")
        self.arrays = [*self.inputs, *self.outputs, *self.temporaries]
        self.footprint = KernelFootprint(self.inputs, self.outputs, self.temporaries)
        self.footprint.reads += [(array, None) for array in arrays_in(*kernel.requirements)]
        self.can_fault = any(expr.op == "checked" for expr in walk(*roots))

        self.frame = self.function.stack(I64, FRAME_ARRAYS + len(self.arrays))
        self.status = self.function.variable(self.function.constant(ExitStatus.DECLINED, I32))
        self.cleanup = self.function.label()
        self.blocks: dict[Array, Variable] = {}

    def emit(self) -> None:
        function, value = self.function, self.evaluator.value
        self._check_requirements()
        bound = {
            array: (self.evaluator.pointer(array), value(array.byte_length)) for array in [*self.inputs, *self.outputs]
        }
        function.return_if(self.evaluator.faulted, ExitStatus.DECLINED)
        self.frame.word(FRAME_SLOTS).store(self.slots)
        for array, (start, _) in bound.items():
            self._frame_word(array).store(start)

        for first, second in self._must_be_apart():
            function.return_if(_overlap(bound[first], bound[second]), ExitStatus.DECLINED)
        for array in self.inputs:
            self._copy_if_overwritten(array, bound)
        for array in self.temporaries:
            self._frame_word(array).store(self._allocate(array))

        for step in self.steps:
            task = Task(self.module, self.processor, self.arrays)
            job = emit_contraction(task, step) if isinstance(step, Contraction) else emit_nest(task, step)
            if job.packing is not None:
                self._find_packed(job, job.packing)
            self.footprint.reads += reads_of(step, self.footprint.kept[-1].word if job.packing else None)
            self.status.set(self._run(job))
            function.jump_if(self.status.get().differs(ExitStatus.DONE), self.cleanup)
        self.status.set(ExitStatus.DONE)

        function.place(self.cleanup)
        for array, block in self.blocks.items():
            with function.when(block.get().differs(0)):
                if array in bound:
                    with function.when(self.status.get().equals(ExitStatus.DECLINED)):
                        function.copy_bytes(bound[array][0], memory.data_of(block.get()), bound[array][1])
                memory.release(block.get())
        function.return_(self.status.get())

    def _check_requirements(self) -> None:
        function, value, moot = self.function, self.evaluator.value, self.kernel.moot_if_empty
        for requirement in sorted(self.kernel.requirements, key=moot.__contains__):
            status = function.constant(ExitStatus.DECLINED, I32)
            if requirement in moot:
                stored = reduce(Value.__or__, (value(array.length) for array in self.outputs), function.constant(0))
                status = stored.equals(0).select(ExitStatus.DONE, status)
            function.return_if(~value(requirement), status)

    def _frame_word(self, array: Array) -> Value:
        return self.frame.word(FRAME_ARRAYS + self.arrays.index(array))

    def _allocate(self, array: Array) -> Value:
        self.blocks[array] = self.function.zeroed_variable(PTR)
        block = memory.allocate(self.runtime, self.evaluator.value(array.byte_length))
        self.function.jump_if(block.equals(0), self.cleanup)
        self.blocks[array].set(block)
        return memory.data_of(block)

    # Loads and stores that alias

    def _must_be_apart(self) -> list[tuple[Array, Array]]:
        """Overlaps that are left to the interpreter: a load of what was just stored, and two stores of one stage."""
        pairs = [(array, store) for array in self.inputs for store in array.follows]
        pairs += [(array, other) for array in self.read_back for other in self.outputs if other is not array]
        for stage in self.kernel.stages:
            arrays = list(dict.fromkeys(store.array for store in stage.stores if store.array.address is not None))
            pairs += [(array, other) for place, array in enumerate(arrays) for other in arrays[:place]]
        return pairs

    def _copy_if_overwritten(self, array: Array, bound: dict[Array, tuple[Value, Value]]) -> None:
        function, (start, length) = self.function, bound[array]
        clobbered = start.differs(start)
        for output in self.outputs:
            overlaps = _overlap(bound[array], bound[output])
            if self._works_in_place(array, output):
                overlaps &= start.differs(bound[output][0])
                self.footprint.in_place.add((array, output))
            clobbered |= overlaps
        with function.when(clobbered), self.evaluator.scope():
            copy = self._allocate(array)
            function.copy_bytes(copy, start, length)
            self._frame_word(array).store(copy)

    def _works_in_place(self, array: Array, output: Array) -> bool:
        """Whether each element is read only by the point that then overwrites it, and the kernel cannot fail."""
        step = self.steps[-1]
        if not isinstance(step, Contraction) and step.repeats_points:
            return False
        stage = step.stage
        if any(store.array is output for earlier in self.steps[:-1] for store in earlier.stage.stores):
            return False
        positions = [store.position for store in stage.stores if store.array is output]
        if self.can_fault or not positions or not stage.loops or bytes_of(array.type) != bytes_of(output.type):
            return False
        return _reads_only_at(stage, array, positions)

    # Jobs

    def _run(self, job: Job) -> Value:
        function, value = self.function, self.evaluator.value
        items, work, scratch = value(job.items), value(job.work), value(job.task.scratch_bytes)
        most = _MAX_STACK_SCRATCH if self.processor.has_system else _MAX_STACK_SCRATCH_WITHOUT_SYSTEM
        if (work < threads.PARALLEL_WORK).known and (scratch <= most).known:
            on_stack = function.stack(I64.times(8), ((scratch.known or 0) + threads.SCRATCH_HEADER_BYTES) // 64)
            threads.start_scratch(on_stack)
            return function.call(job.task.function.name, I32, self.frame, 0, items, on_stack)
        self.footprint.scratch.append(job.task.scratch_bytes)
        return threads.run_job(self.runtime, job.task.function, self.frame, items, work, scratch)

    def _find_packed(self, job: Job, packing: Packing) -> None:
        """Tells the task where a constant operand lies packed. The first launch packs it."""
        function, value = self.function, self.evaluator.value
        kept, key = (
            self.environment.word(len(self.references)),
            memory.key_of([self._frame_word(packing.source).load(PTR).cast("ptrtoint", I64)]),
        )
        self.footprint.kept.append(Kept(len(self.references), [packing.source], packing.byte_length))
        self.references += [Reference(Referent.PACKED), Reference(Referent.ZERO)]
        packed, packs_only = self.frame.word(FRAME_PACKED), self.frame.word(FRAME_PACK_ONLY)
        packed.store(0)
        assert packing.source.flags is not None
        with function.when((value(packing.source.flags) & CONSTANT).differs(0)), self.evaluator.scope():
            with function.when(memory.find_kept(kept, key).equals(0) & memory.has_room(kept)), self.evaluator.scope():
                size = value(packing.byte_length)
                block = memory.allocate(self.runtime, size)
                with function.when(block.differs(0)):
                    packed.store(memory.data_of(block))
                    packs_only.store(1)
                    scratch = value(job.task.scratch_bytes)
                    self.status.set(
                        threads.run_job(
                            self.runtime, job.task.function, self.frame, value(packing.items), size // 4, scratch
                        )
                    )
                    with function.when(self.status.get().differs(ExitStatus.DONE)):
                        memory.release(block)
                        function.jump(self.cleanup)
                    memory.keep(kept, key, block)
            found = memory.find_kept(kept, key)
            packed.store(found.equals(0).select(found, memory.data_of(found)))
        packs_only.store(0)


def _overlap(first: tuple[Value, Value], second: tuple[Value, Value]) -> Value:
    (one, one_length), (other, other_length) = (
        (start.cast("ptrtoint", I64), length) for start, length in (first, second)
    )
    return (one < other + other_length) & (other < one + one_length)


def _reads_only_at(stage: LoopStage, array: Array, positions: Sequence[object]) -> bool:
    inside_folds = [update for fold in folds_in(*stage.values) for update in Fold.of(fold).updates]
    if any(load.detail is array for load in loads_in(*inside_folds)) or array.start in walk(*stage.values):
        return False
    return all(load.operands[0] in positions for load in loads_in(*stage.values) if load.detail is array)
