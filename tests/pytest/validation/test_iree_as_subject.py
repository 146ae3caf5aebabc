"""`validate --iree`, with the real IREE and with launchers that spoil what it does."""

import os
import shutil
import sys

import numpy as np
import pytest
from support.oracle import NATIVE, needs_iree
from support.streams import line_of

import xdsl_streamhal as sh
from xdsl_streamhal.cli import main

PRODUCT = """func.func @main(%a: tensor<4x8xf32>, %b: tensor<8x4xf32>) -> tensor<4x4xf32> {
  %zero = arith.constant dense<0.0> : tensor<4x4xf32>
  %s = arith.addf %a, %a : tensor<4x8xf32>
  %p = linalg.matmul ins(%s, %b : tensor<4x8xf32>, tensor<8x4xf32>) outs(%zero : tensor<4x4xf32>) -> tensor<4x4xf32>
  return %p : tensor<4x4xf32>
}
"""
A, B = (np.random.default_rng(0).normal(size=shape).astype(np.float32) for shape in ((4, 8), (8, 4)))
DEMOTE = [f"--iree-global-opt-demote-contraction-inputs-{each}" for each in ("operations=all", "type=bf16")]


@pytest.fixture(autouse=True)
def only_the_ends_of_logs(monkeypatch):
    monkeypatch.setattr("xdsl_streamhal.validation.log_search.LogSearch.check_others", lambda self: None)


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    def install(name, script):
        start = f"#!{sys.executable}\nimport os, subprocess, sys, time\nREAL, WORDS = {shutil.which(name)!r}, sys.argv[1:]\n"
        (tmp_path / name).write_text(start + script)
        (tmp_path / name).chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    return install


@needs_iree
def test_the_pass_that_demotes_and_the_line_of_the_source():
    report = sh.validate(PRODUCT, iree=[*NATIVE, *DEMOTE], inputs=[A, B], expected_outputs=[2 * A @ B])
    assert report.verdict.startswith("the results differ after iree-global-opt-demote-contraction-inputs")
    assert report.culprit.diagnostics[-2].place.line == line_of(PRODUCT, "linalg.matmul")
    assert report.culprit.diagnostics[-1].message == "the compiled module gives other results"


@needs_iree
def test_a_dispatch_that_only_the_binary_gets_wrong(stand_in):
    stand_in(
        "iree-compile",
        "text = sys.stdin.read()\n"
        "text = text if '--mlir-print-ir-after-all' in WORDS else text.replace('arith.addf', 'arith.mulf', 1)\n"
        "sys.exit(subprocess.run([REAL, *WORDS], input=text.encode()).returncode)",
    )
    report = sh.validate(PRODUCT, iree=NATIVE, inputs=[A, B])
    assert "the first dispatch that IREE gets wrong is @main_dispatch_0_elementwise" in report.verdict


@needs_iree
@pytest.mark.parametrize(
    "flags",
    [
        [
            *NATIVE,
            "--iree-opt-data-tiling",
            "--iree-llvmcpu-enable-ukernels=all",
            "--iree-llvmcpu-target-cpu=x86-64-v2",
        ],
        ["--iree-hal-target-device=hip", "--iree-rocm-target=gfx942", "--compile-to=executable-targets"],
        ["--iree-hal-target-device=cuda", "--iree-cuda-target=sm_80", "--compile-to=executable-targets"],
    ],
    ids=["micro-kernels", "mfma", "mma.sync"],
)
def test_kernels_are_followed_up_to_llvm(flags):
    source = PRODUCT.replace("4x8xf32", "16x16xf16").replace("8x4xf32", "16x16xf16").replace("4x4x", "16x16x")
    inputs = list(np.random.default_rng(1).integers(-4, 4, (2, 16, 16)).astype(np.float16))
    report = sh.validate(source, iree=flags, inputs=inputs)
    ends = {each.dispatch: each for each in report.stages if each.dispatch and each.stage.may_run}
    assert report and ends and {str(each.status) for each in ends.values()} <= {"equal", "unchanged"}


@needs_iree
def test_every_kind_of_value_crosses_to_the_runtime():
    types = ["tensor<3xbf16>", "tensor<2x2xi1>", "tensor<0x3xf32>", "tensor<i64>", "tensor<?xui8>", "i32", "f32"]
    names = [f"%x{index}" for index in range(len(types))]
    arguments = ", ".join(map(": ".join, zip(names, types, strict=True)))
    source = (
        f"func.func @main({arguments}) -> ({', '.join(types)}) {{\nreturn {', '.join(names)} : {', '.join(types)}\n}}"
    )
    report = sh.validate(source, iree=NATIVE, dumps=False)
    assert [each.status for each in report.stages] == ["reference", "equal"]


@needs_iree
def test_flags_that_iree_refuses(tmp_path, capsys):
    (path := tmp_path / "main.mlir").write_text(PRODUCT)
    assert main(["validate", str(path), "--iree", f"--no-such-flag; touch {tmp_path}/ran"]) == 2
    assert "refuses these flags: Unknown command line argument '--no-such-flag;'" in capsys.readouterr().err
    assert not (tmp_path / "ran").exists()


def test_no_flags_mean_the_cpu(stand_in, tmp_path, capsys):
    stand_in("iree-compile", "os.abort()")
    (path := tmp_path / "main.mlir").write_text(PRODUCT)
    assert main(["validate", "--iree", str(path)]) == main(["validate", str(path), "--iree", "--seed", "1"]) == 1
    assert capsys.readouterr().err.count("--iree-hal-local-target-device-backends=llvm-cpu") == 2


def test_flags_may_start_with_a_line_break(stand_in, tmp_path, capsys):
    stand_in("iree-compile", "os.abort()")
    (path := tmp_path / "main.mlir").write_text(PRODUCT)
    assert main(["validate", str(path), "--iree", "\n  --iree-hal-target-backends=vmvx\n"]) == 1
    assert "main.mlir --iree-hal-target-backends=vmvx" in capsys.readouterr().err


def test_calls_that_make_no_sense(monkeypatch, tmp_path):
    with pytest.raises(sh.CallError, match="do not go with a pipeline"):
        sh.validate(PRODUCT, "cse", iree="")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    with pytest.raises(sh.CallError, match="no iree-compile on the PATH"):
        sh.validate(PRODUCT, iree="")


@pytest.mark.parametrize(("end", "verdict"), [("os.abort()", "IREE crashes"), ("time.sleep(99)", "IREE hangs")])
def test_a_compiler_that_does_not_end_well(stand_in, end, verdict):
    headers = [("Before", "first"), ("After", "first"), ("Before", "outer"), ("Before", "guilty")]
    trace = "".join(
        f"// -----// IR Dump {a} Pass: {b} //----- //\nfunc.func @f_dispatch_2() {{...}}\n" for a, b in headers
    )
    stand_in("iree-compile", f"os.write(2, {trace.encode()!r} * ('--mlir-print-ir-before-all' in WORDS))\n{end}")
    report = sh.validate(PRODUCT, iree="", inputs=[A, B], timeout=1 if "sleep" in end else None)
    assert report.verdict == f"{verdict} in guilty, in the dispatch @f_dispatch_2"


def test_a_runtime_that_crashes(stand_in):
    stand_in("iree-compile", "open(WORDS[-1], 'w').close()")
    stand_in("iree-run-module", "os.abort()")
    assert sh.validate(PRODUCT, iree="", dumps=False, inputs=[A, B]).culprit.status == "crash"
    with pytest.raises(sh.CallError, match="no closing quotation"):
        sh.validate(PRODUCT, iree="--flag='")


@pytest.mark.parametrize("flags", ["--output-format=vm-c", "--mlir-print-ir-tree-dir dumps --output-format vm-asm"])
def test_a_module_that_is_no_bytecode_is_not_blamed(stand_in, flags):
    stand_in("iree-compile", "assert 'dumps' not in WORDS\nopen(WORDS[-1], 'w').close()")
    stand_in("iree-run-module", "sys.exit(1)")
    report = sh.validate(PRODUCT, iree=flags, dumps=False, inputs=[A, B])
    assert report.culprit is None
    assert "no bytecode" in report.unchecked[0]
