"""The flags that `streamhal run` shares with `iree-run-module` mean the same."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.oracle import NATIVE, dump, needs_iree, tool

from xdsl_streamhal.cli import main
from xdsl_streamhal.cli.arrays import read_values


def identity(*types):
    tensors = ", ".join(f"tensor<{each}>" for each in types)
    names = ", ".join(f"%a{i}" for i in range(len(types)))
    arguments = ", ".join(f"%a{i}: tensor<{each}>" for i, each in enumerate(types))
    return f"func.func @main({arguments}) -> ({tensors}) {{ return {names} : {tensors} }}"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(source, *flags):
        Path("a.mlir").write_text(source)
        return main(["run", "a.mlir", *flags]), "".join(capsys.readouterr())

    return run


def run_in_iree(source, *flags):
    Path("a.vmfb").write_bytes(tool("iree-compile", source, *NATIVE, "--iree-input-demote-f64-to-f32=false"))
    return subprocess.run(
        ["iree-run-module", "--module=a.vmfb", "--function=main", *flags], capture_output=True
    ).returncode


def arrays_in(path):
    with open(path, "rb") as file:
        return [np.load(file).tolist() for _ in iter(lambda: file.peek(1), b"")]


def test_several_arrays_share_an_npy_file(run):
    pair = identity("1xf32", "2xi8")
    assert run(pair, "--input=1xf32=+1", "--input=2xi8=2 3", "--output=@x.npy", "--output=+./x.npy")[0] == 0
    assert run(pair, "--input=@x.npy", "--input=+x.npy", "--output=+x.npy", "--output=+y.npy")[0] == 0
    assert (arrays_in("x.npy"), arrays_in("y.npy")) == ([[1], [2, 3], [1]], [[2, 3]])
    assert (
        run(
            identity("1xf32", "2xi8", "1xf32"), "--input=*x.npy", "--expected_output=@x.npy", "--expected_output=*x.npy"
        )[0]
        == 0
    )
    status, message = run(pair, "--input=@y.npy", "--input=+y.npy")
    assert status == 2 and "y.npy: error: cannot read the array: it has no further array" in message


def test_a_file_without_a_name(run):
    status, message = run(identity("1xf32"), "--input=@")
    assert status == 2 and "--input: '@' is not followed by the name of a file" in message


def test_an_empty_file_expects_nothing_and_is_refused(run):
    Path("none.npy").touch()
    assert run(identity("1xf32"), "--input=1xf32", "--expected_output=*none.npy")[0] == 2


@needs_iree
@pytest.mark.parametrize("pipeline", [None, "", "stream-to-hal-inline"])
def test_raw_files_are_irees(run, pipeline):
    source = identity("4xi4", "2xbf16", "3xi1", "8xi2")
    Path("in.bin").write_bytes(data := bytes.fromhex("21f7 803f00c0 010001 1be4"))
    inputs = ["--input=4xi4=@in.bin", *(f"--input={each}=+in.bin" for each in ("2xbf16", "3xi1", "8xi2"))]
    assert run_in_iree(source, *inputs, *["--output=+iree.bin"] * 4) == 0
    text, flags = (source, []) if pipeline is None else (dump(source), [f"--passes={pipeline}"])
    assert run(text, *flags, *inputs, "--output=@ours.bin", *["--output=+ours.bin"] * 3)[0] == 0
    assert Path("ours.bin").read_bytes() == Path("iree.bin").read_bytes() == data
    assert "4xi4=1 2 7 -1\n" in run(text, *flags, *inputs)[1]


@settings(max_examples=30)
@given(st.sampled_from([2, 4]), st.data())
def test_packed_elements_start_at_the_low_bits(tmp_path_factory, bits, data):
    values = data.draw(st.lists(st.integers(-(1 << bits - 1), (1 << bits - 1) - 1), max_size=9))
    packed = sum(value % (1 << bits) << bits * place for place, value in enumerate(values))
    (path := tmp_path_factory.mktemp("raw") / "a.bin").write_bytes(
        packed.to_bytes(-(-len(values) * bits // 8), "little")
    )
    assert read_values("--input", [f"{len(values)}xi{bits}=@{path}"])[0].astype(int).tolist() == values


@needs_iree
@pytest.mark.parametrize(
    ("type_", "value"),
    [
        ("4xi4", "4xi4=21 F3"),
        ("4xi4", "4xi4=12 10"),
        ("4xi4", "4xi4=01"),
        ("2x4xi2", "2x4xi2=[1b][e4]"),
        ("4xf4E2M1FN", "4xf4E2M1FN=21 7F"),
        ("2xcomplex<f32>", "2xcf64=0000803F00000040"),
        ("2xf32", "2xf32=0x1.8p3 -0x1p-2"),
    ],
)
def test_hexadecimal_text_is_irees(run, type_, value):
    assert run_in_iree(identity(type_), f"--input={value}", "--output=@iree.bin") == 0
    assert run(identity(type_), f"--input={value}", "--output=@ours.bin")[0] == 0
    assert Path("ours.bin").read_bytes() == Path("iree.bin").read_bytes()


@pytest.mark.parametrize(
    ("text", "expected"), [("2xui4=10 11", [10, 11]), ("1xui4=12", [12]), ("2xui4=0xc", [12, 12]), ("2xi8=07", [7, 7])]
)
def test_numbers_that_are_not_memory(text, expected):
    assert read_values("--input", [text])[0].astype(int).tolist() == expected


@pytest.mark.parametrize(("type_", "text", "cause"), [("4xui4", "12", "write 0xc"), ("1xi32", "010", "is octal")])
def test_a_number_that_iree_reads_otherwise_is_refused(run, type_, text, cause):
    status, message = run(identity(type_), f"--input={type_}={text}")
    assert status == 2 and cause in message


@pytest.mark.parametrize("mode", ["never", "always"])
def test_null_inputs(run, mode, monkeypatch):
    monkeypatch.setenv("STREAMHAL_NATIVE", mode)
    source = """util.func public @main(%b: !hal.buffer, %x: f32) -> (i1, f32) {
      %null = util.null : !hal.buffer
      %is_null = util.cmp.eq %b, %null : !hal.buffer
      util.return %is_null, %x : i1, f32
    }"""
    assert run(source, "--input=(null)", "--input=(null)", "--expected_output=1", "--expected_output=0")[0] == 0
    assert run(source, "--input=&1xi8", "--input=(ignored)", "--expected_output=0", "--expected_output=0")[0] == 0
    status, message = run(identity("1xf32"), "--input=(null)")
    assert status == 2 and "expected 1xf32, but got (null)" in message


def test_unsigned_packed_elements(run):
    Path("x.bin").write_bytes(b"\x8f")
    flags = ["--input=2xui4=@x.bin", "--expected_output=2xui4=15 8", "--output=-"]
    assert "2xui4=15 8\n" in run(identity("2xui4"), *flags)[1]


@pytest.mark.parametrize("size", [7, 16])
def test_a_raw_file_of_another_size(run, size):
    Path("x.bin").write_bytes(bytes(size))
    status, message = run(identity("2xf32"), "--input=2xf32=@x.bin")
    assert status == 2 and f"it has {size} bytes instead of 8" in message


@needs_iree
@pytest.mark.parametrize("storage", ["&2xf32", "&2xf32=5 6", "&8xi8=0", "&16xi4"])
def test_a_buffer_for_an_output(run, storage):
    source = """func.func @main(%x: tensor<2xf32>, %s: !hal.buffer {iree.abi.output = 0 : index}) -> tensor<2xf32> {
      %r = arith.mulf %x, %x : tensor<2xf32>
      return %r : tensor<2xf32>
    }"""
    flags = ["--input=2xf32=2 3", f"--input={storage}", "--expected_output=2xf32=4 9"]
    assert run(dump(source), *flags)[0] == run(source, *flags)[0] == run_in_iree(source, *flags) == 0


@needs_iree
@pytest.mark.parametrize(
    ("type_", "given", "expected", "flags", "status"),
    [
        ("f16", 1, 1.001, [], 0),
        ("f16", 1, 1.002, [], 1),
        ("f16", 1, 1.002, ["--expected_f16_threshold=0.01"], 0),
        ("f16", 1, 1.002, ["--expected_f32_threshold=0.01"], 1),
        ("bf16", 1, 1.0078125, [], 0),
        ("bf16", 1, 1.015625, [], 1),
        ("f32", 0, 0.00009, [], 0),
        ("f32", 0, 0.00011, [], 1),
        ("f32", 1000, 1000.009, [], 0),
        ("f32", 1000, 1000.05, [], 1),
        ("f32", 1000, 1000.05, ["--expected_rtol=1e-4"], 0),
        ("f64", 0, 0.00009, [], 0),
        ("f64", 0, 0.00009, ["--expected_f64_threshold=0"], 1),
        ("f32", "nan", "nan", [], 0),
        ("f32", 0, "-0", [], 0),
        ("f32", 0, "-0", ["--equality_mode=exact"], 1),
        ("f32", 3, 3, ["--equality_mode=exact"], 0),
        ("i32", 1000000, 1000001, [], 1),
    ],
)
def test_thresholds(run, type_, given, expected, flags, status):
    flags = [*flags, f"--input=1x{type_}={given}", f"--expected_output=1x{type_}={expected}"]
    assert run(identity(f"1x{type_}"), *flags)[0] == run_in_iree(identity(f"1x{type_}"), *flags) == status


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_flag_files(run, encoding):
    Path("inner").write_text('--input="2xf32=3 4"')
    Path("outer").write_text(
        "# Inputs\r\n\r\n  --input=2xf32=1 2  \r\n// More\r\n--flagfile=inner\r\n", encoding, newline=""
    )
    status, text = run(identity(*["2xf32"] * 3), "--flagfile=outer", "--input=2xf32=5", "--output_max_element_count=1")
    assert status == 0 and text.split("\n")[2::2] == ["2xf32=1...", "2xf32=3...", "2xf32=5..."]


@pytest.mark.parametrize(
    ("text", "message"), [("--flagfile=flags", "includes itself"), ("\n--input 1", "flags:2:1: error: expected one")]
)
def test_bad_flag_files(run, text, message):
    Path("flags").write_text(text)
    status, printed = run(identity("1xf32"), "--flagfile=flags")
    assert status == 2 and message in printed
