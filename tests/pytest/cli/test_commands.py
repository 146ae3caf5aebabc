import codecs
import gzip
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.streams import dispatch, execute, program, wait

from xdsl_streamhal import __version__
from xdsl_streamhal.cli import main

NEGATION = program(execute("%a", dispatch("negate", "ro x", "wo r")) + wait("%a"))
PRINTED = "EXEC @main\nresult[0]: hal.buffer_view\n4xf32=-1 -2 -3 -4\n"
INPUT = "--input=4xf32=1 2 3 4"


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("a.mlir").write_text(NEGATION)

    def run(*words):
        try:
            status = main(words)
        except SystemExit as exit_:
            status = exit_.code
        return status, *capsys.readouterr()

    return run


def identity(*types):
    arguments, names = (
        ", ".join(f"%a{i}: {each}" for i, each in enumerate(types)),
        ", ".join(f"%a{i}" for i in range(len(types))),
    )
    Path("a.mlir").write_text(
        f"func.func @f({arguments}) -> ({', '.join(types)}) {{\nreturn {names} : {', '.join(types)}\n}}"
    )


def test_outputs_print_as_in_iree_run_module(command):
    identity("tensor<2x2x3xf32>", "tensor<2xi1>", "i32", "f32", "tensor<2xi8>", "tensor<f32>", "index")
    values = ["2x2x3xf32=1e-7 0.1 123456789 inf nan -0 1 2 3 4 5 6", "2xi1=1 0", "7", "2.5", "2xi8=-1", "f32=1.5", "3"]
    assert command("run", "a.mlir", *(f"--input={each}" for each in values))[1].splitlines()[1:] == [
        "result[0]: hal.buffer_view",
        "2x2x3xf32=[[1E-07 0.1 1.23457E+08][INF NAN -0]][[1 2 3][4 5 6]]",
        "result[1]: hal.buffer_view",
        "2xi1=01 00",
        "result[2]: i32=7",
        "result[3]: f32=2.5",
        "result[4]: hal.buffer_view",
        "2xi8=-1 -1",
        "result[5]: hal.buffer_view",
        "f32=1.5",
        "result[6]: i64=3",
    ]


def test_saved_outputs_have_the_stated_types_and_go_back_in(command):
    identity("index", "i1", "tensor<2xbf16>", "memref<2xi8>")
    np.save("bytes.npy", np.array([255, 1], np.uint8))
    files = [f"{i}.npy" for i in range(5)]
    assert (
        command(
            "run",
            "a.mlir",
            "--input=-7",
            "--input=true",
            "--input=2xbf16=1.5 2",
            "--input=@bytes.npy",
            *(f"--output=@{each}" for each in files),
        )[0]
        == 0
    )
    saved = [np.load(each) for each in files]
    assert [(saved[i].dtype, saved[i].tolist()) for i in (0, 1, 4)] == [
        (np.int64, -7),
        (np.bool_, True),
        (np.int8, [-1, 1]),
    ]
    assert "2xbf16=1.5 2" in command("run", "a.mlir", *(f"--input=@{each}" for each in files[:4]))[1]


def test_expected_outputs(command):
    assert command("run", "a.mlir", INPUT, "--expected_output=4xf32=-1 -2 -3 -4")[0] == 0
    status, _, errors = command("run", "a.mlir", INPUT, "--expected_output=4xf32=-1 -2.5 -3 4")
    assert status == 1 and "first: [1] is -2.0, expected -2.5; worst: [3] is -4.0, expected 4.0" in errors


def test_random_inputs_are_seeded(command):
    runs = [command("run", flag, "a.mlir") for flag in ("--random-inputs", "--random-inputs=0", "--random-inputs=1")]
    assert runs[0][0] == 0 and runs[0] == runs[1] != runs[2]


def test_statistics_and_trace(command):
    status, printed, errors = command("run", "a.mlir", INPUT, "--target=sim", "--stats", "--trace=t.json")
    assert (status, printed) == (0, PRINTED)
    assert "bytes moved: 32" in errors and "negate_entry" in errors and "negate_entry" in Path("t.json").read_text()


BAD_CALLS = {
    "unknown function": (["a.mlir", INPUT, "--function=f"], 2, "a.mlir:1:1: error: unknown function 'f'"),
    "no input": (["a.mlir"], 2, "takes 1 input (4xf32), but got 0"),
    "wrong type": (["a.mlir", "--input=4xi32=1"], 2, "expected 4xf32, but got 4xi32"),
    "too few values": (["a.mlir", "--input=4xf32=1 2"], 2, "needs 1 or 4 values, but has 2"),
    "decimal commas": (["a.mlir", "--input=4xf32=1,5 2,5"], 2, "write decimals with a point"),
    "overflow": (["a.mlir", "--input=4xi8=300"], 2, "300 is not a value of type i8"),
    "huge": (["a.mlir", "--input=99999999x99999999xf32=1"], 2, "larger than the limit"),
    "no such array": (["a.mlir", "--input=@none.npy"], 2, "none.npy: error: cannot read the array"),
    "cut array": (["a.mlir", "--input=@cut.npy"], 2, "cut.npy: error: cannot read the array"),
    "pickle": (["a.mlir", "--input=@pickled.npy"], 2, "pickled Python objects"),
    "no such file": (["none.mlir", INPUT], 2, "none.mlir: error: cannot read the file"),
    "malformed": (["cut.mlir", INPUT], 1, "cut.mlir:2:"),
    "out of bounds": (["short.mlir", INPUT], 1, "short.mlir:8:6: error: out of bounds"),
    "unknown pass": (["a.mlir", INPUT, "-p", "nothing"], 2, "unknown pass 'nothing'"),
    "unknown option": (["a.mlir", INPUT, "-p", "stream-to-hal-inline{fast=true}"], 2, "bad pipeline"),
    "too many outputs": (["a.mlir", INPUT, "--output=@second.npy"], 2, "has 1 output, but --output is given 2 times"),
}


@pytest.mark.parametrize("name", BAD_CALLS)
def test_a_failed_run_says_why_and_leaves_the_output_file_alone(command, name):
    words, expected_status, message = BAD_CALLS[name]
    np.save("pickled.npy", np.array([{}] * 4))
    np.save("cut.npy", np.ones(4, np.float32))
    Path("cut.npy").write_bytes(Path("cut.npy").read_bytes()[:-3])
    Path("cut.mlir").write_text(NEGATION[:60])
    Path("short.mlir").write_text(NEGATION.replace("%x_in[%c0 for %c16]", "%x_in[%c0 for %c8]"))
    Path("out.npy").write_text("as it was")
    before = set(Path().iterdir())
    status, _, errors = command("run", *words, "--output=@out.npy")
    assert (status, errors.count("error:")) == (expected_status, 1) and message in errors
    assert set(Path().iterdir()) == before and Path("out.npy").read_text() == "as it was"


@pytest.mark.parametrize("second", ["no/such/folder.npy", "/dev/full"])
def test_outputs_are_written_all_or_not_at_all(command, second):
    if second.startswith("/") and not Path(second).exists():
        pytest.skip("this system has no device that is always full")
    identity("i32", "i32")
    status, _, errors = command("run", "a.mlir", "--input=1", "--input=2", "--output=@first.npy", f"--output=@{second}")
    assert status == 1 and "cannot write the file" in errors
    assert [each.name for each in Path().iterdir()] == ["a.mlir"]


HEADER = "// -----// IR Dump After CSE: cse ('builtin.module' operation) //----- //\n"
AS_SAVED = {
    "crlf.mlir": NEGATION.replace("\n", "\r\n").encode(),
    "bom.mlir": codecs.BOM_UTF8 + NEGATION.encode(),
    "powershell.mlir": NEGATION.replace("\n", "\r\n").encode("utf-16"),
    **{f"{name}.mlir": NEGATION.encode(name) for name in ("utf-16-le", "utf-16-be", "utf-32", "utf-32-le")},
    "größe 模型.txt": ("// größe\n" + NEGATION.replace("@negate_entry", '@"négation"')).encode(),
    "header.mlir": (HEADER + NEGATION).encode(),
    "colours.mlir": NEGATION.replace("stream.cmd.execute", "\x1b[1;32mstream.cmd.execute\x1b[0m").encode(),
    "packed.mlir.gz": gzip.compress(NEGATION.encode()),
}


@pytest.mark.parametrize("name", AS_SAVED)
def test_ir_as_people_save_it(command, name):
    Path(name).write_bytes(AS_SAVED[name])
    assert command("run", name, INPUT) == (0, PRINTED, "")


@pytest.mark.parametrize("mark", [b"", codecs.BOM_UTF8])
def test_another_encoding_is_refused_at_its_place(command, mark):
    Path("a.mlir").write_bytes(mark + "\n// größe".encode("latin-1"))
    assert "a.mlir:2:6: error: byte 0xf6 is not valid UTF-8" in command("opt", "a.mlir")[2]


def test_a_character_that_cannot_be_seen_is_named(command):
    Path("a.mlir").write_text("func.func\N{NO-BREAK SPACE}@f()", "utf-8")
    assert "a.mlir:1:10: error: unexpected character U+00A0 (no-break space)" in command("opt", "a.mlir")[2]


def test_big_endian_and_fortran_order(command):
    identity("tensor<2x3xi16>")
    np.save("x.npy", np.asfortranarray(np.arange(6).reshape(2, 3).astype(">i2")))
    assert "2x3xi16=[0 1 2][3 4 5]" in command("run", "a.mlir", "--input=@x.npy")[1]


CHECKS = """func.func @passes() {
  %a = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>
  check.expect_almost_eq_const(%a, dense<[1.0, 2.00001]> : tensor<2xf32>) : tensor<2xf32>
  return
}
func.func @fails() {
  %a = arith.constant dense<[1, 2]> : tensor<2xi32>
  check.expect_eq_const(%a, dense<[1, 3]> : tensor<2xi32>) : tensor<2xi32>
  check.expect_all_true(%a) : tensor<2xi32>
  return
}"""


def test_check(command):
    Path("checks.mlir").write_text(CHECKS)
    status, printed, errors = command("check", "checks.mlir")
    assert (status, printed) == (1, "2 checks passed, 1 failed\n")
    assert "checks.mlir:8:3: error:" in errors and "[1] is 2, expected 3" in errors
    Path("checks.mlir").write_text(CHECKS.replace("[1, 3]", "[1, 2]"))
    assert command("check", "checks.mlir") == (0, "3 checks passed, 0 failed\n", "")
    assert command("check", "a.mlir")[0] == 1


def test_verify_diagnostics_fails_in_both_directions(command):
    bad = 'func.func @f() {\n// expected-error @+1 {{is not registered}}\n"no.op"() : () -> ()\n}\n'
    for text, status, message in [
        (NEGATION + "// -----\n" + bad, 0, ""),
        (bad.replace("+1", "+2"), 1, "unexpected error"),
        ("// expected-error {{anything}}\n" + NEGATION, 1, 'expected error "anything" was not produced'),
    ]:
        Path("t.mlir").write_text(text)
        result = command("opt", "t.mlir", "--split-input-file", "--verify-diagnostics")
        assert result[0] == status and message in result[2]


def test_opt_writes_its_file_only_on_success(command):
    assert command("opt", "a.mlir", "-p", "hal-inline-verify", "-o", "b.mlir")[0] == 1 and not Path("b.mlir").exists()
    assert command("opt", "a.mlir", "-p", "stream-to-hal-inline", "-o", "b.mlir")[0] == 0
    assert command("run", "b.mlir", INPUT)[1] == PRINTED


def test_version_and_help(command):
    assert command("--version")[:2] == (0, f"streamhal {__version__}\n")
    assert command()[0] == command("lower")[0] == 2
    for name in ("opt", "run", "check", "validate", "reduce", "explore"):
        assert name in command("--help")[1]
        assert f"usage: streamhal {name}" in command(name, "--help")[1]


def test_stock_xdsl_opt_feeds_run_through_a_pipe():
    lowered = subprocess.run(
        ["xdsl-opt", "-p", "stream-to-hal-inline"], input=NEGATION, capture_output=True, text=True, check=True
    ).stdout
    assert (
        subprocess.run(
            ["streamhal", "run", "-", INPUT], input=lowered, capture_output=True, text=True, check=True
        ).stdout
        == PRINTED
    )


def test_stock_xdsl_opt_imports_only_our_entry_point_for_other_ir():
    script = "import sys; from xdsl.xdsl_opt_main import xDSLOptMain; xDSLOptMain(args=[]).run(); print(sorted(m for m in sys.modules if 'streamhal' in m or m == 'numpy'))"
    printed = subprocess.run(
        [sys.executable, "-c", script], input="func.func private @f()", capture_output=True, text=True, check=True
    ).stdout
    assert printed.splitlines()[-1] == "['xdsl_streamhal', 'xdsl_streamhal.jupyter', 'xdsl_streamhal.universe']"
