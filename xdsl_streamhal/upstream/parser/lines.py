"""Most lines of a module repeat an earlier one but for the names of values. Such an op is made without parsing it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property

from xdsl.dialects.builtin import UNKNOWN_LOC
from xdsl.ir import Attribute, Operation, SSAValue

from xdsl_streamhal.upstream.construction import new_op
from xdsl_streamhal.upstream.parser.operations import PlacedOperations

_LONGEST_LINE = 2000

# An op may go on in the next line, so the kind of token that follows is a part of its spelling.
_match_line = re.compile(
    r"""((?:[^\n"/ ]++|[ ](?!loc\()|"[^"%\\\n]*+")++)(?<![{,])
        \s++(?=([%}^"]|loc(?=\()|return\b)|[a-z_]\w*+\.)""",
    re.VERBOSE | re.ASCII,
).match
_split_at_values = re.compile(r"%([0-9]+|[a-zA-Z$._-][\w$.-]*)(?:#([0-9]{1,9})\b)?", re.ASCII).split
_PLAIN_STATE = frozenset(each.name for each in fields(Operation))


@dataclass(frozen=True, slots=True)
class _ParsedLine:
    op_type: type[Operation]
    value_types: list[Attribute]
    """Of the values that the line names."""
    operands: list[int]
    """Positions among those values."""
    result_types: Sequence[Attribute]
    properties: dict[str, Attribute]
    attributes: dict[str, Attribute]


class RepeatedLines(PlacedOperations):
    @cached_property
    def _templates(self) -> dict[tuple[object, ...], _ParsedLine]:
        return {}

    def parse_named_op(self, op_type: type[Operation], start: int) -> Operation:
        state = self._parser_state
        line = _match_line(state.lexer.input.content, start, start + _LONGEST_LINE)
        pieces = _split_at_values(line[1]) if line else []
        if not line or (values := self._defined_values(pieces[1::3], pieces[2::3])) is None:
            return super().parse_named_op(op_type, start)
        # Naming one value twice can mean something, such as a tie.
        key = (op_type, line[2], *pieces[::3], *map(values.index, values))
        types = [each._type for each in values]
        if (known := self._templates.get(key)) and known.value_types == types:
            state.lexer.pos = line.end()
            state.current_token = state.lexer.lex()
            operands = [values[each] for each in known.operands]
            return new_op(known.op_type, operands, known.result_types, known.properties, known.attributes)
        op = super().parse_named_op(op_type, start)
        if self.pos == line.end() and _is_plain(op) and set(op._operands) == set(values):
            positions = [*map(values.index, op._operands)]
            self._templates[key] = _ParsedLine(
                type(op), types, positions, op.result_types, {**op.properties}, {**op.attributes}
            )
        return op

    def _defined_values(self, names: list[str], numbers: list[str | None]) -> list[SSAValue] | None:
        try:
            return [self.ssa_values[name][int(number or 0)] for name, number in zip(names, numbers, strict=True)]
        except (KeyError, IndexError):
            return None


def _is_plain(op: Operation) -> bool:
    """Whether a template holds all that there is to it."""
    has_names = any(each.name_hint for each in op.results)
    return (
        not (op.regions or op._successors or has_names)
        and op.location is UNKNOWN_LOC
        and vars(op).keys() <= _PLAIN_STATE
    )
