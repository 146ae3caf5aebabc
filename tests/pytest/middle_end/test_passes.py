"""What the middle end promises of particular programs."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import xdsl_streamhal as sh
from xdsl_streamhal.analysis import slabs
from xdsl_streamhal.pipelines import new_context, passes_of

BOTH = "tensor-to-flow,flow-to-stream"
NETWORK = Path(__file__).parents[3] / "examples/network.mlir"
T = "tensor<4x8xf32>"
X = np.arange(32, dtype=np.float32).reshape(4, 8) / 8


def simulated(source, *inputs, pipeline=BOTH):
    program = sh.load(source, pipeline, target="sim")
    return program.main(*inputs), program.statistics()


def network_inputs():
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, np.float32) / 4 for shape in [(16, 32), *[(32, 32)] * 3, (32, 10)]]


def network(x, w1, w2, w3, classes):
    weights = np.exp(np.maximum(np.maximum(x @ w1, 0) @ w3 + np.tanh(x @ w2), 0) @ classes)
    return weights / weights.sum(1, keepdims=True)


def test_each_option_costs_something():
    figures = {}
    for option in ("", "fuse", "concurrency", "reuse"):
        first, second = (f"{{{option}=false}}" * (option in own) for own in (["fuse"], ["concurrency", "reuse"]))
        result, figures[option] = simulated(
            NETWORK, *network_inputs(), pipeline=f"tensor-to-flow{first},flow-to-stream{second}"
        )
        np.testing.assert_allclose(result, network(*network_inputs()), 1e-4)
    assert (figures[""]["launches"], figures["fuse"]["launches"]) == (5, 8)
    assert figures["concurrency"]["critical path seconds"] > figures[""]["critical path seconds"]
    assert figures["reuse"]["peak device bytes"] > figures[""]["peak device bytes"]
    assert [*figures[""]["slabs"].values()] == [{"bytes": 3 * 16 * 32 * 4, "lower bound": 3 * 16 * 32 * 4}]


@pytest.mark.skipif(not shutil.which("iree-compile"), reason="needs IREE")
def test_iree_finishes_our_schedule(tmp_path):
    target = ["--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu"]
    command = ["iree-compile", "-", *target, "--compile-from=stream", "-o", tmp_path / "m.vmfb"]
    subprocess.run(command, input=sh.printed(sh.transform(NETWORK, BOTH)).encode(), check=True)
    for place, array in enumerate(network_inputs()):
        np.save(tmp_path / f"{place}.npy", array)
    words = ["--module=m.vmfb", "--function=main", "--output=@out.npy", *(f"--input=@{each}.npy" for each in range(5))]
    subprocess.run(["iree-run-module", *words], cwd=tmp_path, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), network(*network_inputs()), 1e-4)


def test_a_layer_norm_is_one_dispatch():
    def over_rows(name, source):
        return f"{name} = linalg.reduce {{ arith.addf }} ins({source} : {T}) outs(%zeros : tensor<4xf32>) dimensions = [1]\n{name}s = linalg.broadcast ins({name} : tensor<4xf32>) outs(%x : {T}) dimensions = [1]"

    result, figures = simulated(
        f"""func.func @main(%x: {T}) -> {T} {{
      %zeros = arith.constant dense<0.0> : tensor<4xf32>
      %count = arith.constant dense<8.0> : {T}
      {over_rows("%sum", "%x")}
      %mean = arith.divf %sums, %count : {T}
      %centred = arith.subf %x, %mean : {T}
      %squared = arith.mulf %centred, %centred : {T}
      {over_rows("%square", "%squared")}
      %variance = arith.divf %squares, %count : {T}
      %scale = math.rsqrt %variance : {T}
      %y = arith.mulf %centred, %scale : {T}
      return %y : {T}
    }}""",
        X,
    )
    np.testing.assert_allclose(result, (X - X.mean(1, keepdims=True)) / X.std(1, keepdims=True), 1e-5)
    assert (figures["launches"], figures["bytes moved"]) == (1, 2 * X.nbytes)


def test_work_on_weights_is_done_once_and_equal_dispatches_are_shared():
    text = f"""util.global private @w = dense<{X.tolist()}> : {T}
    func.func @main(%x: {T}, %y: {T}) -> ({T}, {T}) {{
      %w = util.global.load @w : {T}
      %e = math.exp %w : {T}
      %a = arith.addf %x, %e : {T}
      %b = arith.addf %y, %e : {T}
      return %a, %b : {T}, {T}
    }}"""
    program = sh.load(text, BOTH, target="sim")
    for _ in range(2):
        np.testing.assert_allclose(program.main(X, -X), [X + np.exp(X), np.exp(X) - X], 1e-6)
    assert sorted(each["launches"] for each in program.statistics()["dispatches"].values()) == [1, 4]


def test_dispatches_that_differ_in_the_sign_of_a_zero_are_not_shared():
    def product(name, zero):
        return f"{name}0 = arith.constant dense<{zero}> : {T}\n{name} = arith.mulf %x, {name}0 : {T}"

    text = f"func.func @main(%x: {T}) -> ({T}, {T}) {{\n{product('%a', '0.0')}\n{product('%b', '-0.0')}\nreturn %a, %b : {T}, {T} }}"
    (a, b), _ = simulated(text, X)
    assert not np.signbit(a).any() and np.signbit(b).all()


@pytest.mark.parametrize("target", ["sim", "cpu"])
def test_output_storage_that_is_also_an_input(target):
    text = """!t = tensor<3x3xf32>
    func.func @main(%x: !t {iree.abi.output = 0 : index}) -> (!t, !t) {
      %y = linalg.transpose ins(%x : !t) outs(%x : !t) permutation = [1, 0]
      return %y, %x : !t, !t
    }"""
    storage = X[:3, :3].copy()
    results = sh.load(text, BOTH * (target == "sim"), target=target).main(storage)
    np.testing.assert_array_equal([*results, storage], [X[:3, :3].T, X[:3, :3], X[:3, :3].T])


def test_a_global_of_dynamic_shape_and_an_external_function():
    text = """!t = tensor<?xf32>
    util.global private mutable @seen = dense<1.0> : !t
    func.func private @twice(!t) -> !t
    func.func @main(%x: !t) -> !t {
      %seen = util.global.load @seen : !t
      %y = call @twice(%x) : (!t) -> !t
      %all = tensor.concat dim(0) %seen, %y, %x : (!t, !t, !t) -> !t
      util.global.store %all, @seen : !t
      return %all : !t
    }""".replace("= dense<1.0> : !t", ": !t = dense<1.0> : tensor<1xf32>")

    def twice(array):
        array *= 2
        return array

    program = sh.load(text, BOTH, target="sim", externals={"twice": twice})
    assert [program.main(each).tolist() for each in ([2], [3, 4])] == [[1, 4, 2], [1, 4, 2, 6, 8, 3, 4]]


@pytest.mark.parametrize(
    ("op", "problem"),
    [
        ("tensor.extract_slice %x[%n] [2] [1] : tensor<?xf32> to tensor<2xf32>", "out of bounds"),
        ("tensor.cast %x : tensor<?xf32> to tensor<2xf32>", "does not fit"),
    ],
)
def test_the_host_keeps_its_checks(op, problem):
    text = (
        f"func.func @main(%x: tensor<?xf32>, %n: index) -> tensor<2xf32> {{\n%y = {op}\nreturn %y : tensor<2xf32>\n}}"
    )
    program = sh.load(text, BOTH, target="reference")
    assert program.main([1, 2], 0).tolist() == [1, 2]
    for offset in (2, -1):
        with pytest.raises(sh.ExecutionError, match=f":2:6: error: .*{problem}"):
            program.main([1, 2, 3], offset)


@pytest.mark.parametrize(
    ("op", "problem"),
    [
        (f"bufferization.to_tensor %m : memref<4x8xf32> to {T}", "cannot be placed"),
        ("bufferization.to_tensor %d : memref<?xf32> to tensor<?xf32>", "cannot be sized"),
    ],
)
def test_a_refusal_names_the_line_and_changes_nothing(op, problem):
    type_ = op.rpartition(" ")[2]
    module = sh.parse(
        f"func.func @main(%m: memref<4x8xf32>, %d: memref<?xf32>) -> {type_} {{\n%y = {op}\nreturn %y : {type_}\n}}"
    )
    before = sh.printed(module)
    with pytest.raises(sh.PassError, match=f":2:6: error: .*{problem}"):
        passes_of("tensor-to-flow")[0].apply(new_context(), module)
    assert sh.printed(module) == before
    assert sh.load(module).main(X, X[0])[0].sum() in (X.sum(), X[0].sum())


def test_validate_steps_through_the_passes():
    report = sh.validate(f"func.func @main(%x: {T}) -> {T} {{\n%y = math.absf %x : {T}\nreturn %y : {T}\n}}", BOTH)
    assert report and "flow-form-dispatches" in str(report) and "stream-layout-slabs" in str(report)


def test_the_memory_plan_shows_each_range():
    picture = str(sh.show_memory_plan(sh.transform(NETWORK, BOTH)))
    assert (picture.count("<title>writes"), picture.count("<title>reads")) == (4, 4)
    with pytest.raises(sh.CallError, match="no memory plan"):
        sh.show_memory_plan(sh.parse(NETWORK))


@pytest.mark.parametrize("seed", range(20))
def test_tenants_that_are_alive_together_do_not_overlap(seed):
    rng = np.random.default_rng(seed)
    tenants = [slabs.Tenant(first, first + int(rng.integers(6)), int(rng.integers(1, 99))) for first in range(30)]
    owners = np.zeros((40, 3000), int)
    for (first, last, size), offset in zip(tenants, slabs.lay_out(tenants), strict=True):
        owners[first : last + 1, offset : offset + size] += 1
    assert owners.max() == 1 and owners.sum(1).max() == slabs.lower_bound(tenants)


@pytest.mark.parametrize(("element", "value"), [("f64", np.float64(-3)), ("i8", np.int8(-3))])
def test_a_fill_converts_its_value(element, value):
    text = f"""func.func @main(%value: {element}) -> {T} {{
      %empty = tensor.empty() : {T}
      %filled = linalg.fill ins(%value : {element}) outs(%empty : {T}) -> {T}
      return %filled : {T}
    }}"""
    for result in (simulated(text, value)[0], sh.load(text).main(value)):
        np.testing.assert_array_equal(result, np.full_like(X, -3))


def test_a_slice_of_a_constant_fails_only_where_it_is_reached():
    text = f"""func.func @main(%x: {T}, %is_taken: i1) -> {T} {{
      %table = arith.constant dense<1.0> : {T}
      %five = arith.constant 5 : index
      %result = scf.if %is_taken -> {T} {{
        %part = tensor.extract_slice %table[%five, 0] [4, 8] [1, 1] : {T} to {T}
        %twice = arith.addf %part, %part : {T}
        scf.yield %twice : {T}
      }} else {{
        scf.yield %x : {T}
      }}
      return %result : {T}
    }}"""
    np.testing.assert_array_equal(simulated(text, X, np.False_)[0], X)
    with pytest.raises(sh.ExecutionError, match=r":5:\d+: error: .*out of bounds"):
        simulated(text, X, np.True_)


def test_the_host_computes_no_element_that_the_loops_leave_alone():
    text = """func.func @main(%value: f32, %matrix: tensor<2x2xf32>) -> f32 {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %diagonal = linalg.generic {indexing_maps = [affine_map<(i) -> (i, i)>], iterator_types = ["parallel"]}
        outs(%matrix : tensor<2x2xf32>) {
      ^bb0(%old: f32):
        linalg.yield %value : f32
      } -> tensor<2x2xf32>
      %corner = tensor.extract %diagonal[%c1, %c0] : tensor<2x2xf32>
      return %corner : f32
    }"""
    assert simulated(text, np.float32(9), np.float32([[1, 2], [3, 4]]))[0] == 3
