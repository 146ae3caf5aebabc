"""`stream.file.*`: moving bytes between files and resources."""

from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import operand_def, opt_operand_def, result_def, traits_def

from xdsl_streamhal.dialects.common.arguments import MaybeSized, with_size
from xdsl_streamhal.dialects.common.constraints import I64, INDEX
from xdsl_streamhal.dialects.common.directives import ATTRIBUTES, ON, sized
from xdsl_streamhal.dialects.common.effects import AllocatesResults, Reads, Writes
from xdsl_streamhal.dialects.common.operation import op_definition
from xdsl_streamhal.dialects.common.traits import Copies, Views
from xdsl_streamhal.dialects.stream.base import AWAIT_OR_COLON, SIGNALS, PlacedOp
from xdsl_streamhal.dialects.stream.traits import CmdPhase
from xdsl_streamhal.dialects.stream.types import DEVICE_RESOURCE, FILE, TIMEPOINT, FileType, TimepointType
from xdsl_streamhal.dialects.util.types import BUFFER

_RANGES = f"{ON} {AWAIT_OR_COLON} $source `[` $source_offset `]` `,` $target `[` $target_offset `]` `,` $length"


@op_definition
class FileConstantOp(PlacedOp):
    """A file whose contents are a range of a host buffer. It waits for nothing."""

    name = "stream.file.constant"

    source = operand_def(BUFFER)
    source_size = operand_def(INDEX)
    source_offset = operand_def(INDEX)
    source_length = operand_def(INDEX)
    result = result_def(FILE)

    traits = traits_def(AllocatesResults(), Views("source", "source_offset", "source_length"))
    assembly_format = f"""{ON} $source `[` $source_offset `for` $source_length `]`
        `:` {sized("source")} `->` type($result) {ATTRIBUTES}"""

    def __init__(
        self, source: MaybeSized, offset: SSAValue, length: SSAValue, *, affinity: Attribute | None = None
    ) -> None:
        super().__init__(
            operands=[*with_size(source), offset, length], result_types=[FileType()], properties={"affinity": affinity}
        )


@op_definition
class FileReadOp(PlacedOp):
    """Copies a range of a file into a resource.

    It starts at `await_timepoint`, and is done at the result timepoint.
    """

    name = "stream.file.read"

    source = operand_def(FILE)
    source_offset = operand_def(I64)
    target = operand_def(DEVICE_RESOURCE)
    target_size = operand_def(INDEX)
    target_offset = operand_def(INDEX)
    length = operand_def(INDEX)
    await_timepoint = opt_operand_def(TIMEPOINT)
    result_timepoint = result_def(TIMEPOINT)

    traits = traits_def(
        CmdPhase(),
        Reads("source"),
        Writes("target"),
        Copies("source", "source_offset", "length", "target", "target_offset"),
    )
    assembly_format = f"{_RANGES} `:` type($source) `->` {sized('target')} {SIGNALS} {ATTRIBUTES}"

    def __init__(
        self,
        file: SSAValue,
        file_offset: SSAValue,
        target: MaybeSized,
        target_offset: SSAValue,
        length: SSAValue,
        await_timepoint: SSAValue | None = None,
        *,
        affinity: Attribute | None = None,
    ) -> None:
        super().__init__(
            operands=[file, file_offset, *with_size(target), target_offset, length, await_timepoint],
            result_types=[TimepointType()],
            properties={"affinity": affinity},
        )


@op_definition
class FileWriteOp(PlacedOp):
    """Copies a range of a resource into a file.

    It starts at `await_timepoint`, and is done at the result timepoint.
    """

    name = "stream.file.write"

    source = operand_def(DEVICE_RESOURCE)
    source_size = operand_def(INDEX)
    source_offset = operand_def(INDEX)
    target = operand_def(FILE)
    target_offset = operand_def(I64)
    length = operand_def(INDEX)
    await_timepoint = opt_operand_def(TIMEPOINT)
    result_timepoint = result_def(TIMEPOINT)

    traits = traits_def(
        CmdPhase(),
        Reads("source"),
        Writes("target"),
        Copies("source", "source_offset", "length", "target", "target_offset"),
    )
    assembly_format = f"{_RANGES} `:` {sized('source')} `->` type($target) {SIGNALS} {ATTRIBUTES}"

    def __init__(
        self,
        source: MaybeSized,
        source_offset: SSAValue,
        file: SSAValue,
        file_offset: SSAValue,
        length: SSAValue,
        await_timepoint: SSAValue | None = None,
        *,
        affinity: Attribute | None = None,
    ) -> None:
        super().__init__(
            operands=[*with_size(source), source_offset, file, file_offset, length, await_timepoint],
            result_types=[TimepointType()],
            properties={"affinity": affinity},
        )
