"""`tensor-to-flow`: from linalg on tensors to dispatches."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.passes import ModulePass

from xdsl_streamhal.transforms.clean_up import CleanUpPass
from xdsl_streamhal.transforms.flow.channels_last import ChannelsLastPass
from xdsl_streamhal.transforms.flow.dynamic_sizes import ExpandShapesPass
from xdsl_streamhal.transforms.flow.entry_points import WrapEntryPointsPass
from xdsl_streamhal.transforms.flow.executables import OutlineDispatchesPass, ShareExecutablesPass
from xdsl_streamhal.transforms.flow.hoisting import HoistConstantsPass
from xdsl_streamhal.transforms.flow.host_ops import ConvertHostOpsPass
from xdsl_streamhal.transforms.flow.normal_form import SimplifyPass
from xdsl_streamhal.transforms.flow.regions import FormDispatchesPass
from xdsl_streamhal.transforms.flow.scalars import ScalarizePass
from xdsl_streamhal.transforms.flow.workgroups import IsolateDispatchesPass
from xdsl_streamhal.transforms.named_pipeline import NamedPipeline
from xdsl_streamhal.transforms.verify_phases import VerifyFlowPass


@dataclass(frozen=True)
class TensorToFlowPass(NamedPipeline):
    """Gives public functions their calling convention, and turns the work on tensors into dispatches."""

    name = "tensor-to-flow"

    fuse: bool = True
    """If false, each op is a dispatch of its own."""

    def passes(self) -> Sequence[ModulePass]:
        return [
            WrapEntryPointsPass(),
            ExpandShapesPass(),
            SimplifyPass(),
            ScalarizePass(),
            CleanUpPass(),
            HoistConstantsPass(),
            ChannelsLastPass(),
            CleanUpPass(),
            FormDispatchesPass(self.fuse),
            ConvertHostOpsPass(),
            CleanUpPass(),
            IsolateDispatchesPass(),
            OutlineDispatchesPass(),
            ShareExecutablesPass(),
            CleanUpPass(),
            VerifyFlowPass(),
        ]
