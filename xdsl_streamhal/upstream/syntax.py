"""Pieces of MLIR's syntax and type rules that the ops of several dialects share."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeVar

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    DenseArrayBase,
    IndexType,
    MemRefType,
    ShapedType,
    TensorType,
    UnrankedMemRefType,
    UnrankedTensorType,
    VectorType,
    i1,
    i64,
)
from xdsl.dialects.utils import parse_dynamic_index_list_without_types, split_dynamic_index_list
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

_Op = TypeVar("_Op", bound=IRDLOperation)
_CONTAINERS = (TensorType, MemRefType, VectorType, UnrankedTensorType, UnrankedMemRefType)
_COUNTERS = re.compile(r"(_\d+)+$")


@lru_cache(maxsize=1024)
def without_counters(name_hint: str) -> str:
    """A printer makes names unique by adding `_1`, `_2` and so on, so a hint that ends that way may clash."""
    return _COUNTERS.sub("", name_hint) if name_hint[-1:].isdigit() else name_hint


def element_type_of(type: Attribute) -> Attribute:
    """The element type of a tensor, memref or vector. A scalar, a complex one too, is its own element."""
    return type.element_type if isinstance(type, _CONTAINERS) else type


def shape_of(type: Attribute | None) -> tuple[int, ...]:
    return type.get_shape() if isinstance(type, ShapedType) else ()


@lru_cache(maxsize=4096)
def vector_type(element: Attribute, shape: tuple[int, ...]) -> VectorType[Any]:
    """xDSL verifies each type that is built, which costs more than building an op."""
    return VectorType(element, shape)


def tensor_types(outputs: Iterable[SSAValue | None]) -> list[Attribute]:
    """The result types of an op with these outputs."""
    return [output.type for output in outputs if output is not None and isinstance(output.type, TensorType)]


def booleans_like(type: Attribute) -> Attribute:
    if isinstance(type, TensorType):
        return TensorType(i1, type.shape, type.encoding)
    if isinstance(type, VectorType):
        return VectorType(i1, type.shape, type.scalable_dims)
    return UnrankedTensorType(i1) if isinstance(type, UnrankedTensorType) else i1


def shapes_may_match(left: Sequence[int], right: Sequence[int]) -> bool:
    """Whether two shapes can be equal at run time."""
    return len(left) == len(right) and all(a == b or DYNAMIC_INDEX in (a, b) for a, b in zip(left, right, strict=True))


def check_types(what: str, found: Sequence[Attribute], expected: Sequence[Attribute]) -> None:
    if tuple(found) != tuple(expected):
        listed = [", ".join(map(str, types)) for types in (found, expected)]
        raise VerifyException(f"has {what} of types ({listed[0]}), but expects ({listed[1]})")


def check_dynamic_sizes(sizes: Sequence[SSAValue], type: Attribute) -> None:
    if len(sizes) != (expected := shape_of(type).count(DYNAMIC_INDEX)):
        raise VerifyException(f"incorrect number of dynamic sizes, has {len(sizes)}, expected {expected}")


def check_index_count(indices: Sequence[SSAValue], type: Attribute) -> None:
    if len(indices) != len(shape_of(type)):
        raise VerifyException(f"incorrect number of indices for {type}: {len(indices)}")


def parse_integer_array(parser: Parser) -> DenseArrayBase[Any]:
    return DenseArrayBase.from_list(
        i64, parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)
    )


def mixed_indices(entries: Sequence[SSAValue | int]) -> tuple[list[SSAValue], DenseArrayBase[Any]]:
    """The values among the entries, and the array that holds the numbers and marks the places of the values."""
    static, values = split_dynamic_index_list(entries, DYNAMIC_INDEX)
    return values, DenseArrayBase.from_list(i64, static)


def parse_mixed_indices(
    parser: Parser, delimiter: Parser.Delimiter = Parser.Delimiter.SQUARE
) -> tuple[list[SSAValue], DenseArrayBase[Any]]:
    """A list such as `[%i, 4]`, as its values and as the array that marks their places."""
    values, static = parse_dynamic_index_list_without_types(parser, DYNAMIC_INDEX, delimiter=delimiter)
    return [parser.resolve_operand(value, IndexType()) for value in values], DenseArrayBase.from_list(i64, static)


def parse_isolated_region(parser: Parser, arguments: Sequence[Parser.Argument]) -> Region:
    """A region that may reuse the names of the values around it, which it cannot see."""
    outer = parser.ssa_values, parser.forward_ssa_references
    parser.ssa_values, parser.forward_ssa_references = {}, {}
    region = parser.parse_region(arguments)
    undefined = parser.forward_ssa_references
    parser.ssa_values, parser.forward_ssa_references = outer
    for name in undefined:
        parser.raise_error(
            f"the region is isolated, and does not define %{name}", arguments[0].name if arguments else None
        )
    return region


def parse_typed_operand(parser: Parser) -> SSAValue:
    operand = parser.parse_unresolved_operand()
    parser.parse_punctuation(":")
    return parser.resolve_operand(operand, parser.parse_type())


def parse_arrow_types(parser: Parser) -> list[Attribute]:
    """Nothing, `-> type` or `-> (type, …)`."""
    if not parser.parse_optional_punctuation("->"):
        return []
    types = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, parser.parse_type)
    return [parser.parse_type()] if types is None else list(types)


def print_arrow_types(printer: Printer, types: Sequence[Attribute]) -> None:
    if types:
        with printer.delimited(*((" -> ", "") if len(types) == 1 else (" -> (", ")"))):
            printer.print_list(types, printer.print_attribute)


def parse_properties(parser: Parser) -> dict[str, Attribute]:
    """`<{name = value}>`, which MLIR reads wherever it prints `<name = value>`."""
    start = parser.pos
    if not parser.parse_optional_punctuation("<"):
        return {}
    if parser._current_token.text != "{":
        parser._resume_from(start)
        return {}
    properties = parser.parse_optional_attr_dict()
    parser.parse_punctuation(">")
    return properties


def parse_entries(parser: Parser) -> dict[str, Attribute]:
    """MLIR's `prop-dict attr-dict`, such as `<alignment = 64> {note}`, as one dictionary."""
    entries = parse_properties(parser)
    entries |= parser.parse_optional_comma_separated_list(parser.Delimiter.ANGLE, parser._parse_attribute_entry) or ()
    return entries | parser.parse_optional_attr_dict()


def parse_optional_key(parser: AttrParser, name: str) -> bool:
    """Whether `name =` comes next."""
    return bool(parser.parse_optional_keyword(name) and parser.parse_punctuation("="))


def parse_arguments(parser: Parser) -> list[Parser.Argument]:
    """`(%a: index, %b: index)`, for the region that follows."""

    def parse_argument() -> Parser.Argument:
        argument = parser.parse_argument()
        argument.location = parser.parse_optional_location()
        return argument

    return parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_argument)


def split_attributes(op_type: type[IRDLOperation], entries: Mapping[str, Attribute]) -> dict[str, Any]:
    """The `properties` and `attributes` arguments for an op whose custom form has one dictionary for both."""
    declared = op_type.get_irdl_definition().properties
    return {
        "properties": {name: value for name, value in entries.items() if name in declared},
        "attributes": {name: value for name, value in entries.items() if name not in declared},
    }


def with_entries(op: _Op, entries: Mapping[str, Attribute]) -> _Op:
    """The op with what its dictionary holds. Older releases put properties there, which must not go unseen."""
    split = split_attributes(type(op), entries)
    op.properties |= split["properties"]
    op.attributes |= split["attributes"]
    return op


def print_attributes(printer: Printer, op: Operation, shown_elsewhere: Collection[str] = ()) -> None:
    """The op's properties and attributes as one dictionary."""
    printer.print_op_attributes(
        op.properties | op.attributes, reserved_attr_names=(*shown_elsewhere, "operandSegmentSizes")
    )
