"""Run by `test_cuda_launch.py` in a process whose NVIDIA driver is the stand-in."""

import ctypes
import os
import sys
from pathlib import Path

import numpy as np
import pytest

import xdsl_streamhal as sh
from xdsl_streamhal.cli import main
from xdsl_streamhal.data.allocation import aligned_bytes

SAXPY, SOFTMAX, RESULTS, LARGE, TOO_LARGE = map(Path, sys.argv[1:])
PASS = "gpu-vector-distribute"
X, Y = np.random.default_rng(0).standard_normal((2, 2, 4096), np.float32)


class OnGpu:
    """Host memory that says through DLPack that it is the first GPU's."""

    def __init__(self, values, view=lambda array: array):
        self.array = aligned_bytes(values.nbytes).view(values.dtype).reshape(values.shape)
        self.array[...] = values
        self.array = view(self.array)

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream=None, **_):
        self.stream, capsule, pointer_of = stream, self.array.__dlpack__(), ctypes.pythonapi.PyCapsule_GetPointer
        pointer_of.restype, pointer_of.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]
        ctypes.c_int.from_address(pointer_of(capsule, b"dltensor") + 8).value = 2
        return capsule


def saxpy():
    return sh.load(SAXPY, PASS, target="cuda", grid=(4, 2))


def counters(program):
    return list(program.statistics().values())[:4]


for fault, message in [("no device", "finds no GPU"), ("old", "driver is for CUDA 12")]:
    os.environ["DRIVER_FAULT"] = fault
    with pytest.raises(sh.ExecutionError, match=f"{message}.*--target=simt"):
        saxpy().saxpy(2, X, Y, X)
del os.environ["DRIVER_FAULT"]

# Arrays on the host, one of them strided, are copied. Only what the kernel writes comes back.
program, untouched = saxpy(), np.zeros_like(X)
x, _, out = program.saxpy(2, np.asfortranarray(X), Y, untouched)
np.testing.assert_allclose(out, 2 * X + Y, atol=1e-6)
assert (x == X).all() and not untouched.any() and counters(program) == [1, 1, 3 * X.nbytes, X.nbytes]

# Arrays on the GPU are used in place, and the compiled code comes from the cache.
program, arrays = saxpy(), [OnGpu(X), OnGpu(Y), OnGpu(0 * X)]
assert list(program.saxpy(-3, *arrays)) == arrays and arrays[0].stream == 1 and counters(program) == [1, 0, 0, 0]
np.testing.assert_allclose(arrays[2].array, Y - 3 * X, atol=1e-6)

for bad, message in [
    (arrays[1], "overlaps argument 2"),
    (OnGpu(X.T.copy(), np.transpose), "must be contiguous"),
    (OnGpu(np.zeros(8193, np.float32), lambda array: array[1:].reshape(2, -1)), "multiple of 16 bytes"),
    (OnGpu(X.astype(np.float64)), r"expected \?x4096xf32, but got 2x4096xf64"),
]:
    with pytest.raises(sh.CallError, match=f"argument 3 of @saxpy: .*{message}"):
        program.saxpy(1, X, arrays[1], bad)

assert sh.load(RESULTS, target="cuda", grid=(3,)).main(True, -2, 1.5, -7) == (True, -2, 1.5, -7, 2)
assert main(["validate", str(SOFTMAX), "-p", PASS, "--target=simt", "--target=cuda", "--grid=2"]) == 0

# The stand-in gives a block 99 KiB, if it is asked for.
assert sh.load(LARGE, target="cuda").large(np.zeros(32, np.float32)).tolist() == [*range(32)][::-1]
with pytest.raises(sh.ExecutionError, match=r"needs 120000 bytes, but this GPU gives a block 101376; --target=simt"):
    sh.load(TOO_LARGE, target="cuda").too_large(np.zeros(32, np.float32))

# The caller's context, or its lack of one, outlasts calls, launches and faults.
driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()


def current_context():
    driver.cuCtxGetCurrent(ctypes.byref(context))
    return context.value


assert current_context() is None
driver.cuCtxSetCurrent(ctypes.c_void_p(0x1000))
np.testing.assert_allclose(saxpy().saxpy(2, X, Y, X)[2], 2 * X + Y, atol=1e-6)
with program.target.launch("saxpy", [2, X, Y, X]) as launch:
    launch.enqueue()
    assert current_context() == 0x1000

os.environ["DRIVER_FAULT"] = "illegal address"
with pytest.raises(
    sh.ExecutionError, match=r"(?s)saxpy.mlir:\d+:1: error: CUDA failed: .*--target=simt finds the access"
):
    program.saxpy(2, X, Y, X)
assert driver.live_allocations() == 0 and current_context() == 0x1000
