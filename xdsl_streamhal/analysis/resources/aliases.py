"""Which values may be the same memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects import memref
from xdsl.dialects.builtin import IntegerAttr, MemRefType, SymbolRefAttr, UnrankedMemRefType
from xdsl.ir import Attribute, BlockArgument, Operation, OpResult, SSAValue

from xdsl_streamhal.analysis.resources.calls import callee_of
from xdsl_streamhal.analysis.resources.uses import sources_of
from xdsl_streamhal.analysis.symbols import symbol_name
from xdsl_streamhal.dialects.hal import InterfaceBindingSubspanOp
from xdsl_streamhal.upstream.gpu import is_workgroup_memory


class Aliases:
    """Follows values through loops and calls. The arguments that a program is given from outside are distinct.

    Both values are followed together, so those that a time loop rotates are known never to meet.
    """

    def __init__(self, root: Operation) -> None:
        self._order: dict[SSAValue, int] = {}
        self._number(root)
        self._calls = [(callee.string_value(), op) for op in root.walk() if (callee := callee_of(op))]
        self._known: dict[tuple[SSAValue, SSAValue], bool] = {}

    def _number(self, op: Operation) -> None:
        for block in (block for region in op.regions for block in region.blocks):
            self._order.update({each: len(self._order) + each.index for each in block.args})
            for nested in block.ops:
                self._number(nested)
        self._order.update({each: len(self._order) + each.index for each in op.results})

    def may_alias(self, first: SSAValue, second: SSAValue) -> bool:
        if (first, second) not in self._known:
            self._known[first, second] = self._search(first, second)
        return self._known[first, second]

    def _search(self, first: SSAValue, second: SSAValue) -> bool:
        pending, seen = [(first, second)], set[tuple[SSAValue, SSAValue]]()
        while pending:
            # The later value is traced first, so that both are always taken at the same moment of the run.
            earlier, later = pair = tuple(sorted(pending.pop(), key=lambda value: self._order.get(value, -1)))
            if pair in seen:
                continue
            seen.add((earlier, later))
            if earlier is later or (sources := self._sources(later)) is None:
                return True
            if earlier.owner is not later.owner:
                pending += [(earlier, source) for source in sources]
            elif isinstance(later.owner, Operation) and not later.owner.regions:
                # One op may give two names for what it makes or views.
                return True
            else:
                pending += zip(self._sources(earlier) or (), sources, strict=False)
        return False

    def _sources(self, value: SSAValue) -> Sequence[SSAValue] | None:
        if isinstance(value, BlockArgument):
            if (function := _function_taking(value)) is not None:
                return [call.operands[value.index] for name, call in self._calls if name == symbol_name(function)]
            if value.block.prev_block is not None:
                # Among branches, the order of the text is not that of the run.
                return None
        return sources_of(value)


def _function_taking(value: SSAValue) -> Operation | None:
    """The function whose argument this is."""
    op = value.block.parent_op() if isinstance(value, BlockArgument) and value.block.prev_block is None else None
    return op if op is not None and op.get_attr_or_prop("function_type") is not None else None


class Root(NamedTuple):
    """Memory that shares no element with that of another root."""

    source: SSAValue | SymbolRefAttr | IntegerAttr | None
    """An allocation, an argument, a global's name or a binding's number. None may be any other root's memory."""
    space: str

    @staticmethod
    def of(source: SSAValue | SymbolRefAttr | IntegerAttr | None, type_: Attribute) -> Root:
        is_allocated = isinstance(source, OpResult)
        return Root(source, "workgroup" if is_workgroup_memory(type_) else "private" if is_allocated else "global")


def is_memref(value: SSAValue) -> bool:
    return isinstance(value.type, MemRefType | UnrankedMemRefType)


def roots_of(memory: SSAValue) -> set[Root]:
    """Follows views, selects and control flow, up to the arguments of the function."""
    roots, seen, pending = set[Root](), {memory}, [memory]
    while pending:
        value = pending.pop()
        if isinstance(value.owner, memref.GetGlobalOp):
            roots.add(Root.of(value.owner.name_, value.type))
        elif isinstance(value.owner, InterfaceBindingSubspanOp):
            roots.add(Root.of(value.owner.binding, value.type))
        elif sources := sources_of(value):
            pending += set(sources) - seen
            seen.update(sources)
        else:
            roots.add(Root.of(value if sources is not None or _function_taking(value) else None, value.type))
    return roots


def may_be_private(memory: SSAValue) -> bool:
    """Whether each thread that runs the kernel may have its own copy of the memory."""
    return is_memref(memory) and any(root.space == "private" for root in roots_of(memory))
