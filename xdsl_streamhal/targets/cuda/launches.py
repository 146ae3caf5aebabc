"""The arguments of one call, on the GPU."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from xdsl_streamhal.codegen.cuda import CudaKernel
from xdsl_streamhal.codegen.cuda.values import ALIGNMENT
from xdsl_streamhal.data.allocation import row_major_strides
from xdsl_streamhal.data.elements import Array
from xdsl_streamhal.diagnostics import CallError, error_at
from xdsl_streamhal.interpreter.calling import checked_inputs
from xdsl_streamhal.interpreter.signatures import FunctionSignature, Kind, Port
from xdsl_streamhal.targets.cuda.gpu import Gpu, library

_DLPACK_CUDA, _DLPACK_CUDA_MANAGED = 2, 13
_DLPACK_LEGACY_STREAM = 1


def _gpu_of(value: Any) -> int | None:
    kind, ordinal = value.__dlpack_device__() if hasattr(value, "__dlpack_device__") else (None, 0)
    return int(ordinal) if kind in (_DLPACK_CUDA, _DLPACK_CUDA_MANAGED) else None


def device_of(inputs: Sequence[Any]) -> int:
    """The GPU that holds inputs, or else the first."""
    ordinals = sorted({each for each in map(_gpu_of, inputs) if each is not None})
    if len(ordinals) > 1:
        raise CallError(f"the inputs lie on different GPUs: {ordinals}")
    return ordinals[0] if ordinals else 0


def scalar_argument(value: Array) -> Any:
    """As an integer with the same bits, which serves every type."""
    return value.view(f"u{value.itemsize}")[()]


class _Borrowed(NamedTuple):
    port: Port
    start: int
    stop: int
    is_written: bool


class CudaLaunch:
    """An array on the host is copied to the GPU and back. One that is there already is used in place."""

    def __init__(
        self, gpu: Gpu, kernel: CudaKernel, grid: Sequence[int], signature: FunctionSignature, inputs: Sequence[Any]
    ) -> None:
        """The GPU must be current."""
        self.gpu, self._signature = gpu, signature
        from_dlpack = library("core.utils").StridedMemoryView.from_dlpack
        self._views = [None if _gpu_of(each) is None else from_dlpack(each, _DLPACK_LEGACY_STREAM) for each in inputs]
        # An array on the GPU is checked through a stand-in of its shape and type.
        stand_ins = (
            each if view is None else np.broadcast_to(np.zeros((), view.dtype), view.shape)
            for each, view in zip(inputs, self._views, strict=True)
        )
        arrays = checked_inputs(signature, list(stand_ins))
        self._arguments: list[Any] = []
        self._borrowed: list[_Borrowed] = []
        with ExitStack() as self._allocations:
            finals = list(map(self._pass, signature.inputs, inputs, arrays, self._views, kernel.is_written))
            self._outputs = [*map(self._pass_result, signature.results), *filter(None, finals)]
            self._check_overlaps()
            configuration = gpu.core.LaunchConfig(
                grid=tuple(grid), block=kernel.workgroup.size, shmem_size=kernel.dynamic_shared_bytes
            )
            self._enqueue = partial(gpu.core.launch, gpu.stream, configuration, gpu.loaded(kernel), *self._arguments)
            self._allocations = self._allocations.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._allocations.close()

    def enqueue(self) -> None:
        with self.gpu.current():
            self._enqueue()

    def wait(self) -> None:
        with self.gpu.current():
            self.gpu.stream.sync()

    def outputs(self) -> list[Any]:
        with self.gpu.current():
            return [each() for each in self._outputs]

    def _refuse(self, port: Port, problem: str) -> NoReturn:
        raise CallError(error_at(port.origin, f"{port.name} of @{self._signature.name}: {problem}"))

    def _allocate(self, size: int) -> int:
        address = self.gpu.allocate(size)
        self._allocations.callback(self.gpu.free, address)
        self._arguments.append(np.uint64(address))
        return address

    def _fetch(self, like: Array, address: int) -> Array:
        array = np.empty(like.shape, like.dtype)
        self.gpu.download(array, address)
        return array

    def _pass(self, port: Port, given: Any, array: Array, view: Any, is_written: bool) -> Callable[[], Any] | None:
        """Adds the parameters of an argument. For a memref, gives what gets its final contents."""
        if port.kind is Kind.SCALAR:
            if view is not None:
                self._refuse(port, "a scalar must be on the host")
            self._arguments.append(scalar_argument(array))
            return None
        if view is None:
            self.gpu.upload(address := self._allocate(array.nbytes), np.ascontiguousarray(array))
            final = partial(self._fetch, array, address) if is_written else array.copy
        else:
            self._borrow(port, view, array, is_written)
            final = lambda: given  # noqa: E731
        self._arguments += [
            np.int64(got) for got, size in zip(array.shape, port.shape or (), strict=True) if size is None
        ]
        return final if port.kind is Kind.MEMORY else None

    def _borrow(self, port: Port, view: Any, like: Array, is_written: bool) -> None:
        dense = row_major_strides(view.shape)
        steps = zip(view.shape, view.strides or dense, dense, strict=True)
        if like.size and any(size > 1 and stride != expected for size, stride, expected in steps):
            self._refuse(port, "an array on the GPU must be contiguous and row-major")
        if view.ptr % ALIGNMENT:
            self._refuse(port, f"an array on the GPU must start at a multiple of {ALIGNMENT} bytes")
        if is_written and view.readonly:
            self._refuse(port, "the kernel writes to it, but it is read-only")
        self._borrowed.append(_Borrowed(port, view.ptr, view.ptr + like.nbytes, is_written))
        self._arguments.append(np.uint64(view.ptr))

    def _check_overlaps(self) -> None:
        for written, other in itertools.permutations(self._borrowed, 2):
            if written.is_written and max(written.start, other.start) < min(written.stop, other.stop):
                self._refuse(written.port, f"the kernel writes to it, but it overlaps {other.port.name}")

    def _pass_result(self, port: Port) -> Callable[[], Any]:
        assert port.element is not None
        like = np.empty([size or 0 for size in port.shape or ()], port.element.dtype)
        address = self._allocate(like.nbytes)
        return lambda: self._fetch(like, address)[()]
