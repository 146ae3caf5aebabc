"""Applying patterns to a module's host code."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.pattern_rewriter import GreedyRewritePatternApplier, RewritePattern

from xdsl_streamhal.analysis.host_code import host_functions, host_steps
from xdsl_streamhal.upstream.walks import rewrite_each


def rewrite_host_code(module: ModuleOp, patterns: Sequence[RewritePattern]) -> None:
    """Visits each op once, in order. xDSL's walker would also go through kernels and bodies, where most ops are."""
    first_match = GreedyRewritePatternApplier([*patterns], dce_enabled=False)
    rewrite_each((each for function in host_functions(module) for each in host_steps(function)), first_match)
