"""Filling memory with an element. A command repeats at most 32 bits, so a wider element takes a kernel."""

from __future__ import annotations

from xdsl.builder import Builder
from xdsl.dialects import arith, func, tensor
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AnyFloat,
    FloatAttr,
    IntegerAttr,
    IntegerType,
    ModuleOp,
    SymbolRefAttr,
    TensorType,
    i32,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint

from xdsl_streamhal.data.elements import element_of
from xdsl_streamhal.dialects import iree_tensor_ext as ext
from xdsl_streamhal.dialects import stream
from xdsl_streamhal.dialects.common.arguments import Tied
from xdsl_streamhal.dialects.stream.arguments import ResourceRange
from xdsl_streamhal.transforms.building import INDEX, UniqueNames, constant
from xdsl_streamhal.transforms.indices import Indices
from xdsl_streamhal.transforms.kernel_parts import filled, workgroup_count
from xdsl_streamhal.upstream.constants import float_bits

_WIDEST_PATTERN = 32


def _constant_bits(value: SSAValue) -> int | None:
    attribute = value.owner.value if isinstance(value.owner, arith.ConstantOp) else None
    if isinstance(attribute, FloatAttr):
        return float_bits(attribute.value.data, attribute.type)
    return attribute.value.data % (1 << element_of(value.type).bits) if isinstance(attribute, IntegerAttr) else None


def pattern_of(value: SSAValue, builder: Builder) -> SSAValue | None:
    """An i8, i16 or i32 that gives the same bytes when it is repeated."""
    element, bits = element_of(value.type), _constant_bits(value)
    if element.storage_bits > _WIDEST_PATTERN:
        high, low = divmod(bits or 0, 1 << _WIDEST_PATTERN)
        return constant(builder, low, i32) if bits is not None and high == low else None
    whole = IntegerType(max(element.storage_bits, 8))
    copies = sum(1 << shift for shift in range(0, whole.bitwidth, element.storage_bits))
    if bits is not None:
        return constant(builder, bits * copies, whole)
    if isinstance(value.type, AnyFloat):
        value = builder.insert(arith.BitcastOp(value, IntegerType(element.bits))).result
    if element.bits < whole.bitwidth:
        value = builder.insert(arith.ExtUIOp(value, whole)).result
    elif value.type != whole:
        return None
    return value if copies == 1 else builder.insert(arith.MuliOp(value, constant(builder, copies, whole))).result


class FillKernels:
    """Adds an executable to the module for each element type that needs one."""

    def __init__(self, module: ModuleOp) -> None:
        self._module, self._names = module, UniqueNames(module.ops)
        self._exports: dict[Attribute, SymbolRefAttr] = {}

    def fill(self, value: SSAValue, target: ResourceRange, builder: Builder, affinity: Attribute | None) -> Operation:
        if pattern := pattern_of(value, builder):
            return stream.AsyncFillOp(pattern, target, affinity=affinity)
        if value.type not in self._exports:
            name = self._names.claim(f"fill_{element_of(value.type).name}".replace("<", "_").rstrip(">"))
            Builder(InsertPoint.at_start(self._module.body.block)).insert(_executable(name, value.type))
            self._exports[value.type] = SymbolRefAttr(name, [name])
        indices = Indices(builder)
        count = indices.value(indices.quotient(target.length, element_of(value.type).byte_length(1)))
        operands = [target, value, count]
        return stream.AsyncDispatchOp(self._exports[value.type], [count], operands, [Tied(0)], affinity=affinity)


def _executable(name: str, element: Attribute) -> stream.ExecutableOp:
    block = Block(arg_types=[stream.BindingType(), element, INDEX])
    binding, value, count = block.args
    builder, type_ = Builder(InsertPoint.at_end(block)), TensorType(element, [DYNAMIC_INDEX])
    count = builder.insert(ext.DispatchWorkloadOrdinalOp(count, 0)).result
    target_type = ext.DispatchTensorType(ext.TensorAccess.WRITE_ONLY, type_)
    target = builder.insert(stream.BindingSubspanOp(binding, constant(builder, 0), target_type, [count])).result
    contents = filled(builder, value, builder.insert(tensor.EmptyOp([count], type_)).tensor)
    builder.insert(ext.DispatchTensorStoreOp(contents, target, [count]))
    builder.insert(func.ReturnOp())
    kernel = func.FuncOp(name, (block.arg_types, []), Region(block))
    export = stream.ExecutableExportOp(name, workgroup_count(1, lambda counts: stream.ReturnOp(*counts)))
    return stream.ExecutableOp(name, [export], ModuleOp([kernel]))
