"""Runs what `-t cuda` prints: on the host through `cuda_on_host.h`, or on a GPU."""

import ctypes
import importlib.util
import shutil
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import xdsl_streamhal as sh
from xdsl_streamhal.codegen.cuda import translation_unit
from xdsl_streamhal.data.allocation import aligned_bytes
from xdsl_streamhal.interpreter.calling import checked_inputs
from xdsl_streamhal.interpreter.signatures import Kind

HERE = Path(__file__).parent
COMPILER = shutil.which("g++") or shutil.which("clang++")
HAS_EXTRA = importlib.util.find_spec("cuda") is not None and importlib.util.find_spec("cuda.core") is not None
GUARD_BYTES, GUARD = 64, 0xA5

needs_compiler = pytest.mark.skipif(not COMPILER, reason="there is no g++ or clang++ to build the kernels for the host")
needs_nvrtc = pytest.mark.skipif(not HAS_EXTRA, reason="the extra `cuda` is not installed")


@cache
def why_no_gpu():
    try:
        sh.load("func.func @main() {\nreturn\n}", target="cuda", workgroup_size=(32,)).main()
    except sh.ExecutionError as error:
        if "--target=simt runs" not in str(error):
            raise
        return error.diagnostics[0].message
    return None


def shared_library(source, path, *flags):
    command = [COMPILER, "-std=c++17", "-shared", "-fPIC", "-x", "c++", "-", "-o", path, *flags]
    done = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[:4000]
    return path


def host_library(kernels, path):
    """A misaligned access, a signed overflow or a subscript outside an array is reported on standard error."""
    source = translation_unit(kernels) + "".join(f"LAUNCHER({each.name})\n" for each in kernels)
    checks = "-fsanitize=alignment,bounds,signed-integer-overflow"
    return shared_library(source, path, "-include", HERE / "cuda_on_host.h", checks)


def kernel_of(program):
    return program.target.kernel(program.signature().name)


def run_on_host(library, program, inputs):
    """The outputs of a program that was loaded for `cuda`."""
    kernel, signature = kernel_of(program), program.signature()
    parameters, outputs, guards = [], [], []

    def pass_array(array):
        memory = aligned_bytes(array.nbytes + 2 * GUARD_BYTES)
        memory[:] = GUARD
        guards.extend([memory[:GUARD_BYTES], memory[-GUARD_BYTES:]])
        inner = memory[GUARD_BYTES:-GUARD_BYTES].view(array.dtype).reshape(array.shape)
        inner[...] = array
        parameters.append(np.array(memory.ctypes.data + GUARD_BYTES, np.uint64))
        return inner

    for port, array in zip(signature.inputs, checked_inputs(signature, inputs), strict=True):
        if port.kind is Kind.SCALAR:
            parameters.append(np.array(array))
        else:
            outputs += [pass_array(array)] * (port.kind is Kind.MEMORY)
            parameters += [
                np.array(size, np.int64)
                for size, declared in zip(array.shape, port.shape, strict=True)
                if declared is None
            ]
    results = [pass_array(np.zeros(port.shape, port.element.dtype)) for port in signature.results]
    launch = getattr(ctypes.CDLL(str(library)), f"launch_{kernel.name}")
    launch.restype = ctypes.c_bool
    grid, block = ((ctypes.c_uint * 3)(*each) for each in (program.target.grid_for(kernel), kernel.workgroup.size))
    assert launch(grid, block, (ctypes.c_void_p * len(parameters))(*(each.ctypes.data for each in parameters))), (
        "deadlock"
    )
    assert all((each == GUARD).all() for each in guards), "a write outside an array"
    return results + outputs
