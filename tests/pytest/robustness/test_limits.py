"""Past a limit comes a refusal, also in a process with little memory; below it, size alone breaks nothing."""

import gzip
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import xdsl_streamhal as sh
from xdsl_streamhal import sources

resource = pytest.importorskip("resource")


def using(attribute):
    return f'"test.op"() {{a = {attribute}}} : () -> ()\n'


def returning(lines, type_):
    return f"func.func @main() -> {type_} {{\n{lines}\nreturn %r : {type_}\n}}"


HUGE = "tensor<1000000x1000000xf32>"
EXCESSES = {
    "regions": ("builtin.module {\n" * 100_000, "regions are nested more than 64 deep"),
    "arrays": (using("[" * 100_000), "nested too deeply"),
    "doubling aliases": (
        "#a0 = [1]\n" + "".join(f"#a{i + 1} = [#a{i}, #a{i}]\n" for i in range(60)) + using("#a60"),
        "expand to more than",
    ),
    "chained aliases": (
        "#a0 = [1]\n" + "".join(f"#a{i + 1} = [#a{i}]\n" for i in range(5000)),
        "aliases are nested more than 64 deep",
    ),
    "integers": (using("1 : i9999999999"), "integer bitwidth is limited"),
    "splats": (using(f"dense<1.0> : {HUGE}"), "larger than the limit"),
    "tensors": (returning(f"%x = arith.constant 1.0 : f32\n%r = tensor.splat %x : {HUGE}", HUGE), "cannot allocate"),
}


def run_capped(*words, **limits):
    def cap():
        for name, limit in ({"RLIMIT_DATA": 2 << 30, "RLIMIT_CPU": 60} | limits).items():
            resource.setrlimit(getattr(resource, name), (limit, limit))

    return subprocess.run(["streamhal", *words], capture_output=True, text=True, check=False, preexec_fn=cap)


@pytest.mark.parametrize("name", EXCESSES)
def test_excess_is_refused(name, tmp_path):
    text, message = EXCESSES[name]
    (path := tmp_path / "a.mlir").write_text(text)
    done = run_capped("run", path)
    assert done.returncode == 1 and done.stderr.startswith(f"{path}:") and message in done.stderr


def test_a_file_beyond_the_limit_is_not_read(tmp_path):
    with (path := tmp_path / "a.mlir").open("wb") as file:
        file.truncate(sources.MAX_SOURCE_BYTES + 1)
    assert "larger than the limit" in run_capped("opt", path).stderr


def test_the_limit_holds_after_unpacking(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_SOURCE_BYTES", 1000)
    (path := tmp_path / "a.mlir.gz").write_bytes(gzip.compress(b" " * 1001))
    with pytest.raises(sh.IRError, match="larger than the limit"):
        sh.parse(path)


def test_a_long_chain_needs_no_deep_stack(tmp_path):
    length = 5000
    steps = "".join(f"%v{i + 1} = arith.addi %v{i}, %v0 : tensor<2xi32>\n" for i in range(length))
    text = f"func.func @main(%v0: tensor<2xi32>) -> tensor<2xi32> {{\n{steps}return %v{length} : tensor<2xi32>\n}}"
    (path := tmp_path / "a.mlir").write_text(text)
    done = run_capped("run", path, "-p", "stream-to-hal-inline,canonicalize,cse", "--input=2xi32=1 2")
    assert f"2xi32={length + 1} {2 * length + 2}" in done.stdout


def test_a_write_that_runs_out_of_room_leaves_the_old_file(tmp_path):
    type_ = "tensor<100000xf32>"
    (path := tmp_path / "a.mlir").write_text(returning(f"%r = arith.constant dense<1.0> : {type_}", type_))
    np.save(output := tmp_path / "out.npy", 7)
    done = run_capped("run", path, f"--output=@{output}", RLIMIT_FSIZE=100_000)
    assert done.returncode == 1 and "cannot write the file" in done.stderr
    assert np.load(output) == 7 and sorted(tmp_path.iterdir()) == [path, output]


def test_a_run_that_is_killed_while_it_writes_leaves_the_old_file(tmp_path):
    (output := tmp_path / "out.mlir").write_text("old")
    script = """import os, pathlib, sys
from xdsl_streamhal.sources import write_files
write_files({pathlib.Path(sys.argv[1]): lambda file: (file.write(b"half"), file.flush(), os.kill(os.getpid(), 9))})"""
    assert subprocess.run([sys.executable, "-c", script, output], check=False).returncode == -9
    assert Path(output).read_text() == "old"
