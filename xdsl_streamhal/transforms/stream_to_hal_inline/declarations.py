"""What imports and lifetimes say of inputs and globals, restated so that it outlasts them."""

from __future__ import annotations

from xdsl.builder import Builder
from xdsl.dialects import arith, cf, func
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ArrayAttr,
    DictionaryAttr,
    ModuleOp,
    StringAttr,
    TensorType,
    UnitAttr,
    i32,
)
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from xdsl_streamhal.analysis.resources import boundary
from xdsl_streamhal.analysis.resources.calls import host_ops
from xdsl_streamhal.analysis.resources.memory_flow import MemoryFlow
from xdsl_streamhal.dialects import hal, hal_inline, stream, util
from xdsl_streamhal.transforms.building import constant


def keep_declarations(module: ModuleOp) -> None:
    _mark_written_constants(module)
    imports = [op for op in host_ops(module) if isinstance(op, stream.TensorImportOp)]
    unchecked = [op for op in imports if not boundary.is_asserted(op.source)]
    for op in module.ops:
        is_function = isinstance(op, util.FuncOp | func.FuncOp)
        if is_function and op.get_attr_or_prop("sym_visibility") != StringAttr("private") and op.regions[0].blocks:
            attributes = [_describe(argument) for argument in op.regions[0].blocks[0].args]
            if any(attributes):
                op.properties["arg_attrs"] = ArrayAttr(map(DictionaryAttr, attributes))
    for op in unchecked:
        if not _has_declared_length(op):
            _assert_length(op)


def _mark_written_constants(module: ModuleOp) -> None:
    flow = MemoryFlow(module)
    constants = {
        op.sym_name.data: op for op in module.ops if isinstance(op, util.GlobalOp) and boundary.holds_constant(op, flow)
    }
    for op in host_ops(module):
        is_use = isinstance(op, util.GlobalLoadOp | util.GlobalAddressOp)
        if is_use and (variable := constants.get(op.global_.string_value())) and flow.may_be_written(op.results[0]):
            variable.attributes[boundary.CONSTANT_ATTRIBUTE] = UnitAttr()


def _describe(argument: BlockArgument) -> dict[str, Attribute]:
    """Adds the check that the argument's import stands for, and gives its attributes."""
    attributes = dict(boundary.attributes_of(argument))
    is_view, users = isinstance(argument.type, hal.BufferViewType), list(boundary.users_through_calls(argument))
    if is_view and boundary.is_output_storage(argument):
        attributes[boundary.STORAGE_ATTRIBUTE] = UnitAttr()
    imported = next((op for op in users if isinstance(op, stream.TensorImportOp)), None)
    if imported is None or not isinstance(imported.result_encoding, TensorType):
        return attributes
    if isinstance(argument.type, hal.BufferType | util.BufferType):
        attributes[boundary.TENSOR_ATTRIBUTE] = imported.result_encoding
    elif is_view and not boundary.is_asserted(argument):
        _assert_type(argument, imported, imported.result_encoding)
    return attributes


def _has_declared_length(imported: stream.TensorImportOp) -> bool:
    """Whoever calls the function checks a buffer against the static shape that its argument declares."""
    source = imported.source
    declared = (
        boundary.attributes_of(source).get(boundary.TENSOR_ATTRIBUTE) if isinstance(source, BlockArgument) else None
    )
    return declared == imported.result_encoding and not imported.result_encoding_dims


def _assert_length(imported: stream.TensorImportOp) -> None:
    source, ops = imported.source, list[Operation]()
    if isinstance(source.type, hal.BufferViewType):
        ops.append(hal_inline.BufferViewBufferOp(source))
        source = ops[-1].results[0]
    if not isinstance(source.type, hal.BufferType | util.BufferType):
        return
    length = (hal_inline.BufferLengthOp if isinstance(source.type, hal.BufferType) else util.BufferSizeOp)(source)
    is_enough = arith.CmpiOp(length.results[0], imported.result_size, "uge")
    ops += [length, is_enough, cf.AssertOp(is_enough, f"the buffer is too small for {imported.result_encoding}")]
    for op in ops:
        Builder(InsertPoint.before(imported)).insert(op).location = imported.location


def _assert_type(view: BlockArgument, imported: stream.TensorImportOp, tensor: TensorType) -> None:
    builder = Builder(InsertPoint.at_start(view.block))

    def extent(dimension: int, size: int) -> SSAValue:
        if size != DYNAMIC_INDEX:
            return constant(builder, size)
        query = hal_inline.BufferViewDimOp(view, dimension)
        query.location = imported.location
        return builder.insert(query).results[0]

    shape = [extent(*each) for each in enumerate(tensor.get_shape())]
    codes = (constant(builder, each, i32) for each in (hal.element_type_code(tensor.element_type), hal.DENSE_ROW_MAJOR))
    check = hal_inline.BufferViewAssertOp(view, f"argument {view.index}", next(codes), next(codes), shape)
    builder.insert(check).location = imported.location
