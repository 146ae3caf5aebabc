"""`stream-to-hal-inline`: the command phase, run synchronously in host memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation
from xdsl.passes import ModulePass

from xdsl_streamhal.analysis.legality import Legality, Phase
from xdsl_streamhal.diagnostics import Diagnostic, PassError, error_at, note_at
from xdsl_streamhal.dialects import stream
from xdsl_streamhal.dialects.stream.traits import AsyncPhase, TensorPhase
from xdsl_streamhal.transforms.conversion import Conversion
from xdsl_streamhal.transforms.inline_executables import InlineExecutablesPass
from xdsl_streamhal.transforms.stream_to_hal_inline import boundary, commands, fences, parameters, resources, timepoints
from xdsl_streamhal.transforms.stream_to_hal_inline.declarations import keep_declarations
from xdsl_streamhal.transforms.stream_to_hal_inline.interface import InlineHalInterface
from xdsl_streamhal.transforms.stream_to_hal_inline.storage import convert_type
from xdsl_streamhal.transforms.verify_phases import HAL_INLINE

__all__ = ["InlineHalInterface", "StreamToHalInlinePass"]


@dataclass(frozen=True)
class StreamToHalInlinePass(ModulePass):
    """Lowers the command phase of `stream` to `hal_inline` and `util.buffer` ops, inlining executables first."""

    name = "stream-to-hal-inline"

    sync_fences: bool = False
    """Accept the fence ABI: wait for an imported fence on the spot, and signal a chained one on the spot."""

    def interfaces(self, ctx: Context) -> Sequence[InlineHalInterface]:
        """Those of the loaded dialects. Override this to add one that belongs to no dialect."""
        return [found for dialect in ctx.loaded_dialects if (found := dialect.get_interface(InlineHalInterface))]

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        interfaces = self.interfaces(ctx)

        def convert(type_: Attribute) -> Attribute:
            return convert_type(reduce(lambda result, each: each.convert_type(result), interfaces, type_))

        families = [resources, boundary, commands, timepoints, parameters, *([fences] if self.sync_fences else [])]
        ours = (each() for family in families for each in family.PATTERNS)
        theirs = (each for interface in interfaces for each in interface.patterns())
        conversion = Conversion(convert, [*ours, *theirs], HAL_INLINE)
        _refuse_what_has_no_rule(op, conversion)
        keep_declarations(op)
        InlineExecutablesPass().apply(ctx, op)
        conversion.apply(op)


def _refuse_what_has_no_rule(module: ModuleOp, conversion: Conversion) -> None:
    """Comes first, so that a module which is refused is left as it was."""

    def has_rule(op: Operation) -> Legality | None:
        if op.name.startswith(("hal.tensor.", "hal.dispatch.")):
            return Legality.ILLEGAL
        return Legality.LEGAL if conversion.has_pattern(op) or isinstance(op, stream.YieldOp) else None

    convertible = Phase(
        ops=dict.fromkeys(["stream.executable", "hal.executable", "hal.executable.source"], Legality.RECURSIVELY_LEGAL),
        predicates=[has_rule],
        dialects={"stream": Legality.ILLEGAL, "flow": Legality.ILLEGAL},
    )
    if refused := list(convertible.illegal_ops(module)):
        raise PassError(*map(_refusal, refused))


def _refusal(op: Operation) -> Diagnostic:
    if isinstance(op, stream.TimepointImportOp | stream.TimepointExportOp | stream.TimepointChainExternalOp):
        note = note_at(op, "`stream-to-hal-inline{sync-fences=true}` waits for fences and signals them on the spot")
        return error_at(op, f"'{op.name}' op timepoints are not supported across the ABI with inline execution", note)
    if op.name.startswith("stream.channel.") or op.name.endswith(".collective"):
        return error_at(op, f"'{op.name}' op cannot be lowered: the inline HAL has one device and no collectives")
    phase = "tensor" if op.has_trait(TensorPhase) else "async" if op.has_trait(AsyncPhase) else None
    reason = f"it belongs to the {phase} phase" if phase else "it is not part of the finished command phase"
    note = note_at(op, "`iree-compile --compile-to=stream` prints a program that can be lowered")
    return error_at(op, f"'{op.name}' op cannot be lowered to the inline HAL: {reason}", note)
