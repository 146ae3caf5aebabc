"""An export of a `hal.executable` in the form of a `stream.executable`, whose kernels take arguments."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.builder import Builder
from xdsl.dialects import arith, func
from xdsl.dialects.builtin import FunctionType, ModuleOp, i32
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from xdsl_streamhal.analysis import kernels
from xdsl_streamhal.analysis.symbols import symbol_name
from xdsl_streamhal.diagnostics import PassError, error_at
from xdsl_streamhal.dialects import hal, stream, util
from xdsl_streamhal.dialects.common.executables import Executable
from xdsl_streamhal.dialects.iree_tensor_ext import DispatchTensorType
from xdsl_streamhal.transforms.building import UniqueNames, builder_at, constant

_WORD_BYTES = 4
_GRID_OPS = {
    hal.InterfaceWorkgroupIDOp: stream.DispatchWorkgroupIDOp,
    hal.InterfaceWorkgroupSizeOp: stream.DispatchWorkgroupSizeOp,
    hal.InterfaceWorkgroupCountOp: stream.DispatchWorkgroupCountOp,
}
"""In the order in which a translated kernel takes them."""


def as_stream_executable(variant: Executable) -> stream.ExecutableOp:
    """A copy of the variant. Raises an error at each thing that the inline HAL has no place for."""
    copy = variant.clone()
    module, exports = copy.inner_module, list[stream.ExecutableExportOp]()
    assert module is not None
    names = UniqueNames(module.ops)
    for export in (op for op in copy.body.ops if isinstance(op, hal.ExecutableExportOp)):
        if (kernel := export.function()) is None or not kernel.regions or not kernel.regions[0].blocks:
            continue
        if export.condition.blocks:
            raise _refusal(export, "it has a condition")
        if kernel.regions[0].blocks[0].args:
            kernel = _caller_of_translated(kernel, export, names.claim(f"{symbol_name(kernel)}_entry"))
            module.body.block.add_op(kernel)
        else:
            _take_arguments(kernel, export.layout)
        count = _workgroup_count(export, kernels.reads_grid(kernel))
        exports.append(stream.ExecutableExportOp(symbol_name(kernel), count, name=symbol_name(export)))
        exports[-1].location = export.location
    _refuse_leftovers(module)
    module.detach()
    return stream.ExecutableOp(symbol_name(variant), exports, module)


def _refusal(op: Operation, reason: str) -> PassError:
    return PassError(error_at(op, f"'{op.name}' op cannot be inlined: {reason}"))


def _refuse_leftovers(module: ModuleOp) -> None:
    for op in module.walk():
        if op.name.startswith(("hal.interface.", "hal.executable.")):
            raise _refusal(op, "a kernel can only take its grid, and the i32s and dispatch tensors of its layout")


def _take_arguments(kernel: Operation, layout: hal.PipelineLayoutAttr) -> None:
    entry, types = kernel.regions[0].blocks[0], kernels.types_of_layout(layout)
    arguments = [entry.insert_arg(type_, position) for position, type_ in enumerate(types)]
    kernel.properties["function_type"] = FunctionType.from_lists(types, [])
    words, bindings = arguments[: layout.constants.data], arguments[layout.constants.data :]
    for op in list(kernel.walk()):
        match op:
            case hal.InterfaceConstantLoadOp() if op.result.type == i32 and op.ordinal.value.data < len(words):
                value = words[op.ordinal.value.data]
            case hal.InterfaceBindingSubspanOp(result=SSAValue(type=DispatchTensorType())) if (
                op.binding.value.data < len(bindings)
            ):
                offset = op.byte_offset or constant(builder_at(op), 0)
                subspan = stream.BindingSubspanOp(bindings[op.binding.value.data], offset, op.result.type, op.dims)
                value = builder_at(op).insert(subspan).result
            case hal.InterfaceWorkgroupIDOp() | hal.InterfaceWorkgroupSizeOp() | hal.InterfaceWorkgroupCountOp():
                value = builder_at(op).insert(_GRID_OPS[type(op)](op.dimension.value.data)).result
            case _:
                continue
        Rewriter.replace_op(op, [], [value])


def _caller_of_translated(kernel: Operation, export: hal.ExecutableExportOp, name: str) -> Operation:
    """A kernel of IREE's `vmvx` back end takes scratch memory, packed constants, a list of bindings and the grid."""
    buffer = util.BufferType()
    expected: list[Attribute] = [buffer, buffer, util.ListType(buffer), *[i32] * 9]
    if kernel.get_attr_or_prop("function_type") != FunctionType.from_lists(expected, []):
        raise _refusal(kernel, "it takes arguments, but not those of a kernel for the vmvx back end")
    caller, count = util.FuncOp(name, (kernels.types_of_layout(export.layout), [])), export.layout.constants.data
    caller.location, block = kernel.location, caller.body.block
    builder = builder_at(Builder(InsertPoint.at_end(block)).insert(util.ReturnOp()))
    scratch_bytes = export.workgroup_local_memory.value.data if export.workgroup_local_memory else 0
    scratch = builder.insert(util.BufferAllocOp(constant(builder, scratch_bytes))).result
    zero = constant(builder, 0)
    bindings = [builder.insert(stream.BindingSubspanOp(each, zero, buffer)).result for each in block.args[count:]]
    grid = [builder.insert(kind(dimension)).result for kind in _GRID_OPS.values() for dimension in range(3)]
    arguments = [
        scratch,
        _packed(builder, block.args[:count]),
        builder.insert(util.ListConstructOp(buffer, bindings)).result,
        *(builder.insert(arith.IndexCastOp(each, i32)).result for each in grid),
    ]
    builder.insert(
        (func.CallOp if isinstance(kernel, func.FuncOp) else util.CallOp)(symbol_name(kernel), arguments, [])
    )
    return caller


def _packed(builder: Builder, words: Sequence[SSAValue]) -> SSAValue:
    size, length = constant(builder, len(words) * _WORD_BYTES), constant(builder, _WORD_BYTES)
    packed = builder.insert(util.BufferAllocOp(size)).result
    for position, word in enumerate(words):
        builder.insert(util.BufferStoreOp(word, packed, size, constant(builder, position * _WORD_BYTES), length))
    return packed


def _workgroup_count(export: hal.ExecutableExportOp, is_needed: bool) -> Region | None:
    if not is_needed or not export.workgroup_count.blocks:
        return None
    region = export.workgroup_count.clone()
    entry = region.blocks[0]
    if len(region.blocks) > 1 or not isinstance(entry.last_op, hal.ReturnOp):
        raise _refusal(export, "its workgroup count branches")
    for device in [each for each in entry.args if isinstance(each.type, hal.DeviceType)]:
        if device.first_use is not None:
            raise _refusal(export, "its workgroup count depends on the device")
        entry.erase_arg(device)
    Rewriter.replace_op(entry.last_op, stream.ReturnOp(*entry.last_op.operands))
    return region
