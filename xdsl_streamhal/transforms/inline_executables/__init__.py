"""`hal-inline-executables`: each export of an executable becomes a private function of the module."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, SymbolRefAttr
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from xdsl_streamhal import upstream
from xdsl_streamhal.analysis import kernels
from xdsl_streamhal.analysis.symbols import symbol_name
from xdsl_streamhal.diagnostics import PassError, error_at, note_at
from xdsl_streamhal.dialects import hal, stream
from xdsl_streamhal.dialects.common.executables import Executable
from xdsl_streamhal.transforms.building import UniqueNames
from xdsl_streamhal.transforms.conversion import Conversion
from xdsl_streamhal.transforms.inline_executables.bindings import bindings_conversion
from xdsl_streamhal.transforms.inline_executables.functions import entry_functions, supporting_symbols
from xdsl_streamhal.transforms.inline_executables.variants import as_stream_executable
from xdsl_streamhal.upstream.core.symbols import find_symbol
from xdsl_streamhal.upstream.walks import in_order, rewrite_each

_Dispatch = stream.CmdDispatchOp | stream.AsyncDispatchOp | stream.TensorDispatchOp
_INLINED = stream.ExecutableOp | hal.ExecutableOp | hal.ExecutableSourceOp


_Path = tuple[str, ...]


@dataclass
class InlineExecutable(RewritePattern):
    """An executable gives way to its functions, and its dispatches learn their names."""

    names: UniqueNames
    dispatches: dict[_Path, list[_Dispatch]]
    contents: dict[Operation, dict[_Path, stream.ExecutableOp]]
    bindings: Conversion = field(default_factory=bindings_conversion)

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        inlined = [each for path, executable in self.contents[op].items() for each in self._functions(path, executable)]
        rewriter.replace(op, inlined, [])

    def _functions(self, path: _Path, executable: stream.ExecutableOp) -> list[Operation]:
        code = {export: function for export in executable.exports if (function := _code_of(export))}
        inlined, renamed = supporting_symbols(executable.inner_module, set(code.values()), self.names)
        entries = [(export, *each) for export in code for each in self._by_rank(path, export).items()]
        uses_left = Counter(code[export] for export, _, _ in entries)
        for export, rank, dispatches in entries:
            name, function = self.names.claim(symbol_name(export)), code[export]
            uses_left[function] -= 1
            source = function.clone() if uses_left[function] else function
            inlined += entry_functions(name, export, source, rank, self.names, renamed)
            target = SymbolRefAttr(name)
            for dispatch in dispatches:
                dispatch.attributes[kernels.TARGET_ATTRIBUTE] = target
        for each in inlined:
            self.bindings.apply(each)
        return inlined

    def _by_rank(self, path: _Path, export: stream.ExecutableExportOp) -> dict[int, list[_Dispatch]]:
        """Without a region that counts workgroups, each dispatch chooses the rank of its workload."""
        by_rank: dict[int, list[_Dispatch]] = defaultdict(list)
        for dispatch in self.dispatches.get((*path, symbol_name(export)), []):
            by_rank[len(dispatch.workload)].append(dispatch)
        return by_rank or {len(export.workload_types or ()): []}


def _code_of(export: Operation | None) -> Operation | None:
    function = export.function() if isinstance(export, stream.ExecutableExportOp | hal.ExecutableExportOp) else None
    return function if function and function.regions and function.regions[0].blocks else None


def _dispatches_by_export(module: ModuleOp) -> dict[_Path, list[_Dispatch]]:
    """Raises an error at each dispatch whose code is not in the module."""
    dispatches: dict[_Path, list[_Dispatch]] = defaultdict(list)
    errors = []
    for op in in_order(module):
        if (
            op.name.endswith(".dispatch")
            and isinstance(op, _Dispatch)
            and kernels.TARGET_ATTRIBUTE not in op.attributes
        ):
            entry_point = op.entry_points.data[0]
            path = tuple(name.data for name in (entry_point.root_reference, *entry_point.nested_references))
            dispatches[path].append(op)
            if len(dispatches[path]) > 1 and not errors:
                continue
            export = find_symbol(module, entry_point, may_be_absent=True)
            is_inlined = isinstance(find_symbol(module, path[0], may_be_absent=True), _INLINED)
            if not is_inlined or _code_of(export) is None:
                notes = [note_at(export, "exported here")] if export else []
                errors.append(
                    error_at(op, f"'{op.name}' op cannot be inlined: the module has no code for {entry_point}", *notes)
                )
    if errors:
        raise PassError(*errors)
    return dispatches


def _contents(module: ModuleOp, exports: Iterable[_Path]) -> dict[Operation, dict[_Path, stream.ExecutableOp]]:
    """What is inlined of each executable: all of one of `stream`, and the dispatched variants of one of `hal`."""
    contents: dict[Operation, dict[_Path, stream.ExecutableOp]] = {
        op: {(symbol_name(op),): op} if isinstance(op, stream.ExecutableOp) else {}
        for op in module.ops
        if isinstance(op, _INLINED)
    }
    for path in dict.fromkeys(export[:-1] for export in exports):
        holder, variant = find_symbol(module, path[0]), find_symbol(module, SymbolRefAttr(path[0], path[1:]))
        assert holder is not None and isinstance(variant, Executable)
        if not isinstance(variant, stream.ExecutableOp):
            contents[holder][path] = as_stream_executable(variant)
    return contents


@dataclass(frozen=True)
class InlineExecutablesPass(ModulePass):
    """Makes each export a private function, and gives each dispatch of it the attribute `hal_inline.target`.

    The function takes the workload, the uniform operands, then all binding buffers, all offsets and all lengths.
    """

    name = "hal-inline-executables"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        upstream.mend("arith", "bufferization", "memref", "scf", "tensor")
        dispatches = _dispatches_by_export(op)
        pattern = InlineExecutable(UniqueNames(op.ops), dispatches, _contents(op, dispatches))
        rewrite_each(pattern.contents, pattern)
