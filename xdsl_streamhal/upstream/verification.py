"""Verifies IR as MLIR does, with every failure as an error at its op's line."""

from functools import cache

from xdsl.dialects.builtin import ModuleOp, UnregisteredOp
from xdsl.ir import Block, ErasedSSAValue, Operation, Region, SSAValue
from xdsl.traits import IsolatedFromAbove, IsTerminator, NoTerminator
from xdsl.utils.exceptions import VerifyException

from xdsl_streamhal.diagnostics import IRError, StreamHalError, error_at
from xdsl_streamhal.upstream.dominance import dominator_tree
from xdsl_streamhal.upstream.failures import cause_of, failing_op
from xdsl_streamhal.upstream.op_checks import remembering_checks, verifier_of
from xdsl_streamhal.upstream.patching import STRICTER_CHECKS
from xdsl_streamhal.upstream.reading import paused_garbage_collection
from xdsl_streamhal.upstream.registry import install


def verify(op: Operation) -> None:
    """Checks `op` and all that it holds. Beyond xDSL's checks, each value must be defined before it is used."""
    install()
    verifier = _Verifier(op)
    try:
        with paused_garbage_collection(), remembering_checks():
            verifier.check_op(op, set())
    except StreamHalError:
        raise
    except Exception as error:
        culprit = failing_op(error) or verifier.current
        cause, prefix = cause_of(error), f"'{culprit.name}' op "
        raise IRError(error_at(culprit, cause if cause.startswith(prefix) else prefix + cause)) from error


class _Verifier:
    """One walk over the IR, which carries the values that are in scope. It holds their ids, which hash faster."""

    def __init__(self, root: Operation) -> None:
        self.root = root
        self.current = root
        self.verifier_of = cache(verifier_of)

    def check_op(self, op: Operation, in_scope: set[int]) -> None:
        if op.regions:
            inner_scope = set[int]() if op.has_trait(IsolatedFromAbove, value_if_unregistered=False) else in_scope
            for region in op.regions:
                self.check_region(op, region, inner_scope)
        self.current = op
        if not in_scope.issuperset(map(id, op._operands)):
            for operand in (each for each in op._operands if id(each) not in in_scope):
                self.check_use_out_of_scope(op, operand)
        if op._successors:
            _check_successors(op)
        self.verifier_of(type(op))(op)
        if check := STRICTER_CHECKS.get(type(op)):
            check(op)

    def check_use_out_of_scope(self, op: Operation, operand: SSAValue) -> None:
        position = list(op.operands).index(operand)
        if isinstance(operand, ErasedSSAValue):
            raise VerifyException(f"operand #{position} was erased")
        owner = operand.owner
        if owner.get_toplevel_object() is self.root.get_toplevel_object():
            around = op.parent_op()
            while around and (around is owner or not around.is_ancestor(owner)):
                if around.has_trait(IsolatedFromAbove, value_if_unregistered=False):
                    raise VerifyException("using value defined outside the region")
                around = around.parent_op()
            if not self.root.is_ancestor(owner):
                return
        elif self.root.parent is None and not isinstance(self.root, ModuleOp):
            return  # The op is not yet inserted anywhere.
        raise VerifyException(f"operand #{position} does not dominate this use")

    def check_region(self, parent: Operation, region: Region, in_scope: set[int]) -> None:
        entry = region.first_block
        if entry is None:
            return
        if entry.next_block is None and not isinstance(parent, ModuleOp | UnregisteredOp):
            in_scope.difference_update(self.check_block(parent, entry, in_scope))
            return

        dominated = {} if isinstance(parent, ModuleOp | UnregisteredOp) else dominator_tree(entry)
        pending: list[Block | list[int]] = [entry] if dominated else []
        while pending:
            step = pending.pop()
            if isinstance(step, Block):
                pending += [self.check_block(parent, step, in_scope), *reversed(dominated[step])]
            else:
                in_scope.difference_update(step)

        # In a graph region and in unreachable blocks, the order of definitions does not matter.
        if unordered := [block for block in region.blocks if block not in dominated]:
            values = [id(value) for block in region.blocks for value in _values_of(block)]
            in_scope.update(values)
            for block in unordered:
                self.check_block(parent, block, in_scope)
            in_scope.difference_update(values)

    def check_block(self, parent: Operation, block: Block, in_scope: set[int]) -> list[int]:
        """Checks the block's ops, and returns the values that it has brought into scope."""
        defined = list(map(id, block.args))
        in_scope.update(defined)
        op = block.first_op
        while op is not None:
            self.check_op(op, in_scope)
            for result in op.results:
                in_scope.add(id(result))
                defined.append(id(result))
            op = op._next_op

        last = block.last_op
        is_only_block = block.next_block is None and block.prev_block is None
        if not (is_only_block and parent.has_trait(NoTerminator)) and not (last and last.has_trait(IsTerminator)):
            self.current = last or parent
            raise VerifyException("ends a block, but is no terminator" if last else "has a block with no terminator")
        return defined


def _values_of(block: Block) -> list[SSAValue]:
    return [*block.args, *(result for op in block.ops for result in op.results)]


def _check_successors(op: Operation) -> None:
    if op.parent is None or op.next_op is not None:
        raise VerifyException("has successors, so it must end its block")
    if any(successor.parent is not op.parent.parent for successor in op.successors):
        raise VerifyException("branches to a block of another region")
