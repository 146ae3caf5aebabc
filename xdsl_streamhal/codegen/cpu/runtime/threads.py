"""The thread pool. Workers spin for a moment after a job, since the next one is usually near, and then sleep.

A job is a range of items. Each thread starts on its own share, so that it meets the same data in one dispatch after
another, and then helps with the others' shares. The caller works too, and waits only for workers that have joined.
"""

from __future__ import annotations

from typing import TypeVar

from xdsl_streamhal.codegen.abi import ExitStatus
from xdsl_streamhal.codegen.cpu.llvm.builder import Function, Module, Operand, Value
from xdsl_streamhal.codegen.cpu.llvm.processor import MAX_THREADS, Processor
from xdsl_streamhal.codegen.cpu.llvm.types import I32, I64, PTR, VOID
from xdsl_streamhal.codegen.cpu.runtime import hooks, memory

_Size = TypeVar("_Size", int, Value)

SCRATCH_HEADER_BYTES = 64
"""A thread's scratch memory starts with a word that is 0 before its first chunk of a job, for the task's own use."""
_SCRATCH_JOB, _SCRATCH_THREAD = 1, 2

# Work is counted in rough nanoseconds on one core.
PARALLEL_WORK = 6_000
_CHUNK_WORK_RANGE = (2_000, 2_000_000)
_CHUNKS_PER_THREAD = 64
_SPIN_NANOSECONDS = 500_000
_SPINS_PER_YIELD = 2048
_CORE_MASK_WORDS = 16

# The words of a job, which lives on its caller's stack. Each share's counter has a cache line to itself.
_LINE = 16
_TASK, _FRAME, _ITEMS, _CHUNK, _SCRATCH, _SCRATCH_STRIDE, _SHARES, _STATUS = range(8)
_COUNTERS = _LINE

# The words of the pool. The mutex and the condition are opaque, and get more room than any system needs.
_EPOCH, _JOB, _CALLER_CORE = range(3)
_JOINED = _LINE
_IN_USE, _STARTED, _SLEEPERS, _THREADS, _CREATED, _NUMBERED, _STOPPING = range(2 * _LINE, 2 * _LINE + 7)
_MUTEX, _CONDITION, _HANDLES = 3 * _LINE, 4 * _LINE, 5 * _LINE


def run_job(runtime: Value, task: Function, frame: Value, items: Operand, work: Operand, scratch: Operand) -> Value:
    """Calls `status = task(frame, begin, end, scratch)` on ranges that cover the items. Returns a status."""
    caller = frame.function
    return caller.call("streamhal_run_job", I32, runtime, caller.address_of(task), frame, items, work, scratch)


def scratch_stride(scratch_bytes: _Size) -> _Size:
    """What a job allocates for each of its threads."""
    return (scratch_bytes + (SCRATCH_HEADER_BYTES + 127)) & -128


def start_scratch(scratch: Value, job: Operand = 0, thread: Operand = 0) -> None:
    """Without a job, it is for a task that is too short to be worth stopping."""
    for word, value in ((0, 0), (_SCRATCH_JOB, job), (_SCRATCH_THREAD, thread)):
        scratch.word(word).store(value)


def job_status(scratch: Value) -> Value:
    """For a task to ask now and then. Unless this is `DONE`, the job has failed or was interrupted."""
    return scratch.function.call("streamhal_job_status", I32, scratch)


def nanoseconds(function: Function, processor: Processor) -> Value:
    now = function.stack(I64, 2)
    function.call("clock_gettime", I32, function.constant(processor.monotonic_clock, I32), now)
    return now.load() * 1_000_000_000 + now.word(1).load()


def usable_cores(function: Function) -> Value:
    """On Linux."""
    mask, size, count = function.stack(I64, _CORE_MASK_WORDS), 8 * _CORE_MASK_WORDS, function.variable(0)
    function.set_bytes(mask, 0, size)
    function.call("sched_getaffinity", I32, function.constant(0, I32), size, mask)
    with function.loop(0, _CORE_MASK_WORDS) as word:
        count.set(count.get() + mask.word(word).load().intrinsic("ctpop"))
    return count.get().max(1).min(MAX_THREADS)


def define_single_thread(module: Module) -> None:
    """In place of the pool, where there are no threads."""
    function = module.function("streamhal_run_job", I32, PTR, PTR, PTR, I64, I64, I64, exported=True)
    runtime, task, frame, items, _, scratch_bytes = function.parameters
    function.return_if(items <= 0, ExitStatus.DONE)
    block = memory.allocate(runtime, scratch_stride(scratch_bytes))
    function.return_if(block.equals(0), ExitStatus.DECLINED)
    start_scratch(memory.data_of(block))
    status = function.call(task, I32, frame, 0, items, memory.data_of(block))
    memory.release(block)
    function.return_(status)
    module.function("streamhal_job_status", I32, PTR, exported=True).return_(ExitStatus.DONE)


class ThreadPool:
    """Writes the pool's functions into the runtime's module. Its state is the runtime's words from `first_word` on."""

    WORDS = _HANDLES + MAX_THREADS

    def __init__(self, module: Module, processor: Processor, first_word: int) -> None:
        self._module, self._processor, self._first_word = module, processor, first_word
        self._places_threads = processor.is_linux
        self._define_job_status()
        self._define_take_part()
        self._define_start(self._define_worker())
        self._define_run_job()

    def reset(self, runtime: Value, threads: Value) -> None:
        """Leaves the pool without workers, as a forked child finds itself. The first large job starts them."""
        state = runtime.word(self._first_word)
        runtime.function.set_bytes(state, 0, 8 * self.WORDS)
        state.word(_THREADS).store(threads)

    def stop(self, runtime: Value) -> None:
        """Ends the workers, and waits for them."""
        function, state = runtime.function, runtime.word(self._first_word)
        with function.when(state.word(_STARTED).load().differs(0)):
            state.word(_STOPPING).store_atomic(1)
            self._wake(function, state)
            with function.loop(0, state.word(_CREATED).load()) as worker:
                function.call("pthread_join", I32, state.word(worker + _HANDLES).load(), runtime.like(0))
            function.call("pthread_cond_destroy", I32, state.word(_CONDITION))
            function.call("pthread_mutex_destroy", I32, state.word(_MUTEX))

    def _define_run_job(self) -> None:
        function = self._module.function("streamhal_run_job", I32, PTR, PTR, PTR, I64, I64, I64, exported=True)
        runtime, task, frame, items, work, scratch_bytes = function.parameters
        state = runtime.word(self._first_word)
        function.return_if(items <= 0, ExitStatus.DONE)

        # While another caller has the pool, this one works alone.
        threads = function.variable(1)
        with function.when((work >= PARALLEL_WORK) & (items > 1) & (state.word(_THREADS).load() > 1)):  # noqa: SIM117
            with function.when(state.word(_IN_USE).update_atomic("xchg", 1).equals(0)):
                threads.set(state.word(_THREADS).load())
        shared = threads.get() > 1
        shares = threads.get().min(items).min(work // (PARALLEL_WORK // 2)).max(1)

        stride = scratch_stride(scratch_bytes)
        scratch = memory.allocate(runtime, stride * shares)
        smallest, largest = _CHUNK_WORK_RANGE
        chunk_work = (work // (shares * _CHUNKS_PER_THREAD)).max(smallest).min(largest)
        job = function.stack(I64, _COUNTERS + _LINE * MAX_THREADS)
        fields = {
            _TASK: task,
            _FRAME: frame,
            _ITEMS: items,
            _CHUNK: (items // (work // chunk_work).max(1)).max(1),
            _SCRATCH: memory.data_of(scratch),
            _SCRATCH_STRIDE: stride,
            _SHARES: shares,
            _STATUS: scratch.equals(0).select(ExitStatus.DECLINED, ExitStatus.DONE),
        }
        for word, value in fields.items():
            job.word(word).store(value)
        with function.loop(0, shares) as share:
            job.word(share * _LINE + _COUNTERS).store(items * share // shares)

        with function.when(scratch.differs(0)):
            with function.when(shared):
                self._announce(function, state, job)
            function.call("take_part", VOID, job, 0)
        with function.when(shared):
            state.word(_JOB).store_atomic(0)
            spins = function.variable(0)
            with function.repeat() as finished:
                function.jump_if(state.word(_JOINED).load_atomic().equals(0), finished)
                spins.set(self._spin(function, spins.get()))
                with function.when((spins.get() % _SPINS_PER_YIELD).equals(0)):
                    self._poll(job)
            state.word(_IN_USE).store_atomic(0, "release")
        memory.release(scratch)
        status = job.word(_STATUS).load()
        function.return_((status & ExitStatus.RAISED).differs(0).select(ExitStatus.RAISED, status).resize(I32))

    def _announce(self, function: Function, state: Value, job: Value) -> None:
        if self._places_threads:
            state.word(_CALLER_CORE).store_atomic(function.call("sched_getcpu", I32).resize(I64), "release")
        with function.when(state.word(_STARTED).load().equals(0)):
            function.call("start_workers", VOID, state)
        state.word(_JOB).store_atomic(job, "release")
        self._wake(function, state)

    def _wake(self, function: Function, state: Value) -> None:
        state.word(_EPOCH).update_atomic("add", 1)
        with function.when(state.word(_SLEEPERS).load_atomic() > 0):
            function.call("pthread_mutex_lock", I32, state.word(_MUTEX))
            function.call("pthread_cond_broadcast", I32, state.word(_CONDITION))
            function.call("pthread_mutex_unlock", I32, state.word(_MUTEX))

    def _spin(self, function: Function, spins: Value) -> Value:
        """Waits a moment. Now and then it lets others run: the thread that we wait for may need this core."""
        if self._processor.is_x86:
            function.call("llvm.x86.sse2.pause", VOID)
        with function.when(((spins + 1) % _SPINS_PER_YIELD).equals(0)):
            function.call("sched_yield", I32)
        return spins + 1

    def _define_take_part(self) -> None:
        function = self._module.function("take_part", VOID, PTR, I64)
        job, thread = function.parameters
        items, chunk, shares = (job.word(word).load() for word in (_ITEMS, _CHUNK, _SHARES))
        function.return_if(thread >= shares)
        scratch = job.word(_SCRATCH).load(PTR).offset(thread * job.word(_SCRATCH_STRIDE).load())
        start_scratch(scratch, job, thread)
        with function.loop(0, shares) as turn:
            share = (thread + turn) % shares
            share_end = items * (share + 1) // shares
            with function.repeat() as share_done:
                function.return_if(job.word(_STATUS).load_atomic().differs(ExitStatus.DONE))
                begin = job.word(share * _LINE + _COUNTERS).update_atomic("add", chunk)
                function.jump_if(begin >= share_end, share_done)
                task, frame = job.word(_TASK).load(PTR), job.word(_FRAME).load(PTR)
                status = function.call(task, I32, frame, begin, (begin + chunk).min(share_end), scratch)
                with function.when(status.differs(ExitStatus.DONE)):
                    job.word(_STATUS).update_atomic("or", status.resize(I64))
                with function.when(thread.equals(0)):
                    self._poll(job)

    def _poll(self, job: Value) -> None:
        """For the caller's thread. The others learn of a stop from the job's status."""
        function, status = job.function, job.word(_STATUS)
        with function.when((status.load_atomic() & ExitStatus.RAISED).equals(0)):  # noqa: SIM117
            with function.when(hooks.poll(function).differs(ExitStatus.DONE)):
                status.update_atomic("or", ExitStatus.RAISED)

    def _define_job_status(self) -> None:
        function = self._module.function("streamhal_job_status", I32, PTR, exported=True)
        (scratch,) = function.parameters
        job = scratch.word(_SCRATCH_JOB).load(PTR)
        function.return_if(job.equals(0), ExitStatus.DONE)
        with function.when(scratch.word(_SCRATCH_THREAD).load().equals(0)):
            self._poll(job)
        function.return_(job.word(_STATUS).load_atomic().resize(I32))

    def _define_worker(self) -> Function:
        function = self._module.function("worker", PTR, PTR)
        (state,) = function.parameters
        thread = state.word(_NUMBERED).update_atomic("add", 1) + 1
        with function.repeat():
            epoch = state.word(_EPOCH).load_atomic()
            function.return_if(state.word(_STOPPING).load_atomic().differs(0), 0)
            if self._places_threads:
                self._leave_callers_core(function, state)
            # Joining comes before looking, so that the caller cannot leave while we hold its job.
            state.word(_JOINED).update_atomic("add", 1)
            job = state.word(_JOB).load_atomic(PTR)
            with function.when(job.differs(0)):
                function.call("take_part", VOID, job, thread)
            state.word(_JOINED).update_atomic("sub", 1)
            self._wait_for_next(function, state, epoch)
        return function

    def _leave_callers_core(self, function: Function, state: Value) -> None:
        """When no core is idle, Linux wakes a thread on the waker's own, and may leave both there for a long time."""
        core = function.call("sched_getcpu", I32).resize(I64)
        with function.when(core.equals(state.word(_CALLER_CORE).load_atomic()) & (core < 64 * _CORE_MASK_WORDS)):
            mask, myself, size = function.stack(I64, _CORE_MASK_WORDS), function.constant(0, I32), 8 * _CORE_MASK_WORDS
            with function.when(function.call("sched_getaffinity", I32, myself, size, mask).equals(0)):
                word = mask.word(core // 64)
                allowed = word.load()
                for cores in (allowed & ~(core.like(1) << core % 64), allowed):
                    word.store(cores)
                    function.call("sched_setaffinity", I32, myself, size, mask)

    def _wait_for_next(self, function: Function, state: Value, epoch: Value) -> None:
        bedtime = nanoseconds(function, self._processor) + _SPIN_NANOSECONDS
        spins = function.variable(0)
        with function.repeat() as announced:
            function.jump_if(state.word(_EPOCH).load_atomic().differs(epoch), announced)
            spins.set(self._spin(function, spins.get()))
            with function.when((spins.get() % _SPINS_PER_YIELD).equals(0)):  # noqa: SIM117
                with function.when(nanoseconds(function, self._processor) > bedtime):
                    function.call("pthread_mutex_lock", I32, state.word(_MUTEX))
                    state.word(_SLEEPERS).update_atomic("add", 1)
                    with function.when(state.word(_EPOCH).load_atomic().equals(epoch)):
                        function.call("pthread_cond_wait", I32, state.word(_CONDITION), state.word(_MUTEX))
                    state.word(_SLEEPERS).update_atomic("sub", 1)
                    function.call("pthread_mutex_unlock", I32, state.word(_MUTEX))

    def _define_start(self, worker: Function) -> None:
        """A worker that cannot be started is not missed: the others take its share."""
        function = self._module.function("start_workers", VOID, PTR)
        (state,), null = function.parameters, function.constant(0, PTR)
        function.call("pthread_mutex_init", I32, state.word(_MUTEX), null)
        function.call("pthread_cond_init", I32, state.word(_CONDITION), null)
        state.word(_STARTED).store(1)
        with function.loop(1, state.word(_THREADS).load()):
            created = state.word(_CREATED).load()
            handle = state.word(created + _HANDLES)
            error = function.call("pthread_create", I32, handle, null, function.address_of(worker), state)
            state.word(_CREATED).store(created + error.equals(0).resize(I64))
