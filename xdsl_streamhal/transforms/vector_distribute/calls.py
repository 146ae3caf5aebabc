"""Which functions of a module call which."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable

from xdsl.dialects.builtin import SymbolRefAttr
from xdsl.ir import Operation

from xdsl_streamhal.analysis.symbols import function_around
from xdsl_streamhal.upstream.core.symbols import find_symbol


class CallGraph:
    def __init__(self, member: Operation) -> None:
        """The graph of the module that `member` is in."""
        self._member = member
        self.calls_of: defaultdict[Operation, list[Operation]] = defaultdict(list)
        for op in member.get_toplevel_object().walk():
            if callee := self.callee(op):
                self.calls_of[callee].append(op)

    def callee(self, op: Operation) -> Operation | None:
        """The function that the op calls, if it has a body. The op may stand in a detached copy of the member."""
        name = op.properties.get("callee")
        scope = op if op.get_toplevel_object() is self._member.get_toplevel_object() else self._member
        found = find_symbol(scope, name) if isinstance(name, SymbolRefAttr) else None
        return found if found is not None and found.regions and found.regions[0].blocks else None

    def with_callers(self, functions: Iterable[Operation]) -> list[Operation]:
        return _closure(functions, lambda each: map(function_around, self.calls_of.get(each, ())))

    def with_callees(self, functions: Iterable[Operation]) -> list[Operation]:
        return _closure(functions, lambda each: filter(None, map(self.callee, each.walk())))


def _closure(starts: Iterable[Operation], neighbours: Callable[[Operation], Iterable[Operation]]) -> list[Operation]:
    found = list(starts)
    for each in found:
        found += [other for other in dict.fromkeys(neighbours(each)) if other not in found]
    return found
