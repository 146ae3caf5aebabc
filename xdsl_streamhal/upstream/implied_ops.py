"""Lets an op's syntax imply other ops, such as the constant behind a literal. xDSL's parser takes one op from each."""

from xdsl.ir import Block, Operation
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.utils.lexer import Input, Span

_PENDING = "_implied_ops"
_parse_block_body = Parser._parse_block_body


def imply_operand(parser: Parser, op: Operation, identity: str) -> UnresolvedOperand:
    """An operand that stands for the result of `op`, which will be put before its user.

    Within one op, operands of the same identity are the same value.
    """
    spelling = f'%"{identity}"'
    parser.ssa_values[spelling[1:]] = (op.results[0],)
    vars(parser).setdefault(_PENDING, []).append(op)
    return UnresolvedOperand(Span(0, len(spelling), Input(spelling, parser.lexer.input.name)), 0)


def _parse_block_body_and_implied_ops(self: Parser, block: Block) -> None:
    _parse_block_body(self, block)
    for op in vars(self).pop(_PENDING, ()):
        user = next((use.operation for use in op.results[0].uses), None)
        if user is not None and user.parent is not None:
            op.location = user.location
            user.parent.insert_op_before(op, user)


Parser._parse_block_body = _parse_block_body_and_implied_ops
