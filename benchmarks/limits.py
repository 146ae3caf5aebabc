"""What this machine can do at best, measured with the loops that suit it most, on all threads."""

from __future__ import annotations

import time
from collections.abc import Callable

import numpy as np

from xdsl_streamhal.codegen.abi import ENTRY, ExitStatus
from xdsl_streamhal.codegen.cpu.llvm.builder import Function, Module, Value
from xdsl_streamhal.codegen.cpu.llvm.types import F32, I32, I64, PTR
from xdsl_streamhal.codegen.cpu.runtime.threads import run_job
from xdsl_streamhal.targets.cpu.runtime import the_runtime

_ITEMS = 256
_CHAINS, _ROUNDS = 12, 2_000


def _best_seconds(item: Callable[[Function, Value, Value], None], data: np.ndarray) -> float:
    module, runtime = Module(), the_runtime()
    task = module.function("task", I32, PTR, I64, I64, PTR)
    address, begin, end, _ = task.parameters
    with task.loop(begin, end) as number:
        item(task, address, number)
    task.return_(ExitStatus.DONE)
    entry = module.function(ENTRY, I32, PTR, PTR, exported=True)
    entry.return_(run_job(entry.parameters[1], task, entry.parameters[0], _ITEMS, 10**6, 0))
    library, best = runtime.load(module), float("inf")
    for _ in range(40):
        start = time.perf_counter()
        runtime.invoke(library.address(ENTRY), data.ctypes.data, runtime.state)
        best = min(best, time.perf_counter() - start)
    return best


def peak_flops() -> float:
    """Independent chains of fused multiply-adds in registers."""
    vector = F32.times(the_runtime().processor.lanes(32))

    def item(task: Function, data: Value, number: Value) -> None:
        factor = data.load(vector)
        chains = [task.variable(data.offset(chain + 1, F32).load(vector)) for chain in range(_CHAINS)]
        with task.loop(0, _ROUNDS):
            for chain in chains:
                chain.set(chain.get() * factor + factor)
        data.offset((number + 1) * 64, F32).store(sum((chain.get() for chain in chains), factor))

    return 2 * vector.lanes * _CHAINS * _ROUNDS * _ITEMS / _best_seconds(item, np.zeros(64 * (_ITEMS + 1), np.float32))


def peak_bandwidth(working_set: int) -> float:
    """Bytes per second when that many bytes are read, so from whichever cache holds them."""
    vector = I32.times(2 * the_runtime().processor.lanes(32))
    length = max(working_set // (4 * _ITEMS * vector.lanes), 1) * vector.lanes

    def item(task: Function, data: Value, number: Value) -> None:
        total, start = task.variable(task.constant(0, vector)), data.offset(number * length, I32)
        with task.loop(0, length, vector.lanes) as offset:
            total.set(total.get() ^ start.offset(offset, I32).load(vector))
        start.store(total.get())

    padded = np.ones(length * _ITEMS + 16, np.int32)
    return 4 * length * _ITEMS / _best_seconds(item, padded[-padded.ctypes.data % 64 // 4 :])
