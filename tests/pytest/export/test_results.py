"""Exported programs against numpy. Those with static sizes run in an arena of just the size that the header states."""

import re
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from support.exports import HOST, MACHINES, built, on_every_machine, run_exported

import xdsl_streamhal as sh
from xdsl_streamhal.codegen.export.weights import Image

pytestmark = HOST.needed


def layers(rows="24", twice=False):
    """Two products with weights. With `twice`, the first weights are also a result."""
    x, w = f"tensor<{rows}x40xf32>", "tensor<40x40xf32>"
    size = "%rows" if rows == "?" else ""
    return f"""util.global private @a = #flow.parameter.named<"model"::"a"> : {w}
    util.global private @b = #flow.parameter.named<"model"::"b"> : {w}
    util.func public @main(%x: {x}) -> ({x}{f", {w}" * twice}) {{
      %a = util.global.load @a : {w}
      %b = util.global.load @b : {w}
      %c0 = arith.constant 0 : index
      %rows = tensor.dim %x, %c0 : {x}
      %zero = arith.constant 0.0 : f32
      %empty = tensor.empty({size}) : {x}
      %zeros = linalg.fill ins(%zero : f32) outs(%empty : {x}) -> {x}
      %h = linalg.matmul ins(%x, %a : {x}, {w}) outs(%zeros : {x}) -> {x}
      %y = linalg.matmul ins(%h, %b : {x}, {w}) outs(%zeros : {x}) -> {x}
      util.return %y{", %a" * twice} : {x}{f", {w}" * twice}
    }}"""


def numbers(shape, seed):
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(np.float32)


X, A, B = numbers((24, 40), 0), numbers((40, 40), 1), numbers((40, 40), 2)
WEIGHTS = {"model": {"a": A, "b": B}}


@on_every_machine
def test_packed_weights(machine):
    (y,) = run_exported(layers(), [X], machine, parameters=WEIGHTS)
    np.testing.assert_array_equal(y, X @ A @ B)


@pytest.mark.parametrize(("rows", "twice"), [("24", False), ("?", False), ("24", True)])
def test_a_weight_is_stored_as_it_came_only_if_something_reads_it_so(tmp_path, rows, twice):
    y, *rest = built(layers(rows, twice), tmp_path, parameters=WEIGHTS, cpu="host")(X)
    assert [each.tolist() for each in (y, *rest)] == [(X @ A @ B).tolist(), A.tolist()][: 1 + twice]
    code = tmp_path / "net.o"
    assert (A.tobytes() in code.read_bytes(), B.tobytes() in code.read_bytes()) == (twice, False)


@MACHINES["aarch64"].needed
def test_weights_for_arms_dot_products_are_packed_on_any_machine(tmp_path):
    text = """util.global private @w = #flow.parameter.named<"model"::"w"> : tensor<64x48xi8>
    util.func public @main(%x: tensor<24x64xi8>) -> tensor<24x48xi32> {
      %w = util.global.load @w : tensor<64x48xi8>
      %zeros = arith.constant dense<0> : tensor<24x48xi32>
      %y = linalg.matmul ins(%x, %w : tensor<24x64xi8>, tensor<64x48xi8>) outs(%zeros : tensor<24x48xi32>) -> tensor<24x48xi32>
      util.return %y : tensor<24x48xi32>
    }"""
    x, w = (np.random.default_rng(0).integers(-128, 128, shape, np.int8) for shape in [(24, 64), (64, 48)])
    options = {"cpu": "neoverse-n1", "parameters": {"model": {"w": w}}}
    np.testing.assert_array_equal(built(text, tmp_path, MACHINES["aarch64"], **options)(x)[0], x.astype(int) @ w)
    code = tmp_path / "net.o"
    assert "sdot" in subprocess.check_output(["aarch64-linux-gnu-objdump", "-d", code], text=True)
    assert w.tobytes() not in code.read_bytes()


WITH_WEIGHTS = """#include <stdio.h>
#include "net.h"
int main(void) {
  static char weights[NET_WEIGHTS_SIZE];
  static float x[24][40] = {{1}};
  int64_t shape[] = {24, 40};
  net *program;
  net_options options = {0};
  if ((options.weights_size = fread(weights, 1, sizeof weights, stdin))) options.weights = weights;
  DLTensor input = {x, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, NULL, 0}, output;
  if (net_create(&options, &program) || net_main(program, &input, &output)) return printf("%s", net_error(program)), 0;
  printf("%g", *(float *)output.data);
}"""


def test_weights_from_the_callers_memory(tmp_path):
    *_, swapped = sh.export(layers(), tmp_path / "apart", parameters={"model": {"a": B, "b": A}}, weights_file=True)
    *_, other = sh.export(layers("25"), tmp_path / "other", parameters=WEIGHTS, weights_file=True)
    sh.export(layers(), tmp_path, parameters=WEIGHTS)
    refusal = "error: the weights are missing, or are not this program's"
    for folder, default in ((tmp_path, f"{(A @ B)[0, 0]:g}"), (swapped.parent, refusal)):
        (folder / "main.c").write_text(WITH_WEIGHTS)
        HOST.build(folder, "main.c", "net.o")
        images = (b"", swapped.read_bytes(), swapped.read_bytes()[:-1], other.read_bytes())
        outputs = [subprocess.check_output([folder / "main"], input=each).decode() for each in images]
        assert outputs == [default, f"{(B @ A)[0, 0]:g}", refusal, refusal]


def test_an_export_is_the_same_each_time(tmp_path):
    first, second = (sh.export(layers(), tmp_path / name, parameters=WEIGHTS) for name in "ab")
    assert [each.read_bytes() for each in first] == [each.read_bytes() for each in second]


@pytest.mark.parametrize("seed", range(20))
def test_an_image_holds_every_part_that_is_read_and_all_that_is_added(tmp_path, seed):
    rng, image, wanted = np.random.default_rng(seed), Image(), []
    for name in "abcd":
        data = rng.integers(1, 256, rng.integers(900), np.uint8)
        parts = [range(*sorted(rng.integers(data.size + 1, size=2).tolist())) for _ in range(rng.integers(3))]
        image.add_constant(name, data, parts)
        wanted += [(image.constants[name] + each.start, data[each.start : each.stop]) for each in parts]
    for _ in range(6):
        data = rng.integers(1, 256, rng.integers(400), np.uint8)
        wanted.append((image.add(data), data))
        assert wanted[-1][0] % 64 == 0
    with (tmp_path / "image").open("wb") as file:
        image.write(file, bytes(32))
    written = np.fromfile(tmp_path / "image", np.uint8)
    assert written.size == image.size
    assert all(np.array_equal(written[start : start + data.size], data) for start, data in wanted)


@on_every_machine
def test_f16_without_instructions_for_it(machine):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        wide = halves.astype(np.float32)
        ties = (wide.view(np.uint32)[::7, None] + np.uint32([0xFFF, 0x1000, 0x1001])).view(np.float32).ravel()
        singles = np.concatenate([ties, (wide[:1024] + np.float32(2**-25)), np.float32([65519.99, 65520, 1e30, 1e-30])])
        expected = [wide, singles.astype(np.float16)]
    text = """func.func @main(%h: tensor<?xf16>, %s: tensor<?xf32>) -> (tensor<?xf32>, tensor<?xf16>) {
      %wide = arith.extf %h : tensor<?xf16> to tensor<?xf32>
      %narrow = arith.truncf %s : tensor<?xf32> to tensor<?xf16>
      return %wide, %narrow : tensor<?xf32>, tensor<?xf16>
    }"""
    for got, want in zip(run_exported(text, [halves, singles], machine), expected, strict=True):
        np.testing.assert_array_equal(got, want, strict=True)
        assert (np.signbit(got) == np.signbit(want)).all()


UNARY = {"roundeven": np.rint, "floor": np.floor, "exp": np.exp, "tan": np.tan, "sqrt": np.sqrt, "log1p": np.log1p}
BINARY = {"maximumf": np.maximum, "minimumf": np.minimum, "maxnumf": np.fmax, "minnumf": np.fmin, "remf": np.fmod}


@on_every_machine
def test_maths_needs_nothing_that_the_c_library_lacks(machine):
    x, y = np.float64([0.5, 1.5, 2.5, np.nan, 7, 3]), np.float64([2, -1, np.nan, 1, 3, 3])
    ops = [*(f"math.{name} %x{{0}}" for name in UNARY), *(f"arith.{name} %x{{0}}, %y{{0}}" for name in BINARY)]
    type, lines, parameters = f"tensor<{6 * len(ops)}xf{{0}}>", [], []
    for bits in (32, 64):
        names, part = [f"%r{bits}_{n}" for n in range(len(ops))], f"tensor<6xf{bits}>"
        parameters += [f"%x{bits}: {part}", f"%y{bits}: {part}"]
        lines += [f"{name} = {op.format(bits)} : {part}" for name, op in zip(names, ops, strict=True)]
        joined = f"{', '.join(names)} : ({', '.join([part] * len(ops))})"
        lines.append(f"%all{bits} = tensor.concat dim(0) {joined} -> {type.format(bits)}")
    types, body = f"{type.format(32)}, {type.format(64)}", "\n".join(lines)
    text = f"func.func @main({', '.join(parameters)}) -> ({types}) {{\n{body}\nreturn %all32, %all64 : {types}\n}}"
    expected = np.concatenate([*(each(x) for each in UNARY.values()), *(each(x, y) for each in BINARY.values())])
    np.testing.assert_allclose(run_exported(text, [np.float32(x), np.float32(y), x, y], machine), [expected] * 2, 1e-6)


@MACHINES["cortex-m4"].needed
@pytest.mark.parametrize(("architecture", "cpu"), [("v6m", "m0"), ("v7m", "m3"), ("v7em", "m4")])
def test_a_cortex_m_without_an_fpu(architecture, cpu):
    board = MACHINES["cortex-m4"]
    compiler = board.compiler.replace("cortex-m4 -mfloat-abi=hard", f"cortex-{cpu}")
    machine = replace(board, triple=f"thumb{architecture}-none-eabi", compiler=compiler)
    np.testing.assert_array_equal(run_exported(layers(), [X], machine, parameters=WEIGHTS)[0], X @ A @ B)


@pytest.mark.parametrize("pipeline", ["", "tensor-to-flow,flow-to-stream,stream-to-hal-inline"])
def test_a_loop_of_any_length_fits_the_stated_arena(tmp_path, pipeline):
    text = """func.func @main(%x: tensor<500xi32>, %count: index) -> (tensor<500xi32>, tensor<500xi32>) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %a, %b = scf.for %i = %c0 to %count step %c1 iter_args(%p = %x, %q = %x) -> (tensor<500xi32>, tensor<500xi32>) {
        %sum = arith.addi %p, %q : tensor<500xi32>
        scf.yield %q, %sum : tensor<500xi32>, tensor<500xi32>
      }
      return %a, %b : tensor<500xi32>, tensor<500xi32>
    }"""
    x = np.arange(500, dtype=np.int32)
    np.testing.assert_array_equal(built(text, tmp_path, pipeline=pipeline)(x, np.int64(20)), [x * 10946, x * 17711])
    assert re.search(r"define NET_ARENA_SIZE \d+", (tmp_path / "net.h").read_text())


def test_a_lookup_in_an_empty_table_fails_only_if_there_is_an_index(tmp_path):
    text = """func.func @main(%table: tensor<?xi32>, %at: tensor<?xi64>) -> tensor<?xi32> {
      %c0 = arith.constant 0 : index
      %count = tensor.dim %at, %c0 : tensor<?xi64>
      %empty = tensor.empty(%count) : tensor<?xi32>
      %found = linalg.map ins(%at : tensor<?xi64>) outs(%empty : tensor<?xi32>) (%position: i64, %unused: i32) {
        %index = arith.index_cast %position : i64 to index
        %element = tensor.extract %table[%index] : tensor<?xi32>
        linalg.yield %element : i32
      }
      return %found : tensor<?xi32>
    }"""
    main = built(text, tmp_path)
    assert main(np.int32([]), np.int64([]))[0].shape == (0,)
    with pytest.raises(sh.ExecutionError, match=":7:20: note: this index may be out of bounds"):
        main(np.int32([]), np.int64([0]))


def test_an_argument_that_is_updated_and_not_returned_is_a_further_output():
    text = """util.func public @main(%counts: !util.buffer) -> index {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %seven = arith.constant 7 : i8
      %size = util.buffer.size %counts : !util.buffer
      util.buffer.store %seven, %counts[%c0 for %c1] : i8 -> !util.buffer{%size}
      util.return %size : index
    }"""
    size, counts = run_exported(text, [np.int8([1, 2, 3])])
    assert (size.tolist(), counts.tolist(), counts.dtype) == (3, [7, 2, 3], np.int8)


def test_an_argument_that_only_the_declaration_describes_is_checked():
    text = """util.func public @main(%x: !hal.buffer_view) -> !hal.buffer_view attributes {iree.reflection = {
      iree.abi.declaration = "sync func @main(%input0: tensor<2xf32>) -> (%output0: tensor<2xf32>)"}} {
      util.return %x : !hal.buffer_view
    }"""
    with pytest.raises(sh.ExecutionError, match=":1:1: error: input 0 of @main must be 2xf32, but its shape differs"):
        run_exported(text, [np.zeros(3, np.float32)])


def test_a_view_of_any_type_between_fences(tmp_path):
    text = """util.func public @main(%x: !hal.buffer_view, %wait: !hal.fence, %signal: !hal.fence) -> !hal.buffer_view {
      %forever = arith.constant -1 : i32
      %status = hal.fence.await until([%wait]) timeout_millis(%forever) flags("None") : i32
      hal.fence.signal<%signal : !hal.fence>
      util.return %x : !hal.buffer_view
    }"""
    main = built(text, tmp_path)
    for dtype in (np.bool_, np.uint16, np.complex64):
        x = np.arange(6).reshape(1, 2, 3).astype(dtype)
        np.testing.assert_array_equal(main(x)[0], x, strict=True)


def test_the_arena_of_a_program_that_hands_back_a_view_of_any_size(tmp_path):
    text = """func.func @main(%any: !hal.buffer_view, %x: tensor<3xf32>) -> (!hal.buffer_view, tensor<3xf32>) {
      %negated = arith.negf %x : tensor<3xf32>
      return %any, %negated : !hal.buffer_view, tensor<3xf32>
    }"""
    given = np.arange(100_001, dtype=np.int16)
    back, negated = built(text, tmp_path)(given, np.float32([1, 2, 3]))
    assert "#define NET_ARENA_SIZE_WITH(" in (tmp_path / "net.h").read_text()
    assert (back.tolist(), negated.tolist()) == (given.tolist(), [-1, -2, -3])


def test_a_switch(tmp_path):
    text = """func.func @main(%x: tensor<24x40xf32>, %case: index) -> tensor<24x40xf32> {
      %result = scf.index_switch %case -> tensor<24x40xf32>
      case 2 {
        %negated = arith.negf %x : tensor<24x40xf32>
        scf.yield %negated : tensor<24x40xf32>
      }
      case 7 {
        %twice = arith.addf %x, %x : tensor<24x40xf32>
        scf.yield %twice : tensor<24x40xf32>
      }
      default {
        scf.yield %x : tensor<24x40xf32>
      }
      return %result : tensor<24x40xf32>
    }"""
    main = built(text, tmp_path)
    for case, factor in [(2, -1), (7, 2), (3, 1)]:
        np.testing.assert_array_equal(main(X, np.int64(case))[0], X * factor)
