"""What a kernel takes when it runs on its own: its arguments, or else its bindings and then its constants."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, i8, i32
from xdsl.ir import Attribute, Operation, SSAValue

from xdsl_streamhal.analysis.resources.uses import is_only_read
from xdsl_streamhal.analysis.symbols import function_around
from xdsl_streamhal.data.elements import element_of
from xdsl_streamhal.dialects import hal
from xdsl_streamhal.upstream.constants import constant_integer
from xdsl_streamhal.upstream.syntax import element_type_of, shape_of


class KernelArgument(NamedTuple):
    name: str
    type: Attribute
    values: Sequence[SSAValue]
    """The block argument, or the results of the ops that ask for it."""
    is_flat: bool = False
    """The kernel views the binding in several ways. Any other binding's argument is the one view itself."""
    least_length: int | None = None
    """Of a flat binding, if its views are static."""

    @property
    def is_only_read(self) -> bool:
        return all(map(is_only_read, self.values))


def kernel_arguments(function: Operation) -> list[KernelArgument]:
    if declared := function.regions[0].blocks[0].args:
        return [KernelArgument(f"argument {each.index}", each.type, [each]) for each in declared]
    subspans = [op for op in function.walk() if isinstance(op, hal.InterfaceBindingSubspanOp)]
    loads = [op for op in function.walk() if isinstance(op, hal.InterfaceConstantLoadOp)]
    layouts = [op.layout for op in (*subspans, *loads)]
    bindings = [
        _binding(number, [op for op in subspans if op.binding.value.data == number])
        for number in range(max((len(each.bindings) for each in layouts), default=0))
    ]
    constants = [
        KernelArgument(f"constant {number}", i32, [op.result for op in loads if op.ordinal.value.data == number])
        for number in range(max((each.constants.data for each in layouts), default=0))
    ]
    return bindings + constants


def is_flat(op: hal.InterfaceBindingSubspanOp) -> bool:
    """Whether the op's kernel views that binding in several ways."""
    return kernel_arguments(function_around(op))[op.binding.value.data].is_flat


def _viewed(op: hal.InterfaceBindingSubspanOp) -> MemRefType[Any]:
    type_: Any = getattr(op.result.type, "bound_type", op.result.type)
    return MemRefType(element_type_of(type_), shape_of(type_))


def _start(op: hal.InterfaceBindingSubspanOp) -> SSAValue | int:
    number = constant_integer(op.byte_offset) if op.byte_offset else 0
    return number if number is not None else op.operands[0]


def _binding(number: int, subspans: Sequence[hal.InterfaceBindingSubspanOp]) -> KernelArgument:
    name, values = f"binding {number}", [op.result for op in subspans]
    views = {(_viewed(op), _start(op), tuple(op.dims)) for op in subspans}
    if len(views) == 1:
        return KernelArgument(name, _viewed(subspans[0]), values)
    elements = {type_.element_type for type_, _, _ in views}
    flat = MemRefType(elements.pop() if len(elements) == 1 else i8, [DYNAMIC_INDEX])
    ends = [
        start + element_of(type_).byte_length(math.prod(type_.get_shape()))
        for type_, start, sizes in views
        if isinstance(start, int) and not sizes
    ]
    length = -(-max(ends, default=0) * 8 // element_of(flat).storage_bits) if len(ends) == len(views) else None
    return KernelArgument(name, flat, values, is_flat=True, least_length=length)
