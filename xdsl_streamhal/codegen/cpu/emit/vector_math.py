"""Elementary functions of `f32` as branch-free vector code, good to a few ulp, with IEEE's special cases.

`tools/fit_polynomials.py` derives the coefficients, which are listed from the constant term upwards.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from xdsl_streamhal.codegen.cpu.llvm.builder import Operand, Value
from xdsl_streamhal.codegen.cpu.llvm.types import F32, F64, I32, I64

# (exp(r) - 1 - r) / r² for |r| <= ln 2 / 2
_EXP = (0.499999982, 0.166665437, 0.0416671996, 0.00836651394, 0.00138825227)
# (log(1 + f) - f) / f² for 1 + f between 1/√2 and √2
_LOG = (
    *(-0.499999883, 0.333333257, -0.25001583, 0.200019741, -0.166090823),
    *(0.141818229, -0.132429875, 0.12904446, -0.0762179383),
)
# tanh(x) / x and erf(x) / x as rational functions of x², up to where the results round to 1
_TANH_NUMERATOR = (0.999999979, 0.133797141, 0.00349402996, 2.05834061e-05, 1.33189707e-08)
_TANH_DENOMINATOR = (1, 0.467130293, 0.0258710557, 0.000328308533, 7.7619773e-07)
_ERF_NUMERATOR = (1.12837915, 0.190406449, 0.0527487186, 0.00376561592, 0.000284882679, 2.05008694e-06)
_ERF_DENOMINATOR = (1, 0.502076062, 0.114109102, 0.0149692141, 0.00116253524, 3.80917095e-05)
# (sin(r) - r) / r³ as a function of r², for |r| <= π / 2
_SIN = (-0.166666595, 0.00833306521, -0.000198095215, 2.60559025e-06)

# ln 2 in two parts, of which the first has so few bits that its product with an exponent is exact.
_LN2_HIGH = round(math.log(2) * 2**12) / 2**12
_LN2_LOW = math.log(2) - _LN2_HIGH
_PI_LOW = math.sin(math.pi)
"""What the double nearest to π lacks."""

_MANTISSA_BITS, _BIAS = 23, 127
_ROUNDER = 1.5 * 2**_MANTISSA_BITS + 2 * _BIAS
"""Adding this rounds to an integer n, and leaves n plus twice the exponent's bias in the low bits."""
_NEGLIGIBLE = 2.0**-25
_LARGEST_ANGLE = 2.0**17


def _fma(a: Value, b: Operand, c: Operand) -> Value:
    return a.intrinsic("fmuladd", b, c)


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = _fma(total, x, coefficient)
    return total


def _power_of_two(biased: Value) -> Value:
    return (biased << _MANTISSA_BITS).cast("bitcast", F32)


def _scaled(value: Value, rounded: Value) -> Value:
    """`value` times 2ⁿ, in two steps so that overflow and gradual underflow come out right."""
    both = rounded.cast("bitcast", I32)
    half = both >> 1
    return value * _power_of_two(half) * _power_of_two(both - half)


def _reduced(x: Value) -> tuple[Value, Value]:
    """r and the rounded n, with x = n ln 2 + r."""
    rounded = _fma(x, 1 / math.log(2), _ROUNDER)
    n = rounded - _ROUNDER
    return _fma(n, -_LN2_LOW, _fma(n, -_LN2_HIGH, x)), rounded


def exp(x: Value) -> Value:
    # At the lower limit both scales are exactly 0. Masked attention scores so avoid the slow path of an underflow.
    r, rounded = _reduced(x.max(-2 * _BIAS * math.log(2)).min(89.0))
    return _scaled(_polynomial(r, (1, 1, *_EXP)), rounded)


def exp_of_negative(x: Value) -> Value:
    """For a softmax's weights, of which those below the normal range count as 0."""
    r, rounded = _reduced(x.max(-_BIAS * math.log(2)))
    return _polynomial(r, (1, 1, *_EXP)) * _power_of_two(rounded.cast("bitcast", I32) - _BIAS)


def exp2(x: Value) -> Value:
    x = x.max(-2.0 * _BIAS).min(129.0)
    rounded = x + _ROUNDER
    return _scaled(_polynomial((x - (rounded - _ROUNDER)) * math.log(2), (1, 1, *_EXP)), rounded)


def expm1(x: Value) -> Value:
    r, rounded = _reduced(x.max(-20.0).min(89.0))
    half_scale = _power_of_two(rounded.cast("bitcast", I32) - (_BIAS + 1))
    result = _fma(half_scale, _fma(r * r, _polynomial(r, _EXP), r), half_scale - 0.5) * 2.0
    return (x.intrinsic("fabs") < _NEGLIGIBLE).select(x, result)


def _logarithm(x: Value, join: Callable[[Value, Value], Value]) -> Value:
    """`join` gets e and log(m), where x = m 2ᵉ and m is near 1."""
    is_subnormal = x < 2.0 ** (1 - _BIAS)
    lowest_mantissa = 0x3F3504F3  # The bits of 1/√2.
    bits = is_subnormal.select(x * 2.0**_MANTISSA_BITS, x).cast("bitcast", I32) - lowest_mantissa
    exponent = (bits >> _MANTISSA_BITS).cast("sitofp", F32) - is_subnormal.select(x.like(_MANTISSA_BITS), 0.0)
    f = ((bits & (1 << _MANTISSA_BITS) - 1) + lowest_mantissa).cast("bitcast", F32) - 1.0
    result = join(exponent, _fma(f * f, _polynomial(f, _LOG), f))
    special = x.equals(0.0).select(-math.inf, (x < 0.0).select(math.nan, x))
    return ((x > 0.0) & (x < math.inf)).select(result, special)


def log(x: Value) -> Value:
    return _logarithm(x, lambda e, rest: _fma(e, _LN2_HIGH, _fma(e, _LN2_LOW, rest)))


def log2(x: Value) -> Value:
    return _logarithm(x, lambda e, rest: _fma(rest, 1 / math.log(2), e))


def log10(x: Value) -> Value:
    # One rounding, at the end, keeps the logarithms of powers of ten whole.
    def join(e: Value, rest: Value) -> Value:
        return _fma(e.cast("fpext", F64), math.log10(2), rest.cast("fpext", F64) * math.log10(math.e)).cast(
            "fptrunc", F32
        )

    return _logarithm(x, join)


def log1p(x: Value) -> Value:
    rounded = x + 1.0
    lost = (x - (rounded - 1.0)) / rounded
    result = _logarithm(rounded, lambda e, rest: _fma(e, _LN2_HIGH, _fma(e, _LN2_LOW, rest + lost)))
    return (x.intrinsic("fabs") < _NEGLIGIBLE).select(x, result)


def _sigmoidal(x: Value, limit: float, numerator: Sequence[float], denominator: Sequence[float]) -> Value:
    """Beyond the limit the ratio stays put while x grows, so the clamp gives exactly ±1."""
    square = (x * x).min(limit * limit)
    return (x * _polynomial(square, numerator) / _polynomial(square, denominator)).max(-1.0).min(1.0)


def tanh(x: Value) -> Value:
    return _sigmoidal(x, 9.02, _TANH_NUMERATOR, _TANH_DENOMINATOR)


def erf(x: Value) -> Value:
    return _sigmoidal(x, 3.92, _ERF_NUMERATOR, _ERF_DENOMINATOR)


def _wave(x: Value, name: str, half_turns: float) -> Value:
    """sin(x + π half_turns). The angle is reduced in double precision; huge ones go to the C library."""
    wide, rounder = x.cast("fpext", F64), 1.5 * 2**52
    rounded = _fma(wide, 1 / math.pi, half_turns) + rounder
    back = half_turns - (rounded - rounder)
    r = _fma(back, _PI_LOW, _fma(back, math.pi, wide)).cast("fptrunc", F32)
    square = r * r
    sine = r * _fma(square, _polynomial(square, _SIN), 1.0)
    sign = rounded.cast("bitcast", I64).resize(I32) << 31
    value = (sine.cast("bitcast", I32) ^ sign).cast("bitcast", F32)
    result = x.function.variable(value if half_turns else x.equals(0.0).select(x, value))
    with x.function.when((x.intrinsic("fabs") > _LARGEST_ANGLE).any()):
        result.set((x.intrinsic("fabs") > _LARGEST_ANGLE).select(library_call(name, x), result.get()))
    return result.get()


def sin(x: Value) -> Value:
    return _wave(x, "sin", 0.0)


def cos(x: Value) -> Value:
    return _wave(x, "cos", 0.5)


POLYNOMIALS = {each.__name__: each for each in (exp, exp2, expm1, log, log2, log10, log1p, tanh, erf, sin, cos)}


def power(x: Value, y: Value) -> Value:
    """exp(y log x) by their series in double precision. The many special cases are left to the C library."""
    x, y = x.meet(y)
    mantissa_bits, rounder, lowest_mantissa = 52, 1.5 * 2**52 + 1023, 0x3FE6A09E667F3BCD
    bits = x.cast("fpext", F64).cast("bitcast", I64) - lowest_mantissa
    exponent = (bits.binary("lshr", 32).resize(I32) >> (mantissa_bits - 32)).cast("sitofp", F64)
    m = ((bits & (1 << mantissa_bits) - 1) + lowest_mantissa).cast("bitcast", F64)
    s = (m - 1.0) / (m + 1.0)
    logarithm = _fma(s, _polynomial(s * s, [2 / (n * math.log(2)) for n in range(1, 13, 2)]), exponent)
    product = (logarithm * y.cast("fpext", F64)).max(-200.0).min(200.0)
    rounded = product + rounder
    series = _polynomial(product - (rounded - rounder), [math.log(2) ** n / math.factorial(n) for n in range(8)])
    scale = (rounded.cast("bitcast", I64) << mantissa_bits).cast("bitcast", F64)
    result = x.function.variable((series * scale).cast("fptrunc", F32))
    is_special = ~((x > 0.0) & (x < math.inf) & (y.intrinsic("fabs") < math.inf))
    with x.function.when(is_special.any()):
        result.set(is_special.select(library_call("pow", x, y), result.get()))
    return result.get()


def library_call(name: str, first: Value, *others: Value) -> Value:
    """The C library's function, lane by lane."""
    function, operands = first.function, first.meet(*others)
    scalar, vector = first.type.times(1), operands[0].type
    callee = name + "f" if scalar == F32 else name
    if vector.lanes == 1:
        return function.call(callee, scalar, *operands)
    spilled = [function.stack(vector) for _ in operands]
    for place, operand in zip(spilled, operands, strict=True):
        place.store(operand)
    with function.loop(0, vector.lanes) as lane:
        lanes = [place.offset(lane, scalar) for place in spilled]
        lanes[0].store(function.call(callee, scalar, *(each.load(scalar) for each in lanes)))
    return spilled[0].load(vector)
