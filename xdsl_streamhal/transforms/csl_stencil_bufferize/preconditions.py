"""What this pass refuses, each at its op and with the reason."""

from xdsl.dialects import func, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, ModuleOp, TensorType
from xdsl.ir import Operation

from xdsl_streamhal.analysis.resources.liveness import values_used_by
from xdsl_streamhal.analysis.structured import structured_form
from xdsl_streamhal.analysis.symbols import function_around
from xdsl_streamhal.dialects import csl_stencil
from xdsl_streamhal.transforms.csl_stencil_bufferize.applies import FIXED_SIZE, is_tensor, refuse
from xdsl_streamhal.upstream.syntax import shape_of

_PLACED_OPS = ("arith.constant", "tensor.empty", "tensor.extract", "tensor.extract_slice", "tensor.insert_slice")


def _obstacle(op: Operation) -> str | None:
    if isinstance(op, func.FuncOp) and any(isinstance(each, TensorType) for each in op.function_type.outputs):
        return "it returns a tensor"
    if isinstance(op, csl_stencil.ApplyOp) and (reason := csl_stencil.obstacle(op)):
        return reason
    if not (tensors := [each for each in (*op.operands, *op.results) if is_tensor(each)]):
        return None
    is_structured, region = structured_form(op) is not None, op.parent_region()
    if not isinstance(function_around(op), func.FuncOp):
        return "it must be within a `func.func`"
    if any(DYNAMIC_INDEX in shape_of(each.type) for each in tensors):
        return FIXED_SIZE
    if not is_structured and op.name not in _PLACED_OPS and not op.name.startswith("csl_stencil."):
        return "this pass knows no form of it on memrefs"
    if isinstance(op, tensor.ExtractSliceOp | tensor.InsertSliceOp) and (op.sizes or op.strides):
        return "its sizes and strides must be constants"
    if is_structured and any(map(is_tensor, list(values_used_by(op))[len(op.operands) :])):
        return "its body uses a tensor; pass that as an input"
    if is_structured or isinstance(op, tensor.InsertSliceOp):
        if region and len(region.blocks) > 1:
            return "it computes a tensor between branches; use `scf` for control flow"
        apply = region and region.parent
        while apply and not isinstance(apply, csl_stencil.ApplyOp):
            apply = apply.parent_op()
        if apply and (apply is not op.parent_op() or not is_tensor(apply.accumulator)):
            return "within an apply, tensors can be computed only at the top level of a region that takes tensors"
    return None


def check_preconditions(module: ModuleOp) -> None:
    for op in module.walk():
        if reason := _obstacle(op):
            refuse(op, reason)
