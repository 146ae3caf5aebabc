"""The passes that fuse tensor ops into regions, and those that take regions apart again."""

from collections.abc import Callable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import GreedyRewritePatternApplier, PatternRewriter, RewritePattern

from xdsl_streamhal import upstream
from xdsl_streamhal.transforms.fusion.batches import JoinMembers, MarkMembers
from xdsl_streamhal.transforms.fusion.chains import JoinSteps, TakePrologues, TakeTranspose
from xdsl_streamhal.transforms.fusion.elementwise import JoinConnected
from xdsl_streamhal.transforms.fusion.stretches import Stretches, tensor_blocks
from xdsl_streamhal.transforms.fusion.to_linalg import LowerRegion, LowerResize
from xdsl_streamhal.transforms.fusion.undoing import SplitBatch, SplitElementwise, SplitTransform
from xdsl_streamhal.upstream.reading import paused_garbage_collection


def _walk(module: ModuleOp, pattern: RewritePattern) -> None:
    """Each op is visited once. xDSL's walker would also go through the scalar bodies, where most ops end up."""
    with paused_garbage_collection():
        for op in [op for block in tensor_blocks(module) for op in block.ops if op.results]:
            if op.parent is not None:
                pattern.match_and_rewrite(op, PatternRewriter(op))


def _fuse(module: ModuleOp, *patterns: Callable[[Stretches], RewritePattern]) -> None:
    upstream.mend("arith")
    with paused_garbage_collection():
        stretches = Stretches(module)
        for pattern in patterns:
            _walk(module, pattern(stretches))


def _lower(module: ModuleOp, *patterns: RewritePattern) -> None:
    upstream.mend("arith", "linalg", "tensor")
    _walk(module, GreedyRewritePatternApplier(list(patterns), dce_enabled=False))


@dataclass(frozen=True)
class MarkElementwisePass(ModulePass):
    """Joins connected elementwise ops, and the broadcasts and constants that they read, into regions."""

    name = "fusion-mark-elementwise"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        _fuse(op, JoinConnected)


@dataclass(frozen=True)
class MarkTransformsPass(ModulePass):
    """Joins chains of crops, casts, resizes and transposes into regions, unless a prologue will take them."""

    name = "fusion-mark-transforms"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        _fuse(op, JoinSteps)


@dataclass(frozen=True)
class FuseProloguePass(ModulePass):
    """Moves steps into the region or lone elementwise op that is their only user, and a final transpose too."""

    name = "fusion-fuse-prologue"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        _fuse(op, TakePrologues, TakeTranspose)


@dataclass(frozen=True)
class MarkBatchSlicesPass(ModulePass):
    """Makes regions of the lone ops between batch slices and their concat."""

    name = "fusion-mark-batch-slices"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        _fuse(op, MarkMembers)


@dataclass(frozen=True)
class FuseBatchPass(ModulePass):
    """Replaces a concat on dimension 0 of regions with equal bodies by one batch region."""

    name = "fusion-fuse-batch"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        _fuse(op, JoinMembers, TakeTranspose)


@dataclass(frozen=True)
class FuseRegionsPass(ModulePass):
    """Fuses all that can be: elementwise ops, chains of steps, prologues and batches, in that order."""

    name = "fuse-regions"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        _fuse(op, JoinConnected, JoinSteps, TakePrologues, TakeTranspose, MarkMembers, JoinMembers, TakeTranspose)


@dataclass(frozen=True)
class DecomposePass(ModulePass):
    """Turns batch and transform regions into elementwise regions, steps and a concat, for back ends without them."""

    name = "fusion-decompose"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        _lower(op, SplitBatch(), SplitTransform())


@dataclass(frozen=True)
class UnfusePass(ModulePass):
    """Turns elementwise regions and their prologues back into plain ops."""

    name = "fusion-unfuse"

    keep_prologues: bool = False
    """Whether regions stay that read an input through steps."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        _lower(op, SplitElementwise(self.keep_prologues))


@dataclass(frozen=True)
class ToLinalgPass(ModulePass):
    """Lowers the `fusion` dialect to `linalg`, `tensor` and `arith`, a region to one loop nest. IREE compiles that."""

    name = "fusion-to-linalg"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        _lower(op, LowerRegion(), LowerResize())
