"""Buffers, buffer views, and the codes that describe them."""

from xdsl.dialects.builtin import IntegerAttr, StringAttr, i32
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import operand_def, opt_prop_def, prop_def, result_def, traits_def
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from xdsl_streamhal.dialects.common.constraints import ANY_TYPE, I32, I32_ATTR, INDEX, LOADABLE, STRING
from xdsl_streamhal.dialects.common.directives import ATTRIBUTES, receiver
from xdsl_streamhal.dialects.common.effects import HasOutsideEffect, Reads, Writes
from xdsl_streamhal.dialects.common.operation import IreeOp, op_definition
from xdsl_streamhal.dialects.hal import twins
from xdsl_streamhal.dialects.hal.flags import BufferUsages, MemoryTypes
from xdsl_streamhal.dialects.hal.types import ALLOCATOR, HAL_BUFFER, element_type_code


@op_definition
class BufferSubspanOp(twins.BufferSubspan):
    """A view of a range of a buffer."""

    name = "hal.buffer.subspan"


@op_definition
class BufferLengthOp(twins.BufferLength):
    """The bytes in a buffer."""

    name = "hal.buffer.length"


@op_definition
class BufferViewCreateOp(twins.BufferViewCreate):
    """A range of a buffer with a shape, an element type and an encoding."""

    name = "hal.buffer_view.create"


@op_definition
class BufferViewAssertOp(twins.BufferViewAssert):
    """Stops the program unless a view has this shape, element type and encoding."""

    name = "hal.buffer_view.assert"


@op_definition
class BufferViewBufferOp(twins.BufferViewBuffer):
    """The range of a buffer that a view covers."""

    name = "hal.buffer_view.buffer"


@op_definition
class BufferViewElementTypeOp(twins.BufferViewCode):
    """The code of a view's element type."""

    name = "hal.buffer_view.element_type"


@op_definition
class BufferViewEncodingTypeOp(twins.BufferViewCode):
    """The code of a view's encoding."""

    name = "hal.buffer_view.encoding_type"


@op_definition
class BufferViewRankOp(twins.BufferViewRank):
    """The number of dimensions."""

    name = "hal.buffer_view.rank"


@op_definition
class BufferViewDimOp(twins.BufferViewDim):
    """The extent of a dimension."""

    name = "hal.buffer_view.dim"


@op_definition
class BufferViewTraceOp(twins.BufferViewTrace):
    """Prints views under a key."""

    name = "hal.buffer_view.trace"


@op_definition
class BufferAssertOp(IreeOp):
    """Stops the program unless a buffer is this long, and fit for this allocator and use."""

    name = "hal.buffer.assert"

    buffer = operand_def(HAL_BUFFER)
    message = prop_def(STRING)
    allocator = operand_def(ALLOCATOR)
    minimum_length = operand_def(INDEX)
    memory_types = prop_def(I32_ATTR)
    buffer_usage = prop_def(I32_ATTR)

    traits = traits_def(Reads("buffer"), HasOutsideEffect())
    custom_directives = (MemoryTypes, BufferUsages)
    assembly_format = f"""{receiver("buffer")} `message` `(` $message `)`
        `allocator` `(` $allocator `:` type($allocator) `)` `minimum_length` `(` $minimum_length `)`
        `type` `(` custom<MemoryTypes>($memory_types) `)` `usage` `(` custom<BufferUsages>($buffer_usage) `)`
        {ATTRIBUTES}"""

    def __init__(
        self,
        buffer: SSAValue,
        message: str,
        allocator: SSAValue,
        minimum_length: SSAValue,
        memory_types: int,
        buffer_usage: int,
    ) -> None:
        super().__init__(
            operands=[buffer, allocator, minimum_length],
            properties={
                "message": StringAttr(message),
                "memory_types": IntegerAttr(memory_types, i32),
                "buffer_usage": IntegerAttr(buffer_usage, i32),
            },
        )


@op_definition
class BufferLoadOp(IreeOp):
    """Reads a value. It waits for no fence."""

    name = "hal.buffer.load"

    source_buffer = operand_def(HAL_BUFFER)
    source_offset = operand_def(INDEX)
    result = result_def(LOADABLE)

    traits = traits_def(Reads("source_buffer"))
    assembly_format = f"{receiver('source_buffer')} `` `[` $source_offset `]` `:` type($result) {ATTRIBUTES}"

    def __init__(self, buffer: SSAValue, offset: SSAValue, type: Attribute) -> None:
        super().__init__(operands=[buffer, offset], result_types=[type])


@op_definition
class BufferStoreOp(IreeOp):
    """Writes a value. It waits for no fence."""

    name = "hal.buffer.store"

    value = operand_def(LOADABLE)
    target_buffer = operand_def(HAL_BUFFER)
    target_offset = operand_def(INDEX)

    traits = traits_def(Writes("target_buffer"))
    assembly_format = f"""{receiver("target_buffer")} `` `[` $target_offset `]`
        `value` `(` $value `:` type($value) `)` {ATTRIBUTES}"""

    def __init__(self, value: SSAValue, buffer: SSAValue, offset: SSAValue) -> None:
        super().__init__(operands=[value, buffer, offset])


class _Code(IreeOp):
    result = result_def(I32)

    traits = traits_def(Pure())


@op_definition
class ElementTypeOp(_Code):
    """The code of an element type."""

    name = "hal.element_type"

    type = prop_def(ANY_TYPE)

    assembly_format = "`<` $type `>` attr-dict `:` type($result)"

    def __init__(self, type: Attribute) -> None:
        super().__init__(result_types=[i32], properties={"type": type})

    def verify_(self) -> None:
        try:
            element_type_code(self.type)
        except ValueError as error:
            raise VerifyException(f"'{self.name}' op {error}") from None


@op_definition
class EncodingTypeOp(_Code):
    """The code of an encoding."""

    name = "hal.encoding_type"

    encoding = opt_prop_def()

    assembly_format = "`<` ($encoding^):(`dense_row_major`)? `>` attr-dict `:` type($result)"

    def __init__(self) -> None:
        super().__init__(result_types=[i32])


@op_definition
class MemoryTypeOp(_Code):
    """The bits of a kind of memory."""

    name = "hal.memory_type"

    type = prop_def(I32_ATTR)

    custom_directives = (MemoryTypes,)
    assembly_format = "`<` custom<MemoryTypes>($type) `>` attr-dict `:` type($result)"

    def __init__(self, bits: int) -> None:
        super().__init__(result_types=[i32], properties={"type": IntegerAttr(bits, i32)})


@op_definition
class BufferUsageOp(_Code):
    """The bits of the uses of a buffer."""

    name = "hal.buffer_usage"

    usage = prop_def(I32_ATTR)

    custom_directives = (BufferUsages,)
    assembly_format = "`<` custom<BufferUsages>($usage) `>` attr-dict `:` type($result)"

    def __init__(self, bits: int) -> None:
        super().__init__(result_types=[i32], properties={"usage": IntegerAttr(bits, i32)})
