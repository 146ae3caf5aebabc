"""`stream.file.*`: moving bytes between files and resources."""

from xdsl.irdl import operand_def, opt_operand_def, result_def, traits_def

from xdsl_streamhal.dialects.common.constraints import I64, INDEX
from xdsl_streamhal.dialects.common.directives import ATTRIBUTES, ON, sized
from xdsl_streamhal.dialects.common.operation import op_definition
from xdsl_streamhal.dialects.common.traits import AllocatesResults
from xdsl_streamhal.dialects.stream.base import AWAIT_OR_COLON, SIGNALS, PlacedOp
from xdsl_streamhal.dialects.stream.traits import CmdPhase
from xdsl_streamhal.dialects.stream.types import DEVICE_RESOURCE, FILE, TIMEPOINT
from xdsl_streamhal.dialects.util.types import BUFFER

_RANGES = f"{ON} {AWAIT_OR_COLON} $source `[` $source_offset `]` `,` $target `[` $target_offset `]` `,` $length"


@op_definition
class FileConstantOp(PlacedOp):
    """A file whose contents are a range of a host buffer."""

    name = "stream.file.constant"

    source = operand_def(BUFFER)
    source_size = operand_def(INDEX)
    source_offset = operand_def(INDEX)
    source_length = operand_def(INDEX)
    result = result_def(FILE)

    traits = traits_def(AllocatesResults())
    assembly_format = f"""{ON} $source `[` $source_offset `for` $source_length `]`
        `:` {sized("source")} `->` type($result) {ATTRIBUTES}"""


@op_definition
class FileReadOp(PlacedOp):
    """Copies a range of a file into a resource."""

    name = "stream.file.read"

    source = operand_def(FILE)
    source_offset = operand_def(I64)
    target = operand_def(DEVICE_RESOURCE)
    target_size = operand_def(INDEX)
    target_offset = operand_def(INDEX)
    length = operand_def(INDEX)
    await_timepoint = opt_operand_def(TIMEPOINT)
    result_timepoint = result_def(TIMEPOINT)

    traits = traits_def(CmdPhase())
    assembly_format = f"{_RANGES} `:` type($source) `->` {sized('target')} {SIGNALS} {ATTRIBUTES}"


@op_definition
class FileWriteOp(PlacedOp):
    """Copies a range of a resource into a file."""

    name = "stream.file.write"

    source = operand_def(DEVICE_RESOURCE)
    source_size = operand_def(INDEX)
    source_offset = operand_def(INDEX)
    target = operand_def(FILE)
    target_offset = operand_def(I64)
    length = operand_def(INDEX)
    await_timepoint = opt_operand_def(TIMEPOINT)
    result_timepoint = result_def(TIMEPOINT)

    traits = traits_def(CmdPhase())
    assembly_format = f"{_RANGES} `:` {sized('source')} `->` type($target) {SIGNALS} {ATTRIBUTES}"
