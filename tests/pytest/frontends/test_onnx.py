import gzip
import subprocess
import sys

import numpy as np
import pytest
from support.oracle import needs_iree, tool

import xdsl_streamhal as sh
from xdsl_streamhal import cli
from xdsl_streamhal.data.model_weights import embed_weights
from xdsl_streamhal.frontends import tools

onnx = pytest.importorskip("onnx")
pytestmark = needs_iree

RANDOM = np.random.default_rng(0)
W, X = RANDOM.standard_normal((20, 10)), RANDOM.standard_normal((3, 20))
LAYER = "main (double[n, 20] x) => (double[n, 10] y) { product = MatMul(x, w) y = Relu(product) }"


def model_of(graph, opset=17, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : {opset}, "custom" : 1]> {graph}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    return model


def saved(folder, model, **options):
    folder.mkdir(exist_ok=True)
    onnx.save(model, folder / "model.onnx", **options)
    return folder / "model.onnx"


def result(source, *inputs, **options):
    return sh.load(source, target="reference", **options).main(*inputs)


def assert_is_layer(source, weights=W, **options):
    np.testing.assert_allclose(result(source, X, **options), np.maximum(X @ weights, 0), rtol=1e-12)


@pytest.fixture(scope="module")
def layer(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("layer"), model_of(LAYER, w=W))


@pytest.fixture
def importer_calls(monkeypatch, tmp_path):
    monkeypatch.setenv("STREAMHAL_CACHE_DIR", str(tmp_path / "cache"))
    calls, run_script = [], tools.run_script
    monkeypatch.setattr(tools, "run_script", lambda *words: calls.append(words) or run_script(*words))
    return calls


def test_weights_follow_the_module_but_stay_out_of_its_text(layer):
    module = sh.transform(sh.parse(layer), "canonicalize")
    assert_is_layer(module)
    text = sh.printed(module)
    assert '#flow.parameter.named<"model"::"w">' in text and "dense" not in text
    with pytest.raises(sh.ExecutionError, match="missing parameter 'w'"):
        result(text, X)
    assert_is_layer(text, parameters={"model": layer})
    assert_is_layer(layer, -W, parameters={"model": {"w": -W}})


def test_programs_of_one_module_share_its_weights(layer):
    module = sh.parse(layer)
    first, second = (sh.load(module).target.machine.parameters.find("model", "w", 0, W.nbytes, []) for _ in range(2))
    assert np.shares_memory(first, second) and first.tobytes() == W.tobytes()


def test_embedded_weights_make_the_text_stand_alone(layer):
    embed_weights(module := sh.parse(layer))
    assert_is_layer(sh.printed(module))


def test_every_command_reads_a_model(layer, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    np.save("y.npy", np.maximum(X @ W, 0))
    assert cli.main(["run", str(layer), "--input=@x.npy", "--expected_output=@y.npy"]) == 0
    assert cli.main(["validate", str(layer), "-p", "cse"]) == 0
    assert cli.main(["explore", str(layer), "-p", "cse"]) == 0
    assert "linalg.matmul" in (tmp_path / "model.html").read_text("utf-8")
    assert cli.main(["check", str(layer)]) == 1
    assert "no check op ran" in capsys.readouterr().err
    assert cli.main(["opt", str(layer), "-o", "a.mlir"]) == 0
    assert f"--parameters=model={layer}" in capsys.readouterr().err
    assert cli.main(["opt", str(layer), "-o", "a.mlir", "--save-parameters=a.irpa"]) == 0
    assert_is_layer("a.mlir", parameters={"model": "a.irpa"})
    assert cli.main(["opt", str(layer), f"--save-parameters={layer}"]) == 2


def test_iree_reads_the_saved_parameters(layer, tmp_path):
    runtime = pytest.importorskip("iree.runtime")
    assert cli.main(["opt", str(layer), "-o", str(tmp_path / "a.mlir"), f"--save-parameters={tmp_path}/a.irpa"]) == 0
    (index := runtime.ParameterIndex()).load(str(tmp_path / "a.irpa"))
    assert [(key, bytes(entry.file_view)) for key, entry in index.items()] == [("w", W.tobytes())]
    assert b"linalg.matmul" in tool("iree-opt", (tmp_path / "a.mlir").read_text())


def test_a_packed_model_of_any_name_and_on_standard_input(layer, tmp_path):
    (tmp_path / "-packed").write_bytes(gzip.compress(layer.read_bytes()))
    assert_is_layer(tmp_path / "-packed")
    done = subprocess.run(["streamhal", "opt", "-"], input=layer.read_bytes(), capture_output=True, check=True)
    assert b"linalg.matmul" in done.stdout


def test_an_old_opset_keeps_its_meaning(tmp_path):
    """Before opset 13, Softmax takes all the axes from the given one on."""
    path = saved(tmp_path, model_of("main (float[2, 3, 4] x) => (float[2, 3, 4] y) { y = Softmax<axis=1>(x) }", 9))
    x = RANDOM.standard_normal((2, 3, 4), np.float32)
    np.testing.assert_allclose(result(path, x), np.exp(x) / np.exp(x).sum((1, 2), keepdims=True), rtol=1e-5)


def test_weights_of_each_kind_and_of_any_name(tmp_path):
    graph = """main (int64[200] x) => (int64[200] y, uint8[200] z, float16[2] h) {
        y = Where(mask, x, big) z = Add(first, second) h = Neg(half) }"""
    mask, big, first = RANDOM.random(200) < 0.5, np.arange(200) << 40, np.arange(200, dtype=np.uint8)
    model = model_of(graph, mask=mask, big=big)
    # These hold their elements in typed fields, and one is listed as an input, as old exporters do.
    make_tensor, types = onnx.helper.make_tensor, onnx.TensorProto
    model.graph.initializer.append(make_tensor("half", types.FLOAT16, [2], [0.5, 3]))
    model.graph.initializer.append(make_tensor('a:"é\\', types.UINT8, [200], first))
    model.graph.input.insert(0, onnx.helper.make_tensor_value_info('a:"é\\', types.UINT8, [200]))
    model.graph.node[1].input[0] = 'a:"é\\'
    ones = onnx.numpy_helper.from_array(np.ones(200, np.uint8))
    model.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["second"], value=ones))
    y, z, h = result(saved(tmp_path, model), -big)
    np.testing.assert_array_equal(y, np.where(mask, -big, big), strict=True)
    np.testing.assert_array_equal(z, first + 1, strict=True)
    np.testing.assert_array_equal(h, np.float16([-0.5, -3]), strict=True)


def test_a_batched_quantized_product_keeps_its_zero_points(tmp_path):
    graph = """main (uint8[2, 3, 4] a, uint8[2, 4, 5] b) => (uint8[2, 3, 5] y)
        <float s = {0.125}, float t = {4.0}, uint8 z = {100}> { y = QLinearMatMul(a, s, z, b, s, z, t, z) }"""
    a, b = (RANDOM.integers(0, 256, shape, np.uint8) for shape in [(2, 3, 4), (2, 4, 5)])
    expected = np.clip(np.rint((a - 100.0) @ (b - 100.0) / 256) + 100, 0, 255)
    np.testing.assert_array_equal(result(saved(tmp_path, model_of(graph)), a, b), expected)


def test_the_cache_follows_external_data_and_survives_damage(tmp_path, importer_calls):
    path = saved(tmp_path / "a", model_of(LAYER, w=W), save_as_external_data=True, location="w.bin")
    assert_is_layer(path)
    assert_is_layer(path)
    assert len(importer_calls) == 1
    path.with_name("w.bin").write_bytes((-W).tobytes())
    assert_is_layer(path, -W)
    (entry,) = (tmp_path / "cache").glob("import-*")
    entry.write_bytes(entry.read_bytes().replace((-W[0]).tobytes(), W[1].tobytes()))
    assert_is_layer(path, -W)
    assert len(importer_calls) == 3
    path.with_name("w.bin").unlink()
    with pytest.raises(sh.IRError, match=r"model\.onnx: error: .*w\.bin"):
        sh.parse(path)


def test_no_cache_is_needed(layer, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("STREAMHAL_CACHE_DIR", str(tmp_path / "file"))
    assert_is_layer(layer)


def test_external_data_outside_the_models_folder_is_refused(tmp_path):
    (tmp_path / "w.bin").write_bytes(W.tobytes())
    model = model_of(LAYER, w=W)
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "../w.bin")
    model.graph.initializer[0].ClearField("raw_data")
    with pytest.raises(sh.IRError, match="outside"):
        sh.parse(saved(tmp_path / "a", model))


def test_errors_name_the_node(tmp_path):
    graph = "main (float[2] x) => (float[2] y) { a = Neg(x) y = custom.Twice(a) }"
    with pytest.raises(sh.IRError, match=r"model\.onnx:2:1: error: .*'onnx.Twice'\ny = custom.Twice\(a\)"):
        sh.parse(saved(tmp_path, model_of(graph)))
    graph = "main (float[n, k] x, float[m, 2] w) => (float[n, 2] y) { a = Neg(x) y = MatMul(a, w) }"
    with pytest.raises(sh.ExecutionError, match=r"model\.onnx:2:1: error: .*\ny = MatMul\(a, w\)"):
        result(saved(tmp_path, model_of(graph)), np.ones((2, 3), np.float32), np.ones((4, 2), np.float32))
    with pytest.raises(sh.CallError, match=r"model\.onnx:1:1: error: @main takes 2 inputs .* but got 0$"):
        result(tmp_path / "model.onnx")


def test_a_cut_off_model_is_named(layer, tmp_path):
    (tmp_path / "a.onnx").write_bytes(layer.read_bytes()[:500])
    with pytest.raises(sh.IRError, match=r"a\.onnx: error: .*damaged or cut off$"):
        sh.parse(tmp_path / "a.onnx")


@pytest.mark.skipif(sys.platform == "win32", reason="it has no signals")
def test_a_crash_is_shown_with_its_cause(layer, tmp_path, monkeypatch, importer_calls):
    (crash := tmp_path / "crash").write_text("#!/bin/sh\necho 'LLVM ERROR: no memory' >&2\nkill -KILL $$\n")
    crash.chmod(0o700)
    monkeypatch.setattr(tools, "_tool", lambda *_: crash)
    with pytest.raises(sh.IRError, match=r"model\.onnx: error: IREE's importer crashed .*: LLVM ERROR: no memory$"):
        sh.parse(layer)
    assert not list(tmp_path.glob("cache/*"))
