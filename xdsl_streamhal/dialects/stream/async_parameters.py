"""`stream.async.parameter.*`: moving bytes between parameters and resources that are values."""

from collections.abc import Sequence

from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import operand_def, opt_operand_def, result_def, traits_def, var_operand_def

from xdsl_streamhal.dialects.common.arguments import MaybeSized, with_size
from xdsl_streamhal.dialects.common.constraints import I64, INDEX
from xdsl_streamhal.dialects.common.directives import ATTRIBUTES, ON, Rows, sized
from xdsl_streamhal.dialects.common.effects import Reads, Writes, WritesParameters
from xdsl_streamhal.dialects.common.operation import op_definition, require_entries
from xdsl_streamhal.dialects.common.traits import SharesConstant, SizedBy, TiedTo, Views
from xdsl_streamhal.dialects.stream.arguments import ResourceRange
from xdsl_streamhal.dialects.stream.async_transfers import source_read, target_write
from xdsl_streamhal.dialects.stream.base import AWAIT, SIGNALS, ProducesOrUpdates, ranged
from xdsl_streamhal.dialects.stream.parameters import FROM_PARAMETER, TO_PARAMETER, ParameterOp
from xdsl_streamhal.dialects.stream.traits import Access, AccessRange, AsyncPhase
from xdsl_streamhal.dialects.stream.types import (
    DEVICE_RESOURCE,
    SAME_DEVICE_RESOURCE,
    TIMEPOINT,
    Lifetime,
    ResourceType,
    TimepointType,
)
from xdsl_streamhal.dialects.util.types import BUFFER


class _AsyncParameterOp(ParameterOp):
    traits = traits_def(AsyncPhase())


class AsyncGathers(Rows):
    ROW = "P[%] -> %[% to % for %] : T{%}"


class AsyncScatters(Rows):
    ROW = "%[% to % for %] : T{%} -> P[%]"


@op_definition
class AsyncParameterLoadOp(_AsyncParameterOp):
    """A resource from a parameter. It starts at `await_timepoint`, and is done at the result timepoint."""

    name = "stream.async.parameter.load"

    await_timepoint = opt_operand_def(TIMEPOINT)
    source_scope = opt_operand_def(BUFFER)
    source_key = operand_def(BUFFER)
    source_offset = operand_def(I64)
    result_size = operand_def(INDEX)
    result = result_def(DEVICE_RESOURCE)
    result_timepoint = result_def(TIMEPOINT)

    traits = traits_def(
        ProducesOrUpdates(), SizedBy("result_size"), SharesConstant(), Reads("source_scope", "source_key")
    )
    assembly_format = f"""{ON} {AWAIT} {FROM_PARAMETER} `:` {sized("result")} {SIGNALS} {ATTRIBUTES}"""

    def __init__(
        self,
        key: SSAValue,
        offset: SSAValue,
        size: SSAValue,
        lifetime: Lifetime = Lifetime.UNKNOWN,
        await_timepoint: SSAValue | None = None,
        *,
        scope: SSAValue | None = None,
        affinity: Attribute | None = None,
    ) -> None:
        super().__init__(
            operands=[await_timepoint, scope, key, offset, size],
            result_types=[ResourceType(lifetime), TimepointType()],
            properties={"affinity": affinity},
        )

    def access_ranges(self) -> list[AccessRange]:
        return [AccessRange.whole(Access.WRITE, self.result, self.result_size)]


@op_definition
class AsyncParameterReadOp(_AsyncParameterOp):
    """Its target, with a range read from a parameter.

    It starts at `await_timepoint`, and is done at the result timepoint.
    """

    name = "stream.async.parameter.read"

    target = operand_def(SAME_DEVICE_RESOURCE)
    target_size = operand_def(INDEX)
    target_offset = operand_def(INDEX)
    target_end = operand_def(INDEX)
    target_length = operand_def(INDEX)
    source_scope = opt_operand_def(BUFFER)
    source_key = operand_def(BUFFER)
    source_offset = operand_def(I64)
    await_timepoint = opt_operand_def(TIMEPOINT)
    result = result_def(SAME_DEVICE_RESOURCE)
    result_timepoint = result_def(TIMEPOINT)

    traits = traits_def(TiedTo("target"), SizedBy("target_size"), Reads("source_scope", "source_key"), Writes("target"))
    assembly_format = f"""{ON} {AWAIT} {FROM_PARAMETER} `->` {ranged("target")}
        `:` {sized("target")} {SIGNALS} {ATTRIBUTES}"""

    def __init__(
        self,
        key: SSAValue,
        offset: SSAValue,
        target: ResourceRange,
        await_timepoint: SSAValue | None = None,
        *,
        scope: SSAValue | None = None,
        affinity: Attribute | None = None,
    ) -> None:
        super().__init__(
            operands=[*target.operands(), scope, key, offset, await_timepoint],
            result_types=[target.resource_type, TimepointType()],
            properties={"affinity": affinity},
        )

    def access_ranges(self) -> list[AccessRange]:
        return [target_write(self, self.target_length)]


@op_definition
class AsyncParameterWriteOp(_AsyncParameterOp):
    """Its source, after writing a range of it to a parameter.

    It starts at `await_timepoint`, and is done at the result timepoint.
    """

    name = "stream.async.parameter.write"

    source = operand_def(SAME_DEVICE_RESOURCE)
    source_size = operand_def(INDEX)
    source_offset = operand_def(INDEX)
    source_end = operand_def(INDEX)
    source_length = operand_def(INDEX)
    target_scope = opt_operand_def(BUFFER)
    target_key = operand_def(BUFFER)
    target_offset = operand_def(I64)
    await_timepoint = opt_operand_def(TIMEPOINT)
    result = result_def(SAME_DEVICE_RESOURCE)
    result_timepoint = result_def(TIMEPOINT)

    traits = traits_def(
        TiedTo("source"),
        SizedBy("source_size"),
        Views("source"),
        Reads("source", "target_scope", "target_key"),
        WritesParameters(),
    )
    assembly_format = f"""{ON} {AWAIT} {ranged("source")} `->` {TO_PARAMETER}
        `:` {sized("source")} {SIGNALS} {ATTRIBUTES}"""

    def __init__(
        self,
        source: ResourceRange,
        key: SSAValue,
        offset: SSAValue,
        await_timepoint: SSAValue | None = None,
        *,
        scope: SSAValue | None = None,
        affinity: Attribute | None = None,
    ) -> None:
        super().__init__(
            operands=[*source.operands(), scope, key, offset, await_timepoint],
            result_types=[source.resource_type, TimepointType()],
            properties={"affinity": affinity},
        )

    def access_ranges(self) -> list[AccessRange]:
        return [source_read(self, self.source_length)]


@op_definition
class AsyncParameterGatherOp(_AsyncParameterOp):
    """Its target, with ranges read from several parameters.

    It starts at `await_timepoint`, and is done at the result timepoint.
    """

    name = "stream.async.parameter.gather"

    source_scope = opt_operand_def(BUFFER)
    source_keys = var_operand_def(BUFFER)
    source_offsets = var_operand_def(I64)
    target = operand_def(SAME_DEVICE_RESOURCE)
    target_size = operand_def(INDEX)
    target_offsets = var_operand_def(INDEX)
    target_ends = var_operand_def(INDEX)
    target_lengths = var_operand_def(INDEX)
    await_timepoint = opt_operand_def(TIMEPOINT)
    result = result_def(SAME_DEVICE_RESOURCE)
    result_timepoint = result_def(TIMEPOINT)

    traits = traits_def(
        TiedTo("target"), SizedBy("target_size"), Reads("source_scope", "source_keys"), Writes("target")
    )
    custom_directives = (AsyncGathers,)
    assembly_format = f"""{ON} {AWAIT} custom<AsyncGathers>($source_scope, $source_keys, $source_offsets,
        $target, $target_offsets, $target_ends, $target_lengths, type($target), $target_size)
        `:` type($result) {SIGNALS} {ATTRIBUTES}"""

    def __init__(
        self,
        keys: Sequence[SSAValue],
        offsets: Sequence[SSAValue],
        target: MaybeSized,
        target_offsets: Sequence[SSAValue],
        target_ends: Sequence[SSAValue],
        target_lengths: Sequence[SSAValue],
        await_timepoint: SSAValue | None = None,
        *,
        scope: SSAValue | None = None,
        affinity: Attribute | None = None,
    ) -> None:
        super().__init__(
            operands=[
                scope,
                keys,
                offsets,
                *with_size(target),
                target_offsets,
                target_ends,
                target_lengths,
                await_timepoint,
            ],
            result_types=[with_size(target).value.type, TimepointType()],
            properties={"affinity": affinity},
        )

    def verify_(self) -> None:
        require_entries(
            self, self.source_keys, self.source_offsets, self.target_offsets, self.target_ends, self.target_lengths
        )

    def access_ranges(self) -> list[AccessRange]:
        extents = zip(self.target_offsets, self.target_ends, self.target_lengths, strict=True)
        return [AccessRange(Access.WRITE, self.target, self.target_size, *extent) for extent in extents]


@op_definition
class AsyncParameterScatterOp(_AsyncParameterOp):
    """Its source, after writing ranges of it to several parameters.

    It starts at `await_timepoint`, and is done at the result timepoint.
    """

    name = "stream.async.parameter.scatter"

    source = operand_def(SAME_DEVICE_RESOURCE)
    source_size = operand_def(INDEX)
    source_offsets = var_operand_def(INDEX)
    source_ends = var_operand_def(INDEX)
    source_lengths = var_operand_def(INDEX)
    target_scope = opt_operand_def(BUFFER)
    target_keys = var_operand_def(BUFFER)
    target_offsets = var_operand_def(I64)
    await_timepoint = opt_operand_def(TIMEPOINT)
    result = result_def(SAME_DEVICE_RESOURCE)
    result_timepoint = result_def(TIMEPOINT)

    traits = traits_def(
        TiedTo("source"),
        SizedBy("source_size"),
        Views("source"),
        Reads("source", "target_scope", "target_keys"),
        WritesParameters(),
    )
    custom_directives = (AsyncScatters,)
    assembly_format = f"""{ON} {AWAIT} custom<AsyncScatters>($source, $source_offsets, $source_ends, $source_lengths,
        type($source), $source_size, $target_scope, $target_keys, $target_offsets)
        `:` type($result) {SIGNALS} {ATTRIBUTES}"""

    def __init__(
        self,
        source: MaybeSized,
        source_offsets: Sequence[SSAValue],
        source_ends: Sequence[SSAValue],
        source_lengths: Sequence[SSAValue],
        keys: Sequence[SSAValue],
        offsets: Sequence[SSAValue],
        await_timepoint: SSAValue | None = None,
        *,
        scope: SSAValue | None = None,
        affinity: Attribute | None = None,
    ) -> None:
        super().__init__(
            operands=[
                *with_size(source),
                source_offsets,
                source_ends,
                source_lengths,
                scope,
                keys,
                offsets,
                await_timepoint,
            ],
            result_types=[with_size(source).value.type, TimepointType()],
            properties={"affinity": affinity},
        )

    def verify_(self) -> None:
        require_entries(
            self, self.target_keys, self.target_offsets, self.source_offsets, self.source_ends, self.source_lengths
        )

    def access_ranges(self) -> list[AccessRange]:
        extents = zip(self.source_offsets, self.source_ends, self.source_lengths, strict=True)
        return [AccessRange(Access.READ, self.source, self.source_size, *extent) for extent in extents]
