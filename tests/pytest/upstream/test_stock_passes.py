"""xDSL's own passes and tools, on the flags and constants that stock xDSL does not know."""

import subprocess

import numpy as np
import pytest

import xdsl_streamhal as sh

LOOP_PASSES = [
    "canonicalize",
    "scf-for-loop-unroll",
    "scf-for-loop-range-folding",
    "scf-for-loop-flatten",
    "convert-scf-to-cf",
    "licm",
]


@pytest.mark.parametrize("pipeline", LOOP_PASSES)
@pytest.mark.parametrize(
    ("start", "stop", "step"), [(0, 200, 50), (100, 130, 10), (200, 5, 1), (1, 100, 130), (3, 9, 2)]
)
def test_an_unsigned_loop_keeps_its_steps(pipeline, start, stop, step):
    source = f"""func.func @main() -> i32 {{
      %start = arith.constant {start} : i8
      %stop = arith.constant {stop} : i8
      %step = arith.constant {step} : i8
      %shift = arith.constant 120 : i8
      %zero = arith.constant 0 : i32
      %r = scf.for unsigned %i = %start to %stop step %step iter_args(%sum = %zero) -> i32 : i8 {{
        %shifted = arith.addi %i, %shift : i8
        %wide = arith.extui %shifted : i8 to i32
        %next = arith.addi %sum, %wide : i32
        scf.yield %next : i32
      }}
      return %r : i32
    }}"""
    assert sh.load(source, pipeline).main() == sum((each + 120) % 256 for each in range(start, stop, step))


def test_a_hoisted_load_leaves_an_unsigned_loop_unsigned():
    source = """func.func @main(%stop: i8) -> i8 {
      %zero = arith.constant 0 : i8
      %one = arith.constant 1 : i8
      %count = memref.alloca() : memref<i8>
      memref.store %zero, %count[] : memref<i8>
      scf.for unsigned %i = %zero to %stop step %one : i8 {
        %old = memref.load %count[] : memref<i8>
        %new = arith.addi %old, %one : i8
        memref.store %new, %count[] : memref<i8>
      }
      %r = memref.load %count[] : memref<i8>
      return %r : i8
    }"""
    assert sh.load(source, "loop-hoist-memref").main(-100) == -100


def test_an_unsigned_parallel_loop():
    source = f"""func.func @main() -> i32 {{
      %start = arith.constant 0 : index
      %stop = arith.constant -1 : index
      %step = arith.constant {2**62} : index
      %one = arith.constant 1 : i32
      %r = scf.parallel unsigned (%i) = (%start) to (%stop) step (%step) init (%one) -> i32 {{
        scf.reduce(%one : i32) {{
        ^bb0(%a: i32, %b: i32):
          %sum = arith.addi %a, %b : i32
          scf.reduce.return %sum : i32
        }}
      }}
      return %r : i32
    }}"""
    assert sh.load(source, "scf-parallel-loop-tiling{parallel-loop-tile-sizes=2}").main() == 5


@pytest.mark.parametrize("pipeline", ["canonicalize", "convert-arith-to-varith", "lift-arith-to-linalg"])
def test_a_rounding_mode_survives(pipeline):
    source = """func.func @main(%x: f32, %t: tensor<2xf32>) -> (f32, f32, tensor<2xf32>) {
      %one = arith.constant 1.0 : f32
      %tiny = arith.constant 1.0e-30 : f32
      %folded = arith.addf %one, %tiny upward : f32
      %first = arith.addf %x, %one fastmath<reassoc> : f32
      %chained = arith.addf %first, %tiny upward fastmath<reassoc> : f32
      %lifted = arith.mulf %t, %t upward : tensor<2xf32>
      return %folded, %chained, %lifted : f32, f32, tensor<2xf32>
    }"""
    assert sh.printed(sh.transform(source, pipeline)).count("upward") == 3


def test_a_reduction_does_not_ignore_its_rounding_mode():
    main = sh.load("""func.func @main(%x: tensor<2xf32>, %start: tensor<f32>) -> tensor<f32> {
      %r = linalg.reduce ins(%x : tensor<2xf32>) outs(%start : tensor<f32>) dimensions = [0] (%a: f32, %b: f32) {
        %sum = arith.addf %a, %b upward : f32
        linalg.yield %sum : f32
      }
      return %r : tensor<f32>
    }""").main
    with pytest.raises(sh.StreamHalError, match="rounding mode"):
        main(np.float32([1, 1e-30]), np.zeros((), np.float32))


@pytest.mark.parametrize(("element", "x"), [("i1", np.array([True, False])), ("complex<f32>", np.complex64([1, 2j]))])
def test_linalg_add_on_booleans_and_complex_numbers(element, x):
    type = f"tensor<2x{element}>"
    source = f"""func.func @main(%x: {type}) -> {type} {{
      %r = linalg.add ins(%x, %x : {type}, {type}) outs(%x : {type}) -> {type}
      return %r : {type}
    }}"""
    np.testing.assert_array_equal(sh.load(sh.printed(sh.parse(source))).main(x), x + x)


def test_a_region_that_says_no_inline_stays():
    source = """func.func @main(%x: f32) -> f32 {
      %r = scf.execute_region -> f32 no_inline { scf.yield %x : f32 }
      return %r : f32
    }"""
    assert "no_inline" in sh.printed(sh.transform(source, "canonicalize"))


def test_a_masked_op_is_no_copy_of_the_plain_one():
    reduction = "vector.multi_reduction <add>, %v, %zero [0] : vector<4xf32> to f32"
    source = f"""func.func @main() -> (f32, f32) {{
      %v = arith.constant dense<[1.0, 2.0, 4.0, 8.0]> : vector<4xf32>
      %zero = arith.constant 0.0 : f32
      %mask = vector.constant_mask [2] : vector<4xi1>
      %all = {reduction}
      %some = vector.mask %mask {{ {reduction} }} : vector<4xi1> -> f32
      return %all, %some : f32, f32
    }}"""
    assert tuple(sh.load(source, "cse").main()) == (15, 3)


def test_regions_that_differ_only_in_a_type_stay_apart():
    def rounded(type):
        return f"""scf.if %c -> f32 {{
          %narrow = arith.truncf %x : f32 to {type}
          %wide = arith.extf %narrow : {type} to f32
          scf.yield %wide : f32
        }} else {{ scf.yield %x : f32 }}"""

    source = f"""func.func @main(%x: f32, %c: i1) -> (f32, f32, f32) {{
      %a = {rounded("f16")}
      %b = {rounded("bf16")}
      %again = {rounded("f16")}
      return %a, %b, %again : f32, f32, f32
    }}"""
    assert tuple(sh.load(source, "cse").main(257.0, True)) == (257, 256, 257)
    assert sh.printed(sh.transform(source, "cse")).count("scf.if") == 2


CONSTANTS = """func.func @main() -> (tensor<2xf32>, tensor<2xf32>, i16) {
  %low = arith.constant dense<0xFF800000> : tensor<2xf32>
  %zeros = arith.constant dense<[0.0, -0.0]> : tensor<2xf32>
  %nan = arith.constant 0x7C01 : f16
  %bits = arith.bitcast %nan : f16 to i16
  return %low, %zeros, %bits : tensor<2xf32>, tensor<2xf32>, i16
}
"""


@pytest.mark.parametrize(
    ("rest", "flags"),
    [
        ("util.global private @later = 1 : i32", []),
        ("func.func private @later(!hal.buffer)", []),
        ('// -----\n"util.global"() <{sym_name = "later", type = i32}> : () -> ()', ["--split-input-file"]),
    ],
)
def test_xdsl_opt_keeps_constants_that_precede_our_ops(rest, flags):
    done = subprocess.run(["xdsl-opt", *flags], input=CONSTANTS + rest, text=True, capture_output=True, check=True)
    low, zeros, nan = sh.load(done.stdout.split("// -----")[0]).main()
    assert (low.tolist(), np.signbit(zeros).tolist(), nan) == ([-np.inf] * 2, [False, True], 0x7C01)


def test_xdsl_opt_is_left_alone_on_other_files(tmp_path):
    (path := tmp_path / "other.mlir").write_text('// util.global\n"test.op"() {a = "stream.x", my_flow.b} : () -> ()')
    script = "import sys; from xdsl.xdsl_opt_main import xDSLOptMain; xDSLOptMain().run(); print(*sys.modules)"
    done = subprocess.run(["python", "-c", script, path], text=True, capture_output=True, check=True)
    assert "xdsl_streamhal.universe" in done.stdout
    assert "xdsl_streamhal.upstream" not in done.stdout
