"""Traits that several dialects use."""

from collections.abc import Set
from dataclasses import dataclass
from importlib import import_module

from xdsl.ir import Operation
from xdsl.pattern_rewriter import RewritePattern
from xdsl.traits import EffectInstance, HasCanonicalizationPatternsTrait, MemoryEffect, MemoryEffectKind, OpTrait


@dataclass(frozen=True)
class TiedTo(OpTrait):
    """Results share the storage of operands in the named field.

    The `tied_operands` property says which, in ops that have one. In the others, they pair up in order.
    """

    field: str


@dataclass(frozen=True)
class SizedBy(OpTrait):
    """The named field gives the length of the op's results: a size, a size for each, or a buffer that is as long."""

    field: str


class AllocatesResults(MemoryEffect):
    """Each result is new storage: the op may go when it is unused, but two of them are never merged."""

    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance]:
        return {EffectInstance(MemoryEffectKind.ALLOC, result) for result in op.results}


@dataclass(frozen=True)
class FoldedBy(HasCanonicalizationPatternsTrait):
    """The op's patterns are in the `PATTERNS` table of a module of `dialects`, imported when first needed."""

    module: str

    def get_patterns(self, op: type[Operation]) -> tuple[RewritePattern, ...]:
        return import_module(f"xdsl_streamhal.dialects.{self.module}").PATTERNS.get(op, ())

    @classmethod
    def get_canonicalization_patterns(cls) -> tuple[RewritePattern, ...]:
        return ()
