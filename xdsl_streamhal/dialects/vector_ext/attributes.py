"""`nested_layout`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from xdsl.dialects.builtin import I64, DenseArrayBase, i64
from xdsl.ir import Attribute, ParametrizedAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from xdsl_streamhal.dialects.vector_ext.layout import Layout

_FIELDS = tuple(Layout().tiles())
_TILE_FIELD_COUNT = 5


@irdl_attr_definition
class NestedLayoutAttr(ParametrizedAttribute):
    """Splits each dimension of a vector five ways, and deals two of the five out to subgroups and lanes."""

    name = "iree_vector_ext.nested_layout"
    subgroup_tile: DenseArrayBase[I64]
    batch_tile: DenseArrayBase[I64]
    outer_tile: DenseArrayBase[I64]
    thread_tile: DenseArrayBase[I64]
    element_tile: DenseArrayBase[I64]
    subgroup_strides: DenseArrayBase[I64]
    thread_strides: DenseArrayBase[I64]

    def __init__(self, layout: Layout) -> None:
        super().__init__(*_parameters(layout))

    @property
    def layout(self) -> Layout:
        return Layout.of_tiles(*self._lists())

    def _lists(self) -> list[list[int]]:
        return [list(getattr(self, field).get_values()) for field in _FIELDS]

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        parameters = []
        with parser.in_angle_brackets():
            for field in _FIELDS:
                if parameters:
                    parser.parse_punctuation(",")
                parser.parse_keyword(field)
                parser.parse_punctuation("=")
                start = parser.pos
                values = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)
                if problem := _problem(field, values, len(parameters[0] if parameters else values)):
                    parser.raise_error(problem, start)
                parameters.append(_array(values))
        return parameters

    def print_parameters(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            printer.print_string(", ".join(map("{} = {}".format, _FIELDS, self._lists())))

    def verify(self) -> None:
        lists = self._lists()
        for field, values in zip(_FIELDS, lists, strict=True):
            if problem := _problem(field, values, len(lists[0])):
                raise VerifyException(problem)


@cache
def _parameters(layout: Layout) -> tuple[DenseArrayBase[I64], ...]:
    return tuple(_array(values) for values in layout.tiles().values())


def _array(values: Sequence[int]) -> DenseArrayBase[I64]:
    return DenseArrayBase.from_list(i64, values)


def _problem(field: str, values: Sequence[int], rank: int) -> str | None:
    if len(values) != rank:
        return f"all fields must have the same rank as the layout: {field} has {len(values)} entries, not {rank}"
    lowest = int(_FIELDS.index(field) < _TILE_FIELD_COUNT)
    if any(not lowest <= value < 2**31 for value in values):
        return f"the entries of {field} must be at least {lowest}, and below 2^31"
    return None
