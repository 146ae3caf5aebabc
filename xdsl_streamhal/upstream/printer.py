"""A subclass of xDSL's printer that is faster on large modules, and whose value names cannot clash."""

import re
from functools import cache
from io import StringIO
from typing import Any, NamedTuple

from xdsl.dialects.builtin import AffineMapAttr, IndexType, IntegerType, MemRefType, TensorType, VectorType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.printer import Printer

from xdsl_streamhal.upstream.op_checks import signature_of
from xdsl_streamhal.upstream.patching import GENERIC_WHEN
from xdsl_streamhal.upstream.registry import install
from xdsl_streamhal.upstream.syntax import without_counters
from xdsl_streamhal.upstream.walks import types_of

_ESCAPED_BYTE = re.compile(rb'[^ -~]|["\\]')
_OFTEN_REPEATED = frozenset((AffineMapAttr, IndexType, IntegerType, MemRefType, TensorType, VectorType))
_HOLE = "\0"
"""No printed text has it, since strings are escaped."""


class _Template(NamedTuple):
    text: str
    """For `str.format`, with the operands as its fields."""
    parts: object
    """What the signature knows by identity, to keep it alive."""


@cache
def _prints_only_its_signature(kind: type[Operation]) -> bool:
    """Code that prints an op may look at anything, and a plain assembly format cannot."""
    definition = kind.get_irdl_definition() if issubclass(kind, IRDLOperation) else None
    return bool(definition and definition.assembly_format and not definition.custom_directives)


class IreePrinter(Printer):
    """Takes the arguments of xDSL's `Printer`."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        install()
        super().__init__(*arguments, **options)
        # By identity, since hashing a type costs as much as printing it. Each entry keeps its attribute alive.
        self._texts: dict[int, tuple[Attribute, str]] = {}
        self._templates: dict[tuple[object, ...], _Template] = {}
        self._operand_numbers: dict[SSAValue, int] | None = None
        """While a template is being made."""

    def print_op(self, op: Operation) -> None:
        """Most ops read like an earlier one, but for the names of their values."""
        is_annotated = self.print_generic_format or self.print_debuginfo or self.diagnostic.op_messages
        if is_annotated or op.regions or not op._operands or not _prints_only_its_signature(type(op)):
            return super().print_op(op)
        if (template := self._templates.get(signature := signature_of(op))) is None:
            if (template := self._template_of(op)) is None:
                return super().print_op(op)
            self._templates[signature] = template
        results = f"{', '.join(map(self._spelling, op.results))} = " if op.results else ""
        return self.print_string(results + template.text.format(*map(self._spelling, op._operands)))

    def _template_of(self, op: Operation) -> _Template | None:
        numbers, is_generic = {each: number for number, each in enumerate(op._operands)}, GENERIC_WHEN.get(type(op))
        if len(numbers) < len(op._operands) or op._successors or (is_generic and is_generic(op)):
            return None
        stream, place = self.stream, (self._current_line, self._current_column)
        self.stream, self._operand_numbers = (text := StringIO()), numbers
        try:
            op.print(self)
        finally:
            self.stream, (self._current_line, self._current_column), self._operand_numbers = stream, place, None
        pieces = (op.name + text.getvalue()).replace("{", "{{").replace("}", "}}").split(_HOLE)
        pieces[1::2] = [f"{{{number}}}" for number in pieces[1::2]]
        parts = (*types_of(op), *op.properties.values(), *op.attributes.values())
        return None if "\n" in text.getvalue() else _Template("".join(pieces), parts)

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
        numbers = self._operand_numbers
        spelling = self._spelling(value) if numbers is None else f"{_HOLE}{numbers[value]}{_HOLE}"
        self.print_string(spelling)
        return spelling[1:]

    def _spelling(self, value: SSAValue) -> str:
        if (name := self._ssa_values.get(value)) is None:
            if hint := without_counters(value._name or ""):
                count = self.ssa_names.get(hint, 0)
                self.ssa_names[hint] = count + 1
                name = f"{hint}_{count}" if count else hint
            else:
                name = self._get_new_valid_name_id()
            self._ssa_values[value] = name
        return f"%{name}"
