"""Devices, their allocators, and fences."""

from collections.abc import Sequence

from xdsl.dialects.builtin import IndexType, IntegerAttr, StringAttr, i1, i32, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.irdl.declarative_assembly_format import ParsingState
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from xdsl_streamhal.dialects.common.constraints import I32, I64, INDEX
from xdsl_streamhal.dialects.common.directives import ATTRIBUTES, ON, receiver, sized
from xdsl_streamhal.dialects.common.effects import AllocatesResults
from xdsl_streamhal.dialects.common.operation import IreeOp, op_definition
from xdsl_streamhal.dialects.common.traits import SizedBy
from xdsl_streamhal.dialects.hal import twins
from xdsl_streamhal.dialects.hal.flags import FenceFlags
from xdsl_streamhal.dialects.hal.types import (
    ALLOCATOR,
    DEVICE,
    FENCE,
    HAL_BUFFER,
    AllocatorType,
    BufferType,
    DeviceType,
    FenceType,
)

_FLAGS = "custom<OptionalFenceFlags>($flags)"


@op_definition
class DevicesCountOp(IreeOp):
    """The number of devices."""

    name = "hal.devices.count"

    result = result_def(INDEX)

    traits = traits_def(Pure())
    assembly_format = "attr-dict `:` type($result)"

    def __init__(self) -> None:
        super().__init__(result_types=[IndexType()])


@op_definition
class DevicesGetOp(IreeOp):
    """The device at a position."""

    name = "hal.devices.get"

    index = operand_def(INDEX)
    result = result_def(DEVICE)

    traits = traits_def(Pure())
    assembly_format = "$index attr-dict `:` type($result)"

    def __init__(self, index: SSAValue) -> None:
        super().__init__(operands=[index], result_types=[DeviceType()])


@op_definition
class DeviceResolveOp(IreeOp):
    """The device, allocator or queues behind an affinity."""

    name = "hal.device.resolve"

    affinity = opt_prop_def()
    results_ = var_result_def()

    traits = traits_def(Pure())
    assembly_format = f"{ON} attr-dict `:` type($results_)"

    def __init__(self, types: Sequence[Attribute], *, affinity: Attribute | None = None) -> None:
        super().__init__(result_types=[types], properties={"affinity": affinity})


@op_definition
class DeviceAllocatorOp(IreeOp):
    """The allocator of a device."""

    name = "hal.device.allocator"

    device = operand_def(DEVICE)
    result = result_def(ALLOCATOR)

    traits = traits_def(Pure())
    assembly_format = f"{receiver('device')} `:` type($result) {ATTRIBUTES}"

    def __init__(self, device: SSAValue) -> None:
        super().__init__(operands=[device], result_types=[AllocatorType()])


@op_definition
class DeviceQueryOp(twins.DeviceQuery):
    """Whether a device knows a key, and its value or else the default."""

    name = "hal.device.query"

    device = operand_def(DEVICE)

    assembly_format = f"{receiver('device')} {twins.QUERY}"

    def __init__(
        self, device: SSAValue, category: str, key: str, type: Attribute, default: Attribute | None = None
    ) -> None:
        super().__init__(
            operands=[device],
            result_types=[i1, type],
            properties={"category": StringAttr(category), "key": StringAttr(key), "default_value": default},
        )


@op_definition
class AllocatorAllocateOp(IreeOp):
    """A new buffer."""

    name = "hal.allocator.allocate"

    allocator = operand_def(ALLOCATOR)
    queue_affinity = operand_def(I64)
    memory_types = operand_def(I32)
    buffer_usage = operand_def(I32)
    result_size = operand_def(INDEX)
    result = result_def(HAL_BUFFER)

    traits = traits_def(AllocatesResults(), SizedBy("result_size"))
    assembly_format = f"""{receiver("allocator")} `affinity` `(` $queue_affinity `)` `type` `(` $memory_types `)`
        `usage` `(` $buffer_usage `)` `:` {sized("result")} {ATTRIBUTES}"""

    def __init__(
        self,
        allocator: SSAValue,
        queue_affinity: SSAValue,
        memory_types: SSAValue,
        buffer_usage: SSAValue,
        size: SSAValue,
    ) -> None:
        super().__init__(
            operands=[allocator, queue_affinity, memory_types, buffer_usage, size], result_types=[BufferType()]
        )


class OptionalFenceFlags(FenceFlags):
    """`flags("None")`, which older releases leave out."""

    def parse(self, parser: Parser, state: ParsingState) -> None:
        if parser.parse_optional_keyword("flags"):
            with parser.in_parens():
                super().parse(parser, state)

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        printer.print_string("flags")
        with printer.in_parens():
            super().write(printer, op)


class _FlaggedOp(IreeOp):
    flags = prop_def(IntegerAttr, default_value=IntegerAttr(0, i64))

    custom_directives = (OptionalFenceFlags,)


@op_definition
class FenceCreateOp(_FlaggedOp):
    """A new fence that is not yet signalled."""

    name = "hal.fence.create"

    device = operand_def(DEVICE)
    result = result_def(FENCE)

    traits = traits_def(AllocatesResults())
    assembly_format = f"`device` `(` $device `:` type($device) `)` {_FLAGS} `:` type($result) {ATTRIBUTES}"

    def __init__(self, device: SSAValue) -> None:
        super().__init__(operands=[device], result_types=[FenceType()])


@op_definition
class FenceJoinOp(_FlaggedOp):
    """A fence that is signalled when all of these are. The host does not wait for them."""

    name = "hal.fence.join"

    fences = var_operand_def(FENCE)
    result = result_def(FENCE)

    traits = traits_def(AllocatesResults())
    assembly_format = f"`at` `(` `[` $fences `]` `)` {_FLAGS} `->` type($result) {ATTRIBUTES}"

    def __init__(self, fences: Sequence[SSAValue]) -> None:
        super().__init__(operands=[fences], result_types=[FenceType()])


@op_definition
class FenceAwaitOp(_FlaggedOp):
    """Waits for fences, and gives a status."""

    name = "hal.fence.await"

    timeout_millis = operand_def(I32)
    fences = var_operand_def(FENCE)
    status = result_def(I32)

    assembly_format = f"""`until` `(` `[` $fences `]` `)` `timeout_millis` `(` $timeout_millis `)` {_FLAGS}
        `:` type($status) {ATTRIBUTES}"""

    def __init__(self, timeout_millis: SSAValue, fences: Sequence[SSAValue]) -> None:
        super().__init__(operands=[timeout_millis, fences], result_types=[i32])


@op_definition
class FenceQueryOp(IreeOp):
    """The status of a fence now."""

    name = "hal.fence.query"

    fence = operand_def(FENCE)
    status = result_def(I32)

    assembly_format = f"{receiver('fence')} `:` type($status) {ATTRIBUTES}"

    def __init__(self, fence: SSAValue) -> None:
        super().__init__(operands=[fence], result_types=[i32])


@op_definition
class FenceSignalOp(IreeOp):
    """Signals a fence."""

    name = "hal.fence.signal"

    fence = operand_def(FENCE)

    assembly_format = f"{receiver('fence')} {ATTRIBUTES}"

    def __init__(self, fence: SSAValue) -> None:
        super().__init__(operands=[fence])


@op_definition
class FenceFailOp(IreeOp):
    """Fails a fence with a status."""

    name = "hal.fence.fail"

    fence = operand_def(FENCE)
    status = operand_def(I32)

    assembly_format = f"{receiver('fence')} `status` `(` $status `)` {ATTRIBUTES}"

    def __init__(self, fence: SSAValue, status: SSAValue) -> None:
        super().__init__(operands=[fence, status])
