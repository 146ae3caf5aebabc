"""Small things that many patterns build."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache

from xdsl.builder import Builder
from xdsl.dialects import arith
from xdsl.dialects.builtin import IndexType, IntegerAttr, IntegerType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from xdsl_streamhal.analysis.symbols import symbol_name
from xdsl_streamhal.upstream.construction import new_op

INDEX = IndexType()


def builder_at(op: Operation, origin: Operation | None = None) -> Builder:
    """Inserts before `op`, and gives what it inserts the location of `origin`, or else of `op`."""
    location = (origin or op).location
    return Builder(InsertPoint.before(op), operation_insertion_handler=[lambda new: setattr(new, "location", location)])


@lru_cache(maxsize=1024)
def _integer(value: int, type_: IndexType | IntegerType) -> tuple[IntegerAttr, str]:
    """The attribute and the name of a constant. Ops that share an attribute are verified once."""
    if type_ == IntegerType(1):
        return IntegerAttr(value, type_), "true" if value else "false"
    return IntegerAttr(value, type_), f"c{value}" if type_ == INDEX else f"c{value}_{type_}"


def constant(builder: Builder, value: int, type_: IndexType | IntegerType = INDEX) -> SSAValue:
    attribute, name = _integer(value, type_)
    result = builder.insert(new_op(arith.ConstantOp, (), [type_], {"value": attribute})).result
    result.name_hint = name
    return result


def retyped(op: Operation, operands: Sequence[SSAValue], types: Sequence[Attribute]) -> Operation:
    """A copy of an op without regions, on other operands and types."""
    copy = new_op(type(op), operands, types, op.properties, op.attributes)
    copy.location = op.location
    for new, old in zip(copy.results, op.results, strict=True):
        new.name_hint = old.name_hint
    return copy


class UniqueNames:
    """Hands out symbol names that are not taken yet."""

    def __init__(self, ops: Iterable[Operation]) -> None:
        self._next_suffix = {name: 0 for op in ops if (name := symbol_name(op))}

    def claim(self, wanted: str) -> str:
        name = wanted
        while name in self._next_suffix:
            name = f"{wanted}_{self._next_suffix[wanted]}"
            self._next_suffix[wanted] += 1
        self._next_suffix[name] = 0
        return name
