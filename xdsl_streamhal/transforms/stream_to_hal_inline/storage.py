"""The converted types, and the steps between their two kinds of buffer."""

from __future__ import annotations

from xdsl.builder import Builder
from xdsl.dialects.builtin import i64
from xdsl.ir import Attribute, SSAValue

from xdsl_streamhal.dialects import hal, hal_inline, stream, util
from xdsl_streamhal.transforms.building import constant

ALIGNMENT = 64


def convert_type(type_: Attribute) -> Attribute:
    if isinstance(type_, stream.ResourceType) and type_.lifetime is stream.Lifetime.EXTERNAL:
        return hal.BufferType()
    if isinstance(type_, stream.ResourceType | stream.FileType):
        return util.BufferType()
    return i64 if isinstance(type_, stream.TimepointType) else type_


def reached(builder: Builder) -> SSAValue:
    """A timepoint. All work runs when it is submitted, so each is 0."""
    return constant(builder, 0, i64)


def is_external(buffer: SSAValue) -> bool:
    return isinstance(buffer.type, hal.BufferType)


def host_storage(buffer: SSAValue, builder: Builder) -> SSAValue:
    """The `!util.buffer` that `util.buffer` ops work on."""
    return builder.insert(hal_inline.BufferStorageOp(buffer)).storage if is_external(buffer) else buffer


def hal_buffer(buffer: SSAValue, size: SSAValue, builder: Builder) -> SSAValue:
    """The `!hal.buffer` that buffer views are made of."""
    return (
        buffer
        if is_external(buffer)
        else builder.insert(hal_inline.BufferWrapOp(buffer, constant(builder, 0), size)).result
    )


def like(result: SSAValue, buffer: SSAValue, size: SSAValue, builder: Builder) -> SSAValue:
    """The buffer in the kind that `result` has."""
    return hal_buffer(buffer, size, builder) if is_external(result) else host_storage(buffer, builder)


def allocate(result: SSAValue, size: SSAValue, builder: Builder) -> tuple[SSAValue, SSAValue]:
    """New memory, in the kind that `result` has and as host storage."""
    allocation = builder.insert(hal_inline.BufferAllocateOp(constant(builder, ALIGNMENT), size))
    return allocation.result if is_external(result) else allocation.storage, allocation.storage
