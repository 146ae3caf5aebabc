"""Traits that several dialects use."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module

from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import RewritePattern
from xdsl.traits import HasCanonicalizationPatternsTrait, OpTrait


def values_in(op: Operation, field: str | None) -> Sequence[SSAValue]:
    """The operands or results in a field that a trait names, be it single, optional or variadic."""
    values: SSAValue | Sequence[SSAValue] | None = None if field is None else getattr(op, field)
    return () if values is None else (values,) if isinstance(values, SSAValue) else values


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


@dataclass(frozen=True)
class Views(OpTrait):
    """Results are the very memory of the operands in `field`, with which they pair up if there are several.

    `offset` and `length` name the operands that pick a range of bytes.
    """

    field: str
    offset: str | None = None
    length: str | None = None


@dataclass(frozen=True)
class Copies(OpTrait):
    """Bytes of the operand `field` arrive unchanged in `target`, an operand or the results. All name fields."""

    field: str
    offset: str | None = None
    length: str | None = None
    target: str = "results"
    target_offset: str | None = None


@dataclass(frozen=True)
class CapturesOperands(OpTrait):
    """The arguments of the op's region are the operands in `field`, whose lengths are in `sizes`."""

    field: str
    sizes: str


class CallsFunction(OpTrait):
    """The operands become the arguments of the function that `callee` names, which gives the results."""


class SharesConstant(OpTrait):
    """A result may be the very memory of a literal or of a parameter, so nobody may take it over."""


@dataclass(frozen=True)
class FoldedBy(HasCanonicalizationPatternsTrait):
    """The op's patterns are in the `PATTERNS` table of a module of `dialects`, imported when first needed."""

    module: str

    def get_patterns(self, op: type[Operation]) -> tuple[RewritePattern, ...]:
        return import_module(f"xdsl_streamhal.dialects.{self.module}").PATTERNS.get(op, ())

    @classmethod
    def get_canonicalization_patterns(cls) -> tuple[RewritePattern, ...]:
        return ()
