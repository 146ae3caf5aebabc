"""Branch weights, and the check that a branch passes what its target block takes."""

from collections.abc import Sequence

from xdsl.dialects import cf
from xdsl.dialects.builtin import DenseArrayBase, i32
from xdsl.ir import Block, SSAValue
from xdsl.utils.exceptions import VerifyException

from xdsl_streamhal.upstream.patching import amend, optional_property, stricter_check
from xdsl_streamhal.upstream.syntax import check_types

amend(
    cf.ConditionalBranchOp,
    hints={"branch_weights": optional_property(DenseArrayBase.constr(i32))},
    syntax=(cf.ConditionalBranchOp.assembly_format or "").replace(
        "$cond", "$cond (`weights` `(` $branch_weights^ `)`)?"
    ),
)


def _check_edge(target: Block, arguments: Sequence[SSAValue]) -> None:
    if target.prev_block is None:
        raise VerifyException("branches to the entry block of its region")
    check_types("successor operands", [argument.type for argument in arguments], target.arg_types)


@stricter_check(cf.BranchOp)
def _check_branch(op: cf.BranchOp) -> None:
    _check_edge(op.successor, op.arguments)


@stricter_check(cf.ConditionalBranchOp)
def _check_conditional_branch(op: cf.ConditionalBranchOp) -> None:
    _check_edge(op.then_block, op.then_arguments)
    _check_edge(op.else_block, op.else_arguments)


@stricter_check(cf.SwitchOp)
def _check_switch(op: cf.SwitchOp) -> None:
    _check_edge(op.default_block, op.default_operands)
    for target, arguments in zip(op.case_blocks, op.case_operand, strict=True):
        _check_edge(target, arguments)
