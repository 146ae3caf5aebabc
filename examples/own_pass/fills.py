"""A pass on stream commands, in a package of its own. `pyproject.toml` makes it known to the command line."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern
from xdsl.universe import Universe

from xdsl_streamhal.dialects import stream


@dataclass
class DropOverwrittenFill(RewritePattern):
    """Nothing sees a fill if the next command fills the same range."""

    ignores_length: bool

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: stream.CmdFillOp, rewriter: PatternRewriter) -> None:
        later = op.next_op
        if (
            isinstance(later, stream.CmdFillOp)
            and (later.target, later.target_offset) == (op.target, op.target_offset)
            and (later.target_length == op.target_length or self.ignores_length)
        ):
            rewriter.erase(op)


@dataclass(frozen=True)
class DropFillsPass(ModulePass):
    name = "drop-fills"

    hasty: bool = False
    """Plants a bug, for `streamhal validate` to find."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        PatternRewriteWalker(DropOverwrittenFill(self.hasty)).rewrite_module(op)


UNIVERSE = Universe(all_passes={"drop-fills": lambda: DropFillsPass})
