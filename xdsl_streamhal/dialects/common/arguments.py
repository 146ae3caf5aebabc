"""What constructors take, and how plain Python values become properties."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from xdsl.builder import ImplicitBuilder
from xdsl.dialects.builtin import ArrayAttr, IndexType, IntegerAttr, IntegerType, StringAttr, SymbolRefAttr, UnitAttr
from xdsl.ir import Block, Operation, OpResult, Region, SSAValue

from xdsl_streamhal.dialects.common.operation import UNTIED, index_array
from xdsl_streamhal.dialects.common.traits import CapturesOperands, SizedBy, values_in


class SizedValue(NamedTuple):
    """`%value : type{%size}`"""

    value: SSAValue
    size: SSAValue


MaybeSized = SSAValue | SizedValue
"""A resource or a buffer. The size may be left out where `size_of` finds it."""


class Tied(NamedTuple):
    """A result in the storage of the operand at a position, whose type and size it has."""

    position: int


def size_of(value: SSAValue) -> SSAValue | None:
    """The length in bytes of a resource or a buffer, if the op that makes or captures it says."""
    while isinstance(value, OpResult):
        if (sized := value.op.get_trait(SizedBy)) is None:
            return None
        sizes = values_in(value.op, sized.field)
        value = sizes[min(value.index, len(sizes) - 1)]
        if isinstance(value.type, IndexType):
            return value
    block = value.owner
    assert isinstance(block, Block)
    if (op := block.parent_op()) is None or (captures := op.get_trait(CapturesOperands)) is None:
        return None
    return values_in(op, captures.sizes)[block.args.index(value)]


def with_size(value: MaybeSized) -> SizedValue:
    if isinstance(value, SizedValue):
        return value
    if (size := size_of(value)) is None:
        raise ValueError(f"the size of this {value.type} is not known: pass SizedValue(value, size)")
    return SizedValue(value, size)


def columns(values: Iterable[MaybeSized]) -> tuple[list[SSAValue], list[SSAValue]]:
    """The values, and their sizes."""
    sized = [*map(with_size, values)]
    return [each.value for each in sized], [each.size for each in sized]


def tie_array(results: Sequence[object]) -> ArrayAttr[IntegerAttr[IndexType]] | None:
    """The `tied_operands` property, given what a constructor takes for each result."""
    return index_array(each.position if isinstance(each, Tied) else UNTIED for each in results) if results else None


def flag(is_set: bool) -> UnitAttr | None:
    return UnitAttr() if is_set else None


def string_attr(text: str | None) -> StringAttr | None:
    return None if text is None else StringAttr(text)


def integer_attr(number: int | None, type: IntegerType) -> IntegerAttr | None:
    return None if number is None else IntegerAttr(number, type)


def symbol_ref(symbol: str | SymbolRefAttr) -> SymbolRefAttr:
    return SymbolRefAttr(symbol) if isinstance(symbol, str) else symbol


def terminated(ops: Iterable[Operation], terminator: Callable[[], Operation]) -> Region:
    """A region of the ops and a terminator, which an implicit builder around the caller does not take for its own."""
    with ImplicitBuilder(block := Block(ops)):
        terminator()
    return Region(block)
