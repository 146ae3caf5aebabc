"""`gpu-vector-distribute` and `vector-annotate-layouts`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import RewritePattern

from xdsl_streamhal.analysis.gpu import workgroups
from xdsl_streamhal.analysis.gpu.workgroups import TRANSLATION_INFO, WorkgroupShape, anchored_functions
from xdsl_streamhal.analysis.layouts import infer_layouts
from xdsl_streamhal.analysis.layouts.tile_orders import state_tile_orders
from xdsl_streamhal.analysis.symbols import symbol_name
from xdsl_streamhal.diagnostics import PassError, error_at, note_at
from xdsl_streamhal.dialects.iree_codegen import TranslationInfoAttr
from xdsl_streamhal.dialects.iree_gpu import GpuPipelineAttr
from xdsl_streamhal.dialects.vector_ext import NestedLayoutAttr, ToLayoutOp
from xdsl_streamhal.transforms.vector_distribute.barriers import order_accesses
from xdsl_streamhal.transforms.vector_distribute.calls import CallGraph
from xdsl_streamhal.transforms.vector_distribute.conflicts import resolve_conflicts
from xdsl_streamhal.transforms.vector_distribute.driver import ANNOTATION_PREFIX, distributed
from xdsl_streamhal.transforms.vector_distribute.patterns import default_patterns
from xdsl_streamhal.transforms.vector_distribute.rewriter import DistributionOptions
from xdsl_streamhal.upstream.reading import paused_garbage_collection


@dataclass(frozen=True)
class AnnotateLayoutsPass(ModulePass):
    """Shows the layout of each vector that an anchor reaches, as the attribute `layout_result_N` of its op.

    Where a value is needed in two layouts, the output has the clone or the `to_layout` that distribution would use.
    """

    name = "vector-annotate-layouts"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in anchored_functions(op):
            state_tile_orders(function)
            layouts = resolve_conflicts(infer_layouts(function))
            for result in (result for each in function.walk() for result in each.results):
                if result in layouts and not isinstance(result.op, ToLayoutOp):
                    result.op.attributes[f"{ANNOTATION_PREFIX}{result.index}"] = NestedLayoutAttr(layouts[result])


@dataclass(frozen=True)
class VectorDistributePass(ModulePass):
    """Rewrites each function that has `to_layout` anchors into the code of one thread of a GPU workgroup.

    The sizes that it used are recorded in the function's `translation_info`. On an error the module is left as it was.
    """

    name = "gpu-vector-distribute"
    workgroup_size: tuple[int, ...] | None = None
    """Threads along x, y and z, in place of those in the `translation_info`."""
    subgroup_size: int | None = None
    """Lanes per subgroup, in place of those in the `translation_info`, or of 32."""
    verify_conversion: bool = True
    """If false, an op that no pattern takes is no error, and stays between `to_simd` and `to_simt` casts."""

    def patterns(self) -> Sequence[RewritePattern]:
        """Override this to add patterns."""
        return default_patterns()

    def options(self, workgroup: WorkgroupShape, is_called: bool) -> DistributionOptions:
        """Override this to add default layouts, or rules for the analysis."""
        return DistributionOptions(workgroup, self.verify_conversion, is_called)

    @paused_garbage_collection()
    def apply(self, ctx: Context, op: ModuleOp) -> None:
        calls, drafts = CallGraph(op), dict[Operation, Operation]()
        shapes = {each: self._workgroup(each, anchor) for each, anchor in anchored_functions(op).items()}
        for function, workgroup in shapes.items():
            draft = distributed(function, self.patterns(), self.options(workgroup, function in calls.calls_of))
            if workgroups.declared_sizes(function) != (workgroup.size, workgroup.subgroup_size):
                draft.attributes[TRANSLATION_INFO] = _translation_info(function, workgroup)
            drafts[function] = draft
            for other in _run_by_the_same_threads(function, calls):
                if other not in shapes and other not in drafts:
                    drafts[other] = other.clone()
                    order_accesses(drafts[other], other, {}, workgroup)
        for function, draft in drafts.items():
            function.detach_region(0).drop_all_references()
            function.add_region(draft.detach_region(0))
            function.attributes = draft.attributes

    def _workgroup(self, function: Operation, anchor: ToLayoutOp) -> WorkgroupShape:
        if function.get_attr_or_prop("function_type") is None:
            raise PassError(error_at(anchor, "cannot distribute a vector outside a function"))
        try:
            workgroup = workgroups.workgroup_of(function, self.workgroup_size, self.subgroup_size)
        except ValueError as error:
            raise PassError(error_at(function, f"cannot distribute @{symbol_name(function)}: {error}")) from None
        if workgroup is None:
            message = (
                f"cannot distribute @{symbol_name(function)}: it has no workgroup size; give it a {TRANSLATION_INFO} "
                f"with a workgroup_size, or use {self.name}{{workgroup-size=X,Y,Z}}"
            )
            raise PassError(error_at(function, message, note_at(anchor, f"this has the layout {anchor.layout.layout}")))
        return workgroup


def _run_by_the_same_threads(function: Operation, calls: CallGraph) -> list[Operation]:
    """Its callers and what they call. What the code of a single thread calls is such code too, and needs no order."""
    callers = calls.with_callers([function])
    family = calls.with_callees(callers)
    by_hand = calls.with_callees(filter(workgroups.uses_threads, family))
    return [each for each in family if each in callers or each not in by_hand]


def _translation_info(function: Operation, workgroup: WorkgroupShape) -> TranslationInfoAttr:
    """The function's own, with these sizes."""
    info = function.attributes.get(TRANSLATION_INFO)
    if not isinstance(info, TranslationInfoAttr):
        info = TranslationInfoAttr(GpuPipelineAttr("VectorDistribute"))
    return info.with_sizes(workgroup.size, workgroup.subgroup_size)
