import io
from importlib import metadata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.oracle import dump, needs_iree, tool

import xdsl_streamhal as sh
from xdsl_streamhal import cli
from xdsl_streamhal.data.archives import read_archive, write_irpa
from xdsl_streamhal.frontends.formats import foreign_dialect

X = np.float32([1, -2, 3])
TOSA = """func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  %y = tosa.add %x, %x : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  return %y : tensor<3xf32>
}
"""
STABLEHLO = TOSA.replace("tosa", "stablehlo")
TORCH = f"""func.func @main(%x: !torch.vtensor<[3],f32>) -> !torch.vtensor<[3],f32> {{
  %two = torch.vtensor.literal(dense_resource<two> : tensor<3xf32>) : !torch.vtensor<[3],f32>
  %y = torch.aten.mul.Tensor %x, %two : !torch.vtensor<[3],f32>, !torch.vtensor<[3],f32> -> !torch.vtensor<[3],f32>
  return %y : !torch.vtensor<[3],f32>
}}
{{-# dialect_resources: {{ builtin: {{ two: "0x04000000{np.float32([2, 2, 2]).tobytes().hex()}" }} }} #-}}
"""


@needs_iree
@pytest.mark.parametrize("text", [TOSA, STABLEHLO, TORCH], ids=["tosa", "stablehlo", "torch"])
def test_text_and_bytecode_run(text, tmp_path):
    (tmp_path / "a.mlirbc").write_bytes(tool("iree-opt", text, "--emit-bytecode"))
    for source in (text, tmp_path / "a.mlirbc"):
        np.testing.assert_array_equal(sh.load(source).main(X), 2 * X)


@needs_iree
def test_bytecode_keeps_its_level_and_damage_is_named(tmp_path):
    bytecode = tool("iree-opt", dump(STABLEHLO), "--emit-bytecode")
    (path := tmp_path / "a.mlirbc").write_bytes(bytecode)
    assert "stream.cmd.dispatch" in sh.printed(sh.parse(path))
    np.testing.assert_array_equal(sh.load(path, target="sim").main(X), 2 * X)
    path.write_bytes(bytecode[:200])
    with pytest.raises(sh.IRError, match=r"a\.mlirbc: error: cannot import this: "):
        sh.parse(path)


@needs_iree
@pytest.mark.parametrize(
    ("element", "value"), [("f64", np.float64(0.1)), ("i64", np.int64(1 << 40)), ("ui8", np.uint8(100))]
)
def test_element_types_are_kept(element, value):
    x = np.full(3, value)
    np.testing.assert_array_equal(sh.load(STABLEHLO.replace("f32", element)).main(x), x + x, strict=True)


@needs_iree
def test_errors_are_at_the_lines_of_the_source(tmp_path, capsys):
    (path := tmp_path / "a.mlir").write_text(f"{TOSA}// -----\n{STABLEHLO.replace('%x, %x', '%x, %z')}")
    assert cli.main(["opt", str(path), "--split-input-file"]) == 1
    printed = capsys.readouterr()
    assert "linalg.generic" in printed.out
    assert "a.mlir:7:26: error: cannot import this: use of undeclared SSA value" in printed.err


@needs_iree
def test_validate_imports_the_files_that_it_is_given():
    assert sh.validate([TOSA, STABLEHLO])
    assert sh.validate([TOSA, STABLEHLO.replace("add", "multiply")]).culprit


def test_opt_can_leave_a_dialect_alone(tmp_path, capsys):
    (tmp_path / "a.mlir").write_text(TOSA)
    assert cli.main(["opt", str(tmp_path / "a.mlir"), "--no-import"]) == 0
    assert "tosa.add" in capsys.readouterr().out


@pytest.mark.parametrize("data", [b"\x08\x09", b"ML\xefR\x00", STABLEHLO.encode(), TORCH.encode()], ids=range(4))
def test_the_missing_extra_is_named(data, tmp_path, monkeypatch, capsys):
    def version(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(metadata, "version", version)
    (tmp_path / "a").write_bytes(data)
    assert cli.main(["run", str(tmp_path / "a")]) == 1
    assert "pip install 'xdsl-streamhal[iree]'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "dialect"),
    [
        ('%0 = "stablehlo.add"(%a, %b)', "stablehlo"),
        ("%0 = tosa.const_shape {values = dense<1>}", "tosa"),
        ('util.func @f() attributes {url = "a//b"} { chlo.erf %a }', "chlo"),
        ("func.func private @f(!torch.int)", "torch"),
        ("// was tosa.add %a, %b", None),
        ('util.return loc("stablehlo.add"(#loc1))', None),
        ("attributes {torch.assume_strict_symbolic_shapes, torch.onnx_meta.ir_version = 9, tosa.a}", None),
        ('dense_resource<torch.w> torch_tensor_4_torch.float32: "0x04"', None),
        ('util.call @torch.forward(%tosa.x) "the tosa.add op"', None),
    ],
)
def test_only_ops_and_types_ask_for_an_import(text, dialect):
    assert foreign_dialect(text) == dialect


@given(st.lists(st.tuples(st.text(), st.binary(max_size=200)), max_size=5))
def test_an_archive_gives_back_what_was_written(tmp_path_factory, parameters):
    write_irpa(file := io.BytesIO(), [(key, np.frombuffer(data, np.uint8)) for key, data in parameters])
    (path := tmp_path_factory.getbasetemp() / "written.irpa").write_bytes(file.getvalue())
    assert [(key, entry.data.tobytes()) for key, entry in read_archive(path)] == parameters
