"""A subclass of xDSL's printer that is faster on large modules, and whose value names cannot clash."""

import re
from io import StringIO
from typing import Any

from xdsl.dialects.builtin import AffineMapAttr, IntegerType, MemRefType, TensorType, VectorType
from xdsl.ir import Attribute, SSAValue
from xdsl.printer import Printer

from xdsl_streamhal.upstream.registry import install
from xdsl_streamhal.upstream.syntax import without_counters

_ESCAPED_BYTE = re.compile(rb'[^ -~]|["\\]')
_OFTEN_REPEATED = frozenset((AffineMapAttr, IntegerType, MemRefType, TensorType, VectorType))


class IreePrinter(Printer):
    """Takes the arguments of xDSL's `Printer`."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        install()
        super().__init__(*arguments, **options)
        # By identity, since hashing a type costs as much as printing it. Each entry keeps its attribute alive.
        self._texts: dict[int, tuple[Attribute, str]] = {}

    def print_string(self, text: str, *, indent: int | None = None) -> None:
        if "\n" in text:
            super().print_string(text, indent=indent)
        else:
            self._current_column += len(text)
            self.stream.write(text)

    def print_bytes_literal(self, bytestring: bytes) -> None:
        escaped = _ESCAPED_BYTE.sub(lambda byte: b"\\\\" if byte[0] == b"\\" else b"\\%02X" % byte[0][0], bytestring)
        self.print_string(f'"{escaped.decode()}"')

    def print_attribute(self, attribute: Attribute) -> None:
        if type(attribute) not in _OFTEN_REPEATED:
            super().print_attribute(attribute)
            return
        if id(attribute) not in self._texts:
            Printer(text := StringIO()).print_attribute(attribute)
            self._texts[id(attribute)] = attribute, text.getvalue()
        self.print_string(self._texts[id(attribute)][1])

    def print_ssa_value(self, value: SSAValue) -> str:
        if (name := self._ssa_values.get(value)) is None:
            hint = without_counters(value.name_hint or "")
            if hint:
                count = self.ssa_names.get(hint, 0)
                self.ssa_names[hint] = count + 1
                name = f"{hint}_{count}" if count else hint
            else:
                name = self._get_new_valid_name_id()
            self._ssa_values[value] = name
        self.print_string(f"%{name}")
        return name
