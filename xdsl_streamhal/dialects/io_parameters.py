"""IREE's `io_parameters` dialect: what the parameter ops of `stream` lower to.

Each op waits for one fence and signals another. Either may be null. A single read or write is a batch of one.
"""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import Dialect, SSAValue
from xdsl.irdl import operand_def, opt_operand_def, traits_def, var_operand_def, var_result_def

from xdsl_streamhal.dialects import hal
from xdsl_streamhal.dialects.common.constraints import I32, I64, INDEX
from xdsl_streamhal.dialects.common.directives import ATTRIBUTES, ParameterLoads, Rows, receiver
from xdsl_streamhal.dialects.common.effects import HasOutsideEffect, Reads, Writes, WritesParameters
from xdsl_streamhal.dialects.common.operation import SEGMENTS, IreeOp, op_definition, ops_of, require_entries
from xdsl_streamhal.dialects.common.traits import SharesConstant, SizedBy
from xdsl_streamhal.dialects.hal.types import DEVICE, FENCE, HAL_BUFFER
from xdsl_streamhal.dialects.util.types import BUFFER

_QUEUE = f"""{receiver("device")} `affinity` `(` $queue_affinity `)`
    `wait` `(` $wait_fence `)` `signal` `(` $signal_fence `)`"""


class Queue(NamedTuple):
    """Where an op runs, and the fences that order it."""

    device: SSAValue
    affinity: SSAValue
    wait_fence: SSAValue
    signal_fence: SSAValue


class Gathers(Rows):
    ROW = "P[%] -> %[% for %] : T"


class Scatters(Rows):
    ROW = "%[% for %] : T -> P[%]"


@op_definition
class LoadOp(IreeOp):
    """A buffer from each of several parameters.

    It starts once `wait_fence` is signalled, and signals `signal_fence` when it is done.
    """

    name = "io_parameters.load"

    device = operand_def(DEVICE)
    queue_affinity = operand_def(I64)
    wait_fence = operand_def(FENCE)
    signal_fence = operand_def(FENCE)
    source_scope = opt_operand_def(BUFFER)
    source_keys = var_operand_def(BUFFER)
    source_offsets = var_operand_def(I64)
    memory_types = operand_def(I32)
    buffer_usage = operand_def(I32)
    lengths = var_operand_def(INDEX)
    results_ = var_result_def(HAL_BUFFER)

    irdl_options = SEGMENTS
    traits = traits_def(Reads("source_scope", "source_keys"), HasOutsideEffect(), SharesConstant(), SizedBy("lengths"))
    custom_directives = (ParameterLoads,)
    assembly_format = f"""{_QUEUE} `type` `(` $memory_types `)` `usage` `(` $buffer_usage `)`
        custom<ParameterLoads>($source_scope, $source_keys, $source_offsets, type($results_), $lengths) {ATTRIBUTES}"""

    def __init__(
        self,
        queue: Queue,
        keys: Sequence[SSAValue],
        offsets: Sequence[SSAValue],
        lengths: Sequence[SSAValue],
        memory_types: SSAValue,
        buffer_usage: SSAValue,
        *,
        scope: SSAValue | None = None,
    ) -> None:
        super().__init__(
            operands=[*queue, scope, keys, offsets, memory_types, buffer_usage, lengths],
            result_types=[[hal.BufferType()] * len(lengths)],
        )

    def verify_(self) -> None:
        require_entries(self, self.source_keys, self.source_offsets, self.lengths, self.results)


@op_definition
class GatherOp(IreeOp):
    """Reads from several parameters into ranges of one buffer.

    It starts once `wait_fence` is signalled, and signals `signal_fence` when it is done.
    """

    name = "io_parameters.gather"

    device = operand_def(DEVICE)
    queue_affinity = operand_def(I64)
    wait_fence = operand_def(FENCE)
    signal_fence = operand_def(FENCE)
    source_scope = opt_operand_def(BUFFER)
    source_keys = var_operand_def(BUFFER)
    source_offsets = var_operand_def(I64)
    target_buffer = operand_def(HAL_BUFFER)
    target_offsets = var_operand_def(INDEX)
    target_lengths = var_operand_def(INDEX)

    irdl_options = SEGMENTS
    traits = traits_def(Reads("source_scope", "source_keys"), Writes("target_buffer"), HasOutsideEffect())
    custom_directives = (Gathers,)
    assembly_format = f"""{_QUEUE} custom<Gathers>($source_scope, $source_keys, $source_offsets,
        $target_buffer, $target_offsets, $target_lengths, type($target_buffer)) {ATTRIBUTES}"""

    def __init__(
        self,
        queue: Queue,
        keys: Sequence[SSAValue],
        offsets: Sequence[SSAValue],
        target: SSAValue,
        target_offsets: Sequence[SSAValue],
        lengths: Sequence[SSAValue],
        *,
        scope: SSAValue | None = None,
    ) -> None:
        super().__init__(operands=[*queue, scope, keys, offsets, target, target_offsets, lengths])

    def verify_(self) -> None:
        require_entries(self, self.source_keys, self.source_offsets, self.target_offsets, self.target_lengths)


@op_definition
class ScatterOp(IreeOp):
    """Writes ranges of one buffer to several parameters.

    It starts once `wait_fence` is signalled, and signals `signal_fence` when it is done.
    """

    name = "io_parameters.scatter"

    device = operand_def(DEVICE)
    queue_affinity = operand_def(I64)
    wait_fence = operand_def(FENCE)
    signal_fence = operand_def(FENCE)
    source_buffer = operand_def(HAL_BUFFER)
    source_offsets = var_operand_def(INDEX)
    source_lengths = var_operand_def(INDEX)
    target_scope = opt_operand_def(BUFFER)
    target_keys = var_operand_def(BUFFER)
    target_offsets = var_operand_def(I64)

    irdl_options = SEGMENTS
    traits = traits_def(Reads("source_buffer", "target_scope", "target_keys"), WritesParameters())
    custom_directives = (Scatters,)
    assembly_format = f"""{_QUEUE} custom<Scatters>($source_buffer, $source_offsets, $source_lengths,
        type($source_buffer), $target_scope, $target_keys, $target_offsets) {ATTRIBUTES}"""

    def __init__(
        self,
        queue: Queue,
        source: SSAValue,
        source_offsets: Sequence[SSAValue],
        lengths: Sequence[SSAValue],
        keys: Sequence[SSAValue],
        offsets: Sequence[SSAValue],
        *,
        scope: SSAValue | None = None,
    ) -> None:
        super().__init__(operands=[*queue, source, source_offsets, lengths, scope, keys, offsets])

    def verify_(self) -> None:
        require_entries(self, self.target_keys, self.target_offsets, self.source_offsets, self.source_lengths)


IoParameters = Dialect("io_parameters", ops_of(globals()))
