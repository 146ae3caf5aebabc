"""A call changes the storage that the program declares as output, and nothing else of the caller's."""

import ctypes
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from support.oracle import dump, needs_iree, tool
from support.streams import NEGATE, X, copy, dispatch, execute, fill, program, wait

import xdsl_streamhal as sh

CALLS = range(4)
"""The interpreter, native host code and the short cut each get a turn."""
LOWERED = "stream-to-hal-inline,canonicalize,cse"


@pytest.fixture(
    params=[("", "sim", "never"), *((each, "cpu", mode) for each in ("", LOWERED) for mode in ("auto", "always"))],
    ids=str,
)
def loaded(request, monkeypatch):
    pipeline, target, mode = request.param
    monkeypatch.setenv("STREAMHAL_NATIVE", mode)
    return lambda source, **options: sh.load(source, pipeline, target, **options)


def ramp(count=4):
    return np.arange(1, count + 1, dtype=np.float32)


def update(consume="", size=4):
    """@main(target, part) copies two floats into the start of the target, in place, and returns it."""
    return f"""util.func public @main(%t: !hal.buffer_view, %u: !hal.buffer_view) -> !hal.buffer_view {{
      %c0 = arith.constant 0 : index
      %c4 = arith.constant 4 : index
      %c8 = arith.constant 8 : index
      %n = arith.constant {size * 4} : index
      %0 = stream.tensor.import {consume} %t : !hal.buffer_view -> tensor<{size}xf32> in {X}{{%n}}
      %1 = stream.tensor.import %u : !hal.buffer_view -> tensor<2xf32> in {X}{{%c8}}
      %2 = stream.cmd.execute with(%0 as %a: {X}{{%n}}, %1 as %b: {X}{{%c8}}) {{
        stream.cmd.copy %b[%c4], %a[%c0], %c4 : {X}{{%c8}} -> {X}{{%n}}
        stream.cmd.copy %b[%c0], %a[%c4], %c4 : {X}{{%c8}} -> {X}{{%n}}
      }} => !stream.timepoint
      %3 = stream.timepoint.await %2 => %0 : {X}{{%n}}
      %4 = stream.tensor.export %3 : tensor<{size}xf32> in {X}{{%n}} -> !hal.buffer_view
      util.return %4 : !hal.buffer_view
    }}"""


def test_a_value_that_the_program_overwrites_stays_as_it_was(loaded):
    main, target = loaded(update()).main, ramp()
    results = [main(target, np.float32([call, 9])) for call in CALLS]
    assert target.tolist() == [1, 2, 3, 4]
    assert [each.tolist() for each in results] == [[9, call, 3, 4] for call in CALLS]


@pytest.mark.parametrize("command", [fill("x"), copy("r", "x"), dispatch("subtract", "ro r", "ro r", "wo x")])
def test_each_kind_of_write_goes_to_a_copy(loaded, command):
    main, x = loaded(program(execute("%a", dispatch("negate", "ro x", "wo r"), command) + wait("%a"))).main, ramp()
    for _ in CALLS:
        assert main(x).tolist() == [-1, -2, -3, -4]
        assert x.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("given", ["value", "storage", "donated"])
def test_an_argument_that_overlaps_a_written_one_keeps_its_values(loaded, given):
    main = loaded(update("consume" * (given == "storage"))).main
    for _ in CALLS:
        x = ramp()
        assert main(sh.donate(x) if given == "donated" else x, x[:2]).tolist() == [2, 1, 3, 4]
        assert given == "donated" or x.tolist() == ([2, 1, 3, 4] if given == "storage" else [1, 2, 3, 4])


@pytest.mark.parametrize(
    "layout",
    [lambda x: x, lambda x: np.repeat(x, 2)[::2], lambda x: x[::-1].copy()[::-1], lambda x: x.astype(">f4")],
    ids=["dense", "strided", "reversed", "swapped"],
)
def test_storage_is_written_whatever_its_layout(loaded, layout):
    main = loaded(update("consume")).main
    for call in CALLS:
        storage = layout(ramp())
        result = main(storage, np.float32([call, 9]))
        assert storage.tolist() == result.tolist() == [9, call, 3, 4]
        assert not np.shares_memory(storage, result)


def test_read_only_storage_is_refused_if_the_output_would_be_lost(loaded):
    text, storage = update("consume"), np.broadcast_to(ramp(), 4)
    without_result = text.replace(") -> !hal.buffer_view", ")").replace("return %4 : !hal.buffer_view", "return")
    main, in_place = loaded(text).main, loaded(without_result).main
    for _ in CALLS:
        assert main(storage, np.float32([8, 9])).tolist() == [9, 8, 3, 4]
        in_place(ramp(), np.float32([8, 9]))
        with pytest.raises(sh.CallError, match="read-only"):
            in_place(storage, np.float32([8, 9]))
    assert storage.tolist() == [1, 2, 3, 4]


def test_a_donated_array_is_not_copied(loaded):
    main = loaded(update()).main
    for _ in CALLS:
        x = ramp()
        result = main(sh.donate(x), np.float32([8, 9]))
        assert result.tolist() == [9, 8, 3, 4]
        assert np.shares_memory(x, result)


def test_an_input_that_is_only_read_is_not_copied():
    count = 1 << 22
    text = program(execute("%a", dispatch("negate", "ro x", "wo r")) + wait("%a"), NEGATE)
    main = sh.load(text.replace("view -> tensor<4x", f"view -> tensor<{count}x"), target="reference").main
    x = np.broadcast_to(ramp(count), count)
    main(x)
    tracemalloc.start()
    assert main(x).tolist() == [-1, -2, -3, -4]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 2


def test_a_tensor_argument_that_is_imported_and_overwritten(loaded):
    main, x = (
        loaded(
            update()
            .replace("%t: !hal.buffer_view", "%t: tensor<4xf32>")
            .replace("%t : !hal.buffer_view", "%t : tensor<4xf32>")
        ).main,
        ramp(),
    )
    for _ in CALLS:
        assert main(x, np.float32([8, 9])).tolist() == [9, 8, 3, 4]
        assert x.tolist() == [1, 2, 3, 4]


def test_a_tensor_in_a_global_is_not_the_callers_array():
    text = """util.global private mutable @kept = dense<0.0> : tensor<2xf32>
    func.func @swap(%x: tensor<4xf32>) -> tensor<2xf32> {
      %old = util.global.load @kept : tensor<2xf32>
      %part = tensor.extract_slice %x[1][2][1] : tensor<4xf32> to tensor<2xf32>
      util.global.store %part, @kept : tensor<2xf32>
      return %old : tensor<2xf32>
    }"""
    swap, x = sh.load(text).swap, ramp()
    swap(x)
    x[:] = 0
    assert swap(x).tolist() == [2, 3]


CONSTANTS = {
    "literal": ("", "%bytes = util.buffer.constant : !util.buffer = dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>\n%ok, %k = stream.resource.try_map %bytes[%c0] : !util.buffer -> i1, K{%c16}"),
    "parameter": ("", '%key = util.buffer.constant : !util.buffer = "k"\n%at = arith.constant 0 : i64\n%k, %ready = stream.cmd.parameter.load { %key[%at] : K{%c16} } => !stream.timepoint'),
    "global": (
        """util.global private @k : K
        util.initializer {
          %c0 = arith.constant 0 : index
          %c16 = arith.constant 16 : index
          %bytes = util.buffer.constant : !util.buffer = dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
          %ok, %k = stream.resource.try_map %bytes[%c0] : !util.buffer -> i1, K{%c16}
          util.global.store %k, @k : K
          util.return
        }""",
        "%k = util.global.load @k : K",
    ),
}  # fmt: skip


@pytest.mark.parametrize("kind", CONSTANTS)
@pytest.mark.parametrize("pipeline", ["", LOWERED])
@pytest.mark.parametrize("mode", ["auto", "always"])
def test_a_write_to_a_constant_does_not_reach_the_next_call(kind, pipeline, mode, monkeypatch):
    monkeypatch.setenv("STREAMHAL_NATIVE", mode)
    top, source = CONSTANTS[kind]
    body = f"""{source}
      %a = stream.cmd.execute with(%k as %k_in: K{{%c16}}, %r as %r_in: {X}{{%c16}}) {{
        stream.cmd.dispatch @negate::@negate_entry {{ ro %k_in[%c0 for %c16] : K{{%c16}}, wo %k_in[%c0 for %c16] : K{{%c16}} }}
        stream.cmd.copy %k_in[%c0], %r_in[%c0], %c16 : K{{%c16}} -> {X}{{%c16}}
      }} => !stream.timepoint
    """
    text = program(body + wait("%a"), top + NEGATE).replace("K", "!stream.resource<constant>")
    main = sh.load(sh.printed(sh.transform(text, pipeline)), parameters={"": {"k": ramp()}}).main
    assert [main(ramp()).tolist() for _ in CALLS] == [[-1, -2, -3, -4]] * len(CALLS)


@pytest.mark.parametrize("mode", ["auto", "always"])
@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        ("util.buffer.subspan %k[%c0] : !util.buffer{%c4} -> !util.buffer{%c4}", [8, 8, 8, 8]),
        ("util.buffer.slice %k[%c0] : !util.buffer{%c4} -> !util.buffer{%c4}", [8, 9, 10, 11]),
    ],
    ids=["constant", "state"],
)
def test_a_lowered_global_is_a_constant_if_it_holds_a_literals_own_memory(stored, expected, mode, monkeypatch):
    monkeypatch.setenv("STREAMHAL_NATIVE", mode)
    sizes = "%c0 = arith.constant 0 : index\n%c4 = arith.constant 4 : index"
    main = sh.load(f"""util.global private @g : !util.buffer
    util.initializer {{
      {sizes}
      %k = util.buffer.constant : !util.buffer = dense<7> : tensor<1xi32>
      %g = {stored}
      util.global.store %g, @g : !util.buffer
      util.return
    }}
    util.func public @main(%step: i32) -> i32 {{
      {sizes}
      %g = util.global.load @g : !util.buffer
      %old = util.buffer.load %g[%c0 for %c4] : !util.buffer{{%c4}} -> i32
      %new = arith.addi %old, %step : i32
      util.buffer.store %new, %g[%c0 for %c4] : i32 -> !util.buffer{{%c4}}
      util.return %new : i32
    }}""").main
    assert [main(1) for _ in CALLS] == expected


@pytest.mark.parametrize("wrong", [np.float64([1, 2]), np.int32([1, 2]), ramp(3), ramp(2)[None]])
def test_lowering_keeps_the_check_of_an_import(loaded, wrong):
    with pytest.raises(sh.CallError, match="expected 2xf32, but got"):
        loaded(update()).main(ramp(), wrong)


def test_lowering_keeps_the_type_and_length_of_a_buffer(loaded):
    main = loaded(
        update()
        .replace("%u: !hal.buffer_view", "%u: !hal.buffer")
        .replace("%u : !hal.buffer_view", "%u : !hal.buffer")
        .replace("%b[%c4]", "%b[%c0]")
    ).main
    assert main(ramp(), [8, 9]).tolist() == [8, 8, 3, 4]
    with pytest.raises(sh.ExecutionError, match=r"too small|out of bounds"):
        main(ramp(), np.float32([8]))


SQUARE = """util.func public @main(%x: tensor<4xf32>, %s: STORAGE {iree.abi.output = 0 : index}) -> tensor<4xf32> {
  %r = arith.mulf %x, %x : tensor<4xf32>
  util.return %r : tensor<4xf32>
}"""


@needs_iree
@pytest.mark.parametrize("storage", ["!hal.buffer", "tensor<4xf32>"])
@pytest.mark.parametrize("phase", ["source", "tensor", "async", "cmd", "older"])
def test_irees_output_storage(storage, phase):
    text = SQUARE.replace("STORAGE", storage)
    if phase != "source":
        text = dump(text).replace(" consume ", " ") if phase == "older" else dump(text, phase)
    main = sh.load(text).main
    for _ in CALLS:
        room = np.zeros(8, np.float32)
        assert main(ramp(), room[::2]).tolist() == [1, 4, 9, 16]
        assert room.tolist() == [1, 0, 4, 0, 9, 0, 16, 0]


@needs_iree
@pytest.mark.parametrize("phase", ["tensor", "async", "cmd"])
def test_irees_matmul_leaves_its_accumulator(phase):
    source = """func.func @main(%a: tensor<2x2xf32>, %c: tensor<2x2xf32>) -> tensor<2x2xf32> {
      %r = linalg.matmul ins(%a, %a : tensor<2x2xf32>, tensor<2x2xf32>) outs(%c : tensor<2x2xf32>) -> tensor<2x2xf32>
      return %r : tensor<2x2xf32>
    }"""
    main, a = sh.load(dump(source, phase)).main, ramp().reshape(2, 2)
    for _ in CALLS:
        assert main(a, a).tolist() == [[8, 12], [18, 26]]


@needs_iree
def test_an_aliased_view_is_storage_after_irees_own_lowering():
    source = """func.func @main(%v: !hal.buffer_view, %s: !hal.buffer_view) -> !hal.buffer_view {
      %x = hal.tensor.import %v : !hal.buffer_view -> tensor<4xf32>
      %r = arith.mulf %x, %x : tensor<4xf32>
      %stored = hal.tensor.alias %r : tensor<4xf32> to %s : !hal.buffer_view
      %view = hal.tensor.export %stored : tensor<4xf32> -> !hal.buffer_view
      util.return %view : !hal.buffer_view
    }""".replace("func.func", "util.func public")
    flags = ("--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=vmvx-inline")
    lowered = tool("iree-compile", source, *flags, "--iree-execution-model=inline-static", "--compile-to=hal")
    main = sh.load(lowered.decode()).main
    for _ in CALLS:
        storage = ramp()
        assert main(ramp(), storage).tolist() == storage.tolist() == [1, 4, 9, 16]


class Exporter:
    """Exports an array's items under another DLPack type, as PyTorch and JAX do for those that numpy lacks."""

    def __init__(self, items, code, bits, lanes=1, is_versioned=True):
        self.items, self.type, self.is_versioned = items, bytes([code, bits, lanes, 0]), is_versioned

    def __dlpack_device__(self):
        return 1, 0

    def __dlpack__(self, **_):
        capsule = self.items.__dlpack__(max_version=(1, 0) if self.is_versioned else None)
        pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
            ("PyCapsule_GetPointer", ctypes.pythonapi)
        )
        address = pointer(capsule, b"dltensor_versioned" if self.is_versioned else b"dltensor")
        ctypes.memmove(address + 20 + 32 * self.is_versioned, self.type, 4)
        return capsule


def identity(type_):
    return sh.load(f"func.func @main(%a: tensor<{type_}>) -> tensor<{type_}> {{ return %a : tensor<{type_}> }}").main


@pytest.mark.parametrize("is_versioned", [False, True])
@pytest.mark.parametrize(
    ("name", "dtype", "code"),
    [("bf16", ml_dtypes.bfloat16, 4), ("f8E4M3FN", ml_dtypes.float8_e4m3fn, 10), ("f8E5M2", ml_dtypes.float8_e5m2, 12)],
)
def test_dlpack_types_that_numpy_lacks(name, dtype, code, is_versioned):
    values = ramp(6).reshape(2, 3).astype(dtype).T[::-1]
    given = Exporter(values.view(f"u{values.itemsize}"), code, values.itemsize * 8, is_versioned=is_versioned)
    assert identity(f"3x2x{name}")(given).astype(float).tolist() == [[3, 6], [2, 5], [1, 4]]


def test_dlpack_pairs_of_four_bits():
    pairs = np.uint8([0x21, 0xF7])
    assert identity("4xf4E2M1FN")(Exporter(pairs, 17, 4, 2)).astype(float).tolist() == [0.5, 1, 6, -6]
    assert identity("4xi4")(Exporter(pairs, 0, 4, 2)).tolist() == [1, 2, 7, -1]
