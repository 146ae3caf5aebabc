"""A pass that is a list of passes."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from xdsl_streamhal.upstream.reading import paused_garbage_collection


class NamedPipeline(ModulePass):
    """If one of its passes fails, the module is left as it was."""

    @abstractmethod
    def passes(self) -> Sequence[ModulePass]: ...

    @paused_garbage_collection()
    def applied_to_copy(self, ctx: Context, module: ModuleOp) -> ModuleOp:
        draft = module.clone()
        for each in self.passes():
            each.apply(ctx, draft)
        return draft

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        draft = self.applied_to_copy(ctx, op)
        op.detach_region(0).drop_all_references()
        op.add_region(draft.detach_region(0))
        op.attributes = draft.attributes


def single_passes(passes: Iterable[ModulePass]) -> Iterator[ModulePass]:
    """The passes, with each named pipeline spelled out."""
    for each in passes:
        yield from single_passes(each.passes()) if isinstance(each, NamedPipeline) else [each]
