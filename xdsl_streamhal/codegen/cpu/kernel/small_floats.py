"""The formats of floats with at most 8 bits."""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple


class Specials(Enum):
    IEEE = auto()
    TOP_IS_NAN = auto()
    MINUS_ZERO_IS_NAN = auto()
    NONE = auto()


class SmallFloat(NamedTuple):
    exponent_bits: int
    mantissa_bits: int
    bias: int
    specials: Specials

    @property
    def sign(self) -> int:
        return 1 << self.exponent_bits + self.mantissa_bits

    @property
    def largest(self) -> int:
        """The bits of the largest finite number."""
        reserved = {Specials.IEEE: 1 << self.mantissa_bits, Specials.TOP_IS_NAN: 1}.get(self.specials, 0)
        return self.sign - 1 - reserved


SMALL_FLOATS = {
    "f8E5M2": SmallFloat(5, 2, 15, Specials.IEEE),
    "f8E4M3": SmallFloat(4, 3, 7, Specials.IEEE),
    "f8E3M4": SmallFloat(3, 4, 3, Specials.IEEE),
    "f8E4M3FN": SmallFloat(4, 3, 7, Specials.TOP_IS_NAN),
    "f8E5M2FNUZ": SmallFloat(5, 2, 16, Specials.MINUS_ZERO_IS_NAN),
    "f8E4M3FNUZ": SmallFloat(4, 3, 8, Specials.MINUS_ZERO_IS_NAN),
    "f8E4M3B11FNUZ": SmallFloat(4, 3, 11, Specials.MINUS_ZERO_IS_NAN),
    "f6E2M3FN": SmallFloat(2, 3, 1, Specials.NONE),
    "f6E3M2FN": SmallFloat(3, 2, 3, Specials.NONE),
    "f4E2M1FN": SmallFloat(2, 1, 1, Specials.NONE),
}
"""The type of scales, which is an exponent alone, is not among them."""
