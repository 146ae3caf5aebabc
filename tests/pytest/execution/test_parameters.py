"""Weights in archives that IREE and the safetensors and gguf packages write."""

import contextlib

import gguf
import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.mutation import rounds
from support.oracle import LOCAL, NATIVE, dump, needs_iree

import xdsl_streamhal as sh
from xdsl_streamhal.interpreter.parameters import Parameters

pytestmark = needs_iree

SOURCE = """util.global private @w = #flow.parameter.named<"model"::"layer.weight"> : tensor<2x3xf32>
util.global private mutable @count = #flow.parameter.named<"model"::"count"> : tensor<2x3xf32>
func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %w = util.global.load @w : tensor<2x3xf32>
  %count = util.global.load @count : tensor<2x3xf32>
  %product = arith.mulf %x, %w : tensor<2x3xf32>
  %sum = arith.addf %product, %count : tensor<2x3xf32>
  util.global.store %sum, @count : tensor<2x3xf32>
  return %sum : tensor<2x3xf32>
}"""
WEIGHT = np.arange(6, dtype=np.float32).reshape(2, 3)
ARRAYS = {"layer.weight": WEIGHT, "count": np.full((2, 3), 0.5, np.float32)}


@pytest.fixture(scope="module")
def archives(tmp_path_factory):
    from iree.runtime import ParameterIndex
    from safetensors.numpy import save_file

    folder, index = tmp_path_factory.mktemp("weights"), ParameterIndex()
    index.add_buffer("layer.weight", WEIGHT)
    index.add_splat("count", np.float32([0.5]), 24)
    index.create_archive_file(str(folder / "w.irpa"))
    save_file(ARRAYS, folder / "w.safetensors")
    files = {kind: folder / f"w.{kind}" for kind in ("irpa", "safetensors")}
    files |= {order: write_gguf(folder / f"{order}.gguf", ARRAYS, order) for order in ("LITTLE", "BIG")}
    swapped = {key: np.asfortranarray(array.astype(">f4")) for key, array in ARRAYS.items()}
    raw = {key: array.tobytes() for key, array in ARRAYS.items()}
    return files | {"gguf": files["LITTLE"], "arrays": ARRAYS, "swapped": swapped, "bytes": raw}


def write_gguf(path, arrays, order="LITTLE"):
    writer = gguf.GGUFWriter(path, "model", endianess=gguf.GGUFEndian[order])
    writer.add_array("tokens", ["a", "bc"])
    writer.add_array("scores", [1.0, 2.0])
    for key, array in arrays.items():
        writer.add_tensor(key, array.copy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@pytest.mark.parametrize("kind", ["irpa", "safetensors", "gguf", "BIG", "arrays", "swapped", "bytes"])
@pytest.mark.parametrize(
    ("phase", "pipeline"),
    [("tensor", ""), ("async", ""), ("cmd", ""), ("cmd", "stream-to-hal-inline,hal-inline-verify")],
)
def test_constants_and_variables_start_from_parameters(archives, kind, phase, pipeline):
    for target in ("cpu", "sim"):
        main = sh.load(dump(SOURCE, phase), pipeline, target, parameters={"model": archives[kind]}).main
        for calls in (1, 2):
            np.testing.assert_array_equal(main(WEIGHT), 0.5 + calls * WEIGHT * WEIGHT)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({}, "missing parameter '.*' in scope 'model': no parameters were given; pass --parameters=model=FILE"),
        ({"model": {"count": WEIGHT}}, "missing parameter 'layer.weight' in scope 'model'"),
        ({"model": {**ARRAYS, "count": WEIGHT[0]}}, "parameter 'count' in scope 'model' is too short: it has 12 bytes"),
    ],
)
def test_missing_and_short_parameters(parameters, message):
    with pytest.raises(sh.ExecutionError, match=message):
        sh.load(dump(SOURCE), parameters=parameters).main(WEIGHT)


@pytest.mark.parametrize("kind", ["irpa", "safetensors", "gguf"])
def test_a_cut_archive(archives, kind, tmp_path):
    (tmp_path / "cut").write_bytes(archives[kind].read_bytes()[:120])
    with pytest.raises(sh.IRError, match=r"cut: error: damaged parameter archive: .*iree-convert-parameters"):
        sh.load(dump(SOURCE), parameters=tmp_path / "cut")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"[24,48]", b"[20,44]", "starts at 20, but the one before it ends at 24"),
        (b"[2,3]", b"[2,2]", "has 24 bytes, which its shape and type do not take"),
        (b"}} ", b"}}  ", "take 48 of the 49 bytes"),
    ],
)
def test_safetensors_that_would_give_shifted_weights(archives, tmp_path, old, new, message):
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    (path := tmp_path / "w").write_bytes(archives["safetensors"].read_bytes().replace(old, new))
    with pytest.raises(SafetensorError):
        load_file(path)
    with pytest.raises(sh.IRError, match=message):
        Parameters(path)


def test_a_splat_is_repeated_only_as_far_as_it_is_read(tmp_path):
    from iree.runtime import ParameterIndex

    index = ParameterIndex()
    index.add_splat("w", np.uint8([1, 2]), 1 << 39)
    index.create_archive_file(str(tmp_path / "w.irpa"))
    parameters = Parameters(tmp_path / "w.irpa")
    parameters.find("", "w", 1, 1, ())[:] = 7
    assert parameters.find("", "w", 1, 6, ()).tolist() == [7, 1, 2, 1, 2, 1]


def test_a_parameter_that_is_amiss_names_the_files(archives):
    with pytest.raises(sh.ExecutionError, match=r"(?s)missing parameter 'other'.*LITTLE\.gguf: note: "):
        sh.load(SOURCE.replace('"count"', '"other"'), parameters={"model": archives["gguf"]}).main(WEIGHT)


@settings(max_examples=rounds(300))
@given(
    st.sampled_from(["irpa", "safetensors", "gguf"]),
    st.dictionaries(st.integers(0, 280), st.integers(0, 255), min_size=1, max_size=4),
)
def test_a_damaged_header_gives_a_diagnostic_or_entries(archives, kind, changes):
    data = bytearray(archives[kind].read_bytes())
    for position, byte in changes.items():
        data[position % len(data)] = byte
    (path := archives[kind].with_name("damaged")).write_bytes(data)
    with contextlib.suppress(sh.IRError):
        Parameters(path)


LEVELS = [("source", ""), ("tensor", ""), ("async", ""), ("cmd", ""), ("cmd", "stream-to-hal-inline,canonicalize,cse")]
GATHERED = (*NATIVE, "--iree-stream-resource-memory-model=discrete")


def at_level(source, phase, flags=NATIVE):
    return source if phase == "source" else dump(source, phase, flags)


def test_a_source_program_reads_its_parameters():
    main = sh.load(SOURCE, parameters={"model": ARRAYS}).main
    for calls in (1, 2, 3):
        np.testing.assert_array_equal(main(WEIGHT), 0.5 + calls * WEIGHT * WEIGHT)


MIXED = """util.global private @scale = #flow.parameter.named<"m"::"scale"> : tensor<40xf32>
util.global private @steps = #flow.parameter.named<"m"::"steps"> : tensor<40xi32>
util.global private mutable @bias = #flow.parameter.named<"m"::"bias"> : tensor<40xf16>
util.global private @table = #flow.parameter.named<"m"::"table"> : tensor<40xi64>
func.func @main(%x: tensor<40xf32>, %n: tensor<40xi32>, %h: tensor<40xf16>) -> (tensor<40xf32>, tensor<40xi64>) {
  %scale = util.global.load @scale : tensor<40xf32>
  %steps = util.global.load @steps : tensor<40xi32>
  %bias = util.global.load @bias : tensor<40xf16>
  %table = util.global.load @table : tensor<40xi64>
  %moved = arith.addf %bias, %h : tensor<40xf16>
  util.global.store %moved, @bias : tensor<40xf16>
  %wide = arith.extf %moved : tensor<40xf16> to tensor<40xf32>
  %count = arith.addi %steps, %n : tensor<40xi32>
  %real = arith.sitofp %count : tensor<40xi32> to tensor<40xf32>
  %product = arith.mulf %x, %scale : tensor<40xf32>
  %sum = arith.addf %product, %real : tensor<40xf32>
  %all = arith.addf %sum, %wide : tensor<40xf32>
  return %all, %table : tensor<40xf32>, tensor<40xi64>
}"""
RIGHT = {"scale": np.float32, "steps": np.uint32, "bias": np.float16, "table": np.int64}
WRONG = [("scale", np.int32), ("scale", np.float64), ("steps", np.float32), ("steps", np.int64), ("bias", ml_dtypes.bfloat16), ("table", np.float64)]  # fmt: skip


@pytest.mark.parametrize("flags", [NATIVE, GATHERED], ids=["mapped", "gathered"])
@pytest.mark.parametrize(("phase", "pipeline"), [*LEVELS, ("flow", ""), ("executable-sources", "")])
def test_weights_of_another_type_are_refused(phase, pipeline, flags):
    module = sh.transform(at_level(MIXED, phase, flags), pipeline)

    def run(types):
        weights = {key: np.full(40, 3, dtype) for key, dtype in types.items()}
        return sh.load(module, parameters={"m": weights}).main(*(np.full(40, 2, each) for each in ("f4", "i4", "f2")))

    assert [each.tolist() for each in run(RIGHT)] == [[2 * 3 + 5 + 5] * 40, [3] * 40]
    for key, dtype in WRONG:
        with pytest.raises(sh.ExecutionError, match=f"parameter '{key}' in scope 'm' holds .*, but the program reads"):
            run(RIGHT | {key: dtype})


@pytest.mark.parametrize("kind", ["safetensors", "gguf"])
def test_a_file_of_another_type_is_refused(kind, tmp_path):
    from safetensors.numpy import save_file

    arrays, path = {key: array.astype(np.float64) for key, array in ARRAYS.items()}, tmp_path / "w"
    write_gguf(path, arrays) if kind == "gguf" else save_file(arrays, path)
    with pytest.raises(sh.ExecutionError, match="holds f64, but the program reads it as f32"):
        sh.load(dump(SOURCE), parameters={"model": path}).main(WEIGHT)


@pytest.mark.parametrize(("phase", "pipeline"), LEVELS)
def test_weights_of_four_bits(phase, pipeline):
    source = """util.global private @w = #flow.parameter.named<"m"::"w"> : tensor<4xi4>
    func.func @main(%x: tensor<4xi32>) -> tensor<4xi32> {
      %w = util.global.load @w : tensor<4xi4>
      %wide = arith.extsi %w : tensor<4xi4> to tensor<4xi32>
      %sum = arith.addi %wide, %x : tensor<4xi32>
      return %sum : tensor<4xi32>
    }"""
    module, values = sh.transform(at_level(source, phase), pipeline), np.int8([1, 2, 7, -1])
    for weights in (values.astype(ml_dtypes.int4), np.uint8([0x21, 0xF7]), np.int8([0x21, -9])):
        assert sh.load(module, parameters={"m": {"w": weights}}).main([0] * 4).tolist() == [1, 2, 7, -1]
    with pytest.raises(sh.ExecutionError, match="holds i8, but the program reads it as i4"):
        sh.load(module, parameters={"m": {"w": values}}).main([0] * 4)


@pytest.mark.parametrize("model", ["unified", "discrete"])
@pytest.mark.parametrize("pipeline", ["", "stream-to-hal-inline"])
def test_weights_encoded_ahead_of_time_are_refused_and_plain_ones_are_tiled(pipeline, model, tmp_path):
    source = """util.global private @w = #flow.parameter.named<"model"::"w"> : tensor<32x48xf32>
    func.func @main(%x: tensor<16x32xf32>) -> tensor<16x48xf32> {
      %w = util.global.load @w : tensor<32x48xf32>
      %z = arith.constant dense<0.0> : tensor<16x48xf32>
      %r = linalg.matmul ins(%x, %w : tensor<16x32xf32>, tensor<32x48xf32>) outs(%z : tensor<16x48xf32>) -> tensor<16x48xf32>
      return %r : tensor<16x48xf32>
    }"""
    flags = (*LOCAL, "--iree-hal-local-target-device-backends=llvm-cpu", "--iree-opt-data-tiling")
    flags += ("--iree-llvmcpu-target-triple=x86_64-linux-gnu", "--iree-llvmcpu-target-cpu=haswell")
    flags += (f"--iree-stream-resource-memory-model={model}",)
    w, x = (np.random.default_rng(0).integers(-3, 4, shape).astype(np.float32) for shape in ((32, 48), (16, 32)))
    np.testing.assert_array_equal(
        sh.load(dump(source, flags=flags), pipeline, parameters={"model": {"w": w}}).main(x), x @ w
    )
    encoded = dump(source, flags=(*flags, f"--iree-parameter-encoder-output-file={tmp_path / 'encoder.mlir'}"))
    with pytest.raises(sh.ExecutionError, match="'parameter0' in scope 'encoded' is encoded for a back end's layout"):
        sh.load(encoded, pipeline, parameters={"encoded": {"parameter0": w.tobytes()}}).main(x)


@pytest.mark.parametrize("kind", ["irpa", "safetensors", "gguf"])
def test_saving_over_a_loaded_file_changes_nothing(archives, kind, tmp_path):
    (path := tmp_path / "w").write_bytes(archives[kind].read_bytes())
    main = sh.load(dump(SOURCE), parameters={"model": path}).main
    for calls, contents in enumerate([bytes(path.stat().st_size), b""], 1):
        path.write_bytes(contents)
        np.testing.assert_array_equal(main(WEIGHT), 0.5 + calls * WEIGHT * WEIGHT)


def test_the_first_of_two_sources_wins(archives):
    sources = [("model", {"count": np.zeros((2, 3), np.float32)}), ("model", archives["irpa"])]
    np.testing.assert_array_equal(sh.load(dump(SOURCE), parameters=sources).main(WEIGHT), WEIGHT * WEIGHT)
