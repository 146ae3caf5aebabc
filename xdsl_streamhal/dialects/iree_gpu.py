"""The part of IREE's `iree_gpu` dialect that we look into. Its other attributes are carried as text."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Attribute, Dialect, ParametrizedAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

import xdsl_streamhal.dialects.opaque  # noqa: F401  (for the dialect's other attributes)


@irdl_attr_definition
class GpuPipelineAttr(ParametrizedAttribute):
    """One of IREE's pipelines for GPU kernels, such as `VectorDistribute`."""

    name = "iree_gpu.pipeline"

    pipeline: StringAttr

    def __init__(self, pipeline: str) -> None:
        super().__init__(StringAttr(pipeline))

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            return [StringAttr(parser.parse_identifier())]

    def print_parameters(self, printer: Printer) -> None:
        printer.print_string(f"<{self.pipeline.data}>")


IreeGpu = Dialect("iree_gpu", [], [GpuPipelineAttr])
