"""`{sync-fences=true}`: fences are waited for and signalled on the spot."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.builder import Builder
from xdsl.dialects.builtin import i32
from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter

from xdsl_streamhal.dialects import hal, stream, util
from xdsl_streamhal.transforms.building import constant
from xdsl_streamhal.transforms.conversion import ConversionPattern
from xdsl_streamhal.transforms.stream_to_hal_inline.storage import reached

_FOREVER = -1


def local_device(builder: Builder) -> SSAValue:
    return builder.insert(hal.DevicesGetOp(constant(builder, 0))).result


def new_fence(device: SSAValue, builder: Builder) -> SSAValue:
    return builder.insert(hal.FenceCreateOp(device)).result


def wait_for(fences: Sequence[SSAValue], builder: Builder) -> None:
    status = builder.insert(hal.FenceAwaitOp(constant(builder, _FOREVER, i32), fences)).status
    builder.insert(util.StatusCheckOkOp(status, "failed to wait for a fence"))


class LowerTimepointImport(ConversionPattern):
    """The host waits where the device would."""

    def convert(self, op: stream.TimepointImportOp, rewriter: PatternRewriter) -> None:
        wait_for(op.operands, rewriter)
        rewriter.replace(op, [], [reached(rewriter)])


class LowerTimepointExport(ConversionPattern):
    """An exported fence is signalled from the start."""

    def convert(self, op: stream.TimepointExportOp, rewriter: PatternRewriter) -> None:
        fences = [new_fence(local_device(rewriter), rewriter) for _ in op.results]
        rewriter.replace(op, [hal.FenceSignalOp(fence) for fence in fences], fences)


class LowerChain(ConversionPattern):
    """The work before a chained fence has run."""

    def convert(self, op: stream.TimepointChainExternalOp, rewriter: PatternRewriter) -> None:
        rewriter.replace(op, [hal.FenceSignalOp(fence) for fence in op.external_values], [])


PATTERNS = [LowerTimepointImport, LowerTimepointExport, LowerChain]
