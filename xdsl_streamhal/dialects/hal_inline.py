"""IREE's `hal_inline` dialect: buffers and buffer views in host memory, with no devices and no waiting."""

from xdsl.dialects.builtin import StringAttr, i1
from xdsl.ir import Attribute, Dialect, SSAValue
from xdsl.irdl import IRDLOperation, operand_def, result_def, traits_def
from xdsl.irdl.declarative_assembly_format import OperandVariable, ParsingState
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from xdsl_streamhal.dialects import hal, util
from xdsl_streamhal.dialects.common.constraints import INDEX
from xdsl_streamhal.dialects.common.directives import ATTRIBUTES, Directive, receiver, same_operand, sized
from xdsl_streamhal.dialects.common.effects import AllocatesResults, Reads
from xdsl_streamhal.dialects.common.operation import IreeOp, op_definition, ops_of
from xdsl_streamhal.dialects.common.phrases import read, write
from xdsl_streamhal.dialects.common.traits import Copies, FoldedBy, SizedBy, Views
from xdsl_streamhal.dialects.hal import twins
from xdsl_streamhal.dialects.hal.types import HAL_BUFFER
from xdsl_streamhal.dialects.util.types import BUFFER

_SOURCE_RANGE = "`source` `(` $source `:` type($source) `)` `` `[` $offset `,` $length `]`"

_BUFFER = hal.BufferType()


class _InlineOp(IreeOp):
    traits = traits_def(FoldedBy("hal_inline_folding"))


@op_definition
class BufferAllocateOp(_InlineOp):
    """A new buffer, and its storage."""

    name = "hal_inline.buffer.allocate"

    minimum_alignment = operand_def(INDEX)
    allocation_size = operand_def(INDEX)
    result = result_def(HAL_BUFFER)
    storage = result_def(BUFFER)

    traits = traits_def(AllocatesResults(), SizedBy("allocation_size"))
    assembly_format = f"""`alignment` `(` $minimum_alignment `)`
        `:` {sized("result", "allocation_size")} `in` type($storage) {ATTRIBUTES}"""

    def __init__(self, minimum_alignment: SSAValue, allocation_size: SSAValue) -> None:
        super().__init__(operands=[minimum_alignment, allocation_size], result_types=[_BUFFER, util.HOST_BUFFER])


class RepeatedLength(Directive):
    """`{%length}`, which says again an operand that was already given."""

    length: OperandVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        (length,) = read(parser, "{%}")
        if not any(same_operand(length, given) for given in state.operands[self.length.index] or ()):
            parser.raise_error("the size must be the length of the source range", length.span)

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        write(printer, "{%}", self.length.get(op))


@op_definition
class BufferAllocateInitializedOp(_InlineOp):
    """A new buffer with a copy of a range, and its storage."""

    name = "hal_inline.buffer.allocate.initialized"

    minimum_alignment = operand_def(INDEX)
    source = operand_def(BUFFER)
    offset = operand_def(INDEX)
    length = operand_def(INDEX)
    result = result_def(HAL_BUFFER)
    storage = result_def(BUFFER)

    traits = traits_def(AllocatesResults(), Reads("source"), Copies("source", "offset", "length"), SizedBy("length"))
    custom_directives = (RepeatedLength,)
    assembly_format = f"""{_SOURCE_RANGE} `alignment` `(` $minimum_alignment `)`
        `:` type($result) `` custom<RepeatedLength>(ref($length)) `in` type($storage) {ATTRIBUTES}"""

    def __init__(self, minimum_alignment: SSAValue, source: SSAValue, offset: SSAValue, length: SSAValue) -> None:
        super().__init__(operands=[minimum_alignment, source, offset, length], result_types=[_BUFFER, util.HOST_BUFFER])


@op_definition
class BufferWrapOp(_InlineOp):
    """A buffer that shares a range of host storage."""

    name = "hal_inline.buffer.wrap"

    source = operand_def(BUFFER)
    offset = operand_def(INDEX)
    length = operand_def(INDEX)
    result = result_def(HAL_BUFFER)

    traits = traits_def(AllocatesResults(), SizedBy("length"), Views("source", "offset", "length"))
    assembly_format = f"{_SOURCE_RANGE} `:` type($result) {ATTRIBUTES}"

    def __init__(self, source: SSAValue, offset: SSAValue, length: SSAValue) -> None:
        super().__init__(operands=[source, offset, length], result_types=[_BUFFER])


@op_definition
class BufferStorageOp(_InlineOp):
    """The host storage that a buffer covers."""

    name = "hal_inline.buffer.storage"

    buffer = operand_def(HAL_BUFFER)
    storage = result_def(BUFFER)

    traits = traits_def(Pure(), SizedBy("buffer"), Views("buffer"))
    assembly_format = f"{receiver('buffer')} `:` type($storage) {ATTRIBUTES}"

    def __init__(self, buffer: SSAValue) -> None:
        super().__init__(operands=[buffer], result_types=[util.HOST_BUFFER])


@op_definition
class BufferSubspanOp(twins.BufferSubspan, _InlineOp):
    """A view of a range of a buffer."""

    name = "hal_inline.buffer.subspan"


@op_definition
class BufferLengthOp(twins.BufferLength, _InlineOp):
    """The bytes in a buffer."""

    name = "hal_inline.buffer.length"


@op_definition
class BufferViewCreateOp(twins.BufferViewCreate, _InlineOp):
    """A range of a buffer with a shape, an element type and an encoding."""

    name = "hal_inline.buffer_view.create"


@op_definition
class BufferViewAssertOp(twins.BufferViewAssert, _InlineOp):
    """Stops the program unless a view has this shape, element type and encoding."""

    name = "hal_inline.buffer_view.assert"


@op_definition
class BufferViewBufferOp(twins.BufferViewBuffer, _InlineOp):
    """The range of a buffer that a view covers."""

    name = "hal_inline.buffer_view.buffer"


@op_definition
class BufferViewElementTypeOp(twins.BufferViewCode, _InlineOp):
    """The code of a view's element type."""

    name = "hal_inline.buffer_view.element_type"


@op_definition
class BufferViewEncodingTypeOp(twins.BufferViewCode, _InlineOp):
    """The code of a view's encoding."""

    name = "hal_inline.buffer_view.encoding_type"


@op_definition
class BufferViewRankOp(twins.BufferViewRank, _InlineOp):
    """The number of dimensions."""

    name = "hal_inline.buffer_view.rank"


@op_definition
class BufferViewDimOp(twins.BufferViewDim, _InlineOp):
    """The extent of a dimension."""

    name = "hal_inline.buffer_view.dim"


@op_definition
class BufferViewTraceOp(twins.BufferViewTrace, _InlineOp):
    """Prints views under a key."""

    name = "hal_inline.buffer_view.trace"


@op_definition
class DeviceQueryOp(twins.DeviceQuery, _InlineOp):
    """Whether the host knows a key, and its value or else the default."""

    name = "hal_inline.device.query"

    assembly_format = twins.QUERY

    def __init__(self, category: str, key: str, type: Attribute, default: Attribute | None = None) -> None:
        super().__init__(
            result_types=[i1, type],
            properties={"category": StringAttr(category), "key": StringAttr(key), "default_value": default},
        )


HalInline = Dialect("hal_inline", ops_of(globals()))
