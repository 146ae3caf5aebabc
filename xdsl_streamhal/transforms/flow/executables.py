"""`flow-outline-dispatches` and `flow-share-executables`: kernels leave the host's code, and equal ones become one."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import DYNAMIC_INDEX, ArrayAttr, ModuleOp, SymbolRefAttr
from xdsl.ir import Operation, Region
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint, Rewriter

from xdsl_streamhal.analysis.host_code import host_functions, host_steps
from xdsl_streamhal.analysis.sameness import Fingerprints
from xdsl_streamhal.analysis.structured import structured_form
from xdsl_streamhal.analysis.symbols import function_around, symbol_name
from xdsl_streamhal.analysis.tensor_ops import Role, loop_sizes, role_of
from xdsl_streamhal.dialects import flow
from xdsl_streamhal.dialects.common.arguments import Tied
from xdsl_streamhal.transforms.building import UniqueNames
from xdsl_streamhal.transforms.host_rewriting import rewrite_host_code
from xdsl_streamhal.upstream.syntax import shape_of

_WEIGHTS = [Role.FREE, Role.VIEW, Role.ELEMENTWISE, Role.REDUCTION, Role.CONTRACTION, Role.OTHER]


def _summary(body: Region) -> str:
    """The kernel's main op and its loops, such as `matmul_4x8x16`."""
    roles = {op: role for op in reversed([*body.blocks[0].ops]) if (role := role_of(op))}
    if not roles:
        return "copy"
    op = max(roles, key=lambda each: _WEIGHTS.index(roles[each]))
    name = roles[op].name.lower() if op.name == "linalg.generic" else op.name.rpartition(".")[2]
    sizes = loop_sizes(form) if (form := structured_form(op)) else shape_of(op.results[0].type)
    return f"{name}_{'x'.join('D' if each == DYNAMIC_INDEX else str(each) for each in sizes)}".rstrip("_")


@dataclass
class OutlineDispatch(RewritePattern):
    names: UniqueNames
    counts: Counter[str] = field(default_factory=Counter[str])

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: flow.DispatchWorkgroupsOp, rewriter: PatternRewriter) -> None:
        host, (body, count) = function_around(op), [op.detach_region(0), op.detach_region(0)]
        prefix = symbol_name(host) or "initializer"
        name = self.names.claim(f"{prefix}_dispatch_{self.counts[prefix]}")
        self.counts[prefix] += 1
        for block in body.blocks:
            if isinstance(block.last_op, flow.ReturnOp):
                Rewriter.replace_op(block.last_op, func.ReturnOp())
        kernel = func.FuncOp(f"{name}_{_summary(body)}", (body.blocks[0].arg_types, []), body)
        executable = flow.ExecutableOp(name, [flow.ExecutableExportOp(kernel.sym_name.data, count)], ModuleOp([kernel]))
        executable.location = kernel.location = op.location
        Rewriter.insert_op(executable, InsertPoint.before(host))
        ties = dict(enumerate(op.tie_indices()))
        results = [
            Tied(ties[place]) if op.tied_operand(place) else flow.ShapedResult(value.type, dims)
            for place, (value, dims) in enumerate(op.shaped_results)
        ]
        dispatch = flow.DispatchOp(SymbolRefAttr(name, [kernel.sym_name]), op.workload, op.shaped_arguments, results)
        dispatch.attributes |= op.attributes
        rewriter.replace(op, dispatch)


@dataclass(frozen=True)
class OutlineDispatchesPass(ModulePass):
    """Moves the body of each `flow.dispatch.workgroups` into an executable."""

    name = "flow-outline-dispatches"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite_host_code(op, [OutlineDispatch(UniqueNames(op.ops))])


def _only_kernel(executable: Operation) -> tuple[flow.ExecutableExportOp, Operation] | None:
    if not isinstance(executable, flow.ExecutableOp) or len(executable.exports) != 1 or not executable.inner_module:
        return None
    (export,), functions = executable.exports, [*executable.inner_module.ops]
    is_private = executable.sym_visibility is not None and executable.sym_visibility.data == "private"
    return (export, functions[0]) if is_private and len(functions) == 1 else None


@dataclass(frozen=True)
class ShareExecutablesPass(ModulePass):
    """Keeps one of each set of executables that differ only in their names."""

    name = "flow-share-executables"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        fingerprints, first, renamed = (
            Fingerprints(),
            dict[object, SymbolRefAttr](),
            dict[SymbolRefAttr, SymbolRefAttr](),
        )
        for executable in list(op.ops):
            if parts := _only_kernel(executable):
                own = SymbolRefAttr(symbol_name(executable), [parts[0].sym_name])
                renamed[own] = first.setdefault(tuple(map(fingerprints.of, parts)), own)
                if renamed[own] is not own:
                    Rewriter.erase_op(executable)
        for step in (each for function in host_functions(op) for each in host_steps(function)):
            if isinstance(step, flow.DispatchOp):
                step.entry_points = ArrayAttr([renamed.get(each, each) for each in step.entry_points])
