"""Ops that `hal` and `hal_inline` both have, with the same operands and syntax."""

from collections.abc import Sequence

from xdsl.dialects.builtin import IndexType, StringAttr
from xdsl.ir import SSAValue
from xdsl.irdl import VerificationContext, operand_def, opt_prop_def, prop_def, result_def, traits_def, var_operand_def
from xdsl.traits import Pure

from xdsl_streamhal.dialects.common.attributes import type_of
from xdsl_streamhal.dialects.common.constraints import I1, I32, INDEX, INDEX_ATTR, STRING
from xdsl_streamhal.dialects.common.directives import ATTRIBUTES, receiver
from xdsl_streamhal.dialects.common.effects import HasOutsideEffect, Reads
from xdsl_streamhal.dialects.common.operation import IreeOp, index_attr
from xdsl_streamhal.dialects.common.traits import SizedBy, Views
from xdsl_streamhal.dialects.hal.types import BUFFER_VIEW, HAL_BUFFER, BufferType, BufferViewType

_VIEW_METADATA = "`shape` `(` `[` $shape `]` `)` `type` `(` $element_type `)` `encoding` `(` $encoding_type `)`"
QUERY = f"`key` `(` $category `:` `` `:` $key `)` `:` type($ok) `,` type($value) (`=` $default_value^)? {ATTRIBUTES}"


class BufferSubspan(IreeOp):
    source_buffer = operand_def(HAL_BUFFER)
    source_offset = operand_def(INDEX)
    length = operand_def(INDEX)
    result = result_def(HAL_BUFFER)

    traits = traits_def(Pure(), SizedBy("length"), Views("source_buffer", "source_offset", "length"))
    assembly_format = (
        f"{receiver('source_buffer')} `` `[` $source_offset `,` $length `]` `:` type($result) {ATTRIBUTES}"
    )

    def __init__(self, source_buffer: SSAValue, source_offset: SSAValue, length: SSAValue) -> None:
        super().__init__(operands=[source_buffer, source_offset, length], result_types=[BufferType()])


class BufferLength(IreeOp):
    buffer = operand_def(HAL_BUFFER)
    result = result_def(INDEX)

    traits = traits_def(Pure())
    assembly_format = f"{receiver('buffer')} `:` type($result) {ATTRIBUTES}"

    def __init__(self, buffer: SSAValue) -> None:
        super().__init__(operands=[buffer], result_types=[IndexType()])


class BufferViewCreate(IreeOp):
    source_buffer = operand_def(HAL_BUFFER)
    source_offset = operand_def(INDEX)
    source_length = operand_def(INDEX)
    element_type = operand_def(I32)
    encoding_type = operand_def(I32)
    shape = var_operand_def(INDEX)
    result = result_def(BUFFER_VIEW)

    traits = traits_def(Pure(), Views("source_buffer", "source_offset", "source_length"))
    assembly_format = f"""`buffer` `(` $source_buffer `:` type($source_buffer) `)`
        `` `[` $source_offset `,` $source_length `]` {_VIEW_METADATA} `:` type($result) {ATTRIBUTES}"""

    def __init__(
        self,
        source_buffer: SSAValue,
        source_offset: SSAValue,
        source_length: SSAValue,
        element_type: SSAValue,
        encoding_type: SSAValue,
        shape: Sequence[SSAValue],
    ) -> None:
        operands = [source_buffer, source_offset, source_length, element_type, encoding_type, shape]
        super().__init__(operands=operands, result_types=[BufferViewType()])


class BufferViewAssert(IreeOp):
    buffer_view = operand_def(BUFFER_VIEW)
    message = prop_def(STRING)
    element_type = operand_def(I32)
    encoding_type = operand_def(I32)
    shape = var_operand_def(INDEX)

    traits = traits_def(Reads("buffer_view"), HasOutsideEffect())
    assembly_format = f"{receiver('buffer_view')} `message` `(` $message `)` {_VIEW_METADATA} {ATTRIBUTES}"

    def __init__(
        self,
        buffer_view: SSAValue,
        message: str,
        element_type: SSAValue,
        encoding_type: SSAValue,
        shape: Sequence[SSAValue],
    ) -> None:
        operands = [buffer_view, element_type, encoding_type, shape]
        super().__init__(operands=operands, properties={"message": StringAttr(message)})


class _ViewQuery(IreeOp):
    buffer_view = operand_def(BUFFER_VIEW)

    traits = traits_def(Pure())
    assembly_format = f"{receiver('buffer_view')} `:` type($result) {ATTRIBUTES}"

    def __init__(self, buffer_view: SSAValue) -> None:
        ((_, result),) = self.get_irdl_definition().results
        super().__init__(operands=[buffer_view], result_types=result.constr.infer(VerificationContext(), length=1))


class BufferViewBuffer(_ViewQuery):
    result = result_def(HAL_BUFFER)

    traits = traits_def(Views("buffer_view"))


class BufferViewCode(_ViewQuery):
    result = result_def(I32)


class BufferViewRank(_ViewQuery):
    result = result_def(INDEX)


class BufferViewDim(IreeOp):
    buffer_view = operand_def(BUFFER_VIEW)
    index = prop_def(INDEX_ATTR)
    result = result_def(INDEX)

    traits = traits_def(Pure())
    assembly_format = f"{receiver('buffer_view')} `` `[` $index `]` `:` type($result) {ATTRIBUTES}"

    def __init__(self, buffer_view: SSAValue, index: int) -> None:
        super().__init__(operands=[buffer_view], result_types=[IndexType()], properties={"index": index_attr(index)})

    def verify_(self) -> None:
        self.require(self.index.value.data >= 0, "needs a dimension that is not negative")


class BufferViewTrace(IreeOp):
    key = prop_def(STRING)
    operands_ = var_operand_def(BUFFER_VIEW)

    traits = traits_def(Reads("operands_"), HasOutsideEffect())
    assembly_format = f"$key `=` $operands_ `:` type($operands_) {ATTRIBUTES}"

    def __init__(self, key: str | StringAttr, views: Sequence[SSAValue]) -> None:
        super().__init__(operands=[views], properties={"key": StringAttr(key) if isinstance(key, str) else key})


class DeviceQuery(IreeOp):
    category = prop_def(STRING)
    key = prop_def(STRING)
    default_value = opt_prop_def()
    ok = result_def(I1)
    value = result_def()

    traits = traits_def(Pure())

    def verify_(self) -> None:
        if self.default_value is not None:
            self.require(type_of(self.default_value) == self.value.type, f"needs a default of type {self.value.type}")
