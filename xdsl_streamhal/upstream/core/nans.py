"""Scalar NaN constants, read and printed bit for bit. xDSL's conversions to and from `float` lose the payload."""

import math

from xdsl.dialects.builtin import AnyFloat, FloatAttr, IntegerAttr
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from xdsl_streamhal.upstream.constants import float_bits, nan_attribute
from xdsl_streamhal.upstream.patching import method_of

_stock_parse_number = AttrParser.parse_optional_builtin_int_or_float_attr
_stock_print_float = Printer.print_float


@method_of(AttrParser)
def parse_optional_builtin_int_or_float_attr(self: AttrParser) -> IntegerAttr | FloatAttr | None:
    literal = self._current_token
    number = _stock_parse_number(self)
    if isinstance(number, FloatAttr) and math.isnan(number.value.data) and literal.text.startswith("0x"):
        return nan_attribute(int(literal.text, 16), number.type)
    return number


@method_of(Printer)
def print_float(self: Printer, value: float, type: AnyFloat) -> None:
    if math.isnan(value):
        self.print_string(f"0x{float_bits(value, type):0{2 * type.compile_time_size}x}")
    else:
        _stock_print_float(self, value, type)
