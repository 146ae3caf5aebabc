"""`flow-to-stream`: from dispatches on tensors to commands on memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.passes import ModulePass

from xdsl_streamhal.transforms import verify_phases as verify
from xdsl_streamhal.transforms.clean_up import CleanUpPass
from xdsl_streamhal.transforms.named_pipeline import NamedPipeline
from xdsl_streamhal.transforms.stream.allocation import ScheduleAllocationPass
from xdsl_streamhal.transforms.stream.concurrency import ScheduleConcurrencyPass
from xdsl_streamhal.transforms.stream.constants import LoadConstantsPass
from xdsl_streamhal.transforms.stream.copies import ElideCopiesPass, EmplaceResultsPass
from xdsl_streamhal.transforms.stream.copy_on_write import CopyOnWritePass
from xdsl_streamhal.transforms.stream.dispatch_operands import PackDispatchOperandsPass
from xdsl_streamhal.transforms.stream.encoding import EncodeTensorsPass
from xdsl_streamhal.transforms.stream.execution import ScheduleExecutionPass
from xdsl_streamhal.transforms.stream.from_flow import ConvertFromFlowPass
from xdsl_streamhal.transforms.stream.globals import InitializeGlobalsPass
from xdsl_streamhal.transforms.stream.lifetimes import RefineLifetimesPass
from xdsl_streamhal.transforms.stream.loops import LowerLoopsPass
from xdsl_streamhal.transforms.stream.slabs import LayoutSlabsPass


@dataclass(frozen=True)
class FlowToStreamPass(NamedPipeline):
    """Decides what is copied, what runs when, and where each value lies. It takes up any phase of `stream` too."""

    name = "flow-to-stream"

    concurrency: bool = True
    """If false, all work runs in order."""
    reuse: bool = True
    """If false, each temporary has memory of its own."""

    def passes(self) -> Sequence[ModulePass]:
        return [
            verify.VerifyInputPass(),
            InitializeGlobalsPass(),
            ConvertFromFlowPass(),
            verify.VerifyLoweringToTensorsPass(),
            EncodeTensorsPass(),
            CleanUpPass(),
            verify.VerifyLoweringToAsyncResourcesPass(),
            ElideCopiesPass(),
            EmplaceResultsPass(),
            CopyOnWritePass(),
            RefineLifetimesPass(),
            CleanUpPass(),
            LoadConstantsPass(),
            ScheduleExecutionPass(),
            *[ScheduleConcurrencyPass()] * self.concurrency,
            verify.VerifyLoweringToAsyncPass(),
            ScheduleAllocationPass(),
            LoadConstantsPass(),  # Those that a dump of IREE's had within its regions.
            LayoutSlabsPass(self.reuse),
            PackDispatchOperandsPass(),
            CleanUpPass(),
            LowerLoopsPass(),
            verify.VerifyLoweringToCmdPass(),
        ]
