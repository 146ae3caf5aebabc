"""Buffers, and views of them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from xdsl.dialects import memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, UnitAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.traits import SymbolTable

from xdsl_streamhal.analysis.slices import kept_dimensions
from xdsl_streamhal.codegen.cuda.numbers import number_of
from xdsl_streamhal.codegen.cuda.scalar_ops import literals
from xdsl_streamhal.codegen.cuda.source import Refusal
from xdsl_streamhal.codegen.cuda.values import (
    ALIGNMENT,
    ONE,
    Index,
    Memory,
    Registers,
    product,
    registers,
)
from xdsl_streamhal.codegen.cuda.writer import RULES, Writer
from xdsl_streamhal.dialects import hal
from xdsl_streamhal.dialects.amdgpu import FatRawBufferCastOp
from xdsl_streamhal.upstream.gpu import is_workgroup_memory
from xdsl_streamhal.upstream.syntax import shape_of


def _array(writer: Writer, name: str | None, type_: Attribute, qualifier: str, initial: str = "") -> Memory:
    number, shape = number_of(type_), shape_of(type_)
    if DYNAMIC_INDEX in shape:
        raise Refusal("the size of a buffer must be constant")
    name, count = writer.names.claim(name), max(math.prod(shape), 1)
    is_shared = is_workgroup_memory(type_)
    if is_shared and writer.has_dynamic_shared_memory:
        start = f"reinterpret_cast<{number.name}*>(dynamic_shared + {writer.shared_bytes})"
        writer.body.add(f"{number.name}* const {name} = {start};", name)
    else:
        qualifier = "__shared__ " if is_shared else qualifier
        writer.body.add(f"{qualifier}__align__({ALIGNMENT}) {number.name} {name}[{count}]{initial};", name)
    writer.shared_bytes += is_shared * -(-count * number.size // ALIGNMENT) * ALIGNMENT
    return Memory.dense(name, number, tuple(map(writer.index, shape)), is_local=True)


@RULES.add
def allocate(writer: Writer, op: memref.AllocOp | memref.AllocaOp) -> list[Memory]:
    return [_array(writer, op.memref.name_hint or "buffer", op.memref.type, "")]


@RULES.add
def deallocate(writer: Writer, op: memref.DeallocOp) -> None:
    """Buffers end with the kernel."""


def declare_global(writer: Writer, op: memref.GetGlobalOp) -> None:
    """At the start of the kernel, where all its uses see it. One that needs a lasting state is left out."""
    variable: Any = SymbolTable.lookup_symbol(op, op.name_)
    if variable not in writer.globals and is_workgroup_memory(op.memref.type):
        writer.globals[variable] = _array(writer, op.name_.string_value(), op.memref.type, "")
    elif (
        variable not in writer.globals
        and variable.constant is not None
        and not isinstance(variable.initial_value, UnitAttr)
    ):
        initial = f" = {{{', '.join(literals(variable.initial_value, number_of(op.memref.type)).flat)}}}"
        writer.globals[variable] = _array(writer, op.name_.string_value(), op.memref.type, "static const ", initial)


@RULES.add
def get_global(writer: Writer, op: memref.GetGlobalOp) -> list[Memory]:
    if (variable := SymbolTable.lookup_symbol(op, op.name_)) is None or variable not in writer.globals:
        raise Refusal("a global must be a constant or in workgroup memory, and the kernel itself must name it")
    return [writer.globals[variable]]


@RULES.add
def same_memory(
    writer: Writer, op: memref.CastOp | memref.MemorySpaceCastOp | memref.AssumeAlignmentOp | FatRawBufferCastOp
) -> list[Memory]:
    return [writer[op.operands[0]]] * len(op.results)


@RULES.add
def binding(writer: Writer, op: hal.InterfaceBindingSubspanOp) -> list[Memory]:
    argument, memory = writer.interface[op.result]
    if not argument.is_flat:
        return [memory]
    if op.result.type.name != "memref" or number_of(op.result.type) != memory.number:
        raise Refusal("all views of a binding must be memrefs of one element type")
    dynamic, start, size = iter(op.dims), writer.index(op.byte_offset or 0), memory.number.size
    sizes = tuple(writer.index(next(dynamic) if each == DYNAMIC_INDEX else each) for each in shape_of(op.result.type))
    offset = Index((f"({start} / {size})",), 0, 1) if start.terms else Index(constant=start.constant // size)
    return [replace(Memory.dense(memory.base, memory.number, sizes), offset=offset)]


@RULES.add
def dimension(writer: Writer, op: memref.DimOp) -> list[Registers]:
    index, sizes = writer.index(op.index), writer[op.source].sizes
    if index.terms or not 0 <= index.constant < len(sizes):
        raise Refusal("the dimension must be a constant within the rank")
    return [registers(str(sizes[index.constant]))]


def _mixed(writer: Writer, static: Any, dynamic: Sequence[SSAValue]) -> tuple[Index, ...]:
    operands = iter(dynamic)
    return tuple(writer.index(next(operands) if each == DYNAMIC_INDEX else each) for each in static.get_values())


@RULES.add
def subview(writer: Writer, op: memref.SubviewOp) -> list[Memory]:
    memory, kept = writer[op.source], kept_dimensions(op, op.result.type)
    sizes, steps = _mixed(writer, op.static_sizes, op.sizes), _mixed(writer, op.static_strides, op.strides)
    offset = memory.place(list(_mixed(writer, op.static_offsets, op.offsets)))
    strides = tuple(memory.strides[each] * steps[each] for each in kept)
    return [replace(memory, sizes=tuple(sizes[each] for each in kept), strides=strides, offset=offset)]


@RULES.add
def reinterpret(writer: Writer, op: memref.ReinterpretCastOp) -> list[Memory]:
    sizes, strides = _mixed(writer, op.static_sizes, op.sizes), _mixed(writer, op.static_strides, op.strides)
    return [
        replace(
            writer[op.source], sizes=sizes, strides=strides, offset=_mixed(writer, op.static_offsets, op.offsets)[0]
        )
    ]


@RULES.add
def reshape(writer: Writer, op: memref.CollapseShapeOp | memref.ExpandShapeOp) -> list[Memory]:
    memory, groups = writer[op.src], [[each.value.data for each in group] for group in op.reassociation]
    if isinstance(op, memref.ExpandShapeOp):
        sizes = _mixed(writer, op.static_output_shape, op.output_shape)
        inner = [Memory.dense("", memory.number, tuple(sizes[each] for each in group)).strides for group in groups]
        strides = tuple(each * stride for group, stride in zip(inner, memory.strides, strict=True) for each in group)
        return [replace(memory, sizes=sizes, strides=strides or (ONE,) * len(sizes))]
    sizes = tuple(product(memory.sizes[each] for each in group) for group in groups)
    innermost = [next((each for each in group[::-1] if memory.sizes[each] != ONE), group[-1]) for group in groups]
    return [replace(memory, sizes=sizes, strides=tuple(memory.strides[each] for each in innermost))]
