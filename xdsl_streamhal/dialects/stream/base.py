"""The base classes of `stream` ops, and the pieces of syntax that they share."""

from collections.abc import Iterable, Set

from xdsl.ir import Operation, SSAValue
from xdsl.irdl import IRDLOperation, opt_prop_def, traits_def
from xdsl.irdl.declarative_assembly_format import ParsingState
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import EffectInstance, MemoryEffect, MemoryEffectKind

from xdsl_streamhal.dialects.common.directives import THEN, Directive
from xdsl_streamhal.dialects.common.operation import IreeOp
from xdsl_streamhal.dialects.common.phrases import read
from xdsl_streamhal.dialects.common.ties import take_sizes
from xdsl_streamhal.dialects.common.traits import FoldedBy
from xdsl_streamhal.dialects.stream.traits import AccessRange, NeedsAffinity
from xdsl_streamhal.dialects.stream.types import ResourceType

AWAIT = "(`await` `(` $await_timepoint^ `)`)?"
AWAIT_THEN = f"(`await` `(` $await_timepoint^ `)` {THEN})?"
AWAIT_OR_COLON = f"(`await` `(` $await_timepoint^ `)` {THEN}):(`:`)?"
SIGNALS = f"{THEN} type($result_timepoint)"
TIED_TARGET = "custom<TiedTarget>(ref($target), type($target), $target_size)"
WORKLOAD = "custom<EntryPoints>($entry_points) (`[` $workload^ `]`)? ``"
SIZED_SIGNATURE = """custom<SizedFunctionType>(ref($resource_operands), type($resource_operands),
    $resource_operand_sizes, type($results_), $result_sizes, $tied_operands)"""


class StreamOp(IreeOp):
    """An op of the `stream` dialect."""

    traits = traits_def(FoldedBy("stream.folding"))

    def access_ranges(self) -> list[AccessRange]:
        """What an op of the async phase reads and writes. Other ops have none."""
        return []


class PlacedOp(StreamOp):
    """An op that may say on which device it runs."""

    affinity = opt_prop_def()

    traits = traits_def(NeedsAffinity())


class ProducesOrUpdates(MemoryEffect):
    """An op on resources as values: it reads its operands, writes those with a tied result, and allocates the rest."""

    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance]:
        assert isinstance(op, StreamOp)
        effects = {EffectInstance(MemoryEffectKind.READ)}
        for result in op.results:
            kind = MemoryEffectKind.ALLOC if op.tied_operand(result.index) is None else MemoryEffectKind.WRITE
            effects.add(EffectInstance(kind, result))
        return effects


def resources_among(values: Iterable[SSAValue]) -> list[SSAValue]:
    return [value for value in values if isinstance(value.type, ResourceType)]


def with_sizes(values: Iterable[SSAValue], sizes: Iterable[SSAValue]) -> list[tuple[SSAValue, SSAValue]]:
    """Each resource among the values with its size, given the sizes and dimensions of them all."""
    remaining = iter(sizes)
    extents = [(value, take_sizes(remaining, value.type)) for value in values]
    return [(value, extent[0]) for value, extent in extents if isinstance(value.type, ResourceType)]


class OlderAffinity(Directive):
    """The `on(…)` that older releases print on ops that no longer have a place. It is read and dropped."""

    def parse(self, parser: Parser, state: ParsingState) -> None:
        if parser.parse_optional_keyword("on"):
            read(parser, "(A)")

    def is_present(self, op: IRDLOperation) -> bool:
        return False

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        """Today's syntax has nothing here."""


def ranged(value: str) -> str:
    """`%resource[%offset to %end for %length]`"""
    return f"${value} `[` ${value}_offset `to` ${value}_end `for` ${value}_length `]`"
