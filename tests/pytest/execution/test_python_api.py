import io
from pathlib import Path

import numpy as np
import pytest
from support.streams import (
    CONSTANTS,
    X,
    copy,
    dispatch,
    executable,
    execute,
    line_of,
    load,
    program,
    sized,
    store,
    wait,
)
from xdsl.dialects import test
from xdsl.interpreter import InterpreterFunctions, impl, register_impls

import xdsl_streamhal as sh

EXAMPLE = Path(__file__).parents[3] / "examples" / "dense_layer.mlir"
INPUT = np.array([1, 2, 3, 4], np.float32)
NEGATION = program(execute("%a", dispatch("negate", "ro x", "wo r")) + wait("%a"))


@pytest.fixture(
    params=[("", "reference"), ("", "cpu"), ("stream-to-hal-inline", "cpu"), ("stream-to-hal-inline", "sim")], ids=str
)
def loaded(request, monkeypatch):
    monkeypatch.setenv("STREAMHAL_NATIVE", "always")
    return lambda source, **options: sh.load(source, *request.param, **options)


def test_a_path_text_and_a_module_load_alike():
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    expected = np.maximum(x @ [[1, -1], [0.5, 2], [-2, 0.25]] + [4, -1], 0)
    module = sh.parse(EXAMPLE)
    for source in (EXAMPLE, str(EXAMPLE), EXAMPLE.read_text(), module):
        layer, sums = sh.load(source, "stream-to-hal-inline").main(x)
        np.testing.assert_allclose(layer, expected)
        np.testing.assert_allclose(sums, expected.sum(1))
    assert "stream.cmd.dispatch" in str(module)


class OnlyDlpack:
    def __dlpack__(self, **options):
        return INPUT.__dlpack__(**options)


class OnlyArray:
    def __array__(self, dtype=None, copy=None):
        return INPUT


def test_any_kind_of_array_goes_in(loaded):
    negate = loaded(NEGATION).main
    read_only, unaligned = np.broadcast_to(INPUT, 4), np.frombuffer(b"x" + INPUT.tobytes(), np.float32, offset=1)
    for each in (
        np.repeat(INPUT, 2)[::2],
        read_only,
        unaligned,
        INPUT.astype(">f4"),
        OnlyDlpack(),
        OnlyArray(),
    ):
        np.testing.assert_array_equal(negate(each), -INPUT)


def test_a_list_takes_the_type_of_its_argument():
    np.testing.assert_array_equal(sh.load(NEGATION).main([1, 2, 3, 4.0]), -INPUT)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ((), r"@main takes 1 input \(4xf32\), but got 0"),
        ((INPUT.astype(np.float64),), "argument 0 of @main: expected 4xf32, but got 4xf64"),
        ((INPUT[:3],), "expected 4xf32, but got 3xf32"),
        ((np.array(["a"] * 4),), "expected 4xf32, but got <U1"),
    ],
)
def test_inputs_that_do_not_fit(inputs, message):
    with pytest.raises(sh.CallError, match=message):
        sh.load(NEGATION).main(*inputs)


def test_unknown_names():
    negation = sh.load(NEGATION)
    assert not hasattr(negation, "mian") and "main" in dir(negation)
    for call, message in [
        (lambda: negation.mian, "unknown function 'mian'; the public functions are: main"),
        (lambda: sh.load(NEGATION, "stream-to-hal-inlin"), "did you mean 'stream-to-hal-inline'"),
        (lambda: sh.load(NEGATION, target="tpu"), "unknown target 'tpu'"),
        (lambda: sh.load(NEGATION, parameter="a"), "did you mean 'parameters'"),
    ]:
        with pytest.raises(sh.CallError, match=message):
            call()


SWAP = f"""util.global private mutable @kept : {X}
util.initializer {{
  {CONSTANTS}
  %zeros = stream.resource.alloc : {sized("x")}
  util.global.store %zeros, @kept : {X}
  util.return
}}
util.func public @swap(%input: !hal.buffer_view) -> (!hal.buffer_view, !hal.buffer_view) {{
  {CONSTANTS}
  %x = stream.tensor.import %input : !hal.buffer_view -> tensor<4xf32> in {sized("x")}
  %old = util.global.load @kept : {X}
  util.global.store %x, @kept : {X}
  %previous = stream.tensor.export %old : tensor<4xf32> in {sized("x")} -> !hal.buffer_view
  util.return %previous, %input : !hal.buffer_view, !hal.buffer_view
}}"""


def test_results_inputs_and_globals_share_no_memory(loaded):
    swap, mine = loaded(SWAP).swap, INPUT.copy()
    zeros, same = swap(mine)
    mine[:] = 9
    previous, _ = swap(mine)
    assert (zeros.tolist(), same.tolist(), previous.tolist()) == ([0] * 4, INPUT.tolist(), INPUT.tolist())


def test_a_load_keeps_its_values_when_a_store_aliases_it(loaded):
    body = load("%low", 0, 2, 0) + load("%high", 0, 2, 2) + store("%high", 0, 2, 0) + store("%low", 0, 2, 2)
    text = program(
        execute("%a", copy("x", "r"), dispatch("swap", "rw r")) + wait("%a"),
        executable("swap", ["readwrite:4xf32"], body),
    )
    np.testing.assert_array_equal(loaded(text).main(INPUT), [3, 4, 1, 2])


def test_a_kernel_that_reads_its_id_runs_once_per_workgroup(loaded):
    grid = "workgroups() -> (index, index, index) {\n%two = arith.constant 2 : index\n%one = arith.constant 1 : index\nstream.return %two, %two, %one : index, index, index\n}"
    position = """%x = stream.dispatch.workgroup.id[0] : index
    %y = stream.dispatch.workgroup.id[1] : index
    %n = stream.dispatch.workgroup.count[0] : index
    %from = affine.apply affine_map<(x, y)[n] -> (y * n + x)>(%x, %y)[%n]
    %to = affine.apply affine_map<(x, y) -> (x * 2 + y)>(%x, %y)
    """
    kernel = executable(
        "transpose",
        ["readonly:4xf32", "writeonly:4xf32"],
        position + load("%v", 0, 1, "%from") + store("%v", 1, 1, "%to"),
        grid,
    )
    np.testing.assert_array_equal(
        loaded(program(execute("%a", dispatch("transpose", "ro x", "wo r")) + wait("%a"), kernel)).main(INPUT),
        [1, 3, 2, 4],
    )


def test_a_fault_points_into_the_users_file_after_lowering_too(loaded):
    text = NEGATION.replace("ro %x_in[%c0 for %c16]", "ro %x_in[%c0 for %c8]")
    with pytest.raises(sh.ExecutionError, match="out of bounds") as caught:
        loaded(text).main(INPUT)
    assert {line_of(text, "tensor.load"), line_of(text, "cmd.dispatch")} <= {
        each.place.line for each in caught.value.diagnostics[0].with_notes()
    }


EXTERNAL = program(
    execute("%a", copy("x", "r"), f"stream.cmd.call @scale(rw %r_in[%c4 for %c8], %c3) : ({sized('r')}, index) -> ()")
    + wait("%a"),
    "stream.cmd.func private @scale(%a[%o for %n]: !stream.resource<*>, %factor: index)",
)


def test_an_external_function_comes_from_python(loaded):
    def scale(storage, offset, length, factor):
        storage[offset : offset + length].view(np.float32)[:] *= factor

    np.testing.assert_array_equal(loaded(EXTERNAL, externals={"scale": scale}).main(INPUT), [1, 6, 9, 4])
    with pytest.raises(sh.UnsupportedError, match="external function @scale"):
        loaded(EXTERNAL).main(INPUT)


def test_traces_print_as_irees_do(loaded):
    output = io.StringIO()
    text = program(
        execute("%a", copy("x", "r"), copy("x", "t"))
        + wait("%a")
        + f'stream.tensor.trace "seen" = [%t : tensor<2x?xf32>{{%c2}} in {sized("t")}]\n'
    ).replace("<transient>", "<staging>")
    loaded(text, trace_output=output).main(INPUT)
    assert output.getvalue() == "=== seen ===\n2x2xf32=[1 2][3 4]\n\n"


def test_tensors_cross_the_boundary_as_views_do(loaded):
    text = NEGATION.replace("!hal.buffer_view", "tensor<4xf32>")
    np.testing.assert_array_equal(loaded(text).main(INPUT), -INPUT)


OWN_OP = 'func.func @main(%a: i32) -> i32 {\n%r = "test.op"(%a) : (i32) -> i32\nreturn %r : i32\n}'


def test_an_op_without_meaning_is_named_and_can_be_given_one():
    @register_impls
    class Doubling(InterpreterFunctions):
        @impl(test.TestOp)
        def double(self, interpreter, op, args):
            return (args[0] * 2,)

    with pytest.raises(sh.UnsupportedError, match=r":2:6: error: cannot run 'test\.op'"):
        sh.load(OWN_OP).main(4)
    assert sh.load(OWN_OP, implementations=[Doubling()]).main(4) == 8


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%b = util.null : !util.buffer\n%r = util.buffer.size %b : !util.buffer", ":3:6: error: the buffer is null"),
        (
            "%big = arith.constant 0x1000000000000 : index\n%b = util.buffer.alloc uninitialized : !util.buffer{%big}\n%r = util.buffer.size %b : !util.buffer",
            ":3:6: error: cannot allocate",
        ),
        (
            '%no = arith.constant false\ncf.assert %no, "too late"\n%r = arith.constant 0 : index',
            ":3:1: error: assertion failed: too late",
        ),
        ("%r = util.call @main() : () -> index", "calls are nested more than"),
        (
            "%c2 = arith.constant 2 : index\n%c = stream.channel.create count(%c2) : !stream.channel\n%r = stream.channel.rank %c : index",
            "collectives on more than one device",
        ),
    ],
)
def test_faults(body, message):
    with pytest.raises(sh.ExecutionError, match=message):
        sh.load(f"util.func public @main() -> index {{\n{body}\nutil.return %r : index\n}}").main()


def test_strings_lists_and_hashes():
    text = """util.func public @main(%n: index) -> (!util.buffer, index, i64) {
      %c0 = arith.constant 0 : index
      %c15 = arith.constant 15 : index
      %name = util.buffer.constant : !util.buffer = "blk"
      %key = util.string.format "{1}.{0}.{{w}}"(%n, %name) : (index, !util.buffer) -> !util.buffer
      %list = util.list.create : !util.list<index>
      util.list.resize %list, %n : !util.list<index>
      %size = util.list.size %list : !util.list<index>
      %bytes = util.buffer.constant : !util.buffer = dense<[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14]> : tensor<15xi8>
      %hash = util.buffer.hash %bytes[%c0 for %c15] : !util.buffer{%c15} -> i64
      util.return %key, %size, %hash : !util.buffer, index, i64
    }"""
    key, size, digest = sh.load(text).main(12)
    # The test vector of the SipHash paper.
    assert (key.tobytes(), size, digest.view(np.uint64)) == (b"blk.12.{w}", 12, 0xA129CA6149BE45E5)


@pytest.mark.parametrize(("rows", "expected"), [(2, {0, 1}), (3, {0, 1, 2}), (9, {1, 2, 3})])
def test_random_integers_fit_the_tables_that_they_index(rows, expected):
    program = sh.load(f"""func.func @main(%table: tensor<{rows}xf32>, %row: index) -> f32 {{
      %value = tensor.extract %table[%row] : tensor<{rows}xf32>
      return %value : f32
    }}""")
    assert {int(program.random_inputs(seed=seed)[1]) for seed in range(40)} == expected
