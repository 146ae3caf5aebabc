"""How long the values that a block uses are needed."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.ir import Block, Operation, SSAValue


def block_of(value: SSAValue) -> Block | None:
    return value.owner if isinstance(value.owner, Block) else value.owner.parent


def values_used_by(op: Operation) -> Iterator[SSAValue]:
    """The op's operands, and what its regions take from outside."""
    yield from op.operands
    for nested in list(op.walk())[1:] if op.regions else ():
        yield from (operand for operand in nested.operands if not op.is_ancestor(operand.owner))


class Liveness:
    """A snapshot of one block. A use within an op's regions counts as a use by that op."""

    def __init__(self, block: Block) -> None:
        self.position = {op: index for index, op in enumerate(block.ops)}
        self.users: dict[SSAValue, list[Operation]] = {}
        """In the block's order."""
        for op in block.ops:
            for value in dict.fromkeys(values_used_by(op)):
                self.users.setdefault(value, []).append(op)

    def last_user(self, value: SSAValue) -> Operation | None:
        return users[-1] if (users := self.users.get(value)) else None

    def start(self, value: SSAValue) -> int:
        """The position of the op that defines the value, or -1 if it is there from the start."""
        return self.position.get(value.owner, -1) if isinstance(value.owner, Operation) else -1

    def end(self, value: SSAValue) -> int:
        """The position of the last use, or -1."""
        return self.position[user] if (user := self.last_user(value)) else -1

    def users_after(self, value: SSAValue, op: Operation) -> list[Operation]:
        return [user for user in self.users.get(value, ()) if self.position[user] > self.position[op]]
