"""What no pattern could mend. It is reported before any of them runs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from xdsl.dialects import vector
from xdsl.dialects.builtin import VectorType
from xdsl.ir import Operation, SSAValue

from xdsl_streamhal.analysis.gpu.workgroups import WorkgroupShape, thread_dependent_values, uses_threads
from xdsl_streamhal.analysis.layouts import is_vector
from xdsl_streamhal.analysis.layouts.regrouping import within_subgroups
from xdsl_streamhal.diagnostics import Diagnostic, error_at
from xdsl_streamhal.dialects.iree_codegen import InnerTiledOp
from xdsl_streamhal.dialects.vector_ext import Layout, ToLayoutOp

MAX_ELEMENTS_PER_THREAD = 1 << 16


def unfit_anchors(function: Operation, workgroup: WorkgroupShape) -> Iterator[Diagnostic]:
    for op in function.walk():
        if isinstance(op, ToLayoutOp):
            layout, type_ = op.layout.layout, op.input.type
            if not isinstance(type_, VectorType) or type_.get_num_scalable_dims():
                reason = "only vectors of a fixed size are distributed"
            elif type_.element_count() // layout.holders > MAX_ELEMENTS_PER_THREAD:
                reason = f"it gives each thread more than {MAX_ELEMENTS_PER_THREAD} elements"
            else:
                reason = workgroup.misfit(within_subgroups(layout, workgroup.lanes, workgroup.threads))
            if reason:
                yield error_at(op, f"cannot distribute {type_} in the layout {layout}: {reason}")


def unfit_intrinsics(function: Operation, workgroup: WorkgroupShape) -> Iterator[Diagnostic]:
    for op in function.walk():
        if isinstance(op, InnerTiledOp) and (reason := _why_unfit(op, workgroup)):
            yield error_at(op, f"cannot distribute '{op.name}': {reason}")


def _why_unfit(op: InnerTiledOp, workgroup: WorkgroupShape) -> str | None:
    if (intrinsic := op.intrinsic) is None:
        return f"its kind {op.kind} is not among the known intrinsics"
    if not all(map(is_vector, op.operands)):
        return "its operands must be vectors"
    for at in range(0 if op.is_distributed else len(op.operands)):
        if sorted(op.tile_shape(at)) != sorted(intrinsic.shape(at)):
            return f"the tiles of operand {at} must have the dimensions {list(intrinsic.shape(at))}, in any order"
    return workgroup.lack_for(intrinsic)


def positions_by_thread(function: Operation, layouts: Mapping[SSAValue, Layout]) -> Iterator[Diagnostic]:
    """The threads must agree on which element is meant, since only one of them may hold it."""
    varying = thread_dependent_values(function) if uses_threads(function) else set[SSAValue]()
    for op in function.walk() if varying else ():
        if isinstance(op, vector.ExtractOp | vector.InsertOp) and not varying.isdisjoint(op.dynamic_position):
            layout = layouts.get(op.vector if isinstance(op, vector.ExtractOp) else op.dest)
            if layout is not None and layout.select(range(len(op.static_position))).holders > 1:
                reason = f"its position differs between threads, and the vector has the layout {layout}"
                yield error_at(op, f"cannot distribute '{op.name}': {reason}")
