"""From tensors to commands in one go, as native code wants them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.passes import ModulePass

from xdsl_streamhal.transforms.flow import TensorToFlowPass
from xdsl_streamhal.transforms.flow.entry_points import WrapEntryPointsPass
from xdsl_streamhal.transforms.flow.executables import ShareExecutablesPass
from xdsl_streamhal.transforms.named_pipeline import NamedPipeline, single_passes
from xdsl_streamhal.transforms.stream import FlowToStreamPass
from xdsl_streamhal.transforms.stream.dispatch_operands import PackDispatchOperandsPass
from xdsl_streamhal.transforms.stream.loops import LowerLoopsPass


@dataclass(frozen=True)
class TensorToCommandsPass(NamedPipeline):
    """It leaves out what only IREE needs. Each dispatch keeps its executable, so that an error names its own line."""

    name = "tensor-to-commands"

    def passes(self) -> Sequence[ModulePass]:
        passes = single_passes([TensorToFlowPass(), FlowToStreamPass(concurrency=False)])
        left_out = WrapEntryPointsPass | ShareExecutablesPass | PackDispatchOperandsPass | LowerLoopsPass
        return [WrapEntryPointsPass(private=True), *(each for each in passes if not isinstance(each, left_out))]
