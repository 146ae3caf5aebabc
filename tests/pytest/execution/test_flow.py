"""Programs at the flow level and with `hal` executables give numpy's answers on every target."""

import io
import logging

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.oracle import INLINE, dump, needs_iree, tool
from support.programs import SAMPLES

import xdsl_streamhal as sh
from xdsl_streamhal.validation.dispatches import dump_dispatches

TARGETS = ["reference", "cpu", "sim"]
ROWS = "tensor<?x4xf32>"
X = np.arange(12, dtype=np.float32).reshape(3, 4)


def binding(access, type=ROWS):
    return f"!iree_tensor_ext.dispatch.tensor<{access}:{type}>"


def load(source, access, row="0", rows="%n", type=ROWS):
    box = f"offsets = [{row}, 0], sizes = [{rows}, 4], strides = [1, 1]"
    return f"iree_tensor_ext.dispatch.tensor.load {source}, {box} : {binding(access)}{{%n}} -> {type}"


def store(value, target, access, row="0", rows="%n", type=ROWS):
    box = f"offsets = [{row}, 0], sizes = [{rows}, 4], strides = [1, 1]"
    return f"iree_tensor_ext.dispatch.tensor.store {value}, {target}, {box} : {type} -> {binding(access)}{{%n}}"


def program(body, results, declarations=""):
    """`body` has the input as %x, with %n rows, and gives the results as %r0, %r1 and so on."""
    exports = (f"%v{at} = hal.tensor.export %r{at} : {ROWS}{{%n}} -> !hal.buffer_view" for at in range(results))
    views = ", ".join(["!hal.buffer_view"] * results)
    return f"""{declarations}
    util.func public @main(%view: !hal.buffer_view) -> ({views}) {{
      %n = hal.buffer_view.dim<%view : !hal.buffer_view>[0] : index
      %x = hal.tensor.import %view "input0" : !hal.buffer_view -> {ROWS}{{%n}}
      {body}
      {" ".join(exports)}
      util.return {", ".join(f"%v{at}" for at in range(results))} : {views}
    }}"""


@needs_iree
@pytest.mark.parametrize("phase", ["input", "dispatch-creation", "flow", "executable-sources"])
@pytest.mark.parametrize("name", ["constant_weights", "data_dependent_loop"])
def test_irees_dumps(name, phase, monkeypatch):
    monkeypatch.setenv("STREAMHAL_NATIVE", "always")
    sample = SAMPLES[name]
    text = dump(sample.source, phase)
    for target in TARGETS:
        sample.check(sh.load(text, target=target).outputs("main", *sample.inputs()))


SQUARES_IN_PLACE = f"""(%a: {binding("readwrite")}, %n: index, %b: {binding("writeonly")}) {{
  %old = {load("%a", "readwrite")}
  %new = arith.mulf %old, %old : {ROWS}
  {store("%new", "%a", "readwrite")}
  %sum = arith.addf %old, %new : {ROWS}
  {store("%sum", "%b", "writeonly")}
  END
}}"""
SIGNATURE = f"(%x, %n) : ({ROWS}{{%n}}, index) -> (%x{{%n}}, {ROWS}{{%n}})"
UNCHANGED = f"%r2 = flow.tensor.clone %x : {ROWS}{{%n}}"
DISPATCHES = {
    "workgroups": program(
        f"%r0, %r1 = flow.dispatch.workgroups{SIGNATURE} = {SQUARES_IN_PLACE.replace('END', 'flow.return')} {UNCHANGED}",
        3,
    ),
    "outlined": program(
        f"%r0, %r1 = flow.dispatch @kernels::@entry{SIGNATURE} {UNCHANGED}",
        3,
        f"""flow.executable private @kernels {{
          flow.executable.export public @square as("entry")
          builtin.module {{ func.func @square{SQUARES_IN_PLACE.replace("END", "return")} }}
        }}""",
    ),
    "region": program(
        f"""%r0, %r1 = flow.dispatch.region -> ({ROWS}{{%n}}, {ROWS}{{%n}}) {{
          %new = arith.mulf %x, %x : {ROWS}
          %sum = arith.addf %x, %new : {ROWS}
          flow.return %new, %sum : {ROWS}, {ROWS}
        }} {UNCHANGED}""",
        3,
    ),
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("form", DISPATCHES)
def test_a_tied_result_leaves_its_operand_and_the_input_unchanged(form, target, monkeypatch, caplog):
    monkeypatch.setenv("STREAMHAL_NATIVE", "always")
    given = X.copy()
    with caplog.at_level(logging.INFO, "xdsl_streamhal.codegen"):
        results = sh.load(DISPATCHES[form], target=target).main(given)
    np.testing.assert_array_equal([*results, given], [X * X, X + X * X, X, X])
    assert "in a kernel" not in caplog.text.replace("'hal.buffer_view.dim' in a kernel", "")


def hal_kernel(name, factor):
    layout, row = "layout(#layout)", "tensor<1x4xf32>"
    return f"""func.func @{name}() {{
      %word = hal.interface.constant.load {layout} ordinal(0) : i32
      %n = arith.index_castui %word : i32 to index
      %a = hal.interface.binding.subspan {layout} binding(0) : {binding("readonly")}{{%n}}
      %b = hal.interface.binding.subspan {layout} binding(1) : {binding("writeonly")}{{%n}}
      %id = hal.interface.workgroup.id[0] : index
      %row = {load("%a", "readonly", "%id", "1", row)}
      %number = hal.executable.constant.load "{factor}" : i32
      %factor = arith.sitofp %number : i32 to f32
      %factors = tensor.splat %factor : {row}
      %scaled = arith.mulf %row, %factors : {row}
      {store("%scaled", "%b", "writeonly", "%id", "1", row)}
      return
    }}"""


COUNT = """count(%d: !hal.device, %w: index) -> (index, index, index) {
  %one = arith.constant 1 : index
  hal.return %w, %one, %one : index, index, index
}"""
BY_ROWS = program(
    f"""%word = arith.index_cast %n : index to i32
    %r0 = flow.dispatch @kernels::@any::@few[%n](%word, %x) : (i32, {ROWS}{{%n}}) -> {ROWS}{{%n}}""",
    1,
    f"""#layout = #hal.pipeline.layout<constants = 1, bindings = [
      #hal.pipeline.binding<storage_buffer, ReadOnly>, #hal.pipeline.binding<storage_buffer>]>
    hal.executable private @kernels {{
      hal.executable.variant public @any target(<"llvm-cpu", "any">) {{
        hal.executable.constant.block() -> (i32, i32) as ("two", "five") {{
          %two = arith.constant 2 : i32
          %five = arith.constant 5 : i32
          hal.return %two, %five : i32, i32
        }}
        hal.executable.export public @few layout(#layout) condition(%d: !hal.device, %w: index) -> i1 {{
          %three = arith.constant 3 : index
          %is_few = arith.cmpi slt, %w, %three : index
          hal.return %is_few : i1
        }} fallback(@many) {COUNT}
        hal.executable.export public @many layout(#layout) {COUNT}
        builtin.module {{ {hal_kernel("few", "two")} {hal_kernel("many", "five")} }}
      }}
    }}""",
)


@pytest.mark.parametrize("target", TARGETS)
def test_a_hal_executable_with_a_grid_constants_and_a_fallback(target):
    main = sh.load(BY_ROWS, target=target).main
    np.testing.assert_array_equal(main(X[:2]), X[:2] * 2)
    np.testing.assert_array_equal(main(X), X * 5)


@settings(max_examples=25)
@given(st.data())
def test_slices_updates_and_elements_of_any_box(data):
    shape = data.draw(st.tuples(st.integers(1, 4), st.integers(1, 4)))
    sizes = [data.draw(st.integers(0, each)) for each in shape]
    (i, j), (k, m) = ([data.draw(st.integers(0, a - b)) for a, b in zip(shape, sizes, strict=True)] for _ in range(2))
    x = np.arange(1, 1 + np.prod(shape), dtype=np.int32).reshape(shape)
    expected = x.copy()
    expected[k : k + sizes[0], m : m + sizes[1]] = x[i : i + sizes[0], j : j + sizes[1]]
    expected[0, 0] = x[-1, -1]
    numbers = {
        "i": i,
        "j": j,
        "k": k,
        "m": m,
        "h": sizes[0],
        "w": sizes[1],
        "zero": 0,
        "y": shape[0] - 1,
        "z": shape[1] - 1,
    }
    whole, part = f"tensor<{shape[0]}x{shape[1]}xi32>", "tensor<?x?xi32>{%h, %w}"
    text = f"""util.func public @main(%x: {whole}) -> ({whole}, {whole}) {{
      {" ".join(f"%{name} = arith.constant {number} : index" for name, number in numbers.items())}
      %part = flow.tensor.slice %x[%i, %j for %h, %w] : {whole} -> {part}
      %updated = flow.tensor.update %part, %x[%k, %m] : {part} -> %x as {whole}
      %last = flow.tensor.load %x[%y, %z] : {whole}
      %stored = flow.tensor.store %last, %updated[%zero, %zero] : {whole}
      util.return %stored, %x : {whole}, {whole}
    }}"""
    np.testing.assert_array_equal(sh.load(text, target="reference").main(x), [expected, x])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (f"%r0 = flow.tensor.slice %x[%c1, %c0 for %n, %c4] : {ROWS}{{%n}} -> {ROWS}{{%n}}", "out of bounds"),
        (f"%r0 = flow.tensor.update %x, %x[%c1, %c0] : {ROWS}{{%n}} -> %x as {ROWS}{{%n}}", "out of bounds"),
        (f"%r0 = flow.tensor.tie_shape %x : {ROWS}{{%c4}}", "shape 3x4 does not match 4x4"),
        (f"%r0 = flow.tensor.reshape %x : {ROWS}{{%n}} -> {ROWS}{{%c1}}", "cannot reshape"),
        (
            f'%r0 = hal.tensor.import %view "again" : !hal.buffer_view -> {ROWS}{{%c1}}',
            "again: expected 1x4xf32, but got 3x4xf32",
        ),
    ],
)
def test_wrong_sizes_are_errors_at_their_line(body, message):
    text = program(" ".join(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 4)) + f"\n{body}", 1)
    with pytest.raises(sh.ExecutionError, match=rf":6:\d+: error: .*{message}"):
        sh.load(text, target="reference").main(X)


@pytest.mark.parametrize("target", TARGETS)
def test_an_import_is_checked_even_if_nothing_uses_it(target):
    text = """util.func public @main(%view: !hal.buffer_view) {
      %x = hal.tensor.import %view : !hal.buffer_view -> tensor<4xui8> as tensor<4xi8>
      util.return
    }"""
    main = sh.load(text, "canonicalize,cse,dce", target).main
    main(np.zeros(4, np.uint8))
    with pytest.raises(sh.StreamHalError, match="expected 4xui8, but got 4xf32"):
        main(np.zeros(4, np.float32))


@pytest.mark.parametrize("target", TARGETS)
def test_storage_and_fences(target):
    """As a PyTorch program changes its input: the old value is still there after the new one is stored."""
    text = """util.func public @main(%view: !hal.buffer_view, %wait: !hal.fence, %signal: !hal.fence) -> !hal.buffer_view {
      %x = hal.tensor.import wait(%wait) => %view : !hal.buffer_view -> tensor<3x4xf32>
      %twice = arith.addf %x, %x : tensor<3x4xf32>
      %stored = hal.tensor.alias wait(%wait) => %twice : tensor<3x4xf32> to %view : !hal.buffer_view
      %ready:2 = hal.tensor.barrier join(%x, %stored : tensor<3x4xf32>, tensor<3x4xf32>) => %signal : !hal.fence
      %old = hal.tensor.export %ready#0 : tensor<3x4xf32> -> !hal.buffer_view
      util.return %old : !hal.buffer_view
    }"""
    given = X.copy()
    np.testing.assert_array_equal([sh.load(text, target=target).main(given), given], [X, X + X])


@pytest.mark.parametrize("target", TARGETS)
def test_parameters(target):
    text = """util.func public @main(%x: tensor<2xf32>) -> (tensor<3x4xf32>, tensor<2xf32>, tensor<2xf32>) {
      %scope = util.buffer.constant : !util.buffer = "model"
      %key = util.buffer.constant : !util.buffer = "w"
      %at = arith.constant 8 : i64
      %whole = flow.tensor.constant #flow.parameter.named<"model"::"v"> : tensor<3x4xf32>
      %before = flow.parameter.load %scope::%key[%at] : tensor<2xf32>
      %written = flow.parameter.write %x -> %scope::%key[%at] : tensor<2xf32>
      %after = flow.parameter.load %scope::%key[%at] : tensor<2xf32>
      util.return %whole, %before, %after : tensor<3x4xf32>, tensor<2xf32>, tensor<2xf32>
    }"""
    whole, *parts = sh.load(text, target=target, parameters={"model": {"v": -X, "w": X}}).main([7, 8])
    np.testing.assert_array_equal(whole, -X)
    np.testing.assert_array_equal(parts, [[2, 3], [7, 8]])


def test_calls_collectives_and_traces():
    text = program(
        f"""%r0 = flow.call @outside(%x) : ({ROWS}{{%n}}) -> {ROWS}{{%n}}
        %all = flow.channel.default : !flow.channel
        %empty = flow.tensor.empty : {ROWS}{{%n}}
        %r1 = flow.collective.all_reduce sum, f32, %empty, %x, %all : ({ROWS}, {ROWS}, !flow.channel) -> %empty as {ROWS}{{%n}}
        flow.tensor.trace "seen" = [%x : {ROWS}{{%n}}]""",
        2,
        f"flow.func private @outside({ROWS}) -> {ROWS}",
    )
    trace = io.StringIO()
    results = sh.load(text, target="reference", externals={"outside": np.negative}, trace_output=trace).main(X[:1])
    np.testing.assert_array_equal(results, [-X[:1], X[:1]])
    assert trace.getvalue().split("\n")[:2] == ["=== seen ===", "1x4xf32=[0 1 2 3]"]


def translated_by_vmvx(source):
    steps = "iree-hal-materialize-interfaces,hal.executable(iree-hal-configure-executables,iree-hal-translate-all-executables)"
    return tool("iree-opt", dump(source, flags=INLINE), f"--pass-pipeline=builtin.module({steps})").decode()


@needs_iree
@pytest.mark.parametrize("is_translated", [False, True])
@pytest.mark.parametrize("name", ["constant_weights", "data_dependent_loop"])
def test_hal_executables_go_to_the_inline_hal(name, is_translated):
    sample = SAMPLES[name]
    text = translated_by_vmvx(sample.source) if is_translated else dump(sample.source, "executable-sources")
    assert ("!util.list<!util.buffer>" if is_translated else "hal.interface.binding.subspan") in text
    lowered = sh.printed(sh.transform(text, "stream-to-hal-inline,hal-inline-verify"))
    assert "hal.executable " not in lowered
    assert b"util.func" in tool("iree-opt", lowered)
    for target in TARGETS:
        sample.check(sh.load(lowered, target=target).outputs("main", *sample.inputs()))


@pytest.mark.parametrize("form", ["workgroups", "outlined"])
def test_a_dispatch_is_dumped_as_a_program_of_its_own(form, tmp_path):
    (folder,) = dump_dispatches(sh.load(DISPATCHES[form], target="reference"), "main", [X], tmp_path).folders
    np.testing.assert_array_equal(sh.load(folder / "main.mlir", target="reference").main(X), [X * X, X + X * X])
