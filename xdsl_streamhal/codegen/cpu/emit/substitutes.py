"""Operations for which a machine has neither an instruction nor a function in its C library."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from xdsl_streamhal.codegen.cpu.llvm.builder import Value
from xdsl_streamhal.codegen.cpu.llvm.processor import Processor
from xdsl_streamhal.codegen.cpu.llvm.types import F32, I16, I32, Type

_REBIAS = (127 - 15) << 23
_INFINITY, _HALF_INFINITY, _HALF_QUIET = 0x7F80_0000, 0x7C00, 0x200
_SMALLEST_NORMAL, _FIRST_TOO_LARGE, _ONE_HALF = 0x3880_0000, 0x477F_F000, 0x3F00_0000


def _from_f16(half: Value) -> Value:
    bits = half.resize(I32)
    magnitude = bits & 0x7FFF
    subnormal = (magnitude.cast("sitofp", F32) * 2.0**-24).cast("bitcast", I32)
    normal = (magnitude >= _HALF_INFINITY).select(magnitude << 13 | _INFINITY, (magnitude << 13) + _REBIAS)
    return ((magnitude < 0x400).select(subnormal, normal) | (bits & 0x8000) << 16).cast("bitcast", F32)


def _to_f16(value: Value) -> Value:
    """To the nearest, and ties to even."""
    bits = value.cast("bitcast", I32)
    magnitude = bits & 0x7FFF_FFFF
    # Beside 0.5, the last place of an f32 is that of a subnormal f16.
    subnormal = magnitude.cast("bitcast", F32).binary("fadd", 0.5).cast("bitcast", I32) - _ONE_HALF
    normal = (magnitude + (0xFFF - _REBIAS) + (magnitude >> 13 & 1)) >> 13
    finite = (magnitude < _SMALLEST_NORMAL).select(subnormal, normal)
    beyond = (magnitude > _INFINITY).select(magnitude >> 13 & 0x3FF | _HALF_INFINITY | _HALF_QUIET, _HALF_INFINITY)
    return ((magnitude < _FIRST_TOO_LARGE).select(finite, beyond) | bits >> 16 & 0x8000).resize(I16)


def _extreme(first: Value, second: Value, is_maximum: bool, keeps_nan: bool) -> Value:
    """Of two zeros, the maximum is the positive one."""
    first, second = first.meet(second)
    one, other = (each.cast("bitcast", Type(f"i{each.type.bits}")) for each in (first, second))
    tie = (one & other if is_maximum else one | other).cast("bitcast", first.type)
    first_wins = (first > second if is_maximum else first < second) | (
        first.differs(first) if keeps_nan else second.differs(second)
    )
    return first.equals(second).select(tie, first_wins.select(first, second))


_CONVERSIONS = {"from_f16": _from_f16, "to_f16": _to_f16}
_EXTREMES = {
    name: partial(_extreme, is_maximum=name.startswith("max"), keeps_nan="num" not in name)
    for name in ("maximumf", "minimumf", "maxnumf", "minnumf")
}


def substitute_for(op: str, processor: Processor) -> Callable[..., Value] | None:
    if op in _CONVERSIONS and not processor.converts_f16:
        return _CONVERSIONS[op]
    return _EXTREMES[op] if op in _EXTREMES and not processor.has_system else None
