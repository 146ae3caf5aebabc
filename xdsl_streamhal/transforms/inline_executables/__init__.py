"""`hal-inline-executables`: each export of an executable becomes a private function of the module."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, SymbolRefAttr
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern

from xdsl_streamhal import upstream
from xdsl_streamhal.analysis import kernels
from xdsl_streamhal.analysis.symbols import symbol_name
from xdsl_streamhal.diagnostics import PassError, error_at, note_at
from xdsl_streamhal.dialects import stream
from xdsl_streamhal.transforms.building import UniqueNames
from xdsl_streamhal.transforms.conversion import Conversion
from xdsl_streamhal.transforms.inline_executables.bindings import bindings_conversion
from xdsl_streamhal.transforms.inline_executables.functions import entry_functions, supporting_symbols

_Dispatch = stream.CmdDispatchOp | stream.AsyncDispatchOp | stream.TensorDispatchOp


@dataclass
class InlineExecutable(RewritePattern):
    """An executable gives way to its functions, and its dispatches learn their names."""

    module: ModuleOp
    names: UniqueNames
    dispatches: dict[tuple[str, ...], list[_Dispatch]]
    bindings: Conversion = field(default_factory=bindings_conversion)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: stream.ExecutableOp, rewriter: PatternRewriter) -> None:
        if op.parent_op() is not self.module:
            return
        code = {export: function for export in op.exports if (function := _code_of(export))}
        inlined, renamed = supporting_symbols(op.inner_module, set(code.values()), self.names)
        for export, function in code.items():
            by_rank: dict[int, list[_Dispatch]] = defaultdict(list)
            for dispatch in self.dispatches.get((symbol_name(op), symbol_name(export)), []):
                by_rank[len(dispatch.workload)].append(dispatch)
            # Without a region that counts workgroups, each dispatch chooses the rank of its workload.
            for rank, dispatches in (by_rank or {_declared_rank(export): []}).items():
                name = self.names.claim(symbol_name(export))
                inlined += entry_functions(name, export, function, rank, self.names, renamed)
                for dispatch in dispatches:
                    dispatch.attributes[kernels.TARGET_ATTRIBUTE] = SymbolRefAttr(name)
        for each in inlined:
            self.bindings.apply(each)
        rewriter.replace(op, inlined, [])


def _code_of(export: stream.ExecutableExportOp) -> Operation | None:
    function = export.function()
    return function if function and function.regions and function.regions[0].blocks else None


def _declared_rank(export: stream.ExecutableExportOp) -> int:
    return len(export.workgroup_count.blocks[0].args) if export.workgroup_count.blocks else 0


def _dispatches_by_export(module: ModuleOp) -> dict[tuple[str, ...], list[_Dispatch]]:
    """Raises an error at each dispatch whose code is not in the module."""
    exports: dict[tuple[str, ...], stream.ExecutableExportOp] = {
        (symbol_name(executable), symbol_name(export)): export
        for executable in module.ops
        if isinstance(executable, stream.ExecutableOp)
        for export in executable.exports
    }
    dispatches: dict[tuple[str, ...], list[_Dispatch]] = defaultdict(list)
    errors = []
    for op in module.walk():
        if isinstance(op, _Dispatch) and kernels.TARGET_ATTRIBUTE not in op.attributes:
            entry_point = op.entry_points.data[0]
            path = tuple(name.data for name in (entry_point.root_reference, *entry_point.nested_references))
            dispatches[path].append(op)
            if (export := exports.get(path)) is None or _code_of(export) is None:
                notes = [note_at(export, "exported here")] if export else []
                errors.append(
                    error_at(op, f"'{op.name}' op cannot be inlined: the module has no code for {entry_point}", *notes)
                )
    if errors:
        raise PassError(*errors)
    return dispatches


@dataclass(frozen=True)
class InlineExecutablesPass(ModulePass):
    """Makes each export a private function, and gives each dispatch of it the attribute `hal_inline.target`.

    The function takes the workload, the uniform operands, then all binding buffers, all offsets and all lengths.
    """

    name = "hal-inline-executables"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        upstream.mend("arith", "bufferization", "memref", "scf", "tensor")
        pattern = InlineExecutable(op, UniqueNames(op.ops), _dispatches_by_export(op))
        PatternRewriteWalker(pattern, apply_recursively=False).rewrite_module(op)
