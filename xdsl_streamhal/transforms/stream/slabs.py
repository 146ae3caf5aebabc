"""`stream-layout-slabs`: each `stream.resource.pack` becomes offsets and a length."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from xdsl_streamhal.analysis import slabs
from xdsl_streamhal.analysis.sizes import Index, factors, simplest, typical_size
from xdsl_streamhal.analysis.symbols import function_around
from xdsl_streamhal.data.allocation import ALIGNMENT
from xdsl_streamhal.dialects import stream
from xdsl_streamhal.transforms.host_rewriting import rewrite_host_code
from xdsl_streamhal.transforms.indices import Indices


@dataclass
class LayOutSlab(RewritePattern):
    """Typical sizes decide which slice lies above which. A slice then starts where those below it end, at any size."""

    reuse: bool

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: stream.ResourcePackOp, rewriter: PatternRewriter) -> None:
        indices = Indices(rewriter)
        add, highest = cache(indices.sum), cache(indices.maximum)

        @cache
        def aligned(size: Index) -> Index:
            return size if factors([size])[0] % ALIGNMENT == 0 else indices.aligned(size, ALIGNMENT)

        sizes = [aligned(simplest(each)) for each in op.dynamic_slice_sizes]
        guesses = (-(-typical_size(each) // ALIGNMENT) * ALIGNMENT for each in op.dynamic_slice_sizes)
        tenants = [
            slabs.Tenant(first, last, guess) for (first, last, _), guess in zip(op.slices(), guesses, strict=True)
        ]
        if self.reuse:
            order, beside = _from_the_bottom(tenants), slabs.contemporaries(tenants)
        else:
            order, beside = range(len(tenants)), [[each - 1] for each in range(len(tenants))]
        starts, ends = dict[int, Index](), dict[int, Index]()
        for each in order:
            starts[each] = highest(*dict.fromkeys(ends[other] for other in beside[each] if other in ends))
            ends[each] = add(starts[each], sizes[each])
        total, base = highest(*dict.fromkeys(ends.values())), op.offset or 0
        if isinstance(total, int):
            slabs.record_slab(function_around(op), total, slabs.lower_bound(tenants))
        results = [total, *(starts[each] for each in range(len(tenants)))]
        rewriter.replace(op, [], indices.values(add(base, each) for each in results))


def _from_the_bottom(tenants: list[slabs.Tenant]) -> list[int]:
    offsets = slabs.lay_out(tenants)
    return sorted(range(len(tenants)), key=lambda each: (offsets[each], tenants[each].size))


@dataclass(frozen=True)
class LayoutSlabsPass(ModulePass):
    """Gives temporaries that are never alive together the same bytes."""

    name = "stream-layout-slabs"

    reuse: bool = True
    """If false, each temporary has bytes of its own."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite_host_code(op, [LayOutSlab(self.reuse)])
