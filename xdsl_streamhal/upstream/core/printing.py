"""Value names that cannot clash, and a faster way through xDSL's printer."""

import re
from io import StringIO

from xdsl.dialects.builtin import AffineMapAttr, IntegerType, MemRefType, TensorType, VectorType
from xdsl.ir import Attribute, core
from xdsl.printer import Printer

from xdsl_streamhal.upstream.patching import method_of

# The printer makes names unique by adding `_1`, `_2` and so on, so no hint may end that way.
core._VALUE_NAME_SUFFIX_PATTERN = re.compile(r"(_\d+)+$")

_ESCAPED_BYTE = re.compile(rb'[^ -~]|["\\]')

_OFTEN_REPEATED = frozenset((AffineMapAttr, IntegerType, MemRefType, TensorType, VectorType))

_stock_print_attribute = Printer.print_attribute
_stock_print_string = Printer.print_string


@method_of(Printer)
def print_string(self: Printer, text: str, *, indent: int | None = None) -> None:
    if "\n" in text:
        _stock_print_string(self, text, indent=indent)
    else:
        self._current_column += len(text)
        self._write(text)


@method_of(Printer)
def print_bytes_literal(self: Printer, bytestring: bytes) -> None:
    escaped = _ESCAPED_BYTE.sub(lambda found: b"\\\\" if found[0] == b"\\" else b"\\%02X" % found[0][0], bytestring)
    self.print_string(f'"{escaped.decode()}"')


@method_of(Printer)
def print_attribute(self: Printer, attribute: Attribute) -> None:
    # A subclass may print differently, in colour for one.
    if type(attribute) not in _OFTEN_REPEATED or type(self) is not Printer:
        _stock_print_attribute(self, attribute)
        return
    state = vars(attribute)
    if "_text" not in state:
        _stock_print_attribute(Printer(text := StringIO()), attribute)
        state["_text"] = text.getvalue()
    self.print_string(state["_text"])
