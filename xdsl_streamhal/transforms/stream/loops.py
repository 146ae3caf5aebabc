"""`stream-lower-loops`: IREE's later phases take branches, but of `scf` only `scf.if`."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import cf, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import (
    GreedyRewritePatternApplier,
    PatternRewriter,
    PatternRewriteWalker,
    RewritePattern,
    op_type_rewrite_pattern,
)
from xdsl.rewriter import BlockInsertPoint, InsertPoint
from xdsl.transforms.convert_scf_to_cf import ForLowering, IfLowering, SwitchLowering

from xdsl_streamhal.analysis.host_code import has_host_regions, host_functions, host_steps


class InlineRegions(RewritePattern):
    """Each region leads to the next, and the last one of a loop back to the first."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: scf.WhileOp | scf.ExecuteRegionOp, rewriter: PatternRewriter) -> None:
        before = op.parent
        assert before is not None
        after, entries = before.split_before(op, arg_types=op.result_types), [each.blocks[0] for each in op.regions]
        rewriter.insert(cf.BranchOp(entries[0], *op.operands), InsertPoint.at_end(before))
        for region in op.regions:
            for end in [block.last_op for block in region.blocks if block.last_op and not block.last_op.successors]:
                rewriter.replace(end, _branch(end, entries, after))
            rewriter.inline_region(region, BlockInsertPoint.before(after))
        rewriter.replace(op, [], after.args)


def _branch(end: Operation, entries: list[Block], after: Block) -> Operation:
    if isinstance(end, scf.ConditionOp):
        return cf.ConditionalBranchOp(end.condition, entries[1], end.args, after, end.args)
    return (
        cf.BranchOp(entries[0] if len(entries) > 1 else after, *end.operands)
        if isinstance(end, scf.YieldOp)
        else end.clone()
    )


@dataclass(frozen=True)
class LowerLoopsPass(ModulePass):
    """Turns the control flow of each host function that has a loop or a switch into branches."""

    name = "stream-lower-loops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        patterns = [ForLowering(), IfLowering(), SwitchLowering(), InlineRegions()]
        walker = PatternRewriteWalker(GreedyRewritePatternApplier(patterns, dce_enabled=False))
        for function in host_functions(op):
            if any(has_host_regions(each) and each.name != "scf.if" for each in host_steps(function)):
                walker.rewrite_region(function.regions[0])
