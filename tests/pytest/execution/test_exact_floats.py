"""Floats that are right to the last bit, interpreted and native: one rounding, and the payload of a NaN."""

from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from support.dispatches import DTYPES, Dispatch
from support.mlir_text import as_iree_sees, printed, read
from support.oracle import needs_iree, run_in_iree

import xdsl_streamhal as sh

both_ways = pytest.mark.parametrize("native", ["always", "never"])


def bits(array):
    return array.view(f"u{array.itemsize}").tolist()


def rounded(exact, element):
    """The nearest float to each fraction, none of which is tiny or huge."""

    def one(number):
        exponent = abs(number.numerator).bit_length() - number.denominator.bit_length()
        exponent -= abs(number) < Fraction(2) ** exponent
        unit = Fraction(2) ** (exponent - ml_dtypes.finfo(DTYPES[element]).nmant)
        return float(round(number / unit) * unit)

    return np.array([one(Fraction(each)) for each in exact]).astype(DTYPES[element])


def mapped(op, result, native, *arrays):
    dispatch = Dispatch()
    output = dispatch.map([dispatch.input(each) for each in arrays], result, f"%r = {op}\nlinalg.yield %r : {result}")
    return dispatch.run(output, native=native)


@both_ways
@pytest.mark.parametrize("element", ["f16", "bf16", "f32", "f64"])
def test_fma_rounds_once(element, native):
    random, info = np.random.default_rng(0), ml_dtypes.finfo(DTYPES[element])
    # Such a product often lies halfway between two floats, and then the smallest addend decides.
    a = (1 + random.integers(1, 2**info.nmant, 300) * 2.0**-info.nmant).astype(DTYPES[element]) * DTYPES[element](64)
    b = np.where(np.arange(300) < 200, DTYPES[element](1.5), a)
    tiny = (random.choice([-1, 1], 300) * float(info.smallest_normal)).astype(a.dtype)
    c = np.where((np.arange(300) < 200) | (element == "f16"), tiny, -(a * b))
    exact = [Fraction(float(x)) * Fraction(float(y)) + Fraction(float(z)) for x, y, z in zip(a, b, c, strict=True)]
    assert bits(mapped(f"math.fma %a0, %a1, %a2 : {element}", element, native, a, b, c)) == bits(
        rounded(exact, element)
    )


@both_ways
def test_fma_does_not_overflow_in_between(native):
    a, b, c = np.array([[1e308, np.inf, -0.0], [2, 2, 1], [-1e308, 1, -0.0]])
    assert bits(mapped("math.fma %a0, %a1, %a2 : f64", "f64", native, a, b, c)) == bits(np.array([1e308, np.inf, -0.0]))


@both_ways
@pytest.mark.parametrize("element", ["f16", "bf16"])
def test_a_double_is_rounded_once(element, native):
    ties = 1 + np.arange(1, 40, 2) * 2.0 ** -(ml_dtypes.finfo(DTYPES[element]).nmant + 1)
    values = np.concatenate([sign * (ties + step * 2.0**-40) for sign in (1, -1) for step in (-1, 0, 1)])
    got = mapped(f"arith.truncf %a0 : f64 to {element}", element, native, np.append(values, [1e300, -np.inf, -1e-300]))
    assert bits(got[:-3]) == bits(rounded(values, element))
    assert bits(got[-3:]) == bits(np.array([np.inf, -np.inf, -0.0], DTYPES[element]))


@both_ways
@pytest.mark.parametrize("op", ["sitofp", "uitofp"])
@pytest.mark.parametrize("width", [32, 64])
def test_an_integer_is_rounded_once(width, op, native):
    numbers = [sign * (tie << width - 10) + step for sign in (1, -1) for tie in (257, 259) for step in (-1, 0, 1)]
    got = mapped(f"arith.{op} %a0 : i{width} to bf16", "bf16", native, np.array(numbers, f"int{width}"))
    assert bits(got) == bits(rounded([each % 2**width if op == "uitofp" else each for each in numbers], "bf16"))


NANS = [("f16", 0xFFFF), ("f16", 0x7C01), ("bf16", 0xFF81), ("f32", 0x7FA00001), ("f64", 0xFFF0000000000001)]


@both_ways
@pytest.mark.parametrize(("element", "pattern"), NANS)
def test_a_nan_keeps_its_bits(element, pattern, native):
    dispatch, sign = Dispatch(), 1 << np.dtype(DTYPES[element]).itemsize * 8 - 1
    filled = dispatch.fill([3], element, hex(pattern))
    splat = dispatch.op([3], element, f"arith.constant dense<{pattern:#x}> : {{type}}")
    results = [filled, splat]
    for op in ("arith.negf %a0", "math.absf %a0", "math.copysign %a0, %a1"):
        minus = dispatch.input(np.full(3, -1, DTYPES[element]))
        results.append(dispatch.map([filled, minus], element, f"%r = {op} : {element}\nlinalg.yield %r : {element}"))
    expected = [pattern, pattern, pattern ^ sign, pattern & ~sign, pattern | sign]
    assert [bits(each) for each in dispatch.run(*results, native=native)] == [[each] * 3 for each in expected]


def test_every_nan_is_printed_as_it_was_read():
    narrow = ["f8E5M2", "f8E4M3", "f8E3M4", "f8E4M3FN", "f8E5M2FNUZ", "f8E8M0FNU"]
    constants = [
        *NANS,
        *((type, each) for type in narrow for each in (0x7D, 0x7F, 0x80, 0xFD, 0xFF)),
        ("tf32", 0x7FC01),
    ]
    texts = [f"%c = arith.constant {pattern:#x} : {type}" for type, pattern in constants]
    assert as_iree_sees([printed(read(text)) for text in texts]) == as_iree_sees(texts)


@pytest.mark.parametrize("element", ["f8E5M2", "f8E4M3", "f8E4M3FN"])
def test_negation_changes_only_the_sign_bit(element):
    main = sh.load(f"""func.func @main(%bits: tensor<256xi8>) -> tensor<256xi8> {{
      %x = arith.bitcast %bits : tensor<256xi8> to tensor<256x{element}>
      %y = arith.negf %x : tensor<256x{element}>
      %r = arith.bitcast %y : tensor<256x{element}> to tensor<256xi8>
      return %r : tensor<256xi8>
    }}""").main
    assert bits(main(np.arange(256).astype(np.int8))) == [each ^ 0x80 for each in range(256)]


def test_a_complex_constant_keeps_its_nan():
    main = sh.load("""func.func @main() -> i64 {
      %c = complex.constant [0x7FA00001 : f32, 0xFFFFFFFF : f32] : complex<f32>
      %bits = complex.bitcast %c : complex<f32> to i64
      return %bits : i64
    }""").main
    assert int(main()) % 2**64 == 0xFFFFFFFF7FA00001


@needs_iree
def test_a_scale_counts_by_its_exponent():
    source = """func.func @main(%scale: tensor<8xf32>, %x: tensor<8xf32>) -> (tensor<8xi8>, tensor<8xf32>, tensor<8xf32>) {
      %exponent = arith.truncf %scale : tensor<8xf32> to tensor<8xf8E8M0FNU>
      %bits = arith.bitcast %exponent : tensor<8xf8E8M0FNU> to tensor<8xi8>
      %small = arith.truncf %x : tensor<8xf32> to tensor<8xf4E2M1FN>
      %up = arith.scaling_extf %small, %scale : tensor<8xf4E2M1FN>, tensor<8xf32> to tensor<8xf32>
      %half = arith.scaling_truncf %x, %scale : tensor<8xf32>, tensor<8xf32> to tensor<8xf16>
      %down = arith.extf %half : tensor<8xf16> to tensor<8xf32>
      return %bits, %up, %down : tensor<8xi8>, tensor<8xf32>, tensor<8xf32>
    }"""
    inputs = [np.float32([1.5, 3.9, 0, -2.5, np.inf, np.nan, 3e38, 0.7]), np.full(8, 4, np.float32)]
    for got, expected in zip(sh.load(source).main(*inputs), run_in_iree(source, inputs), strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-37)
