"""A kernel's entry: it checks the arguments once, sets memory aside, and runs the stages on the thread pool."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from xdsl_streamhal.codegen.abi import ENTRY, ExitStatus
from xdsl_streamhal.codegen.artifact import Reference, Referent
from xdsl_streamhal.codegen.cpu.emit.attention import emit_attention
from xdsl_streamhal.codegen.cpu.emit.contractions import emit_contraction
from xdsl_streamhal.codegen.cpu.emit.evaluator import Evaluator
from xdsl_streamhal.codegen.cpu.emit.footprints import arrays_in, reads_of
from xdsl_streamhal.codegen.cpu.emit.in_place import works_in_place
from xdsl_streamhal.codegen.cpu.emit.keeping import Keeper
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
from xdsl_streamhal.codegen.cpu.emit.updates import emit_update
from xdsl_streamhal.codegen.cpu.kernel.expressions import substitute, symbol, walk
from xdsl_streamhal.codegen.cpu.kernel.program import Array, Kernel, LoopStage, bindings_behind, loads_in
from xdsl_streamhal.codegen.cpu.llvm.builder import Function, Value, Variable
from xdsl_streamhal.codegen.cpu.llvm.processor import Processor
from xdsl_streamhal.codegen.cpu.llvm.types import I1, I32, I64, PTR
from xdsl_streamhal.codegen.cpu.runtime import memory, threads
from xdsl_streamhal.codegen.cpu.schedule.attention import BlockedAttention
from xdsl_streamhal.codegen.cpu.schedule.contractions import Contraction
from xdsl_streamhal.codegen.cpu.schedule.stages import Step, schedule_kernel
from xdsl_streamhal.codegen.cpu.schedule.updates import InOrder
from xdsl_streamhal.codegen.cpu.translation import KernelFootprint, Translation

_MAX_STACK_SCRATCH = 32 * 1024
_MAX_STACK_SCRATCH_WITHOUT_SYSTEM = 128


def emit_kernel(kernel: Kernel, steps: Sequence[Step], processor: Processor, keeps: bool) -> Translation:
    result = Translation(environment=[Reference(Referent.RUNTIME)])
    entry = result.module.function(ENTRY, I32, PTR, PTR, exported=True)
    if kernel.fallback is None:
        _Launch(entry, kernel, steps, processor, result).emit(keeps)
        return result
    fast, sure = (result.module.function(name, I32, PTR, PTR) for name in ("fast", "fallback"))
    _Launch(fast, kernel, steps, processor, result).emit(keeps)
    _Launch(sure, kernel.fallback, schedule_kernel(kernel.fallback, processor), processor, result).emit(keeps)
    status = entry.call(fast.name, I32, *entry.parameters)
    entry.return_if(status.differs(ExitStatus.DECLINED), status)
    entry.return_(entry.call(sure.name, I32, *entry.parameters))
    return result


class _Launch:
    def __init__(
        self,
        function: Function,
        kernel: Kernel,
        steps: Sequence[Step],
        processor: Processor,
        result: Translation,
    ) -> None:
        self.kernel, self.steps, self.processor = kernel, steps, processor
        self.module, self.function = function.module, function
        self.slots, self.environment = self.function.parameters
        self.evaluator = Evaluator(self.function, processor, self.slots)
        self.runtime = self.environment.load(PTR)

        stages = [step.stage for step in self.steps]
        written = list(dict.fromkeys(store.array for stage in stages for store in stage.stores))
        read = arrays_in(*(expr for stage in stages for expr in stage.expressions), *kernel.requirements)
        self.inputs: list[Array] = [array for array in read if array.address is not None and array not in written]
        self.read_back = [array for array in written if array.address is not None and array in read]
        self.outputs = [array for array in written if array.address is not None]
        self.temporaries = [array for array in written if array.address is None]
        values = [value for stage in kernel.stages for value in stage.values]
        self.temporaries += dict.fromkeys(expr.detail for expr in walk(*values) if expr.op == "keep")
        self.arrays = [*self.inputs, *self.outputs, *self.temporaries]
        self.footprint = KernelFootprint(self.inputs, self.outputs, self.temporaries)
        self.footprint.reads += [(array, None) for array in arrays_in(*kernel.requirements)]
        result.footprints.append(self.footprint)
        self.keeper = Keeper(self.evaluator, self.environment, result.environment, self.footprint.kept)

        self.frame = self.function.stack(I64, FRAME_ARRAYS + len(self.arrays))
        self.status = self.function.variable(self.function.constant(ExitStatus.DECLINED, I32))
        self.cleanup = self.function.label()
        self.blocks: dict[Array, Variable] = {}
        self.kept: dict[Array, list[Array]] = {}

    def emit(self, keeps: bool) -> None:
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
            self._emit_step(step, keeps)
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
            if works_in_place(self.steps, array, output):
                overlaps &= start.differs(bound[output][0])
                self.footprint.in_place.add((array, output))
            clobbered |= overlaps
        with function.when(clobbered), self.evaluator.scope():
            copy = self._allocate(array)
            function.copy_bytes(copy, start, length)
            self._frame_word(array).store(copy)

    # Jobs

    def _emit_step(self, step: Step, keeps: bool) -> None:
        function, task = self.function, Task(self.module, self.processor, self.arrays)
        if isinstance(step, BlockedAttention):
            job = emit_attention(task, step)
        elif isinstance(step, InOrder):
            job = emit_update(task, step)
        else:
            job = emit_contraction(task, step, keeps) if isinstance(step, Contraction) else emit_nest(task, step)
        if job.packing is not None:
            self._find_packed(job, job.packing)
        is_done, kept = function.constant(0, I1), self.footprint.kept
        reads = [*reads_of(step, kept[-1].word if job.packing else None)]
        if sources := self._weights_behind(step.stage):
            is_done = self._find_result(job, step.stage.stores[0].array, sources)
            reads = [(array, kept[-1].word) for array, _ in reads]
        elif (copied := (step.stage.copied, step.stage.stores[0].array)) in self.footprint.in_place:
            source, target = (self._frame_word(each).load() for each in copied if each)
            is_done = source.equals(target)
        self.footprint.reads += reads
        with function.when(~is_done), self.evaluator.scope():
            self.status.set(self._run(job))
            function.jump_if(self.status.get().differs(ExitStatus.DONE), self.cleanup)

    def _weights_behind(self, stage: LoopStage) -> list[Array]:
        """If the stage alone fills a temporary from weights, those."""
        target, sources = stage.stores[0].array, dict[Array, None]()
        writers = sum(store.array is target for step in self.steps for store in step.stage.stores)
        if target.address is not None or target.length.known is None or writers != len(stage.stores) or writers > 1:
            return []
        loads = {each: self.kept[each.detail] for each in loads_in(*stage.values) if each.detail in self.kept}
        # Which of the kept elements are read matters as much as what they are.
        roots = [*stage.values, *(load.operands[0] for load in loads)]
        values = [substitute(each, {load: symbol(load.type) for load in loads}) for each in roots]
        sources.update(dict.fromkeys(source for each in loads.values() for source in each))
        if (direct := bindings_behind(*values)) is None or not all(each.is_weight for each in direct):
            return []
        self.kept[target] = [*(sources | dict.fromkeys(direct))]
        return self.kept[target] or self.kept.pop(target)

    def _fill(self, block: Value, status: Value) -> None:
        self.status.set(status)
        with self.function.when(status.differs(ExitStatus.DONE)):
            memory.release(block)
            self.function.jump(self.cleanup)

    def _find_result(self, job: Job, target: Array, sources: Sequence[Array]) -> Value:
        """Whether the temporary now is a kept one."""

        def compute(block: Value) -> None:
            self._frame_word(target).store(memory.data_of(block))
            self._fill(block, self._run(job))

        kept, word = self.keeper.kept(sources, target.byte_length, compute, target), self._frame_word(target)
        word.store(kept.equals(0).select(word.load(PTR), kept))
        return kept.differs(0)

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
        value, packed, packs_only = (
            self.evaluator.value,
            self.frame.word(FRAME_PACKED),
            self.frame.word(FRAME_PACK_ONLY),
        )

        def pack(block: Value) -> None:
            packed.store(memory.data_of(block))
            packs_only.store(1)
            items, work, scratch = map(value, (packing.items, packing.byte_length // 4, job.task.scratch_bytes))
            self._fill(block, threads.run_job(self.runtime, job.task.function, self.frame, items, work, scratch))

        packed.store(self.keeper.kept(packing.sources, packing.byte_length, pack))
        packs_only.store(0)


def _overlap(first: tuple[Value, Value], second: tuple[Value, Value]) -> Value:
    (one, one_length), (other, other_length) = (
        (start.cast("ptrtoint", I64), length) for start, length in (first, second)
    )
    return (one < other + other_length) & (other < one + one_length)
