"""Conversions between `f32` and the floats of at most 8 bits, which are held as their bits."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from xdsl_streamhal.codegen.cpu.kernel.small_floats import SMALL_FLOATS, SmallFloat, Specials
from xdsl_streamhal.codegen.cpu.llvm.builder import Value
from xdsl_streamhal.codegen.cpu.llvm.types import F32, I8, I32, Type
from xdsl_streamhal.data.rounding import SCALE_TYPE

_MANTISSA_BITS, _BIAS = 23, 127
_INFINITY, _NAN = 0x7F80_0000, 0x7FC0_0000


def _widened(format: SmallFloat, value: Value) -> Value:
    bits, mantissa = value.resize(I32), format.mantissa_bits
    magnitude = bits & format.sign - 1
    subnormal = (magnitude.cast("sitofp", F32) * 2.0 ** (1 - format.bias - mantissa)).cast("bitcast", I32)
    normal = (magnitude << _MANTISSA_BITS - mantissa) + (_BIAS - format.bias << _MANTISSA_BITS)
    wide = (magnitude < 1 << mantissa).select(subnormal, normal)
    if format.specials is Specials.MINUS_ZERO_IS_NAN:
        wide = bits.equals(format.sign).select(_NAN, wide)
    elif format.specials is not Specials.NONE:
        wide = (magnitude > format.largest).select(_NAN, wide)
    if format.specials is Specials.IEEE:
        wide = magnitude.equals(format.largest + 1).select(_INFINITY, wide)
    return (wide | (bits & format.sign) << 32 - format.sign.bit_length()).cast("bitcast", F32)


def _narrowed(format: SmallFloat, value: Value) -> Value:
    """To the nearest, and ties to even. What is too large becomes infinity, or else NaN, or else the largest."""
    bits, dropped = value.cast("bitcast", I32), _MANTISSA_BITS - format.mantissa_bits
    magnitude, sign, rebias = bits & 0x7FFF_FFFF, bits >> 31 & format.sign, _BIAS - format.bias << _MANTISSA_BITS
    is_nan, smallest_normal = magnitude > _INFINITY, rebias + (1 << _MANTISSA_BITS)
    # Beside this power of two, the last place of an f32 is that of a subnormal number.
    anchor = bits.like(smallest_normal + (dropped << _MANTISSA_BITS))
    subnormal = magnitude.cast("bitcast", F32).binary("fadd", anchor.cast("bitcast", F32)).cast("bitcast", I32) - anchor
    normal = (magnitude + ((1 << dropped - 1) - 1 - rebias) + (magnitude >> dropped & 1)) >> dropped
    code = (magnitude < smallest_normal).select(subnormal, normal)
    match format.specials:
        case Specials.IEEE:
            quiet = format.largest + 1 | 1 << format.mantissa_bits - 1
            code = is_nan.select(quiet, code.min(format.largest + 1)) | sign
        case Specials.TOP_IS_NAN:
            code = code.min(format.largest + 1) | sign
        case Specials.MINUS_ZERO_IS_NAN:
            code = (code > format.largest).select(format.sign, code.equals(0).select(0, code | sign))
        case Specials.NONE:
            # As in ml_dtypes, on which the interpreter relies, a NaN becomes the zero of the other sign.
            code = is_nan.select(sign ^ format.sign, code.min(format.largest) | sign)
    return code.resize(Type(f"i{format.sign.bit_length()}"))


def _from_scale(value: Value) -> Value:
    exponent = value.resize(I32)
    finite = exponent.equals(0).select(1 << _MANTISSA_BITS - 1, exponent << _MANTISSA_BITS)
    return exponent.equals(0xFF).select(_NAN, finite).cast("bitcast", F32)


CONVERSIONS: dict[str, Callable[..., Value]] = {
    **{f"from_{name}": partial(_widened, format) for name, format in SMALL_FLOATS.items()},
    **{f"to_{name}": partial(_narrowed, format) for name, format in SMALL_FLOATS.items()},
    f"from_{SCALE_TYPE}": _from_scale,
    f"to_{SCALE_TYPE}": lambda value: (value.cast("bitcast", I32) >> _MANTISSA_BITS).resize(I8),
}
