"""Host functions as native code: control flow, memory, state, and errors that read like the interpreter's."""

import gc
from unittest import mock

import numpy as np
import pytest
from support.dispatches import Dispatch, load, natively

from xdsl_streamhal.diagnostics import CallError, ExecutionError
from xdsl_streamhal.interpreter.machine import Machine

VIEW = "!hal.buffer_view"


def without_interpreter(function, *inputs):
    """Calls the function once it is compiled, and fails if the interpreter runs any op."""
    for _ in range(2):
        function(*inputs)
    with mock.patch.object(Machine, "evaluate", side_effect=AssertionError("an op was interpreted")):
        return function(*inputs)


def same_error(text, *inputs, match):
    messages = []
    for native in ("always", "never"):
        with pytest.raises(ExecutionError, match=match) as raised:
            load(text, native).main(*inputs)
        messages.append(str(raised.value))
    assert messages[0] == messages[1]


def host(body, arguments="", results="", rest=""):
    constants = "\n".join(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 2, 4, 8, 16, 64))
    return f"{rest}\nutil.func public @main({arguments}) -> ({results}) {{\n{constants}\n{body}\n}}"


def taken(name, count=4):
    return f"""%f32{name} = hal.element_type<f32> : i32
        %dense{name} = hal.encoding_type<dense_row_major> : i32
        %count{name} = arith.constant {count} : index
        hal.buffer_view.assert<%{name} : {VIEW}> message("{name}") shape([%count{name}]) type(%f32{name}) encoding(%dense{name})
        %size{name} = arith.constant {4 * count} : index
        %r{name} = stream.tensor.import %{name} : {VIEW} -> tensor<{count}xf32> in !stream.resource<external>{{%size{name}}}"""


def given(name, resource):
    return f"%{name} = stream.tensor.export %{resource} : tensor<4xf32> in !stream.resource<external>{{%c16}} -> {VIEW}"


COLLATZ = host(
    """%zero = arith.constant 0 : i64
    %one = arith.constant 1 : i64
    %r:2 = scf.while (%n = %start, %steps = %zero) : (i64, i64) -> (i64, i64) {
      %more = arith.cmpi ne, %n, %one : i64
      scf.condition(%more) %n, %steps : i64, i64
    } do {
    ^bb0(%m: i64, %done: i64):
      %next = util.call @step(%m) : (i64) -> i64
      %count = arith.addi %done, %one : i64
      scf.yield %next, %count : i64, i64
    }
    util.return %r#1 : i64""",
    "%start: i64",
    "i64",
    """util.func private @step(%n: i64) -> i64 {
      %one = arith.constant 1 : i64
      %three = arith.constant 3 : i64
      %odd = arith.trunci %n : i64 to i1
      cf.cond_br %odd, ^up, ^down
    ^up:
      %tripled = arith.muli %n, %three : i64
      %up = arith.addi %tripled, %one : i64
      util.return %up : i64
    ^down:
      %down = arith.shrui %n, %one : i64
      util.return %down : i64
    }""",
)


def test_loops_branches_and_calls():
    assert without_interpreter(load(COLLATZ).main, 27) == 111


def test_recursion_goes_through_the_interpreter():
    body = """%small = arith.cmpi ult, %n, %c2 : index
    %r = scf.if %small -> index { scf.yield %c1 : index } else {
      %less = arith.subi %n, %c1 : index
      %rest = util.call @main(%less) : (index) -> index
      %product = arith.muli %n, %rest : index
      scf.yield %product : index
    }
    util.return %r : index"""
    assert load(host(body, "%n: index", "index")).main(10) == 3628800


def test_buffers_that_swap_around_a_loop_keep_their_contents():
    body = """%one = arith.constant 1 : i64
    %first = util.buffer.alloc uninitialized : !util.buffer{%c8}
    util.buffer.store %one, %first[%c0 for %c8] : i64 -> !util.buffer{%c8}
    %r:2 = scf.for %i = %c2 to %n step %c1 iter_args(%a = %first, %b = %first) -> (!util.buffer, !util.buffer) {
      %c = util.buffer.alloc uninitialized : !util.buffer{%c8}
      util.buffer.fill %one, %c[%c0 for %c8] : i64 -> !util.buffer{%c8}
      %x = util.buffer.load %a[%c0 for %c8] : !util.buffer{%c8} -> i64
      %y = util.buffer.load %b[%c0 for %c8] : !util.buffer{%c8} -> i64
      %z = arith.addi %x, %y : i64
      util.buffer.store %z, %c[%c0 for %c8] : i64 -> !util.buffer{%c8}
      scf.yield %b, %c : !util.buffer, !util.buffer
    }
    util.return %r#1 : !util.buffer"""
    assert without_interpreter(load(host(body, "%n: index", "!util.buffer")).main, 50).view(np.int64) == 12586269025


@pytest.mark.parametrize("size", [24, 1_000_008])
def test_fill_and_overlapping_copy(size):
    body = """%pattern = arith.constant 258 : i16
    %size = util.buffer.size %data : !util.buffer
    %most = arith.subi %size, %c2 : index
    %copy = util.buffer.alloc uninitialized : !util.buffer{%size}
    util.buffer.copy %data[%c0], %copy[%c0], %size : !util.buffer{%size} -> !util.buffer{%size}
    util.buffer.copy %copy[%c0], %copy[%c2], %most : !util.buffer{%size} -> !util.buffer{%size}
    %filled = util.buffer.slice %data[%c0] : !util.buffer{%size} -> !util.buffer{%size}
    util.buffer.fill %pattern, %filled[%c1 for %most] : i16 -> !util.buffer{%size}
    util.return %copy, %filled : !util.buffer, !util.buffer"""
    data = np.random.default_rng(0).integers(0, 256, size, np.uint8)
    copy, filled = without_interpreter(load(host(body, "%data: !util.buffer", "!util.buffer, !util.buffer")).main, data)
    np.testing.assert_array_equal(copy, np.r_[data[:2], data[:-2]])
    np.testing.assert_array_equal(filled, np.r_[data[0], np.tile([2, 1], size // 2 - 1), data[-1]])


ALLOCATED = "%b = util.buffer.alloc uninitialized : !util.buffer{%c8}\n"


@pytest.mark.parametrize(
    ("body", "argument", "message"),
    [
        (ALLOCATED + "%x = util.buffer.load %b[%n for %c4] : !util.buffer{%c8} -> i32", 5, "out of bounds"),
        (ALLOCATED + "%x = util.buffer.subspan %b[%n] : !util.buffer{%c8} -> !util.buffer{%c4}", -1, "out of bounds"),
        (
            ALLOCATED + "util.buffer.copy %b[%n], %b[%c0], %n : !util.buffer{%c8} -> !util.buffer{%c8}",
            2**62 + 1,
            "out of bounds",
        ),
        ("%b = util.null : !util.buffer\n%x = util.buffer.size %b : !util.buffer", 0, "null"),
        ("%b = util.buffer.alloc uninitialized : !util.buffer{%n}", 2**45, "cannot allocate"),
        ("%x = arith.remsi %c4, %n : index", 0, "division by zero"),
        ('%x = arith.cmpi eq, %n, %c1 : index\ncf.assert %x, "not one"', 0, "not one"),
        ("scf.for %i = %c0 to %c4 step %n { }", 0, "step"),
    ],
)
def test_a_fault_in_a_callee_reads_like_the_interpreters(body, argument, message):
    callee = host(body + "\nutil.return", "%n: index").replace("public @main", "private @callee")
    same_error(
        host("util.call @callee(%n) : (index) -> ()\nutil.return", "%n: index", rest=callee), argument, match=message
    )


@pytest.mark.parametrize("bad", [-1, 40, 2**31 - 1])
def test_index_out_of_bounds_in_a_kernel(bad):
    dispatch, picks = Dispatch(), np.zeros(100_000, np.int32)
    picks[77_777] = bad
    table = dispatch.input(np.ones(40, np.float32))
    body = f"%i = arith.index_cast %a0 : i32 to index\n%r = tensor.extract {table}[%i] : {table.type}\nlinalg.yield %r : f32"
    result = dispatch.map([dispatch.input(picks)], "f32", body)
    same_error(dispatch.text(result), *dispatch.arrays, match=f"index {bad} in dimension 0 of size 40")


def test_division_by_zero_is_reported_although_the_result_overwrites_the_divisors():
    dispatch = Dispatch()
    divisors = dispatch.input(np.r_[np.ones(50, np.int32), np.int32(0)])
    result = dispatch.map(
        [divisors], "i32", "%c = arith.constant 7 : i32\n%r = arith.divsi %c, %a0 : i32\nlinalg.yield %r : i32"
    )
    same_error(dispatch.text(result, in_place_of=divisors), dispatch.arrays[0], match="division by zero")


def test_a_binding_that_is_too_short_for_its_kernel():
    dispatch = Dispatch(dynamic=True)
    result = dispatch.map([dispatch.input(np.ones(9, np.float32))], "f32", "linalg.yield %a0 : f32")
    for size in (10, 2**62, -1):
        text = dispatch.text(result).replace("%n9 = arith.constant 9", f"%n9 = arith.constant {size}")
        same_error(text, *dispatch.arrays, match="out of bounds|negative")


def test_native_host_calls_back_for_a_kernel_that_is_not_covered():
    dispatch = Dispatch()
    body = "%z = complex.create %a0, %a0 : complex<f32>\n%t = complex.tanh %z : complex<f32>\n%r = complex.re %t : complex<f32>\nlinalg.yield %r : f32"
    result = dispatch.map([dispatch.input(np.float32([1, -2, 3]))], "f32", body)
    program = load(dispatch.text(result))
    for _ in range(2):
        np.testing.assert_allclose(program.main(*dispatch.arrays), np.tanh(dispatch.arrays[0] * (1 + 1j)).real, 1e-6)
    assert program.target.host(program.signature("main").function) is not None


def test_results_share_no_memory_with_inputs_or_each_other():
    body = f"""{taken("x")}
    %fresh = stream.resource.alloc : !stream.resource<external>{{%c16}}
    {given("a", "rx")}
    {given("b", "fresh")}
    util.return %a, %b, %b : {VIEW}, {VIEW}, {VIEW}"""
    main, x = load(host(body, f"%x: {VIEW}", f"{VIEW}, {VIEW}, {VIEW}")).main, np.float32([1, 2, 3, 4])
    for _ in range(3):
        a, b, c = main(x)
        assert (a.tolist(), b.tolist(), c.tolist()) == ([1, 2, 3, 4], [0] * 4, [0] * 4)
        assert not np.shares_memory(a, x) and not np.shares_memory(b, c)


def test_a_global_keeps_its_own_copy_of_an_input():
    body = f"""{taken("x")}
    %old = util.global.load @kept : !stream.resource<external>
    util.global.store %rx, @kept : !stream.resource<external>
    {given("a", "old")}
    util.return %a : {VIEW}"""
    startup = """util.global private mutable @kept : !stream.resource<external>
    util.initializer {
      %size = arith.constant 16 : index
      %zeros = stream.resource.alloc : !stream.resource<external>{%size}
      util.global.store %zeros, @kept : !stream.resource<external>
      util.return
    }"""
    main, x = load(host(body, f"%x: {VIEW}", VIEW, startup)).main, np.zeros(4, np.float32)
    for call in range(4):
        x[:] = call + 1
        assert main(x).tolist() == [call] * 4


@pytest.fixture(scope="module")
def doubling():
    dispatch = Dispatch()
    result = dispatch.map(
        [dispatch.input(np.ones(6, np.float32))], "f32", "%r = arith.addf %a0, %a0 : f32\nlinalg.yield %r : f32"
    )
    return dispatch.text(result)


def test_results_outlive_later_calls_and_the_program(doubling):
    main = load(doubling).main
    results = [natively(main, np.full(6, n, np.float32)) for n in range(50)]
    del main
    gc.collect()
    load(doubling).main(np.zeros(6, np.float32))
    assert [each.tolist() for each in results] == [[2 * n] * 6 for n in range(50)]
    assert all(each.flags.writeable for each in results)


def test_odd_inputs_leave_the_short_cut(doubling):
    main, x = load(doubling).main, np.arange(12, dtype=np.float32)
    without_interpreter(main, x[:6])
    frozen = np.frombuffer(x[:6].tobytes(), np.float32)
    unaligned = np.frombuffer(b"\0" + x[:6].tobytes(), np.float32, offset=1)
    for each in (x[::2], x[:6].astype(">f4"), x[:6].tolist(), frozen, unaligned):
        np.testing.assert_array_equal(main(each), 2 * np.asarray(each))
    for inputs in ((x,), (x[:6].astype(np.int32),), (x[:6].reshape(6, 1),), (), (x[:6], x[:6])):
        with pytest.raises(CallError):
            main(*inputs)


def weighted(update=""):
    """x @ weights, where the weights are a global that an initializer fills with twos."""
    dispatch = Dispatch()
    x, weights = dispatch.input(np.ones((9, 20), np.float32)), dispatch.input(np.ones((20, 37), np.float32))
    zeros = dispatch.fill((9, 37), "f32", "0.0")
    text = dispatch.text(
        dispatch.op(
            (9, 37),
            "f32",
            f"linalg.matmul ins({x}, {weights} : {x.type}, {weights.type}) outs({zeros} : {{type}}) -> {{type}}",
        )
    )
    text = text.replace(f", %view1: {VIEW}", "")
    imported = next(line for line in text.splitlines() if line.startswith("%r1 = "))
    fill = """%c0 = arith.constant 0 : index
      %size = arith.constant 2960 : index
      %value = arith.constant {} : i32
      %done = stream.cmd.execute with(%w as %inner: !stream.resource<external>{{%size}}) {{
        stream.cmd.fill %value, %inner[%c0 for %size] : i32 -> !stream.resource<external>{{%size}}
      }} => !stream.timepoint
      util.return"""
    loaded = "util.global.load @weights : !stream.resource<external>"
    return f"""util.global private @weights : !stream.resource<external>
    util.initializer {{
      %bytes = arith.constant 2960 : index
      %w = stream.resource.alloc : !stream.resource<external>{{%bytes}}
      util.global.store %w, @weights : !stream.resource<external>
      {fill.format(np.float32(2).view(np.int32))}
    }}
    {text.replace(imported, f"%r1 = {loaded}")}
    {f"util.func public @update() {{ %w = {loaded} {fill.format(np.float32(update).view(np.int32))} }}" if update else ""}"""


@pytest.mark.parametrize("pipeline", ["", "stream-to-hal-inline"])
def test_constant_weights_are_packed_once(pipeline):
    program, x = load(weighted(), pipeline=pipeline), np.ones((9, 20), np.float32)
    np.testing.assert_array_equal(natively(program.main, x), np.full((9, 37), 40))
    # The program cannot do this. That nothing changes shows that the kernel no longer reads the original.
    program.target.machine.globals["weights"].data[:] = 0
    np.testing.assert_array_equal(natively(program.main, x), np.full((9, 37), 40))


@pytest.mark.parametrize("pipeline", ["", "stream-to-hal-inline"])
def test_weights_that_another_function_writes_are_not_taken_for_constant(pipeline):
    program, x = load(weighted(update=3), pipeline=pipeline), np.ones((9, 20), np.float32)
    assert natively(program.main, x)[0, 0] == 40
    program.update()
    np.testing.assert_array_equal(natively(program.main, x), np.full((9, 37), 60))


@pytest.mark.parametrize("pipeline", ["", "stream-to-hal-inline"])
def test_weights_whose_parameter_is_written_are_not_taken_for_constant(pipeline):
    names = """%scope = util.buffer.constant : !util.buffer = "model"
      %key = util.buffer.constant : !util.buffer = "w"
      %from = arith.constant 0 : i64
      %bytes = arith.constant 2960 : index"""
    text = weighted().replace("@weights : !stream.resource<external>", "@weights : !stream.resource<constant>")
    text = text.replace("external>{%size1}", "constant>{%size1}")
    initializer = text[text.index("util.initializer") : text.index("stream.executable private")]
    text = text.replace(
        initializer,
        f"""util.initializer {{
          {names}
          %w, %done = stream.cmd.parameter.load {{
            %scope::%key[%from] : !stream.resource<constant>{{%bytes}}
          }} => !stream.timepoint
          util.global.store %w, @weights : !stream.resource<constant>
          util.return
        }}
        util.func public @update(%new: {VIEW}) {{
          {names}
          %c0 = arith.constant 0 : index
          %r = stream.tensor.import %new : {VIEW} -> tensor<740xf32> in !stream.resource<external>{{%bytes}}
          %done = stream.cmd.parameter.write %r[%c0 for %bytes] : !stream.resource<external>{{%bytes}}
            -> %scope::%key[%from] => !stream.timepoint
          util.return
        }}
        """,
    )
    program = load(text, pipeline=pipeline, parameters={"model": {"w": np.full(740, 2, np.float32)}})
    x = np.ones((9, 20), np.float32)
    assert natively(program.main, x)[0, 0] == 40
    program.update(np.full(740, 3, np.float32))
    np.testing.assert_array_equal(natively(program.main, x), np.full((9, 37), 60))


def test_a_constant_that_its_function_writes_is_written_anew_in_each_call():
    text = weighted()
    text = text[text.index("stream.executable private") :].replace("external>{%size1}", "constant>{%size1}")
    text = text.replace(
        "%r1 = util.global.load @weights : !stream.resource<external>",
        """%data = util.buffer.constant : !util.buffer = dense<2.0> : tensor<740xf32>
        %c4 = arith.constant 4 : index
        %old = util.buffer.load %data[%c0 for %c4] : !util.buffer{%size1} -> f32
        %new = arith.addf %old, %old : f32
        util.buffer.store %new, %data[%c0 for %c4] : f32 -> !util.buffer{%size1}
        %mapped, %r1 = stream.resource.try_map %data[%c0] : !util.buffer -> i1, !stream.resource<constant>{%size1}""",
    )
    main = load(text).main
    assert [natively(main, np.ones((9, 20), np.float32))[0, 0] for _ in range(3)] == [42, 42, 42]


COUNTER = host(
    f"""%count = util.global.load @count : i32
    %one = arith.constant 1 : i32
    %next = arith.addi %count, %one : i32
    util.global.store %next, @count : i32
    %fresh = stream.resource.alloc uninitialized : !stream.resource<external>{{%c16}}
    %done = stream.cmd.execute with(%fresh as %inner: !stream.resource<external>{{%c16}}) {{
      stream.cmd.fill %next, %inner[%c0 for %c16] : i32 -> !stream.resource<external>{{%c16}}
    }} => !stream.timepoint
    util.global.store %done, @ready : !stream.timepoint
    %copy = stream.resource.alloc uninitialized : !stream.resource<external>{{%c16}}
    %copied = stream.cmd.execute with(%fresh as %from: !stream.resource<external>{{%c16}}, %copy as %to: !stream.resource<external>{{%c16}}) {{
      stream.cmd.copy %from[%c0], %to[%c0], %c16 : !stream.resource<external>{{%c16}} -> !stream.resource<external>{{%c16}}
    }} => !stream.timepoint
    util.global.store %fresh, @last : !stream.resource<external>
    {given("a", "copy")}
    util.return %a : {VIEW}""",
    results=VIEW,
    rest=f"""util.global private mutable @count = 0 : i32
    util.global private mutable @ready : !stream.timepoint
    util.global private mutable @last : !stream.resource<external>
    util.func public @last_result() -> {VIEW} {{
      %c16 = arith.constant 16 : index
      %last = util.global.load @last : !stream.resource<external>
      {given("a", "last")}
      util.return %a : {VIEW}
    }}
    util.func public @restart(%from: tensor<i32>) {{
      %value = tensor.extract %from[] : tensor<i32>
      util.global.store %value, @count : i32
      util.return
    }}""",
)


def test_globals_that_change_need_no_interpreter_and_stay_in_step_with_it():
    program = load(COUNTER)
    assert without_interpreter(program.main).view(np.int32)[0] == 3
    for _ in range(3):
        last = program.last_result().view(np.int32)
        assert last[0] == 3
        last[:] = -1
    program.restart(np.int32(40))
    assert [program.main().view(np.int32)[0] for _ in range(2)] == [41, 42]
    assert program.target.machine.globals["count"] == 42


def test_a_function_that_an_initializer_calls_works_before_and_after_startup():
    text = """util.global private @factor = 2 : i32
    util.func public @scaled(%x: i32) -> i32 {
      %factor = util.global.load @factor : i32
      %r = arith.muli %x, %factor : i32
      util.return %r : i32
    }
    util.global private @late : i32
    util.initializer {
      %three = arith.constant 3 : i32
      %six = util.call @scaled(%three) : (i32) -> i32
      util.global.store %six, @late : i32
      util.return
    }
    util.func public @main(%x: i32) -> i32 {
      %late = util.global.load @late : i32
      %y = util.call @scaled(%x) : (i32) -> i32
      %r = arith.addi %y, %late : i32
      util.return %r : i32
    }"""
    program = load(text)
    assert (without_interpreter(program.main, 10), without_interpreter(program.scaled, 7)) == (26, 14)
