"""Pipelines, matrix instructions and the mapping to lanes."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import IntAttr, StringAttr
from xdsl.ir import Attribute, ParametrizedAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

import xdsl_streamhal.dialects.opaque  # noqa: F401  (for the dialect's other attributes)
from xdsl_streamhal.dialects.iree_gpu.intrinsics import Intrinsic, intrinsic_named
from xdsl_streamhal.upstream.syntax import parse_optional_key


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


@irdl_attr_definition
class LaneIdAttr(ParametrizedAttribute):
    """Maps a loop of an `scf.forall` to the lanes of a subgroup. The loop of rank 0 varies fastest."""

    name = "iree_gpu.lane_id"

    rank: IntAttr

    def __init__(self, rank: int = 0) -> None:
        super().__init__(IntAttr(rank))

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            return [IntAttr(parser.parse_integer(allow_boolean=False, allow_negative=False))]

    def print_parameters(self, printer: Printer) -> None:
        printer.print_string(f"<{self.rank.data}>")


def _parse_flag(parser: AttrParser, *names: str) -> tuple[str, IntAttr]:
    start, name = parser.pos, parser.parse_identifier()
    if name not in names:
        parser.raise_error(f"expected {' or '.join(names)}", start)
    parser.parse_punctuation("=")
    return name, IntAttr(int(parser.parse_boolean()))


class IntrinsicAttr(ParametrizedAttribute):
    """Any name is read. The op that would run it asks the table."""

    intrinsic_name: StringAttr
    col_major: IntAttr

    def __init__(self, name: str, is_column_major: bool = False) -> None:
        super().__init__(StringAttr(name), IntAttr(int(is_column_major)))

    @property
    def intrinsic(self) -> Intrinsic:
        """Raises ValueError."""
        intrinsic = intrinsic_named(self.intrinsic_name.data, bool(self.col_major.data))
        if not isinstance(self, holder := VirtualMmaLayoutAttr if intrinsic.is_virtual else MmaLayoutAttr):
            raise ValueError(f"unknown intrinsic '{intrinsic.name}' for #{self.name}; it belongs in #{holder.name}")
        return intrinsic

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            parse_optional_key(parser, "intrinsic")
            name, has_flag = StringAttr(parser.parse_identifier()), parser.parse_optional_punctuation(",")
            return name, _parse_flag(parser, "col_major")[1] if has_flag else IntAttr(0)

    def print_parameters(self, printer: Printer) -> None:
        printer.print_string(f"<{self.intrinsic_name.data}{', col_major = true' * self.col_major.data}>")


@irdl_attr_definition
class MmaLayoutAttr(IntrinsicAttr):
    """A matrix instruction of the hardware."""

    name = "iree_gpu.mma_layout"


@irdl_attr_definition
class VirtualMmaLayoutAttr(IntrinsicAttr):
    """A matrix instruction that IREE makes from those of the hardware."""

    name = "iree_gpu.virtual_mma_layout"


@irdl_attr_definition
class MmaSemanticsAttr(ParametrizedAttribute):
    """Whether tiles are those of one lane, and whether only their number of elements must fit the intrinsic."""

    name = "iree_gpu.mma_semantics"

    distributed: IntAttr
    opaque: IntAttr

    def __init__(self, is_distributed: bool, is_opaque: bool = True) -> None:
        super().__init__(IntAttr(int(is_distributed)), IntAttr(int(is_opaque)))

    @property
    def is_distributed(self) -> bool:
        return bool(self.distributed.data)

    @property
    def is_opaque(self) -> bool:
        return bool(self.opaque.data)

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        start, names = parser.pos, ("distributed", "opaque")
        flags = dict(parser.parse_comma_separated_list(parser.Delimiter.ANGLE, lambda: _parse_flag(parser, *names)))
        if len(flags) < len(names):
            parser.raise_error("expected both distributed and opaque", start)
        return [flags[name] for name in names]

    def print_parameters(self, printer: Printer) -> None:
        printer.print_string(f"<distributed = {self.is_distributed}, opaque = {self.is_opaque}>".lower())
