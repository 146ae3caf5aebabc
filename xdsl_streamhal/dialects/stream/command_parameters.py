"""`stream.cmd.parameter.*`: moving bytes between parameters and explicit memory."""

from collections.abc import Sequence

from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import operand_def, opt_operand_def, result_def, traits_def, var_operand_def, var_result_def

from xdsl_streamhal.dialects.common.arguments import MaybeSized, with_size
from xdsl_streamhal.dialects.common.constraints import I64, INDEX
from xdsl_streamhal.dialects.common.directives import ATTRIBUTES, ON, ParameterLoads, Rows, sized
from xdsl_streamhal.dialects.common.effects import Reads, Writes, WritesParameters
from xdsl_streamhal.dialects.common.operation import op_definition, require_entries
from xdsl_streamhal.dialects.common.traits import SharesConstant, SizedBy
from xdsl_streamhal.dialects.stream.base import AWAIT_THEN, SIGNALS, ProducesOrUpdates
from xdsl_streamhal.dialects.stream.parameters import FROM_PARAMETER, TO_PARAMETER, ParameterOp
from xdsl_streamhal.dialects.stream.traits import CmdPhase
from xdsl_streamhal.dialects.stream.types import (
    DEVICE_RESOURCE,
    SAME_DEVICE_RESOURCE,
    TIMEPOINT,
    Lifetime,
    ResourceType,
    TimepointType,
)
from xdsl_streamhal.dialects.util.types import BUFFER


class _CmdParameterOp(ParameterOp):
    traits = traits_def(CmdPhase())


class CmdGathers(Rows):
    ROW = "P[%] -> %[% for %] : T{%}"


class CmdScatters(Rows):
    ROW = "%[% for %] : T{%} -> P[%]"


@op_definition
class CmdParameterLoadOp(_CmdParameterOp):
    """A resource from each of several parameters.

    It starts at `await_timepoint`, and is done at the result timepoint.
    """

    name = "stream.cmd.parameter.load"

    source_scope = opt_operand_def(BUFFER)
    source_keys = var_operand_def(BUFFER)
    source_offsets = var_operand_def(I64)
    result_sizes = var_operand_def(INDEX)
    await_timepoint = opt_operand_def(TIMEPOINT)
    results_ = var_result_def(SAME_DEVICE_RESOURCE)
    result_timepoint = result_def(TIMEPOINT)

    traits = traits_def(
        ProducesOrUpdates(), SizedBy("result_sizes"), SharesConstant(), Reads("source_scope", "source_keys")
    )
    custom_directives = (ParameterLoads,)
    assembly_format = f"""{ON} {AWAIT_THEN} custom<ParameterLoads>($source_scope, $source_keys, $source_offsets,
        type($results_), $result_sizes) {SIGNALS} {ATTRIBUTES}"""

    def __init__(
        self,
        keys: Sequence[SSAValue],
        offsets: Sequence[SSAValue],
        sizes: Sequence[SSAValue],
        lifetime: Lifetime = Lifetime.CONSTANT,
        await_timepoint: SSAValue | None = None,
        *,
        scope: SSAValue | None = None,
        affinity: Attribute | None = None,
    ) -> None:
        super().__init__(
            operands=[scope, keys, offsets, sizes, await_timepoint],
            result_types=[[ResourceType(lifetime)] * len(sizes), TimepointType()],
            properties={"affinity": affinity},
        )

    def verify_(self) -> None:
        require_entries(self, self.source_keys, self.source_offsets, self.result_sizes, self.results_)


@op_definition
class CmdParameterReadOp(_CmdParameterOp):
    """Reads from a parameter into a range. It starts at `await_timepoint`, and is done at the result timepoint."""

    name = "stream.cmd.parameter.read"

    source_scope = opt_operand_def(BUFFER)
    source_key = operand_def(BUFFER)
    source_offset = operand_def(I64)
    target = operand_def(DEVICE_RESOURCE)
    target_size = operand_def(INDEX)
    target_offset = operand_def(INDEX)
    target_length = operand_def(INDEX)
    await_timepoint = opt_operand_def(TIMEPOINT)
    result_timepoint = result_def(TIMEPOINT)

    traits = traits_def(Reads("source_scope", "source_key"), Writes("target"))
    assembly_format = f"""{ON} {AWAIT_THEN} {FROM_PARAMETER} `->` $target `[` $target_offset `for` $target_length `]`
        `:` {sized("target")} {SIGNALS} {ATTRIBUTES}"""

    def __init__(
        self,
        key: SSAValue,
        offset: SSAValue,
        target: MaybeSized,
        target_offset: SSAValue,
        length: SSAValue,
        await_timepoint: SSAValue | None = None,
        *,
        scope: SSAValue | None = None,
        affinity: Attribute | None = None,
    ) -> None:
        super().__init__(
            operands=[scope, key, offset, *with_size(target), target_offset, length, await_timepoint],
            result_types=[TimepointType()],
            properties={"affinity": affinity},
        )


@op_definition
class CmdParameterWriteOp(_CmdParameterOp):
    """Writes a range to a parameter. It starts at `await_timepoint`, and is done at the result timepoint."""

    name = "stream.cmd.parameter.write"

    source = operand_def(DEVICE_RESOURCE)
    source_size = operand_def(INDEX)
    source_offset = operand_def(INDEX)
    source_length = operand_def(INDEX)
    target_scope = opt_operand_def(BUFFER)
    target_key = operand_def(BUFFER)
    target_offset = operand_def(I64)
    await_timepoint = opt_operand_def(TIMEPOINT)
    result_timepoint = result_def(TIMEPOINT)

    traits = traits_def(Reads("source", "target_scope", "target_key"), WritesParameters())
    assembly_format = f"""{ON} {AWAIT_THEN} $source `[` $source_offset `for` $source_length `]`
        `:` {sized("source")} `->` {TO_PARAMETER} {SIGNALS} {ATTRIBUTES}"""

    def __init__(
        self,
        source: MaybeSized,
        source_offset: SSAValue,
        length: SSAValue,
        key: SSAValue,
        offset: SSAValue,
        await_timepoint: SSAValue | None = None,
        *,
        scope: SSAValue | None = None,
        affinity: Attribute | None = None,
    ) -> None:
        super().__init__(
            operands=[*with_size(source), source_offset, length, scope, key, offset, await_timepoint],
            result_types=[TimepointType()],
            properties={"affinity": affinity},
        )


@op_definition
class CmdParameterGatherOp(_CmdParameterOp):
    """Reads from several parameters into ranges of one resource.

    It starts at `await_timepoint`, and is done at the result timepoint.
    """

    name = "stream.cmd.parameter.gather"

    source_scope = opt_operand_def(BUFFER)
    source_keys = var_operand_def(BUFFER)
    source_offsets = var_operand_def(I64)
    target = operand_def(DEVICE_RESOURCE)
    target_size = operand_def(INDEX)
    target_offsets = var_operand_def(INDEX)
    target_lengths = var_operand_def(INDEX)
    await_timepoint = opt_operand_def(TIMEPOINT)
    result_timepoint = result_def(TIMEPOINT)

    traits = traits_def(Reads("source_scope", "source_keys"), Writes("target"))
    custom_directives = (CmdGathers,)
    assembly_format = f"""{ON} {AWAIT_THEN} custom<CmdGathers>($source_scope, $source_keys, $source_offsets,
        $target, $target_offsets, $target_lengths, type($target), $target_size) {SIGNALS} {ATTRIBUTES}"""

    def __init__(
        self,
        keys: Sequence[SSAValue],
        offsets: Sequence[SSAValue],
        target: MaybeSized,
        target_offsets: Sequence[SSAValue],
        lengths: Sequence[SSAValue],
        await_timepoint: SSAValue | None = None,
        *,
        scope: SSAValue | None = None,
        affinity: Attribute | None = None,
    ) -> None:
        super().__init__(
            operands=[scope, keys, offsets, *with_size(target), target_offsets, lengths, await_timepoint],
            result_types=[TimepointType()],
            properties={"affinity": affinity},
        )

    def verify_(self) -> None:
        require_entries(self, self.source_keys, self.source_offsets, self.target_offsets, self.target_lengths)


@op_definition
class CmdParameterScatterOp(_CmdParameterOp):
    """Writes ranges of one resource to several parameters.

    It starts at `await_timepoint`, and is done at the result timepoint.
    """

    name = "stream.cmd.parameter.scatter"

    source = operand_def(DEVICE_RESOURCE)
    source_size = operand_def(INDEX)
    source_offsets = var_operand_def(INDEX)
    source_lengths = var_operand_def(INDEX)
    target_scope = opt_operand_def(BUFFER)
    target_keys = var_operand_def(BUFFER)
    target_offsets = var_operand_def(I64)
    await_timepoint = opt_operand_def(TIMEPOINT)
    result_timepoint = result_def(TIMEPOINT)

    traits = traits_def(Reads("source", "target_scope", "target_keys"), WritesParameters())
    custom_directives = (CmdScatters,)
    assembly_format = f"""{ON} {AWAIT_THEN} custom<CmdScatters>($source, $source_offsets, $source_lengths,
        type($source), $source_size, $target_scope, $target_keys, $target_offsets) {SIGNALS} {ATTRIBUTES}"""

    def __init__(
        self,
        source: MaybeSized,
        source_offsets: Sequence[SSAValue],
        lengths: Sequence[SSAValue],
        keys: Sequence[SSAValue],
        offsets: Sequence[SSAValue],
        await_timepoint: SSAValue | None = None,
        *,
        scope: SSAValue | None = None,
        affinity: Attribute | None = None,
    ) -> None:
        super().__init__(
            operands=[*with_size(source), source_offsets, lengths, scope, keys, offsets, await_timepoint],
            result_types=[TimepointType()],
            properties={"affinity": affinity},
        )

    def verify_(self) -> None:
        require_entries(self, self.target_keys, self.target_offsets, self.source_offsets, self.source_lengths)
