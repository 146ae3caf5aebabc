"""`--dump-dispatches`, with IREE running what it writes."""

import subprocess

import numpy as np
import pytest
from support.oracle import NATIVE, dump, needs_iree, tool
from support.programs import SAMPLES

from xdsl_streamhal.cli import main


@needs_iree
@pytest.mark.parametrize("pipeline", ["", "stream-to-hal-inline"])
@pytest.mark.parametrize("name", ["dynamic_transpose_slice", "update_keeps_original", "scatter_max"])
def test_dumped_dispatches_give_their_outputs_in_iree(name, pipeline, tmp_path, monkeypatch):
    (source := tmp_path / "program.mlir").write_text(dump(SAMPLES[name].source))
    words = []
    for index, array in enumerate(SAMPLES[name].inputs()):
        np.save(tmp_path / f"{index}.npy", array)
        words.append(f"--input=@{tmp_path / f'{index}.npy'}")
    assert main(["run", str(source), "-p", pipeline, *words, f"--dump-dispatches={tmp_path / 'dumps'}"]) == 0
    folders = list((tmp_path / "dumps").iterdir())
    assert len(folders) == source.read_text().count("stream.executable.export")
    for folder in folders:
        assert passes_in_both(folder, monkeypatch)


def dumped(text, tmp_path, *flags):
    (source := tmp_path / "program.mlir").write_text(text)
    assert main(["run", str(source), "--random-inputs", *flags, f"--dump-dispatches={tmp_path / 'dumps'}"]) == 0
    return sorted((tmp_path / "dumps").iterdir())


def passes_in_both(folder, monkeypatch):
    monkeypatch.chdir(folder)
    (folder / "main.vmfb").write_bytes(tool("iree-compile", (folder / "main.mlir").read_text(), *NATIVE))
    theirs = subprocess.run(["iree-run-module", "--module=main.vmfb", "--flagfile=run.flags"], capture_output=True)
    return main(["run", "main.mlir", "--flagfile=run.flags"]) == 0 and theirs.returncode == 0


@needs_iree
@pytest.mark.parametrize("type_", ["bf16", "f8E5M2", "f8E4M3FN", "i32", "i4", "i1", "f16"])
def test_every_element_type_reaches_iree_run_module(type_, tmp_path, monkeypatch):
    tensor, combine = f"tensor<16x{type_}>", "xori" if type_.startswith("i") else "maximumf"
    source = f"""func.func @main(%a: {tensor}, %b: {tensor}) -> {tensor} {{
      %r = arith.{combine} %a, %b : {tensor}
      return %r : {tensor}
    }}"""
    (folder,) = dumped(dump(source), tmp_path)
    assert passes_in_both(folder, monkeypatch)
    (output,), (first,) = folder.glob("output0.*"), folder.glob("input0.*")
    output.write_bytes(first.read_bytes())
    assert subprocess.run(
        ["iree-run-module", "--module=main.vmfb", "--flagfile=run.flags"], capture_output=True
    ).returncode


@needs_iree
@pytest.mark.parametrize("rows", ["5", "?"])
def test_dispatches_on_tiled_data(rows, tmp_path, monkeypatch, capsys):
    a, b, c = f"tensor<{rows}x7xf32>", "tensor<7x3xf32>", f"tensor<{rows}x3xf32>"
    source = f"""func.func @main(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
      %r = linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c}) -> {c}
      return %r : {c}
    }}"""
    text = tool("iree-compile", source, *NATIVE, "--iree-opt-data-tiling", "--compile-to=stream").decode()
    assert "iree_encoding" in text
    folders = dumped(text, tmp_path)
    assert any("matmul" in each.name for each in folders) == (rows != "?")
    assert ("dynamic sizes" in capsys.readouterr().err) == (rows == "?")
    assert all(passes_in_both(each, monkeypatch) for each in folders)


ALIASED = """
stream.executable private @shift {
  stream.executable.export public @shift workgroups() -> (index, index, index) {
    %x, %y, %z = iree_tensor_ext.dispatch.workgroup_count_from_slice()
    stream.return %x, %y, %z : index, index, index
  }
  builtin.module {
    func.func @shift(%from: !stream.binding, %to: !stream.binding) {
      %c0 = arith.constant 0 : index
      %in = stream.binding.subspan %from[%c0] : !stream.binding -> IN
      %out = stream.binding.subspan %to[%c0] : !stream.binding -> OUT
      %v = iree_tensor_ext.dispatch.tensor.load %in, offsets = [0], sizes = [4], strides = [1] : IN -> tensor<4xf32>
      %e = tensor.empty() : tensor<4xf32>
      %n = linalg.map {arith.negf} ins(%v : tensor<4xf32>) outs(%e : tensor<4xf32>)
      iree_tensor_ext.dispatch.tensor.store %n, %out, offsets = [0], sizes = [4], strides = [1] : tensor<4xf32> -> OUT
      return
    }
  }
}
util.func public @main(%x: !hal.buffer_view) -> !hal.buffer_view {
  %c0 = arith.constant 0 : index
  %c16 = arith.constant 16 : index
  %0 = stream.tensor.import %x : !hal.buffer_view -> tensor<4xf32> in !stream.resource<external>{%c16}
  %1 = stream.cmd.execute with(%0 as %a: !stream.resource<external>{%c16}) {
    stream.cmd.dispatch @shift::@shift {
      ro %a[%c0 for %c16] : !stream.resource<external>{%c16}, wo %a[%c0 for %c16] : !stream.resource<external>{%c16}
    }
  } => !stream.timepoint
  %2 = stream.timepoint.await %1 => %0 : !stream.resource<external>{%c16}
  %3 = stream.tensor.export %2 : tensor<4xf32> in !stream.resource<external>{%c16} -> !hal.buffer_view
  util.return %3 : !hal.buffer_view
}""".replace("IN", "!iree_tensor_ext.dispatch.tensor<readonly:tensor<4xf32>>").replace(
    "OUT", "!iree_tensor_ext.dispatch.tensor<writeonly:tensor<4xf32>>"
)


@needs_iree
def test_two_bindings_of_one_buffer_stay_one_buffer(tmp_path, monkeypatch):
    (folder,) = dumped(ALIASED, tmp_path, "--input=4xf32=1 2 3 4")
    (only_input,) = folder.glob("input*")
    assert np.load(only_input).view(np.float32).tolist() == [1, 2, 3, 4]
    assert np.load(folder / "output0.npy").tolist() == [-1, -2, -3, -4]
    assert passes_in_both(folder, monkeypatch)
    assert "stream.cmd.copy" not in dump((folder / "main.mlir").read_text())
