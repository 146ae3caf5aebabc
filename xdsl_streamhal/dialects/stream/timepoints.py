"""`stream.timepoint.*`: ordering work."""

from collections.abc import Sequence

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    RangeOf,
    RangeVarConstraint,
    operand_def,
    opt_prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import Pure

from xdsl_streamhal.dialects.common.arguments import MaybeSized, columns, flag, with_size
from xdsl_streamhal.dialects.common.constraints import INDEX
from xdsl_streamhal.dialects.common.directives import ATTRIBUTES, ON, THEN, sized
from xdsl_streamhal.dialects.common.operation import SEGMENTS, op_definition
from xdsl_streamhal.dialects.common.traits import SizedBy, TiedTo, Views
from xdsl_streamhal.dialects.stream.base import SIGNALS, OlderAffinity, PlacedOp, StreamOp
from xdsl_streamhal.dialects.stream.regions import SizedTypes
from xdsl_streamhal.dialects.stream.types import RESOURCE, SAME_RESOURCE, TIMEPOINT, TimepointType


@op_definition
class TimepointImmediateOp(StreamOp):
    """A timepoint that has been reached."""

    name = "stream.timepoint.immediate"

    result_timepoint = result_def(TIMEPOINT)

    traits = traits_def(Pure())
    assembly_format = f"attr-dict {SIGNALS}"

    def __init__(self) -> None:
        super().__init__(result_types=[TimepointType()])


@op_definition
class TimepointImportOp(PlacedOp):
    """The timepoint at which an outside fence is signalled."""

    name = "stream.timepoint.import"

    operands_ = var_operand_def()
    result_timepoint = result_def(TIMEPOINT)

    traits = traits_def(Pure())
    assembly_format = f"{ON} $operands_ `:` `(` type($operands_) `)` {SIGNALS} {ATTRIBUTES}"

    def __init__(self, fences: Sequence[SSAValue], *, affinity: Attribute | None = None) -> None:
        super().__init__(operands=[fences], result_types=[TimepointType()], properties={"affinity": affinity})


@op_definition
class TimepointExportOp(PlacedOp):
    """A fence that is signalled at a timepoint."""

    name = "stream.timepoint.export"

    await_timepoint = operand_def(TIMEPOINT)
    results_ = var_result_def()

    traits = traits_def(Pure())
    assembly_format = f"{ON} $await_timepoint {THEN} `(` type($results_) `)` {ATTRIBUTES}"

    def __init__(
        self, await_timepoint: SSAValue, types: Sequence[Attribute], *, affinity: Attribute | None = None
    ) -> None:
        super().__init__(operands=[await_timepoint], result_types=[types], properties={"affinity": affinity})


@op_definition
class TimepointChainExternalOp(PlacedOp):
    """Signals an outside fence at a timepoint. The host does not wait for it."""

    name = "stream.timepoint.chain_external"

    await_timepoint = operand_def(TIMEPOINT)
    external_values = var_operand_def()

    assembly_format = f"{ON} $await_timepoint {THEN} `(` $external_values `:` type($external_values) `)` {ATTRIBUTES}"

    def __init__(
        self, await_timepoint: SSAValue, fences: Sequence[SSAValue], *, affinity: Attribute | None = None
    ) -> None:
        super().__init__(operands=[await_timepoint, fences], properties={"affinity": affinity})


@op_definition
class TimepointJoinOp(StreamOp):
    """The latest of its timepoints."""

    name = "stream.timepoint.join"

    await_timepoints = var_operand_def(TIMEPOINT)
    result_timepoint = result_def(TIMEPOINT)

    traits = traits_def(Pure())
    assembly_format = f"`max` `(` $await_timepoints `)` {SIGNALS} {ATTRIBUTES}"

    def __init__(self, await_timepoints: Sequence[SSAValue]) -> None:
        super().__init__(operands=[await_timepoints], result_types=[TimepointType()])


@op_definition
class TimepointBarrierOp(PlacedOp):
    """Its resource, and the timepoint at which that is ready. The host does not wait for it."""

    name = "stream.timepoint.barrier"

    resource = operand_def(SAME_RESOURCE)
    resource_size = operand_def(INDEX)
    result = result_def(SAME_RESOURCE)
    result_timepoint = result_def(TIMEPOINT)

    traits = traits_def(Pure(), TiedTo("resource"), SizedBy("resource_size"), Views("resource"))
    assembly_format = f"{ON} $resource `:` {sized('resource')} {SIGNALS} {ATTRIBUTES}"

    def __init__(self, resource: MaybeSized, *, affinity: Attribute | None = None) -> None:
        super().__init__(
            operands=[*with_size(resource)],
            result_types=[with_size(resource).value.type, TimepointType()],
            properties={"affinity": affinity},
        )


_SAME_RESOURCES = RangeVarConstraint("T", RangeOf(RESOURCE))


@op_definition
class TimepointAwaitOp(StreamOp):
    """Its resources, once a timepoint is reached.

    Users of the results come after the timepoint; users of the operands do not.
    """

    name = "stream.timepoint.await"

    resource_operands = var_operand_def(_SAME_RESOURCES)
    resource_operand_sizes = var_operand_def(INDEX)
    await_timepoint = operand_def(TIMEPOINT)
    sync = opt_prop_def(UnitAttr)
    results_ = var_result_def(_SAME_RESOURCES)

    irdl_options = SEGMENTS
    traits = traits_def(
        Pure(), TiedTo("resource_operands"), SizedBy("resource_operand_sizes"), Views("resource_operands")
    )
    custom_directives = (OlderAffinity, SizedTypes)
    assembly_format = f"""(`sync` $sync^)? custom<OlderAffinity>() $await_timepoint {THEN} $resource_operands
        `:` custom<SizedTypes>(type($resource_operands), $resource_operand_sizes) {ATTRIBUTES}"""

    def __init__(self, await_timepoint: SSAValue, resources: Sequence[MaybeSized], *, sync: bool = False) -> None:
        values, sizes = columns(resources)
        super().__init__(
            operands=[values, sizes, await_timepoint],
            result_types=[[value.type for value in values]],
            properties={"sync": flag(sync)},
        )

    def verify_(self) -> None:
        self.require(self.resource_operands, "needs at least one resource")
        self.require_count("operand sizes", self.resource_operand_sizes, len(self.resource_operands))
