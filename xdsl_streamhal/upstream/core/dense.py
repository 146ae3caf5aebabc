"""xDSL's own parser and printer would change the bits of `dense<…>` and `array<…>` constants."""

from typing import Any

from xdsl.dialects.builtin import AnyFloat, DenseArrayBase, DenseIntOrFPElementsAttr
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import ParseError

from xdsl_streamhal.upstream.constants import splat_bytes
from xdsl_streamhal.upstream.dense_syntax import parse_dense, parse_optional_float_array, print_dense, print_float_array
from xdsl_streamhal.upstream.patching import method_of

_stock_parse_dense = AttrParser.parse_dense_int_or_fp_elements_attr
_stock_parse_array = AttrParser._parse_builtin_densearray_attr
_stock_print_array = DenseArrayBase.print_builtin


@method_of(AttrParser)
def parse_dense_int_or_fp_elements_attr(self: AttrParser, type: Any) -> DenseIntOrFPElementsAttr:
    start = self.pos
    try:
        return parse_dense(self, type)
    except ParseError:
        # What MLIR would not read is for xDSL to judge, in its own words.
        self._resume_from(start)
    return _stock_parse_dense(self, type)


@method_of(DenseIntOrFPElementsAttr)
def is_splat(self: DenseIntOrFPElementsAttr) -> bool:
    return splat_bytes(self) is not None


@method_of(DenseIntOrFPElementsAttr)
def print_without_type(self: DenseIntOrFPElementsAttr, printer: Printer) -> None:
    print_dense(printer, self)


@method_of(AttrParser)
def _parse_builtin_densearray_attr(self: AttrParser) -> DenseArrayBase | None:
    array = parse_optional_float_array(self)
    return _stock_parse_array(self) if array is None else array


@method_of(DenseArrayBase)
def print_builtin(self: DenseArrayBase[Any], printer: Printer) -> None:
    if self.data.data and isinstance(self.elt_type, AnyFloat):
        print_float_array(printer, self)
    else:
        _stock_print_array(self, printer)
