"""The worklist that hands each op with layouts to the patterns. It knows no pattern itself."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from xdsl.ir import Block, Operation, SSAValue
from xdsl.pattern_rewriter import RewritePattern
from xdsl.rewriter import Rewriter
from xdsl.traits import IsTerminator
from xdsl.transforms.dead_code_elimination import is_trivially_dead

from xdsl_streamhal import upstream
from xdsl_streamhal.analysis.layouts import infer_layouts, is_vector
from xdsl_streamhal.analysis.layouts.regrouping import within_subgroups
from xdsl_streamhal.analysis.layouts.tile_orders import state_tile_orders
from xdsl_streamhal.diagnostics import Diagnostic, PassError, error_at, note_at
from xdsl_streamhal.dialects.vector_ext import Layout, NestedLayoutAttr, ToLayoutOp, ToSimdOp, ToSimtOp
from xdsl_streamhal.transforms.vector_distribute.barriers import order_accesses
from xdsl_streamhal.transforms.vector_distribute.conflicts import resolve_conflicts
from xdsl_streamhal.transforms.vector_distribute.preconditions import (
    positions_by_thread,
    unfit_anchors,
    unfit_intrinsics,
)
from xdsl_streamhal.transforms.vector_distribute.rewriter import (
    CannotDistribute,
    DistributionOptions,
    DistributionPattern,
    DistributionRewriter,
)
from xdsl_streamhal.transforms.vector_distribute.thread_values import ThreadValues

ANNOTATION_PREFIX = "layout_result_"
_MAX_ERRORS = 10


def distributed(function: Operation, patterns: Sequence[RewritePattern], options: DistributionOptions) -> Operation:
    """A copy of the function in which each thread computes its own part. The first pattern that acts on an op wins."""
    upstream.mend("arith", "gpu", "memref", "scf", "vector")
    _refuse(unfit_intrinsics(function, options.workgroup))
    _refuse(unfit_anchors(function, options.workgroup))
    draft = function.clone()
    state_tile_orders(draft)
    for op in draft.walk():
        if isinstance(op, ToLayoutOp):
            lanes, threads = options.workgroup.lanes, options.workgroup.threads
            op.layout = NestedLayoutAttr(within_subgroups(op.layout.layout, lanes, threads))
    patterns = sorted(patterns, key=lambda each: -getattr(each, "benefit", DistributionPattern.benefit))
    layouts = resolve_conflicts(infer_layouts(draft, options.default_layout, options.ties))
    _refuse(positions_by_thread(draft, layouts))
    order_accesses(draft, function, layouts, options.workgroup)
    refusals = _rewrite(draft, layouts, patterns, options)
    _fold_casts(draft)
    if options.verify_conversion:
        _refuse(_leftovers(draft, layouts, refusals))
    return draft


def _refuse(problems: Iterator[Diagnostic]) -> None:
    if errors := list(islice(problems, _MAX_ERRORS)):
        raise PassError(*errors)


def _has_layouts(op: Operation, layouts: Mapping[SSAValue, Layout]) -> bool:
    """Control flow may carry whole vectors beside distributed ones. Any other op needs layouts for all."""
    have_layouts = [each in layouts for each in (*op.operands, *op.results) if is_vector(each)]
    return any(have_layouts) and (all(have_layouts) or op.name.startswith("scf."))


def _rewrite(
    function: Operation,
    layouts: dict[SSAValue, Layout],
    patterns: Sequence[RewritePattern],
    options: DistributionOptions,
) -> dict[Operation, str]:
    """Gives the reason for each op that a pattern refused."""
    threads = ThreadValues(function.regions[0].blocks[0], options.workgroup)
    worklist = [op for op in function.walk() if _has_layouts(op, layouts)][::-1]
    refusals: dict[Operation, str] = {}
    while worklist:
        op = worklist.pop()
        # The op within a `vector.mask` goes with it.
        if (parent := op.parent_op()) is None or parent.name == "vector.mask":
            continue
        for name in [name for name in op.attributes if name.startswith(ANNOTATION_PREFIX)]:
            del op.attributes[name]
        rewriter = DistributionRewriter(op, layouts, threads, options)
        for pattern in patterns:
            try:
                pattern.match_and_rewrite(op, rewriter)
            except CannotDistribute as refusal:
                refusals[op] = str(refusal)
            if op.parent is None:
                break
        worklist += reversed(rewriter.emitted)
    return refusals


def _fold_casts(function: Operation) -> None:
    for op in list(function.walk()):
        if isinstance(op, ToSimtOp | ToSimdOp) and op.input.type == op.output.type:
            op.output.replace_all_uses_with(op.input)
        elif (
            isinstance(op, ToSimtOp)
            and isinstance(source := op.input.owner, ToSimdOp)
            and source.input.type == op.output.type
        ):
            op.output.replace_all_uses_with(source.input)
    for op in reversed(list(function.walk())[1:]):
        if not op.regions and is_trivially_dead(op):
            Rewriter.erase_op(op)


def _leftovers(
    function: Operation, layouts: Mapping[SSAValue, Layout], refusals: Mapping[Operation, str]
) -> Iterator[Diagnostic]:
    stuck: dict[Operation, None] = dict.fromkeys(op for op in refusals if op.parent is not None)
    for cast in function.walk():
        if isinstance(cast, ToSimdOp):
            stuck.update(dict.fromkeys(use.operation for use in cast.output.uses))
        elif isinstance(cast, ToSimtOp) and isinstance(owner := cast.input.owner, Block):
            holder = owner.parent_op()
            if holder is function:
                message = f"cannot distribute an argument of type {cast.input.type}: pass it in a memref"
                yield error_at(cast, message, note_at(cast, f"it is needed in the layout {layouts.get(cast.input)}"))
            elif holder is not None:
                stuck[holder] = None
        elif isinstance(cast, ToSimtOp) and isinstance(cast.input.owner, Operation):
            stuck[cast.input.owner] = None
    for op in stuck:
        yield _explained(op, layouts, refusals.get(op))


def _explained(op: Operation, layouts: Mapping[SSAValue, Layout], refusal: str | None) -> Diagnostic:
    vectors = [
        (f"{role} {index} ({value.type})", layouts.get(value))
        for role, values in (("operand", op.operands), ("result", op.results))
        for index, value in enumerate(values)
        if is_vector(value)
    ]
    if op.has_trait(IsTerminator) and op.name.endswith(".return"):
        refusal = "a function cannot return a vector that is spread over threads; write it to a memref"
    notes = [
        note_at(None, f"{name} has {'no layout' if each is None else f'the layout {each}'}") for name, each in vectors
    ]
    return error_at(op, f"cannot distribute '{op.name}': {refusal or 'there is no pattern for it'}", *notes)
