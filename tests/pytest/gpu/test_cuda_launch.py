"""The way from a call to the driver, and everything that stops it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.cuda import HERE, host_library, kernel_of, needs_compiler, needs_nvrtc, shared_library, why_no_gpu
from support.kernels import kernel
from support.printed_kernels import large_shared_memory

import xdsl_streamhal as sh
from xdsl_streamhal.cli import main

EXAMPLES = Path(__file__).parents[3] / "examples" / "gpu"
PASS = "gpu-vector-distribute"
RUN_SOFTMAX = ["run", str(EXAMPLES / "small_softmax.mlir"), "-p", PASS, "--target=cuda", "--random-inputs"]


@needs_compiler
@needs_nvrtc
@pytest.mark.skipif(sys.platform != "linux", reason="the stand-in for the driver is a Linux library")
def test_launches_through_a_stand_in_for_the_driver(tmp_path):
    types = "i1, i8, f16, i64, index"
    body = f"%id = gpu.block_id x\nreturn %a, %b, %c, %d, %id : {types}"
    (tmp_path / "results.mlir").write_text(kernel("%a: i1, %b: i8, %c: f16, %d: i64", body, results=f"-> ({types})"))
    files = [EXAMPLES / "saxpy.mlir", EXAMPLES / "softmax.mlir", tmp_path / "results.mlir"]
    for name, floats in [("large", 20000), ("too_large", 30000)]:
        files.append(tmp_path / f"{name}.mlir")
        files[-1].write_text(large_shared_memory(floats, name)[0])
    kernels = host_library([kernel_of(sh.load(each, PASS, target="cuda")) for each in files], tmp_path / "kernels.so")
    shared_library((HERE / "driver_on_host.cpp").read_text(), tmp_path / "libcuda.so.1", "-Wl,-soname,libcuda.so.1")
    settings = {"LD_LIBRARY_PATH": str(tmp_path), "HOST_KERNELS": str(kernels), "STREAMHAL_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, Path(__file__).with_name("launch_scenarios.py"), *files]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"equal     {PASS} on cuda" in done.stdout


@needs_nvrtc
def test_without_a_gpu(capsys):
    if not why_no_gpu():
        pytest.skip("this machine has a GPU")
    assert main(RUN_SOFTMAX) == 1
    assert "--target=simt" in capsys.readouterr().err
    assert main(["validate", *RUN_SOFTMAX[1:], "--target=simt"]) == 1
    assert "NVIDIA driver" in capsys.readouterr().err


def test_without_the_extra(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "cuda.core", None)
    assert main(RUN_SOFTMAX) == 1
    error = capsys.readouterr().err
    assert "xdsl-streamhal[cuda]" in error and "--target=simt" in error


SHARED = "%m = memref.alloc() : memref<58113xf32, #gpu.address_space<workgroup>>"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (kernel("", "", (64, 1, 1), 64), ":1:1: error: .* subgroups of 64.*--target=simt"),
        (kernel("", "", (32, 33, 1)), ":1:1: error: .* too many threads: it has 1056.*--target=simt"),
        (kernel("", SHARED), ":1:1: error: .* too much shared memory: it needs 232464 bytes.*--target=simt"),
        (kernel("", "%0 = arith.constant 1.0 : f8E5M2"), ":4:6: error: .* f8E5M2 is not supported.*--target=simt"),
        (
            kernel("%m: memref<4xf32>", "memref.copy %m, %m : memref<4xf32> to memref<4xf32>"),
            ":4:1: error: cannot write 'memref.copy'",
        ),
        (kernel("%m: memref<4xf32, strided<[2]>>", ""), ":1:1: error: .* not a dense array"),
        ((EXAMPLES / "saxpy.mlir").read_text(), "is not distributed: apply -p gpu-vector-distribute"),
        ("func.func @main() {\nreturn\n}", ":1:1: error: .* has no workgroup size"),
    ],
)
def test_refusals(text, message, tmp_path, capsys):
    (path := tmp_path / "a.mlir").write_text(text)
    with pytest.raises(sh.UnsupportedError, match=message):
        (program := sh.load(path, target="cuda")).outputs(program.signature().name, *program.random_inputs())
    assert main(["opt", str(path), "-t", "cuda", "-o", str(tmp_path / "a.cu")]) == 1
    assert ": error: " in capsys.readouterr().err and not (tmp_path / "a.cu").exists()


def test_a_grid_beyond_any_gpu_is_refused():
    with pytest.raises(sh.CallError, match="too large"):
        sh.load(kernel("", ""), target="cuda", grid=(1, 65536))
