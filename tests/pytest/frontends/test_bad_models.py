"""Models that are damaged, beyond a limit, or in another format. Each is refused with its cause."""

import io
import lzma
import pickle
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support.oracle import needs_iree

import xdsl_streamhal as sh

onnx = pytest.importorskip("onnx")
graphs = pytest.importorskip("xdsl_streamhal.frontends.onnx_graphs")

OPSETS = 'opset_import: ["" : 17, "local" : 1]'


def model_of(body="y = Add(x, w)", **functions):
    text = "".join(f'<domain: "local", {OPSETS}> {name} (a) => (b) {{ {ops} }}' for name, ops in functions.items())
    model = onnx.parser.parse_model(f"<ir_version: 9, {OPSETS}> main (float[2] x) => (float[2] y) {{ {body} }} {text}")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(2, np.float32), "w"))
    return model


def with_weight(**fields):
    model = model_of()
    model.graph.initializer[0].CopyFrom(
        onnx.TensorProto(**{"name": "w", "data_type": 1, "raw_data": bytes(8)} | fields)
    )
    return model


def external(**entries):
    pairs = [{"key": key, "value": value} for key, value in entries.items()]
    return with_weight(dims=[2], raw_data=None, data_location=onnx.TensorProto.EXTERNAL, external_data=pairs)


def sparse():
    model = model_of()
    model.graph.sparse_initializer.append(
        onnx.helper.make_sparse_tensor(
            model.graph.initializer.pop(), onnx.numpy_helper.from_array(np.int64([0, 1])), [2]
        )
    )
    return model


def nested(depth):
    graph = (model := model_of()).graph
    for _ in range(depth):
        graph = graph.node.add().attribute.add().g
    graph.node.add()
    return model


DOUBLING = {f"f{n}": f"c = local.f{n + 1}(a) b = local.f{n + 1}(c)" for n in range(40)}
CAUSES = {
    "has sparse initializers": sparse(),
    "the LSTM of a function has peepholes": model_of("y = local.f(x)", f="b = LSTM(a, a, a, a, a, a, a, a)"),
    "the function 'f' calls itself": model_of("y = local.f(x)", f="b = local.g(a)", g="b = local.f(a)"),
    "more than the limit of 200000 nodes": model_of("y = local.f0(x)", **DOUBLING),
    "limit of 31 levels": nested(33),
    "not valid: .*input 'v'": model_of("y = Add(x, v)"),
    "'w' has the unknown element type 99": with_weight(dims=[2], data_type=99),
    "'w' has a negative size": with_weight(dims=[-1]),
    "'w' does not fit its shape": with_weight(dims=[2**40]),
    "'moved.bin', but that file is not in its folder": external(location="moved.bin"),
    "cannot read the tensor 'w' from 'w.bin'": external(location="w.bin", offset="far"),
    "is not UTF-8": model_of().SerializeToString().replace(b"Add", b"A\xffd"),
}


@pytest.mark.parametrize("cause", CAUSES)
def test_a_bad_model(cause, tmp_path):
    (tmp_path / "w.bin").write_bytes(bytes(8))
    data = CAUSES[cause] if isinstance(CAUSES[cause], bytes) else CAUSES[cause].SerializeToString()
    with pytest.raises(graphs.ModelError, match=cause):
        graphs.prepared(data, graphs.TensorStore(str(tmp_path), io.BytesIO(), 64))


def zipped(name):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(name, "")
    return file.getvalue()


def as_text(format):
    return onnx.serialization.registry.get(format).serialize_proto(model_of())


@pytest.mark.parametrize("name", ["model.onnx", "model"])
def test_another_kind_of_file(name, tmp_path):
    for data, what in [
        *((as_text(each), "an ONNX model as text") for each in ("textproto", "json", "onnxtxt")),
        (zipped("model.onnx"), "a zip archive"),
        (zipped("model/data.pkl"), "a PyTorch file"),
        (pickle.dumps({}, 2), "a PyTorch file"),
        (lzma.compress(b""), "packed"),
        (tarfile.TarInfo("model.onnx").tobuf(), "packed"),
        (b"\x14\0\0\0ORTM", "a model in ONNX Runtime's own format"),
        (b"\x1c\0\0\0TFL3", "a model of TensorFlow Lite"),
        (b"\n\n<!DOCTYPE html>", "a web page"),
        (b"version https://git-lfs.github.com/spec/v1", "only a pointer of Git LFS"),
    ]:
        (tmp_path / name).write_bytes(data)
        with pytest.raises(sh.IRError, match=f"{name}:1:1: error: this is {what}"):
            sh.parse(tmp_path / name)


def test_a_comment_is_not_taken_for_a_compiled_module(tmp_path):
    (tmp_path / "a.mlir").write_text("// From IREE\nfunc.func @main() {\nreturn\n}")
    assert sh.load(tmp_path / "a.mlir").functions == ["main"]


@needs_iree
def test_a_file_beyond_protobufs_limit(tmp_path):
    with (tmp_path / "model.onnx").open("wb") as file:
        file.truncate(2 << 30)
    with pytest.raises(sh.IRError, match=r"model\.onnx: error: .*limit of 2 GiB"):
        sh.parse(tmp_path / "model.onnx")


def test_an_input_that_is_too_large_to_make_up():
    type = f"tensor<{2**40}x{2**21}xf32>"
    program = sh.load(f"func.func @main(%x: {type}) {{\nreturn\n}}", target="reference")
    with pytest.raises(sh.CallError, match=r":1:1: error: .*limit of 1 TiB"):
        program.random_inputs()


@pytest.mark.skipif(sys.platform != "linux", reason="it forks, and limits memory")
def test_damaged_models_and_artifacts():
    script = Path(__file__).parents[3] / "benchmarks/model_mutations.py"
    output = subprocess.check_output([sys.executable, script, "--count=300", "--commands=0"], text=True)
    assert output.count("300 mutants") == 2
