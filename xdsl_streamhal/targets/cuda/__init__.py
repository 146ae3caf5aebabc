"""The `cuda` target: a distributed kernel, compiled by NVRTC and launched on a GPU."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from xdsl_streamhal.codegen.cuda import CudaKernel, kernel_of
from xdsl_streamhal.codegen.cuda.forall_ops import MAX_GRID
from xdsl_streamhal.codegen.cuda.kernels import check_is_distributed
from xdsl_streamhal.diagnostics import CallError
from xdsl_streamhal.interpreter.signatures import FunctionSignature
from xdsl_streamhal.targets.base import Options, Target, as_returned
from xdsl_streamhal.targets.cuda.gpu import Gpu, reporting
from xdsl_streamhal.targets.cuda.launches import CudaLaunch, device_of
from xdsl_streamhal.targets.kernels import launch_shape


class CudaTarget(Target):
    def __init__(self, module: ModuleOp, options: Options) -> None:
        super().__init__(module, options)
        if any(size > limit for size, limit in zip(self.machine.grid, MAX_GRID, strict=True)):
            raise CallError(f"the grid {self.machine.grid} is too large: a GPU's limits are {MAX_GRID}")
        self._kernels: dict[Operation, CudaKernel] = {}
        self._gpus: dict[int, Gpu] = {}
        self._counters: Counter[str] = Counter()
        self._seconds = 0.0

    def kernel(self, name: str) -> CudaKernel:
        """The function as CUDA C++. This needs no GPU."""
        function = self.signature(name).function
        if function not in self._kernels:
            check_is_distributed(function)
            self._kernels[function] = kernel_of(function, launch_shape(function, self.options))
        return self._kernels[function]

    def grid_for(self, kernel: CudaKernel) -> Sequence[int]:
        return self.machine.grid if self.options.grid else kernel.grid

    def prepare(self, signature: FunctionSignature) -> None:
        """What can run here is what can be written as CUDA, not what the interpreter knows."""
        self.kernel(signature.name)

    def launch(self, name: str, inputs: Sequence[Any]) -> CudaLaunch:
        """A call with its arguments on the GPU, which can be enqueued many times. Use it in a `with`."""
        signature, kernel, ordinal = self.signature(name), self.kernel(name), device_of(inputs)
        self.refuse_if_torn()
        with self.lock, reporting(signature.function):
            if ordinal not in self._gpus:
                self._gpus[ordinal] = Gpu(ordinal, self._counters)
            with self._gpus[ordinal].current():
                return CudaLaunch(self._gpus[ordinal], kernel, self.grid_for(kernel), signature, inputs)

    def run(self, signature: FunctionSignature, inputs: Sequence[Any]) -> list[Any]:
        with self.launch(signature.name, inputs) as launch, reporting(signature.function):
            start = time.perf_counter()
            launch.enqueue()
            launch.wait()
            self._seconds += time.perf_counter() - start
            self._counters["launches"] += 1
            return launch.outputs()

    def function(self, name: str) -> Callable[..., Any]:
        """The launch checks the inputs itself, since numpy cannot look at those on the GPU."""
        signature = self.signature(name)
        return lambda *inputs: as_returned(self.run(signature, inputs))

    def keeps_state(self) -> bool:
        """The driver does not survive a fork."""
        return True

    def statistics(self) -> dict[str, Any]:
        names = ("launches", "compilations", "bytes to the GPU", "bytes from the GPU")
        return {**{name: self._counters[name] for name in names}, "kernel seconds": self._seconds}
