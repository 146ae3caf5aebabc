"""How far an op may move: within its block, and not across a side effect."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import is_side_effect_free

from xdsl_streamhal.dialects import fusion

# xDSL gives many of their ops no trait that says so.
_PURE_DIALECTS = ("arith.", "math.", "tensor.", "linalg.", "fusion.")


def _has_effect(op: Operation) -> bool:
    if isinstance(op, fusion.RegionOp):
        return False
    if not op.name.startswith(_PURE_DIALECTS):
        return not is_side_effect_free(op)
    inner = (each for region in op.regions for block in region.blocks for each in block.ops)
    return any(isinstance(each, MemRefType) for each in op.operand_types) or any(map(_has_effect, inner))


def tensor_blocks(root: Operation) -> Iterator[Block]:
    """All blocks but the scalar bodies."""
    for block in (block for region in root.regions for block in region.blocks):
        yield block
        for op in block.ops:
            if op.regions and not op.name.startswith(("linalg.", "fusion.")):
                yield from tensor_blocks(op)


def stretches_in(root: Operation) -> Iterator[list[Operation]]:
    """The runs of ops between side effects."""
    for block in tensor_blocks(root):
        yield from (list(ops) for has_effect, ops in groupby(block.ops, _has_effect) if not has_effect)


class Stretches:
    """Which stretch each op of a module stands in."""

    def __init__(self, module: Operation) -> None:
        self.all = list(stretches_in(module))
        self._numbers = {op: number for number, stretch in enumerate(self.all) for op in stretch}

    def add(self, op: Operation, beside: Operation) -> None:
        self._numbers[op] = self._numbers[beside]

    def may_move(self, value: SSAValue, user: Operation) -> bool:
        """Whether the op that makes the value may move down to the user."""
        owner = value.owner
        return isinstance(owner, Operation) and self._numbers.get(owner, -1) == self._numbers.get(user)


def only_user(value: SSAValue) -> Operation | None:
    """The op that has all uses of the value, however many they are."""
    user = value.first_use.operation if value.first_use else None
    return user if all(use.operation is user for use in value.uses) else None
