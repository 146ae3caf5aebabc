"""Ops on host byte buffers. Each buffer operand is followed by its size, and ranges are in bytes."""

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ArrayAttr,
    DictionaryAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    SymbolRefAttr,
    UnitAttr,
    i1,
    i8,
)
from xdsl.ir import Attribute, SSAValue, TypeAttribute
from xdsl.irdl import operand_def, opt_prop_def, prop_def, result_def, traits_def
from xdsl.traits import Pure

from xdsl_streamhal.dialects.common.constraints import I1, I64, INDEX, INDEX_ATTR, PRIMITIVE, STRING
from xdsl_streamhal.dialects.common.directives import ATTRIBUTES, OptionalString, sized
from xdsl_streamhal.dialects.common.effects import AllocatesResults, Frees, Reads, Writes
from xdsl_streamhal.dialects.common.operation import index_attr, op_definition
from xdsl_streamhal.dialects.common.traits import Copies, SharesConstant, SizedBy, TiedTo, Views
from xdsl_streamhal.dialects.util.base import UtilOp
from xdsl_streamhal.dialects.util.types import BUFFER, BufferType

# Made once, since a lowering needs them for most of its ops.
HOST_BUFFER, _INDEX, _BYTES = BufferType(), IndexType(), MemRefType(i8, [DYNAMIC_INDEX])


@op_definition
class BufferConstantOp(UtilOp):
    """A read-only buffer with the bytes of an attribute."""

    name = "util.buffer.constant"

    name_ = opt_prop_def(STRING, prop_name="name")
    value = prop_def()
    alignment = opt_prop_def(INDEX_ATTR)
    mime_type = opt_prop_def(STRING)
    result = result_def(BUFFER)

    traits = traits_def(Pure(), SharesConstant())
    custom_directives = (OptionalString,)
    assembly_format = "custom<OptionalString>($name) attr-dict `:` type($result) `=` $value"

    def __init__(self, value: Attribute, alignment: int | None = None) -> None:
        super().__init__(result_types=[HOST_BUFFER], properties={"value": value, "alignment": index_attr(alignment)})

    def verify_(self) -> None:
        _require_alignment(self, self.alignment)
        has_bytes = not isinstance(self.value, ArrayAttr | DictionaryAttr | SymbolRefAttr | UnitAttr | TypeAttribute)
        self.require(has_bytes, "needs a value that can be serialized to bytes")


def _require_alignment(op: UtilOp, alignment: IntegerAttr | None) -> None:
    if alignment is not None:
        size = alignment.value.data
        op.require(size > 0 and not size & (size - 1), f"has the alignment {size}, which is not a power of two")


@op_definition
class BufferAllocOp(UtilOp):
    """A new buffer with undefined contents."""

    name = "util.buffer.alloc"

    storage_size = operand_def(INDEX)
    alignment = opt_prop_def(INDEX_ATTR)
    result = result_def(BUFFER)

    traits = traits_def(AllocatesResults(), SizedBy("storage_size"))
    assembly_format = f"`uninitialized` attr-dict `:` {sized('result', 'storage_size')}"

    def __init__(self, storage_size: SSAValue, alignment: int | None = None) -> None:
        properties = {"alignment": index_attr(alignment)}
        super().__init__(operands=[storage_size], result_types=[HOST_BUFFER], properties=properties)

    def verify_(self) -> None:
        _require_alignment(self, self.alignment)


@op_definition
class BufferDeallocOp(UtilOp):
    """Frees a buffer."""

    name = "util.buffer.dealloc"

    operand = operand_def(BUFFER)
    operand_size = operand_def(INDEX)

    traits = traits_def(Frees("operand"))
    assembly_format = f"$operand `:` {sized('operand')} {ATTRIBUTES}"

    def __init__(self, operand: SSAValue, operand_size: SSAValue) -> None:
        super().__init__(operands=[operand, operand_size])


class _Subrange(UtilOp):
    source = operand_def(BUFFER)
    source_size = operand_def(INDEX)
    source_offset = operand_def(INDEX)
    result_size = operand_def(INDEX)
    result = result_def(BUFFER)

    def __init__(self, source: SSAValue, source_size: SSAValue, source_offset: SSAValue, result_size: SSAValue) -> None:
        super().__init__(operands=[source, source_size, source_offset, result_size], result_types=[HOST_BUFFER])


@op_definition
class BufferSliceOp(_Subrange):
    """A copy of a range."""

    name = "util.buffer.slice"

    alignment = opt_prop_def(INDEX_ATTR)

    traits = traits_def(
        AllocatesResults(), Reads("source"), Copies("source", "source_offset", "result_size"), SizedBy("result_size")
    )
    assembly_format = f"$source `[` $source_offset `]` attr-dict `:` {sized('source')} `->` {sized('result')}"

    def verify_(self) -> None:
        _require_alignment(self, self.alignment)


@op_definition
class BufferSubspanOp(_Subrange):
    """A view of a range."""

    name = "util.buffer.subspan"

    traits = traits_def(
        Pure(), TiedTo("source"), SizedBy("result_size"), Views("source", "source_offset", "result_size")
    )
    assembly_format = f"$source `[` $source_offset `]` `:` {sized('source')} `->` {sized('result')} {ATTRIBUTES}"


@op_definition
class BufferSizeOp(UtilOp):
    """The length of a buffer."""

    name = "util.buffer.size"

    operand = operand_def(BUFFER)
    result = result_def(INDEX)

    traits = traits_def(Pure())
    assembly_format = f"$operand `:` type($operand) {ATTRIBUTES}"

    def __init__(self, operand: SSAValue) -> None:
        super().__init__(operands=[operand], result_types=[_INDEX])


@op_definition
class BufferStorageOp(UtilOp):
    """The memref that holds a buffer, and the buffer's offset in it."""

    name = "util.buffer.storage"

    operand = operand_def(BUFFER)
    operand_size = operand_def(INDEX)
    result = result_def(MemRefType)
    offset = result_def(INDEX)

    traits = traits_def(Pure(), Views("operand"))
    assembly_format = f"$operand `:` {sized('operand')} `->` `(` type($result) `,` type($offset) `)` {ATTRIBUTES}"

    def __init__(self, operand: SSAValue, operand_size: SSAValue, result_type: Attribute = _BYTES) -> None:
        super().__init__(operands=[operand, operand_size], result_types=[result_type, _INDEX])


@op_definition
class BufferCopyOp(UtilOp):
    """Copies a range. The host does it at once."""

    name = "util.buffer.copy"

    source = operand_def(BUFFER)
    source_size = operand_def(INDEX)
    source_offset = operand_def(INDEX)
    target = operand_def(BUFFER)
    target_size = operand_def(INDEX)
    target_offset = operand_def(INDEX)
    length = operand_def(INDEX)

    traits = traits_def(
        Reads("source"), Writes("target"), Copies("source", "source_offset", "length", "target", "target_offset")
    )
    assembly_format = f"""$source `[` $source_offset `]` `,` $target `[` $target_offset `]` `,` $length
        `:` {sized("source")} `->` {sized("target")} {ATTRIBUTES}"""

    def __init__(
        self,
        source: SSAValue,
        source_size: SSAValue,
        source_offset: SSAValue,
        target: SSAValue,
        target_size: SSAValue,
        target_offset: SSAValue,
        length: SSAValue,
    ) -> None:
        super().__init__(operands=[source, source_size, source_offset, target, target_size, target_offset, length])


@op_definition
class BufferCompareOp(UtilOp):
    """Whether two ranges hold the same bytes."""

    name = "util.buffer.compare"

    lhs = operand_def(BUFFER)
    lhs_size = operand_def(INDEX)
    lhs_offset = operand_def(INDEX)
    rhs = operand_def(BUFFER)
    rhs_size = operand_def(INDEX)
    rhs_offset = operand_def(INDEX)
    length = operand_def(INDEX)
    result = result_def(I1)

    traits = traits_def(Reads("lhs", "rhs"))
    assembly_format = f"""$lhs `[` $lhs_offset `]` `,` $rhs `[` $rhs_offset `]` `,` $length
        `:` {sized("lhs")} `,` {sized("rhs")} {ATTRIBUTES}"""

    def __init__(
        self,
        lhs: SSAValue,
        lhs_size: SSAValue,
        lhs_offset: SSAValue,
        rhs: SSAValue,
        rhs_size: SSAValue,
        rhs_offset: SSAValue,
        length: SSAValue,
    ) -> None:
        super().__init__(operands=[lhs, lhs_size, lhs_offset, rhs, rhs_size, rhs_offset, length], result_types=[i1])


@op_definition
class BufferFillOp(UtilOp):
    """Repeats the bytes of a scalar over a range. The host does it at once."""

    name = "util.buffer.fill"

    pattern = operand_def(PRIMITIVE)
    target = operand_def(BUFFER)
    target_size = operand_def(INDEX)
    target_offset = operand_def(INDEX)
    length = operand_def(INDEX)

    traits = traits_def(Writes("target"))
    assembly_format = f"""$pattern `,` $target `[` $target_offset `for` $length `]`
        `:` type($pattern) `->` {sized("target")} {ATTRIBUTES}"""

    def __init__(
        self, pattern: SSAValue, target: SSAValue, target_size: SSAValue, target_offset: SSAValue, length: SSAValue
    ) -> None:
        super().__init__(operands=[pattern, target, target_size, target_offset, length])


class _ReadsRange(UtilOp):
    source = operand_def(BUFFER)
    source_size = operand_def(INDEX)
    source_offset = operand_def(INDEX)
    length = operand_def(INDEX)

    traits = traits_def(Reads("source"))
    assembly_format = f"""$source `[` $source_offset `for` $length `]`
        `:` {sized("source")} `->` type($result) {ATTRIBUTES}"""

    def __init__(
        self, source: SSAValue, source_size: SSAValue, source_offset: SSAValue, length: SSAValue, result_type: Attribute
    ) -> None:
        super().__init__(operands=[source, source_size, source_offset, length], result_types=[result_type])


@op_definition
class BufferLoadOp(_ReadsRange):
    """Reads a scalar. The host does it at once."""

    name = "util.buffer.load"

    result = result_def(PRIMITIVE)


@op_definition
class BufferHashOp(_ReadsRange):
    """The SipHash-2-4 of a range."""

    name = "util.buffer.hash"

    result = result_def(I64)


@op_definition
class BufferStoreOp(UtilOp):
    """Writes a scalar. The host does it at once."""

    name = "util.buffer.store"

    source = operand_def(PRIMITIVE)
    target = operand_def(BUFFER)
    target_size = operand_def(INDEX)
    target_offset = operand_def(INDEX)
    length = operand_def(INDEX)

    traits = traits_def(Writes("target"))
    assembly_format = f"""$source `,` $target `[` $target_offset `for` $length `]`
        `:` type($source) `->` {sized("target")} {ATTRIBUTES}"""

    def __init__(
        self, source: SSAValue, target: SSAValue, target_size: SSAValue, target_offset: SSAValue, length: SSAValue
    ) -> None:
        super().__init__(operands=[source, target, target_size, target_offset, length])
