"""Ops, blocks and values that cost less to index and to walk."""

from collections.abc import Iterator
from typing import Any

from xdsl.ir import Operation, SSAValue, SSAValues, core

from xdsl_streamhal.upstream.patching import method_of

_stock_set_operand = core.OpOperands.__setitem__
_stock_walk = Operation.walk
_item = tuple.__getitem__


@method_of(SSAValues)
def __getitem__(self: SSAValues[Any], index: Any) -> Any:
    return SSAValues(_item(self, index)) if type(index) is slice else _item(self, index)


@method_of(core.OpOperands)
def __setitem__(self: core.OpOperands, index: int, operand: SSAValue) -> None:
    """With the index -1, xDSL would double the operands."""
    _stock_set_operand(self, range(len(self))[index], operand)


@method_of(core.BlockOps)
def __iter__(self: core.BlockOps) -> Iterator[Operation]:
    return _from(self.block._first_op)


def _from(op: Operation | None) -> Iterator[Operation]:
    while op is not None:
        following = op._next_op
        yield op
        op = following


@method_of(Operation)
def walk(self: Operation, *, reverse: bool = False, region_first: bool = False) -> Iterator[Operation]:
    return _stock_walk(self, reverse=reverse, region_first=region_first) if reverse or region_first else _walk(self)


def _walk(op: Operation) -> Iterator[Operation]:
    """One generator per op with regions, where xDSL has one per op, region and block."""
    yield op
    for region in op.regions:
        for block in region.blocks:
            for child in _from(block._first_op):
                if child.regions:
                    yield from _walk(child)
                else:
                    yield child
