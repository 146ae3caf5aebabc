"""A `flow` executable as one of `stream`: its kernels get bindings of bytes, and view them as tensors themselves."""

from __future__ import annotations

from xdsl.dialects import func
from xdsl.dialects.builtin import FunctionType
from xdsl.ir import BlockArgument, Operation
from xdsl.rewriter import Rewriter

from xdsl_streamhal.dialects import flow, stream
from xdsl_streamhal.dialects import iree_tensor_ext as ext
from xdsl_streamhal.dialects.common.executables import WorkgroupInfo
from xdsl_streamhal.dialects.common.operation import dynamic_dim_count
from xdsl_streamhal.transforms.building import builder_at, constant

_GRID = {
    flow.DispatchWorkgroupIDOp.name: stream.DispatchWorkgroupIDOp,
    flow.DispatchWorkgroupCountOp.name: stream.DispatchWorkgroupCountOp,
    flow.DispatchWorkgroupSizeOp.name: stream.DispatchWorkgroupSizeOp,
}


def _view_binding(argument: BlockArgument, type_: ext.DispatchTensorType) -> None:
    """A view with dynamic sizes is made where they are known: at each op that states them."""
    uses, first = list(argument.uses), argument.block.first_op
    binding = Rewriter.replace_value_with_new_type(argument, stream.BindingType())
    view = None
    for use in uses:
        op, count = use.operation, dynamic_dim_count(type_.bound_type)
        if view is None or count:
            builder, dims = builder_at(op if count or first is None else first), op.operands[use.index + 1 :][:count]
            view = builder.insert(stream.BindingSubspanOp(binding, constant(builder, 0), type_, dims)).result
        op.operands[use.index] = view


def _convert_kernel(kernel: Operation) -> None:
    entry = kernel.regions[0].first_block
    if not isinstance(kernel, func.FuncOp) or entry is None:
        return
    for argument in entry.args:
        if isinstance(argument.type, ext.DispatchTensorType):
            _view_binding(argument, argument.type)
    kernel.function_type = FunctionType.from_lists(entry.arg_types, kernel.function_type.outputs.data)
    for op in list(kernel.walk()):
        if isinstance(op, flow.DispatchTieShapeOp):
            Rewriter.replace_op(op, [], [op.operand])
        elif isinstance(op, WorkgroupInfo) and op.name in _GRID:
            Rewriter.replace_op(op, _GRID[op.name](op.dimension.value.data))


def convert_executable(old: flow.ExecutableOp) -> None:
    exports = []
    for export in old.exports:
        if (kernel := export.function()) is not None:
            _convert_kernel(kernel)
        count = export.detach_region(0)
        for end in [block.last_op for block in count.blocks if isinstance(block.last_op, flow.ReturnOp)]:
            Rewriter.replace_op(end, stream.ReturnOp(*end.operands))
        exports.append(stream.ExecutableExportOp(export.function_name, count, name=export.sym_name.data))
        exports[-1].location, exports[-1].attributes = export.location, export.attributes
    if module := old.inner_module:
        module.detach()
    new = stream.ExecutableOp(
        old.sym_name.data, exports, module, visibility=old.sym_visibility and old.sym_visibility.data
    )
    new.location, new.attributes = old.location, old.attributes
    Rewriter.replace_op(old, new)
