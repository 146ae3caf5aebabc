"""Artifacts: made in one process and run in another, with state and errors but without the IR."""

import re
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support.dispatches import Dispatch

import xdsl_streamhal as sh
from xdsl_streamhal.codegen import abi
from xdsl_streamhal.codegen.cpu import compiler
from xdsl_streamhal.codegen.cpu.llvm.processor import Processor, this_processor
from xdsl_streamhal.codegen.cpu.runtime import hooks
from xdsl_streamhal.codegen.cpu.runtime.library import runtime_module

EXAMPLE = Path(__file__).parents[3] / "examples/dense_layer.mlir"

STATEFUL = """util.global private mutable @total = 100 : i32
util.global private @table : !util.buffer
util.global private mutable @seen : !util.buffer = dense<0> : tensor<1xi32>
util.initializer {
  %table = util.buffer.constant : !util.buffer = dense<[2, 0, 5]> : tensor<3xi32>
  util.global.store %table, @table : !util.buffer
  util.return
}
util.func private @entry(%at: index) -> i32 {
  %c4 = arith.constant 4 : index
  %table = util.global.load @table : !util.buffer
  %size = util.buffer.size %table : !util.buffer
  %entry = util.buffer.load %table[%at for %c4] : !util.buffer{%size} -> i32
  util.return %entry : i32
}
util.func public @divide(%at: index) -> (i32, !util.buffer) {
  %entry = util.call @entry(%at) : (index) -> i32
  %total = util.global.load @total : i32
  %next = arith.divsi %total, %entry : i32
  util.global.store %next, @total : i32
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %seen = util.global.load @seen : !util.buffer
  %old = util.buffer.load %seen[%c0 for %c4] : !util.buffer{%c4} -> i32
  %new = arith.addi %old, %entry : i32
  util.buffer.store %new, %seen[%c0 for %c4] : i32 -> !util.buffer{%c4}
  util.return %next, %seen : i32, !util.buffer
}"""


def python(folder, code):
    start = "import numpy as np\nimport xdsl_streamhal as sh\n"
    subprocess.run([sys.executable, "-c", start + code], cwd=folder, check=True, timeout=120)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("artifacts") / "stateful.artifact"
    sh.compile(STATEFUL).save(path)
    return path


def test_the_readmes_example_runs_in_another_process_without_its_ir(tmp_path):
    source = Path(shutil.copy(EXAMPLE, tmp_path))
    python(tmp_path, "sh.compile('dense_layer.mlir', 'stream-to-hal-inline').save('layer')")
    source.unlink()
    x = np.random.default_rng(0).integers(-9, 9, (37, 3)).astype(np.float32)
    np.save(tmp_path / "x.npy", x)
    python(
        tmp_path,
        "import sys\nmain = sh.load_artifact('layer').main\n"
        "np.savez('out', *(each for _ in range(3) for each in main(np.load('x.npy'))))\n"
        "assert 'xdsl_streamhal.codegen.cpu.compiler' not in sys.modules",
    )
    layer = np.maximum(x @ [[1, -1], [0.5, 2], [-2, 0.25]] + [4, -1], 0)
    with np.load(tmp_path / "out.npz") as outputs:
        assert [each.tolist() for each in outputs.values()] == [layer.tolist(), layer.sum(1).tolist()] * 3


def test_another_process_makes_the_same_bytes(tmp_path, saved, monkeypatch):
    monkeypatch.setenv("STREAMHAL_CACHE_DIR", str(tmp_path / "cache"))
    python(tmp_path, f"sh.compile({STATEFUL!r}).save('again')")
    assert (tmp_path / "again").read_bytes() == saved.read_bytes()


def test_each_instance_has_its_own_globals_and_results_their_own_memory(saved):
    first, second = sh.load_artifact(saved), sh.load_artifact(saved)
    results = [first.divide(0), first.divide(8), second.divide(8), first.divide(0)]
    assert [(total, seen.view(np.int32)[0]) for total, seen in results] == [(50, 2), (10, 7), (20, 5), (5, 9)]


def test_faults_name_their_lines_and_leave_the_program_usable(saved):
    program = sh.load_artifact(saved)
    with pytest.raises(sh.ExecutionError, match=r":13:12: error: .*out of bounds.*\n.*:17:12: note: called here"):
        program.divide(12)
    with pytest.raises(sh.ExecutionError, match=r":19:11: error: .*divides by zero"):
        program.divide(4)
    with pytest.raises(sh.CallError, match="takes 1 input"):
        program.divide()
    with pytest.raises(sh.CallError, match="holds only machine code"):
        program.emit("kernel")
    assert program.divide(0)[0] == 50


def test_inputs_are_made_up_for_an_argument_that_only_the_declaration_describes(tmp_path):
    sh.compile("""util.func public @main(%x: !hal.buffer_view) -> !hal.buffer_view attributes {iree.reflection = {
      iree.abi.declaration = "sync func @main(%input0: tensor<2x4xf16>) -> (%output0: tensor<2x4xf16>)"}} {
      util.return %x : !hal.buffer_view
    }""").save(tmp_path / "identity")
    program = sh.load_artifact(tmp_path / "identity")
    (x,) = program.random_inputs()
    assert (x.shape, x.dtype) == ((2, 4), np.float16)
    np.testing.assert_array_equal(program.main(x), x, strict=True)


def test_a_kernel_that_works_in_place_leaves_the_callers_array_and_reports_its_fault():
    dispatch = Dispatch()
    divisors = dispatch.input(x := np.int32([1, 2, 3, 6]))
    body = "%c = arith.constant 6 : i32\n%r = arith.divsi %c, %a0 : i32\nlinalg.yield %r : i32"
    main = sh.load_artifact(sh.compile(dispatch.text(dispatch.map([divisors], "i32", body), in_place_of=divisors))).main
    for _ in range(4):
        assert (main(x).tolist(), x.tolist()) == ([6, 3, 2, 1], [1, 2, 3, 6])
        with pytest.raises(sh.ExecutionError, match=r"'stream.cmd.dispatch' failed"):
            main(x - 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "util.func private @f()\nutil.func @main() {\nutil.call @f() : () -> ()\nutil.return\n}",
            ":3:1: .*interpreter",
        ),
        (
            "func.func @main(%x: vector<2xf32>) -> vector<2xf32> {\nreturn %x : vector<2xf32>\n}",
            ":1:1: .*cannot compile",
        ),
    ],
)
def test_what_needs_the_interpreter_is_refused_at_its_line(text, message):
    with pytest.raises(sh.UnsupportedError, match=message):
        sh.compile(text)


def test_files_that_do_not_fit_are_refused(saved, tmp_path, monkeypatch):
    data, path = saved.read_bytes(), tmp_path / "bad"
    inside_code = data.index(b".text")
    for contents in (b"", STATEFUL.encode(), data[:-40], data[:inside_code] + b"?" + data[inside_code + 1 :]):
        path.write_bytes(contents)
        with pytest.raises(sh.CallError, match="bad: error: this is not an artifact, or it is damaged"):
            sh.load_artifact(path)
    with pytest.raises(sh.CallError, match="cannot read"):
        sh.load_artifact(tmp_path / "absent")
    with zipfile.ZipFile(tmp_path / "unsealed", "w") as archive:
        archive.writestr("manifest.json", "{}")
    with pytest.raises(sh.CallError, match="another version"):
        sh.load_artifact(tmp_path / "unsealed")
    monkeypatch.setattr(abi, "VERSION", abi.VERSION + 1)
    with pytest.raises(sh.CallError, match="another version"):
        sh.load_artifact(saved)


def test_code_for_another_cpu_is_made_but_not_run():
    other = Processor.describe("aarch64-unknown-freebsd", "neoverse-n1", "+neon")
    artifact = compiler.compile(sh.parse(EXAMPLE), other)
    elf_machine, aarch64 = slice(18, 20), (183).to_bytes(2, "little")
    assert {code.data[elf_machine] for code in artifact.code.values()} == {aarch64}
    with pytest.raises(sh.UnsupportedError, match="aarch64-unknown-freebsd cannot run"):
        sh.load_artifact(artifact)
    with pytest.raises(sh.UnsupportedError, match=r"lacks .*: future"):
        sh.load_artifact(replace(artifact, triple=this_processor().triple, features="+future"))


def test_code_and_runtime_need_only_the_system_and_the_hooks():
    runtime, artifact = runtime_module(this_processor()), sh.compile(EXAMPLE)
    needed = {*runtime.imports, *(name for code in artifact.code.values() for name in code.imports)}
    system = re.compile(r"(pthread|sched)_\w+|posix_memalign|madvise|free|clock_gettime")
    foreign = {name for name in needed - set(runtime.exports) if not system.fullmatch(name)}
    assert foreign == {hooks.POLL, hooks.SITE, hooks.DROP}
