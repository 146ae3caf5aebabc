"""NVRTC and the driver. They come with the extra `cuda`, so they are imported only here and only when needed."""

from __future__ import annotations

import hashlib
import io
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from xdsl.ir import Operation

from xdsl_streamhal.codegen import cache
from xdsl_streamhal.codegen.cuda import CudaKernel, translation_unit
from xdsl_streamhal.data.elements import Array
from xdsl_streamhal.diagnostics import ExecutionError, StreamHalError, error_at

_STANDARD = "c++17"
_INSTALLATION = "pip install 'xdsl-streamhal[cuda]'"


class Unavailable(Exception):
    """This machine cannot run the kernel."""


@contextmanager
def reporting(function: Operation) -> Iterator[None]:
    """What NVIDIA's libraries raise becomes an error at the kernel."""
    try:
        yield
    except StreamHalError:
        raise
    except Unavailable as error:
        raise ExecutionError(error_at(function, f"{error}; --target=simt runs the kernel without a GPU")) from None
    except Exception as error:
        advice = "; --target=simt finds the access" * any(
            each in str(error) for each in ("ILLEGAL_ADDRESS", "MISALIGNED")
        )
        raise ExecutionError(error_at(function, f"CUDA failed: {str(error).strip()}{advice}")) from error


def library(name: str) -> Any:
    try:
        return import_module(f"cuda.{name}")
    except ImportError as error:
        raise Unavailable(f"the target cuda needs the extra 'cuda' ({error}): {_INSTALLATION}") from None


def _checked(status: Any, *values: Any) -> Any:
    """The value of a call to the driver."""
    if status:
        raise RuntimeError(status.name)
    return values[0] if values else None


def compiled(source: str, architecture: str) -> tuple[bytes, str]:
    """The cubin for an architecture such as `sm_90`, and the compiler's warnings. This needs no GPU."""
    core, log = library("core"), io.StringIO()
    options = core.ProgramOptions(name="kernel.cu", arch=architecture, std=_STANDARD, no_cache=True)
    return bytes(core.Program(source, "c++", options).compile("cubin", logs=log).code), log.getvalue().strip("\0 \n")


def _nvrtc_version() -> tuple[int, ...]:
    try:
        return library("bindings.nvrtc").nvrtcVersion()[1:]
    except RuntimeError:
        raise Unavailable(f"NVRTC was not found; it comes with the extra 'cuda': {_INSTALLATION}") from None


class Gpu:
    """One device, with the kernels that are loaded on it. Work goes to the default stream, in order with others'."""

    def __init__(self, ordinal: int, counters: Counter[str]) -> None:
        self.core, self._driver, self._counters = library("core"), library("bindings.driver"), counters
        self._start_driver()
        self.device = self.core.Device(ordinal)
        self.stream = self.core.LEGACY_DEFAULT_STREAM
        self._loaded: dict[CudaKernel, Any] = {}

    def _start_driver(self) -> None:
        try:
            (status,) = self._driver.cuInit(0)
        except RuntimeError:
            raise Unavailable("there is no NVIDIA driver on this machine, and so no GPU to run on") from None
        if status.name == "CUDA_ERROR_NO_DEVICE":
            raise Unavailable("the NVIDIA driver finds no GPU")
        if status:
            raise Unavailable(f"the NVIDIA driver does not start: {status.name}")
        driver, needed = _checked(*self._driver.cuDriverGetVersion()) // 1000, _nvrtc_version()[0]
        if driver < needed:
            raise Unavailable(f"the NVIDIA driver is for CUDA {driver}, but NVRTC makes code for CUDA {needed}")

    @contextmanager
    def current(self) -> Iterator[None]:
        """The thread works on this device. Afterwards it has the caller's context again, or none."""
        callers = _checked(*self._driver.cuCtxGetCurrent())
        try:
            self.device.set_current()
            yield
        finally:
            self._driver.cuCtxSetCurrent(callers)

    def loaded(self, kernel: CudaKernel) -> Any:
        if kernel not in self._loaded:
            source, architecture = translation_unit([kernel]), f"sm_{self.device.arch}"
            key = hashlib.sha256(repr((source, architecture, _STANDARD, _nvrtc_version())).encode()).hexdigest()
            if (cubin := cache.read(key)) is None:
                cache.write(key, cubin := compiled(source, architecture)[0])
                self._counters["compilations"] += 1
            loaded = self.core.ObjectCode.from_cubin(cubin).get_kernel(kernel.name)
            if kernel.dynamic_shared_bytes:
                self._allow_shared_memory(loaded, kernel.dynamic_shared_bytes)
            self._loaded[kernel] = loaded
        return self._loaded[kernel]

    def _allow_shared_memory(self, loaded: Any, size: int) -> None:
        if size > (limit := self.device.properties.max_shared_memory_per_block_optin):
            raise Unavailable(f"too much shared memory: it needs {size} bytes, but this GPU gives a block {limit}")
        attribute = self._driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        _checked(*self._driver.cuKernelSetAttribute(attribute, size, loaded.handle, self.device.device_id))

    def allocate(self, size: int) -> int:
        return int(_checked(*self._driver.cuMemAlloc(max(size, 1))))

    def free(self, address: int) -> None:
        """After a fault every call fails, and that fault is the one to report."""
        with self.current():
            self._driver.cuMemFree(address)

    def upload(self, address: int, array: Array) -> None:
        if array.nbytes:
            _checked(*self._driver.cuMemcpyHtoD(address, array.ctypes.data, array.nbytes))
            self._counters["bytes to the GPU"] += array.nbytes

    def download(self, array: Array, address: int) -> None:
        if array.nbytes:
            _checked(*self._driver.cuMemcpyDtoH(array.ctypes.data, address, array.nbytes))
            self._counters["bytes from the GPU"] += array.nbytes
