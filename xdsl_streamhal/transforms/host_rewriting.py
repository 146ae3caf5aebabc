"""Applying patterns to a module's host code."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.pattern_rewriter import GreedyRewritePatternApplier, PatternRewriter, RewritePattern

from xdsl_streamhal.analysis.host_code import host_functions, host_steps


def rewrite_host_code(module: ModuleOp, patterns: Sequence[RewritePattern]) -> None:
    """Visits each op once, in order. xDSL's walker would also go through kernels and bodies, where most ops are."""
    first_match = GreedyRewritePatternApplier([*patterns], dce_enabled=False)
    for op in (each for function in host_functions(module) for each in host_steps(function)):
        if op.parent is not None:
            first_match.match_and_rewrite(op, PatternRewriter(op))
