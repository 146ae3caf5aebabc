"""As what the program reads a range of bytes. From the async phase on, only the kernels still say that."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import IntegerType, MemRefType, NoneAttr, TensorType
from xdsl.ir import Attribute, BlockArgument, Operation, OpResult, SSAValue

from xdsl_streamhal.analysis.resources.boundary import users_through_calls
from xdsl_streamhal.analysis.resources.calls import Dispatch, kernel_operands, passed_values
from xdsl_streamhal.analysis.resources.memory_flow import MemoryFlow, Step, stays_in_call
from xdsl_streamhal.analysis.resources.stock_ops import trait_of
from xdsl_streamhal.analysis.resources.uses import has_memory
from xdsl_streamhal.dialects import hal, hal_inline, stream, util
from xdsl_streamhal.dialects.common.element_codes import name_of
from xdsl_streamhal.dialects.common.traits import Views
from xdsl_streamhal.dialects.iree_tensor_ext import DispatchTensorType
from xdsl_streamhal.upstream.constants import constant_integer

_ARITHMETIC = {
    "arith.addi": operator.add,
    "arith.muli": operator.mul,
    "arith.ori": operator.or_,
    "arith.shli": lambda value, count: value << count % 64,
}
_CASTS = ("arith.extui", "arith.index_castui", "arith.extsi", "arith.index_cast", "util.assume.int")
_MAX_DEPTH = 16


class TypedView(NamedTuple):
    element: str
    is_encoded: bool
    """The bytes are taken to be in a layout that a back end chose."""
    op: Operation
    is_certain: bool = True
    """Otherwise the view may be of neighbouring bytes."""


class _Place(NamedTuple):
    value: SSAValue
    call: Operation | None
    part: range | None
    """Where in the value the bytes lie, if that is known."""
    is_alone: bool
    """The value holds nothing else."""
    is_reused: bool = False
    """The memory may hold something else at another time."""


def view_of_type(type_: Attribute, op: Operation) -> TypedView:
    type_ = _shaped(type_)
    element = type_.element_type if isinstance(type_, TensorType | MemRefType) else type_
    return TypedView(str(element), isinstance(type_, TensorType) and _is_encoding(type_.encoding), op)


def _shaped(type_: Attribute) -> Attribute:
    return type_.bound_type if isinstance(type_, DispatchTensorType) else type_


def _is_encoding(encoding: Attribute) -> bool:
    plain = ("#iree_encoding.identity", "#iree_encoding.layout<[#iree_encoding.identity]>")
    return not isinstance(encoding, NoneAttr) and encoding.name.startswith("iree_") and str(encoding) not in plain


def typed_views(flow: MemoryFlow, value: SSAValue, part: range, is_alone: bool = False) -> list[TypedView]:
    """Each way in which that part of a buffer may be read. If it `is_alone`, the buffer holds nothing else."""
    pending = [_Place(each, None, part, is_alone) for each in _names_of(value)]
    parts = {(each.value, each.call): each.part for each in pending}
    views: list[TypedView] = []
    while pending:
        place = pending.pop()
        views += _views_at(place)
        for onward in _places_after(flow, place):
            key = onward.value, onward.call
            if key not in parts or parts[key] not in (None, onward.part):
                # A value that is reached at two offsets, as in a loop, is followed once more, at any offset.
                parts[key] = None if key in parts else onward.part
                pending.append(onward._replace(part=parts[key]))
    return views


def _places_after(flow: MemoryFlow, place: _Place) -> Iterator[_Place]:
    for use in () if _is_typed(place.value) else place.value.uses:
        for step in flow.steps(use, place.call) or ():
            if (part := _part_after(step, place)) is not None and not part:
                continue
            call = step.call or (place.call if stays_in_call(use) else None)
            if step.is_copy and step.call is None and step.value.owner is not use.operation:
                yield from (_Place(each, call, part, False, True) for each in _names_of(step.value))
            else:
                yield place._replace(value=step.value, call=call, part=part)


def _names_of(buffer: SSAValue) -> Sequence[SSAValue]:
    """The first names of the memory that is written as `buffer`. Lowered code has two: for the HAL, and as storage."""
    owner = buffer.block.parent_op() if isinstance(buffer, BlockArgument) else buffer.owner
    if isinstance(buffer, BlockArgument) and isinstance(owner, stream.CmdExecuteOp):
        return _names_of(owner.operands[buffer.index])
    if isinstance(owner, hal_inline.BufferWrapOp) and constant_integer(owner.offset) == 0:
        return _names_of(owner.source)
    if isinstance(owner, hal_inline.BufferStorageOp):
        return _names_of(owner.buffer)
    return owner.results if isinstance(owner, hal_inline.BufferAllocateOp) else [buffer]


def _is_typed(value: SSAValue) -> bool:
    """Whether the value lays a shaped type over bytes."""
    if isinstance(value.owner, hal.InterfaceBindingSubspanOp):
        return True
    views = trait_of(value.op, Views) if isinstance(value, OpResult) else None
    return bool(views and views.offset) and isinstance(value.type, DispatchTensorType | MemRefType | TensorType)


def _views_at(place: _Place) -> Iterator[TypedView]:
    start = place.part.start if place.part else None
    for type_, op in _types_at(place):
        view, size = view_of_type(type_, op), _byte_size(type_)
        if start is None or size is None or start < size:
            is_certain = place.is_alone or start == 0 or (start is not None and size is not None)
            is_encoded = view.is_encoded and is_certain and not place.is_reused
            yield view._replace(is_encoded=is_encoded, is_certain=is_certain)
    for op in (use.operation for use in place.value.uses):
        if (
            isinstance(op, hal.BufferViewCreateOp | hal_inline.BufferViewCreateOp)
            and (code := constant_integer(op.element_type)) is not None
        ):
            offset = _integer(op.source_offset, place.call)
            yield TypedView(name_of(code), False, op, place.is_alone or (start is not None and start == offset))
        elif isinstance(op, stream.AsyncLoadOp | stream.ResourceLoadOp | util.BufferLoadOp):
            offset = _integer(op.source_offset, place.call)
            if place.part is None or offset is None or offset in place.part:
                is_certain = place.is_alone or None not in (start, offset)
                yield view_of_type(op.results[0].type, op)._replace(is_certain=is_certain)


def _types_at(place: _Place) -> Iterator[tuple[Attribute, Operation]]:
    """The shaped types that are laid over the value from its first byte on."""
    value = place.value
    if isinstance(value, OpResult) and _is_typed(value):
        yield value.type, value.op
        for user in users_through_calls(value, lambda view: view.op.name == "memref.subview"):
            if user.name == "bufferization.to_tensor":
                yield user.results[0].type, value.op
    for use in value.uses:
        if use.index == 0 and (encoding := use.operation.properties.get("source_encoding")) is not None:
            yield encoding, use.operation


def _byte_size(type_: Attribute) -> int | None:
    shaped = _shaped(type_)
    if not isinstance(shaped, TensorType | MemRefType) or not shaped.has_static_shape():
        return None
    bits = getattr(shaped.element_type, "bitwidth", None)
    return bits and -(-shaped.element_count() * bits // 8)


def _part_after(step: Step, place: _Place) -> range | None:
    offset, length, target = (_integer(each, place.call) for each in (step.offset, step.length, step.target_offset))
    skipped = _integer(step.inner_offset, step.call)
    if place.part is None or offset is None or target is None or skipped is None:
        return None
    start, stop = max(place.part.start - offset - skipped, 0), place.part.stop - offset
    return range(start + target, (stop if length is None else min(stop, length)) - skipped + target)


def _integer(value: SSAValue | int | None, call: Operation | None, depth: int = 0) -> int | None:
    """An offset as IREE passes it to a kernel: a constant, maybe in two halves."""
    if not isinstance(value, SSAValue):
        return value
    if isinstance(value, BlockArgument):
        return _integer(passed_values(call).get(value), None, depth) if call else None
    assert isinstance(value, OpResult)
    op = value.op
    if isinstance(op, hal.InterfaceConstantLoadOp) and isinstance(call, Dispatch):
        constants, ordinal = [each for each in kernel_operands(call) if not has_memory(each)], op.ordinal.value.data
        return _integer(constants[ordinal], None, depth) if ordinal < len(constants) else None
    if depth < _MAX_DEPTH and op.name in _CASTS:
        number, type_ = _integer(op.operands[value.index], call, depth + 1), op.operands[value.index].type
        return number % (1 << type_.bitwidth) if number and isinstance(type_, IntegerType) else number
    if depth < _MAX_DEPTH and op.name in _ARITHMETIC:
        left, right = (_integer(each, call, depth + 1) for each in op.operands)
        return None if left is None or right is None else _ARITHMETIC[op.name](left, right)
    return 0 if isinstance(op, util.BufferStorageOp) else constant_integer(value)
